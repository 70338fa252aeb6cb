#include "layertap/kernels/cpu/gemm/gemm.h"

#include <algorithm>
#include <span>
#include <utility>

namespace layertap::cpu {
namespace {

// Packed weights up to this size stay in the L2 cache beside two blocks of rows.
constexpr int64_t kCachedWeightWords = 1 << 16;

struct Range {
  int64_t begin;
  int64_t end;
};

// Part `index` of `parts` nearly equal parts of [0, size), cut at multiples of `unit`.
Range Part(int64_t size, int64_t unit, int64_t parts, int64_t index) {
  const int64_t units = CeilDiv(size, unit);
  return {units * index / parts * unit, std::min(size, units * (index + 1) / parts * unit)};
}

// Of the rows of a block in scratch. In a scaled format, each is followed by one more word.
int64_t RowStride(const NumberFormat& format, int64_t depth) {
  return BlockStride(RoundUp(format.Words(depth), 16) + (format.is_scaled() ? 1 : 0));
}

// As many as the format asks for, if they fit in scratch.
int64_t BlockRows(const NumberFormat& format) {
  const int64_t fitting = kBlockWords / RowStride(format, format.pass_depth);
  return std::min(format.block_rows, fitting) / kRowUnit * kRowUnit;
}

// One pass over a block of rows.
struct Pass {
  // The rows of A in the slab's format.
  Block Prepare(ReadRows a, Word* scratch) const {
    const int64_t count = rows.end - rows.begin;
    if (format.convert_rows == nullptr)
      return Spread(a(rows.begin, count, k, depth, scratch), scratch);
    if (a_is_converted) return a(rows.begin, count, format.Words(k), format.Words(depth), scratch);
    const int64_t stride = RowStride(format, depth);
    for (int64_t row = 0; row < count; row += kRowUnit) {
      const int64_t unit = std::min(kRowUnit, count - row);
      const Block from = a(rows.begin + row, unit, k, depth, scratch + kBlockWords);
      format.convert_rows(from, unit, depth, slab, scratch + row * stride, stride);
    }
    return {scratch, stride};
  }

  // A copy pays where the rows are far apart, and would crowd into a few sets of the cache. With
  // wide panels each row is read a quarter as often, and the copy costs more than it saves.
  Block Spread(Block block, Word* scratch) const {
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
  const Word* slab;
  const NumberFormat& format;
  bool a_is_converted;
};

// The passes of the block prefetch `next_rows`, or without those the next panel of weights.
void RunBlock(const Gemm& gemm, ReadRows a, Range rows, Range columns, Word* scratch,
              std::span<const float> next_rows = {}) {
  const GemmLayout& layout = gemm.layout;
  const Simd& simd = layout.simd();
  const int64_t width = simd.panel_columns;
  const int64_t row_count = rows.end - rows.begin;
  const int64_t share = std::ssize(next_rows) / CeilDiv(layout.depth(), layout.pass_depth()) /
                        CeilDiv(layout.columns(), width);
  const Word* ahead = AsWords(next_rows.data());
  for (int64_t k = 0; k < layout.depth(); k += layout.pass_depth()) {
    const int64_t depth = std::min(layout.pass_depth(), layout.depth() - k);
    const bool last = k + depth == layout.depth();
    const Word* slab = gemm.packed_b + layout.SlabStart(k);
    const NumberFormat& format = layout.SlabFormat(slab);
    const Block block =
        Pass{simd, rows, k, depth, slab, format, gemm.a_is_converted}.Prepare(a, scratch);
    const Word* b = slab + layout.PanelStart(depth, columns.begin / width);
    const int64_t panel_words = layout.PanelStart(depth, 1) - layout.PanelStart(depth, 0);
    for (int64_t n = columns.begin; n < columns.end; n += width, b += panel_words) {
      const int64_t at = rows.begin * gemm.c_stride + n;
      const int64_t count = std::min(width, layout.columns() - n);
      format.multiply({.a = block.first,
                       .a_stride = block.stride,
                       .b = b,
                       .ahead = share > 0 ? std::exchange(ahead, ahead + share) : b + panel_words,
                       .ahead_panels = share > 0 ? CeilDiv(share, panel_words) : 1,
                       .c = gemm.c + at,
                       .c_stride = gemm.c_stride,
                       .rows = row_count,
                       .columns = count,
                       .depth = format.Words(depth),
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

void Gemm::Run(ReadRows a, Word* scratch) const {
  const int64_t blocks = CeilDiv(rows, BlockRows(layout.format()));
  // After the first block, small weights are cached, so prefetching the rows helps more.
  const bool fetch_rows =
      dense_a != nullptr && layout.simd().is_wide() && layout.words() <= kCachedWeightWords;
  for (int64_t block = 0; block < blocks; ++block) {
    std::span<const float> next_rows;
    if (fetch_rows && block > 0 && block + 1 < blocks) {
      const Range next = Part(rows, kRowUnit, blocks, block + 1);
      next_rows = {dense_a + next.begin * layout.depth(), dense_a + next.end * layout.depth()};
    }
    RunBlock(*this, a, Part(rows, kRowUnit, blocks, block), {0, layout.columns()}, scratch,
             next_rows);
  }
}

void Gemm::Run(const Context& context, ReadRows a, Word* scratch) const {
  const int64_t columns = layout.columns();
  const int64_t width = context.simd.panel_columns;
  const int64_t threads = context.FreeThreads(layout.Work(rows));
  if (threads == 1) return Run(a, scratch);
  // Splitting the rows makes each thread read all of b, and splitting the columns all of A.
  int64_t row_parts = CeilDiv(rows, BlockRows(layout.format()));
  if (rows > columns) row_parts = std::min(RoundUp(row_parts, threads), CeilDiv(rows, kRowUnit));
  const int64_t column_parts = rows > columns ? 1 : std::min(threads, CeilDiv(columns, width));
  context.ForEach(row_parts * column_parts, [&](int64_t task, int thread) {
    RunBlock(*this, a, Part(rows, kRowUnit, row_parts, task / column_parts),
             Part(columns, width, column_parts, task % column_parts),
             scratch + thread * kGemmScratchWords);
  });
}

Gemm LayerGemm(const op::Epilogue& epilogue, const KernelArgs& args, const GemmLayout& layout,
               int64_t rows) {
  Gemm gemm{layout, rows, PackedWeight(args), Out(args), layout.columns()};
  gemm.bias = Bias(epilogue, args);
  gemm.residual = Residual(epilogue, args);
  gemm.activation = epilogue.activation;
  return gemm;
}

}  // namespace layertap::cpu
