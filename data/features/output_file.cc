#include "layertap/data/features/output_file.h"

#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "layertap/core/status_macros.h"

namespace layertap {

absl::StatusOr<std::unique_ptr<OutputFile>> OutputFile::Create(const std::string& path) {
  LAYERTAP_ASSIGN_OR_RETURN(File file, File::Create(path));
  return std::make_unique<OutputFile>(std::move(file));
}

OutputFile::OutputFile(File file)
    : file_(std::move(file)), hash_(std::make_unique<XXH3_state_t>()) {
  XXH3_128bits_reset(hash_.get());
}

OutputFile::~OutputFile() = default;

absl::Status OutputFile::WriteAt(int64_t offset, std::string_view bytes) {
  constexpr int64_t kBytesBetweenSyncs = 64 << 20;
  if (offset != size_) hash_.reset();
  if (hash_ != nullptr) XXH3_128bits_update(hash_.get(), bytes.data(), bytes.size());
  LAYERTAP_RETURN_IF_ERROR(file_.WriteAt(offset, bytes));
  size_ = std::max(size_, offset + std::ssize(bytes));
  unsynced_ += std::ssize(bytes);
  if (unsynced_ < kBytesBetweenSyncs) return absl::OkStatus();
  if (sync_.valid()) {
    if (sync_.wait_for(std::chrono::seconds(0)) == std::future_status::timeout)
      return absl::OkStatus();
    // The kernel reports a failed write to only one sync.
    LAYERTAP_RETURN_IF_ERROR(sync_.get());
  }
  unsynced_ = 0;
  sync_ = std::async(std::launch::async | std::launch::deferred, [this] { return file_.Sync(); });
  return absl::OkStatus();
}

absl::StatusOr<Digest> OutputFile::Finish() {
  if (sync_.valid()) LAYERTAP_RETURN_IF_ERROR(sync_.get());
  LAYERTAP_RETURN_IF_ERROR(file_.Sync());
  if (hash_ == nullptr) return Digest();
  const XXH128_hash_t hash = XXH3_128bits_digest(hash_.get());
  return Digest{hash.high64, hash.low64};
}

}  // namespace layertap
