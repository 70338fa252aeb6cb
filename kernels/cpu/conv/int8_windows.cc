// Dense convolutions in 8-bit integers.
//
// Each pixel is rounded once, into a copy of the images that has their padding. The product reads
// its windows there, so none is copied.
#include "layertap/kernels/cpu/conv/conv.h"
#include "layertap/kernels/cpu/gemm/int8_gemm.h"

namespace layertap::cpu {
namespace {

// One axis of the copy, which leaves out the pixels that a window of one pixel steps over.
struct Axis {
  Axis(const op::Conv& op, const KernelSpec& spec, int axis) {
    const int64_t window = spec.operands[1].shape[2 + axis];
    skip = window == 1 ? op.stride[axis] : 1;
    stride = op.stride[axis] / skip;
    size = (spec.result.shape[1 + axis] - 1) * stride + (window - 1) * op.dilation[axis] + 1;
    pad = op.pad[axis];
    begin = std::min(size, CeilDiv(pad, skip));
    end = std::clamp(CeilDiv(pad + spec.operands[0].shape[1 + axis], skip), begin, size);
  }

  // Where a pixel of the copy lies in the image.
  int64_t Source(int64_t place) const { return place * skip - pad; }

  int64_t skip;
  int64_t pad;
  // These count pixels of the copy. Those from `begin` to `end` are not padding.
  int64_t stride;
  int64_t size;
  int64_t begin;
  int64_t end;
};

class Int8Windows {
 public:
  Int8Windows(const op::Conv& op, const KernelSpec& spec, const Int8Layout& layout, Context context)
      : epilogue_(op.epilogue),
        in_(spec.operands[0].shape),
        out_(spec.result.shape),
        layout_(layout),
        context_(context),
        down_(op, spec, 0),
        across_(op, spec, 1),
        line_words_(across_.size * layout.pixel_words()) {
    const int64_t width = spec.operands[1].shape[3];
    for (int64_t pixel = 0; pixel < layout.pixels; ++pixel) {
      for (const int64_t offset : layout.PixelOffsets()) {
        offsets_.push_back(pixel / width * op.dilation[0] * line_words_ +
                           pixel % width * op.dilation[1] * layout.pixel_words() + offset);
      }
    }
  }

  int64_t scratch_words() const { return in_[0] * down_.size * line_words_; }

  void operator()(const KernelArgs& args) const {
    context_.ForRanges(in_[0] * down_.size, across_.size * in_[3], [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) RoundLine(args, line);
    });
    const RowPlaces places = {.row_step = across_.stride * layout_.pixel_words(),
                              .line_rows = out_[2],
                              .line_step = down_.stride * line_words_,
                              .image_lines = out_[1],
                              .image_step = down_.size * line_words_};
    LayerInt8Gemm(epilogue_, args, context_.simd, layout_, places, offsets_)
        .Run(context_, out_[0] * out_[1] * out_[2]);
  }

 private:
  void RoundLine(const KernelArgs& args, int64_t line) const {
    const auto at = [&](int64_t x) {
      return Scratch(args) + line * line_words_ + x * layout_.pixel_words();
    };
    // A group whose scale is 0 adds nothing, whatever its bytes.
    const auto clear = [&](int64_t begin, int64_t end) { std::fill(at(begin), at(end), Word{}); };
    const int64_t y = line % down_.size;
    if (y < down_.begin || y >= down_.end || across_.begin == across_.end) {
      return clear(0, across_.size);
    }
    const int64_t pixel =
        (line / down_.size * in_[1] + down_.Source(y)) * in_[2] + across_.Source(across_.begin);
    clear(0, across_.begin);
    layout_.RoundRows({AsWords(In(args, 0)) + pixel * in_[3], across_.skip * in_[3]},
                      across_.end - across_.begin, PackedWeight(args), at(across_.begin));
    clear(across_.end, across_.size);
  }

  op::Epilogue epilogue_;
  Shape in_;
  Shape out_;
  Int8Layout layout_;
  Context context_;
  Axis down_;
  Axis across_;
  int64_t line_words_;
  std::vector<int64_t> offsets_;
};

}  // namespace

CpuKernel MakeInt8Conv(const op::Conv& op, const KernelSpec& spec, Context context) {
  const Shape& weight = spec.operands[1].shape;
  const Int8Layout layout = {context.int8, weight[1], weight[2] * weight[3], weight[0]};
  if (layout.pixels == 1 && op.stride == op::Conv().stride && op.pad == op::Conv().pad) {
    return MakeInt8Linear(op.epilogue, spec, context);
  }
  const Int8Windows windows(op, spec, layout, context);
  CpuKernel kernel = KernelOf(windows, windows.scratch_words());
  kernel.weight_packing = layout.MakePacking();
  kernel.may_overwrite_last = op.epilogue.residual;
  return kernel;
}

}  // namespace layertap::cpu
