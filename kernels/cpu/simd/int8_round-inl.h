// Rotates groups of numbers and rounds them to bytes. int8.cc includes this once for each
// instruction set. The order of the arithmetic does not depend on the size of a vector.
//
// Word j of a group has its numbers j, 16 + j, 32 + j and 48 + j. So the lower 16 bits of the words
// hold the group's first half, and the upper 16 bits its second half.
#if defined(LAYERTAP_KERNELS_CPU_SIMD_INT8_ROUND_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LAYERTAP_KERNELS_CPU_SIMD_INT8_ROUND_INL_H_
#undef LAYERTAP_KERNELS_CPU_SIMD_INT8_ROUND_INL_H_
#else
#define LAYERTAP_KERNELS_CPU_SIMD_INT8_ROUND_INL_H_
#endif

#include "layertap/kernels/cpu/simd/int8.h"
#include "layertap/kernels/cpu/simd/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace layertap::cpu::HWY_NAMESPACE {

// The longer half of a group is scaled to this length. Rounding adds up to 2.83 to each, so by the
// Cauchy-Schwarz inequality the product of two halves fits 16 bits.
inline constexpr float kInputLength = 127;
inline constexpr float kWeightLength = 249;
static_assert((kInputLength + 2.9F) * (kWeightLength + 2.9F) < 32767);
// AVX2 saturates the sum of two products, whose inputs are 128 too large. That sum is at most 128
// times the size of the two weights' sum plus their length, to which rounding adds 1.71.
inline constexpr float kPairLimit = 254;
// Added to the square of a length, to cover the squares that underflow.
inline constexpr float kLeastSquare = 1e-36F;
// Adding 1.5 · 2^23 rounds into the low bits.
inline constexpr float kRounder = 12582912.0F;

inline constexpr int kGroupVectors = kGroupTerms / kLanes;
// The vectors of 16 numbers.
inline constexpr int kQuarter = kGroupVectors / 4;
using Group = Vec[kGroupVectors];

// Of each two lanes that are `distance` apart, the first becomes their sum, and the second their
// difference. `swap` exchanges those lanes.
template <typename Swap>
HWY_INLINE void Butterflies(Group& x, uint32_t distance, Swap swap) {
  const auto second = hn::TestBit(hn::Iota(BitsTag(), 0), hn::Set(BitsTag(), distance));
  const Vec signs = hn::IfThenElse(hn::RebindMask(Tag(), second), Splat(-1), Splat(1));
#pragma GCC unroll 16
  for (Vec& v : x) {
    v = hn::MulAdd(v, signs, swap(v));
#if HWY_TARGET == HWY_AVX2
    // Or the compiler takes one vector through all stages, and the processor waits for each.
    asm volatile("" : "+x"(v.raw));
#endif
  }
}

// Reads up to 64 numbers, multiplies them by their factors, and applies Hadamard's transform, which
// is 8 times a rotation.
HWY_INLINE void Rotate(const float* from, int64_t count, const float* factors, Group& x) {
  HWY_ALIGN float padded[kGroupTerms];
  if (HWY_UNLIKELY(count < kGroupTerms)) {
    for (int64_t i = 0; i < kGroupTerms; i += kLanes) {
      hn::Store(i < count ? Load(from + i, count - i) : Splat(0), Tag(), padded + i);
    }
    from = padded;
  }
#pragma GCC unroll 16
  for (int i = 0; i < kGroupVectors; ++i) {
    x[i] = hn::Mul(hn::LoadU(Tag(), from + i * kLanes), hn::LoadU(Tag(), factors + i * kLanes));
  }
  Butterflies(x, 1, [](Vec v) HWY_ATTR { return hn::Reverse2(Tag(), v); });
  Butterflies(x, 2, [](Vec v) HWY_ATTR { return hn::Shuffle1032(v); });
#if HWY_TARGET == HWY_AVX3
  Butterflies(x, 4, [](Vec v) HWY_ATTR { return hn::SwapAdjacentBlocks(v); });
#endif
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  Butterflies(x, kLanes / 2, [](Vec v) HWY_ATTR { return hn::ConcatLowerUpper(Tag(), v, v); });
#endif
#pragma GCC unroll 4
  for (int stage = 0; 1 << stage < kGroupVectors; ++stage) {
#pragma GCC unroll 16
    for (int i = 0; i < kGroupVectors; ++i) {
      const int other = i | 1 << stage;
      if (other == i) continue;
      const Vec first = x[i];
      x[i] = hn::Add(first, x[other]);
      x[other] = hn::Sub(first, x[other]);
    }
  }
}

// Adds the upper half of the vectors or lanes to the lower, until four lanes are left.
template <int kCount, typename D>
HWY_INLINE auto FoldToFour(D tag, hn::Vec<D>* x) {
  if constexpr (kCount > 1) {
#pragma GCC unroll 2
    for (int i = 0; i < kCount / 2; ++i) x[i] = hn::Add(x[i], x[i + kCount / 2]);
    return FoldToFour<kCount / 2>(tag, x);
  } else if constexpr (hn::MaxLanes(D()) > 4) {
    const hn::Half<D> half;
    auto sum = hn::Add(hn::LowerHalf(half, *x), hn::UpperHalf(half, *x));
    return FoldToFour<1>(half, &sum);
  } else {
    return *x;
  }
}

// Four numbers whose sum is the square of the length of the half that starts at `x`.
HWY_INLINE auto Squares(const Vec* x) {
  Vec squares[kQuarter];
#pragma GCC unroll 4
  for (int i = 0; i < kQuarter; ++i) {
    squares[i] = hn::MulAdd(x[kQuarter + i], x[kQuarter + i], hn::Mul(x[i], x[i]));
  }
  return FoldToFour<kQuarter>(Tag(), squares);
}

// Writes the 16 words of a group, whose bytes are 128 above the nearest integers to x · scale.
HWY_INLINE void StoreBytes(const Vec* x, Vec scale, Word* to) {
  // What the rounder's own bits add to a word.
  constexpr uint32_t kExcess = 0x4B400000U + (0x4B400000U << 8);
#pragma GCC unroll 4
  for (int i = 0; i < kQuarter; ++i) {
    const auto byte = [&](int place) HWY_ATTR {
      return ToBits(hn::MulAdd(x[place * kQuarter + i], scale, Splat(kRounder + 128)));
    };
    const Bits low = hn::Add(byte(0), hn::ShiftLeft<8>(byte(1)));
    const Bits high = hn::Add(hn::ShiftLeft<16>(byte(2)), hn::ShiftLeft<24>(byte(3)));
    StoreWords(FromBits(hn::Sub(hn::Add(low, high), hn::Set(BitsTag(), kExcess))), to + i * kLanes);
  }
}

// Infinity becomes NaN, which reaches every result of the row, and which ReLU does not hide.
HWY_INLINE Vec SpoilInfinity(Vec unit) { return hn::MulAdd(unit, Splat(0), unit); }

// The sums of kLanes runs of four numbers.
HWY_INLINE Vec SumFours(const float* fours) {
  Vec a, b, c, d;
  hn::LoadInterleaved4(Tag(), fours, a, b, c, d);
  return hn::Add(hn::Add(a, c), hn::Add(b, d));
}

inline void RoundRowsToInt8(Block from, int64_t rows, int64_t count, const float* factors,
                            Word* to) {
  // The scales of this many groups are found together.
  constexpr int kBatch = 16;
  // The rows are seldom in the core's caches, and the processor does not fetch far enough ahead.
  const int64_t ahead = CeilDiv(kBatch * kGroupTerms, count) * from.stride;
  HWY_ALIGN float rotated[kBatch][kGroupTerms];
  HWY_ALIGN float squares[2][4 * kBatch] = {};
  HWY_ALIGN float units[kBatch];
  HWY_ALIGN float scales[kBatch];
  int64_t k = 0;
  for (int64_t left = rows * CeilDiv(count, kGroupTerms); left > 0; left -= kBatch) {
    const int64_t batch = HWY_MIN(left, kBatch);
    for (int64_t g = 0; g < batch; ++g) {
      const float* in = AsFloats(from.first) + k;
#pragma GCC unroll 4
      for (int line = 0; line < kGroupTerms; line += kLineWords) {
        __builtin_prefetch(in + ahead + line);
      }
      Group x;
      Rotate(in, count - k, factors + k, x);
#pragma GCC unroll 16
      for (int i = 0; i < kGroupVectors; ++i) hn::Store(x[i], Tag(), rotated[g] + i * kLanes);
      hn::Store(Squares(x), hn::Full128<float>(), squares[0] + 4 * g);
      hn::Store(Squares(x + 2 * kQuarter), hn::Full128<float>(), squares[1] + 4 * g);
      k += kGroupTerms;
      if (k >= count) {
        k = 0;
        from.first += from.stride;
      }
    }
    for (int64_t g = 0; g < batch; g += kLanes) {
      const Vec longer = hn::Max(SumFours(squares[0] + 4 * g), SumFours(squares[1] + 4 * g));
      const Vec length = hn::Sqrt(hn::Add(longer, Splat(kLeastSquare)));
      hn::Store(SpoilInfinity(hn::Mul(length, Splat(1 / kInputLength))), Tag(), units + g);
      hn::Store(hn::Div(Splat(kInputLength), length), Tag(), scales + g);
    }
    for (int64_t g = 0; g < batch; ++g, to += kInputGroupWords) {
      Group x;
#pragma GCC unroll 16
      for (int i = 0; i < kGroupVectors; ++i) x[i] = hn::Load(Tag(), rotated[g] + i * kLanes);
      StoreBytes(x, Splat(scales[g]), to);
      AsFloats(to)[kGroupSteps] = units[g];
    }
  }
}

// The least that 1 can stand for in a group of weights.
HWY_INLINE Vec WeightUnit(const Group& x) {
  Vec unit = Splat(0);
  for (int half = 0; half < kGroupVectors; half += 2 * kQuarter) {
    const float square = hn::ReduceSum(hn::Full128<float>(), Squares(x + half));
    const Vec length = hn::Sqrt(Splat(square + kLeastSquare));
    if (!std::isfinite(square)) return Splat(NAN);
    unit = hn::Max(unit, hn::Mul(length, Splat(1 / kWeightLength)));
    for (int i = half; i < half + kQuarter; ++i) {
      const Vec a = x[i];
      const Vec b = x[i + kQuarter];
      const Vec pair = hn::Add(hn::Abs(hn::Add(a, b)), hn::Sqrt(hn::MulAdd(a, a, hn::Mul(b, b))));
      unit = hn::Max(unit, hn::Mul(pair, Splat(1 / kPairLimit)));
      unit = hn::Max(unit, hn::Mul(hn::Max(hn::Abs(a), hn::Abs(b)), Splat(1.0F / 127)));
    }
  }
  return hn::MaxOfLanes(Tag(), unit);
}

// kPairs says that a word of the sums has two 16-bit halves.
template <bool kPairs>
void RoundColumnToInt8(const float* weights, int64_t count, const float* factors, Word* to) {
  for (int64_t k = 0; k < count; k += kGroupTerms, to += kWeightGroupRows * kPanelColumns) {
    Group x;
    Rotate(weights + k, count - k, factors + k, x);
    const Vec unit = WeightUnit(x);
    HWY_ALIGN uint32_t words[kWeightGroupRows];
    StoreBytes(x, hn::Div(Splat(1), unit), reinterpret_cast<Word*>(words));
    // Of the bytes in the lower halves of the words, and above that of those in the upper halves.
    uint32_t totals = 0;
    for (int j = 0; j < kGroupSteps; ++j) {
      totals += (words[j] & 0x00FF00FF) + (words[j] >> 8 & 0x00FF00FF);
      words[j] ^= 0x80808080;
    }
    const uint32_t low = 128 * (32 * 128 - (totals & 0xFFFF));
    const uint32_t high = 128 * (32 * 128 - (totals >> 16));
    words[kGroupSteps] = kPairs ? (low & 0xFFFF) | high << 16 : low + high;
    words[kGroupSteps + 1] = hn::GetLane(ToBits(unit));
    for (int j = 0; j < kWeightGroupRows; ++j) {
      hwy::CopyBytes<sizeof(Word)>(words + j, to + j * kPanelColumns);
    }
  }
}

}  // namespace layertap::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
