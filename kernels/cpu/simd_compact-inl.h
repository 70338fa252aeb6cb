// Winograd's products from untransformed filters. simd.cc includes this once for each instruction
// set, but it needs AVX-512's 32 registers.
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

#include "layertap/kernels/cpu/simd_winograd-inl.h"

#if HWY_TARGET == HWY_AVX3
HWY_BEFORE_NAMESPACE();
namespace layertap::cpu::HWY_NAMESPACE {

static_assert(kGroupChannels == kLanes && kCompactFilters == 2 * kLanes);

// A chunk is the filters of one vector of input channels.
inline constexpr int64_t kChunkFloats = kLanes * 9 * kCompactFilters;
inline constexpr int64_t kPointFloats = kGroupTiles * kLanes;

// Three weights for each input channel of a chunk.
using FilterLine = Vec[kLanes][3][2];

// Reads a vector once. The compiler would read it for each use, and loads are the limit here.
HWY_INLINE Vec InRegister(Vec x) {
  asm("" : "+v"(x.raw));
  return x;
}

// The lines of the points ±`point`.
HWY_INLINE void EvaluateLines(const FilterLine* chunk, float point, FilterLine (&lines)[2]) {
  for (int k = 0; k < kLanes; ++k) {
#pragma GCC unroll 6
    for (int i = 0; i < 6; ++i) {
      const auto read = [&](int line) HWY_ATTR { return chunk[line][k][i / 2][i % 2]; };
      const Vec even = hn::MulAdd(Splat(point * point), read(2), read(0));
      const Vec odd = InRegister(read(1));
      lines[0][k][i / 2][i % 2] = hn::MulAdd(Splat(point), odd, even);
      lines[1][k][i / 2][i % 2] = hn::NegMulAdd(Splat(point), odd, even);
    }
  }
}

// Adds a chunk's products to the first or the last three points of one line of a group. It
// fetches 2 · kLanes places from `next` on, `step` bytes apart.
template <bool kLast>
HWY_INLINE void AddHalfLine(const FilterLine& line, const float* inputs, float* sums,
                            int64_t sum_stride, const char*& next, int64_t step) {
  constexpr int kCount = 3 * kGroupTiles;
  Vec tile[kCount][2];
#pragma GCC unroll 24
  for (int i = 0; i < 2 * kCount; ++i) {
    tile[i / 2][i % 2] = hn::Load(Tag(), sums + i / 2 * kLanes + i % 2 * sum_stride);
  }
  const auto add = [&](int point, const Vec(&weights)[2]) HWY_ATTR {
#pragma GCC unroll 4
    for (int i = point * kGroupTiles; i < (point + 1) * kGroupTiles; ++i) {
      const Vec x = Splat(inputs[i * kLanes]);
      tile[i][0] = hn::MulAdd(x, weights[0], tile[i][0]);
      tile[i][1] = hn::MulAdd(x, weights[1], tile[i][1]);
    }
  };
  const float* next_inputs = inputs + kCount * kLanes;
#pragma GCC unroll 1
  for (int k = 0; k < kLanes; ++k, ++inputs) {
    // Or the compiler gives each tile an index of its own.
    asm("" : "+r"(inputs));
    __builtin_prefetch(next, 0, 2);
    __builtin_prefetch(next + step, 0, 2);
    next += 2 * step;
    __builtin_prefetch(next_inputs + k * kCount);
    constexpr float kPoint = kLast ? kB : kA;
    Vec outer[2] = {line[k][kLast ? 2 : 0][0], line[k][kLast ? 2 : 0][1]};
    add(kLast ? 2 : 0, outer);
    Vec plus[2];
#pragma GCC unroll 2
    for (int v = 0; v < 2; ++v) {
      const Vec even = kLast ? hn::MulAdd(Splat(kPoint * kPoint), outer[v], line[k][0][v])
                             : hn::MulAdd(Splat(kPoint * kPoint), line[k][2][v], outer[v]);
      const Vec odd = InRegister(line[k][1][v]);
      plus[v] = hn::MulAdd(Splat(kPoint), odd, even);
      outer[v] = hn::NegMulAdd(Splat(kPoint), odd, even);
    }
    add(kLast ? 0 : 1, plus);
    add(kLast ? 1 : 2, outer);
  }
#pragma GCC unroll 24
  for (int i = 0; i < 2 * kCount; ++i) {
    hn::Store(tile[i / 2][i % 2], Tag(), sums + i / 2 * kLanes + i % 2 * sum_stride);
  }
}

inline void WinogradCompact(const float* inputs, int64_t groups, int64_t channels,
                            const float* filters, float* sums) {
  const int64_t stride = groups * kGroupFloats;
  float* const end = sums + 2 * stride;
  for (float* sum = sums; sum < end; sum += kLanes) hn::Store(Splat(0), Tag(), sum);
  // The 12 half lines of each group share the fetching of the next chunk.
  const int64_t step = hwy::DivCeil(4 * kChunkFloats, groups * 12 * 2 * kLanes);
  for (int64_t k = 0; k < channels; k += kLanes, filters += kChunkFloats, inputs += stride) {
    const auto* chunk = reinterpret_cast<const FilterLine*>(filters);
    const char* next = reinterpret_cast<const char*>(filters + kChunkFloats);
    FilterLine lines[2];
    for (int line = 0; line < 6; ++line) {
      if (line == 1 || line == 3) EvaluateLines(chunk, line == 1 ? kA : kB, lines);
      const FilterLine& weights = line == 0 ? chunk[0] : line == 5 ? chunk[2] : lines[1 - line % 2];
      for (int64_t at = line * 6 * kPointFloats; at < stride; at += kGroupFloats) {
        AddHalfLine<false>(weights, inputs + at, sums + at, stride, next, step);
        AddHalfLine<true>(weights, inputs + at + 3 * kPointFloats, sums + at + 3 * kPointFloats,
                          stride, next, step);
      }
    }
  }
  for (int point = 0; sums < end; point = (point + 1) % kWinogradPoints) {
    const Vec factor = Splat(1 / (kDivisors[point / 6] * kDivisors[point % 6]));
    for (int tile = 0; tile < kGroupTiles; ++tile, sums += kLanes) {
      hn::Store(hn::Mul(hn::Load(Tag(), sums), factor), Tag(), sums);
    }
  }
}

}  // namespace layertap::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
