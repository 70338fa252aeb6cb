#include "layertap/job/store/locks.h"

#include <fcntl.h>

#include <cerrno>

#include "layertap/core/errors.h"
#include "layertap/data/paths.h"

namespace layertap {
namespace {

constexpr int64_t kFolderByte = 0;
constexpr int64_t kJoinedByte = 1;
// A shard locks its share of this range.
constexpr int64_t kShardsStart = 16;
constexpr int64_t kShardsLength = int64_t{1} << 30;

}  // namespace

absl::StatusOr<FolderLocks> FolderLocks::Open(const std::string& path) {
  Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (file.get() < 0) return FileError("create", path);
  return FolderLocks(path, std::move(file));
}

absl::StatusOr<bool> FolderLocks::Try(int type, int64_t start, int64_t length) const {
  const struct flock lock = {.l_type = static_cast<int16_t>(type),
                             .l_whence = SEEK_SET,
                             .l_start = start,
                             .l_len = length};
  if (fcntl(file_.get(), F_OFD_SETLK, &lock) == 0) return true;
  if (errno == EAGAIN || errno == EACCES) return false;
  return FailedPrecondition(FileError("lock", path_).message(),
                            "; the output needs a file system with locks");
}

absl::StatusOr<bool> FolderLocks::TryLockShard(const Shard& shard) const {
  const auto [begin, end] = ShardRange(shard, kShardsLength);
  return Try(F_WRLCK, kShardsStart + begin, end - begin);
}

absl::StatusOr<bool> FolderLocks::TryLockFolder() {
  LAYERTAP_ASSIGN_OR_RETURN(const bool locked, Try(F_WRLCK, kFolderByte, 1));
  if (!locked) return false;
  LAYERTAP_ASSIGN_OR_RETURN(claim_, Claim::Try(std::string(FolderOf(path_))));
  return claim_ != nullptr;
}

absl::Status FolderLocks::UnlockFolder() {
  claim_ = nullptr;
  return Try(F_UNLCK, kFolderByte, 1).status();
}

absl::Status FolderLocks::Join() const { return Try(F_RDLCK, kJoinedByte, 1).status(); }

absl::StatusOr<bool> FolderLocks::OthersHaveJoined() const {
  LAYERTAP_ASSIGN_OR_RETURN(const bool alone, Try(F_WRLCK, kJoinedByte, 1));
  LAYERTAP_RETURN_IF_ERROR(Try(F_UNLCK, kJoinedByte, 1).status());
  return !alone;
}

}  // namespace layertap
