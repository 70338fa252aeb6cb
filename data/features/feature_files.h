// Writing a result's feature files in blocks of rows, and reading them back.
#ifndef LAYERTAP_DATA_FEATURES_FEATURE_FILES_H_
#define LAYERTAP_DATA_FEATURES_FEATURE_FILES_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/digest.h"
#include "layertap/data/feature_layout.h"
#include "layertap/data/features/label_column.h"
#include "layertap/data/file_io.h"

namespace layertap {

// What Parquet stores beside a row's features.
struct RowOrigin {
  // In UTF-8.
  std::string path;
  bool vanished = false;
  LabelValues labels;
};

// Rows that follow each other in the files. Reusing one saves its allocations.
struct RowBlock {
  // One for each row.
  std::vector<RowOrigin> origins;
  // Whole rows, one after another, until the block is encoded.
  std::string bytes;
  std::string scratch;
};

// Rearranges the block's bytes into all rows of one column after another.
void SplitColumns(const FeatureLayout& layout, RowBlock& block);

class FeatureWriter {
 public:
  virtual ~FeatureWriter() = default;

  // How many rows each block but the last should have.
  virtual int64_t block_rows() const = 0;
  // Turns a block's bytes into what the files hold. Any number of threads may call it at once.
  virtual absl::Status Encode(RowBlock& block) const = 0;
  // Takes the encoded blocks in their order.
  virtual absl::Status Append(const RowBlock& block) = 0;
  // Returns when the files are whole and on the disk, with a hash for each of the layout's files.
  // That is unknown for one that was not written front to back.
  virtual absl::StatusOr<std::vector<Digest>> Finish() = 0;
};

// How many rows, with their origins, take about `bytes`. At least one.
int64_t RowsIn(int64_t bytes, const FeatureLayout& layout, int64_t label_bytes = 0);

// Creates the layout's files in `folder`, for exactly `rows` rows. Only Parquet takes `labels`.
absl::StatusOr<std::unique_ptr<FeatureWriter>> CreateFeatureWriter(const FeatureLayout& layout,
                                                                   const std::string& folder,
                                                                   int64_t rows,
                                                                   const LabelLayout& labels = {});

// Fails if the format needs a library that cannot be loaded.
absl::Status CheckFormatAvailable(FeatureFormat format);

// Reads the rows that a FeatureWriter wrote, in any order.
class FeatureReader {
 public:
  // Parquet is first unpacked by up to `threads` helpers into `scratch_path`, which is unlinked at
  // once.
  static absl::StatusOr<FeatureReader> Open(const FeatureLayout& layout, const std::string& folder,
                                            int64_t rows, const std::string& scratch_path,
                                            int threads);
  // A file that holds nothing but whole rows.
  static absl::StatusOr<FeatureReader> OpenRaw(const std::string& path, int64_t row_bytes);

  // `count` whole rows from `row` on. Any number of threads may call it at once.
  absl::Status Read(int64_t row, int64_t count, char* target) const;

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
