// How the right-hand matrix of a product is stored.
#ifndef LAYERTAP_KERNELS_CPU_GEMM_LAYOUT_H_
#define LAYERTAP_KERNELS_CPU_GEMM_LAYOUT_H_

#include <cstdint>
#include <string>

#include "layertap/kernels/cpu/kernel.h"

namespace layertap::cpu {

// A packed matrix holds one slab for each pass, and in a slab one panel after another.
class GemmLayout {
 public:
  GemmLayout(const Simd& simd, const NumberFormat& format, int64_t depth, int64_t columns);

  const Simd& simd() const { return *simd_; }
  const NumberFormat& format() const { return *format_; }
  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  int64_t pass_depth() const { return format_->pass_depth; }
  // Of a product with this many rows, for Context::FreeThreads.
  int64_t Work(int64_t rows) const { return rows * depth_ * columns_ / 16; }
  // For Packing::layout.
  std::string name() const;

  // The words that Pack writes. Their start must be aligned to 64 bytes.
  int64_t words() const;
  // From the matrix whose element (k, n) is b[k * depth_stride + n * column_stride].
  void Pack(const float* b, int64_t depth_stride, int64_t column_stride, Word* packed) const;
  // Of a layer's weights, which are [columns, depth].
  Packing packing() const;

  // Where the pass that begins at `k` starts.
  int64_t SlabStart(int64_t k) const { return k / pass_depth() * SlabWords(pass_depth()); }
  // Where the weights of a panel start in a slab of this depth.
  int64_t PanelStart(int64_t slab_depth, int64_t panel) const;
  // Where element (k, n) lies, if `n` starts a panel and `k` starts a word.
  int64_t Place(int64_t k, int64_t n) const;
  // Finishes a slab whose panels are packed, if the format is scaled.
  void Scale(Word* slab, int64_t slab_depth) const;
  // That of the matrix, or f32 if this slab did not suit it.
  const NumberFormat& SlabFormat(const Word* slab) const;

 private:
  int64_t panels() const { return CeilDiv(columns_, simd_->panel_columns); }
  int64_t SlabWords(int64_t slab_depth) const;

  const Simd* simd_;
  const NumberFormat* format_;
  int64_t depth_;
  int64_t columns_;
};

}  // namespace layertap::cpu

#endif  // LAYERTAP_KERNELS_CPU_GEMM_LAYOUT_H_
