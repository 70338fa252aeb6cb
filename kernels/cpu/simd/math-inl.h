// Element-wise loops and loops over one line. simd.cc includes this once for each instruction set.
#if defined(LAYERTAP_KERNELS_CPU_SIMD_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LAYERTAP_KERNELS_CPU_SIMD_MATH_INL_H_
#undef LAYERTAP_KERNELS_CPU_SIMD_MATH_INL_H_
#else
#define LAYERTAP_KERNELS_CPU_SIMD_MATH_INL_H_
#endif

#include <cmath>
#include <iterator>

#include "hwy/contrib/math/math-inl.h"
#include "hwy/highway.h"
#include "layertap/kernels/cpu/simd/simd.h"

HWY_BEFORE_NAMESPACE();
namespace layertap::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<float>;
using Vec = hn::Vec<Tag>;
inline constexpr int64_t kLanes = hn::MaxLanes(Tag());

using BitsTag = hn::RebindToUnsigned<Tag>;
using Bits = hn::Vec<BitsTag>;

HWY_INLINE Vec Splat(float value) { return hn::Set(Tag(), value); }
HWY_INLINE Bits ToBits(Vec x) { return hn::BitCast(BitsTag(), x); }
HWY_INLINE Vec FromBits(Bits x) { return hn::BitCast(Tag(), x); }

// A vector of words has the type Vec, whatever numbers they hold.
HWY_INLINE Vec LoadWords(const Word* from) {
  return hn::LoadU(Tag(), reinterpret_cast<const float*>(from));
}
HWY_INLINE void StoreWords(Vec words, Word* to) {
  hn::StoreU(words, Tag(), reinterpret_cast<float*>(to));
}
HWY_INLINE Vec SplatWord(const Word* word) {
  float bits;
  hwy::CopyBytes<sizeof(Word)>(word, &bits);
  return Splat(bits);
}

// The first `count` lanes, or all if there are more. The others read as 0.
HWY_INLINE Vec Load(const float* from, int64_t count) {
  return HWY_LIKELY(count >= kLanes) ? hn::LoadU(Tag(), from) : hn::LoadN(Tag(), from, count);
}

HWY_INLINE void Store(Vec value, float* to, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) {
    hn::StoreU(value, Tag(), to);
  } else {
    hn::StoreN(value, Tag(), to, count);
  }
}

// These keep a NaN, as PyTorch does, so that bad input cannot turn into plausible features.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
// x86 gives the second operand if either is NaN.
HWY_INLINE Vec Relu(Vec x) { return hn::Max(Splat(0), x); }
HWY_INLINE Vec Relu6(Vec x) { return hn::Min(Splat(6), Relu(x)); }
#else
HWY_INLINE Vec Relu(Vec x) { return hn::IfThenZeroElse(hn::Lt(x, Splat(0)), x); }
HWY_INLINE Vec Relu6(Vec x) { return hn::IfThenElse(hn::Gt(x, Splat(6)), Splat(6), Relu(x)); }
#endif
HWY_INLINE Vec KeepNaN(Vec x, Vec result) { return hn::IfThenElse(hn::IsNaN(x), x, result); }
HWY_INLINE Vec Exp(Vec x) {
  // Results below the normal range become 0, since subnormal numbers are very slow.
  const Vec result = hn::Exp(Tag(), hn::Clamp(x, Splat(-87), Splat(100)));
  return KeepNaN(x, hn::IfThenZeroElse(hn::Lt(x, Splat(-87)), result));
}

// These compare bits as integers, which leaves the multipliers free. They lose a NaN.
using SignedTag = hn::RebindToSigned<Tag>;
HWY_INLINE Vec AtMost(Vec x, float positive) {
  const SignedTag tag;
  return hn::BitCast(Tag(), hn::Min(hn::BitCast(tag, x), hn::BitCast(tag, Splat(positive))));
}
HWY_INLINE Vec AtLeast(Vec x, float negative) {
  return FromBits(hn::Min(ToBits(x), ToBits(Splat(negative))));
}
HWY_INLINE Vec AtLeastZero(Vec x) {
  const SignedTag tag;
  return hn::BitCast(Tag(), hn::Max(hn::BitCast(tag, x), hn::Zero(tag)));
}

// Keeps the compiler from moving a step, so that the steps of several vectors stay interleaved.
HWY_INLINE Vec InOrder(Vec x) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  asm volatile("" : "+v"(x.raw));
#endif
  return x;
}

// Divides each factor by 1 + e^(-slope · x), for a positive slope. A NaN in x alone is lost. `x`
// may be `factors`.
//
// For |f| <= 1/16, 2^8f is (p + f² + qf) / (p + f² - qf) with a relative error of 4e-7, and that
// division is the one that is needed anyway.
template <int kCount>
HWY_INLINE void TimesLogisticOf(Vec* factors, const Vec* x, float slope) {
  const Vec scale = Splat(slope * -1.44269504F / 8);
  // Adding 1.5 · 2^20 rounds to eighths in the low bits, and adding 127 of those makes an exponent.
  const Vec magic = Splat(1572864.0F + 127.0F / 8);
  Vec rounded[kCount];
  Vec f[kCount];
#pragma GCC unroll 4
  for (int i = 0; i < kCount; ++i) {
    // The power is 0 at one end and infinite at the other.
    f[i] = AtLeast(AtMost(x[i], 88.0F / slope), -88.7F / slope);
    rounded[i] = InOrder(hn::MulAdd(f[i], scale, magic));
  }
#pragma GCC unroll 4
  for (int i = 0; i < kCount; ++i)
    f[i] = InOrder(hn::MulAdd(f[i], scale, hn::Sub(magic, rounded[i])));
#pragma GCC unroll 4
  for (int i = 0; i < kCount; ++i) {
    const Vec above = hn::MulAdd(hn::Add(f[i], Splat(1.08473015F)), f[i], Splat(0.391236156F));
    const Vec below = hn::MulAdd(hn::Sub(f[i], Splat(1.08473015F)), f[i], Splat(0.391236156F));
    f[i] = InOrder(hn::MulAdd(FromBits(hn::ShiftLeft<23>(ToBits(rounded[i]))), above, below));
    factors[i] = InOrder(hn::Mul(factors[i], below));
  }
#pragma GCC unroll 4
  for (int i = 0; i < kCount; ++i) factors[i] = hn::Div(factors[i], f[i]);
}

HWY_INLINE Vec TimesLogistic(Vec factor, Vec x, float slope = 1) {
  TimesLogisticOf<1>(&factor, &x, slope);
  return factor;
}

HWY_INLINE Vec Logistic(Vec x) { return KeepNaN(x, TimesLogistic(Splat(1), x)); }

// x · (c[0] + x · (c[1] + ...))
template <size_t kCount>
HWY_INLINE Vec Polynomial(Vec x, const float (&c)[kCount]) {
  Vec sum = Splat(c[kCount - 1]);
#pragma GCC unroll 8
  for (size_t i = kCount - 1; i > 0; --i) sum = hn::MulAdd(sum, x, Splat(c[i - 1]));
  return hn::Mul(sum, x);
}

// 2^x for x from -126 to 0. The polynomial is a minimax fit of 2^f - 1 for |f| <= 1/2, with a
// relative error of 9e-8.
HWY_INLINE Vec PowerOfTwo(Vec x) {
  // Adding 1.5 · 2^23 rounds x into the low bits, and adding 127 makes those an exponent.
  const Vec magic = Splat(12582912.0F + 127);
  const Vec rounded = hn::Add(x, magic);
  const Vec power = FromBits(hn::ShiftLeft<23>(ToBits(rounded)));
  const Vec rest =
      Polynomial(hn::Sub(x, hn::Sub(rounded, magic)),
                 {0.693146978F, 0.24022242F, 0.0555073376F, 0.00967151798F, 0.00132647423F});
  return hn::MulAdd(rest, power, power);
}

// erfc(|x| / sqrt(2)). The polynomial is a minimax fit of its logarithm up to 6, with an absolute
// error of 5e-8 in the result.
HWY_INLINE Vec NormalTails(Vec x) {
  const Vec size = hn::Abs(x);
  const Vec logarithm =
      Polynomial(size, {-1.15110703F, -0.459186172F, -0.0525814839F, 0.00721246217F,
                        -0.000269819464F, -0.000123911836F, 2.48904495e-05F, -1.52551926e-06F});
  return hn::IfThenZeroElse(hn::Gt(size, Splat(6)), PowerOfTwo(logarithm));
}

// The normal distribution's tail beyond |x| is 1 / p(|x|)^8. The polynomial is a minimax fit, with
// an absolute error of 6e-8 in the result. One vector alone would wait for its own steps.
template <int kCount>
HWY_INLINE void GeluOfEach(Vec* x) {
  constexpr float kTerms[] = {-1.59421434e-05F, 9.44561689e-05F, 0.000153210043F, 0.00102293084F,
                              0.00940601993F,   0.0488283783F,   0.108760968F,    1.09050775F};
  Vec p[kCount];
#pragma GCC unroll 4
  for (Vec& each : p) each = Splat(3.01706041e-06F);
#pragma GCC unroll 32
  for (int i = 0; i < 8 * kCount; ++i) {
    Vec& each = p[i % kCount];
    each = InOrder(hn::MulAdd(each, hn::Abs(x[i % kCount]), Splat(kTerms[i / kCount])));
  }
#pragma GCC unroll 12
  for (int i = 0; i < 3 * kCount; ++i)
    p[i % kCount] = InOrder(hn::Mul(p[i % kCount], p[i % kCount]));
#pragma GCC unroll 4
  for (int i = 0; i < kCount; ++i) x[i] = hn::Sub(AtLeastZero(x[i]), hn::Div(hn::Abs(x[i]), p[i]));
}

HWY_INLINE Vec Gelu(Vec x) {
  GeluOfEach<1>(&x);
  return x;
}

HWY_INLINE Vec GeluTanh(Vec x) {
  // (1 + tanh(u)) / 2 is the logistic function of 2u.
  const Vec slope = hn::MulAdd(hn::Mul(x, x), Splat(0.0713548163F), Splat(1.5957691216F));
  return TimesLogistic(x, hn::Mul(x, slope));
}

HWY_INLINE Vec Erf(Vec x) {
  // Near 0 the fit's error would be large beside the result, so the series takes over.
  const Vec square = hn::Mul(x, x);
  Vec series = hn::MulAdd(square, Splat(-0.02686617F), Splat(0.11283792F));
  series = hn::MulAdd(square, hn::MulAdd(square, series, Splat(-0.37612639F)), Splat(1.1283792F));
  return hn::IfThenElse(
      hn::Lt(square, Splat(0.0625F)), hn::Mul(x, series),
      hn::CopySign(hn::Sub(Splat(1), NormalTails(hn::Mul(x, Splat(1.41421356F)))), x));
}

// Highway's logarithm is undefined at and below 0, and its sine and cosine beyond ±39000.
template <UnaryKind kKind>
HWY_INLINE Vec EachLane(Vec x) {
  HWY_ALIGN float lanes[kLanes];
  hn::Store(x, Tag(), lanes);
  for (float& lane : lanes) lane = op::Evaluate<kKind>(lane);
  return hn::Load(Tag(), lanes);
}

HWY_INLINE Vec QuickGelu(Vec x) { return TimesLogistic(x, x, 1.702F); }
HWY_INLINE Vec Silu(Vec x) { return TimesLogistic(x, x); }
HWY_INLINE Vec Tanh(Vec x) { return KeepNaN(x, hn::Tanh(Tag(), x)); }
HWY_INLINE Vec Sqrt(Vec x) { return hn::Sqrt(x); }
HWY_INLINE Vec Neg(Vec x) { return hn::Neg(x); }
HWY_INLINE Vec Abs(Vec x) { return hn::Abs(x); }
HWY_INLINE Vec Floor(Vec x) { return hn::Floor(x); }
HWY_INLINE Vec Round(Vec x) { return hn::Round(x); }
HWY_INLINE Vec HardSwish(Vec x) {
  return hn::Mul(x, AtMost(AtLeastZero(hn::MulAdd(x, Splat(1.0F / 6), Splat(0.5F))), 1));
}

template <Vec (*kFunction)(Vec), int kCount>
HWY_INLINE void MapVectors(Vec* x) {
  constexpr int kNow = HWY_MIN(kCount, 4);
  if constexpr (kFunction == Gelu) {
    GeluOfEach<kNow>(x);
  } else if constexpr (kFunction == Silu) {
    TimesLogisticOf<kNow>(x, x, 1);
  } else {
#pragma GCC unroll 4
    for (int i = 0; i < kNow; ++i) x[i] = kFunction(x[i]);
  }
  if constexpr (kCount > kNow) MapVectors<kFunction, kCount - kNow>(x + kNow);
}

template <Vec (*kFunction)(Vec)>
void Map(const float* in, float* out, int64_t count, int64_t rows, int64_t stride) {
  for (int64_t start = 0; start < rows * stride; start += stride) {
    const int64_t end = start + count;
    for (int64_t i = start; i < end; i += kLanes) {
      Store(kFunction(Load(in + i, end - i)), out + i, end - i);
    }
  }
}

// For the functions that follow large products. It takes two vectors from each half of the work.
template <Vec (*kFunction)(Vec)>
void MapInFours(const float* in, float* out, int64_t count, int64_t rows, int64_t stride) {
  const int64_t whole =
      rows == 1 ? count / (4 * kLanes) * 2 * kLanes : count / (2 * kLanes) * 2 * kLanes;
  const int64_t half = rows == 1 ? whole : rows / 2 * stride;
  for (int64_t start = 0; start < half; start += rows == 1 ? half : stride) {
    for (int64_t i = start; i < start + whole; i += 2 * kLanes) {
      const int64_t at[] = {i, i + kLanes, i + half, i + half + kLanes};
      Vec x[4];
#pragma GCC unroll 4
      for (int v = 0; v < 4; ++v) x[v] = hn::LoadU(Tag(), in + at[v]);
      MapVectors<kFunction, 4>(x);
#pragma GCC unroll 4
      for (int v = 0; v < 4; ++v) hn::StoreU(x[v], Tag(), out + at[v]);
    }
  }
  if (rows == 1) return Map<kFunction>(in + 2 * half, out + 2 * half, count - 2 * half, 1, stride);
  if (whole < count) Map<kFunction>(in + whole, out + whole, count - whole, rows / 2 * 2, stride);
  if (rows % 2 != 0) Map<kFunction>(in + 2 * half, out + 2 * half, count, 1, stride);
}

inline void Unary(UnaryKind kind, const float* in, float* out, int64_t count, int64_t rows,
                  int64_t stride) {
  const auto run = [=](auto map) { map(in, out, count, rows, stride); };
  // clang-format off
  switch (kind) {
    case UnaryKind::kRelu: return run(Map<Relu>);
    case UnaryKind::kGelu: return run(MapInFours<Gelu>);
    case UnaryKind::kGeluTanh: return run(MapInFours<GeluTanh>);
    case UnaryKind::kQuickGelu: return run(MapInFours<QuickGelu>);
    case UnaryKind::kSilu: return run(MapInFours<Silu>);
    case UnaryKind::kSigmoid: return run(Map<Logistic>);
    case UnaryKind::kTanh: return run(Map<Tanh>);
    case UnaryKind::kErf: return run(Map<Erf>);
    case UnaryKind::kExp: return run(Map<Exp>);
    case UnaryKind::kLog: return run(Map<EachLane<UnaryKind::kLog>>);
    case UnaryKind::kSqrt: return run(Map<Sqrt>);
    case UnaryKind::kNeg: return run(Map<Neg>);
    case UnaryKind::kAbs: return run(Map<Abs>);
    case UnaryKind::kHardSwish: return run(MapInFours<HardSwish>);
    case UnaryKind::kRelu6: return run(Map<Relu6>);
    case UnaryKind::kFloor: return run(Map<Floor>);
    case UnaryKind::kRound: return run(Map<Round>);
    case UnaryKind::kSin: return run(Map<EachLane<UnaryKind::kSin>>);
    case UnaryKind::kCos: return run(Map<EachLane<UnaryKind::kCos>>);
  }
  // clang-format on
}

template <BinaryKind kKind>
HWY_INLINE Vec Apply(Vec a, Vec b) {
  using enum BinaryKind;
  if constexpr (kKind == kAdd) return hn::Add(a, b);
  if constexpr (kKind == kSub) return hn::Sub(a, b);
  if constexpr (kKind == kMul) return hn::Mul(a, b);
  if constexpr (kKind == kDiv) return hn::Div(a, b);
  if constexpr (kKind == kEqual) return hn::IfThenElseZero(hn::Eq(a, b), Splat(1));
  if constexpr (kKind == kLess) return hn::IfThenElseZero(hn::Lt(a, b), Splat(1));
  if constexpr (kKind == kMask) return hn::IfThenZeroElse(hn::Eq(b, Splat(0)), a);
  if constexpr (kKind == kMax) return KeepNaN(a, hn::IfThenElse(hn::Gt(a, b), a, b));
  if constexpr (kKind == kMin) return KeepNaN(a, hn::IfThenElse(hn::Lt(a, b), a, b));
}

template <BinaryKind kKind = op::kBinaryKinds[0]>
void Binary(BinaryKind kind, const float* a, int64_t a_step, const float* b, int64_t b_step,
            float* out, int64_t count) {
  constexpr size_t kNext = static_cast<size_t>(kKind) + 1;
  if constexpr (kNext < std::size(op::kBinaryKinds)) {
    if (kind != kKind)
      return Binary<op::kBinaryKinds[kNext]>(kind, a, a_step, b, b_step, out, count);
  }
  if constexpr (kKind == BinaryKind::kPow) {
    for (int64_t i = 0; i < count; ++i) out[i] = std::pow(a[i * a_step], b[i * b_step]);
  } else {
    for (int64_t i = 0; i < count; i += kLanes) {
      const Vec left = a_step == 0 ? Splat(*a) : Load(a + i, count - i);
      const Vec right = b_step == 0 ? Splat(*b) : Load(b + i, count - i);
      Store(Apply<kKind>(left, right), out + i, count - i);
    }
  }
}

inline void AddScaled(const float* in, float weight, float* out, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const int64_t left = count - i;
    Store(hn::MulAdd(Load(in + i, left), Splat(weight), Load(out + i, left)), out + i, left);
  }
}

template <BinaryKind kKind>
void PoolWith(const float* window, int64_t line_stride, int64_t lines, int64_t columns,
              int64_t channels, float* out) {
  for (int64_t c = 0; c < channels; c += kLanes) {
    // -0 leaves any number as it is.
    Vec result = Splat(kKind == BinaryKind::kMax ? -INFINITY : -0.0F);
    for (int64_t y = 0; y < lines; ++y) {
      const float* line = window + y * line_stride + c;
      for (int64_t x = 0; x < columns; ++x) {
        result = Apply<kKind>(result, Load(line + x * channels, channels - c));
      }
    }
    Store(result, out + c, channels - c);
  }
}

inline void Pool(bool largest, const float* window, int64_t line_stride, int64_t lines,
                 int64_t columns, int64_t channels, float* out) {
  largest ? PoolWith<BinaryKind::kMax>(window, line_stride, lines, columns, channels, out)
          : PoolWith<BinaryKind::kAdd>(window, line_stride, lines, columns, channels, out);
}

inline float Sum(const float* in, int64_t count) {
  // Halving keeps the rounding error of a long line small.
  if (count > 4096) return Sum(in, count / 2) + Sum(in + count / 2, count - count / 2);
  Vec total = Splat(0);
  for (int64_t i = 0; i < count; i += kLanes) total = hn::Add(total, Load(in + i, count - i));
  return hn::ReduceSum(Tag(), total);
}

// e^x for x up to 0. Tiny weights become 0, since their products would be subnormal and very slow.
HWY_INLINE Vec SoftmaxWeight(Vec x) {
  const Vec exponent = hn::Mul(x, Splat(1.44269504F));
  return hn::IfThenZeroElse(hn::Lt(exponent, Splat(-100)), PowerOfTwo(exponent));
}

inline void Softmax(const float* in, float scale, float* out, int64_t count) {
  // Lanes past the end are the smallest number, and so get a weight of 0.
  const auto scaled = [=](int64_t i) HWY_ATTR {
    const Vec x = hn::Mul(Load(in + i, count - i), Splat(scale));
    if (count - i >= kLanes) return x;
    return hn::IfThenElse(hn::FirstN(Tag(), count - i), x, Splat(-INFINITY));
  };
  Vec largest = Splat(-INFINITY);
  for (int64_t i = 0; i < count; i += kLanes) largest = hn::Max(largest, scaled(i));
  largest = hn::MaxOfLanes(Tag(), largest);
  for (int64_t i = 0; i < count; i += kLanes) {
    Store(SoftmaxWeight(hn::Sub(scaled(i), largest)), out + i, count - i);
  }
  const float factor = 1 / Sum(out, count);
  Binary<BinaryKind::kMul>(BinaryKind::kMul, out, 1, &factor, 0, out, count);
}

// The mean of term(x, line) over each of kLines neighbouring lines, in every lane.
template <int kLines, typename Term>
HWY_INLINE void MeansOf(const float* in, int64_t count, Term term, Vec (&means)[kLines]) {
  // Parts keep the rounding error of a long line small.
  constexpr int64_t kPart = 64 * kLanes;
  Vec totals[kLines];
#pragma GCC unroll 4
  for (Vec& total : totals) total = Splat(0);
  const int64_t whole = count / kLanes * kLanes;
  for (int64_t i = 0; i < whole;) {
    Vec sums[kLines];
#pragma GCC unroll 4
    for (Vec& sum : sums) sum = Splat(0);
    for (const int64_t end = HWY_MIN(whole, i + kPart); i < end; i += kLanes) {
#pragma GCC unroll 4
      for (int line = 0; line < kLines; ++line) {
        sums[line] = hn::Add(sums[line], term(hn::LoadU(Tag(), in + line * count + i), line));
      }
    }
#pragma GCC unroll 4
    for (int line = 0; line < kLines; ++line) totals[line] = hn::Add(totals[line], sums[line]);
  }
#pragma GCC unroll 4
  for (int line = 0; line < kLines; ++line) {
    if (whole < count) {
      const Vec last = term(Load(in + line * count + whole, count - whole), line);
      totals[line] =
          hn::Add(totals[line], hn::IfThenElseZero(hn::FirstN(Tag(), count - whole), last));
    }
    means[line] = Splat(hn::ReduceSum(Tag(), totals[line]) / static_cast<float>(count));
  }
}

template <int kLines>
HWY_INLINE void NormLines(const float* in, const float* scale, const float* bias, float epsilon,
                          float* out, int64_t count) {
  Vec means[kLines];
  Vec factors[kLines];
  MeansOf(in, count, [](Vec x, int) HWY_ATTR { return x; }, means);
  const auto square = [&](Vec x, int line) HWY_ATTR {
    return hn::Mul(hn::Sub(x, means[line]), hn::Sub(x, means[line]));
  };
  MeansOf(in, count, square, factors);
#pragma GCC unroll 4
  for (Vec& factor : factors) factor = hn::Div(Splat(1), hn::Sqrt(hn::Add(factor, Splat(epsilon))));
  const auto write = [&](int64_t i, int64_t left) HWY_ATTR __attribute__((always_inline)) {
    const Vec times = Load(scale + i, left);
    const Vec plus = Load(bias + i, left);
#pragma GCC unroll 4
    for (int line = 0; line < kLines; ++line) {
      const int64_t at = line * count + i;
      const Vec unit = hn::Mul(hn::Sub(Load(in + at, left), means[line]), factors[line]);
      Store(hn::MulAdd(unit, times, plus), out + at, left);
    }
  };
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) write(i, kLanes);
  if (i < count) write(i, count - i);
}

// It takes four lines at a time, since one alone would wait for its own sums.
inline void LayerNorm(const float* in, const float* scale, const float* bias, float epsilon,
                      float* out, int64_t count, int64_t lines) {
  int64_t at = 0;
  for (; lines >= 4; lines -= 4, at += 4 * count) {
    NormLines<4>(in + at, scale, bias, epsilon, out + at, count);
  }
  for (; lines > 0; --lines, at += count)
    NormLines<1>(in + at, scale, bias, epsilon, out + at, count);
}

}  // namespace layertap::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
