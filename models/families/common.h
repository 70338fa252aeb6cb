// What the families share.
#ifndef LAYERTAP_MODELS_FAMILIES_COMMON_H_
#define LAYERTAP_MODELS_FAMILIES_COMMON_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "layertap/graph/layers.h"
#include "layertap/models/architecture/evidence.h"
#include "layertap/models/families/family.h"

namespace layertap::models {

using Activation = Value (*)(const Value& x);
inline constexpr Activation kRelu = [](const Value& x) { return Relu(x); };
inline constexpr Activation kGelu = [](const Value& x) { return Gelu(x); };
inline constexpr Activation kGeluTanh = [](const Value& x) { return GeluTanh(x); };
inline constexpr Activation kQuickGelu = [](const Value& x) { return QuickGelu(x); };
inline constexpr Activation kSilu = [](const Value& x) { return Silu(x); };

using GlobalPool = Value (*)(const Value& x, const ReduceOptions& over);
inline Value MeanPool(const Value& x, const ReduceOptions& over) { return Mean(x, over); }
inline Value MaxPool(const Value& x, const ReduceOptions& over) { return Max(x, over); }
Value HalfOfEachPool(const Value& x, const ReduceOptions& over);

// Declares the input "images".
inline Value Images(const Architecture& architecture, GraphBuilder& builder) {
  const Preprocessing& size = architecture.preprocessing;
  return builder.Input("images", DType::kF32,
                       {kBatch, architecture.channels, size.height, size.width},
                       {Roles::Kind::kMap});
}

// Makes `value` the result of the module `name` in `scope`, if the library has one, and carries on
// in `scope`.
inline Value Module(const Scope& scope, std::string_view name, const Value& value) {
  return scope.Enter(name.empty() ? value : (scope / name).Output(value));
}

// Says that the next op on `value` belongs to the module that holds the layer `name` of `scope`,
// which then ends with that op.
inline Value Beside(const Scope& scope, std::string_view name, const Value& value) {
  const size_t dot = name.rfind('.');
  return (scope / name.substr(0, dot == std::string_view::npos ? 0 : dot)).Enter(value);
}

// After a window that was padded by one on all sides, this leaves the result of padding only the
// bottom and the right, which is how timm keeps a map's size under an even window.
inline Value DropFirstRowAndColumn(const Value& map) {
  return Slice(Slice(map, 2, 1, map.size(2)), 3, 1, map.size(3));
}

// Both give the value its @ name and make it an output of the model.
inline void SetEmbedding(GraphBuilder& builder, const Value& embedding) {
  builder.Name("@embedding", embedding);
  builder.Output("embedding", embedding);
}
inline void SetLogits(GraphBuilder& builder, const Value& logits) {
  builder.Name("@logits", logits);
  builder.Output("logits", logits);
}

// The usual end of a model. With 0 classes there is no classifier.
inline void AddClassifier(GraphBuilder& builder, std::string_view name, const Value& embedding,
                          int64_t classes) {
  SetEmbedding(builder, embedding);
  if (classes > 0) SetLogits(builder, Linear(builder.root() / name, embedding, {.out = classes}));
}

// By its name in timm or transformers, and with PyTorch's default parameters.
Activation ReadActivation(Config& config, std::string_view key, Activation fallback);

// timm's `global_pool` and `output_stride` of a convolutional network, and a number for each stage.
GlobalPool ReadMapPool(Config& arguments);
int64_t ReadOutputStride(Config& arguments);
std::vector<int64_t> ReadStages(Config& arguments, std::string_view key,
                                const std::vector<int64_t>& own, int64_t most = kMaxConfigSize);

// The size of the classifier in a config of transformers, or 0.
int64_t ReadClasses(Config& config);
// As transformers resizes the short side with the bicubic filter, and crops the centre.
Preprocessing Cropping(int resize, int crop);
// As transformers scales each side to 224.
Preprocessing Stretching(Preprocessing::Interpolation interpolation);

// The nearest multiple of 8, or the next one if that would leave less than this share of `width`.
int64_t RoundWidth(double width, double least_share = 0.9);

// The number after the first `marker` in `name`, or 0.
int NumberAfter(std::string_view name, std::string_view marker);
// What stands between the first two underscores: "base" in "vit_base_patch16_224".
std::string_view SizeWord(std::string_view name);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_FAMILIES_COMMON_H_
