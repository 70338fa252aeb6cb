#include "layertap/data/tables/spool.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/data/digest.h"
#include "layertap/data/paths.h"

namespace layertap {
namespace {

uint32_t ChecksumOf(std::string_view bytes) { return static_cast<uint32_t>(DigestOf(bytes).low); }

}  // namespace

absl::StatusOr<Spool::Piece> Spool::Add(std::string_view bytes) {
  constexpr size_t kTailBytes = 1 << 20;
  if (tail_.size() > kTailBytes) {
    LAYERTAP_RETURN_IF_ERROR(WithContext(Flush(), "a table's columns need room in $TMPDIR"));
  }
  const Piece piece = {file_bytes_ + std::ssize(tail_), static_cast<uint32_t>(bytes.size()),
                       ChecksumOf(bytes)};
  tail_ += bytes;
  return piece;
}

absl::Status Spool::Flush() {
  if (file_.get() < 0) {
    const char* folder = std::getenv("TMPDIR");
    path_ = PathIn(folder != nullptr && *folder != 0 ? folder : "/tmp", "layertap-XXXXXX");
    const int created = mkostemp(path_.data(), O_CLOEXEC);
    if (created < 0) return FileError("create", path_);
    file_ = Descriptor(created);
    unlink(path_.c_str());
  }
  LAYERTAP_RETURN_IF_ERROR(WriteAll(file_.get(), tail_, path_));
  file_bytes_ += std::ssize(tail_);
  tail_.clear();
  return absl::OkStatus();
}

absl::StatusOr<std::string> Spool::Read(const Piece& piece) const {
  if (piece.offset >= file_bytes_) return tail_.substr(piece.offset - file_bytes_, piece.size);
  std::string bytes(piece.size, '\0');
  if (pread(file_.get(), bytes.data(), bytes.size(), piece.offset) < 0)
    return FileError("read", path_);
  if (ChecksumOf(bytes) != piece.checksum) return Internal(Quote(path_), " has changed on disk");
  return bytes;
}

}  // namespace layertap
