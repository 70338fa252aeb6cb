// Attention, with one head of one row as each task.
#include "layertap/kernels/cpu/simd/attention.h"

#include "layertap/kernels/cpu/kernel.h"
#include "layertap/kernels/geometry.h"

namespace layertap::cpu {

CpuKernel Make(const op::Attention& op, const KernelSpec& spec, Context context) {
  const Shape& out = spec.result.shape;
  const auto pitch = [&](int i) {
    return std::max(spec.operands[i].pitch, spec.operands[i].shape[2]);
  };
  const bool biased = spec.operands.size() > 3;
  const Shape bias = biased ? spec.operands[3].shape : Shape(4, 1);
  const Shape bias_strides = BroadcastStrides(bias, bias);
  const int64_t keys = spec.operands[1].shape[1];
  const int64_t reach = op.window > 0 ? std::min(op.window, keys) : keys + out[1];
  const HeadShape shape = {.queries = out[1],
                           .keys = keys,
                           .size = out[2] / op.heads,
                           .scale = op.scale,
                           .back = reach,
                           .ahead = op.causal ? 0 : reach,
                           .query_pitch = pitch(0),
                           .key_pitch = pitch(1),
                           .value_pitch = pitch(2),
                           .bias_pitch = bias_strides[2],
                           .out_pitch = out[2]};
  // So many neighbouring heads share their keys and values.
  const int64_t group = out[2] / spec.operands[1].shape[2];
  const AttentionLoops loops = BestAttentionLoops();
  const int64_t own_floats = loops.scratch_floats(shape);
  const auto run = [=](const KernelArgs& args) {
    context.ForEach(out[0] * op.heads, [&](int64_t task, int thread) {
      const int64_t row = task / op.heads;
      const int64_t head = task % op.heads;
      const int64_t shared = head / group * shape.size;
      const int64_t bias_start = row % bias[0] * bias_strides[0] + head * bias_strides[1];
      loops.attend(
          shape,
          {.queries = In(args, 0) + row * shape.queries * shape.query_pitch + head * shape.size,
           .keys = In(args, 1) + row * keys * shape.key_pitch + shared,
           .values = In(args, 2) + row * keys * shape.value_pitch + shared,
           .bias = biased ? In(args, 3) + bias_start : nullptr,
           .out = Out(args) + row * shape.queries * shape.out_pitch + head * shape.size},
          AsFloats(Scratch(args)) + thread * own_floats);
    });
  };
  return KernelOf(run, context.max_threads() * own_floats);
}

}  // namespace layertap::cpu
