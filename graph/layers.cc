// The layers that compute. layers_shapes.cc has those that work on axes and shapes.
#include "layertap/graph/layers.h"

#include <cmath>

#include "layertap/core/errors.h"
#include "layertap/graph/draft.h"
#include "layertap/graph/marks.h"

namespace layertap {
namespace {

using op::BinaryKind;
using op::UnaryKind;

Shape Pair(Size2d size) { return {size.height, size.width}; }
Shape BothEnds(Size2d pad) { return {pad.height, pad.width, pad.height, pad.width}; }

Value AddUnary(UnaryKind kind, const Value& x, const Where& where) {
  return AddNameless(op::Unary{kind}, {x}, where);
}

Value AddBinary(BinaryKind kind, const Operand& a, const Operand& b) {
  return AddNameless(op::Binary{kind}, {ToValue(a, b), ToValue(b, a)}, a.where);
}

// Integers are compared as f32, so the executor must refuse those that f32 rounds.
Value AddLogic(BinaryKind kind, const Operand& a, const Operand& b) {
  std::vector<Value> operands = {ToValue(a, b), ToValue(b, a)};
  for (Value& x : operands) {
    const DType dtype = x.type().dtype;
    if (dtype != DType::kF32) x = ToFloat(x, a.where);
    if (dtype != DType::kI32 && dtype != DType::kI64) continue;
    Draft::Of(Draft::HomeOf({x}))
        .AddAlias(MarkName(Mark::kIntegers), Naming::kCopied, x, false, a.where);
  }
  return AddNameless(op::Binary{kind}, operands, a.where);
}

// `x`, unless its roles say that its channels are not where a layer on maps expects them.
Value ChannelsFirst(const Value& x, const Where& where) {
  if (x.type().roles.kind != Roles::Kind::kMapChannelsLast) return x;
  return FailAt(
      x,
      InvalidArgument("the layer takes [batch, channels, height, width], but ", ToString(x.dims()),
                      " is channels-last: transpose it, or tap it with `:map`"),
      where);
}

// The input channels of one group. Bad groups are left for the shape rule to name.
int64_t GroupSize(const Value& x, const Conv2dOptions& options, const Where& where) {
  return std::max<int64_t>(1, x.size(1, where) / std::max<int64_t>(1, options.groups));
}

Value AddPool(op::Pool::Kind kind, const Value& x, const Pool2dOptions& options,
              const Where& where) {
  return AddNameless(
      op::Pool{kind, Pair(options.kernel), Pair(options.stride.value_or(options.kernel)),
               BothEnds(options.pad), options.count_padding},
      {ChannelsFirst(x, where)}, where);
}

Value AddNorm(const Scope& scope, Op op, const Value& x, int axis,
              std::initializer_list<std::string_view> weights, const Where& where) {
  std::vector<Value> operands = {x};
  const int64_t channels = scope.Enter(x).size(axis, where);
  for (const std::string_view name : weights) {
    operands.push_back(scope.Param(name, {channels}, where));
  }
  return AddLayer(scope, std::move(op), operands, where);
}

}  // namespace

Value ToValue(const Operand& operand, const Operand& neighbour, DType dtype) {
  if (const auto* value = std::get_if<Value>(&operand.what)) return *value;
  const auto* beside = std::get_if<Value>(&neighbour.what);
  const Scope home = Draft::HomeOf({beside != nullptr ? *beside : Value()});
  const auto* tensor = std::get_if<Tensor>(&operand.what);
  Op op = tensor != nullptr ? Op(op::Constant{tensor->shape(), *tensor})
                            : Op(op::Literal{std::get<float>(operand.what), dtype});
  std::string name = JoinPath(home.path(), OpName(op));
  return Draft::Of(home).Add(home, std::move(name), Naming::kAutomatic, std::move(op), {},
                             operand.where);
}

Value Conv2d(const Scope& scope, const Value& x, const Conv2dOptions& options, Where where) {
  const int64_t in = GroupSize(scope.Enter(x), options, where);
  std::vector<Value> operands = {
      ChannelsFirst(x, where),
      scope.Param("weight", {options.out, in, options.kernel.height, options.kernel.width}, where)};
  if (options.bias) operands.push_back(scope.Param("bias", {options.out}, where));
  const Size2d after = options.pad_after.value_or(options.pad);
  const op::Conv conv = {Pair(options.stride),
                         {options.pad.height, options.pad.width, after.height, after.width},
                         Pair(options.dilation),
                         options.groups};
  return AddLayer(scope, conv, operands, where);
}

Value Conv1d(const Scope& scope, const Value& x, const Conv2dOptions& options, Where where) {
  // It runs on a map of height 1.
  const Value map = Unsqueeze(scope.Enter(x), {2}, where);
  const Value weight = scope.Param(
      "weight", {options.out, GroupSize(map, options, where), options.kernel.width}, where);
  std::vector<Value> operands = {map, Unsqueeze(weight, {2})};
  if (options.bias) operands.push_back(scope.Param("bias", {options.out}, where));
  const op::Conv conv = {{1, options.stride.width},
                         {0, options.pad.width, 0, options.pad_after.value_or(options.pad).width},
                         {1, options.dilation.width},
                         options.groups};
  return scope.Output(Squeeze(AddNameless(conv, operands, where), {2}));
}

Value Linear(const Scope& scope, const Value& x, const LinearOptions& options, Where where) {
  const Value weight = scope.Param("weight", {options.out, scope.Enter(x).size(-1, where)}, where);
  std::optional<Value> bias;
  if (options.bias) bias = scope.Param("bias", {options.out}, where);
  return LinearWith(scope, x, weight, bias, where);
}

Value LinearWith(const Scope& scope, const Value& x, const Value& weight,
                 const std::optional<Value>& bias, Where where) {
  std::vector<Value> operands = {x, weight};
  if (bias) operands.push_back(*bias);
  return AddLayer(scope, op::Linear{}, operands, where);
}

Value BatchNorm(const Scope& scope, const Value& x, const NormOptions& options, Where where) {
  return AddNorm(scope, op::BatchNorm{options.epsilon}, ChannelsFirst(x, where), 1,
                 {"weight", "bias", "running_mean", "running_var"}, where);
}

Value LayerNorm(const Scope& scope, const Value& x, const NormOptions& options, Where where) {
  const op::LayerNorm norm = {options.epsilon};
  if (options.bias) return AddNorm(scope, norm, x, -1, {"weight", "bias"}, where);
  const Value weight = scope.Param("weight", {scope.Enter(x).size(-1, where)}, where);
  const Value zeros = Broadcast(ToValue(0.0, scope.Enter(x)), weight.dims(), where);
  return AddLayer(scope, norm, {x, weight, zeros}, where);
}

Value RmsNorm(const Scope& scope, const Value& x, const NormOptions& options, Where where) {
  const Operand in(scope.Enter(x), where);
  const Value root =
      Sqrt(Mean(in * in, {.axes = {-1}, .keep_axes = true}, where) + options.epsilon);
  return scope.Output(in / root * scope.Param("weight", {x.size(-1, where)}, where));
}

Value GroupNorm(const Scope& scope, const Value& x, int64_t groups, const NormOptions& options,
                Where where) {
  const Value in = ChannelsFirst(scope.Enter(x), where);
  const Shape channels = {in.size(1, where)};
  return scope.Output(GroupNormWith(in, groups, scope.Param("weight", channels, where),
                                    scope.Param("bias", channels, where), options, where));
}

Value GroupNormWith(const Value& x, int64_t groups, const Value& weight, const Value& bias,
                    const NormOptions& options, Where where) {
  if (groups < 1 || x.size(1, where) % groups != 0 || x.rank() < 2) {
    return FailAt(
        x,
        InvalidArgument("the channels of ", ToString(x.dims()), " do not form ", groups, " groups"),
        where);
  }
  const auto in_parts = [&](const Value& y, int64_t n) {
    return Reshape(y, {x.dims()[0], n, -1}, where);
  };
  const op::Reshape back = {x.dims(), x.type().roles};
  const Value y = AddNameless(back, {Standardise(in_parts(x, groups), options, where)}, where);
  return AddNameless(
      back, {in_parts(y, weight.count()) * Reshape(weight, {-1, 1}) + Reshape(bias, {-1, 1})},
      where);
}

Value Standardise(const Value& x, const NormOptions& options, Where where) {
  const auto filled = [&](double number) {
    return Broadcast(ToValue(number, x), {x.size(-1, where)});
  };
  return AddNameless(op::LayerNorm{options.epsilon}, {x, filled(1), filled(0)}, where);
}

Value Lookup(const Value& x, const Value& table, Where where) {
  return AddNameless(op::Lookup{}, {x, table}, where);
}

Value Attention(const Value& queries, const Value& keys, const Value& values,
                const AttentionOptions& options, Where where) {
  const double head_size =
      static_cast<double>(queries.size(-1, where)) / static_cast<double>(options.heads);
  const float scale = options.scale.value_or(static_cast<float>(1 / std::sqrt(head_size)));
  std::vector<Value> operands = {queries, keys, values};
  if (options.bias) operands.push_back(*options.bias);
  return AddNameless(op::Attention{options.heads, scale, options.causal, options.window}, operands,
                     where);
}

Value MatMul(const Value& a, const Value& b, Where where) {
  return AddNameless(op::MatMul{}, {a, b}, where);
}

Value MaxPool2d(const Value& x, const Pool2dOptions& options, Where where) {
  return AddPool(op::Pool::Kind::kMax, x, options, where);
}

Value AvgPool2d(const Value& x, const Pool2dOptions& options, Where where) {
  return AddPool(op::Pool::Kind::kAverage, x, options, where);
}

Value Resize(const Value& x, const ResizeOptions& options, Where where) {
  static_assert(static_cast<int>(ResizeMode::kArea) == static_cast<int>(op::Resize::Mode::kArea));
  return AddNameless(op::Resize{static_cast<op::Resize::Mode>(options.mode), options.size.height,
                                options.size.width, options.align_corners, options.antialias},
                     {ChannelsFirst(x, where)}, where);
}

Value operator+(const Operand& a, const Operand& b) { return AddBinary(BinaryKind::kAdd, a, b); }
Value operator-(const Operand& a, const Operand& b) { return AddBinary(BinaryKind::kSub, a, b); }
Value operator*(const Operand& a, const Operand& b) { return AddBinary(BinaryKind::kMul, a, b); }
Value operator/(const Operand& a, const Operand& b) { return AddBinary(BinaryKind::kDiv, a, b); }
Value operator-(const Operand& x) { return AddUnary(UnaryKind::kNeg, ToValue(x, x), x.where); }
Value Maximum(const Operand& a, const Operand& b) { return AddBinary(BinaryKind::kMax, a, b); }
Value Minimum(const Operand& a, const Operand& b) { return AddBinary(BinaryKind::kMin, a, b); }
Value Pow(const Operand& base, const Operand& exponent) {
  return AddBinary(BinaryKind::kPow, base, exponent);
}
Value Clamp(const Operand& x, const Operand& low, const Operand& high) {
  return Minimum(Maximum(x, low), high);
}

Value Equal(const Operand& a, const Operand& b) { return AddLogic(BinaryKind::kEqual, a, b); }
Value Less(const Operand& a, const Operand& b) { return AddLogic(BinaryKind::kLess, a, b); }
Value LessOrEqual(const Operand& a, const Operand& b) { return Maximum(Less(a, b), Equal(a, b)); }
Value Mask(const Operand& x, const Operand& keep) { return AddLogic(BinaryKind::kMask, x, keep); }
Value IfElse(const Operand& condition, const Operand& yes, const Operand& no) {
  return Operand(Mask(yes, condition), condition.where) + Mask(no, Not(condition));
}

Value Relu(const Value& x, Where where) { return AddUnary(UnaryKind::kRelu, x, where); }
Value Gelu(const Value& x, Where where) { return AddUnary(UnaryKind::kGelu, x, where); }
Value GeluTanh(const Value& x, Where where) { return AddUnary(UnaryKind::kGeluTanh, x, where); }
Value QuickGelu(const Value& x, Where where) { return AddUnary(UnaryKind::kQuickGelu, x, where); }
Value Silu(const Value& x, Where where) { return AddUnary(UnaryKind::kSilu, x, where); }
Value Sigmoid(const Value& x, Where where) { return AddUnary(UnaryKind::kSigmoid, x, where); }
Value Tanh(const Value& x, Where where) { return AddUnary(UnaryKind::kTanh, x, where); }
Value Relu6(const Value& x, Where where) { return AddUnary(UnaryKind::kRelu6, x, where); }
Value HardSwish(const Value& x, Where where) { return AddUnary(UnaryKind::kHardSwish, x, where); }
Value HardSigmoid(const Value& x, Where where) { return Relu6(Operand(x, where) + 3) / 6; }
Value LeakyRelu(const Value& x, const Operand& slope, Where where) {
  return Relu(x, where) + Operand(Minimum({x, where}, 0), where) * slope;
}
Value Elu(const Value& x, float alpha, Where where) {
  return Relu(x, where) + (Exp(Minimum({x, where}, 0)) - 1) * alpha;
}
Value Softplus(const Value& x, Where where) {
  return Relu(x, where) + Log(Exp(-Abs(x, where)) + 1);
}
Value Mish(const Value& x, Where where) { return x * Tanh(Softplus(x, where)); }
Value Floor(const Value& x, Where where) { return AddUnary(UnaryKind::kFloor, x, where); }
Value Round(const Value& x, Where where) { return AddUnary(UnaryKind::kRound, x, where); }
Value Sin(const Value& x, Where where) { return AddUnary(UnaryKind::kSin, x, where); }
Value Cos(const Value& x, Where where) { return AddUnary(UnaryKind::kCos, x, where); }
Value Erf(const Value& x, Where where) { return AddUnary(UnaryKind::kErf, x, where); }
Value Exp(const Value& x, Where where) { return AddUnary(UnaryKind::kExp, x, where); }
Value Log(const Value& x, Where where) { return AddUnary(UnaryKind::kLog, x, where); }
Value Sqrt(const Value& x, Where where) { return AddUnary(UnaryKind::kSqrt, x, where); }
Value Abs(const Value& x, Where where) { return AddUnary(UnaryKind::kAbs, x, where); }
Value ToFloat(const Value& x, Where where) { return AddNameless(op::Cast{}, {x}, where); }

}  // namespace layertap
