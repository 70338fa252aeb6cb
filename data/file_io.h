// Reading and writing at a position, which lets threads share a descriptor.
#ifndef LAYERTAP_DATA_FILE_IO_H_
#define LAYERTAP_DATA_FILE_IO_H_

#include <sys/stat.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "layertap/core/file.h"

namespace layertap {

// An open file that names itself in its errors.
class File {
 public:
  static absl::StatusOr<File> Open(const std::string& path);
  // For writing and reading. The file must not exist.
  static absl::StatusOr<File> Create(const std::string& path);

  const std::string& path() const { return path_; }
  absl::StatusOr<struct stat> Stat() const;
  // Fills all of `target`. A file that ends before that is a DataLoss error.
  absl::Status ReadAt(int64_t offset, std::span<char> target) const;
  absl::Status WriteAt(int64_t offset, std::string_view bytes) const;
  // Returns when all that was written is on the disk.
  absl::Status Sync() const;

 private:
  File(std::string path, Descriptor descriptor)
      : path_(std::move(path)), descriptor_(std::move(descriptor)) {}

  std::string path_;
  Descriptor descriptor_;
};

}  // namespace layertap

#endif  // LAYERTAP_DATA_FILE_IO_H_
