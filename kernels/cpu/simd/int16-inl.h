// A matrix product in 16-bit integers, which is as fast as one in bf16 and has more digits. simd.cc
// includes this once for each instruction set.
//
// B's rows are brought to one size, and A's columns undo that. Then each row of A and each column
// of B is scaled to a fixed length and rounded. By the Cauchy-Schwarz inequality, no sum can then
// pass 32 bits. A result's error is about 1e-5 of the product of those two lengths, which is a
// thirtieth of bf16's in a sum of 64 even terms.
#if defined(LAYERTAP_KERNELS_CPU_SIMD_INT16_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LAYERTAP_KERNELS_CPU_SIMD_INT16_INL_H_
#undef LAYERTAP_KERNELS_CPU_SIMD_INT16_INL_H_
#else
#define LAYERTAP_KERNELS_CPU_SIMD_INT16_INL_H_
#endif

#include <algorithm>

#include "layertap/kernels/cpu/simd/slab-inl.h"

HWY_BEFORE_NAMESPACE();
namespace layertap::cpu::HWY_NAMESPACE {

// Rounding adds up to 8 to a length.
inline constexpr float kRowLength = 32700;
inline constexpr float kColumnLength = 65400;
inline constexpr float kLargestInteger = 32760;

using HalvesTag = hn::Repartition<int16_t, Tag>;
using IntegersTag = hn::RebindToSigned<Tag>;

// The nearest integer to x · factor, in the lower half of each lane.
HWY_INLINE Bits RoundToInt16(Vec x, Vec factor) {
  // Adding 1.5 · 2^23 rounds into the low bits.
  return ToBits(hn::MulAdd(x, factor, Splat(12582912.0F)));
}

class Int16Slab : public Slab {
 public:
  // Rows come first, or a column that training has all but emptied would have a full say in them.
  Int16Slab(float* slab, int64_t depth, int64_t panels) : Slab(slab, depth, panels) {
    MeasureRows();
    for (int64_t k = 0; k < depth; ++k) {
      // Such a row would make its inputs subnormal, which is very slow.
      if (slab[k] < 1e-20F) slab[k] = row_factors_[k] = 0;
    }
    MeasureColumns();
  }

  // Whether the weights are finite, none is 0 and under a quarter are near it, not counting empty
  // rows and columns. A large input would blur the outputs that do not use it.
  bool IsDense() const {
    Vec surplus = Splat(0);
    Vec zeros = Splat(0);
    EachColumnVector([&](float* header, float* weights) HWY_ATTR {
      const Vec size = hn::Load(Tag(), header);
      const Vec factor = Reciprocal(size);
      const Vec one = hn::IfThenElseZero(hn::Gt(factor, Splat(0)), Splat(1));
      surplus = hn::MulAdd(size, Splat(0), surplus);
      for (int64_t k = 0; k < depth_; ++k) {
        if (row_factors_[k] == 0) continue;
        const auto small = hn::Lt(hn::Abs(Scaled(weights, k, factor)), Splat(kSmall));
        surplus = hn::Add(surplus, hn::IfThenElse(small, hn::Mul(one, Splat(-3)), one));
        zeros = hn::Add(zeros, hn::IfThenElseZero(hn::Eq(At(weights, k), Splat(0)), one));
      }
    });
    return hn::ReduceSum(Tag(), surplus) > 0 && hn::ReduceSum(Tag(), zeros) == 0;
  }

  // The scaling is best if small weights meet large inputs. This says whether each column also does
  // about as well as in bf16 if all inputs are of one size.
  bool SuitsEvenInputs() const {
    constexpr float kMostGrowth = 16;
    const float largest = *std::max_element(slab_, slab_ + depth_);
    // Or the rows that count as empty would matter.
    if (largest < 1e-10F) return false;
    float row_squares = 0;
    for (int64_t k = 0; k < depth_; ++k) row_squares += slab_[k] / largest * (slab_[k] / largest);
    const Vec share = Splat(row_squares / (kMostGrowth * kMostGrowth * static_cast<float>(depth_)));
    bool suits = true;
    EachColumnVector([&](float* header, float* weights) HWY_ATTR {
      const Vec factor = Reciprocal(hn::Load(Tag(), header));
      Vec squares = Splat(0);
      Vec signal = Splat(0);
      for (int64_t k = 0; k < depth_; ++k) {
        const Vec scaled = Scaled(weights, k, factor);
        const Vec term = hn::Mul(scaled, Splat(slab_[k] / largest));
        squares = hn::MulAdd(scaled, scaled, squares);
        signal = hn::MulAdd(term, term, signal);
      }
      suits = suits && hn::AllTrue(Tag(), hn::Le(hn::Mul(share, squares), signal));
    });
    return suits;
  }

  // Leaves words in the first half of each panel, and in its header what a column's 1 stands for.
  void Round() const {
    EachColumnVector([&](float* header, float* weights) HWY_ATTR {
      const Vec size = hn::Load(Tag(), header);
      const Vec factor = Reciprocal(size);
      const auto at = [&](int64_t k)
                          HWY_ATTR { return k < depth_ ? Scaled(weights, k, factor) : Splat(0); };
      Vec squares = Splat(0);
      Vec largest = Splat(0);
      for (int64_t k = 0; k < depth_; ++k) {
        squares = hn::MulAdd(at(k), at(k), squares);
        largest = hn::Max(largest, hn::Abs(at(k)));
      }
      const Vec unit = hn::Max(hn::Div(hn::Sqrt(squares), Splat(kColumnLength)),
                               hn::Div(largest, Splat(kLargestInteger)));
      const Vec scale = Reciprocal(unit);
      for (int64_t k = 0; k < depth_; k += 2) {
        const Bits joined = hn::OrAnd(hn::ShiftLeft<16>(RoundToInt16(at(k + 1), scale)),
                                      RoundToInt16(at(k), scale), hn::Set(BitsTag(), 0xFFFF));
        StoreWords(FromBits(joined), AsWords(weights) + k / 2 * kPanelColumns);
      }
      hn::Store(hn::Mul(size, unit), Tag(), header);
    });
  }
};

inline bool RoundSlabToInt16(Word* slab, int64_t depth, int64_t panels) {
  const Int16Slab weights(AsFloats(slab), depth, panels);
  if (!weights.IsDense() || !weights.SuitsEvenInputs()) return false;
  weights.Round();
  return true;
}

inline void RoundRowsToInt16(Block from, int64_t rows, int64_t depth, const Word* slab, Word* to,
                             int64_t stride) {
  // Calls body(k, low, high) for each two vectors of a row, as scaled for the slab.
  const auto each = [=](int64_t row, auto body) HWY_ATTR __attribute__((always_inline)) {
    const float* a = AsFloats(from.first + row * from.stride);
    const auto at = [=](int64_t k, int64_t count) HWY_ATTR {
      return count > 0 ? hn::Mul(Load(a + k, count), Load(AsFloats(slab) + k, count)) : Splat(0);
    };
    int64_t k = 0;
    for (; k + 2 * kLanes <= depth; k += 2 * kLanes) body(k, at(k, kLanes), at(k + kLanes, kLanes));
    if (k < depth) body(k, at(k, depth - k), at(k + kLanes, depth - k - kLanes));
  };
  for (int64_t first = 0; first < rows; first += kLanes) {
    const int64_t count = HWY_MIN(kLanes, rows - first);
    HWY_ALIGN float units[kLanes] = {};
    HWY_ALIGN float scales[kLanes];
    for (int64_t i = 0; i < count; ++i) {
      // This covers the squares that underflow.
      Vec even = Splat(1e-36F);
      Vec odd = even;
      each(first + i, [&](int64_t, Vec low, Vec high) HWY_ATTR {
        even = hn::MulAdd(low, low, even);
        odd = hn::MulAdd(high, high, odd);
      });
      units[i] = hn::ReduceSum(Tag(), hn::Add(even, odd));
    }
    // An infinity or a NaN stays in the unit, and so reaches each result.
    const Vec unit = hn::Mul(hn::Sqrt(hn::Load(Tag(), units)), Splat(1 / kRowLength));
    hn::Store(unit, Tag(), units);
    hn::Store(hn::Div(Splat(1), unit), Tag(), scales);
    for (int64_t i = 0; i < count; ++i, to += stride) {
      const Vec scale = Splat(scales[i]);
      each(first + i, [=](int64_t k, Vec low, Vec high) HWY_ATTR {
        const auto words =
            hn::ConcatEven(HalvesTag(), hn::BitCast(HalvesTag(), RoundToInt16(high, scale)),
                           hn::BitCast(HalvesTag(), RoundToInt16(low, scale)));
        StoreWords(hn::BitCast(Tag(), words), to + k / 2);
      });
      AsFloats(to)[stride - 1] = units[i];
    }
  }
}

// Each lane of `a` and `b` is a word of two integers, and each sum is an integer.
struct Int16Products {
  static HWY_INLINE Vec AddTo(Vec sum, Vec a, Vec b) {
#if HWY_TARGET == HWY_AVX3
    // Like bf16's instruction, this is not in Highway's target.
    asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
#else
    const auto products = hn::WidenMulPairwiseAdd(IntegersTag(), hn::BitCast(HalvesTag(), a),
                                                  hn::BitCast(HalvesTag(), b));
    return hn::BitCast(Tag(), hn::Add(hn::BitCast(IntegersTag(), sum), products));
#endif
  }

  template <int kRows>
  static HWY_INLINE void ToFloats(Vec (&sums)[kRows][kVectors], const PanelPass& pass,
                                  int64_t row) {
    const float* header = AsFloats(pass.b - kPanelHeader * kPanelColumns);
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
      const Vec unit = Splat(AsFloats(pass.a)[(row + r + 1) * pass.a_stride - 1]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        const Vec sum = hn::ConvertTo(Tag(), hn::BitCast(IntegersTag(), sums[r][v]));
        sums[r][v] = hn::Mul(hn::Mul(sum, unit), hn::Load(Tag(), header + v * kLanes));
      }
    }
  }
};

}  // namespace layertap::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
