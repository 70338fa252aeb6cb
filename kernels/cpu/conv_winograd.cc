// 3×3 convolutions by Winograd's F(4×4, 3×3), which needs a quarter of the multiplications.
//
// The map is cut into tiles. A block of tiles is transformed, and then, for one group of filters at
// a time, 36 matrix products and the inverse transform follow while the block is still in cache.
#include "layertap/kernels/cpu/gemm.h"
#include "layertap/kernels/cpu/kernel.h"

namespace layertap::cpu {
namespace {

constexpr int64_t kPoints = 36;
constexpr int64_t kGroupFilters = 64;
constexpr int64_t kGroupStride = BlockStride(kGroupFilters);

class Winograd {
 public:
  Winograd(const op::Conv& op, const KernelSpec& spec, Context context)
      : op_(op),
        in_(spec.operands[0].shape),
        out_(spec.result.shape),
        context_(context),
        across_(CeilDiv(out_[2], 4)),
        down_(CeilDiv(out_[1], 4)),
        tiles_(out_[0] * down_ * across_),
        blocks_(CeilDiv(tiles_, (in_[3] <= 128 ? 4 : 8) * kTileRows + 1)),
        groups_(CeilDiv(out_[3], kGroupFilters)),
        in_point_floats_(BlockStride(CeilDiv(tiles_, blocks_) * BlockStride(in_[3]))),
        out_point_floats_(BlockStride(CeilDiv(tiles_, blocks_) * kGroupStride)) {}

  // A block's transform, and then its products.
  int64_t thread_floats() const { return kPoints * (in_point_floats_ + out_point_floats_); }

  void operator()(const KernelArgs& args) const {
    const Gemm layer = LayerGemm(op_.epilogue, args, 0, 0, 0);
    const int64_t threads = context_.FreeThreads(tiles_ * in_[3] * out_[3]);
    // Threads that share a block each transform it, so they do that only if blocks are few.
    const bool by_blocks = blocks_ % threads == 0 || blocks_ > 2 * threads;
    const int64_t parts = by_blocks ? 1 : std::min(groups_, threads);
    context_.ForEach(blocks_ * parts, [&](int64_t task, int thread) {
      const int64_t first = tiles_ * (task / parts) / blocks_;
      const int64_t count = tiles_ * (task / parts + 1) / blocks_ - first;
      float* inputs = Scratch(args) + thread * thread_floats();
      for (int64_t i = 0; i < count; ++i)
        TransformTile(first + i, In(args, 0), inputs + i * BlockStride(in_[3]));
      const int64_t part = task % parts;
      for (int64_t group = groups_ * part / parts; group < groups_ * (part + 1) / parts; ++group) {
        RunGroup(layer, group * kGroupFilters, first, count, inputs);
      }
    });
    if (layer.activation && layer.activation != UnaryKind::kRelu) {
      const int64_t count = ElementCount(out_);
      context_.simd.unary(*layer.activation, layer.c, layer.c, count, 1, count);
    }
  }

 private:
  // The square of `size` pixels for a tile, moved up by `top` and left by `left`.
  WinogradTile TileOf(const Shape& map, int64_t tile, int size, int64_t top, int64_t left) const {
    const int64_t y = tile / across_ % down_ * 4 - top;
    const int64_t x = tile % across_ * 4 - left;
    const auto inside = [&](int64_t position) {
      return static_cast<int>(std::clamp<int64_t>(position, 0, size));
    };
    return {.offset = ((tile / across_ / down_ * map[1] + y) * map[2] + x) * map[3],
            .line_stride = map[2] * map[3],
            .pixel_stride = map[3],
            .first_line = inside(-y),
            .end_line = inside(map[1] - y),
            .first_column = inside(-x),
            .end_column = inside(map[2] - x)};
  }

  void TransformTile(int64_t index, const float* map, float* to) const {
    WinogradTile tile = TileOf(in_, index, 6, op_.pad[0], op_.pad[1]);
    tile.transform_stride = in_point_floats_;
    tile.channels = in_[3];
    context_.simd.winograd_in(tile, map, to);
  }

  void RunGroup(const Gemm& layer, int64_t filter, int64_t first, int64_t count,
                float* inputs) const {
    const Simd& simd = context_.simd;
    const int64_t channels = in_[3];
    const int64_t filters = std::min(kGroupFilters, out_[3] - filter);
    const float* weights = layer.packed_b + filter * kPoints * channels;
    float* products = inputs + kPoints * in_point_floats_;
    for (int64_t point = 0; point < kPoints; ++point) {
      const PlainRows rows = {inputs + point * in_point_floats_, BlockStride(channels)};
      Gemm{count,
           channels,
           filters,
           weights + point * PackedFloats(simd, channels, filters),
           products + point * out_point_floats_,
           kGroupStride}
          .Run(simd, rows, nullptr);
    }
    for (int64_t i = 0; i < count; ++i) {
      WinogradTile tile = TileOf(out_, first + i, 4, 0, 0);
      tile.offset += filter;
      tile.channels = filters;
      tile.transform_stride = out_point_floats_;
      simd.winograd_out(tile, products + i * kGroupStride,
                        layer.bias != nullptr ? layer.bias + filter : nullptr, layer.residual,
                        layer.activation == UnaryKind::kRelu, layer.c);
    }
  }

  op::Conv op_;
  Shape in_;
  Shape out_;
  Context context_;
  int64_t across_;
  int64_t down_;
  int64_t tiles_;
  int64_t blocks_;
  int64_t groups_;
  int64_t in_point_floats_;
  int64_t out_point_floats_;
};

// For each group, its 36 packed matrices. The transform works on each weight alone, so the nine
// weights of a window are packed first.
absl::Status TransformFilters(const Simd& simd, int64_t all_filters, int64_t channels,
                              const float* plain, float* packed) {
  LAYERTAP_ASSIGN_OR_RETURN(const Buffer buffer, AllocateHost(9 * channels * kGroupFilters * 4));
  auto* windows = reinterpret_cast<float*>(buffer.get());
  for (int64_t filter = 0; filter < all_filters; filter += kGroupFilters) {
    const int64_t filters = std::min(kGroupFilters, all_filters - filter);
    const int64_t floats = PackedFloats(simd, channels, filters);
    for (int i = 0; i < 9; ++i) {
      PackColumns(simd, plain + filter * channels * 9 + i, 9, channels * 9, channels, filters,
                  windows + i * floats);
    }
    simd.winograd_filters(windows, floats, packed + filter * kPoints * channels, floats);
  }
  return absl::OkStatus();
}

}  // namespace

bool SuitsWinograd(const op::Conv& op, const KernelSpec& spec) {
  const Shape& weight = spec.operands[1].shape;
  const Shape& out = spec.result.shape;
  // With fewer channels or pixels, the transforms cost more than they save.
  return op.groups == 1 && weight[2] == 3 && weight[3] == 3 && op.stride == op::Conv().stride &&
         op.dilation == op::Conv().dilation && weight[0] % 16 == 0 && weight[1] % 16 == 0 &&
         out[1] >= 7 && out[2] >= 7;
}

CpuKernel MakeWinogradConv(const op::Conv& op, const KernelSpec& spec, Context context) {
  const Winograd winograd(op, spec, context);
  const Simd& simd = context.simd;
  const int64_t filters = spec.operands[1].shape[0];
  const int64_t channels = spec.operands[1].shape[1];
  CpuKernel kernel = KernelOf(winograd, context.max_threads() * winograd.thread_floats());
  kernel.weight_packing = {absl::StrCat("winograd/", simd.panel_columns),
                           kPoints * PackedFloats(simd, channels, filters) * 4,
                           [=, &simd](const float* plain, std::byte* packed) {
                             return TransformFilters(simd, filters, channels, plain,
                                                     reinterpret_cast<float*>(packed));
                           }};
  return kernel;
}

}  // namespace layertap::cpu
