#include "layertap/data/file_io.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap {

absl::StatusOr<File> File::Open(const std::string& path) {
  LAYERTAP_ASSIGN_OR_RETURN(Descriptor descriptor, OpenRegularFile(path));
  return File(path, std::move(descriptor));
}

absl::StatusOr<File> File::Create(const std::string& path) {
  Descriptor descriptor(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (descriptor.get() < 0) return FileError("create", path);
  return File(path, std::move(descriptor));
}

absl::StatusOr<struct stat> File::Stat() const {
  struct stat status{};
  if (fstat(descriptor_.get(), &status) != 0) return FileError("examine", path_);
  return status;
}

absl::Status File::ReadAt(int64_t offset, std::span<char> target) const {
  while (!target.empty()) {
    const ssize_t count = pread(descriptor_.get(), target.data(), target.size(), offset);
    if (count == 0) return DataLoss(Quote(path_), " is cut off");
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return FileError("read", path_);
    target = target.subspan(count);
    offset += count;
  }
  return absl::OkStatus();
}

absl::Status File::WriteAt(int64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(descriptor_.get(), bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return FileError("write", path_);
    bytes.remove_prefix(count);
    offset += count;
  }
  return absl::OkStatus();
}

absl::Status File::Sync() const {
  return fdatasync(descriptor_.get()) == 0 ? absl::OkStatus() : FileError("write", path_);
}

}  // namespace layertap
