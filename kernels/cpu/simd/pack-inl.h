// Arranges the operands of a matrix product. simd.cc includes this once for each instruction set.
#if defined(LAYERTAP_KERNELS_CPU_SIMD_PACK_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LAYERTAP_KERNELS_CPU_SIMD_PACK_INL_H_
#undef LAYERTAP_KERNELS_CPU_SIMD_PACK_INL_H_
#else
#define LAYERTAP_KERNELS_CPU_SIMD_PACK_INL_H_
#endif

#include "layertap/kernels/cpu/simd/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace layertap::cpu::HWY_NAMESPACE {

// Four runs of four numbers, `stride` apart, become four columns of a panel.
HWY_INLINE void TransposeSquare(const float* from, int64_t stride, float* to) {
  const hn::Full128<float> tag;
  const auto read = [=](int run) HWY_ATTR { return hn::LoadU(tag, from + run * stride); };
  const auto write = [=](auto even, auto odd, int row) HWY_ATTR {
    hn::StoreU(hn::InterleaveLower(tag, even, odd), tag, to + row * kPanelColumns);
    hn::StoreU(hn::InterleaveUpper(tag, even, odd), tag, to + (row + 1) * kPanelColumns);
  };
  write(hn::InterleaveLower(tag, read(0), read(2)), hn::InterleaveLower(tag, read(1), read(3)), 0);
  write(hn::InterleaveUpper(tag, read(0), read(2)), hn::InterleaveUpper(tag, read(1), read(3)), 2);
}

inline void PackPanel(const float* b, int64_t depth_stride, int64_t column_stride, int64_t depth,
                      int64_t columns, Word* words) {
  float* panel = AsFloats(words);
  if (column_stride == 1) {
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t n = 0; n < kPanelColumns; n += kLanes) {
        const Vec x = n < columns ? Load(b + k * depth_stride + n, columns - n) : Splat(0);
        hn::Store(x, Tag(), panel + k * kPanelColumns + n);
      }
    }
    return;
  }
  const int64_t square_depth = depth_stride == 1 ? depth / 4 * 4 : 0;
  const int64_t square_columns = columns / 4 * 4;
  for (int64_t n = 0; n < square_columns; n += 4) {
    for (int64_t k = 0; k < square_depth; k += 4) {
      TransposeSquare(b + n * column_stride + k, column_stride, panel + k * kPanelColumns + n);
    }
  }
  for (int64_t k = 0; k < depth; ++k) {
    for (int64_t n = k < square_depth ? square_columns : 0; n < kPanelColumns; ++n) {
      panel[k * kPanelColumns + n] = n < columns ? b[k * depth_stride + n * column_stride] : 0;
    }
  }
}

// Rows can be so short that a call of memcpy for each would take longer than its copy.
inline void CopyRows(Block from, int64_t rows, int64_t count, Word* to, int64_t stride) {
  for (int64_t row = 0; row < rows; ++row, from.first += from.stride, to += stride) {
    const auto copy = [&](int64_t i) HWY_ATTR { StoreWords(LoadWords(from.first + i), to + i); };
    if (count < kLanes) {
      hwy::CopyBytes(from.first, to, count * sizeof(Word));
    } else {
      for (int64_t i = 0; i + kLanes < count; i += kLanes) copy(i);
      // The last vector overlaps the one before, since partial ones are slow without AVX-512.
      copy(count - kLanes);
    }
  }
}

}  // namespace layertap::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
