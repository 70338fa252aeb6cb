#include <span>

#include "layertap/core/errors.h"
#include "layertap/diagnostics/doctor.h"
#include "layertap/graph/draft.h"
#include "layertap/graph/layers.h"

namespace layertap {
namespace {

// Each value is an output, and is compared on its own.
using Outputs = std::vector<std::pair<std::string, Value>>;

struct Recipe {
  const char* name;
  DType dtype;
  Dims dims;
  Outputs (*define)(const Scope& s, const Value& x);
  bool deep = false;
};

Value Primitive(const Scope& s, Op op, const std::vector<Value>& operands) {
  return AddLayer(s, std::move(op), operands, Where::current());
}

Outputs Pixels(const Scope& s, const Value& x) {
  return {
      {"lookup", Primitive(s / "lookup", op::Lookup{}, {x, s.Param("table", {3, 256})})},
      {"cast", ToFloat(x)},
      {"moved_bytes", ToFloat(Pad(Transpose(x, {0, 3, 1, 2}), 1, {.after = 1, .value = 7}))},
      {"gather", Primitive(s / "gather", op::Gather{0}, {s.Param("rows", {256, 8}), ToFloat(x)})}};
}

Outputs Elementwise(const Scope& s, const Value& x) {
  Outputs outputs;
  const Value positive = Abs(x) + 0.5;
  using Unary = op::Unary::Kind;
  for (int i = 0; i < std::ssize(op::kUnaryKinds); ++i) {
    const op::Unary unary = {op::kUnaryKinds[i]};
    const bool needs_positive = unary.kind == Unary::kLog || unary.kind == Unary::kSqrt;
    outputs.emplace_back(OpLabel(unary),
                         Primitive(s / "unary" / i, unary, {needs_positive ? positive : x}));
  }
  for (int i = 0; i < std::ssize(op::kBinaryKinds); ++i) {
    const op::Binary binary = {op::kBinaryKinds[i]};
    outputs.emplace_back(OpLabel(binary),
                         Primitive(s / "binary" / i, binary, {positive, s.Param("weight", {16})}));
  }
  return outputs;
}

Outputs Convolutions(const Scope& s, const Value& x) {
  const Value plain = Conv2d(s / "conv", x, {.out = 16, .kernel = 3, .pad = 1});
  return {
      {"conv_norm_sum_relu", Relu(BatchNorm(s / "norm", plain) + x)},
      {"strided_conv", Conv2d(s / "strided", x, {.out = 32, .stride = 2})},
      {"depthwise_conv",
       Conv2d(s / "depthwise", x, {.out = 16, .kernel = 3, .groups = 16, .bias = true})},
      {"patch_conv", Conv2d(s / "patches", x, {.out = 8, .kernel = 2, .stride = 2, .bias = true})}};
}

Outputs Maps(const Scope&, const Value& x) {
  return {{"max_pool", MaxPool2d(x, {.kernel = 3, .stride = 2, .pad = 1})},
          {"average_pool", AvgPool2d(x, {.kernel = 2})},
          {"resize", Resize(x, {.size = {5, 11}, .mode = ResizeMode::kBicubic})}};
}

Outputs Products(const Scope& s, const Value& x) {
  const Value wide = Linear(s / "wide", x, {.out = 96});
  return {{"linear_sum_gelu", Gelu(Linear(s / "linear", x, {.out = 32}) + x)},
          {"attention_with_bias",
           Attention(x, x, x, {.heads = 2, .bias = s.Param("bias", {1, 2, 9, 9})})},
          {"causal_grouped_attention",
           Attention(x, Slice(x, 2, 0, 16), Slice(x, 2, 16, 32), {.heads = 2, .causal = true})},
          {"matmul", MatMul(x, Transpose(x, {0, 2, 1}))},
          {"attention", Attention(Slice(wide, 2, 0, 32), Slice(wide, 2, 32, 64),
                                  Slice(wide, 2, 64, 96), {.heads = 2})}};
}

Outputs Lines(const Scope& s, const Value& x) {
  const Value sum = x + x * x;
  return {{"sum_layer_norm", LayerNorm(s / "norm", sum)},
          {"sum", sum},
          {"softmax", Softmax(x, 2)},
          {"softmax_of_columns", Softmax(x, 1)},
          {"mean", Mean(x, {.axes = {1}})},
          {"max", Max(x, {.axes = {2}})}};
}

Outputs Movement(const Scope&, const Value& x) {
  return {{"transpose", Transpose(x, {0, 2, 1})},
          {"sorted", TakeAlongAxis(x, 2, ArgSort(x, 2, true))},
          {"slice_concat", Concat({x, Slice(x, 2, 8, 24)}, 2)},
          {"broadcast", Broadcast(Reshape(x, {kBatch, 9, 1, 40}), {kBatch, 9, 2, 40})}};
}

// A convolutional stem, and a transformer block on its map.
Outputs Network(const Scope& s, const Value& images) {
  Value x = Conv2d(s / "conv1", images, {.out = 16, .kernel = 7, .stride = 2, .pad = 3});
  x = MaxPool2d(Relu(BatchNorm(s / "bn1", x)), {.kernel = 3, .stride = 2, .pad = 1});
  x = Relu(x + BatchNorm(s / "bn2", Conv2d(s / "conv2", x, {.out = 16, .kernel = 3, .pad = 1})));
  x = MapToTokens(x);
  const Value y = LayerNorm(s / "norm", x);
  x = x + Attention(Linear(s / "query", y, {.out = 16}), y, y, {.heads = 2});
  x = x + Linear(s / "fc2", Gelu(Linear(s / "fc1", x, {.out = 64})), {.out = 16});
  return {{"features", Mean(x, {.axes = {1}})}};
}

Outputs Stem(const Scope& s, const Value& x) {
  return {{"stem", Relu(Conv2d(s / "conv", x,
                               {.out = 64, .kernel = 7, .stride = 2, .pad = 3, .bias = true}))}};
}

Outputs Bottleneck(const Scope& s, const Value& x) {
  Value y = Relu(Conv2d(s / "conv1", x, {.out = 64, .bias = true}));
  y = Relu(Conv2d(s / "conv2", y, {.out = 64, .kernel = 3, .pad = 1, .bias = true}));
  return {{"bottleneck", Relu(Conv2d(s / "conv3", y, {.out = 256, .bias = true}) + x)}};
}

Outputs Block(const Scope& s, const Value& x) {
  const Value all = Linear(s / "qkv", LayerNorm(s / "norm", x), {.out = 384});
  const Value mixed = Attention(Slice(all, 2, 0, 128), Slice(all, 2, 128, 256),
                                Slice(all, 2, 256, 384), {.heads = 2});
  return {{"attention", mixed}, {"sum", x + Linear(s / "projection", mixed, {.out = 128})}};
}

absl::StatusOr<std::vector<DoctorCase>> Build(std::span<const Recipe> recipes) {
  std::vector<DoctorCase> cases;
  for (const Recipe& recipe : recipes) {
    GraphBuilder builder;
    const Value x = builder.Input("x", recipe.dtype, recipe.dims);
    for (const auto& [name, value] : recipe.define(builder.root() / "check", x))
      builder.Output(name, value);
    LAYERTAP_ASSIGN_OR_RETURN(const TensorMap weights, SeededWeights(builder.parameters(), 1));
    LAYERTAP_ASSIGN_OR_RETURN(Model model, std::move(builder).Build(weights));
    cases.push_back({recipe.name, std::move(model), recipe.deep});
  }
  return cases;
}

}  // namespace

absl::StatusOr<std::vector<DoctorCase>> DoctorCases() {
  const Recipe recipes[] = {
      {"pixels", DType::kU8, {kBatch, 4, 4, 3}, Pixels},
      {"element by element", DType::kF32, {kBatch, 3, 16}, Elementwise},
      {"convolutions", DType::kF32, {kBatch, 16, 6, 6}, Convolutions},
      {"maps", DType::kF32, {kBatch, 8, 6, 6}, Maps},
      {"products", DType::kF32, {kBatch, 9, 32}, Products},
      {"norms and reductions", DType::kF32, {kBatch, 11, 40}, Lines},
      {"movement", DType::kF32, {kBatch, 9, 40}, Movement},
      {"a small model", DType::kF32, {kBatch, 3, 16, 16}, Network, true},
  };
  return Build(recipes);
}

absl::StatusOr<std::vector<DoctorCase>> JobSizedCases() {
  const Recipe recipes[] = {
      {"a large stem", DType::kF32, {kBatch, 3, 112, 112}, Stem},
      {"large convolutions", DType::kF32, {kBatch, 256, 28, 28}, Bottleneck},
      {"attention over 197 tokens", DType::kF32, {kBatch, 197, 128}, Block},
  };
  return Build(recipes);
}

}  // namespace layertap
