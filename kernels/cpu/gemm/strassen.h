// A layer's product in f32 with one level of Strassen's algorithm, which saves an eighth of the
// multiplications. The sums of weights are formed as they are read, so they take no more memory.
//
// The algorithm mixes the rounding errors of two rows, two terms and two columns. The rows are
// neighbouring positions of one image, so an image's bytes depend on that image alone. Rows, terms
// and columns are first scaled by powers of two to a like size, so that none swamps its partner.
#ifndef LAYERTAP_KERNELS_CPU_GEMM_STRASSEN_H_
#define LAYERTAP_KERNELS_CPU_GEMM_STRASSEN_H_

#include "layertap/kernels/cpu/gemm/gemm.h"
#include "layertap/kernels/cpu/simd/strassen.h"

namespace layertap::cpu {

class StrassenLayer {
 public:
  // For a Conv or a Linear.
  StrassenLayer(const KernelSpec& spec, const op::Epilogue& epilogue, const Context& context);

  // From [columns, depth].
  Packing packing() const;
  int64_t scratch_words() const { return context_.max_threads() * own_floats(); }
  // `args` has the layer's operands. The result may take the place of the residual.
  void Run(const KernelArgs& args, ReadRows a) const;

 private:
  struct Range {
    int64_t begin;
    int64_t end;
  };

  int64_t panel_floats() const { return half_ * context_.simd.panel_columns; }
  int64_t strip_columns() const { return 2 * context_.simd.panel_columns; }
  int64_t tile_floats() const { return kStrassenProducts * kTileRows * half_; }
  int64_t own_floats() const;
  // The factors of the terms come first, then those of the columns, and then four panels for each
  // pass and strip.
  int64_t ColumnFactorsStart() const { return passes_ * 2 * half_; }
  int64_t WeightsStart(int64_t pass, int64_t strip) const;

  void FindFactors(const float* plain, float* of_terms, float* of_columns) const;
  absl::Status Pack(const float* plain, float* packed) const;
  void RunBlock(const KernelArgs& args, ReadRows a, Range pairs, Range strips,
                float* scratch) const;

  Context context_;
  const StrassenLoops* loops_;
  op::Epilogue epilogue_;
  int64_t depth_;
  int64_t columns_;
  // The rows of one image. If they are odd, the last is paired with zeros.
  int64_t positions_;
  int64_t pairs_;
  // A pass has twice `half_` terms, and a strip two panels of columns.
  int64_t passes_;
  int64_t half_;
  int64_t strips_;
};

}  // namespace layertap::cpu

#endif  // LAYERTAP_KERNELS_CPU_GEMM_STRASSEN_H_
