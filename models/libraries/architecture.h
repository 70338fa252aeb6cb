// What timm, torchvision or transformers would build from a name or a config.
#ifndef LAYERTAP_MODELS_LIBRARIES_ARCHITECTURE_H_
#define LAYERTAP_MODELS_LIBRARIES_ARCHITECTURE_H_

#include <array>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/graph/preprocessing.h"
#include "layertap/models/checkpoint/json.h"
#include "layertap/models/families/convnext.h"
#include "layertap/models/families/resnet.h"
#include "layertap/models/families/vit.h"

namespace layertap::models {

enum class Library { kTimm, kTorchvision, kTransformers };

// Why a part of a model's preprocessing cannot be followed. That is no error until a photo needs
// it.
struct PreprocessingGaps {
  static PreprocessingGaps Everywhere(const absl::Status& why) { return {why, why, why}; }

  bool empty() const { return geometry.ok() && interpolation.ok() && colours.ok(); }

  absl::Status geometry;
  absl::Status interpolation;
  absl::Status colours;
};

struct Architecture {
  // Sets the input's size. The resize before the crop keeps its proportion to it.
  absl::Status SetImageSize(Size2d size);
  // Leaves only the input's size of the geometry, because the rest cannot be followed.
  void GiveUpGeometry(const absl::Status& why);

  std::string name;
  Library library = Library::kTimm;
  std::variant<ResNetConfig, VitConfig, ConvNextConfig> family;
  int64_t channels = 3;

  // As for three channels. Where it has gaps, only its height and width mean anything.
  Preprocessing preprocessing;
  PreprocessingGaps gaps;
  // The library's `crop_pct`, if it has one: the resize is floor(size / crop_fraction).
  double crop_fraction = 0;
  // For a bare name, the published weights whose preprocessing was taken: "resnet50.a1_in1k".
  std::string assumed_release;

  // The options that the user gave, and those that the config has.
  std::set<std::string, std::less<>> stated;
  std::set<std::string, std::less<>> configured;
  // What the library puts before the backbone's keys when a head is on top, such as "vit.".
  std::string key_prefix;
  // What was assumed, for the model's notes.
  std::vector<std::string> notes;
};

// An unknown architecture and an option that is not implemented have the code kUnimplemented.
// `arguments` is an object of the user's options, which override those of the name or the config.

// "resnet50.a1_in1k", or "resnet50" with the preprocessing of timm's default weights for it.
absl::StatusOr<Architecture> TimmArchitecture(std::string_view name);
// From a config.json.
absl::StatusOr<Architecture> TimmArchitecture(const Json& json, const Json& arguments);
// Only the preprocessing is set, so the architecture need not be built in.
absl::StatusOr<Architecture> TimmPreprocessing(const Json& json);
// Each as NAME.TAG, or as NAME if timm has no tag for it.
std::vector<std::string> TimmReleases();
// Changes an architecture of timm or torchvision, as `model_args` do.
absl::Status ApplyTimmArguments(const Json& arguments, Architecture& architecture);

// "resnet50" with the preprocessing of its DEFAULT weights, or "resnet50.IMAGENET1K_V1".
absl::StatusOr<Architecture> TorchvisionArchitecture(std::string_view name);

// The preprocessing is that of the family's first release, until ReadProcessor replaces it.
absl::StatusOr<Architecture> TransformersArchitecture(const Json& json, const Json& arguments);
// `json` is a preprocessor_config.json, and `model` the config.json beside it.
void ReadProcessor(const Json& json, const Json& model, Architecture& architecture);

// "`library`'s architecture NAME is not built in", with the nearest names.
absl::Status UnknownArchitecture(std::string_view library, std::string_view name,
                                 const std::vector<std::string>& known);

inline constexpr std::array<float, 3> kHalf = {0.5F, 0.5F, 0.5F};
inline constexpr std::array<float, 3> kClipMean = {0.48145466F, 0.4578275F, 0.40821073F};
inline constexpr std::array<float, 3> kClipStd = {0.26862954F, 0.26130258F, 0.27577711F};

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_LIBRARIES_ARCHITECTURE_H_
