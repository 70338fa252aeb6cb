// ONNX's matrix products, norms and softmax.
#include "layertap/models/onnx/call.h"

namespace layertap::onnx {
namespace {

using enum op::Unary::Kind;
using Over = op::Reduce::Kind;

Term Apply(const Op& op, const std::vector<Term>& operands) {
  return operands[0].emitter().Apply(op, operands, operands[0].dtype());
}

Term MatMul(Call& c) {
  const Term a = c.In(0);
  const Term b = c.In(1);
  const Term y = Apply(
      op::MatMul{}, {a.rank() == 1 ? Unsqueeze(a, {0}) : a, b.rank() == 1 ? Unsqueeze(b, {1}) : b});
  Shape added;
  if (a.rank() == 1) added.push_back(-2);
  if (b.rank() == 1) added.push_back(-1);
  return Squeeze(y, added);
}

Term Gemm(Call& c) {
  const auto matrix = [&](size_t input, std::string_view flag) {
    return Transpose(c.In(input), c.Int(flag, 0) != 0 ? Shape{1, 0} : Shape{0, 1});
  };
  const auto scaled = [](const Term& x, float factor) { return factor == 1 ? x : x * factor; };
  const Term y =
      scaled(Apply(op::MatMul{}, {matrix(0, "transA"), matrix(1, "transB")}), c.Float("alpha", 1));
  const float beta = c.Float("beta", 1);
  return c.Has(2) ? y + scaled(c.In(2), beta) : y;
}

// `x` with the axes from `axis` on joined into one.
Term JoinFrom(const Term& x, int64_t axis) {
  Shape shape(x.shape().begin(), x.shape().begin() + x.Axis(axis));
  shape.push_back(-1);
  return Reshape(x, shape);
}

// Before opset 13 the axis stood for all from it on.
template <Term (*kAlong)(const Term&, int64_t)>
Term SoftmaxOp(Call& c) {
  const Term x = c.In(0);
  if (c.opset >= 13) return kAlong(x, c.Int("axis", -1));
  return Reshape(kAlong(JoinFrom(x, c.Int("axis", 1)), -1), x.shape());
}

Term Softmax(const Term& x, int64_t axis) { return Apply(op::Softmax{x.Axis(axis)}, {x}); }

Term LogSoftmax(const Term& x, int64_t axis) {
  const Term shifted = x - Reduce(Over::kMax, x, {axis});
  return shifted - Unary(kLog, Reduce(Over::kSum, Unary(kExp, shifted), {axis}));
}

float Epsilon(Call& c) {
  c.Ignore({"stash_type"});
  return c.Float("epsilon", 1e-5F);
}

Term BatchNorm(Call& c) {
  c.Ignore({"momentum"});
  if (c.Int("training_mode", 0) != 0 || c.output_count() > 1) return c.Unsupported("training mode");
  return Apply(op::BatchNorm{Epsilon(c)}, c.Inputs());
}

// Zero mean and unit variance in each line along the last axis of `lines`, in the shape of `x`.
Term Standardise(Call& c, const Term& lines, const Term& x) {
  const Shape line = {lines.Size(-1)};
  return Reshape(
      Apply(op::LayerNorm{Epsilon(c)}, {lines, Fill(c.emitter, line, 1), Fill(c.emitter, line, 0)}),
      x.shape());
}

Term LayerNorm(Call& c) {
  const Term x = c.In(0);
  const Term lines = JoinFrom(x, c.Int("axis", -1));
  const Shape line = {lines.Size(-1)};
  const Term bias = c.Has(2) ? c.In(2) : Fill(c.emitter, line, 0);
  if (lines.rank() == x.rank() && c.In(1).shape() == line && bias.shape() == line) {
    return Apply(op::LayerNorm{Epsilon(c)}, {x, c.In(1), bias});
  }
  const Term y = Standardise(c, lines, x) * c.In(1);
  return c.Has(2) ? y + bias : y;
}

// Scales and shifts equal parts of the channels, as many as the scale has numbers.
Term NormaliseGroups(Call& c, int64_t groups) {
  const Term x = c.In(0);
  const Term y = Standardise(c, Reshape(x, {x.Size(0), groups, -1}), x);
  const Term parts = Reshape(y, {x.Size(0), c.In(1).count(), -1});
  return Reshape(parts * Reshape(c.In(1), {-1, 1}) + Reshape(c.In(2), {-1, 1}), x.shape());
}

Term LpNormalization(Call& c) {
  const Term x = c.In(0);
  const Shape axes = {c.Int("axis", -1)};
  const Term norm = c.Int("p", 2) == 1 ? Reduce(Over::kSum, Unary(kAbs, x), axes)
                                       : Unary(kSqrt, Reduce(Over::kSum, x * x, axes));
  return Binary(BinaryKind::kMask, x / norm, norm);
}

constexpr OpRule kRules[] = {
    {"BatchNormalization", BatchNorm},
    {"Gemm", Gemm},
    {"GroupNormalization", [](Call& c) { return NormaliseGroups(c, c.Int("num_groups", 0)); }},
    {"InstanceNormalization", [](Call& c) { return NormaliseGroups(c, c.In(0).Size(1)); }},
    {"LayerNormalization", LayerNorm},
    {"LogSoftmax", SoftmaxOp<LogSoftmax>},
    {"LpNormalization", LpNormalization},
    {"MatMul", MatMul},
    {"Softmax", SoftmaxOp<Softmax>},
};

}  // namespace

std::span<const OpRule> LayerOps() { return kRules; }

}  // namespace layertap::onnx
