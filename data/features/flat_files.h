// Feature files in NumPy's and safetensors' formats: a header, and then whole arrays.
#ifndef LAYERTAP_DATA_FEATURES_FLAT_FILES_H_
#define LAYERTAP_DATA_FEATURES_FLAT_FILES_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "layertap/data/features/feature_files.h"

namespace layertap {

absl::StatusOr<std::unique_ptr<FeatureWriter>> CreateFlatFiles(const FeatureLayout& layout,
                                                               const std::string& folder,
                                                               const FeatureExtent& extent);

absl::StatusOr<std::unique_ptr<FeatureReader>> OpenFlatFiles(const FeatureLayout& layout,
                                                             const std::string& folder,
                                                             const FeatureExtent& extent);

}  // namespace layertap

#endif  // LAYERTAP_DATA_FEATURES_FLAT_FILES_H_
