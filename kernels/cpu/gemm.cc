#include "layertap/kernels/cpu/gemm.h"

#include <algorithm>
#include <cstring>

namespace layertap::cpu {
namespace {

struct Range {
  int64_t begin;
  int64_t end;
};

// Part `index` of `parts` nearly equal parts of [0, size), cut at multiples of `unit`.
Range Part(int64_t size, int64_t unit, int64_t parts, int64_t index) {
  const int64_t units = CeilDiv(size, unit);
  return {units * index / parts * unit, std::min(size, units * (index + 1) / parts * unit)};
}

// The packed matrix holds one slab for each pass, and in a slab one panel after another.
void RunBlock(const Gemm& gemm, const Simd& simd, ReadRows a, Range rows, Range columns,
              float* scratch) {
  const int64_t width = simd.panel_columns;
  const int64_t padded_columns = RoundUp(gemm.columns, width);
  const int64_t row_count = rows.end - rows.begin;
  for (int64_t k = 0; k < gemm.depth; k += kPassDepth) {
    const int64_t depth = std::min(kPassDepth, gemm.depth - k);
    const bool last = k + depth == gemm.depth;
    const bool relu = last && gemm.activation == UnaryKind::kRelu;
    const Block block = a(rows.begin, row_count, k, depth, scratch);
    for (int64_t n = columns.begin; n < columns.end; n += width) {
      const float* b = gemm.packed_b + k * padded_columns + n * depth;
      const int64_t at = rows.begin * gemm.c_stride + n;
      const int64_t count = std::min(width, gemm.columns - n);
      simd.multiply({.a = block.first,
                     .a_stride = block.stride,
                     .b = b,
                     .next_b = b + depth * width,
                     .c = gemm.c + at,
                     .c_stride = gemm.c_stride,
                     .rows = row_count,
                     .columns = count,
                     .depth = depth,
                     .accumulate = k > 0,
                     .bias = last && gemm.bias != nullptr ? gemm.bias + n : nullptr,
                     .residual = last && gemm.residual != nullptr ? gemm.residual + at : nullptr,
                     .relu = relu});
    }
  }
  if (gemm.activation && gemm.activation != UnaryKind::kRelu) {
    float* c = gemm.c + rows.begin * gemm.c_stride + columns.begin;
    simd.unary(*gemm.activation, c, c, columns.end - columns.begin, row_count, gemm.c_stride);
  }
}

}  // namespace

int64_t PackedFloats(const Simd& simd, int64_t depth, int64_t columns) {
  return depth * RoundUp(columns, simd.panel_columns);
}

void PackColumns(const Simd& simd, const float* b, int64_t depth_stride, int64_t column_stride,
                 int64_t depth, int64_t columns, float* packed) {
  const int64_t width = simd.panel_columns;
  for (int64_t first = 0; first < depth; first += kPassDepth) {
    const int64_t end = std::min(first + kPassDepth, depth);
    for (int64_t n = 0; n < columns; n += width) {
      const int64_t count = std::min(width, columns - n);
      for (int64_t k = first; k < end; ++k, packed += width) {
        const float* from = b + k * depth_stride + n * column_stride;
        if (column_stride == 1) {
          std::copy_n(from, count, packed);
        } else {
          for (int64_t i = 0; i < count; ++i) packed[i] = from[i * column_stride];
        }
        if (count < width) std::fill(packed + count, packed + width, 0.0F);
      }
    }
  }
}

Block PlainRows::operator()(int64_t row, int64_t rows, int64_t k, int64_t count,
                            float* scratch) const {
  const float* first = a + row * stride + k;
  // A copy pays where the rows are far apart, and would crowd into a few sets of the cache.
  if (stride <= kPassDepth || stride == BlockStride(stride)) return {first, stride};
  for (int64_t i = 0; i < rows; ++i) {
    std::memcpy(scratch + i * BlockStride(count), first + i * stride, count * sizeof(float));
  }
  return {scratch, BlockStride(count)};
}

void Gemm::Run(const Simd& simd, ReadRows a, float* scratch) const {
  const int64_t blocks = CeilDiv(rows, kBlockRows);
  for (int64_t block = 0; block < blocks; ++block) {
    RunBlock(*this, simd, a, Part(rows, kTileRows, blocks, block), {0, columns}, scratch);
  }
}

void Gemm::Run(const Context& context, ReadRows a, float* scratch) const {
  const Simd& simd = context.simd;
  const int64_t threads = context.FreeThreads(rows * depth * columns / 16);
  if (threads == 1) return Run(simd, a, scratch);
  // Splitting the rows makes each thread read all of b, and splitting the columns all of A.
  int64_t row_parts = CeilDiv(rows, kBlockRows);
  if (rows > columns) row_parts = std::min(RoundUp(row_parts, threads), CeilDiv(rows, kTileRows));
  const int64_t column_parts =
      rows > columns ? 1 : std::min(threads, CeilDiv(columns, simd.panel_columns));
  context.ForEach(row_parts * column_parts, [&](int64_t task, int thread) {
    RunBlock(*this, simd, a, Part(rows, kTileRows, row_parts, task / column_parts),
             Part(columns, simd.panel_columns, column_parts, task % column_parts),
             scratch + thread * kGemmScratchFloats);
  });
}

Gemm LayerGemm(const op::Epilogue& epilogue, const KernelArgs& args, int64_t rows, int64_t depth,
               int64_t columns) {
  const size_t count = args.operands.size();
  Gemm gemm{rows, depth, columns, In(args, 1), Out(args), columns};
  if (epilogue.HasBias(count)) gemm.bias = In(args, 2);
  if (epilogue.residual) gemm.residual = In(args, count - 1);
  if (epilogue.activation) gemm.activation = ToSimd(*epilogue.activation);
  return gemm;
}

}  // namespace layertap::cpu
