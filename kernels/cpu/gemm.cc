#include "layertap/kernels/cpu/gemm.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

namespace layertap::cpu {
namespace {

// Packed weights up to this size stay in the L2 cache beside two blocks of rows.
constexpr int64_t kCachedWeightFloats = 1 << 16;

struct Range {
  int64_t begin;
  int64_t end;
};

// Part `index` of `parts` nearly equal parts of [0, size), cut at multiples of `unit`.
Range Part(int64_t size, int64_t unit, int64_t parts, int64_t index) {
  const int64_t units = CeilDiv(size, unit);
  return {units * index / parts * unit, std::min(size, units * (index + 1) / parts * unit)};
}

// One pass over a block of rows.
struct Pass {
  // The rows of A in the form that the method reads.
  Block Prepare(ReadRows a, float* scratch) const {
    const int64_t count = rows.end - rows.begin;
    if (method == Method::kPlain) return Spread(a(rows.begin, count, k, depth, scratch), scratch);
    const int64_t half = CeilDiv(depth, 2);
    if (has_words) return a(rows.begin, count, k / 2, half, scratch);
    // A row of integers is followed by its unit.
    const int64_t stride = BlockStride(method == Method::kInt16 ? RoundUp(half, 16) + 1 : half);
    for (int64_t row = 0; row < count; row += kRowUnit) {
      const int64_t unit = std::min(kRowUnit, count - row);
      const Block from = a(rows.begin + row, unit, k, depth, scratch + kBlockFloats);
      if (method == Method::kPaired) {
        simd.pair_rows(from, unit, depth, slab,
                       scratch + row / kPairedTileRows * PairedTileFloats(depth));
      } else if (method == Method::kInt16) {
        simd.round_rows(from, unit, depth, slab, scratch + row * stride, stride);
      } else {
        simd.narrow(from, unit, depth, scratch + row * stride, stride);
      }
    }
    return {scratch, stride};
  }

  // A copy pays where the rows are far apart, and would crowd into a few sets of the cache. With
  // wide panels each row is read a quarter as often, and the copy costs more than it saves.
  Block Spread(Block block, float* scratch) const {
    if (simd.is_wide() || block.stride <= kPassDepth || block.stride == BlockStride(block.stride)) {
      return block;
    }
    simd.copy_rows(block, rows.end - rows.begin, depth, scratch, BlockStride(depth));
    return {scratch, BlockStride(depth)};
  }

  const Simd& simd;
  Range rows;
  int64_t k;
  int64_t depth;
  const float* slab;
  Method method;
  bool has_words;
};

// The passes of the block prefetch `next_rows`, or without those the next panel of weights.
void RunBlock(const Gemm& gemm, ReadRows a, Range rows, Range columns, float* scratch,
              std::span<const float> next_rows = {}) {
  const GemmFormat& format = gemm.format;
  const Simd& simd = format.simd();
  const int64_t width = simd.panel_columns;
  const int64_t row_count = rows.end - rows.begin;
  const int64_t share = std::ssize(next_rows) / CeilDiv(format.depth(), format.pass_depth()) /
                        CeilDiv(format.columns(), width);
  const float* ahead = next_rows.data();
  for (int64_t k = 0; k < format.depth(); k += format.pass_depth()) {
    const int64_t depth = std::min(format.pass_depth(), format.depth() - k);
    const bool last = k + depth == format.depth();
    const float* slab = gemm.packed_b + format.SlabStart(k);
    const Method method = format.SlabMethod(slab);
    const auto multiply = std::array{simd.multiply, simd.multiply_paired, simd.multiply_bf16,
                                     simd.multiply_int16}[static_cast<int>(method)];
    const Block block =
        Pass{simd, rows, k, depth, slab, method, gemm.a_has_words}.Prepare(a, scratch);
    const float* b = slab + format.PanelStart(depth, columns.begin / width);
    const int64_t panel_floats = format.PanelStart(depth, 1) - format.PanelStart(depth, 0);
    for (int64_t n = columns.begin; n < columns.end; n += width, b += panel_floats) {
      const int64_t at = rows.begin * gemm.c_stride + n;
      const int64_t count = std::min(width, format.columns() - n);
      multiply({.a = block.first,
                .a_stride = block.stride,
                .b = b,
                .ahead = share > 0 ? std::exchange(ahead, ahead + share) : b + panel_floats,
                .ahead_panels = share > 0 ? CeilDiv(share, panel_floats) : 1,
                .c = gemm.c + at,
                .c_stride = gemm.c_stride,
                .rows = row_count,
                .columns = count,
                .depth = IsInWords(method) ? CeilDiv(depth, 2) : depth,
                .accumulate = k > 0,
                .bias = last && gemm.bias != nullptr ? gemm.bias + n : nullptr,
                .residual = last && gemm.residual != nullptr ? gemm.residual + at : nullptr,
                .relu = last && gemm.activation == UnaryKind::kRelu});
      if (last && gemm.activation && gemm.activation != UnaryKind::kRelu) {
        simd.unary(*gemm.activation, gemm.c + at, gemm.c + at, count, row_count, gemm.c_stride);
      }
    }
  }
}

}  // namespace

void Gemm::Run(ReadRows a, float* scratch) const {
  const int64_t blocks = CeilDiv(rows, BlockRows(format.method()));
  // After the first block, small weights are cached, so prefetching the rows helps more.
  const bool fetch_rows =
      dense_a != nullptr && format.simd().is_wide() && format.floats() <= kCachedWeightFloats;
  for (int64_t block = 0; block < blocks; ++block) {
    std::span<const float> next_rows;
    if (fetch_rows && block > 0 && block + 1 < blocks) {
      const Range next = Part(rows, kRowUnit, blocks, block + 1);
      next_rows = {dense_a + next.begin * format.depth(), dense_a + next.end * format.depth()};
    }
    RunBlock(*this, a, Part(rows, kRowUnit, blocks, block), {0, format.columns()}, scratch,
             next_rows);
  }
}

void Gemm::Run(const Context& context, ReadRows a, float* scratch) const {
  const int64_t columns = format.columns();
  const int64_t width = context.simd.panel_columns;
  const int64_t threads = context.FreeThreads(format.Work(rows));
  if (threads == 1) return Run(a, scratch);
  // Splitting the rows makes each thread read all of b, and splitting the columns all of A.
  int64_t row_parts = CeilDiv(rows, BlockRows(format.method()));
  if (rows > columns) row_parts = std::min(RoundUp(row_parts, threads), CeilDiv(rows, kRowUnit));
  const int64_t column_parts = rows > columns ? 1 : std::min(threads, CeilDiv(columns, width));
  context.ForEach(row_parts * column_parts, [&](int64_t task, int thread) {
    RunBlock(*this, a, Part(rows, kRowUnit, row_parts, task / column_parts),
             Part(columns, width, column_parts, task % column_parts),
             scratch + thread * kGemmScratchFloats);
  });
}

Gemm LayerGemm(const op::Epilogue& epilogue, const KernelArgs& args, const GemmFormat& format,
               int64_t rows) {
  Gemm gemm{format, rows, In(args, 1), Out(args), format.columns()};
  gemm.bias = Bias(epilogue, args);
  gemm.residual = Residual(epilogue, args);
  if (epilogue.activation) gemm.activation = ToSimd(*epilogue.activation);
  return gemm;
}

}  // namespace layertap::cpu
