// The matrix product under Linear, MatMul, Attention and dense convolutions.
//
// Each element is summed in one order, whatever the number of rows and however the work is split.
#ifndef LAYERTAP_KERNELS_CPU_GEMM_H_
#define LAYERTAP_KERNELS_CPU_GEMM_H_

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "layertap/kernels/cpu/gemm_format.h"
#include "layertap/kernels/cpu/kernel.h"

namespace layertap::cpu {

// Whole tiles of every method. Rows are split, and read for conversion, in such units.
inline constexpr int64_t kRowUnit = 12;
// The rows that one block takes: with the columns of one pass, they stay in the L2 cache.
constexpr int64_t BlockRows(Method method) { return (IsInWords(method) ? 11 : 22) * kRowUnit; }

// The stride of a block in scratch. An odd number of cache lines spreads its rows over the cache.
constexpr int64_t BlockStride(int64_t count) { return (CeilDiv(count, 16) | 1) * 16; }

// Gives columns [k, k + count) of `rows` rows of A, starting at `row`: where they lie, or else in
// `scratch`, BlockStride(count) apart.
using ReadRows =
    absl::FunctionRef<Block(int64_t row, int64_t rows, int64_t k, int64_t count, float* scratch)>;

// A ReadRows for a plain matrix.
struct PlainRows {
  Block operator()(int64_t row, int64_t /*rows*/, int64_t k, int64_t /*count*/,
                   float* /*scratch*/) const {
    return {a + row * stride + k, stride};
  }

  const float* a;
  int64_t stride;
};

// For each thread: a block, and one unit of rows on its way there.
inline constexpr int64_t kBlockFloats = BlockRows(Method::kPlain) * BlockStride(kPassDepth);
static_assert(BlockRows(Method::kBF16) * BlockStride(kBF16PassDepth / 2) <= kBlockFloats);
inline constexpr int64_t kGemmScratchFloats = kBlockFloats + kRowUnit * BlockStride(kBF16PassDepth);

// c = activation(A · b + bias + residual)
struct Gemm {
  // On this thread, with kGemmScratchFloats of scratch.
  void Run(ReadRows a, float* scratch) const;
  // On the threads that are free, with that much scratch for each.
  void Run(const Context& context, ReadRows a, float* scratch) const;

  const GemmFormat& format;
  int64_t rows;
  const float* packed_b;
  float* c;
  int64_t c_stride;
  const float* bias = nullptr;
  const float* residual = nullptr;
  std::optional<UnaryKind> activation;
  // A itself, if it is a dense matrix. This serves only to prefetch it.
  const float* dense_a = nullptr;
  // In bf16: whether A comes rounded, so that a ReadRows counts words.
  bool a_has_words = false;
};

// Whether the kernel of a layer with this format reads each element of its residual before it first
// writes that element of the result.
inline bool ReadsResidualFirst(const GemmFormat& format) {
  return format.depth() <= format.pass_depth();
}

// The product of a Conv or a Linear, whose weight is its second operand.
Gemm LayerGemm(const op::Epilogue& epilogue, const KernelArgs& args, const GemmFormat& format,
               int64_t rows);

}  // namespace layertap::cpu

#endif  // LAYERTAP_KERNELS_CPU_GEMM_H_
