// All that needs Arrow lives in liblayertap_parquet.so, because Arrow takes over a hundred
// libraries with it: Parquet, and the splitting of CSV.
#ifndef LAYERTAP_DATA_FEATURES_PARQUET_LIBRARY_H_
#define LAYERTAP_DATA_FEATURES_PARQUET_LIBRARY_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/features/feature_files.h"
#include "layertap/data/tables/table_reader.h"

namespace layertap {

struct CsvValue {
  std::string text;
  bool quoted = false;
};

// What the library exports. The two sides come from one build, so C++ types may cross.
struct ParquetLibrary {
  absl::StatusOr<std::unique_ptr<FeatureWriter>> (*create_writer)(const FeatureLayout& layout,
                                                                  const LabelLayout& labels,
                                                                  const std::string& path);
  // Writes the file's rows to `target`, one after another, and if they vary, returns where each
  // starts. DataLoss if they do not fit `layout`.
  absl::StatusOr<std::vector<int64_t>> (*unpack)(const FeatureLayout& layout,
                                                 const std::string& path, int threads,
                                                 const File& target);

  // Fails unless the table has `use.column`.
  absl::StatusOr<std::unique_ptr<TableReader>> (*open_table)(const std::string& path,
                                                             const TableUse& use);
  // Splits the first record of `text`, and returns its length, or 0 if `text` ends within it.
  absl::StatusOr<size_t> (*split_csv)(std::string_view text, char separator, bool quoting,
                                      std::vector<CsvValue>& values);
};

// FindInstalledFile says where it is looked for. The library is never unloaded.
absl::StatusOr<const ParquetLibrary*> LoadParquetLibrary();

}  // namespace layertap

#endif  // LAYERTAP_DATA_FEATURES_PARQUET_LIBRARY_H_
