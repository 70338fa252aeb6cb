// ONNX's element-wise ops and reductions.
#include <cfloat>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "layertap/models/onnx/ops/pieces.h"

namespace layertap::onnx {
namespace {

using enum op::Unary::Kind;
using enum op::Binary::Kind;
using Over = op::Reduce::Kind;

template <op::Unary::Kind kKind>
Value UnaryOp(Call& c) {
  return AddNameless(op::Unary{kKind}, {c.In(0)});
}

// Sum, Max and Min take any number of inputs.
template <op::Binary::Kind kKind>
Value BinaryOp(Call& c) {
  Value y = c.In(0);
  for (const Value& x : c.Inputs(1)) y = AddNameless(op::Binary{kKind}, {y, x});
  return y;
}

Value Reciprocal(const Value& x) { return DraftOf(x).Scalar(1, TermOf(x).dtype) / x; }
Value Sign(const Value& x) {
  const Value zero = DraftOf(x).Scalar(0);
  return DraftOf(x).Retype(Less(zero, x) - Less(x, zero), TermOf(x).dtype);
}

Value Div(Call& c) {
  const Value y = c.In(0) / c.In(1);
  return IsFloat(TermOf(y).dtype) ? y : Truncate(y);
}

Value Mod(Call& c) {
  // The remainder of a large f64 would be that of its rounded value.
  if (TermOf(c.In(0)).dtype == DType::kF64) c.draft.RequireExact(c.In(0));
  const Value ratio = c.In(0) / c.In(1);
  return c.In(0) - (c.Int("fmod", 0) != 0 ? Truncate(ratio) : Floor(ratio)) * c.In(1);
}

Value Pow(Call& c) {
  const Value x = c.In(0);
  const Value power = c.In(1);
  if (power.rank() <= x.rank() && Is(power, 2)) return x * x;
  if (power.rank() <= x.rank() && Is(power, 3)) return x * x * x;
  const Value y = Pow(x, power);
  return IsFloat(TermOf(y).dtype) ? y : Truncate(y);
}

// Veltkamp's splitting: f32 arithmetic itself rounds to the nearest number with that many bits
// fewer, and ties to even.
Value DropBits(const Value& x, int bits) {
  const Value spread = x * ((1 << bits) + 1);
  return spread - (spread - x);
}

Value RoundToF16(const Value& exact) {
  const Value x = Clamp(exact, -0x1p17, 0x1p17);
  const Value subnormal = Less(Abs(x), 0x1p-14);
  // Around 0.75, f32 has the spacing of f16's subnormals.
  const Value y = Mask(DropBits(x, 13), Not(subnormal)) + Mask(x + 0.75 - 0.75, subnormal);
  // What is too large for f16 overflows here.
  return y * 0x1p112 * 0x1p-112;
}

Value RoundToBF16(const Value& exact) {
  const Value x = Clamp(exact, -FLT_MAX, FLT_MAX);
  // The splitting must not overflow.
  const Value small = Less(Abs(x), 0x1p64);
  const Value scale = Maximum(DraftOf(x).Retype(small, DType::kF32), 0x1p-32);
  return DropBits(x * scale, 16) / scale;
}

Value CastTo(Call& c, std::optional<DType> dtype) {
  c.Ignore({"saturate", "round_mode"});
  Value x = c.draft.WithRange(c.In(0), std::nullopt);
  if (!dtype) return c.Unsupported("the type to which it casts");
  if (*dtype == TermOf(x).dtype) return x;
  if (*dtype == DType::kBool) return Not(Not(x));
  if (*dtype == DType::kF16 && TermOf(x).dtype != DType::kBool)
    x = RoundToF16(c.draft.Retype(x, DType::kF32));
  if (*dtype == DType::kBF16 && TermOf(x).dtype != DType::kBool)
    x = RoundToBF16(c.draft.Retype(x, DType::kF32));
  // A double holds integers that f32 has already rounded.
  if (TermOf(x).dtype == DType::kF64 && !IsFloat(*dtype)) c.draft.RequireExact(x);
  if (IsFloat(TermOf(x).dtype) && !IsFloat(*dtype)) x = Truncate(x);
  if (*dtype == DType::kU8) x = x - Floor(x / 256) * 256;
  return c.draft.Retype(x, *dtype);
}

// To an integer type that DType lacks. Like a byte, it wraps around.
Value CastToNarrow(Call& c, IntegerRange range) {
  const Value x = CastTo(c, DType::kI32);
  c.draft.RequireExact(x);
  const Value number = AsFloats(x);
  const double period = range.high - range.low + 1;
  return c.draft.WithRange(number - Floor((number - range.low) / period) * period, range);
}

Value Cast(Call& c) {
  const int64_t type = c.Int("to", 0);
  // The standard leaves open how a float is rounded to fewer than 8 bits.
  const std::optional<IntegerRange> range = ToNarrowRange(type);
  return range && range->high >= INT8_MAX ? CastToNarrow(c, *range) : CastTo(c, ToDType(type));
}

Value CastLike(Call& c) {
  const Term& like = TermOf(c.In(1));
  return CastTo(c, like.range ? std::nullopt : std::optional(like.dtype));
}

Value Clip(Call& c) {
  const Value low = c.Has(1) ? c.In(1) : c.draft.Scalar(c.Float("min", -INFINITY));
  const Value high = c.Has(2) ? c.In(2) : c.draft.Scalar(c.Float("max", INFINITY));
  if (Is(low, 0) && Is(high, 6)) return Relu6(c.In(0));
  const Value x = Is(low, -INFINITY) ? c.In(0) : Maximum(c.In(0), low);
  return Is(high, INFINITY) ? x : Minimum(x, high);
}

// In the form that Recognise looks for in a hard swish.
Value HardSigmoid(Call& c) {
  const float slope = 6 * c.Float("alpha", 0.2F);
  const Value x = slope == 1 ? c.In(0) : c.In(0) * slope;
  return Relu6(x + 6 * c.Float("beta", 0.5F)) / 6;
}

Value Gelu(Call& c) {
  const std::string form = c.Text("approximate", "none");
  if (form != "none" && form != "tanh") return c.Unsupported("its approximation");
  return form == "tanh" ? GeluTanh(c.In(0)) : Gelu(c.In(0));
}

// Position embeddings are made of these, so any constant that is not too large is computed now.
template <Value (*kPrimitive)(const Value&, Where)>
Value Wave(Call& c, double (*function)(double)) {
  const Value x = c.In(0);
  if (!TermOf(x).known() || x.count() > kMaxFolded) return kPrimitive(x, Where::current());
  Numbers numbers = ReadNumbers(x);
  for (double& number : numbers) number = function(number);
  return c.draft.FromNumbers(TermOf(x).dtype, x.shape(), std::move(numbers));
}

Value Celu(Call& c) {
  const float alpha = c.Float("alpha", 1);
  return Relu(c.In(0)) + (Exp(Minimum(c.In(0), 0) / alpha) - 1) * alpha;
}

Value Selu(Call& c) {
  return Elu(c.In(0), c.Float("alpha", 1.6732632F)) * c.Float("gamma", 1.050701F);
}

Value Shrink(Call& c) {
  const Value x = c.In(0);
  if (!IsFloat(TermOf(x).dtype)) return c.Unsupported("shrinking integers");
  const float bias = c.Float("bias", 0);
  const float limit = c.Float("lambd", 0.5F);
  return Mask(x + bias, Less(x, -limit)) + Mask(x - bias, Greater(x, limit));
}

Value Swish(Call& c) {
  const float alpha = c.Float("alpha", 1);
  return alpha == 1 ? Silu(c.In(0)) : c.In(0) * Sigmoid(c.In(0) * alpha);
}

Value ThresholdedRelu(Call& c) { return Mask(c.In(0), Greater(c.In(0), c.Float("alpha", 1))); }

Value IsInf(Call& c) {
  const auto is = [&](std::string_view flag, double infinity) {
    return Equal(c.In(0), c.Int(flag, 1) != 0 ? infinity : NAN);
  };
  return Maximum(is("detect_negative", -INFINITY), is("detect_positive", INFINITY));
}

template <Value (*kReduce)(const Value&, const Shape&)>
Value ReduceOp(Call& c) {
  const Value x = c.In(0);
  Shape axes = c.IntsOrInput("axes", 1);
  if (c.Int("noop_with_empty_axes", 0) == 0 && axes.empty()) axes = Axes(0, x.rank());
  Value y = kReduce(x, axes);
  if (!IsFloat(TermOf(y).dtype)) y = Truncate(y);
  return c.Int("keepdims", 1) != 0 ? y : Squeeze(y, axes);
}

Value Sum(const Value& x, const Shape& axes) { return AddReduce(Over::kSum, x, axes); }
Value Mean(const Value& x, const Shape& axes) { return AddReduce(Over::kMean, x, axes); }
Value Max(const Value& x, const Shape& axes) { return AddReduce(Over::kMax, x, axes); }
Value Min(const Value& x, const Shape& axes) { return -Max(-x, axes); }
Value L1(const Value& x, const Shape& axes) { return Sum(Abs(x), axes); }
Value SumSquare(const Value& x, const Shape& axes) { return Sum(x * x, axes); }
Value L2(const Value& x, const Shape& axes) { return Sqrt(SumSquare(x, axes)); }

Value LogSum(const Value& x, const Shape& axes) { return Log(Sum(x, axes)); }

Value LogSumExp(const Value& x, const Shape& axes) {
  const Value largest = Clamp(Max(x, axes), -FLT_MAX, FLT_MAX);
  return LogSum(Exp(x - largest), axes) + largest;
}

// Exporters use it to multiply sizes.
Value Product(const Value& x, const Shape& axes) {
  constexpr int64_t kMaxFactors = 64;
  Value y = x;
  for (const int64_t axis : axes) {
    const Value all = y;
    if (all.size(axis) > kMaxFactors || !DraftOf(x).ok()) {
      return DraftOf(x).Fail(absl::UnimplementedError(
          absl::StrCat("a product of more than ", kMaxFactors, " factors is not supported")));
    }
    y = Slice(all, axis, 0, 1);
    for (int64_t i = 1; i < all.size(axis); ++i) y = y * Slice(all, axis, i, i + 1);
  }
  return y;
}

constexpr OpRule kMathTable[] = {
    {"Abs", UnaryOp<kAbs>},
    {"Add", BinaryOp<kAdd>},
    {"And", BinaryOp<kMin>},
    {"Cast", Cast},
    {"CastLike", CastLike},
    {"Ceil", [](Call& c) { return -Floor(-c.In(0)); }},
    {"Celu", Celu},
    {"Clip", Clip},
    {"Cos", [](Call& c) { return Wave<Cos>(c, [](double x) { return std::cos(x); }); }},
    {"Div", Div},
    {"Elu", [](Call& c) { return Elu(c.In(0), c.Float("alpha", 1)); }},
    {"Equal", BinaryOp<kEqual>},
    {"Erf", UnaryOp<kErf>},
    {"Exp", UnaryOp<kExp>},
    {"Floor", UnaryOp<kFloor>},
    {"Gelu", Gelu},
    {"Greater", [](Call& c) { return Greater(c.In(0), c.In(1)); }},
    {"GreaterOrEqual", [](Call& c) { return GreaterOrEqual(c.In(0), c.In(1)); }},
    {"HardSigmoid", HardSigmoid},
    {"HardSwish", UnaryOp<kHardSwish>},
    {"IsInf", IsInf},
    {"IsNaN", [](Call& c) { return Not(Equal(c.In(0), c.In(0))); }},
    {"LeakyRelu", [](Call& c) { return LeakyRelu(c.In(0), c.Float("alpha", 0.01F)); }},
    {"Less", BinaryOp<kLess>},
    {"LessOrEqual", [](Call& c) { return LessOrEqual(c.In(0), c.In(1)); }},
    {"Log", UnaryOp<kLog>},
    {"Max", BinaryOp<kMax>},
    {"Mean", [](Call& c) { return BinaryOp<kAdd>(c) / static_cast<double>(c.Inputs().size()); }},
    {"Min", BinaryOp<kMin>},
    {"Mish", [](Call& c) { return Mish(c.In(0)); }},
    {"Mod", Mod},
    {"Mul", BinaryOp<kMul>},
    {"Neg", UnaryOp<kNeg>},
    {"Not", [](Call& c) { return Not(c.In(0)); }},
    {"Or", BinaryOp<kMax>},
    {"Pow", Pow},
    {"PRelu", [](Call& c) { return LeakyRelu(c.In(0), c.In(1)); }},
    {"Reciprocal", [](Call& c) { return Reciprocal(c.In(0)); }},
    {"ReduceL1", ReduceOp<L1>},
    {"ReduceL2", ReduceOp<L2>},
    {"ReduceLogSum", ReduceOp<LogSum>},
    {"ReduceLogSumExp", ReduceOp<LogSumExp>},
    {"ReduceMax", ReduceOp<Max>},
    {"ReduceMean", ReduceOp<Mean>},
    {"ReduceMin", ReduceOp<Min>},
    {"ReduceProd", ReduceOp<Product>},
    {"ReduceSum", ReduceOp<Sum>},
    {"ReduceSumSquare", ReduceOp<SumSquare>},
    {"Relu", UnaryOp<kRelu>},
    {"Round", [](Call& c) { return Round(c.In(0)); }},
    {"Selu", Selu},
    {"Shrink", Shrink},
    {"Sigmoid", UnaryOp<kSigmoid>},
    {"Sign", [](Call& c) { return Sign(c.In(0)); }},
    {"Sin", [](Call& c) { return Wave<Sin>(c, [](double x) { return std::sin(x); }); }},
    {"Softplus", [](Call& c) { return Softplus(c.In(0)); }},
    {"Softsign", [](Call& c) { return Softsign(c.In(0)); }},
    {"Sqrt", UnaryOp<kSqrt>},
    {"Sub", BinaryOp<kSub>},
    {"Sum", BinaryOp<kAdd>},
    {"Swish", Swish},
    {"Tan", [](Call& c) { return Sin(c.In(0)) / Cos(c.In(0)); }},
    {"Tanh", UnaryOp<kTanh>},
    {"ThresholdedRelu", ThresholdedRelu},
    {"Where", [](Call& c) { return IfElse(c.In(0), c.In(1), c.In(2)); }},
    {"Xor", [](Call& c) { return Not(BinaryOp<kEqual>(c)); }},
};

}  // namespace

std::span<const OpRule> MathOps() { return kMathTable; }

}  // namespace layertap::onnx
