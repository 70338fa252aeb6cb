// 3×3 convolutions by Winograd's F(4×4, 3×3), which needs a quarter of the multiplications.
//
// The map is cut into tiles. A block of tiles is transformed, and 36 matrix products and the
// inverse transform follow while the block is still in cache.
#include "layertap/kernels/cpu/conv/conv.h"
#include "layertap/kernels/cpu/conv/winograd_grid.h"

namespace layertap::cpu {
namespace {

class Winograd {
 public:
  Winograd(const op::Conv& op, const KernelSpec& spec, const GemmLayout& layout, Context context)
      : epilogue_(op.epilogue),
        in_(spec.operands[0].shape),
        out_(spec.result.shape),
        layout_(layout),
        context_(context),
        grid_(op, spec),
        blocks_(CeilDiv(grid_.tiles(), in_[3] <= 64 ? 25 : 64)),
        in_stride_(
            BlockStride(layout.format().is_scaled() ? in_[3] : layout.format().Words(in_[3]))),
        in_point_words_(BlockStride(CeilDiv(grid_.tiles(), blocks_) * in_stride_)),
        out_point_words_(BlockStride(CeilDiv(grid_.tiles(), blocks_) * BlockStride(out_[3]))) {}

  // For each thread, the scratch of a product. Then room for blocks.
  int64_t scratch_words() const {
    const int64_t threads = context_.max_threads();
    return threads * kGemmScratchWords + (blocks_ > 1 ? threads : 1) * block_words();
  }

  void operator()(const KernelArgs& args) const {
    const Gemm layer = LayerGemm(epilogue_, args, layout_, 0);
    Word* room = Scratch(args) + context_.max_threads() * kGemmScratchWords;
    const int64_t threads = context_.FreeThreads(grid_.tiles() * in_[3] * out_[3]);
    if (blocks_ > 1 && (blocks_ % threads == 0 || blocks_ > 2 * threads)) {
      context_.ForEach(blocks_, [&](int64_t block, int thread) {
        RunBlock(args, layer, block, room + thread * block_words(), [&](int64_t tasks, Task body) {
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

  // A block's transform, and then its products.
  int64_t block_words() const { return kWinogradPoints * (in_point_words_ + out_point_words_); }

  void RunBlock(const KernelArgs& args, const Gemm& layer, int64_t block, Word* inputs,
                absl::FunctionRef<void(int64_t tasks, Task body)> for_each) const {
    const int64_t first = grid_.tiles() * block / blocks_;
    const int64_t count = grid_.tiles() * (block + 1) / blocks_ - first;
    const int64_t out_stride = BlockStride(out_[3]);
    float* products = AsFloats(inputs + kWinogradPoints * in_point_words_);
    for_each(count, [&](int64_t i, int) {
      WinogradTile tile = grid_.Input(first + i);
      tile.transform_stride = in_point_words_;
      layout_.format().winograd_in(tile, In(args, 0), inputs + i * in_stride_);
    });
    for_each(kWinogradPoints, [&](int64_t point, int thread) {
      Gemm gemm{layout_, count, layer.packed_b + point * layout_.words(),
                products + point * out_point_words_, out_stride};
      gemm.a_is_converted = !layout_.format().is_scaled();
      gemm.Run(PlainRows{inputs + point * in_point_words_, in_stride_},
               Scratch(args) + thread * kGemmScratchWords);
    });
    for_each(count, [&](int64_t i, int) {
      WinogradTile tile = grid_.Output(first + i);
      tile.transform_stride = out_point_words_;
      context_.simd.winograd_out(tile, products + i * out_stride, layer.bias, layer.residual,
                                 layer.activation == UnaryKind::kRelu, layer.c);
    });
  }

  op::Epilogue epilogue_;
  Shape in_;
  Shape out_;
  GemmLayout layout_;
  Context context_;
  WinogradGrid grid_;
  int64_t blocks_;
  int64_t in_stride_;
  int64_t in_point_words_;
  int64_t out_point_words_;
};

// Writes the 36 packed matrices. The transform works on each weight alone, so the nine weights of a
// window are packed first, one panel at a time.
absl::Status TransformFilters(const GemmLayout& layout, const float* plain, Word* packed) {
  const Simd& simd = layout.simd();
  const int64_t width = simd.panel_columns;
  const int64_t channels = layout.depth();
  LAYERTAP_ASSIGN_OR_RETURN(const Buffer buffer, AllocateHost(9 * kPassDepth * width * 4));
  auto* windows = reinterpret_cast<Word*>(buffer.get());
  for (int64_t k = 0; k < channels; k += kPassDepth) {
    const int64_t depth = std::min(kPassDepth, channels - k);
    for (int64_t n = 0; n < layout.columns(); n += width) {
      for (int i = 0; i < 9; ++i) {
        simd.f32.pack_panel(plain + (n * channels + k) * 9 + i, 9, channels * 9, depth,
                            std::min(width, layout.columns() - n), windows + i * depth * width);
      }
      layout.format().winograd_filters(AsFloats(windows), depth * width,
                                       packed + layout.Place(k, n), layout.words());
    }
    for (int64_t point = 0; point < kWinogradPoints; ++point) {
      layout.Scale(packed + point * layout.words() + layout.SlabStart(k), depth);
    }
  }
  return absl::OkStatus();
}

}  // namespace

CpuKernel MakeWinogradConv(const op::Conv& op, const KernelSpec& spec, const NumberFormat& format,
                           Context context) {
  const Shape& weight = spec.operands[1].shape;
  const GemmLayout layout(context.simd, format, weight[1], weight[0]);
  const Winograd winograd(op, spec, layout, context);
  CpuKernel kernel = KernelOf(winograd, winograd.scratch_words());
  kernel.weight_packing = {
      absl::StrCat("winograd/", layout.name()), kWinogradPoints * layout.words() * 4,
      [layout](const float* plain, std::byte* packed) {
        return TransformFilters(layout, plain, reinterpret_cast<Word*>(packed));
      }};
  return kernel;
}

}  // namespace layertap::cpu
