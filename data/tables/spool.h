// Keeps the other columns of millions of rows out of memory until they are written.
#ifndef LAYERTAP_DATA_TABLES_SPOOL_H_
#define LAYERTAP_DATA_TABLES_SPOOL_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "layertap/core/file.h"

namespace layertap {

// Past a megabyte, its bytes go to a file without a name in $TMPDIR or /tmp. Any number of threads
// may read while none adds.
class Spool {
 public:
  struct Piece {
    // Equal bytes make equal pieces, wherever they lie.
    bool operator==(const Piece& other) const {
      return size == other.size && checksum == other.checksum;
    }

    int64_t offset = 0;
    uint32_t size = 0;
    uint32_t checksum = 0;
  };

  absl::StatusOr<Piece> Add(std::string_view bytes);
  absl::StatusOr<std::string> Read(const Piece& piece) const;

 private:
  absl::Status Flush();

  // For messages.
  std::string path_;
  Descriptor file_;
  int64_t file_bytes_ = 0;
  // What follows the file's bytes.
  std::string tail_;
};

}  // namespace layertap

#endif  // LAYERTAP_DATA_TABLES_SPOOL_H_
