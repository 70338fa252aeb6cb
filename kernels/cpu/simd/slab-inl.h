// Brings the rows and columns of a slab of weights to one size, for the scaled formats.
// simd.cc includes this once for each instruction set.
#if defined(LAYERTAP_KERNELS_CPU_SIMD_SLAB_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LAYERTAP_KERNELS_CPU_SIMD_SLAB_INL_H_
#undef LAYERTAP_KERNELS_CPU_SIMD_SLAB_INL_H_
#else
#define LAYERTAP_KERNELS_CPU_SIMD_SLAB_INL_H_
#endif

#include "layertap/kernels/cpu/simd/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace layertap::cpu::HWY_NAMESPACE {

// A weight is near 0 if it is this small beside the mean.
inline constexpr float kSmall = 1.0F / 512;

// 1 / size, or 0 if the size is so small that its numbers count as 0.
HWY_INLINE Vec Reciprocal(Vec size) {
  return hn::IfThenZeroElse(hn::Lt(size, Splat(1e-37F)), hn::Div(Splat(1), size));
}

// The sizes of rows are kept in the slab's header, and those of columns in their panel's. All are 1
// until they are measured.
class Slab {
 protected:
  Slab(float* slab, int64_t depth, int64_t panels) : slab_(slab), depth_(depth), panels_(panels) {
    for (float& factor : row_factors_) factor = 1;
    EachColumnVector([](float* header, float*) HWY_ATTR { hn::Store(Splat(1), Tag(), header); });
  }

  // Finds the mean size of each column, with the rows scaled.
  void MeasureColumns() {
    EachColumnVector([&](float* header, float* weights) HWY_ATTR {
      Vec size = Splat(0);
      for (int64_t k = 0; k < depth_; ++k) {
        size = hn::MulAdd(hn::Abs(At(weights, k)), Splat(row_factors_[k]), size);
      }
      hn::Store(hn::Div(size, Splat(static_cast<float>(depth_))), Tag(), header);
    });
  }

  // Finds the mean size of each row, with the columns scaled.
  void MeasureRows() {
    Vec totals[kPassDepth];
    for (int64_t k = 0; k < depth_; ++k) totals[k] = Splat(0);
    EachColumnVector([&](float* header, float* weights) HWY_ATTR {
      const Vec factor = Reciprocal(hn::Load(Tag(), header));
      for (int64_t k = 0; k < depth_; ++k) {
        totals[k] = hn::MulAdd(hn::Abs(At(weights, k)), factor, totals[k]);
      }
    });
    for (int64_t k = 0; k < depth_; ++k) {
      slab_[k] = hn::ReduceSum(Tag(), totals[k]) / static_cast<float>(panels_ * kPanelColumns);
    }
    for (int64_t k = 0; k < depth_; k += kLanes) {
      hn::Store(Reciprocal(Load(slab_ + k, depth_ - k)), Tag(), &row_factors_[k]);
    }
  }

  static HWY_INLINE Vec At(const float* weights, int64_t k) {
    return hn::Load(Tag(), weights + k * kPanelColumns);
  }
  HWY_INLINE Vec Scaled(const float* weights, int64_t k, Vec column_factor) const {
    return hn::Mul(hn::Mul(At(weights, k), column_factor), Splat(row_factors_[k]));
  }

  template <typename Body>
  HWY_INLINE void EachColumnVector(Body body) const {
    for (int64_t i = 0; i < panels_ * kVectors; ++i) {
      float* header = slab_ + kSlabHeader + i % kVectors * kLanes +
                      i / kVectors * (kPanelHeader + depth_) * kPanelColumns;
      body(header, header + kPanelHeader * kPanelColumns);
    }
  }

  float* slab_;
  int64_t depth_;
  int64_t panels_;
  HWY_ALIGN float row_factors_[kPassDepth];
};

}  // namespace layertap::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
