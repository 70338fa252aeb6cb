// A UTF-8 file of any size, read line by line.
#ifndef LAYERTAP_DATA_TABLES_TEXT_FILE_H_
#define LAYERTAP_DATA_TABLES_TEXT_FILE_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "layertap/data/file_io.h"

namespace layertap {

inline constexpr size_t kMaxLineBytes = size_t{64} << 20;

// Lines end in LF, CR LF or CR. A byte order mark is dropped.
class TextFile {
 public:
  static absl::StatusOr<TextFile> Open(const std::string& path);

  // The whole lines that reach past the next `beyond` bytes, or all that is left. The last line
  // gets a line end if it has none. Valid until the next call.
  absl::StatusOr<std::string_view> Peek(size_t beyond = 0);
  // Moves past whole lines that Peek has given. Fails if they are not UTF-8, but moves all the
  // same.
  absl::Status Take(size_t bytes);
  void Rewind();

  // The number of the next line, from 1.
  int64_t line() const { return line_; }

 private:
  TextFile(File file, int64_t size) : file_(std::move(file)), size_(size) {}

  absl::Status Fill();

  File file_;
  int64_t size_;
  int64_t offset_ = 0;
  std::string buffer_;
  // The bytes of `buffer_` that have been taken.
  size_t taken_ = 0;
  int64_t line_ = 1;
};

}  // namespace layertap

#endif  // LAYERTAP_DATA_TABLES_TEXT_FILE_H_
