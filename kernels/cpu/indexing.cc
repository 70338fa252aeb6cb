// Kernels that take elements by their positions, or that give positions.
#include <cmath>

#include "layertap/kernels/cpu/kernel.h"
#include "layertap/kernels/geometry.h"

namespace layertap::cpu {
namespace {

// Takes `count` positions of the middle axis of x. With `each`, every element of the result has an
// index of its own. Otherwise one index takes a whole inner run, in all outer ones.
CpuKernel Pick(const KernelSpec& spec, int64_t axis, int64_t count, bool each, Context context) {
  const AxisSplit split(spec.operands[0].shape, axis, axis);
  const auto size = static_cast<double>(split.middle);
  const DType dtype = spec.operands[1].dtype;
  const int64_t width = ByteSize(dtype);
  const int64_t element = ByteSize(spec.result.dtype);
  const int64_t pieces = each ? split.inner : 1;
  const int64_t run = split.inner / pieces * element;
  const std::byte* missing = MissingElement(spec.result.dtype);
  return KernelOf([=](const KernelArgs& args) {
    context.ForRanges(split.outer * count, split.inner, [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        const std::byte* from = args.operands[0] + line / count * split.middle * pieces * run;
        const std::byte* indices = args.operands[1] + (each ? line * pieces : line % count) * width;
        std::byte* to = args.result + line * pieces * run;
        for (int64_t piece = 0; piece < pieces; ++piece, to += run) {
          float stored = 0;
          ConvertToFloat(dtype, indices + piece * width, 1, &stored);
          const double index = std::trunc(stored);
          if (index >= -size && index < size) {
            const auto position = static_cast<int64_t>(index < 0 ? index + size : index);
            std::copy_n(from + (position * pieces + piece) * run, run, to);
          } else {
            for (int64_t k = 0; k < run; ++k) to[k] = missing[k % element];
          }
        }
      }
    });
  });
}

// Rows of a large table, such as a vocabulary. It stays as its file has it, so only the rows that
// are used take memory.
CpuKernel TakeRows(const KernelSpec& spec, Context context) {
  const AxisSplit split(spec.operands[0].shape, 0, 0);
  const auto size = static_cast<double>(split.middle);
  const int64_t width = split.inner;
  const int64_t count = ElementCount(spec.operands[1].shape);
  const DType dtype = spec.operands[1].dtype;
  const auto run = [=](const KernelArgs& args) {
    const Tensor& table = *reinterpret_cast<const Tensor*>(args.operands[0]);
    LAYERTAP_RETURN_IF_ERROR(table.Check());
    const int64_t row_bytes = width * ByteSize(table.dtype());
    context.ForRanges(count, width, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        float stored = 0;
        ConvertToFloat(dtype, args.operands[1] + i * ByteSize(dtype), 1, &stored);
        const double index = std::trunc(stored);
        float* to = Out(args) + i * width;
        if (index >= -size && index < size) {
          const auto row = static_cast<int64_t>(index < 0 ? index + size : index);
          ConvertToFloat(table.dtype(), table.bytes().data() + row * row_bytes, width, to);
        } else {
          std::fill_n(to, width, NAN);
        }
      }
    });
    // The file may have been written meanwhile.
    return table.Check();
  };
  return {.run = run, .table_as_tensor = true};
}

struct Ranked {
  float key;
  float position;
};

}  // namespace

CpuKernel Make(const op::Gather& op, const KernelSpec& spec, Context context) {
  constexpr int64_t kLargeTableBytes = 4 << 20;
  const ArraySpec& table = spec.operands[0];
  if (op.axis == 0 && table.constant && table.dtype == DType::kF32 &&
      table.bytes() >= kLargeTableBytes) {
    return TakeRows(spec, context);
  }
  return Pick(spec, op.axis, ElementCount(spec.operands[1].shape), false, context);
}

CpuKernel Make(const op::TakeAlongAxis& op, const KernelSpec& spec, Context context) {
  return Pick(spec, op.axis, spec.result.shape[op.axis], true, context);
}

CpuKernel Make(const op::ArgSort& op, const KernelSpec& spec, Context context) {
  const AxisSplit split(spec.result.shape, op.axis, op.axis);
  const int64_t length = split.middle;
  const int64_t lines = split.outer * split.inner;
  // Positions settle ties, so the sort is stable without memory of its own.
  const auto before = [descending = op.descending](Ranked a, Ranked b) {
    if (a.key == b.key || (std::isnan(a.key) && std::isnan(b.key))) return a.position < b.position;
    return (a.key < b.key || std::isnan(b.key)) != descending;
  };
  const auto run = [=](const KernelArgs& args) {
    const int64_t parts = std::min<int64_t>(lines, context.FreeThreads(16 * lines * length));
    context.ForEach(parts, [&](int64_t part, int thread) {
      Ranked* ranked = reinterpret_cast<Ranked*>(args.scratch) + thread * length;
      for (int64_t line = lines * part / parts; line < lines * (part + 1) / parts; ++line) {
        const int64_t start = line / split.inner * length * split.inner + line % split.inner;
        for (int64_t i = 0; i < length; ++i) {
          ranked[i] = {In(args, 0)[start + i * split.inner], static_cast<float>(i)};
        }
        std::sort(ranked, ranked + length, before);
        for (int64_t i = 0; i < length; ++i)
          Out(args)[start + i * split.inner] = ranked[i].position;
      }
    });
  };
  return KernelOf(run, context.max_threads() * 2 * length);
}

}  // namespace layertap::cpu
