// The transforms of Winograd's F(4×4, 3×3). simd.cc includes this once for each instruction set.
//
// They evaluate at 0, ±a, ±b and infinity. The usual a = 1, b = 2 would save a few multiplications,
// but spreads the magnitudes further apart and so rounds worse.
#if defined(LAYERTAP_KERNELS_CPU_SIMD_WINOGRAD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LAYERTAP_KERNELS_CPU_SIMD_WINOGRAD_INL_H_
#undef LAYERTAP_KERNELS_CPU_SIMD_WINOGRAD_INL_H_
#else
#define LAYERTAP_KERNELS_CPU_SIMD_WINOGRAD_INL_H_
#endif

#include "layertap/kernels/cpu/simd/bf16-inl.h"

HWY_BEFORE_NAMESPACE();
namespace layertap::cpu::HWY_NAMESPACE {

inline constexpr float kA = 0.625F;
inline constexpr float kB = 1.5F;
inline constexpr float kAA = kA * kA;
inline constexpr float kBB = kB * kB;
// What the filter's value at each point is divided by.
inline constexpr float kDivisors[6] = {kAA * kBB,           2 * kAA*(kAA - kBB),
                                       2 * kAA*(kAA - kBB), 2 * kBB*(kBB - kAA),
                                       2 * kBB*(kBB - kAA), 1};

// Each transform works on one line of a square, and is applied along both axes.

HWY_INLINE void TransformInput(const Vec (&d)[6], Vec (&t)[6]) {
  const auto outer = [&](int i) HWY_ATTR {
    return hn::MulAdd(Splat(kAA * kBB), d[i], hn::NegMulAdd(Splat(kAA + kBB), d[i + 2], d[i + 4]));
  };
  const auto pair = [&](int i, float point, float other_squared) HWY_ATTR {
    const Vec even = hn::NegMulAdd(Splat(other_squared), d[2], d[4]);
    const Vec odd = hn::NegMulAdd(Splat(other_squared), d[1], d[3]);
    t[i] = hn::MulAdd(Splat(point), odd, even);
    t[i + 1] = hn::NegMulAdd(Splat(point), odd, even);
  };
  t[0] = outer(0);
  pair(1, kA, kBB);
  pair(3, kB, kAA);
  t[5] = outer(1);
}

HWY_INLINE void TransformFilter(const Vec (&g)[3], Vec (&t)[6]) {
  const auto pair = [&](int i, float point) HWY_ATTR {
    const Vec even = hn::MulAdd(Splat(point * point), g[2], g[0]);
    t[i] = hn::MulAdd(Splat(point), g[1], even);
    t[i + 1] = hn::NegMulAdd(Splat(point), g[1], even);
  };
  t[0] = g[0];
  pair(1, kA);
  pair(3, kB);
  t[5] = g[2];
#pragma GCC unroll 5
  for (int i = 0; i < 5; ++i) t[i] = hn::Div(t[i], Splat(kDivisors[i]));
}

HWY_INLINE void TransformOutput(const Vec (&m)[6], Vec (&y)[4]) {
  const Vec sum_a = hn::Add(m[1], m[2]);
  const Vec sum_b = hn::Add(m[3], m[4]);
  const Vec difference_a = hn::Sub(m[1], m[2]);
  const Vec difference_b = hn::Sub(m[3], m[4]);
  y[0] = hn::Add(hn::Add(sum_a, sum_b), m[0]);
  y[1] = hn::MulAdd(Splat(kA), difference_a, hn::Mul(Splat(kB), difference_b));
  y[2] = hn::MulAdd(Splat(kAA), sum_a, hn::Mul(Splat(kBB), sum_b));
  y[3] = hn::MulAdd(Splat(kAA * kA), difference_a, hn::MulAdd(Splat(kBB * kB), difference_b, m[5]));
}

// Transforms the square read(line, column), and calls write(line, column, value) with the result.
template <int kIn, int kOut, void (*kTransform)(const Vec (&)[kIn], Vec (&)[kOut]), typename Read,
          typename Write>
HWY_INLINE void TransformSquare(Read read, Write write) {
  Vec half[kIn][kOut];
  Vec in[kIn];
  for (int line = 0; line < kIn; ++line) {
#pragma GCC unroll 6
    for (int column = 0; column < kIn; ++column) in[column] = read(line, column);
    kTransform(in, half[line]);
  }
  for (int column = 0; column < kOut; ++column) {
    Vec out[kOut];
#pragma GCC unroll 6
    for (int line = 0; line < kIn; ++line) in[line] = half[line][column];
    kTransform(in, out);
#pragma GCC unroll 6
    for (int line = 0; line < kOut; ++line) write(line, column, out[line]);
  }
}

HWY_INLINE int64_t InTransform(const WinogradTile& tile, int line, int column, int64_t channel) {
  const int64_t within = channel % kGroupChannels;
  return (6 * line + column) * tile.transform_stride + (channel - within) * tile.spread + within;
}

HWY_INLINE bool IsInside(const WinogradTile& tile, int line, int column) {
  return line >= tile.first_line && line < tile.end_line && column >= tile.first_column &&
         column < tile.end_column;
}

// The channels are a multiple of the vector size, here and below.
template <bool kToBF16>
void WinogradIn(const WinogradTile& shared, const float* map, Word* transform) {
  const WinogradTile tile = shared;
  for (int64_t c = 0; c < tile.channels; c += kLanes) {
    TransformSquare<6, 6, TransformInput>(
        [&](int line, int column) HWY_ATTR {
          const int64_t at = tile.offset + line * tile.line_stride + column * tile.pixel_stride + c;
          return IsInside(tile, line, column) ? hn::LoadU(Tag(), map + at) : Splat(0);
        },
        [&](int line, int column, Vec value) HWY_ATTR {
          Word* to = transform + InTransform(tile, line, column, kToBF16 ? c / 2 : c);
          kToBF16 ? StoreBF16(value, to) : StoreWords(value, to);
        });
  }
}

inline void WinogradOut(const WinogradTile& shared, const float* transform, const float* bias,
                        const float* residual, bool relu, float* map) {
  const WinogradTile tile = shared;
  for (int64_t c = 0; c < tile.channels; c += kLanes) {
    const Vec shift = bias != nullptr ? hn::LoadU(Tag(), bias + c) : Splat(0);
    TransformSquare<6, 4, TransformOutput>(
        [&](int line, int column)
            HWY_ATTR { return hn::LoadU(Tag(), transform + InTransform(tile, line, column, c)); },
        [&](int line, int column, Vec value) HWY_ATTR {
          if (line >= tile.end_line || column >= tile.end_column) return;
          const int64_t at = tile.offset + line * tile.line_stride + column * tile.pixel_stride + c;
          value = hn::Add(value, shift);
          if (residual != nullptr) value = hn::Add(value, hn::LoadU(Tag(), residual + at));
          hn::StoreU(relu ? Relu(value) : value, Tag(), map + at);
        });
  }
}

// The inverse transform magnifies rounding errors, to just over 1% with the nearest bf16 numbers.
// But the errors of different points can cancel there. So the points are rounded in turn, and the
// later ones make up for each error as well as they can.
//
// The shares are the least-squares ones for uncorrelated pixels, whose error is largest. With the
// input transform as B and the output transform as A, errors e along one axis then cost eᵀ Q e,
// where Q is the elementwise product of AᵀA and BBᵀ. The table is the upper Cholesky factor of Q's
// inverse, with each row divided by its diagonal element.
inline constexpr float kErrorShares[6][6] = {{1, -0.51F, -0.51F, 0.11F, 0.11F, 0.28F},
                                             {0, 1, -0.21F, -0.26F, 0, -0.39F},
                                             {0, 0, 1, -0.06F, -0.27F, -0.49F},
                                             {0, 0, 0, 1, 0.32F, 2.28F},
                                             {0, 0, 0, 0, 1, 1.73F},
                                             {0, 0, 0, 0, 0, 1}};
static_assert(kA == 0.625F && kB == 1.5F, "the shares depend on the points");

HWY_INLINE void RoundTogether(Vec (&points)[6][6]) {
  for (int line = 0; line < 6; ++line) {
    Vec carried[6];
    for (Vec& sum : carried) sum = Splat(0);
#pragma GCC unroll 6
    for (int i = 0; i < 6; ++i) {
      const Vec wanted = hn::Sub(points[line][i], carried[i]);
      const Vec rounded = RoundToBF16(wanted);
      const Vec error = hn::Sub(wanted, rounded);
      points[line][i] = rounded;
      for (int j = i; j < 6; ++j)
        carried[j] = hn::MulAdd(Splat(kErrorShares[i][j]), error, carried[j]);
      for (int later = line + 1; later < 6; ++later) {
        points[later][i] =
            hn::NegMulAdd(Splat(kErrorShares[line][later]), carried[i], points[later][i]);
      }
    }
  }
}

template <bool kToBF16>
void WinogradFilters(const float* filters, int64_t count, Word* transform, int64_t stride) {
  for (int64_t i = 0; i < count; i += kLanes) {
    Vec points[6][6];
    TransformSquare<3, 6, TransformFilter>(
        [&](int line, int column)
            HWY_ATTR { return hn::LoadU(Tag(), filters + (3 * line + column) * count + i); },
        [&](int line, int column, Vec value) HWY_ATTR { points[line][column] = value; });
    if constexpr (kToBF16) RoundTogether(points);
    const int64_t row = i / kPanelColumns;
    Word* to = transform + (kToBF16 ? row / 2 * kPanelColumns + i % kPanelColumns : i);
    for (int point = 0; point < kWinogradPoints; ++point, to += stride) {
      Vec x = points[point / 6][point % 6];
      // An even row fills the lower halves of the words, and the next row their upper halves.
      if constexpr (kToBF16)
        x = row % 2 == 0 ? FromBits(hn::ShiftRight<16>(ToBits(x))) : hn::Or(x, LoadWords(to));
      StoreWords(x, to);
    }
  }
}

}  // namespace layertap::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
