// Kernels that combine the elements of a window or a line.
#include <cmath>

#include "layertap/kernels/cpu/kernel.h"
#include "layertap/kernels/geometry.h"

namespace layertap::cpu {
namespace {

// Calls body(image, y, x, out) for each pixel of a channels-last result.
template <typename Body>
CpuKernel EachPixel(const KernelSpec& spec, Context context, Body body) {
  const Shape& in = spec.operands[0].shape;
  const int64_t image_floats = in[1] * in[2] * in[3];
  return KernelOf([=, shape = spec.result.shape](const KernelArgs& args) {
    context.ForRanges(shape[0] * shape[1], 4 * shape[2] * shape[3],
                      [&](int64_t begin, int64_t end) {
                        for (int64_t line = begin; line < end; ++line) {
                          for (int64_t x = 0; x < shape[2]; ++x) {
                            body(In(args, 0) + line / shape[1] * image_floats, line % shape[1], x,
                                 Out(args) + (line * shape[2] + x) * shape[3]);
                          }
                        }
                      });
  });
}

// Calls body(args, index) for each of `count` pieces of work.
template <typename Body>
CpuKernel EachIndex(int64_t count, int64_t work, Context context, Body body) {
  return KernelOf([=](const KernelArgs& args) {
    context.ForRanges(count, work, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) body(args, i);
    });
  });
}

// Combines `count` runs of `length` elements, `stride` apart, into `out`. Halving keeps the
// rounding error of a long sum small.
constexpr int64_t kCombinedLength = 256;
void Combine(const Simd& simd, BinaryKind kind, const float* in, int64_t count, int64_t stride,
             int64_t length, float* out) {
  if (count > 128) {
    float other[kCombinedLength];
    Combine(simd, kind, in, count / 2, stride, length, out);
    Combine(simd, kind, in + count / 2 * stride, count - count / 2, stride, length, other);
    return simd.binary(kind, out, 1, other, 1, out, length);
  }
  std::copy_n(in, length, out);
  for (int64_t i = 1; i < count; ++i) simd.binary(kind, out, 1, in + i * stride, 1, out, length);
}

void Divide(const Simd& simd, float* values, int64_t count, int64_t by) {
  const auto divisor = static_cast<float>(by);
  simd.binary(BinaryKind::kDiv, values, 1, &divisor, 0, values, count);
}

}  // namespace

CpuKernel Make(const op::Pool& op, const KernelSpec& spec, Context context) {
  const Shape& in = spec.operands[0].shape;
  const bool average = op.kind == op::Pool::Kind::kAverage;
  return EachPixel(spec, context, [=](const float* image, int64_t oy, int64_t ox, float* out) {
    const int64_t channels = in[3];
    const int64_t top = oy * op.stride[0] - op.pad[0];
    const int64_t left = ox * op.stride[1] - op.pad[1];
    const int64_t y = std::max<int64_t>(top, 0);
    const int64_t x = std::max<int64_t>(left, 0);
    const int64_t lines = std::min(top + op.kernel[0], in[1]) - y;
    const int64_t columns = std::min(left + op.kernel[1], in[2]) - x;
    context.simd.pool(!average, image + (y * in[2] + x) * channels, in[2] * channels, lines,
                      columns, channels, out);
    const int64_t count = op.count_padding ? op.kernel[0] * op.kernel[1] : lines * columns;
    if (average) Divide(context.simd, out, channels, count);
  });
}

CpuKernel Make(const op::Resize& op, const KernelSpec& spec, Context context) {
  const Shape& in = spec.operands[0].shape;
  const auto rows = ResizeTaps(op, in[1], op.height);
  const auto columns = ResizeTaps(op, in[2], op.width);
  return EachPixel(spec, context, [=](const float* image, int64_t oy, int64_t ox, float* out) {
    std::fill_n(out, in[3], 0.0F);
    for (const ResizeTap& y : rows[oy]) {
      for (const ResizeTap& x : columns[ox]) {
        context.simd.add_scaled(image + (y.index * in[2] + x.index) * in[3], y.weight * x.weight,
                                out, in[3]);
      }
    }
  });
}

CpuKernel Make(const op::LayerNorm& op, const KernelSpec& spec, Context context) {
  const int64_t length = spec.result.shape.back();
  return KernelOf([=, lines = ElementCount(spec.result.shape) / length](const KernelArgs& args) {
    context.ForRanges(lines, 2 * length, [&](int64_t begin, int64_t end) {
      context.simd.layer_norm(In(args, 0) + begin * length, In(args, 1), In(args, 2), op.epsilon,
                              Out(args) + begin * length, length, end - begin);
    });
  });
}

CpuKernel Make(const op::Softmax& op, const KernelSpec& spec, Context context) {
  const AxisSplit split(spec.result.shape, op.axis, op.axis);
  const int64_t length = split.middle;
  if (split.inner == 1) {
    return EachIndex(split.outer, 4 * length, context, [=](const KernelArgs& args, int64_t line) {
      context.simd.softmax(In(args, 0) + line * length, 1, Out(args) + line * length, length);
    });
  }
  const auto strided = [=](const KernelArgs& args) {
    context.ForEach(split.outer, [&](int64_t outer, int thread) {
      float* line = AsFloats(Scratch(args)) + thread * length;
      for (int64_t inner = 0; inner < split.inner; ++inner) {
        const int64_t start = outer * length * split.inner + inner;
        for (int64_t i = 0; i < length; ++i) line[i] = In(args, 0)[start + i * split.inner];
        context.simd.softmax(line, 1, line, length);
        for (int64_t i = 0; i < length; ++i) Out(args)[start + i * split.inner] = line[i];
      }
    });
  };
  return KernelOf(strided, context.max_threads() * length);
}

CpuKernel Make(const op::Reduce& op, const KernelSpec& spec, Context context) {
  using enum op::Reduce::Kind;
  const AxisSplit split(spec.operands[0].shape, op.first_axis, op.last_axis);
  const int64_t pieces = CeilDiv(split.inner, kCombinedLength);
  // The last axis has a loop of its own. It is chosen by position and not by `inner`, which may be
  // the number of rows.
  const bool along_line = op.kind != kMax && op.last_axis + 1 == std::ssize(spec.result.shape);
  const auto reduce = [=](const KernelArgs& args, int64_t task) {
    const int64_t outer = task / pieces;
    const int64_t start = task % pieces * kCombinedLength;
    const int64_t length = std::min(kCombinedLength, split.inner - start);
    const float* in = In(args, 0) + outer * split.middle * split.inner + start;
    float* out = Out(args) + outer * split.inner + start;
    if (along_line) {
      *out = context.simd.sum(in, split.middle);
    } else {
      Combine(context.simd, op.kind == kMax ? BinaryKind::kMax : BinaryKind::kAdd, in, split.middle,
              split.inner, length, out);
    }
    if (op.kind == kMean) Divide(context.simd, out, length, split.middle);
  };
  return EachIndex(split.outer * pieces, split.middle * split.inner / pieces, context, reduce);
}

}  // namespace layertap::cpu
