// The register tile of the product in bytes. int8.cc includes this once for each instruction set.
#if defined(LAYERTAP_KERNELS_CPU_SIMD_INT8_MULTIPLY_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LAYERTAP_KERNELS_CPU_SIMD_INT8_MULTIPLY_INL_H_
#undef LAYERTAP_KERNELS_CPU_SIMD_INT8_MULTIPLY_INL_H_
#else
#define LAYERTAP_KERNELS_CPU_SIMD_INT8_MULTIPLY_INL_H_
#endif

#include "layertap/kernels/cpu/simd/int8.h"
#include "layertap/kernels/cpu/simd/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace layertap::cpu::HWY_NAMESPACE {

using InputBytesTag = hn::Repartition<uint8_t, Tag>;
using WeightBytesTag = hn::Repartition<int8_t, Tag>;
using PairSumsTag = hn::Repartition<int16_t, Tag>;
using SumsTag = hn::RebindToSigned<Tag>;
using Sums = hn::Vec<SumsTag>;
using SumRow = Sums[kVectors];

HWY_INLINE Sums LoadSums(const Word* from) { return hn::BitCast(SumsTag(), LoadWords(from)); }

// In each of these, Add multiplies the word `a` of a row with a word of each column, and Total
// gives a group's sums as 32-bit integers.

// A lane has two 16-bit sums. They may wrap around on the way, and fit again at the group's end.
// Widening them only then is what makes this faster than the usual three instructions.
struct PairProducts {
  static HWY_INLINE void Add(SumRow& sums, Sums a, const SumRow& b) {
#if HWY_TARGET == HWY_AVX2
    // This needs all 16 registers, which the compiler does not manage by itself.
    Sums product;
    asm volatile(
        "vpmaddubsw %4, %2, %3\n vpmaddubsw %5, %2, %2\n vpaddw %3, %0, %0\n vpaddw %2, %1, %1"
        : "+x"(sums[0].raw), "+x"(sums[1].raw), "+x"(a.raw), "=&x"(product.raw)
        : "x"(b[0].raw), "x"(b[1].raw));
#else
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const auto products = hn::SatWidenMulPairwiseAdd(
          PairSumsTag(), hn::BitCast(InputBytesTag(), a), hn::BitCast(WeightBytesTag(), b[v]));
      sums[v] = hn::BitCast(SumsTag(), hn::Add(hn::BitCast(PairSumsTag(), sums[v]), products));
#if HWY_TARGET == HWY_AVX3
      // Or the compiler reorders the steps until it runs out of registers.
      asm volatile("" : "+v"(sums[v].raw));
#endif
    }
#endif
  }

  static HWY_INLINE Sums Total(Sums sums) {
    return hn::WidenMulPairwiseAdd(SumsTag(), hn::BitCast(PairSumsTag(), sums),
                                   hn::Set(PairSumsTag(), 1));
  }
};

template <bool kNative>
struct QuadProducts {
  static HWY_INLINE void Add(SumRow& sums, Sums a, const SumRow& b) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) sums[v] = AddTo(sums[v], a, b[v]);
  }

  static HWY_INLINE Sums AddTo(Sums sum, Sums a, Sums b) {
    // Highway has this instruction only in a target of its own, and for AVX2 in none.
#if HWY_TARGET == HWY_AVX3
    if constexpr (kNative) {
      asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
      return sum;
    }
#elif HWY_TARGET == HWY_AVX2
    if constexpr (kNative) {
      asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
      return sum;
    }
#endif
    return hn::SumOfMulQuadAccumulate(SumsTag(), hn::BitCast(InputBytesTag(), a),
                                      hn::BitCast(WeightBytesTag(), b), sum);
  }

  static HWY_INLINE Sums Total(Sums sums) { return sums; }
};

// Adds one group's products to `totals`, which are kPanelColumns apart.
template <typename Products, int kRows>
HWY_INLINE void AddGroup(const Word* const (&a)[kRows], int64_t at, const Word* b, float* totals) {
  SumRow sums[kRows];
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) {
    sums[i / kVectors][i % kVectors] =
        LoadSums(b + kGroupSteps * kPanelColumns + i % kVectors * kLanes);
  }
#pragma GCC unroll 1
  for (const int64_t end = at + kGroupSteps; at != end; at += 4, b += 4 * kPanelColumns) {
    // Hides the index, or the compiler gives each row and step one of its own.
    asm("" : "+r"(at));
#pragma GCC unroll 4
    for (int step = 0; step < 4; ++step) {
      SumRow weights;
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        weights[v] = LoadSums(b + step * kPanelColumns + v * kLanes);
#pragma GCC unroll 6
      for (int r = 0; r < kRows; ++r) {
        Products::Add(sums[r], hn::BitCast(SumsTag(), SplatWord(a[r] + at + step)), weights);
      }
    }
  }
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
    const Vec row_unit = SplatWord(a[r] + at);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const Vec sum = hn::ConvertTo(Tag(), Products::Total(sums[r][v]));
      float* total = totals + r * kPanelColumns + v * kLanes;
      hn::Store(hn::MulAdd(hn::Mul(sum, LoadWords(b + kPanelColumns + v * kLanes)), row_unit,
                           hn::Load(Tag(), total)),
                Tag(), total);
    }
  }
}

// Adds what the tile asks for to one panel's totals, stores them, and clears them for the next.
template <bool kWhole>
HWY_INLINE void FinishPanel(const Int8Tile& tile, int64_t first, int64_t rows, int64_t n,
                            float* totals) {
  const int64_t stride = tile.c_stride;
  const bool relu = tile.relu;
  for (int64_t column = 0; column < (kWhole ? kPanelColumns : tile.columns - n); column += kLanes) {
    const int64_t count = kWhole ? kLanes : tile.columns - n - column;
    const int64_t start = first * stride + n + column;
    const Vec bias = tile.bias != nullptr ? Load(tile.bias + n + column, count) : Splat(0);
    const float* residual = tile.residual != nullptr ? tile.residual + start : nullptr;
    float* c = tile.c + start;
#pragma GCC unroll 6
    for (int64_t r = 0; r < rows; ++r) {
      float* total = totals + r * kPanelColumns + column;
      Vec sum = hn::Add(hn::Load(Tag(), total), bias);
      hn::Store(Splat(0), Tag(), total);
      if (residual != nullptr) sum = hn::Add(sum, Load(residual + r * stride, count));
      Store(relu ? Relu(sum) : sum, c + r * stride, count);
    }
  }
}

// Computes kRows rows from `first` on. If the tile has fewer, its last stands in for the rest.
template <typename Products, int kRows>
void MultiplyInt8Rows(const Int8Tile& tile, int64_t first) {
  constexpr int64_t kGroupWords = kWeightGroupRows * kPanelColumns;
  constexpr int kFetches = kPanelColumns / 8;
  const int64_t rows = HWY_MIN(kRows, tile.rows - first);
  const Word* a[kRows];
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) a[r] = tile.a[first + HWY_MIN(r, rows - 1)];
  const Word* b = tile.b;
  const Word* ahead = tile.ahead;
  const int64_t step = HWY_MIN(kLineWords, CeilDiv(kGroupWords, kFetches * tile.shares));
  HWY_ALIGN float totals[kRows * kPanelColumns] = {};
  for (int64_t n = 0; n < tile.columns; n += kPanelColumns) {
    const int64_t start = first * tile.c_stride + n;
    PrefetchRows<kRows>(tile.c + start, tile.c_stride);
    if (tile.residual != nullptr) PrefetchRows<kRows>(tile.residual + start, tile.c_stride);
    const int64_t* const end = tile.offsets + tile.groups;
    for (const int64_t* offset = tile.offsets; offset != end; ++offset, b += kGroupWords) {
#pragma GCC unroll 8
      for (int i = 0; i < kFetches; ++i, ahead += step) __builtin_prefetch(ahead, 0, 2);
      // Keeps the totals in memory, since the sums need the registers.
      asm volatile("" : : "r"(totals) : "memory");
      AddGroup<Products>(a, *offset, b, totals);
    }
    if (rows == kRows && n + kPanelColumns <= tile.columns) {
      FinishPanel<true>(tile, first, kRows, n, totals);
    } else {
      const Int8Tile part = {.columns = HWY_MIN(tile.columns, n + kPanelColumns),
                             .c = tile.c,
                             .c_stride = tile.c_stride,
                             .bias = tile.bias,
                             .residual = tile.residual,
                             .relu = tile.relu};
      FinishPanel<false>(part, first, rows, n, totals);
    }
  }
}

template <typename Products>
void MultiplyInt8(const Int8Tile& tile) {
  if (tile.rows >= kTileRows - 1) return MultiplyInt8Rows<Products, kTileRows>(tile, 0);
  for (int64_t row = 0; row < tile.rows; row += 2) MultiplyInt8Rows<Products, 2>(tile, row);
}

template <typename Products>
double BurnInt8(int64_t rounds) {
  // Volatile, so that the compiler can neither foresee the result nor drop it.
  volatile int32_t opaque = 1;
  SumRow sums[kTileRows];
  SumRow weights;
#pragma GCC unroll 24
  for (int i = 0; i < kTileRows * kVectors; ++i) {
    sums[i / kVectors][i % kVectors] = weights[i % kVectors] = hn::Set(SumsTag(), opaque);
  }
  const Word input = {};
  const Word* a = &input;
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 6
    for (SumRow& row : sums) {
      asm volatile("" : "+r"(a) : "m"(input));
      Products::Add(row, hn::BitCast(SumsTag(), SplatWord(a)), weights);
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < kTileRows * kVectors; ++i)
    opaque = hn::GetLane(sums[i / kVectors][i % kVectors]);
  return 8.0 * kTileRows * kPanelColumns * static_cast<double>(rounds);
}

}  // namespace layertap::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
