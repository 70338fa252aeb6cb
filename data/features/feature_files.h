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
#include "layertap/data/features/row_shape.h"
#include "layertap/data/file_io.h"

namespace layertap {

// How much a result's feature files hold.
struct FeatureExtent {
  int64_t rows = 0;
  // Of each column's values. It may be empty if none varies.
  std::vector<int64_t> column_bytes;
};

// What Parquet stores beside a row's features.
struct RowOrigin {
  // In UTF-8.
  std::string path;
  bool vanished = false;
  LabelValues labels;
};

// Rows that follow each other in the files. Reusing one saves its allocations.
struct RowBlock {
  // One of each for each row.
  std::vector<RowOrigin> origins;
  std::vector<const RowShape*> shapes;
  // Whole rows, one after another, until the block is encoded.
  std::string bytes;
  std::string scratch;
};

// Rearranges the block's bytes into all rows of one column after another.
void SplitColumns(const FeatureLayout& layout, RowBlock& block);

class FeatureWriter {
 public:
  virtual ~FeatureWriter() = default;

  // The most that a block of several rows should take, with their origins.
  virtual int64_t block_bytes() const = 0;
  // Turns a block's bytes into what the files hold. Any number of threads may call it at once.
  virtual absl::Status Encode(RowBlock& block) const = 0;
  // Takes the encoded blocks in their order.
  virtual absl::Status Append(const RowBlock& block) = 0;
  // Returns when the files are whole and on the disk, with a hash for each of the layout's files.
  // That is unknown for one that was not written front to back.
  virtual absl::StatusOr<std::vector<Digest>> Finish() = 0;
};

// Creates the layout's files in `folder`, for exactly this extent. Only Parquet takes `labels`.
absl::StatusOr<std::unique_ptr<FeatureWriter>> CreateFeatureWriter(const FeatureLayout& layout,
                                                                   const std::string& folder,
                                                                   const FeatureExtent& extent,
                                                                   const LabelLayout& labels = {});

// Fails if the format needs a library that cannot be loaded.
absl::Status CheckFormatAvailable(FeatureFormat format);

// Rows that lie side by side. There is at least one.
struct RowRun {
  // Of the first: its number, and in a raw file of rows that vary, the byte at which it starts.
  int64_t row = 0;
  int64_t offset = 0;
  RowShapeSpan shapes;
};

// Reads stored rows in any order.
class FeatureReader {
 public:
  virtual ~FeatureReader() = default;

  // Writes whole rows, one after another. Any number of threads may call it at once.
  virtual absl::Status Read(const RowRun& run, char* target) const = 0;
};

// For the files that a FeatureWriter wrote. Parquet is first unpacked by up to `threads` helpers
// into `scratch_path`, which is unlinked at once.
absl::StatusOr<std::unique_ptr<FeatureReader>> OpenFeatureFiles(const FeatureLayout& layout,
                                                                const std::string& folder,
                                                                const FeatureExtent& extent,
                                                                const std::string& scratch_path,
                                                                int threads);

// For a file that holds nothing but whole rows.
absl::StatusOr<std::unique_ptr<FeatureReader>> OpenRawRows(const std::string& path);

}  // namespace layertap

#endif  // LAYERTAP_DATA_FEATURES_FEATURE_FILES_H_
