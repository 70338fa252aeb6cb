// Dense convolutions as a matrix product over their windows.
#include <cstring>

#include "layertap/kernels/cpu/conv/conv.h"
#include "layertap/kernels/cpu/conv/direct.h"

namespace layertap::cpu {
namespace {

// A ReadRows whose row is one output pixel's window, ordered as [ky, kx, channel].
struct Windows {
  Block operator()(int64_t row, int64_t rows, int64_t k, int64_t count, Word* to) const {
    const int64_t channels = in[3];
    if (is_pointwise) return PlainRows{image, channels}(row, rows, k, count, to);
    // Without dilation, a whole line of the window is one run in the image.
    const int64_t run_pixels = op.dilation[1] == 1 ? kernel_width : 1;
    const int64_t run = run_pixels * channels;
    for (int64_t done = 0; done < count;) {
      const int64_t into_run = (k + done) % run;
      const int64_t length = std::min(run - into_run, count - done);
      const int64_t pixel = (k + done) / run * run_pixels;
      CopyRuns(row, rows, pixel / kernel_width * op.dilation[0] - op.pad[0],
               (pixel % kernel_width * op.dilation[1] - op.pad[1]) * channels + into_run, length,
               to + done, BlockStride(count));
      done += length;
    }
    return {to, BlockStride(count)};
  }

  // For each row, copies `length` words from `down` lines below and `across` words beside its
  // window's origin, with zeros for what lies outside the image.
  void CopyRuns(int64_t row, int64_t rows, int64_t down, int64_t across, int64_t length, Word* to,
                int64_t to_stride) const {
    const int64_t line_words = in[2] * in[3];
    const int64_t step = op.stride[1] * in[3];
    for (const int64_t end = row + rows; row < end;) {
      const int64_t line = row / out[2];
      const int64_t y = line % out[1] * op.stride[0] + down;
      const bool inside = y >= 0 && y < in[1];
      const Word* from = image + (line / out[1] * in[1] + (inside ? y : 0)) * line_words;
      int64_t start = row % out[2] * step + across;
      for (const int64_t stop = std::min(end, (line + 1) * out[2]); row < stop;) {
        const int64_t first = std::max<int64_t>(start, 0);
        const int64_t last = inside ? std::min(start + length, line_words) : first;
        int64_t done = 1;
        if (last - first == length) {
          done = std::min(stop - row, 1 + (line_words - last) / step);
          simd.copy_rows({from + start, step}, done, length, to, to_stride);
        } else {
          std::memset(to, 0, length * sizeof(Word));
          if (last > first) std::memcpy(to + first - start, from + first, (last - first) * 4);
        }
        row += done;
        start += done * step;
        to += done * to_stride;
      }
    }
  }

  const Simd& simd;
  const op::Conv& op;
  const Shape& in;
  const Shape& out;
  int64_t kernel_width;
  // Whether the image itself is the matrix.
  bool is_pointwise;
  const Word* image;
};

}  // namespace

CpuKernel MakeWindowConv(const op::Conv& op, const KernelSpec& spec, const GemmLayout& layout,
                         Context context) {
  const Shape& weight = spec.operands[1].shape;
  const bool is_pointwise = IsPointwise(spec);
  return KernelOf(
      [=, in = spec.operands[0].shape, out = spec.result.shape](const KernelArgs& args) {
        Gemm gemm = LayerGemm(op.epilogue, args, layout, out[0] * out[1] * out[2]);
        if (is_pointwise) gemm.dense_a = In(args, 0);
        gemm.Run(context,
                 Windows{context.simd, op, in, out, weight[3], is_pointwise, AsWords(In(args, 0))},
                 Scratch(args));
      },
      context.max_threads() * kGemmScratchWords);
}

CpuKernel MakeStrassenConv(const op::Conv& op, const KernelSpec& spec, const StrassenLayer& layer,
                           Context context) {
  return KernelOf(
      [=, in = spec.operands[0].shape, out = spec.result.shape, width = spec.operands[1].shape[3],
       is_pointwise = IsPointwise(spec)](const KernelArgs& args) {
        layer.Run(args,
                  Windows{context.simd, op, in, out, width, is_pointwise, AsWords(In(args, 0))});
      },
      layer.scratch_words());
}

CpuKernel MakeRoundedWindowConv(const op::Conv& op, const KernelSpec& spec,
                                const GemmLayout& layout, Context context) {
  constexpr int64_t kRun = 1024;
  Shape in = spec.operands[0].shape;
  const int64_t count = ElementCount(in);
  const int64_t runs = CeilDiv(count, kRun);
  const int64_t start = context.max_threads() * kGemmScratchWords;
  in[3] = layout.format().Words(in[3]);
  return KernelOf(
      [=, width = spec.operands[1].shape[3], out = spec.result.shape](const KernelArgs& args) {
        Word* words = Scratch(args) + start;
        context.ForRanges(runs, kRun, [&](int64_t begin, int64_t end) {
          layout.format().convert_rows({AsWords(In(args, 0) + begin * kRun), 0}, 1,
                                       std::min(count, end * kRun) - begin * kRun, nullptr,
                                       words + layout.format().Words(begin * kRun), 0);
        });
        Gemm gemm = LayerGemm(op.epilogue, args, layout, out[0] * out[1] * out[2]);
        gemm.a_is_converted = true;
        gemm.Run(context, Windows{context.simd, op, in, out, width, false, words}, Scratch(args));
      },
      start + layout.format().Words(runs * kRun));
}

}  // namespace layertap::cpu
