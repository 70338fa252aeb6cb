#include "layertap/job/store/written_files.h"

#include <zlib.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_split.h"
#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/text.h"
#include "layertap/data/file_io.h"
#include "layertap/data/paths.h"

namespace layertap {
namespace {

std::string Proof(const WrittenFile& file, const Stamp& stamp) {
  return Combine(file.content, DigestOf(stamp)).ToHex();
}

// For a list whose size was not recorded.
bool StartsAsOurs(const std::string& path, int64_t size) {
  const std::string_view name = BaseName(path);
  if (size == 0 || (name != kItemsFile && name != kSkippedFile)) return true;
  std::string head(std::min<int64_t>(size, 1 << 16), '\0');
  const absl::StatusOr<File> file = File::Open(path);
  if (!file.ok() || !file->ReadAt(0, head).ok()) return false;
  if (name == kItemsFile) return head.starts_with(R"({"row": 0, "path": ")");
  return head.starts_with(R"({"path": ")") && head.find(R"(", "reason": ")") != std::string::npos;
}

}  // namespace

WrittenFiles::WrittenFiles(std::string folder, std::string stamps_path,
                           std::function<absl::Status()> may_go_on)
    : folder_(std::move(folder)),
      stamps_path_(std::move(stamps_path)),
      may_go_on_(std::move(may_go_on)) {}

bool WrittenFiles::IsPresent(const WrittenFile& file) const {
  const std::string path = PathIn(folder_, file.name);
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  return file.bytes < 0 ? StartsAsOurs(path, status.st_size) : status.st_size == file.bytes;
}

absl::Status WrittenFiles::CheckReplaceable(const std::string& name,
                                            const std::vector<WrittenFile>& written) {
  const std::string path = PathIn(folder_, name);
  if (!Exists(path)) return absl::OkStatus();
  const auto file = std::ranges::find(written, name, &WrittenFile::name);
  if (file == written.end()) return InTheWay(path);
  if (!IsPresent(*file)) return file->bytes < 0 ? InTheWay(path) : Edited(path);
  if (!file->content.known()) return absl::OkStatus();
  const Stamp stamp = StampOf(path);
  if (!proofs_.contains(Proof(*file, stamp))) {
    const std::string stored = ReadStamps();
    for (const std::string_view proof : absl::StrSplit(stored, '\n')) proofs_.emplace(proof);
  }
  if (proofs_.contains(Proof(*file, stamp))) return absl::OkStatus();
  LAYERTAP_ASSIGN_OR_RETURN(const Digest content, DigestOfFile(path, may_go_on_));
  if (content != file->content) return Edited(path);
  Remember(*file, stamp);
  return absl::OkStatus();
}

absl::StatusOr<WrittenFile> WrittenFiles::Describe(const std::string& path, Digest content) const {
  if (!content.known()) {
    LAYERTAP_ASSIGN_OR_RETURN(content, DigestOfFile(path, may_go_on_));
  }
  WrittenFile written = {std::string(BaseName(path)), StampOf(path).size, content};
  // See `sample_crc32` in docs/result-folder.md.
  constexpr int64_t kBlockBytes = 1 << 16;
  constexpr int64_t kBlocks = 256;
  LAYERTAP_ASSIGN_OR_RETURN(const File file, File::Open(path));
  const int64_t step = std::max(kBlockBytes, (written.bytes + kBlocks - 1) / kBlocks);
  for (int64_t offset = 0; offset < written.bytes; offset += step) {
    std::string block(std::min(kBlockBytes, written.bytes - offset), '\0');
    LAYERTAP_RETURN_IF_ERROR(file.ReadAt(offset, block));
    written.sample =
        crc32(written.sample, reinterpret_cast<const Bytef*>(block.data()), block.size());
  }
  return written;
}

void WrittenFiles::Remember(const WrittenFile& file, const Stamp& stamp) {
  proofs_.insert(Proof(file, stamp));
}

void WrittenFiles::SaveStamps(const std::vector<WrittenFile>& files) const {
  std::string text;
  for (const WrittenFile& file : files) {
    const std::string proof = Proof(file, StampOf(PathIn(folder_, file.name)));
    if (proofs_.contains(proof)) absl::StrAppend(&text, proof, "\n");
  }
  if (!text.empty() && text != ReadStamps()) WriteFileAtomically(stamps_path_, text).IgnoreError();
}

std::string WrittenFiles::ReadStamps() const {
  constexpr int64_t kMaxBytes = 1 << 26;
  return ReadFile(stamps_path_, kMaxBytes).value_or("");
}

absl::Status Edited(const std::string& path) {
  return FailedPrecondition(Quote(path),
                            " has been edited or replaced since Layertap wrote it: move it away, "
                            "and the job makes it again");
}

absl::Status InTheWay(const std::string& path) {
  return FailedPrecondition(
      Quote(path),
      " is in the way, and Layertap did not write it: move it, or choose another folder");
}

}  // namespace layertap
