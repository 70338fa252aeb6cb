#include "layertap/kernels/cpu/gemm/int8_gemm.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

namespace layertap::cpu {
namespace {

// All rows pass over this many weights, which stay in the L2 cache while the next are fetched.
constexpr int64_t kChunkWords = 1 << 15;

// A bit for each number of a group, whose sign it turns before the rotation. Without that, a group
// of like numbers would become one large number. The bits are those of π's fraction.
constexpr uint64_t kSigns = 0x243F6A8885A308D3;

// What each input channel is multiplied by, and its weights divided by. The error is least if both
// are then of one size. The inputs' sizes are unknown, so this takes them as equal, and meets them
// half way.
std::vector<float> Balance(const float* plain, int64_t filters, int64_t channels, int64_t window) {
  constexpr float kLeastShare = 1e-4F;
  std::vector<float> squares(channels * window);
  for (int64_t n = 0; n < filters; ++n, plain += squares.size()) {
    for (size_t i = 0; i < squares.size(); ++i) squares[i] += plain[i] * plain[i];
  }
  std::vector<float> sizes(channels);
  for (int64_t c = 0; c < channels; ++c) {
    sizes[c] = std::sqrt(std::accumulate(&squares[c * window], &squares[c * window] + window, 0.F));
  }
  const float mean = std::accumulate(sizes.begin(), sizes.end(), 0.F) / channels;
  for (float& size : sizes) {
    size = std::isnormal(mean) ? std::sqrt(std::max(size / mean, kLeastShare)) : 1;
  }
  return sizes;
}

}  // namespace

std::string Int8Layout::name() const {
  return absl::StrCat(loops->name, "/", loops->panel_columns);
}

std::vector<int64_t> Int8Layout::PixelOffsets() const {
  std::vector<int64_t> offsets(pixel_groups());
  for (int64_t g = 0; g < pixel_groups(); ++g) offsets[g] = g * kInputGroupWords;
  return offsets;
}

Packing Int8Layout::MakePacking() const {
  return {name(), words() * 4, [layout = *this](const float* plain, std::byte* packed) {
            Int8Packer packer(layout, plain, layout.columns, layout.pixels,
                              reinterpret_cast<Word*>(packed));
            for (int64_t n = 0; n < layout.columns; ++n) packer.WriteColumn(n, packer.Filter(n));
            return absl::OkStatus();
          }};
}

Int8Packer::Int8Packer(const Int8Layout& layout, const float* plain, int64_t filters,
                       int64_t window, Word* packed)
    : layout_(layout),
      plain_(plain),
      window_(window),
      packed_(packed),
      factors_(layout.pixel_groups() * kGroupTerms),
      filter_(window * layout.channels) {
  std::memset(packed, 0, layout.words() * sizeof(Word));
  const std::vector<float> balance = Balance(plain, filters, layout.channels, window);
  for (int64_t c = 0; c < layout.channels; ++c) {
    // Hadamard's transform makes each operand 8 times as long.
    const float factor = (kSigns >> c % kGroupTerms & 1) != 0 ? -0.125F : 0.125F;
    AsFloats(packed)[c] = factor * balance[c];
    factors_[c] = factor / balance[c];
  }
}

const float* Int8Packer::Filter(int64_t filter) {
  const int64_t channels = layout_.channels;
  const float* from = plain_ + filter * channels * window_;
  if (window_ == 1) return from;
  for (int64_t i = 0; i < window_; ++i) {
    for (int64_t c = 0; c < channels; ++c) filter_[i * channels + c] = from[c * window_ + i];
  }
  return filter_.data();
}

void Int8Packer::WriteColumn(int64_t n, const float* weights) const {
  Word* to = packed_ + layout_.PanelStart(n) + n % layout_.loops->panel_columns;
  for (int64_t i = 0; i < layout_.pixels; ++i) {
    layout_.loops->round_column(weights + i * layout_.channels, layout_.channels, factors_.data(),
                                to + i * (layout_.panel_words() / layout_.pixels));
  }
}

void Int8Gemm::Run(int64_t first_row, int64_t end_row, int64_t first_column,
                   int64_t end_column) const {
  const int64_t width = layout.loops->panel_columns;
  const int64_t panels = CeilDiv(end_column - first_column, width);
  const int64_t chunk_panels = CeilDiv(panels, CeilDiv(panels * layout.panel_words(), kChunkWords));
  const int64_t chunk_words = chunk_panels * layout.panel_words();
  Int8Tile tile = {.offsets = offsets.data(),
                   .groups = std::ssize(offsets),
                   .b = b + first_column / width * layout.panel_words(),
                   .shares = CeilDiv(end_row - first_row, kTileRows),
                   .c_stride = c_stride,
                   .relu = activation == UnaryKind::kRelu};
  const int64_t share = chunk_words / tile.shares;
  for (int64_t n = first_column; n < end_column; n += chunk_panels * width, tile.b += chunk_words) {
    tile.columns = std::min(chunk_panels * width, end_column - n);
    tile.bias = bias != nullptr ? bias + n : nullptr;
    tile.ahead = tile.b + chunk_words;
    for (int64_t row = first_row; row < end_row; row += kTileRows, tile.ahead += share) {
      tile.rows = std::min(kTileRows, end_row - row);
      for (int64_t r = 0; r < tile.rows; ++r) tile.a[r] = a + places(row + r);
      tile.c = c + row * c_stride + n;
      tile.residual = residual != nullptr ? residual + row * c_stride + n : nullptr;
      layout.loops->multiply(tile);
      if (activation && !tile.relu) {
        simd.unary(*activation, tile.c, tile.c, tile.columns, tile.rows, c_stride);
      }
    }
  }
}

void Int8Gemm::Run(const Context& context, int64_t rows) const {
  const int64_t columns = layout.columns;
  // Splitting the rows makes each thread read all of b, and splitting the columns all of A.
  const bool by_rows = rows > columns;
  const int64_t size = by_rows ? rows : columns;
  const int64_t unit = by_rows ? kTileRows : layout.loops->panel_columns;
  const int64_t units = CeilDiv(size, unit);
  context.ForRanges(
      units, rows * columns * std::ssize(offsets) * 2 / units, [&](int64_t begin, int64_t end) {
        const int64_t last = std::min(size, end * unit);
        by_rows ? Run(begin * unit, last, 0, columns) : Run(0, rows, begin * unit, last);
      });
}

Int8Gemm LayerInt8Gemm(const op::Epilogue& epilogue, const KernelArgs& args, const Simd& simd,
                       const Int8Layout& layout, RowPlaces places,
                       std::span<const int64_t> offsets) {
  return {.simd = simd,
          .layout = layout,
          .a = Scratch(args),
          .places = places,
          .offsets = offsets,
          .b = PackedWeight(args) + layout.PanelStart(0),
          .c = Out(args),
          .c_stride = layout.columns,
          .bias = Bias(epilogue, args),
          .residual = Residual(epilogue, args),
          .activation = epilogue.activation};
}

CpuKernel MakeInt8Linear(const op::Epilogue& epilogue, const KernelSpec& spec, Context context) {
  const Shape& weight = spec.operands[1].shape;
  const Int8Layout layout = {context.int8, weight[1], 1, weight[0]};
  const int64_t rows = ElementCount(spec.result.shape) / layout.columns;
  CpuKernel kernel = KernelOf(
      [=, offsets = layout.PixelOffsets()](const KernelArgs& args) {
        context.ForRanges(rows, layout.channels, [&](int64_t begin, int64_t end) {
          layout.RoundRows({AsWords(In(args, 0)) + begin * layout.channels, layout.channels},
                           end - begin, PackedWeight(args),
                           Scratch(args) + begin * layout.pixel_words());
        });
        LayerInt8Gemm(epilogue, args, context.simd, layout, {layout.pixel_words()}, offsets)
            .Run(context, rows);
      },
      rows * layout.pixel_words());
  kernel.weight_packing = layout.MakePacking();
  kernel.may_overwrite_last = epilogue.residual;
  return kernel;
}

}  // namespace layertap::cpu
