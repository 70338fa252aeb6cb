// Winograd's F(4×4, 3×3), with its 36 products in 8-bit integers.
//
// All tiles are transformed and rounded first, which takes less room than the images in f32. Then
// each task multiplies a block of tiles by a band of filters, and transforms its sums back while
// they are in cache.
#include "layertap/kernels/cpu/conv/conv.h"
#include "layertap/kernels/cpu/conv/winograd_grid.h"
#include "layertap/kernels/cpu/gemm/int8_gemm.h"

namespace layertap::cpu {
namespace {

constexpr int64_t kBlockTiles = 6 * kTileRows;
constexpr int64_t kBandFilters = kMaxPanelColumns;
constexpr int64_t kPointSums = BlockStride(kBlockTiles * kBandFilters);

// The packed columns are [bands, points, kBandFilters], which is the order in which they are read.
int64_t ColumnOf(int64_t filter, int64_t point) {
  return (filter / kBandFilters * kWinogradPoints + point) * kBandFilters + filter % kBandFilters;
}

class Int8Winograd {
 public:
  Int8Winograd(const op::Conv& op, const KernelSpec& spec, const Int8Layout& layout,
               Context context)
      : epilogue_(op.epilogue),
        filters_(spec.result.shape[3]),
        layout_(layout),
        context_(context),
        grid_(op, spec),
        offsets_(layout.PixelOffsets()),
        tile_words_(kWinogradPoints * layout.pixel_words()),
        point_floats_(BlockStride(layout.channels)),
        own_words_(kWinogradPoints * std::max(point_floats_, kPointSums)) {}

  // For each thread, one tile's transform or one task's sums. Then the rounded tiles.
  int64_t scratch_words() const { return rounded_start() + grid_.tiles() * tile_words_; }

  void operator()(const KernelArgs& args) const {
    const int64_t tiles = grid_.tiles();
    Split(args, tiles, kWinogradPoints * layout_.channels,
          [&](int64_t tile, float* own) { RoundTile(args, tile, own); });
    const int64_t bands = CeilDiv(filters_, kBandFilters);
    const int64_t blocks = CeilDiv(tiles, kBlockTiles);
    const auto start = [&](int64_t block) {
      return std::min(tiles, CeilDiv(tiles, kTileRows) * block / blocks * kTileRows);
    };
    Split(args, blocks * bands, kPointSums * layout_.channels, [&](int64_t task, float* own) {
      Multiply(args, start(task / bands), start(task / bands + 1), task % bands * kBandFilters,
               own);
    });
  }

 private:
  int64_t rounded_start() const { return context_.max_threads() * own_words_; }

  // Gives each thread a run of the tasks, and its own scratch.
  void Split(const KernelArgs& args, int64_t tasks, int64_t task_work,
             absl::FunctionRef<void(int64_t task, float* own)> body) const {
    const int64_t parts = std::min<int64_t>(tasks, context_.FreeThreads(tasks * task_work));
    context_.ForEach(parts, [&](int64_t part, int thread) {
      for (int64_t task = tasks * part / parts; task < tasks * (part + 1) / parts; ++task) {
        body(task, AsFloats(Scratch(args) + thread * own_words_));
      }
    });
  }

  void RoundTile(const KernelArgs& args, int64_t index, float* transform) const {
    WinogradTile tile = grid_.Input(index);
    tile.transform_stride = point_floats_;
    context_.simd.f32.winograd_in(tile, In(args, 0), AsWords(transform));
    layout_.RoundRows({AsWords(transform), point_floats_}, kWinogradPoints, PackedWeight(args),
                      Scratch(args) + rounded_start() + index * tile_words_);
  }

  // The tiles from `begin` to `end`, and the band that starts at `filter`.
  void Multiply(const KernelArgs& args, int64_t begin, int64_t end, int64_t filter,
                float* sums) const {
    const int64_t count = std::min(kBandFilters, filters_ - filter);
    const Word* rounded = Scratch(args) + rounded_start() + begin * tile_words_;
    for (int64_t point = 0; point < kWinogradPoints; ++point) {
      const Int8Gemm gemm = {.simd = context_.simd,
                             .layout = layout_,
                             .a = rounded + point * layout_.pixel_words(),
                             .places = {tile_words_},
                             .offsets = offsets_,
                             .b = PackedWeight(args) + layout_.PanelStart(ColumnOf(filter, point)),
                             .c = sums + point * kPointSums,
                             .c_stride = kBandFilters};
      gemm.Run(0, end - begin, 0, count);
    }
    const float* bias = Bias(epilogue_, args);
    for (int64_t index = begin; index < end; ++index) {
      WinogradTile tile = grid_.Output(index);
      tile.offset += filter;
      tile.channels = count;
      tile.transform_stride = kPointSums;
      context_.simd.winograd_out(
          tile, sums + (index - begin) * kBandFilters, bias != nullptr ? bias + filter : nullptr,
          Residual(epilogue_, args), epilogue_.activation == UnaryKind::kRelu, Out(args));
    }
  }

  op::Epilogue epilogue_;
  int64_t filters_;
  Int8Layout layout_;
  Context context_;
  WinogradGrid grid_;
  std::vector<int64_t> offsets_;
  int64_t tile_words_;
  int64_t point_floats_;
  int64_t own_words_;
};

}  // namespace

CpuKernel MakeInt8WinogradConv(const op::Conv& op, const KernelSpec& spec, Context context) {
  const int64_t filters = spec.operands[1].shape[0];
  const int64_t channels = spec.operands[1].shape[1];
  const Int8Layout layout = {context.int8, channels, 1,
                             kWinogradPoints * RoundUp(filters, kBandFilters)};
  const auto pack = [=, &simd = context.simd](const float* plain, std::byte* packed) {
    Int8Packer packer(layout, plain, filters, 9, reinterpret_cast<Word*>(packed));
    std::vector<float> points(kWinogradPoints * channels);
    for (int64_t filter = 0; filter < filters; ++filter) {
      simd.f32.winograd_filters(packer.Filter(filter), channels, AsWords(points.data()), channels);
      for (int64_t point = 0; point < kWinogradPoints; ++point) {
        packer.WriteColumn(ColumnOf(filter, point), &points[point * channels]);
      }
    }
    return absl::OkStatus();
  };
  const Int8Winograd winograd(op, spec, layout, context);
  CpuKernel kernel = KernelOf(winograd, winograd.scratch_words());
  kernel.weight_packing = {absl::StrCat("winograd/", layout.name()), layout.words() * 4, pack};
  return kernel;
}

}  // namespace layertap::cpu
