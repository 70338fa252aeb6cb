// What timm, torchvision or transformers would build from a name or a config.
#ifndef LAYERTAP_MODELS_LIBRARIES_ARCHITECTURE_H_
#define LAYERTAP_MODELS_LIBRARIES_ARCHITECTURE_H_

#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/graph/preprocessing.h"
#include "layertap/models/checkpoint/json.h"
#include "layertap/models/families/convnext.h"
#include "layertap/models/families/resnet.h"
#include "layertap/models/families/vit.h"

namespace layertap::models {

struct Architecture {
  // Sets the input's size. The resize before the crop keeps its proportion to it.
  absl::Status SetImageSize(Size2d size);

  std::string name;
  std::variant<ResNetConfig, VitConfig, ConvNextConfig> family;
  Preprocessing preprocessing;
  // The library's `crop_pct`, if it has one: the resize is floor(size / crop_fraction).
  double crop_fraction = 0;
  // What the library puts before the backbone's keys when a head is on top, such as "vit.".
  std::string key_prefix;
  // Parts of keys that other versions of the library write, each with the part that is used here.
  std::vector<std::pair<std::string_view, std::string_view>> renames;
  // What was assumed, for the model's notes.
  std::vector<std::string> notes;
};

// An unknown architecture and an option that is not implemented have the code kUnimplemented.

// "resnet50", with the preprocessing of timm's default weights for it.
absl::StatusOr<Architecture> TimmArchitecture(std::string_view name);
// From a config.json.
absl::StatusOr<Architecture> TimmArchitecture(const Json& json);
// Only the preprocessing is set, so the architecture need not be built in.
absl::StatusOr<Architecture> TimmPreprocessing(const Json& json);
std::vector<std::string> TimmNames();

// "resnet50" with the preprocessing of its DEFAULT weights, or "resnet50.IMAGENET1K_V1".
absl::StatusOr<Architecture> TorchvisionArchitecture(std::string_view name);

// The preprocessing is that of the family's first release, until ReadProcessor replaces it.
absl::StatusOr<Architecture> TransformersArchitecture(const Json& json);
// `json` is a preprocessor_config.json.
absl::Status ReadProcessor(const Json& json, Architecture& architecture);

// "`library`'s architecture NAME is not built in", with the nearest names and the ONNX route.
absl::Status UnknownArchitecture(std::string_view library, std::string_view name,
                                 const std::vector<std::string>& known);

inline constexpr std::array<float, 3> kHalf = {0.5F, 0.5F, 0.5F};
inline constexpr std::array<float, 3> kClipMean = {0.48145466F, 0.4578275F, 0.40821073F};
inline constexpr std::array<float, 3> kClipStd = {0.26862954F, 0.26130258F, 0.27577711F};

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_LIBRARIES_ARCHITECTURE_H_
