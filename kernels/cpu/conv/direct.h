// Products in f32 whose time would otherwise go to copies and to the ends of tiles: those with few
// terms or few outputs. Their panels are as wide as the outputs need, and their rows are read where
// they lie. Each element is summed in one order, whatever the number of rows.
#ifndef LAYERTAP_KERNELS_CPU_CONV_DIRECT_H_
#define LAYERTAP_KERNELS_CPU_CONV_DIRECT_H_

#include <vector>

#include "layertap/kernels/cpu/kernel.h"
#include "layertap/kernels/cpu/simd/tiles.h"

namespace layertap::cpu {

// Keeps each part of a thread's scratch aligned.
constexpr int64_t Aligned(int64_t floats) { return RoundUp(floats, kDeviceAlignment / 4); }

// Whole tiles of any width. Rows are split in such units.
inline constexpr int64_t kDirectRowUnit = 24;

// 0, stride, 2 · stride and so on.
std::vector<int64_t> EvenPlaces(int64_t count, int64_t stride);

// Whether it is a Linear, or a Conv that treats each pixel as a Linear would.
bool IsPointwise(const KernelSpec& spec);
// Of a Conv or a Linear.
const op::Epilogue& EpilogueOf(const KernelSpec& spec);

// c = activation(A · b + bias + residual), where a row of A has `runs` runs of `run` terms.
class DirectProduct {
 public:
  // The most terms that one pass adds up, so that a panel of its weights stays in the L1 cache.
  static constexpr int64_t kPassTerms = 256;
  static constexpr int64_t kGateFloats = kPassTerms * kMaxDirectVectors * 16;

  struct Panel {
    int64_t first;
    int64_t columns;
  };

  // The fields are as in DirectPass.
  struct Operands {
    const float* a;
    const int64_t* a_places;
    int64_t run_stride;
    int64_t rows;
    const float* packed;
    float* c;
    const int64_t* c_places;
    const float* bias;
    const float* residual;
    // It must fit in a tile.
    Activation activation;
    // Unless it is null, a factor for each term. The weights are multiplied by it, in kGateFloats
    // of `scratch`.
    const float* gate = nullptr;
    float* scratch = nullptr;
    // What to prefetch over all panels, if the weights need none.
    std::span<const float> ahead;
    // What to prefetch in each panel besides.
    MatrixColumns ahead_columns;
  };

  DirectProduct(int64_t runs, int64_t run, int64_t columns);

  const Tiles& tiles() const { return *tiles_; }
  int64_t terms() const { return runs_ * run_; }
  int64_t columns() const { return columns_; }
  const std::vector<Panel>& panels() const { return panels_; }
  // For Packing::layout.
  std::string name() const;
  // Those that Pack writes.
  int64_t floats() const { return terms() * RoundUp(columns_, tiles_->lanes); }
  // From [columns, terms].
  void Pack(const float* plain, float* packed) const;

  void Run(const Operands& operands) const;
  // Only one panel, whose first column is at `operands.c`.
  void RunPanel(const Operands& operands, Panel panel, int64_t vector_stride) const;

 private:
  // Whole runs, or a part of one.
  struct Pass {
    int64_t first_run;
    int64_t runs;
    int64_t first_term;
    int64_t run;
  };

  int64_t FirstTerm(const Pass& pass) const { return pass.first_run * run_ + pass.first_term; }
  // Where the weights of a panel start.
  int64_t Place(const Pass& pass, Panel panel) const;
  void RunPass(const Operands& operands, const Pass& pass, Panel panel, int64_t c_start,
               int64_t vector_stride) const;

  const Tiles* tiles_;
  int64_t runs_;
  int64_t run_;
  int64_t columns_;
  std::vector<Pass> passes_;
  std::vector<Panel> panels_;
};

// A layer for which IsPointwise holds.
class PointwiseLayer {
 public:
  // The most rows that share each reading of the weights.
  static constexpr int64_t kBlockRows = 11 * kDirectRowUnit;

  PointwiseLayer(const KernelSpec& spec, const Simd& simd);

  int64_t terms() const { return product_.terms(); }
  int64_t columns() const { return product_.columns(); }
  // Of this many rows, for Context::FreeThreads.
  int64_t Work(int64_t rows) const { return rows * terms() * columns() / 16; }
  Packing packing() const;

  // From the rows at `a` to those at `c`, which are the layer's rows from `first` on. `args` has
  // the layer's operands. `gate` and `scratch` are as for DirectProduct.
  void Run(const KernelArgs& args, int64_t first, int64_t rows, const float* a, float* c,
           const float* gate = nullptr, float* scratch = nullptr) const;

 private:
  const Simd* simd_;
  op::Epilogue epilogue_;
  DirectProduct product_;
  std::vector<int64_t> a_places_;
  std::vector<int64_t> c_places_;
};

// Any convolution, as one product for each bundle of groups. A bundle is one group, or several that
// together fill a vector, with zeros for the weights between them.
class DirectConv {
 public:
  // It takes up to `lines` lines of the result at once.
  DirectConv(const KernelSpec& spec, int64_t lines);

  const DirectProduct& product() const { return product_; }
  int64_t bundles() const { return op_.groups / bundle_; }
  int64_t scratch_floats() const { return scratch_floats_; }
  Packing packing() const;

  // The operands for some lines of an image's result, but for those that say where it goes. `args`
  // has the convolution's operands.
  DirectProduct::Operands Read(const KernelArgs& args, int64_t image, int64_t bundle,
                               int64_t first_line, int64_t lines, float* scratch) const;

 private:
  // Where the product finds the windows.
  enum class Source { kImage, kPaddedLines, kCopiedWindows };

  Source ChooseSource() const;
  void PadLines(const float* image, int64_t first_line, int64_t lines, float* to) const;
  void CopyWindows(const float* image, int64_t first_line, int64_t lines, float* to) const;

  const Simd* simd_;
  op::Conv op_;
  Shape in_;
  Shape weight_;
  Shape out_;
  // The groups and the input channels of a bundle.
  int64_t bundle_;
  int64_t channels_;
  Source source_;
  DirectProduct product_;
  int64_t run_stride_ = 0;
  int64_t scratch_floats_ = 0;
  std::vector<int64_t> a_places_;
};

// For a Conv or a Linear.
CpuKernel MakeDirect(const KernelSpec& spec, Context context);

}  // namespace layertap::cpu

#endif  // LAYERTAP_KERNELS_CPU_CONV_DIRECT_H_
