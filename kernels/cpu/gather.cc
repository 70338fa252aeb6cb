#include <cmath>

#include "layertap/kernels/cpu/kernel.h"
#include "layertap/kernels/geometry.h"

namespace layertap::cpu {

CpuKernel Make(const op::Gather& op, const KernelSpec& spec, Context context) {
  const AxisSplit split(spec.operands[0].shape, op.axis, op.axis);
  const int64_t count = ElementCount(spec.operands[1].shape);
  const auto size = static_cast<double>(split.middle);
  const DType dtype = spec.operands[1].dtype;
  const int64_t width = ByteSize(dtype);
  const int64_t element = ByteSize(spec.result.dtype);
  const int64_t run = split.inner * element;
  const std::byte* missing = MissingElement(spec.result.dtype);
  return KernelOf([=](const KernelArgs& args) {
    context.ForRanges(split.outer * count, split.inner, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        float stored = 0;
        ConvertToFloat(dtype, args.operands[1] + i % count * width, 1, &stored);
        const double index = std::trunc(stored);
        std::byte* to = args.result + i * run;
        if (index >= -size && index < size) {
          const auto position = static_cast<int64_t>(index < 0 ? index + size : index);
          std::copy_n(args.operands[0] + (i / count * split.middle + position) * run, run, to);
        } else {
          for (int64_t k = 0; k < run; ++k) to[k] = missing[k % element];
        }
      }
    });
  });
}

}  // namespace layertap::cpu
