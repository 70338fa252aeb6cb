// Rounds the operands of a product to bf16. simd.cc includes this once for each instruction set.
#if defined(LAYERTAP_KERNELS_CPU_SIMD_BF16_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LAYERTAP_KERNELS_CPU_SIMD_BF16_INL_H_
#undef LAYERTAP_KERNELS_CPU_SIMD_BF16_INL_H_
#else
#define LAYERTAP_KERNELS_CPU_SIMD_BF16_INL_H_
#endif

#include "layertap/kernels/cpu/simd/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace layertap::cpu::HWY_NAMESPACE {

using BF16Tag = hn::Rebind<hwy::bfloat16_t, Tag>;

// The nearest bf16, with ties to even.
HWY_INLINE Vec RoundToBF16(Vec x) { return hn::PromoteTo(Tag(), hn::DemoteTo(BF16Tag(), x)); }

// Writes kLanes / 2 words.
HWY_INLINE void StoreBF16(Vec x, Word* to) {
  const hn::Rebind<uint16_t, Tag> tag;
#if HWY_TARGET == HWY_AVX3
  hn::Vec<decltype(tag)> halves;
  asm("vcvtneps2bf16 %1, %0" : "=v"(halves.raw) : "v"(x.raw));
#else
  const auto halves = hn::BitCast(tag, hn::DemoteTo(BF16Tag(), x));
#endif
  hn::StoreU(halves, tag, reinterpret_cast<uint16_t*>(to));
}

// Writes kLanes words.
HWY_INLINE void StoreBF16(Vec low, Vec high, Word* to) {
#if HWY_TARGET == HWY_AVX3
  asm("vcvtne2ps2bf16 %0, %1, %0" : "+v"(low.raw) : "v"(high.raw));
  StoreWords(low, to);
#else
  StoreBF16(low, to);
  StoreBF16(high, to + kLanes / 2);
#endif
}

inline void RoundRowsToBF16(Block from, int64_t rows, int64_t count, const Word* /*slab*/, Word* to,
                            int64_t stride) {
  // The rows are seldom in the core's caches, and the processor does not fetch far enough ahead.
  const int64_t ahead = (2048 + count - 1) / count * from.stride;
  for (int64_t row = 0; row < rows; ++row, from.first += from.stride, to += stride) {
    const float* in = AsFloats(from.first);
    int64_t i = 0;
#pragma GCC unroll 2
    for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
      for (int64_t line = 0; line < 2 * kLanes; line += kLineWords) {
        __builtin_prefetch(in + i + line + ahead, 0, 2);
      }
      StoreBF16(hn::LoadU(Tag(), in + i), hn::LoadU(Tag(), in + i + kLanes), to + i / 2);
    }
    for (; i < count; i += kLanes) StoreBF16(Load(in + i, count - i), to + i / 2);
  }
}

inline void PackBF16Panel(const float* b, int64_t depth_stride, int64_t column_stride,
                          int64_t depth, int64_t columns, Word* words) {
  alignas(64) Word between[kPassDepth * kPanelColumns];
  const float* panel = AsFloats(between);
  if (depth_stride == 1) {
    // Rounding first leaves half as much to transpose. PackPanel only moves bits.
    RoundRowsToBF16({AsWords(b), column_stride}, columns, depth, nullptr, between, kPassDepth / 2);
    return PackPanel(panel, 1, kPassDepth / 2, CeilDiv(depth, 2), columns, words);
  }
  PackPanel(b, depth_stride, column_stride, depth, columns, between);
  for (int64_t k = 0; k < depth; k += 2, panel += 2 * kPanelColumns, words += kPanelColumns) {
    for (int64_t n = 0; n < kPanelColumns; n += kLanes) {
      const Vec even = hn::LoadU(Tag(), panel + n);
      const Vec odd = k + 1 < depth ? hn::LoadU(Tag(), panel + kPanelColumns + n) : Splat(0);
      const Bits low = hn::ShiftRight<16>(ToBits(RoundToBF16(even)));
      StoreWords(hn::Or(FromBits(low), RoundToBF16(odd)), words + n);
    }
  }
}

}  // namespace layertap::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
