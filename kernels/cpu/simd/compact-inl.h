// Winograd's products from untransformed filters. simd.cc includes this once for each instruction
// set, but it is made only for AVX2 and AVX-512.
//
// Transformed filters have four times the bytes, and a small map waits for them to arrive from main
// memory. Here they are transformed on the way: down their columns into the L1 cache, and along
// their lines in registers. That adds up to 3/8 to the arithmetic.
#if defined(LAYERTAP_KERNELS_CPU_SIMD_COMPACT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LAYERTAP_KERNELS_CPU_SIMD_COMPACT_INL_H_
#undef LAYERTAP_KERNELS_CPU_SIMD_COMPACT_INL_H_
#else
#define LAYERTAP_KERNELS_CPU_SIMD_COMPACT_INL_H_
#endif

#include "layertap/kernels/cpu/simd/winograd-inl.h"

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
HWY_BEFORE_NAMESPACE();
namespace layertap::cpu::HWY_NAMESPACE {

// A chunk is the filters of one group's input channels.
inline constexpr int64_t kChunkFloats = kGroupChannels * 9 * kCompactFilters;
inline constexpr int64_t kPointFloats = kGroupTiles * kGroupChannels;
// The vectors that a chunk's filters fill, and those of them whose sums fit in the registers.
inline constexpr int kFilterVectors = kCompactFilters / kLanes;
inline constexpr int kHeld = kVectors / 2;

// Three weights for each input channel of a chunk.
using FilterLine = Vec[kGroupChannels][3][kFilterVectors];

// Reads a vector once. The compiler would read it for each use, and loads are the limit here.
HWY_INLINE Vec InRegister(Vec x) {
  asm("" : "+v"(x.raw));
  return x;
}

// The lines of the points ±`point`.
HWY_INLINE void EvaluateLines(const FilterLine* chunk, float point, FilterLine (&lines)[2]) {
  for (int k = 0; k < kGroupChannels; ++k) {
#pragma GCC unroll 12
    for (int i = 0; i < 3 * kFilterVectors; ++i) {
      const int column = i / kFilterVectors;
      const int v = i % kFilterVectors;
      const Vec even =
          hn::MulAdd(Splat(point * point), chunk[2][k][column][v], chunk[0][k][column][v]);
      const Vec odd = InRegister(chunk[1][k][column][v]);
      lines[0][k][column][v] = hn::MulAdd(Splat(point), odd, even);
      lines[1][k][column][v] = hn::NegMulAdd(Splat(point), odd, even);
    }
  }
}

// Adds a chunk's products to the first or the last three points of one line of a group, for kHeld
// vectors of filters from `first` on. For each of those and each input channel, it fetches from
// `next` and moves that on by `step` bytes.
template <bool kLast>
HWY_INLINE void AddHalfLine(const FilterLine& line, int first, const float* inputs, float* sums,
                            int64_t sum_stride, const char*& next, int64_t step) {
  constexpr int kCount = 3 * kGroupTiles;
  Vec tile[kCount][kHeld];
  sums += first * kLanes / kGroupChannels * sum_stride + first * kLanes % kGroupChannels;
#pragma GCC unroll 24
  for (int i = 0; i < kHeld * kCount; ++i) {
    tile[i / kHeld][i % kHeld] =
        hn::Load(Tag(), sums + i / kHeld * kGroupChannels + i % kHeld * sum_stride);
  }
  const auto add = [&](int point, const Vec(&weights)[kHeld]) HWY_ATTR {
#pragma GCC unroll 4
    for (int i = point * kGroupTiles; i < (point + 1) * kGroupTiles; ++i) {
      const Vec x = Splat(inputs[i * kGroupChannels]);
#pragma GCC unroll 2
      for (int v = 0; v < kHeld; ++v) tile[i][v] = hn::MulAdd(x, weights[v], tile[i][v]);
    }
  };
  const float* next_inputs = inputs + kCount * kGroupChannels;
#pragma GCC unroll 1
  for (int k = 0; k < kGroupChannels; ++k, ++inputs) {
    // Or the compiler gives each tile an index of its own.
    asm("" : "+r"(inputs));
#pragma GCC unroll 2
    for (int v = 0; v < kHeld; ++v) __builtin_prefetch(next + v * step, 0, 2);
    next += kHeld * step;
    // AVX2 has no load to spare.
    if constexpr (kHeld > 1) __builtin_prefetch(next_inputs + k * kCount);
    constexpr float kPoint = kLast ? kB : kA;
    const auto weight = [&](int column, int v) HWY_ATTR { return line[k][column][first + v]; };
    Vec outer[kHeld];
#pragma GCC unroll 2
    for (int v = 0; v < kHeld; ++v) outer[v] = weight(kLast ? 2 : 0, v);
    add(kLast ? 2 : 0, outer);
    Vec plus[kHeld];
#pragma GCC unroll 2
    for (int v = 0; v < kHeld; ++v) {
      const Vec even = kLast ? hn::MulAdd(Splat(kPoint * kPoint), outer[v], weight(0, v))
                             : hn::MulAdd(Splat(kPoint * kPoint), weight(2, v), outer[v]);
      const Vec odd = InRegister(weight(1, v));
      plus[v] = hn::MulAdd(Splat(kPoint), odd, even);
      outer[v] = hn::NegMulAdd(Splat(kPoint), odd, even);
    }
    add(kLast ? 0 : 1, plus);
    add(kLast ? 1 : 2, outer);
  }
#pragma GCC unroll 24
  for (int i = 0; i < kHeld * kCount; ++i) {
    hn::Store(tile[i / kHeld][i % kHeld], Tag(),
              sums + i / kHeld * kGroupChannels + i % kHeld * sum_stride);
  }
}

inline void WinogradCompact(const float* inputs, int64_t groups, int64_t channels,
                            const float* filters, float* sums) {
  const int64_t stride = groups * kGroupFloats;
  float* const end = sums + kCompactFilters / kGroupChannels * stride;
  for (float* sum = sums; sum < end; sum += kLanes) hn::Store(Splat(0), Tag(), sum);
  // The 12 half lines of each group share the fetching of the next chunk.
  const int64_t step =
      hwy::DivCeil(4 * kChunkFloats, groups * 12 * kFilterVectors * kGroupChannels);
  for (int64_t k = 0; k < channels;
       k += kGroupChannels, filters += kChunkFloats, inputs += stride) {
    const auto* chunk = reinterpret_cast<const FilterLine*>(filters);
    const char* next = reinterpret_cast<const char*>(filters + kChunkFloats);
    FilterLine lines[2];
    for (int line = 0; line < 6; ++line) {
      if (line == 1 || line == 3) EvaluateLines(chunk, line == 1 ? kA : kB, lines);
      const FilterLine& weights = line == 0 ? chunk[0] : line == 5 ? chunk[2] : lines[1 - line % 2];
      for (int64_t at = line * 6 * kPointFloats; at < stride; at += kGroupFloats) {
        const int64_t last = at + 3 * kPointFloats;
#pragma GCC unroll 1
        for (int v = 0; v < kFilterVectors; v += kHeld) {
          AddHalfLine<false>(weights, v, inputs + at, sums + at, stride, next, step);
          AddHalfLine<true>(weights, v, inputs + last, sums + last, stride, next, step);
        }
      }
    }
  }
  for (int point = 0; sums < end; point = (point + 1) % kWinogradPoints) {
    const Vec factor = Splat(1 / (kDivisors[point / 6] * kDivisors[point % 6]));
    for (int i = 0; i < kPointFloats; i += kLanes, sums += kLanes) {
      hn::Store(hn::Mul(hn::Load(Tag(), sums), factor), Tag(), sums);
    }
  }
}

}  // namespace layertap::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
