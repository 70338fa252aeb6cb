// The names and configs of timm, torchvision and transformers, apart from what each family reads.
//
// An unknown architecture and an option that is not implemented have the code kUnimplemented.
// `arguments` override the options of the name or the config.
#ifndef LAYERTAP_MODELS_LIBRARIES_LIBRARIES_H_
#define LAYERTAP_MODELS_LIBRARIES_LIBRARIES_H_

#include <string>
#include <string_view>
#include <vector>

#include "layertap/models/architecture/architecture.h"

namespace layertap::models {

// "timm:resnet50.a1_in1k" or "torchvision:resnet50.IMAGENET1K_V1". Without a tag, it has the
// preprocessing of the library's default weights.
absl::StatusOr<Architecture> ArchitectureNamed(std::string_view spec);
// Each as NAME.TAG, or as NAME if timm has no tag for it.
std::vector<std::string> TimmReleases();

// From a config.json.
absl::StatusOr<Architecture> TimmArchitecture(const Config& json, const Arguments& arguments);
// Only the preprocessing is set, so the architecture need not be built in.
absl::StatusOr<Architecture> TimmPreprocessing(const Config& json);
// Changes an architecture of timm or torchvision, as `model_args` do.
absl::Status ApplyTimmArguments(Config arguments, Architecture& architecture);

// The preprocessing is that of the family's first release, until ReadProcessor replaces it.
// `tower` chooses among those of a model that has two.
absl::StatusOr<Architecture> TransformersArchitecture(const Config& json,
                                                      const Arguments& arguments,
                                                      std::string_view tower = {});
// `json` is a preprocessor_config.json, and `model` the config.json beside it.
void ReadProcessor(const Config& json, const Config& model, Architecture& architecture);

// "`library`'s architecture NAME is not built in", with the nearest names.
absl::Status UnknownArchitecture(std::string_view library, std::string_view name,
                                 const std::vector<std::string>& known);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_LIBRARIES_LIBRARIES_H_
