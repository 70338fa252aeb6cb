// 3×3 convolutions by Winograd's F(4×4, 3×3), which needs a quarter of the multiplications.
//
// The map is cut into tiles. A block of tiles is transformed, and 36 matrix products and the
// inverse transform follow while the block is still in cache.
#include "layertap/kernels/cpu/gemm.h"
#include "layertap/kernels/cpu/kernel.h"

namespace layertap::cpu {
namespace {

constexpr int64_t kPoints = 36;

class Winograd {
 public:
  Winograd(const op::Conv& op, const KernelSpec& spec, const GemmFormat& format, Context context)
      : op_(op),
        in_(spec.operands[0].shape),
        out_(spec.result.shape),
        format_(format),
        context_(context),
        across_(CeilDiv(out_[2], 4)),
        down_(CeilDiv(out_[1], 4)),
        tiles_(out_[0] * down_ * across_),
        blocks_(CeilDiv(tiles_, in_[3] <= 64 ? 25 : 64)),
        in_point_floats_(BlockStride(CeilDiv(tiles_, blocks_) * BlockStride(in_[3]))),
        out_point_floats_(BlockStride(CeilDiv(tiles_, blocks_) * BlockStride(out_[3]))) {}

  // For each thread, the scratch of a product. Then room for blocks.
  int64_t scratch_floats() const {
    const int64_t threads = context_.max_threads();
    return threads * kGemmScratchFloats + (blocks_ > 1 ? threads : 1) * block_floats();
  }

  void operator()(const KernelArgs& args) const {
    const Gemm layer = LayerGemm(op_.epilogue, args, format_, 0);
    float* room = Scratch(args) + context_.max_threads() * kGemmScratchFloats;
    const int64_t threads = context_.FreeThreads(tiles_ * in_[3] * out_[3]);
    if (blocks_ > 1 && (blocks_ % threads == 0 || blocks_ > 2 * threads)) {
      context_.ForEach(blocks_, [&](int64_t block, int thread) {
        RunBlock(args, layer, block, room + thread * block_floats(), [&](int64_t tasks, Task body) {
          for (int64_t task = 0; task < tasks; ++task) body(task, thread);
        });
      });
    } else {
      // With few blocks, the threads share each, in runs that keep the weights in order.
      for (int64_t block = 0; block < blocks_; ++block) {
        RunBlock(args, layer, block, room, [&](int64_t tasks, Task body) {
          context_.ForEach(threads, [&](int64_t part, int thread) {
            for (int64_t task = tasks * part / threads; task < tasks * (part + 1) / threads;
                 ++task) {
              body(task, thread);
            }
          });
        });
      }
    }
    if (layer.activation && layer.activation != UnaryKind::kRelu) {
      const int64_t count = ElementCount(out_);
      context_.simd.unary(*layer.activation, layer.c, layer.c, count, 1, count);
    }
  }

 private:
  using Task = absl::FunctionRef<void(int64_t task, int thread)>;

  // A block's transform, and then its products.
  int64_t block_floats() const { return kPoints * (in_point_floats_ + out_point_floats_); }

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
            .end_column = inside(map[2] - x),
            .channels = map[3]};
  }

  void RunBlock(const KernelArgs& args, const Gemm& layer, int64_t block, float* inputs,
                absl::FunctionRef<void(int64_t tasks, Task body)> for_each) const {
    const int64_t first = tiles_ * block / blocks_;
    const int64_t count = tiles_ * (block + 1) / blocks_ - first;
    const int64_t in_stride = BlockStride(in_[3]);
    const int64_t out_stride = BlockStride(out_[3]);
    float* products = inputs + kPoints * in_point_floats_;
    for_each(count, [&](int64_t i, int) {
      WinogradTile tile = TileOf(in_, first + i, 6, op_.pad[0], op_.pad[1]);
      tile.transform_stride = in_point_floats_;
      context_.simd.winograd_in(tile, In(args, 0), inputs + i * in_stride);
    });
    for_each(kPoints, [&](int64_t point, int thread) {
      Gemm{format_, count, layer.packed_b + point * format_.floats(),
           products + point * out_point_floats_, out_stride}
          .Run(PlainRows{inputs + point * in_point_floats_, in_stride},
               Scratch(args) + thread * kGemmScratchFloats);
    });
    for_each(count, [&](int64_t i, int) {
      WinogradTile tile = TileOf(out_, first + i, 4, 0, 0);
      tile.transform_stride = out_point_floats_;
      context_.simd.winograd_out(tile, products + i * out_stride, layer.bias, layer.residual,
                                 layer.activation == UnaryKind::kRelu, layer.c);
    });
  }

  op::Conv op_;
  Shape in_;
  Shape out_;
  GemmFormat format_;
  Context context_;
  int64_t across_;
  int64_t down_;
  int64_t tiles_;
  int64_t blocks_;
  int64_t in_point_floats_;
  int64_t out_point_floats_;
};

// Writes the 36 packed matrices. The transform works on each weight alone, so the nine weights of a
// window are packed first, one panel at a time.
absl::Status TransformFilters(const GemmFormat& format, const float* plain, float* packed) {
  const Simd& simd = format.simd();
  const int64_t width = simd.panel_columns;
  const int64_t channels = format.depth();
  LAYERTAP_ASSIGN_OR_RETURN(const Buffer buffer, AllocateHost(9 * kPassDepth * width * 4));
  auto* windows = reinterpret_cast<float*>(buffer.get());
  for (int64_t k = 0; k < channels; k += kPassDepth) {
    const int64_t depth = std::min(kPassDepth, channels - k);
    for (int64_t n = 0; n < format.columns(); n += width) {
      for (int i = 0; i < 9; ++i) {
        simd.pack_panel(plain + (n * channels + k) * 9 + i, 9, channels * 9, depth,
                        std::min(width, format.columns() - n), windows + i * depth * width);
      }
      simd.winograd_filters(windows, depth * width,
                            packed + format.SlabStart(k) + format.PanelStart(depth, n / width),
                            format.floats());
    }
  }
  return absl::OkStatus();
}

}  // namespace

bool SuitsWinograd(const op::Conv& op, const KernelSpec& spec, Context context) {
  const Shape& weight = spec.operands[1].shape;
  const Shape& out = spec.result.shape;
  // With fewer channels or pixels, the transforms cost more than they save. They need f32, so
  // their weights have eight times the bytes of bf16's, which a small map does not repay.
  const GemmFormat direct(context.simd, context.method, 9 * weight[1], weight[0]);
  const int64_t smallest = direct.method() == Method::kBF16 ? 14 : 7;
  return op.groups == 1 && weight[2] == 3 && weight[3] == 3 && op.stride == op::Conv().stride &&
         op.dilation == op::Conv().dilation && weight[0] % 16 == 0 && weight[1] % 16 == 0 &&
         out[1] >= smallest && out[2] >= smallest;
}

CpuKernel MakeWinogradConv(const op::Conv& op, const KernelSpec& spec, Context context) {
  const Shape& weight = spec.operands[1].shape;
  // The inverse transform magnifies errors, and these products have too few rows to gain from
  // pairs.
  const GemmFormat format(context.simd, Method::kPlain, weight[1], weight[0]);
  const Winograd winograd(op, spec, format, context);
  CpuKernel kernel = KernelOf(winograd, winograd.scratch_floats());
  kernel.weight_packing = {absl::StrCat("winograd/", format.name()), kPoints * format.floats() * 4,
                           [format](const float* plain, std::byte* packed) {
                             return TransformFilters(format, plain,
                                                     reinterpret_cast<float*>(packed));
                           }};
  return kernel;
}

}  // namespace layertap::cpu
