// The matrix product under Linear, MatMul, Attention and dense convolutions.
//
// Each element is summed in one order, whatever the number of rows and however the work is split.
#ifndef LAYERTAP_KERNELS_CPU_GEMM_GEMM_H_
#define LAYERTAP_KERNELS_CPU_GEMM_GEMM_H_

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "layertap/kernels/cpu/gemm/layout.h"
#include "layertap/kernels/cpu/kernel.h"

namespace layertap::cpu {

// Whole tiles. Rows are split, and read for conversion, in such units.
inline constexpr int64_t kRowUnit = 12;

// The stride of a block in scratch. An odd number of cache lines spreads its rows over the cache.
constexpr int64_t BlockStride(int64_t count) { return (CeilDiv(count, 16) | 1) * 16; }

// Gives words [k, k + count) of `rows` rows of A, starting at `row`: where they lie, or else in
// `scratch`, BlockStride(count) apart.
using ReadRows =
    absl::FunctionRef<Block(int64_t row, int64_t rows, int64_t k, int64_t count, Word* scratch)>;

// A ReadRows for a plain matrix.
struct PlainRows {
  Block operator()(int64_t row, int64_t /*rows*/, int64_t k, int64_t /*count*/,
                   Word* /*scratch*/) const {
    return {a + row * stride + k, stride};
  }

  const Word* a;
  int64_t stride;
};

// Keeps each part of a thread's scratch aligned.
inline constexpr int64_t kAlignedWords = kDeviceAlignment / sizeof(Word);

// For each thread: a block, and one unit of rows on its way there.
inline constexpr int64_t kBlockWords = 22 * kRowUnit * BlockStride(kPassDepth);
inline constexpr int64_t kGemmScratchWords = kBlockWords + kRowUnit * BlockStride(kMaxPassDepth);

// c = activation(A · b + bias + residual)
struct Gemm {
  // On this thread, with kGemmScratchWords of scratch.
  void Run(ReadRows a, Word* scratch) const;
  // On the threads that are free, with that much scratch for each.
  void Run(const Context& context, ReadRows a, Word* scratch) const;

  const GemmLayout& layout;
  int64_t rows;
  const Word* packed_b;
  float* c;
  int64_t c_stride;
  const float* bias = nullptr;
  const float* residual = nullptr;
  std::optional<UnaryKind> activation;
  // A itself, if it is a dense matrix. This serves only to prefetch it.
  const float* dense_a = nullptr;
  // Whether A comes in the format of b, which must then not be scaled. Otherwise it comes in f32.
  bool a_is_converted = false;
};

// Whether the kernel of a layer with this layout reads each element of its residual before it first
// writes that element of the result.
inline bool ReadsResidualFirst(const GemmLayout& layout) {
  return layout.depth() <= layout.pass_depth();
}

// The product of a Conv or a Linear, whose weight is its second operand.
Gemm LayerGemm(const op::Epilogue& epilogue, const KernelArgs& args, const GemmLayout& layout,
               int64_t rows);

}  // namespace layertap::cpu

#endif  // LAYERTAP_KERNELS_CPU_GEMM_GEMM_H_
