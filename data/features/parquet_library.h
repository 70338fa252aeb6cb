// Parquet lives in liblayertap_parquet.so, because Arrow takes over a hundred libraries with it.
#ifndef LAYERTAP_DATA_FEATURES_PARQUET_LIBRARY_H_
#define LAYERTAP_DATA_FEATURES_PARQUET_LIBRARY_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "layertap/data/features/feature_files.h"

namespace layertap {

// What the library exports. The two sides come from one build, so C++ types may cross.
struct ParquetLibrary {
  absl::StatusOr<std::unique_ptr<FeatureWriter>> (*create_writer)(const FeatureLayout& layout,
                                                                  const std::string& path);
  // Writes the file's rows to `target`, one after another. DataLoss if they do not fit `layout`.
  absl::Status (*unpack)(const FeatureLayout& layout, const std::string& path, int threads,
                         const File& target);
};

// FindInstalledFile says where it is looked for. The library is never unloaded.
absl::StatusOr<const ParquetLibrary*> LoadParquetLibrary();

}  // namespace layertap

#endif  // LAYERTAP_DATA_FEATURES_PARQUET_LIBRARY_H_
