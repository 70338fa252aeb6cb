// Writing a result's feature files row by row, and reading them back.
#ifndef LAYERTAP_DATA_FEATURES_FEATURE_FILES_H_
#define LAYERTAP_DATA_FEATURES_FEATURE_FILES_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/feature_layout.h"
#include "layertap/data/file_io.h"

namespace layertap {

// What Parquet stores beside a row's features.
struct RowOrigin {
  // In UTF-8.
  std::string_view path;
  bool vanished = false;
};

// Its memory does not depend on the number of rows.
class FeatureWriter {
 public:
  virtual ~FeatureWriter() = default;

  virtual absl::Status Append(const RowOrigin& origin, std::string_view row) = 0;
  // Returns when the files are whole and on the disk.
  virtual absl::Status Finish() = 0;
};

// Creates the layout's files in `folder`, for exactly `rows` rows.
absl::StatusOr<std::unique_ptr<FeatureWriter>> CreateFeatureWriter(const FeatureLayout& layout,
                                                                   const std::string& folder,
                                                                   int64_t rows);

// Fails if the format needs a library that cannot be loaded.
absl::Status CheckFormatAvailable(FeatureFormat format);

// Reads the rows that a FeatureWriter wrote, in any order.
class FeatureReader {
 public:
  // Parquet is first unpacked into `scratch_path`, which is unlinked at once.
  static absl::StatusOr<FeatureReader> Open(const FeatureLayout& layout, const std::string& folder,
                                            int64_t rows, const std::string& scratch_path);
  // A file that holds nothing but whole rows.
  static absl::StatusOr<FeatureReader> OpenRaw(const std::string& path, int64_t row_bytes);

  absl::Status Read(int64_t row, std::span<char> target) const;

 private:
  struct Piece {
    std::shared_ptr<const File> file;
    int64_t offset;
    int64_t row_bytes;
  };

  std::vector<Piece> pieces_;
};

}  // namespace layertap

#endif  // LAYERTAP_DATA_FEATURES_FEATURE_FILES_H_
