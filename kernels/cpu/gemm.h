// The matrix product under Linear, MatMul, Attention and dense convolutions.
//
// Each element is summed in one order, whatever the number of rows and however the work is split.
#ifndef LAYERTAP_KERNELS_CPU_GEMM_H_
#define LAYERTAP_KERNELS_CPU_GEMM_H_

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "layertap/kernels/cpu/kernel.h"

namespace layertap::cpu {

// The rows that one block takes: with kPassDepth columns, they stay in the L2 cache.
inline constexpr int64_t kBlockRows = 44 * kTileRows;

// The floats that PackColumns writes. Their start must be aligned to 64 bytes.
int64_t PackedFloats(const Simd& simd, int64_t depth, int64_t columns);
// Arranges the matrix whose element (k, n) is b[k * depth_stride + n * column_stride] in the order
// in which the product reads it.
void PackColumns(const Simd& simd, const float* b, int64_t depth_stride, int64_t column_stride,
                 int64_t depth, int64_t columns, float* packed);

// Part of A, as rows that lie `stride` floats apart.
struct Block {
  const float* first;
  int64_t stride;
};

// The stride of a block in scratch. An odd number of cache lines spreads its rows over the cache.
constexpr int64_t BlockStride(int64_t count) { return (CeilDiv(count, 16) | 1) * 16; }

// Gives columns [k, k + count) of `rows` rows of A, starting at `row`. It may use `scratch`.
using ReadRows =
    absl::FunctionRef<Block(int64_t row, int64_t rows, int64_t k, int64_t count, float* scratch)>;

// A ReadRows for a plain matrix.
struct PlainRows {
  Block operator()(int64_t row, int64_t rows, int64_t k, int64_t count, float* scratch) const;

  const float* a;
  int64_t stride;
};

// For each thread.
inline constexpr int64_t kGemmScratchFloats = kBlockRows * BlockStride(kPassDepth);

// c = activation(A · b + bias + residual)
struct Gemm {
  // On this thread, with kGemmScratchFloats of scratch.
  void Run(const Simd& simd, ReadRows a, float* scratch) const;
  // On the threads that are free, with that much scratch for each.
  void Run(const Context& context, ReadRows a, float* scratch) const;

  int64_t rows;
  int64_t depth;
  int64_t columns;
  const float* packed_b;
  float* c;
  int64_t c_stride;
  const float* bias = nullptr;
  const float* residual = nullptr;
  std::optional<UnaryKind> activation;
};

// The product of a Conv or a Linear, whose weight is its second operand.
Gemm LayerGemm(const op::Epilogue& epilogue, const KernelArgs& args, int64_t rows, int64_t depth,
               int64_t columns);

}  // namespace layertap::cpu

#endif  // LAYERTAP_KERNELS_CPU_GEMM_H_
