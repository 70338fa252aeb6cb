#include "layertap/kernels/cpu/gemm/strassen.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace layertap::cpu {
namespace {

// A strip's seven panels of weights then stay in the L2 cache.
constexpr int64_t kMostHalf = kPassDepth;
// So many tiles share each sum of weights. Their own sums come from the L3 cache, in order.
constexpr int64_t kBlockTiles = 34;
// For the rows of one tile, if they are not read in place.
constexpr int64_t kRowsFloats = RoundUp(2 * kTileRows * BlockStride(2 * kMostHalf), kAlignedWords);

// The power of two at or below a magnitude, kept far from the subnormal numbers, which are slow.
float FactorFor(float largest) {
  if (!std::isfinite(largest)) return 1;
  return largest == 0 ? 0 : std::ldexp(1.0F, std::clamp(std::ilogb(largest), -40, 40));
}

float Inverse(float factor) { return factor > 0 ? 1 / factor : 1; }

// The rows of up to kTileRows pairs.
struct TileRows {
  int64_t first = 0;
  int64_t count = 0;
  int64_t pairs = 0;
  std::array<int64_t, 2 * kTileRows> places{};
  std::array<float, 2 * kTileRows> factors{};
};

}  // namespace

StrassenLayer::StrassenLayer(const KernelSpec& spec, const op::Epilogue& epilogue,
                             const Context& context)
    : context_(context),
      loops_(&BestStrassenLoops()),
      epilogue_(epilogue),
      depth_(ElementCount(spec.operands[1].shape) / spec.operands[1].shape[0]),
      columns_(spec.operands[1].shape[0]),
      positions_(spec.result.row_stride / columns_),
      pairs_(ElementCount(spec.result.shape) / spec.result.row_stride * CeilDiv(positions_, 2)),
      passes_(CeilDiv(depth_, 2 * kMostHalf)),
      half_(RoundUp(CeilDiv(depth_, 2 * passes_), 16)),
      strips_(CeilDiv(columns_, strip_columns())) {}

Packing StrassenLayer::packing() const {
  return {absl::StrCat("strassen/", context_.simd.panel_columns), WeightsStart(passes_, 0) * 4,
          [layer = *this](const float* plain, std::byte* packed) {
            return layer.Pack(plain, reinterpret_cast<float*>(packed));
          }};
}

int64_t StrassenLayer::own_floats() const {
  const int64_t tiles = std::min(kBlockTiles, CeilDiv(pairs_, kTileRows));
  return RoundUp(kRowsFloats + kStrassenWeightSums * panel_floats() + tiles * tile_floats(),
                 kAlignedWords);
}

int64_t StrassenLayer::WeightsStart(int64_t pass, int64_t strip) const {
  return ColumnFactorsStart() + strips_ * strip_columns() +
         (pass * strips_ + strip) * 4 * panel_floats();
}

void StrassenLayer::FindFactors(const float* plain, float* of_terms, float* of_columns) const {
  for (int64_t n = 0; n < columns_; ++n, plain += depth_) {
    of_columns[n] = FactorFor(loops_->largest(plain, depth_));
    loops_->raise(plain, Inverse(of_columns[n]), depth_, of_terms);
  }
  std::transform(of_terms, of_terms + depth_, of_terms, FactorFor);
}

absl::Status StrassenLayer::Pack(const float* plain, float* packed) const {
  const int64_t width = context_.simd.panel_columns;
  float* const of_columns = packed + ColumnFactorsStart();
  std::fill_n(packed, WeightsStart(0, 0), 0.0F);
  FindFactors(plain, packed, of_columns);
  LAYERTAP_ASSIGN_OR_RETURN(const Buffer buffer, AllocateHost((1 + width) * depth_ * 4));
  auto* const inverses = reinterpret_cast<float*>(buffer.get());
  float* const divided = inverses + depth_;
  std::transform(packed, packed + depth_, inverses, Inverse);
  for (int64_t panel = 0; panel < 2 * strips_; ++panel) {
    const int64_t first = std::min(panel * width, columns_);
    const int64_t count = std::min(width, columns_ - first);
    loops_->divide(plain + first * depth_, count, depth_, of_columns + first, inverses, divided);
    for (int64_t part = 0; part < 2 * passes_; ++part) {
      const int64_t k = std::min(part * half_, depth_);
      const int64_t terms = std::min(half_, depth_ - k);
      float* to =
          packed + WeightsStart(part / 2, panel / 2) + (part % 2 * 2 + panel % 2) * panel_floats();
      context_.simd.f32.pack_panel(divided + k, 1, depth_, terms, count, AsWords(to));
      std::fill(to + terms * width, to + panel_floats(), 0.0F);
    }
  }
  return absl::OkStatus();
}

void StrassenLayer::RunBlock(const KernelArgs& args, ReadRows a, Range pairs, Range strips,
                             float* scratch) const {
  const int64_t tiles = CeilDiv(pairs.end - pairs.begin, kTileRows);
  const int64_t in_image = CeilDiv(positions_, 2);
  // The tiles are nearly equal, because one of very few rows would wait for its own sums.
  std::array<TileRows, kBlockTiles> rows_of;
  for (int64_t t = 0, pair = pairs.begin; t < tiles; ++t) {
    TileRows& rows = rows_of[t];
    rows.pairs = CeilDiv(pairs.end - pair, tiles - t);
    rows.first = pair / in_image * positions_ + pair % in_image * 2;
    rows.places.fill(-1);
    for (int64_t i = 0; i < rows.pairs; ++i, ++pair) {
      rows.places[2 * i] = (rows.first + rows.count++) * columns_;
      if (pair % in_image * 2 + 1 < positions_) {
        rows.places[2 * i + 1] = (rows.first + rows.count++) * columns_;
      }
    }
  }

  const float* const packed = In(args, 1);
  const float* const bias = Bias(epilogue_, args);
  float* const weight_sums = scratch + kRowsFloats;
  float* const row_sums = weight_sums + kStrassenWeightSums * panel_floats();
  const int64_t share = CeilDiv(4 * panel_floats(), tiles);
  for (int64_t pass = 0, k = 0; k < depth_; ++pass, k += 2 * half_) {
    const int64_t terms = std::min(2 * half_, depth_ - k);
    for (int64_t t = 0; t < tiles; ++t) {
      TileRows& rows = rows_of[t];
      Block block = a(rows.first, rows.count, k, terms, AsWords(scratch));
      // The loops compute at least so many pairs.
      for (int64_t i = 0; i < std::max(rows.pairs, kTileRows - 1); ++i) {
        const int64_t count = i >= rows.pairs ? 0 : rows.places[2 * i + 1] < 0 ? 1 : 2;
        loops_->sum_rows({.first = AsFloats(block.first),
                          .stride = block.stride,
                          .rows = count,
                          .count = terms,
                          .factors = packed + k,
                          .half = half_,
                          .tile = row_sums + t * tile_floats(),
                          .number = i,
                          .row_factors = &rows.factors[2 * i]});
        block.first += count * block.stride;
      }
    }
    // The residual comes first, so that the result may take its place.
    const float* addend = k == 0 ? Residual(epilogue_, args) : Out(args);
    const bool activates = k + terms == depth_ && epilogue_.activation;
    const bool relu = activates && epilogue_.activation == UnaryKind::kRelu;
    for (int64_t strip = strips.begin; strip < strips.end; ++strip) {
      const int64_t n = strip * strip_columns();
      const float* weights = packed + WeightsStart(pass, strip);
      const float* ahead = packed + (strip + 1 < strips.end ? WeightsStart(pass, strip + 1)
                                                            : WeightsStart(pass + 1, strips.begin));
      loops_->sum_weights(weights, panel_floats(), weight_sums);
      for (int64_t t = 0; t < tiles; ++t) {
        const TileRows& rows = rows_of[t];
        const int64_t columns = std::min(strip_columns(), columns_ - n);
        loops_->multiply({.row_sums = row_sums + t * tile_floats(),
                          .weight_sums = weight_sums,
                          .weights = weights,
                          .half = half_,
                          .ahead = ahead + t * share,
                          .ahead_floats = share,
                          .places = rows.places.data(),
                          .pairs = rows.pairs,
                          .columns = columns,
                          .c = Out(args) + n,
                          .factors = packed + ColumnFactorsStart() + n,
                          .row_factors = rows.factors.data(),
                          .bias = k == 0 && bias != nullptr ? bias + n : nullptr,
                          .addend = addend != nullptr ? addend + n : nullptr,
                          .relu = relu});
        if (!activates || relu) continue;
        float* c = Out(args) + rows.places[0] + n;
        context_.simd.unary(*epilogue_.activation, c, c, columns, rows.count, columns_);
      }
    }
  }
}

void StrassenLayer::Run(const KernelArgs& args, ReadRows a) const {
  const int64_t threads = context_.FreeThreads(pairs_ * depth_ * columns_ / 8);
  const int64_t tiles = CeilDiv(pairs_, kTileRows);
  // Splitting the rows makes each thread sum all weights, and splitting the columns all rows.
  const bool by_rows = 2 * pairs_ > columns_;
  int64_t blocks = CeilDiv(tiles, kBlockTiles);
  if (by_rows) blocks = std::min(RoundUp(blocks, threads), tiles);
  const int64_t parts = by_rows ? 1 : std::min(threads, strips_);
  const auto run = [&](int64_t task, int thread) {
    const int64_t block = task / parts;
    const int64_t part = task % parts;
    RunBlock(args, a,
             {tiles * block / blocks * kTileRows,
              std::min(pairs_, tiles * (block + 1) / blocks * kTileRows)},
             {strips_ * part / parts, strips_ * (part + 1) / parts},
             AsFloats(Scratch(args)) + thread * own_floats());
  };
  context_.ForEach(blocks * parts, run);
}

}  // namespace layertap::cpu
