// Reading files by mapping them, and writing them so that a crash never leaves half of one.
#ifndef LAYERTAP_CORE_FILE_H_
#define LAYERTAP_CORE_FILE_H_

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "layertap/core/tensor.h"

namespace layertap {

// "cannot ACTION 'PATH': REASON", from errno.
absl::Status FileError(std::string_view action, std::string_view path);

// The time of the last write, in nanoseconds since 1970.
int64_t ModifiedNs(const struct stat& status);

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }

 private:
  int fd_;
};

// Opens for reading. Anything but a regular file is refused, since a pipe could block for ever.
absl::StatusOr<Descriptor> OpenRegularFile(const std::string& path);

// Fails if the file is larger than `max_bytes`.
absl::StatusOr<std::string> ReadFile(const std::string& path, int64_t max_bytes);

// Writes all of `bytes` at the descriptor's position. `path` is for the message.
absl::Status WriteAll(int fd, std::string_view bytes, std::string_view path);

// Makes the creation, renaming or removal of `path` durable.
absl::Status SyncParentFolder(const std::string& path);

// A whole file, mapped for reading. Pass it to Tensor::View as the storage.
class MappedFile final : public Storage {
 public:
  static absl::StatusOr<std::shared_ptr<const MappedFile>> Open(const std::string& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile() override;

  const std::string& path() const { return path_; }
  std::span<const std::byte> bytes() const { return bytes_; }

  // Fails if the file was written to since Open. Renaming another file over it does no harm.
  absl::Status Check(std::span<const std::byte> bytes) const override;
  void Evict(std::span<const std::byte> bytes) const override;
  bool is_mapped() const override { return true; }

 private:
  MappedFile() = default;

  std::string path_;
  Descriptor descriptor_;
  std::span<const std::byte> bytes_;
  int64_t modified_ns_ = 0;
};

// A file that appears under its name only when it is whole. Without Commit, nothing is left.
class AtomicFile {
 public:
  static absl::StatusOr<AtomicFile> Create(const std::string& path);
  AtomicFile(AtomicFile&& other) noexcept;
  AtomicFile& operator=(AtomicFile&&) = delete;
  ~AtomicFile();

  absl::Status Append(std::string_view bytes);
  absl::Status Append(std::span<const std::byte> bytes);
  // Flushes to disk and renames.
  absl::Status Commit();

 private:
  AtomicFile() = default;

  std::string path_;
  std::string temporary_path_;
  Descriptor descriptor_;
};

absl::Status WriteFileAtomically(const std::string& path, std::string_view content);

}  // namespace layertap

#endif  // LAYERTAP_CORE_FILE_H_
