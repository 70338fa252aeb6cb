// ONNX's matrix products, norms and softmax.
#include "layertap/models/onnx/ops/pieces.h"

namespace layertap::onnx {
namespace {

using Over = op::Reduce::Kind;

Value MatMul(Call& c) {
  const Value a = c.In(0);
  const Value b = c.In(1);
  const Value y =
      MatMul(a.rank() == 1 ? Unsqueeze(a, {0}) : a, b.rank() == 1 ? Unsqueeze(b, {1}) : b);
  Shape added;
  if (a.rank() == 1) added.push_back(-2);
  if (b.rank() == 1) added.push_back(-1);
  return Squeeze(y, added);
}

Value Gemm(Call& c) {
  const auto matrix = [&](size_t input, std::string_view flag) {
    return Transpose(c.In(input), c.Int(flag, 0) != 0 ? std::vector{1, 0} : std::vector{0, 1});
  };
  const auto scaled = [](const Value& x, float factor) { return factor == 1 ? x : x * factor; };
  const Value y = scaled(MatMul(matrix(0, "transA"), matrix(1, "transB")), c.Float("alpha", 1));
  const float beta = c.Float("beta", 1);
  return c.Has(2) ? y + scaled(c.In(2), beta) : y;
}

// Before opset 13 the axis stood for all from it on.
template <Value (*kAlong)(const Value&, int64_t, Where)>
Value SoftmaxOp(Call& c) {
  const Value x = c.In(0);
  if (c.opset >= 13) return kAlong(x, c.Int("axis", -1), Where::current());
  return Reshape(kAlong(JoinFrom(x, c.Int("axis", 1)), -1, Where::current()), x.dims());
}

float Epsilon(Call& c) {
  c.Ignore({"stash_type"});
  return c.Float("epsilon", 1e-5F);
}

// Weight standardisation is written so. It has no running statistics, and the exporter fills their
// places with those of `x`.
Value BatchNormInTraining(Call& c) {
  const Value x = c.In(0);
  if (DependsOnInput(x) && !DependsOnInput(c.In(3))) {
    return c.draft.Fail(absl::UnimplementedError(
        "it is in training mode, and so ignores its running statistics: export the model after "
        "eval()"));
  }
  Shape axes = Axes(0, x.rank());
  std::erase(axes, 1);
  const auto by_channel = [&](size_t input) {
    if (c.In(input).shape() != Shape{x.size(1)}) c.Invalid("it takes one weight for each channel");
    return Along(c.In(input), 1, x.rank());
  };
  const Value mean = AddReduce(Over::kMean, x, axes);
  const Value centred = x - mean;
  const Value variance = AddReduce(Over::kMean, centred * centred, axes);
  return centred / Sqrt(variance + Epsilon(c)) * by_channel(1) + by_channel(2);
}

Value BatchNorm(Call& c) {
  c.Ignore({"momentum"});
  // Before opset 9, each element of a row could have statistics of its own.
  const bool by_channel = c.Int("spatial", 1) != 0;
  if (c.Int("training_mode", 0) != 0 || c.output_count() > 1)
    return by_channel ? BatchNormInTraining(c) : c.Unsupported("training mode");
  if (by_channel) return AddNameless(op::BatchNorm{Epsilon(c)}, c.Inputs());
  std::vector<Value> flat = {JoinFrom(c.In(0), 1)};
  for (const Value& weight : c.Inputs(1)) flat.push_back(Reshape(weight, {-1}));
  return Reshape(AddNameless(op::BatchNorm{Epsilon(c)}, flat), c.In(0).dims());
}

Value RmsNorm(Call& c) {
  const Value x = c.In(0);
  const Shape axes = Axes(AxisOf(x, c.Int("axis", -1)), x.rank());
  return x / Sqrt(AddReduce(Over::kMean, x * x, axes) + Epsilon(c)) * c.In(1);
}

Value LayerNorm(Call& c) {
  const Value x = c.In(0);
  const Value lines = JoinFrom(x, c.Int("axis", -1));
  const Shape line = {lines.size(-1)};
  const Value bias = c.Has(2) ? c.In(2) : Broadcast(c.draft.Scalar(0), ToDims(line));
  if (lines.rank() == x.rank() && c.In(1).shape() == line && bias.shape() == line) {
    return AddNameless(op::LayerNorm{Epsilon(c)}, {x, c.In(1), bias});
  }
  const Value y = Reshape(Standardise(lines, {Epsilon(c)}), x.dims()) * c.In(1);
  return c.Has(2) ? y + bias : y;
}

Value NormaliseGroups(Call& c, int64_t groups) {
  return GroupNormWith(c.In(0), groups, c.In(1), c.In(2), {Epsilon(c)});
}

Value LpNormalization(Call& c) {
  const Value x = c.In(0);
  const Shape axes = {c.Int("axis", -1)};
  const Value norm = c.Int("p", 2) == 1 ? AddReduce(Over::kSum, Abs(x), axes)
                                        : Sqrt(AddReduce(Over::kSum, x * x, axes));
  return Mask(x / norm, norm);
}

constexpr OpRule kLayerTable[] = {
    {"BatchNormalization", BatchNorm},
    {"Gemm", Gemm},
    {"GroupNormalization", [](Call& c) { return NormaliseGroups(c, c.Int("num_groups", 0)); }},
    {"InstanceNormalization", [](Call& c) { return NormaliseGroups(c, c.In(0).size(1)); }},
    {"LayerNormalization", LayerNorm},
    {"LogSoftmax", SoftmaxOp<LogSoftmax>},
    {"LpNormalization", LpNormalization},
    {"MatMul", MatMul},
    {"RMSNormalization", RmsNorm},
    {"Softmax", SoftmaxOp<Softmax>},
};

}  // namespace

std::span<const OpRule> LayerOps() { return kLayerTable; }

}  // namespace layertap::onnx
