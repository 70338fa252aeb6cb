// How the right-hand matrix of a product is stored.
#ifndef LAYERTAP_KERNELS_CPU_GEMM_FORMAT_H_
#define LAYERTAP_KERNELS_CPU_GEMM_FORMAT_H_

#include <cstdint>
#include <string>

#include "layertap/kernels/cpu/kernel.h"

namespace layertap::cpu {

// A packed matrix holds one slab for each pass, and in a slab one panel after another.
class GemmFormat {
 public:
  GemmFormat(const Simd& simd, Method method, int64_t depth, int64_t columns);

  const Simd& simd() const { return *simd_; }
  Method method() const { return method_; }
  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  int64_t pass_depth() const { return method_ == Method::kBF16 ? kBF16PassDepth : kPassDepth; }
  // Of a product with this many rows, for Context::FreeThreads.
  int64_t Work(int64_t rows) const { return rows * depth_ * columns_ / 16; }
  // For Packing::layout.
  std::string name() const;

  // The floats that Pack writes. Their start must be aligned to 64 bytes.
  int64_t floats() const;
  // From the matrix whose element (k, n) is b[k * depth_stride + n * column_stride].
  void Pack(const float* b, int64_t depth_stride, int64_t column_stride, float* packed) const;

  // Where the pass that begins at `k` starts.
  int64_t SlabStart(int64_t k) const { return k / pass_depth() * SlabFloats(pass_depth()); }
  // Where the weights of a panel start in a slab of this depth.
  int64_t PanelStart(int64_t slab_depth, int64_t panel) const;
  // Where element (k, n) lies, if `n` starts a panel and `k` is even.
  int64_t Place(int64_t k, int64_t n) const;
  // Finishes a slab whose panels hold plain weights, if the method scales them.
  void Scale(float* slab, int64_t slab_depth) const;
  // That of the matrix, unless this slab did not suit it.
  Method SlabMethod(const float* slab) const;

 private:
  bool is_scaled() const { return method_ == Method::kPaired || method_ == Method::kInt16; }
  int64_t panels() const { return CeilDiv(columns_, simd_->panel_columns); }
  int64_t SlabFloats(int64_t slab_depth) const;

  const Simd* simd_;
  Method method_;
  int64_t depth_;
  int64_t columns_;
};

// The format of a layer's weights: the context's method if the layer is wide, and else int16 or the
// plain one. The number of rows has no say, so that a row's bytes do not depend on it.
GemmFormat LayerFormat(const Context& context, int64_t depth, int64_t columns);

}  // namespace layertap::cpu

#endif  // LAYERTAP_KERNELS_CPU_GEMM_FORMAT_H_
