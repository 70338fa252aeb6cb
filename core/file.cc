#include "layertap/core/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap {
namespace {

absl::StatusOr<struct stat> Stat(const Descriptor& descriptor, std::string_view path) {
  struct stat status{};
  if (fstat(descriptor.get(), &status) != 0) return FileError("examine", path);
  return status;
}

// With its closing slash.
std::string ParentFolder(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "./" : path.substr(0, slash + 1);
}

}  // namespace

absl::Status FileError(std::string_view action, std::string_view path) {
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("cannot ", action, " ", Quote(path)));
}

int64_t ModifiedNs(const struct stat& status) {
  return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
}

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

absl::StatusOr<Descriptor> OpenRegularFile(const std::string& path) {
  Descriptor descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (descriptor.get() < 0) return FileError("open", path);
  LAYERTAP_ASSIGN_OR_RETURN(const struct stat status, Stat(descriptor, path));
  if (!S_ISREG(status.st_mode)) return InvalidArgument(Quote(path), " is not a regular file");
  return descriptor;
}

absl::StatusOr<std::string> ReadFile(const std::string& path, int64_t max_bytes) {
  LAYERTAP_ASSIGN_OR_RETURN(const Descriptor descriptor, OpenRegularFile(path));
  LAYERTAP_ASSIGN_OR_RETURN(const struct stat status, Stat(descriptor, path));
  // The size is only a hint: files under /proc and /sys report none.
  std::string content;
  int64_t length = 0;
  while (std::max(length, status.st_size) <= max_bytes) {
    if (length == std::ssize(content)) content.resize(std::max(2 * length, status.st_size + 4096));
    const ssize_t count = read(descriptor.get(), &content[length], content.size() - length);
    if (count == 0) {
      content.resize(length);
      return content;
    }
    if (count < 0 && errno != EINTR) return FileError("read", path);
    if (count > 0) length += count;
  }
  return InvalidArgument(Quote(path), " is larger than the limit of ", FormatBytes(max_bytes));
}

absl::Status WriteAll(int fd, std::string_view bytes, std::string_view path) {
  while (!bytes.empty()) {
    const ssize_t count = write(fd, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return FileError("write", path);
    if (count > 0) bytes.remove_prefix(count);
  }
  return absl::OkStatus();
}

absl::Status SyncParentFolder(const std::string& path) {
  const std::string folder = ParentFolder(path);
  const Descriptor descriptor(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (descriptor.get() < 0) return FileError("open", folder);
  // Some network file systems cannot sync a folder, and say so with EINVAL.
  if (fsync(descriptor.get()) != 0 && errno != EINVAL) return FileError("sync", folder);
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const MappedFile>> MappedFile::Open(const std::string& path) {
  std::shared_ptr<MappedFile> file(new MappedFile);
  file->path_ = path;
  LAYERTAP_ASSIGN_OR_RETURN(file->descriptor_, OpenRegularFile(path));
  LAYERTAP_ASSIGN_OR_RETURN(const struct stat status, Stat(file->descriptor_, path));
  file->modified_ns_ = ModifiedNs(status);
  if (status.st_size > 0) {
    void* memory = mmap(nullptr, status.st_size, PROT_READ, MAP_SHARED, file->descriptor_.get(), 0);
    if (memory == MAP_FAILED) return FileError("map", path);
    file->bytes_ = {static_cast<const std::byte*>(memory), static_cast<size_t>(status.st_size)};
  }
  return file;
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

absl::Status MappedFile::Check(std::span<const std::byte> /*bytes*/) const {
  LAYERTAP_ASSIGN_OR_RETURN(const struct stat status, Stat(descriptor_, path_));
  if (status.st_size == std::ssize(bytes_) && ModifiedNs(status) == modified_ns_) {
    return absl::OkStatus();
  }
  return FailedPrecondition(Quote(path_),
                            " has changed on disk since it was loaded: load it again");
}

void MappedFile::Evict(std::span<const std::byte> bytes) const {
  if (bytes.empty()) return;
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t into_page = (bytes.data() - bytes_.data()) % page;
  madvise(const_cast<std::byte*>(bytes.data() - into_page), bytes.size() + into_page,
          MADV_DONTNEED);
}

absl::StatusOr<AtomicFile> AtomicFile::Create(const std::string& path) {
  // The name is random, since processes on several machines may share the folder.
  std::random_device random;
  const std::string temporary = absl::StrCat(ParentFolder(path), ".layertap-", absl::Hex(random()),
                                             absl::Hex(random()), ".tmp");
  AtomicFile file;
  file.descriptor_ =
      Descriptor(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file.descriptor_.get() < 0) return FileError("create", path);
  file.path_ = path;
  file.temporary_path_ = temporary;
  return file;
}

AtomicFile::AtomicFile(AtomicFile&& other) noexcept
    : path_(std::move(other.path_)),
      temporary_path_(std::exchange(other.temporary_path_, {})),
      descriptor_(std::move(other.descriptor_)) {}

AtomicFile::~AtomicFile() {
  if (!temporary_path_.empty()) unlink(temporary_path_.c_str());
}

absl::Status AtomicFile::Append(std::string_view bytes) {
  return WriteAll(descriptor_.get(), bytes, path_);
}

absl::Status AtomicFile::Append(std::span<const std::byte> bytes) {
  return Append(std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
}

absl::Status AtomicFile::Commit() {
  if (fsync(descriptor_.get()) != 0) return FileError("write", path_);
  if (std::rename(temporary_path_.c_str(), path_.c_str()) != 0) return FileError("replace", path_);
  temporary_path_.clear();
  return SyncParentFolder(path_);
}

absl::Status WriteFileAtomically(const std::string& path, std::string_view content) {
  LAYERTAP_ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(path));
  LAYERTAP_RETURN_IF_ERROR(file.Append(content));
  return file.Commit();
}

}  // namespace layertap
