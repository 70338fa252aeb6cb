// 3×3 convolutions by Winograd's F(4×4, 3×3), which needs a quarter of the multiplications.
//
// The map is cut into tiles. A block of tiles is transformed, and 36 matrix products and the
// inverse transform follow while the block is still in cache.
#include "layertap/kernels/cpu/gemm.h"
#include "layertap/kernels/cpu/kernel.h"
#include "layertap/kernels/cpu/winograd_grid.h"

namespace layertap::cpu {
namespace {

class Winograd {
 public:
  Winograd(const op::Conv& op, const KernelSpec& spec, const GemmFormat& format, Context context)
      : epilogue_(op.epilogue),
        in_(spec.operands[0].shape),
        out_(spec.result.shape),
        format_(format),
        context_(context),
        grid_(op, spec),
        blocks_(CeilDiv(grid_.tiles(), in_[3] <= 64 ? 25 : 64)),
        in_stride_(BlockStride(is_bf16() ? in_[3] / 2 : in_[3])),
        in_point_floats_(BlockStride(CeilDiv(grid_.tiles(), blocks_) * in_stride_)),
        out_point_floats_(BlockStride(CeilDiv(grid_.tiles(), blocks_) * BlockStride(out_[3]))) {}

  // For each thread, the scratch of a product. Then room for blocks.
  int64_t scratch_floats() const {
    const int64_t threads = context_.max_threads();
    return threads * kGemmScratchFloats + (blocks_ > 1 ? threads : 1) * block_floats();
  }

  void operator()(const KernelArgs& args) const {
    const Gemm layer = LayerGemm(epilogue_, args, format_, 0);
    float* room = Scratch(args) + context_.max_threads() * kGemmScratchFloats;
    const int64_t threads = context_.FreeThreads(grid_.tiles() * in_[3] * out_[3]);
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
  }

 private:
  using Task = absl::FunctionRef<void(int64_t task, int thread)>;

  bool is_bf16() const { return format_.method() == Method::kBF16; }
  // A block's transform, and then its products.
  int64_t block_floats() const { return kWinogradPoints * (in_point_floats_ + out_point_floats_); }

  void RunBlock(const KernelArgs& args, const Gemm& layer, int64_t block, float* inputs,
                absl::FunctionRef<void(int64_t tasks, Task body)> for_each) const {
    const int64_t first = grid_.tiles() * block / blocks_;
    const int64_t count = grid_.tiles() * (block + 1) / blocks_ - first;
    const auto transform = is_bf16() ? context_.simd.winograd_in_bf16 : context_.simd.winograd_in;
    const int64_t out_stride = BlockStride(out_[3]);
    float* products = inputs + kWinogradPoints * in_point_floats_;
    for_each(count, [&](int64_t i, int) {
      WinogradTile tile = grid_.Input(first + i);
      tile.transform_stride = in_point_floats_;
      transform(tile, In(args, 0), inputs + i * in_stride_);
    });
    for_each(kWinogradPoints, [&](int64_t point, int thread) {
      Gemm gemm{format_, count, layer.packed_b + point * format_.floats(),
                products + point * out_point_floats_, out_stride};
      gemm.a_has_words = is_bf16();
      gemm.Run(PlainRows{inputs + point * in_point_floats_, in_stride_},
               Scratch(args) + thread * kGemmScratchFloats);
    });
    for_each(count, [&](int64_t i, int) {
      WinogradTile tile = grid_.Output(first + i);
      tile.transform_stride = out_point_floats_;
      context_.simd.winograd_out(tile, products + i * out_stride, layer.bias, layer.residual,
                                 layer.activation == UnaryKind::kRelu, layer.c);
    });
  }

  op::Epilogue epilogue_;
  Shape in_;
  Shape out_;
  GemmFormat format_;
  Context context_;
  WinogradGrid grid_;
  int64_t blocks_;
  int64_t in_stride_;
  int64_t in_point_floats_;
  int64_t out_point_floats_;
};

// Writes the 36 packed matrices. The transform works on each weight alone, so the nine weights of a
// window are packed first, one panel at a time.
absl::Status TransformFilters(const GemmFormat& format, const float* plain, float* packed) {
  const Simd& simd = format.simd();
  const int64_t width = simd.panel_columns;
  const int64_t channels = format.depth();
  const bool round = format.method() == Method::kBF16;
  const int64_t panels = round ? 9 + kWinogradPoints : 9;
  LAYERTAP_ASSIGN_OR_RETURN(const Buffer buffer, AllocateHost(panels * kPassDepth * width * 4));
  auto* windows = reinterpret_cast<float*>(buffer.get());
  for (int64_t k = 0; k < channels; k += kPassDepth) {
    const int64_t depth = std::min(kPassDepth, channels - k);
    for (int64_t n = 0; n < format.columns(); n += width) {
      for (int i = 0; i < 9; ++i) {
        simd.pack_panel(plain + (n * channels + k) * 9 + i, 9, channels * 9, depth,
                        std::min(width, format.columns() - n), windows + i * depth * width);
      }
      const int64_t count = depth * width;
      float* to = packed + format.Place(k, n);
      if (round) {
        float* points = windows + 9 * count;
        simd.winograd_filters_bf16(windows, count, points, count);
        for (int64_t point = 0; point < kWinogradPoints; ++point) {
          simd.narrow_panel(points + point * count, depth, to + point * format.floats());
        }
      } else {
        simd.winograd_filters(windows, count, to, format.floats());
      }
    }
    for (int64_t point = 0; point < kWinogradPoints; ++point) {
      format.Scale(packed + point * format.floats() + format.SlabStart(k), depth);
    }
  }
  return absl::OkStatus();
}

CpuKernel MakeWithTransformedFilters(const op::Conv& op, const KernelSpec& spec, Context context) {
  const Shape& weight = spec.operands[1].shape;
  // These products have too few rows to gain from pairs.
  if (context.method == Method::kPaired) context.method = Method::kPlain;
  const GemmFormat format = LayerFormat(context, weight[1], weight[0]);
  const Winograd winograd(op, spec, format, context);
  CpuKernel kernel = KernelOf(winograd, winograd.scratch_floats());
  kernel.weight_packing = {
      absl::StrCat("winograd/", format.name()), kWinogradPoints * format.floats() * 4,
      [format](const float* plain, std::byte* packed) {
        return TransformFilters(format, plain, reinterpret_cast<float*>(packed));
      }};
  return kernel;
}

// Whether the transformed filters would overflow the L2 cache, and an image use each only a few
// times. That kernel has only f32.
bool SuitsCompact(const Shape& weight, const Shape& out, const Context& context) {
  return context.simd.winograd_compact != nullptr && context.method != Method::kBF16 &&
         weight[0] % kCompactFilters == 0 &&
         kWinogradPoints * weight[0] * weight[1] * 4 > (1 << 20) &&
         CeilDiv(out[1], 4) * CeilDiv(out[2], 4) <= 2 * kGroupTiles;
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
  const Shape& weight = spec.operands[1].shape;
  CpuKernel kernel = SuitsCompact(weight, spec.result.shape, context)
                         ? MakeCompactWinogradConv(op, spec, context)
                         : MakeWithTransformedFilters(op, spec, context);
  // Both end in Simd::winograd_out, which may write over the residual, and applies only ReLU.
  kernel.may_overwrite_last = op.epilogue.residual;
  if (op.epilogue.activation && op.epilogue.activation != op::Unary::Kind::kRelu) {
    kernel.run = [context, convolve = std::move(kernel.run), kind = ToSimd(*op.epilogue.activation),
                  count = ElementCount(spec.result.shape)](const KernelArgs& args) {
      LAYERTAP_RETURN_IF_ERROR(convolve(args));
      context.simd.unary(kind, Out(args), Out(args), count, 1, count);
      return absl::OkStatus();
    };
  }
  return kernel;
}

}  // namespace layertap::cpu
