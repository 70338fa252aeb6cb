// Element-wise loops and loops over one line. simd.cc includes this once for each instruction set.
#if defined(LAYERTAP_KERNELS_CPU_SIMD_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LAYERTAP_KERNELS_CPU_SIMD_MATH_INL_H_
#undef LAYERTAP_KERNELS_CPU_SIMD_MATH_INL_H_
#else
#define LAYERTAP_KERNELS_CPU_SIMD_MATH_INL_H_
#endif

#include <cmath>

#include "hwy/contrib/math/math-inl.h"
#include "hwy/highway.h"
#include "layertap/kernels/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace layertap::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<float>;
using Vec = hn::Vec<Tag>;
inline constexpr int64_t kLanes = hn::MaxLanes(Tag());

HWY_INLINE Vec Splat(float value) { return hn::Set(Tag(), value); }

// The first `count` lanes, or all if there are more. The others read as 0.
HWY_INLINE Vec Load(const float* from, int64_t count) {
  return count >= kLanes ? hn::LoadU(Tag(), from) : hn::LoadN(Tag(), from, count);
}

HWY_INLINE void Store(Vec value, float* to, int64_t count) {
  if (count >= kLanes) {
    hn::StoreU(value, Tag(), to);
  } else {
    hn::StoreN(value, Tag(), to, count);
  }
}

// These keep a NaN, as PyTorch does, so that bad input cannot turn into plausible features.
HWY_INLINE Vec Relu(Vec x) { return hn::IfThenZeroElse(hn::Lt(x, Splat(0)), x); }
HWY_INLINE Vec Relu6(Vec x) { return hn::IfThenElse(hn::Gt(x, Splat(6)), Splat(6), Relu(x)); }
HWY_INLINE Vec KeepNaN(Vec x, Vec result) { return hn::IfThenElse(hn::IsNaN(x), x, result); }
HWY_INLINE Vec Exp(Vec x) {
  // Results below the normal range become 0, since subnormal numbers are very slow.
  const Vec result = hn::Exp(Tag(), hn::Clamp(x, Splat(-87), Splat(100)));
  return KeepNaN(x, hn::IfThenZeroElse(hn::Lt(x, Splat(-87)), result));
}

HWY_INLINE Vec Logistic(Vec x) { return hn::Div(Splat(1), hn::Add(Splat(1), Exp(hn::Neg(x)))); }

// erfc(|x|), within 1.5e-7: formula 7.1.26 of Abramowitz and Stegun.
HWY_INLINE Vec ErfcOfMagnitude(Vec x) {
  const Vec t = hn::Div(Splat(1), hn::MulAdd(Splat(0.3275911F), hn::Abs(x), Splat(1)));
  Vec sum = hn::MulAdd(Splat(1.061405429F), t, Splat(-1.453152027F));
  sum = hn::MulAdd(sum, t, Splat(1.421413741F));
  sum = hn::MulAdd(sum, t, Splat(-0.284496736F));
  sum = hn::MulAdd(sum, t, Splat(0.254829592F));
  const Vec square = hn::Mul(x, x);
  return hn::IfThenZeroElse(hn::Gt(square, Splat(50)),
                            hn::Mul(hn::Mul(sum, t), Exp(hn::Neg(hn::Min(square, Splat(50))))));
}

template <UnaryKind kKind>
HWY_INLINE Vec Apply(Vec x) {
  using enum UnaryKind;
  if constexpr (kKind == kRelu) return Relu(x);
  if constexpr (kKind == kGelu) {
    const Vec tail = hn::Mul(Splat(0.5F), ErfcOfMagnitude(hn::Mul(x, Splat(0.70710678F))));
    return hn::Mul(x, hn::IfThenElse(hn::Lt(x, Splat(0)), tail, hn::Sub(Splat(1), tail)));
  }
  if constexpr (kKind == kGeluTanh) {
    // (1 + tanh(u)) / 2 is the logistic function of 2u.
    const Vec slope = hn::MulAdd(hn::Mul(x, x), Splat(0.0713548163F), Splat(1.5957691216F));
    return hn::Mul(x, Logistic(hn::Mul(x, slope)));
  }
  if constexpr (kKind == kQuickGelu) return hn::Mul(x, Logistic(hn::Mul(x, Splat(1.702F))));
  if constexpr (kKind == kSilu) return hn::Mul(x, Logistic(x));
  if constexpr (kKind == kSigmoid) return Logistic(x);
  if constexpr (kKind == kTanh) return KeepNaN(x, hn::Tanh(Tag(), x));
  if constexpr (kKind == kErf) {
    // Near 0 the formula's error would be large beside the result, so the series takes over.
    const Vec square = hn::Mul(x, x);
    Vec series = hn::MulAdd(square, Splat(-0.02686617F), Splat(0.11283792F));
    series = hn::MulAdd(square, hn::MulAdd(square, series, Splat(-0.37612639F)), Splat(1.1283792F));
    return hn::IfThenElse(hn::Lt(square, Splat(0.0625F)), hn::Mul(x, series),
                          hn::CopySign(hn::Sub(Splat(1), ErfcOfMagnitude(x)), x));
  }
  if constexpr (kKind == kExp) return Exp(x);
  if constexpr (kKind == kSqrt) return hn::Sqrt(x);
  if constexpr (kKind == kNeg) return hn::Neg(x);
  if constexpr (kKind == kHardSwish) {
    return hn::Mul(x, hn::Mul(Relu6(hn::Add(x, Splat(3))), Splat(1.0F / 6)));
  }
  if constexpr (kKind == kRelu6) return Relu6(x);
  if constexpr (kKind == kFloor) return hn::Floor(x);
  return hn::Abs(x);
}

template <UnaryKind kKind = UnaryKind::kRelu>
void Unary(UnaryKind kind, const float* in, float* out, int64_t count, int64_t rows,
           int64_t stride) {
  if constexpr (kKind != UnaryKind::kFloor) {
    constexpr auto kNext = static_cast<UnaryKind>(static_cast<int>(kKind) + 1);
    if (kind != kKind) return Unary<kNext>(kind, in, out, count, rows, stride);
  }
  for (int64_t start = 0; start < rows * stride; start += stride) {
    const int64_t end = start + count;
    if constexpr (kKind == UnaryKind::kLog) {
      // Highway's logarithm is undefined at and below 0.
      for (int64_t i = start; i < end; ++i) out[i] = std::log(in[i]);
    } else {
      for (int64_t i = start; i < end; i += kLanes) {
        Store(Apply<kKind>(Load(in + i, end - i)), out + i, end - i);
      }
    }
  }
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
  return KeepNaN(a, hn::IfThenElse(kKind == kMax ? hn::Gt(a, b) : hn::Lt(a, b), a, b));
}

template <BinaryKind kKind = BinaryKind::kAdd>
void Binary(BinaryKind kind, const float* a, int64_t a_step, const float* b, int64_t b_step,
            float* out, int64_t count) {
  if constexpr (kKind != BinaryKind::kMask) {
    constexpr auto kNext = static_cast<BinaryKind>(static_cast<int>(kKind) + 1);
    if (kind != kKind) return Binary<kNext>(kind, a, a_step, b, b_step, out, count);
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

inline float Sum(const float* in, int64_t count) {
  // Halving keeps the rounding error of a long line small.
  if (count > 4096) return Sum(in, count / 2) + Sum(in + count / 2, count - count / 2);
  Vec total = Splat(0);
  for (int64_t i = 0; i < count; i += kLanes) total = hn::Add(total, Load(in + i, count - i));
  return hn::ReduceSum(Tag(), total);
}

inline void Softmax(const float* in, float scale, float* out, int64_t count) {
  Vec largest = Splat(-INFINITY);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vec x = hn::Mul(Load(in + i, count - i), Splat(scale));
    largest =
        hn::IfThenElse(hn::FirstN(Tag(), HWY_MIN(count - i, kLanes)), hn::Max(largest, x), largest);
  }
  largest = hn::MaxOfLanes(Tag(), largest);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vec x = hn::Mul(Load(in + i, count - i), Splat(scale));
    Store(Exp(hn::Sub(x, largest)), out + i, count - i);
  }
  const float factor = 1 / Sum(out, count);
  Binary<BinaryKind::kMul>(BinaryKind::kMul, out, 1, &factor, 0, out, count);
}

inline void LayerNorm(const float* in, const float* scale, const float* bias, float epsilon,
                      float* out, int64_t count) {
  const Vec mean = Splat(Sum(in, count) / static_cast<float>(count));
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vec centred = hn::Sub(Load(in + i, count - i), mean);
    Store(hn::Mul(centred, centred), out + i, count - i);
  }
  const Vec factor = Splat(1 / std::sqrt(Sum(out, count) / static_cast<float>(count) + epsilon));
  for (int64_t i = 0; i < count; i += kLanes) {
    const int64_t left = count - i;
    const Vec unit = hn::Mul(hn::Sub(Load(in + i, left), mean), factor);
    Store(hn::MulAdd(unit, Load(scale + i, left), Load(bias + i, left)), out + i, left);
  }
}

}  // namespace layertap::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
