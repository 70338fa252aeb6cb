// Convolutions over few channels, such as a network's first, where copying each window would take
// much of the time.
//
// The pixels under one column of the result are copied once, into a strip. There each window is one
// run of floats that overlaps the next, and the product reads it in place.
#include "layertap/kernels/cpu/conv/conv.h"

namespace layertap::cpu {
namespace {

class Strips {
 public:
  Strips(const op::Conv& op, const KernelSpec& spec, const GemmLayout& layout, Context context)
      : op_(op),
        in_(spec.operands[0].shape),
        out_(spec.result.shape),
        layout_(layout),
        context_(context),
        width_(spec.operands[1].shape[3] * in_[3]),
        lines_((out_[1] - 1) * op.stride[0] + spec.operands[1].shape[2]) {}

  // For each thread, the scratch of a product and a strip.
  int64_t own_words() const { return kGemmScratchWords + BlockStride(lines_ * width_); }

  void operator()(const KernelArgs& args) const {
    const int64_t columns = out_[0] * out_[2];
    const int64_t parts =
        std::min<int64_t>(columns, context_.FreeThreads(layout_.Work(columns * out_[1])));
    context_.ForEach(parts, [&](int64_t part, int thread) {
      Word* scratch = Scratch(args) + thread * own_words();
      Word* strip = scratch + kGemmScratchWords;
      for (int64_t i = columns * part / parts; i < columns * (part + 1) / parts; ++i) {
        const int64_t image = i / out_[2];
        const int64_t x = i % out_[2];
        Copy(In(args, 0) + image * in_[1] * in_[2] * in_[3], x, AsFloats(strip));
        Gemm gemm = LayerGemm(op_.epilogue, args, layout_, out_[1]);
        const int64_t start = (image * out_[1] * out_[2] + x) * out_[3];
        gemm.c += start;
        if (gemm.residual != nullptr) gemm.residual += start;
        gemm.c_stride = out_[2] * out_[3];
        gemm.Run(PlainRows{strip, op_.stride[0] * width_}, scratch);
      }
    });
  }

 private:
  // Writes the strip of column `x`, with zeros for what lies outside the image.
  void Copy(const float* image, int64_t x, float* strip) const {
    const int64_t line_floats = in_[2] * in_[3];
    const int64_t start = (x * op_.stride[1] - op_.pad[1]) * in_[3];
    const int64_t first = std::max<int64_t>(start, 0);
    const int64_t count = std::min(start + width_, line_floats) - first;
    const int64_t top = std::min(op_.pad[0], lines_);
    const int64_t inside = std::min(in_[1], lines_ - top);
    std::fill(strip, strip + top * width_, 0.0F);
    // Where the window hangs over a side, each line has zeros too.
    const int64_t whole = count == width_ ? inside : 0;
    std::fill(strip + (top + whole) * width_, strip + lines_ * width_, 0.0F);
    if (count <= 0) return;
    context_.simd.copy_rows({AsWords(image + first), line_floats}, inside, count,
                            AsWords(strip + top * width_ + first - start), width_);
  }

  op::Conv op_;
  Shape in_;
  Shape out_;
  GemmLayout layout_;
  Context context_;
  // The sides of a strip.
  int64_t width_;
  int64_t lines_;
};

}  // namespace

CpuKernel MakeStripConv(const op::Conv& op, const KernelSpec& spec, const GemmLayout& layout,
                        Context context) {
  const Strips strips(op, spec, layout, context);
  return KernelOf(strips, context.max_threads() * strips.own_words());
}

}  // namespace layertap::cpu
