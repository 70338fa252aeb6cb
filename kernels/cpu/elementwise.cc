// Kernels that compute or move one element at a time.
#include <array>
#include <bit>
#include <cstring>

#include "layertap/kernels/cpu/kernel.h"
#include "layertap/kernels/geometry.h"

namespace layertap::cpu {
namespace {

// Walks a dense result in runs that are as long as the strides of two operands allow.
class Runs {
 public:
  using Pair = std::array<int64_t, 2>;

  Runs(const Shape& shape, const Shape& a_strides, const Shape& b_strides) {
    for (size_t i = shape.size(); i-- > 0;) {
      if (shape[i] == 1) continue;
      const Pair strides = {a_strides[i], b_strides[i]};
      if (!axes_.empty() && strides == axes_.back().End()) {
        axes_.back().size *= shape[i];
      } else {
        axes_.push_back({shape[i], strides});
      }
    }
    while (axes_.size() < 2) axes_.push_back({1, {0, 0}});
    count_ = ElementCount(shape) / length();
  }

  int64_t length() const { return axes_[0].size; }
  // The operands' strides inside a run.
  Pair steps() const { return axes_[0].strides; }

  // Their strides from one run to the next in a sheet.
  Pair pitches() const { return axes_[1].strides; }

  // Calls body(result offset, operand offsets, count) for each sheet: runs that follow each other
  // along the second axis, and so need no more divisions.
  template <typename Body>
  void ForEachSheet(const Context& context, Body body) const {
    context.ForRanges(count_, length(), [&](int64_t begin, int64_t end) {
      for (int64_t run = begin; run < end;) {
        Pair offsets = {0, 0};
        int64_t rest = run;
        for (size_t i = 1; i < axes_.size(); rest /= axes_[i++].size) {
          offsets[0] += rest % axes_[i].size * axes_[i].strides[0];
          offsets[1] += rest % axes_[i].size * axes_[i].strides[1];
        }
        const int64_t count = std::min(end - run, axes_[1].size - run % axes_[1].size);
        body(run * length(), offsets, count);
        run += count;
      }
    });
  }

 private:
  struct Axis {
    Pair End() const { return {strides[0] * size, strides[1] * size}; }

    int64_t size;
    Pair strides;
  };

  // At least two, the innermost first.
  std::vector<Axis> axes_;
  int64_t count_;
};

// `step` and `pitch` count elements of kSize bytes.
template <int64_t kSize>
void CopySheet(const std::byte* from, int64_t step, int64_t pitch, int64_t length, int64_t count,
               std::byte* to) {
  const auto copy = [&](int64_t i) { std::memcpy(to + i * kSize, from + i * step * kSize, kSize); };
  for (; count > 0; --count, from += pitch * kSize, to += length * kSize) {
    if (step == 1) {
      std::memcpy(to, from, length * kSize);
    } else if (length == 3) {
      // The planes of an RGB image. A loop would take longer than its copies.
      copy(0);
      copy(1);
      copy(2);
    } else {
      for (int64_t i = 0; i < length; ++i) copy(i);
    }
  }
}

CpuKernel StridedCopy(const KernelSpec& spec, const Shape& strides, int64_t start,
                      Context context) {
  const int64_t size = ByteSize(spec.result.dtype);
  constexpr std::array kCopies = {CopySheet<1>, CopySheet<2>, CopySheet<4>, CopySheet<8>};
  const auto copy = kCopies[std::countr_zero<uint64_t>(size)];
  return KernelOf([=, runs = Runs(spec.result.shape, strides, strides)](const KernelArgs& args) {
    runs.ForEachSheet(context, [&](int64_t at, Runs::Pair offsets, int64_t count) {
      copy(args.operands[0] + (start + offsets[0]) * size, runs.steps()[0], runs.pitches()[0],
           runs.length(), count, args.result + at * size);
    });
  });
}

}  // namespace

CpuKernel Make(const op::Cast&, const KernelSpec& spec, Context) {
  const DType dtype = spec.operands[0].dtype;
  return KernelOf([dtype, count = ElementCount(spec.result.shape)](const KernelArgs& args) {
    ConvertToFloat(dtype, args.operands[0], count, Out(args));
  });
}

CpuKernel Make(const op::Lookup&, const KernelSpec& spec, Context context) {
  const int64_t channels = spec.result.shape.back();
  const int64_t pixels = ElementCount(spec.result.shape) / channels;
  return KernelOf([=](const KernelArgs& args) {
    const auto* in = reinterpret_cast<const uint8_t*>(args.operands[0]);
    const float* table = In(args, 1);
    float* out = Out(args);
    context.ForRanges(pixels, channels, [=](int64_t begin, int64_t end) {
      for (int64_t i = begin * channels; i < end * channels; i += channels) {
        const auto look_up = [&](int64_t c) { out[i + c] = table[c * 256 + in[i + c]]; };
        if (channels == 3) {
          // An RGB image. A loop would take longer than its work.
          look_up(0);
          look_up(1);
          look_up(2);
        } else {
          for (int64_t c = 0; c < channels; ++c) look_up(c);
        }
      }
    });
  });
}

CpuKernel Make(const op::Unary& op, const KernelSpec& spec, Context context) {
  return KernelOf([=, count = ElementCount(spec.result.shape)](const KernelArgs& args) {
    context.ForRanges(count, 1, [&](int64_t begin, int64_t end) {
      context.simd.unary(op.kind, In(args, 0) + begin, Out(args) + begin, end - begin, 1,
                         end - begin);
    });
  });
}

CpuKernel Make(const op::Binary& op, const KernelSpec& spec, Context context) {
  const Shape& shape = spec.result.shape;
  const Runs runs(shape, BroadcastStrides(spec.operands[0].shape, shape),
                  BroadcastStrides(spec.operands[1].shape, shape));
  return KernelOf([=](const KernelArgs& args) {
    runs.ForEachSheet(context, [&](int64_t at, Runs::Pair offsets, int64_t count) {
      const auto [a_pitch, b_pitch] = runs.pitches();
      for (int64_t run = 0; run < count; ++run) {
        context.simd.binary(op.kind, In(args, 0) + offsets[0] + run * a_pitch, runs.steps()[0],
                            In(args, 1) + offsets[1] + run * b_pitch, runs.steps()[1],
                            Out(args) + at + run * runs.length(), runs.length());
      }
    });
  });
}

CpuKernel Make(const op::Transpose& op, const KernelSpec& spec, Context context) {
  const Shape dense = DenseStrides(spec.operands[0].shape);
  Shape strides;
  for (const int64_t axis : op.order) strides.push_back(dense[axis]);
  return StridedCopy(spec, strides, 0, context);
}

CpuKernel Make(const op::Slice& op, const KernelSpec& spec, Context context) {
  const Shape strides = DenseStrides(spec.operands[0].shape);
  return StridedCopy(spec, strides, op.start * strides[op.axis], context);
}

CpuKernel Make(const op::Broadcast&, const KernelSpec& spec, Context context) {
  return StridedCopy(spec, BroadcastStrides(spec.operands[0].shape, spec.result.shape), 0, context);
}

CpuKernel Make(const op::Concat& op, const KernelSpec& spec, Context context) {
  const AxisSplit split(spec.result.shape, op.axis, op.axis);
  std::vector<int64_t> lengths;
  lengths.reserve(spec.operands.size());
  for (const ArraySpec& part : spec.operands) lengths.push_back(part.bytes() / split.outer);
  return KernelOf([=, whole = spec.result.bytes() / split.outer](const KernelArgs& args) {
    context.ForRanges(split.outer, split.middle * split.inner, [&](int64_t begin, int64_t end) {
      std::byte* to = args.result + begin * whole;
      for (int64_t outer = begin; outer < end; ++outer) {
        for (size_t part = 0; part < lengths.size(); ++part) {
          to = std::copy_n(args.operands[part] + outer * lengths[part], lengths[part], to);
        }
      }
    });
  });
}

}  // namespace layertap::cpu
