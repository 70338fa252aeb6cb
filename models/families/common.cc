#include "layertap/models/families/common.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"

namespace layertap::models {

// Each statement makes at most one branch, since the order of nodes must not be the compiler's.
Value HalfOfEachPool(const Value& x, const ReduceOptions& over) {
  const Value mean = Mean(x, over);
  return (mean + Max(x, over)) * 0.5;
}

Activation ReadActivation(Config& config, std::string_view key, Activation fallback) {
  const Activation hard_swish = [](const Value& x) { return x * (Minimum(Relu(x + 3), 6) / 6); };
  return config.Choice(
      key, fallback,
      {{"relu", kRelu},
       {"relu6", [](const Value& x) { return Minimum(Relu(x), 6); }},
       {"leaky_relu", [](const Value& x) { return Maximum(x, x * 0.01); }},
       {"elu", [](const Value& x) { return Maximum(x, Exp(Minimum(x, 0)) - 1); }},
       {"gelu", kGelu},
       {"gelu_python", kGelu},
       {"gelu_tanh", kGeluTanh},
       {"gelu_new", kGeluTanh},
       {"gelu_fast", kGeluTanh},
       {"gelu_pytorch_tanh", kGeluTanh},
       {"quick_gelu", kQuickGelu},
       {"silu", kSilu},
       {"swish", kSilu},
       {"hard_swish", hard_swish},
       {"hardswish", hard_swish},
       // From 20 on, the tanh is 1 in f32, and the exponential would only overflow.
       {"mish", [](const Value& x) { return x * Tanh(Log(Exp(Minimum(x, 20)) + 1)); }}});
}

// With "", timm does not pool. @embedding then is what the usual pooling gives.
GlobalPool ReadMapPool(Config& arguments) {
  const GlobalPool both = [](const Value& x, const ReduceOptions& over) {
    return Concat({Mean(x, over), Max(x, over)}, 1);
  };
  return arguments.Choice<GlobalPool>("global_pool", MeanPool,
                                      {{"", MeanPool},
                                       {"avg", MeanPool},
                                       {"fast", MeanPool},
                                       {"max", MaxPool},
                                       {"avgmax", HalfOfEachPool},
                                       {"catavgmax", both}});
}

int64_t ReadOutputStride(Config& arguments) {
  arguments.Require("output_stride", {"8", "16", "32"});
  return arguments.Integer("output_stride", 32);
}

std::vector<int64_t> ReadStages(Config& arguments, std::string_view key,
                                const std::vector<int64_t>& own, int64_t most) {
  std::vector<int64_t> numbers = arguments.Integers(key, own, most);
  if (numbers.size() != 4) arguments.Refuse(key);
  return numbers;
}

int64_t ReadClasses(Config& config) {
  if (!absl::StrContains(config.FirstText("architectures"), "ForImageClassification")) return 0;
  return config.Has("id2label") ? config.Count("id2label") : config.Integer("num_labels", 2, 0);
}

Preprocessing Cropping(int resize, int crop) {
  return {.height = crop,
          .width = crop,
          .resize_height = resize,
          .resize_width = resize,
          .interpolation = Preprocessing::Interpolation::kBicubic,
          .crop_rounding = Preprocessing::CropRounding::kFloor,
          .scaling = Preprocessing::Scaling::kMultiplyF64};
}

Preprocessing Stretching(Preprocessing::Interpolation interpolation) {
  Preprocessing preprocessing = Cropping(224, 224);
  preprocessing.fit = Preprocessing::Fit::kStretch;
  preprocessing.interpolation = interpolation;
  return preprocessing;
}

int64_t RoundWidth(double width, double least_share) {
  const int64_t nearest = std::max<int64_t>(8, static_cast<int64_t>(width + 4) / 8 * 8);
  return static_cast<double>(nearest) < least_share * width ? nearest + 8 : nearest;
}

int NumberAfter(std::string_view name, std::string_view marker) {
  name.remove_prefix(name.find(marker) + marker.size());
  int number = 0;
  return absl::SimpleAtoi(name.substr(0, name.find_first_not_of("0123456789")), &number) ? number
                                                                                         : 0;
}

std::string_view SizeWord(std::string_view name) {
  name.remove_prefix(name.find('_') + 1);
  return name.substr(0, name.find('_'));
}

}  // namespace layertap::models
