// The register tile of the matrix product. simd.cc includes this once for each instruction set.
#if defined(LAYERTAP_KERNELS_CPU_SIMD_MULTIPLY_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LAYERTAP_KERNELS_CPU_SIMD_MULTIPLY_INL_H_
#undef LAYERTAP_KERNELS_CPU_SIMD_MULTIPLY_INL_H_
#else
#define LAYERTAP_KERNELS_CPU_SIMD_MULTIPLY_INL_H_
#endif

#include "layertap/kernels/cpu/simd_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace layertap::cpu::HWY_NAMESPACE {

// The sums fill 12 of AVX2's 16 registers, and 24 of the 32 that AVX-512 and NEON have.
inline constexpr int kVectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;
inline constexpr int64_t kPanelColumns = kVectors * kLanes;
inline constexpr int64_t kLineFloats = 16;

// Adds what the pass asks for to one row of sums, and stores it.
template <bool kWhole>
HWY_INLINE void FinishRow(const PanelPass& pass, int64_t row, const Vec (&sums)[kVectors]) {
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) {
    const int64_t count = kWhole ? kLanes : pass.columns - v * kLanes;
    if (count <= 0) break;
    const int64_t at = row * pass.c_stride + v * kLanes;
    Vec value = sums[v];
    if (pass.accumulate) value = hn::Add(value, Load(pass.c + at, count));
    if (pass.bias != nullptr) value = hn::Add(value, Load(pass.bias + v * kLanes, count));
    if (pass.residual != nullptr) value = hn::Add(value, Load(pass.residual + at, count));
    Store(pass.relu ? Relu(value) : value, pass.c + at, count);
  }
}

template <int kRows, bool kWhole>
HWY_INLINE void MultiplyTile(const PanelPass& pass, int64_t first_row) {
  Vec sums[kRows][kVectors];
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
    for (int64_t line = 0; line < kPanelColumns; line += kLineFloats) {
      const int64_t at = (first_row + r) * pass.c_stride + line;
      __builtin_prefetch(pass.c + at, 1);
      if (pass.residual != nullptr) __builtin_prefetch(pass.residual + at);
    }
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) sums[r][v] = Splat(0);
  }
  const float* a = pass.a + first_row * kPassDepth;
  const float* b = pass.b;
#pragma GCC unroll 4
  for (const float* end = a + pass.depth; a != end; ++a, b += kPanelColumns) {
    Vec weights[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) weights[v] = hn::Load(Tag(), b + v * kLanes);
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
      const Vec x = Splat(a[r * kPassDepth]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(x, weights[v], sums[r][v]);
    }
  }
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) FinishRow<kWhole>(pass, first_row + r, sums[r]);
}

// Rows [row, pass.rows), in tiles of kRows and then smaller ones.
template <int kRows, bool kWhole>
void MultiplyRows(const PanelPass& shared, int64_t row) {
  // A copy, so that the compiler need not read it again after each store.
  const PanelPass pass = shared;
  // Each tile fetches its share of the next panel, which usually comes from main memory.
  const int64_t panel = pass.depth * kPanelColumns;
  const int64_t share = kRows == kTileRows ? panel / HWY_MAX(1, pass.rows / kRows) + 1 : 0;
  for (int64_t fetched = 0; row + kRows <= pass.rows; row += kRows) {
    for (const int64_t end = HWY_MIN(fetched + share, panel); fetched < end;
         fetched += kLineFloats) {
      __builtin_prefetch(pass.next_b + fetched, 0, 2);
    }
    MultiplyTile<kRows, kWhole>(pass, row);
  }
  if constexpr (kRows > 1) {
    if (row < pass.rows) MultiplyRows<kRows - 1, kWhole>(shared, row);
  }
}

inline void Multiply(const PanelPass& pass) {
  if (pass.columns == kPanelColumns) {
    MultiplyRows<kTileRows, true>(pass, 0);
  } else {
    MultiplyRows<kTileRows, false>(pass, 0);
  }
}

inline double Burn(int64_t rounds) {
  constexpr int kChains = 12;
  // Volatile, so that the compiler can neither foresee the result nor drop it.
  volatile float opaque = 0.5F;
  const Vec factor = Splat(opaque);
  Vec chains[kChains];
  for (Vec& chain : chains) chain = Splat(opaque);
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (Vec& chain : chains) chain = hn::MulAdd(chain, factor, factor);
  }
  for (const Vec& chain : chains) opaque = hn::GetLane(chain);
  return 2.0 * kChains * kLanes * static_cast<double>(rounds);
}

}  // namespace layertap::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
