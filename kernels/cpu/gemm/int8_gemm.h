// The matrix product in 8-bit integers, whose rows have been rounded beforehand.
//
// Each element is summed in one order, whatever the number of rows and however the work is split.
#ifndef LAYERTAP_KERNELS_CPU_GEMM_INT8_GEMM_H_
#define LAYERTAP_KERNELS_CPU_GEMM_INT8_GEMM_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "layertap/kernels/cpu/kernel.h"
#include "layertap/kernels/cpu/simd/int8.h"

namespace layertap::cpu {

// How a layer's weights are stored: a factor for each input channel, and then one panel after
// another. A column has `pixels` runs of `channels` weights, each filled up to whole groups.
struct Int8Layout {
  int64_t pixel_groups() const { return CeilDiv(channels, kGroupTerms); }
  // Of one pixel's, or one token's, rounded inputs.
  int64_t pixel_words() const { return pixel_groups() * kInputGroupWords; }
  int64_t panel_words() const {
    return pixels * pixel_groups() * kWeightGroupRows * loops->panel_columns;
  }
  // Where the panel with column `n` starts.
  int64_t PanelStart(int64_t n) const {
    return pixel_groups() * kGroupTerms + n / loops->panel_columns * panel_words();
  }
  int64_t words() const { return PanelStart(RoundUp(columns, loops->panel_columns)); }
  // For Packing::layout.
  std::string name() const;

  // Rounds `rows` rows of `channels` inputs for these weights, to pixel_words() each.
  void RoundRows(Block from, int64_t rows, const Word* packed, Word* to) const {
    loops->round_rows(from, rows, channels, AsFloats(packed), to);
  }
  // For Int8Gemm::offsets, if a row's groups follow each other.
  std::vector<int64_t> PixelOffsets() const;
  // From filters [columns, channels, pixels].
  Packing MakePacking() const;

  const Int8Loops* loops;
  int64_t channels;
  int64_t pixels;
  int64_t columns;
};

// Writes packed weights. Columns that it is not given are 0.
class Int8Packer {
 public:
  // The channels' factors come from `plain`, which is [filters, channels, window].
  Int8Packer(const Int8Layout& layout, const float* plain, int64_t filters, int64_t window,
             Word* packed);

  // One filter as [window, channels]. It lasts until the next call.
  const float* Filter(int64_t filter);
  // From [pixels, channels].
  void WriteColumn(int64_t n, const float* weights) const;

 private:
  Int8Layout layout_;
  const float* plain_;
  int64_t window_;
  Word* packed_;
  std::vector<float> factors_;
  std::vector<float> filter_;
};

// Where the rounded rows of A start, in words. They are the pixels of images, line by line.
struct RowPlaces {
  int64_t operator()(int64_t row) const {
    if (line_rows == 0) return row * row_step;
    const int64_t line = row / line_rows;
    return line / image_lines * image_step + line % image_lines * line_step +
           row % line_rows * row_step;
  }

  int64_t row_step;
  // 0 if all rows are `row_step` apart.
  int64_t line_rows = 0;
  int64_t line_step = 0;
  int64_t image_lines = 0;
  int64_t image_step = 0;
};

// c = activation(A · b + bias + residual). The residual may be `c`.
struct Int8Gemm {
  // These rows and columns, on this thread. `first_column` starts a panel.
  void Run(int64_t first_row, int64_t end_row, int64_t first_column, int64_t end_column) const;
  // On the threads that are free.
  void Run(const Context& context, int64_t rows) const;

  const Simd& simd;
  const Int8Layout& layout;
  const Word* a;
  RowPlaces places;
  // Of each group of a row, from the row's start.
  std::span<const int64_t> offsets;
  // The first panel.
  const Word* b;
  float* c;
  int64_t c_stride;
  const float* bias = nullptr;
  const float* residual = nullptr;
  std::optional<UnaryKind> activation;
};

// The product of a Conv or a Linear, whose weight is its second operand and whose rounded inputs
// are its scratch.
Int8Gemm LayerInt8Gemm(const op::Epilogue& epilogue, const KernelArgs& args, const Simd& simd,
                       const Int8Layout& layout, RowPlaces places,
                       std::span<const int64_t> offsets);

// For a Linear, or a Conv that reads each pixel for one result.
CpuKernel MakeInt8Linear(const op::Epilogue& epilogue, const KernelSpec& spec, Context context);

}  // namespace layertap::cpu

#endif  // LAYERTAP_KERNELS_CPU_GEMM_INT8_GEMM_H_
