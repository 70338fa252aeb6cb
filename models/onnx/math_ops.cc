// ONNX's element-wise ops and reductions.
#include <cfloat>
#include <cmath>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "layertap/models/onnx/call.h"

namespace layertap::onnx {
namespace {

using enum op::Unary::Kind;
using enum op::Binary::Kind;
using Over = op::Reduce::Kind;

template <UnaryKind kKind>
Term UnaryOp(Call& c) {
  return Unary(kKind, c.In(0));
}

// Sum, Max and Min take any number of inputs.
template <BinaryKind kKind>
Term BinaryOp(Call& c) {
  Term y = c.In(0);
  for (const Term& x : c.Inputs(1)) y = Binary(kKind, y, x);
  return y;
}

Term Not(const Term& x) { return Binary(kEqual, x, 0); }
Term Less(const Term& a, const Term& b) { return Binary(kLess, a, b); }
Term AtMost(const Term& a, const Term& b) { return Binary(kMax, Less(a, b), Binary(kEqual, a, b)); }
Term Reciprocal(const Term& x) { return x.emitter().Scalar(1, x.dtype()) / x; }
Term NegativePart(const Term& x) { return Binary(kMin, x, 0); }
Term Truncate(const Term& x) {
  return Unary(kFloor, Unary(kRelu, x)) - Unary(kFloor, Unary(kRelu, Unary(kNeg, x)));
}
Term Sign(const Term& x) {
  const Term zero = x.emitter().Scalar(0);
  return x.emitter().Retype(Less(zero, x) - Less(x, zero), x.dtype());
}

Term Div(Call& c) {
  const Term y = c.In(0) / c.In(1);
  return IsFloat(y.dtype()) ? y : Truncate(y);
}

Term Mod(Call& c) {
  const Term ratio = c.In(0) / c.In(1);
  return c.In(0) - (c.Int("fmod", 0) != 0 ? Truncate(ratio) : Unary(kFloor, ratio)) * c.In(1);
}

Term Pow(Call& c) {
  const Term x = c.In(0);
  const Term power = c.In(1);
  if (power.rank() <= x.rank() && power.Is(2)) return x * x;
  if (power.rank() <= x.rank() && power.Is(3)) return x * x * x;
  const Term y = Binary(kPow, x, power);
  return IsFloat(y.dtype()) ? y : Truncate(y);
}

Term Where(Call& c) {
  return Binary(kMask, c.In(1), c.In(0)) + Binary(kMask, c.In(2), Not(c.In(0)));
}

Term Clamp(const Term& x, double limit) { return Binary(kMin, Binary(kMax, x, -limit), limit); }

// Veltkamp's splitting: f32 arithmetic itself rounds to the nearest number with that many bits
// fewer, and ties to even.
Term DropBits(const Term& x, int bits) {
  const Term spread = x * ((1 << bits) + 1);
  return spread - (spread - x);
}

Term RoundToF16(const Term& exact) {
  const Term x = Clamp(exact, 0x1p17);
  const Term subnormal = Binary(kLess, Unary(kAbs, x), 0x1p-14);
  // Around 0.75, f32 has the spacing of f16's subnormals.
  const Term y =
      Binary(kMask, DropBits(x, 13), Not(subnormal)) + Binary(kMask, x + 0.75 - 0.75, subnormal);
  // What is too large for f16 overflows here.
  return y * 0x1p112 * 0x1p-112;
}

Term RoundToBF16(const Term& exact) {
  const Term x = Clamp(exact, FLT_MAX);
  // The splitting must not overflow.
  const Term small = Binary(kLess, Unary(kAbs, x), 0x1p64);
  const Term scale = Binary(kMax, x.emitter().Retype(small, DType::kF32), 0x1p-32);
  return DropBits(x * scale, 16) / scale;
}

Term CastTo(Call& c, std::optional<DType> dtype) {
  c.Ignore({"saturate"});
  Term x = c.In(0);
  if (!dtype) return c.Unsupported("the type to which it casts");
  if (*dtype == x.dtype()) return x;
  if (*dtype == DType::kBool) return Not(Not(x));
  if (*dtype == DType::kF16 && x.dtype() != DType::kBool)
    x = RoundToF16(c.emitter.Retype(x, DType::kF32));
  if (*dtype == DType::kBF16 && x.dtype() != DType::kBool)
    x = RoundToBF16(c.emitter.Retype(x, DType::kF32));
  // A double holds integers that f32 has already rounded.
  if (x.dtype() == DType::kF64 && !IsFloat(*dtype)) c.emitter.RequireExact(x);
  if (IsFloat(x.dtype()) && !IsFloat(*dtype)) x = Truncate(x);
  if (*dtype == DType::kU8) x = x - Unary(kFloor, x / 256) * 256;
  return c.emitter.Retype(x, *dtype);
}

Term Clip(Call& c) {
  const Term low = c.Has(1) ? c.In(1) : c.emitter.Scalar(c.Float("min", -INFINITY));
  const Term high = c.Has(2) ? c.In(2) : c.emitter.Scalar(c.Float("max", INFINITY));
  if (low.Is(0) && high.Is(6)) return Unary(kRelu6, c.In(0));
  const Term x = low.Is(-INFINITY) ? c.In(0) : Binary(kMax, c.In(0), low);
  return high.Is(INFINITY) ? x : Binary(kMin, x, high);
}

// In the form that Recognise looks for in a hard swish.
Term HardSigmoid(Call& c) {
  const float slope = 6 * c.Float("alpha", 0.2F);
  const Term x = slope == 1 ? c.In(0) : c.In(0) * slope;
  return Unary(kRelu6, x + 6 * c.Float("beta", 0.5F)) / 6;
}

Term Gelu(Call& c) {
  const std::string form = c.Text("approximate", "none");
  if (form != "none" && form != "tanh") return c.Unsupported("its approximation");
  return Unary(form == "tanh" ? kGeluTanh : kGelu, c.In(0));
}

Term Leaky(const Term& x, const Term& slope) { return Unary(kRelu, x) + NegativePart(x) * slope; }
Term Elu(const Term& x, float alpha) {
  return Unary(kRelu, x) + (Unary(kExp, NegativePart(x)) - 1) * alpha;
}
Term Softplus(const Term& x) {
  return Unary(kRelu, x) + Unary(kLog, Unary(kExp, Unary(kNeg, Unary(kAbs, x))) + 1);
}

// For functions that only constants need, such as those of position embeddings.
Term OfConstant(Call& c, double (*function)(double)) {
  const Term x = c.In(0);
  if (!x.known()) return c.Unsupported("an operand that is not a constant");
  Numbers numbers = x.ReadNumbers();
  for (double& number : numbers) number = function(number);
  return c.emitter.FromNumbers(x.dtype(), x.shape(), std::move(numbers));
}

template <Term (*kReduce)(const Term&, const Shape&)>
Term ReduceOp(Call& c) {
  const Term x = c.In(0);
  Shape axes = c.IntsOrInput("axes", 1);
  if (c.Int("noop_with_empty_axes", 0) == 0 && axes.empty()) {
    axes.resize(x.rank());
    std::iota(axes.begin(), axes.end(), 0);
  }
  Term y = kReduce(x, axes);
  if (!IsFloat(y.dtype())) y = Truncate(y);
  return c.Int("keepdims", 1) != 0 ? y : Squeeze(y, axes);
}

Term Sum(const Term& x, const Shape& axes) { return Reduce(Over::kSum, x, axes); }
Term Mean(const Term& x, const Shape& axes) { return Reduce(Over::kMean, x, axes); }
Term Max(const Term& x, const Shape& axes) { return Reduce(Over::kMax, x, axes); }
Term Min(const Term& x, const Shape& axes) { return Unary(kNeg, Max(Unary(kNeg, x), axes)); }
Term L1(const Term& x, const Shape& axes) { return Sum(Unary(kAbs, x), axes); }
Term SumSquare(const Term& x, const Shape& axes) { return Sum(x * x, axes); }
Term L2(const Term& x, const Shape& axes) { return Unary(kSqrt, SumSquare(x, axes)); }

// Exporters use it to multiply sizes.
Term Product(const Term& x, const Shape& axes) {
  constexpr int64_t kMaxFactors = 64;
  Term y = x;
  for (const int64_t axis : axes) {
    const Term all = y;
    if (all.Size(axis) > kMaxFactors || !x.emitter().ok()) {
      return x.emitter().Fail(absl::UnimplementedError(
          absl::StrCat("a product of more than ", kMaxFactors, " factors is not supported")));
    }
    y = Slice(all, axis, 0, 1);
    for (int64_t i = 1; i < all.Size(axis); ++i) y = y * Slice(all, axis, i, i + 1);
  }
  return y;
}

constexpr OpRule kRules[] = {
    {"Abs", UnaryOp<kAbs>},
    {"Add", BinaryOp<kAdd>},
    {"And", BinaryOp<kMin>},
    {"Cast", [](Call& c) { return CastTo(c, ToDType(c.Int("to", 0))); }},
    {"CastLike", [](Call& c) { return CastTo(c, c.In(1).dtype()); }},
    {"Ceil", [](Call& c) { return Unary(kNeg, Unary(kFloor, Unary(kNeg, c.In(0)))); }},
    {"Clip", Clip},
    {"Cos", [](Call& c) { return OfConstant(c, [](double x) { return std::cos(x); }); }},
    {"Div", Div},
    {"Elu", [](Call& c) { return Elu(c.In(0), c.Float("alpha", 1)); }},
    {"Equal", BinaryOp<kEqual>},
    {"Erf", UnaryOp<kErf>},
    {"Exp", UnaryOp<kExp>},
    {"Floor", UnaryOp<kFloor>},
    {"Gelu", Gelu},
    {"Greater", [](Call& c) { return Less(c.In(1), c.In(0)); }},
    {"GreaterOrEqual", [](Call& c) { return AtMost(c.In(1), c.In(0)); }},
    {"HardSigmoid", HardSigmoid},
    {"HardSwish", UnaryOp<kHardSwish>},
    {"IsNaN", [](Call& c) { return Not(Binary(kEqual, c.In(0), c.In(0))); }},
    {"LeakyRelu",
     [](Call& c) { return Leaky(c.In(0), c.emitter.Scalar(c.Float("alpha", 0.01F))); }},
    {"Less", BinaryOp<kLess>},
    {"LessOrEqual", [](Call& c) { return AtMost(c.In(0), c.In(1)); }},
    {"Log", UnaryOp<kLog>},
    {"Max", BinaryOp<kMax>},
    {"Mean", [](Call& c) { return BinaryOp<kAdd>(c) / static_cast<double>(c.Inputs().size()); }},
    {"Min", BinaryOp<kMin>},
    {"Mish", [](Call& c) { return c.In(0) * Unary(kTanh, Softplus(c.In(0))); }},
    {"Mod", Mod},
    {"Mul", BinaryOp<kMul>},
    {"Neg", UnaryOp<kNeg>},
    {"Not", [](Call& c) { return Not(c.In(0)); }},
    {"Or", BinaryOp<kMax>},
    {"Pow", Pow},
    {"PRelu", [](Call& c) { return Leaky(c.In(0), c.In(1)); }},
    {"Reciprocal", [](Call& c) { return Reciprocal(c.In(0)); }},
    {"ReduceL1", ReduceOp<L1>},
    {"ReduceL2", ReduceOp<L2>},
    {"ReduceMax", ReduceOp<Max>},
    {"ReduceMean", ReduceOp<Mean>},
    {"ReduceMin", ReduceOp<Min>},
    {"ReduceProd", ReduceOp<Product>},
    {"ReduceSum", ReduceOp<Sum>},
    {"ReduceSumSquare", ReduceOp<SumSquare>},
    {"Relu", UnaryOp<kRelu>},
    {"Sigmoid", UnaryOp<kSigmoid>},
    {"Sign", [](Call& c) { return Sign(c.In(0)); }},
    {"Sin", [](Call& c) { return OfConstant(c, [](double x) { return std::sin(x); }); }},
    {"Softplus", [](Call& c) { return Softplus(c.In(0)); }},
    {"Sqrt", UnaryOp<kSqrt>},
    {"Sub", BinaryOp<kSub>},
    {"Sum", BinaryOp<kAdd>},
    {"Tanh", UnaryOp<kTanh>},
    {"Where", Where},
    {"Xor", [](Call& c) { return Not(BinaryOp<kEqual>(c)); }},
};

}  // namespace

std::span<const OpRule> MathOps() { return kRules; }

}  // namespace layertap::onnx
