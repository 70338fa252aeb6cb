// Linear, MatMul and Attention.
#include "layertap/kernels/cpu/gemm.h"
#include "layertap/kernels/cpu/kernel.h"
#include "layertap/kernels/geometry.h"

namespace layertap::cpu {
namespace {

// Keeps each part of a thread's scratch aligned.
constexpr int64_t kAlignedFloats = kDeviceAlignment / sizeof(float);

// Where matrix `index` of the result's leading axes starts in an operand.
int64_t MatrixStart(int64_t index, const Shape& result, const Shape& strides) {
  int64_t start = 0;
  for (size_t axis = result.size() - 2; axis-- > 0; index /= result[axis]) {
    start += index % result[axis] * strides[axis];
  }
  return start;
}

}  // namespace

CpuKernel Make(const op::Linear& op, const KernelSpec& spec, Context context) {
  const int64_t columns = spec.operands[1].shape[0];
  const int64_t depth = spec.operands[1].shape[1];
  const int64_t rows = ElementCount(spec.result.shape) / columns;
  const Simd& simd = context.simd;
  CpuKernel kernel = KernelOf(
      [=](const KernelArgs& args) {
        LayerGemm(op.epilogue, args, rows, depth, columns)
            .Run(context, PlainRows{In(args, 0), depth}, Scratch(args));
      },
      context.max_threads() * kGemmScratchFloats);
  kernel.weight_packing = {
      absl::StrCat("linear/", simd.panel_columns), PackedFloats(simd, depth, columns) * 4,
      [&simd, depth, columns](const float* plain, std::byte* packed) {
        PackColumns(simd, plain, 1, depth, depth, columns, reinterpret_cast<float*>(packed));
        return absl::OkStatus();
      }};
  return kernel;
}

CpuKernel Make(const op::MatMul&, const KernelSpec& spec, Context context) {
  const Shape& shape = spec.result.shape;
  const int64_t rows = shape[shape.size() - 2];
  const int64_t columns = shape.back();
  const int64_t depth = spec.operands[0].shape.back();
  const Shape a_strides = BroadcastStrides(spec.operands[0].shape, shape);
  const Shape b_strides = BroadcastStrides(spec.operands[1].shape, shape);
  const int64_t own_floats =
      kGemmScratchFloats + RoundUp(PackedFloats(context.simd, depth, columns), kAlignedFloats);
  const auto run = [=](const KernelArgs& args) {
    context.ForEach(ElementCount(shape) / (rows * columns), [&](int64_t index, int thread) {
      float* scratch = Scratch(args) + thread * own_floats;
      float* packed = scratch + kGemmScratchFloats;
      PackColumns(context.simd, In(args, 1) + MatrixStart(index, shape, b_strides), columns, 1,
                  depth, columns, packed);
      Gemm{rows, depth, columns, packed, Out(args) + index * rows * columns, columns}.Run(
          context.simd, PlainRows{In(args, 0) + MatrixStart(index, shape, a_strides), depth},
          scratch);
    });
  };
  return KernelOf(run, context.max_threads() * own_floats);
}

// One head at a time, and in it a block of queries at a time, so that the scores stay in cache.
CpuKernel Make(const op::Attention& op, const KernelSpec& spec, Context context) {
  constexpr int64_t kQueryBlock = 8 * kTileRows;
  const Shape& shape = spec.result.shape;
  const int64_t queries = shape[1];
  const int64_t width = shape[2];
  const int64_t keys = spec.operands[1].shape[1];
  const int64_t size = width / op.heads;
  const int64_t key_floats = RoundUp(PackedFloats(context.simd, size, keys), kAlignedFloats);
  const int64_t value_floats = RoundUp(PackedFloats(context.simd, keys, size), kAlignedFloats);
  const int64_t score_stride = BlockStride(keys);
  const int64_t own_floats =
      key_floats + value_floats + kQueryBlock * score_stride + kGemmScratchFloats;
  const auto run = [=](const KernelArgs& args) {
    const Simd& simd = context.simd;
    context.ForEach(shape[0] * op.heads, [&](int64_t task, int thread) {
      float* packed_keys = Scratch(args) + thread * own_floats;
      float* packed_values = packed_keys + key_floats;
      float* scores = packed_values + value_floats;
      float* scratch = scores + kQueryBlock * score_stride;
      const int64_t row = task / op.heads;
      const int64_t head = task % op.heads * size;
      PackColumns(simd, In(args, 1) + row * keys * width + head, 1, width, size, keys, packed_keys);
      PackColumns(simd, In(args, 2) + row * keys * width + head, width, 1, keys, size,
                  packed_values);
      for (int64_t first = 0; first < queries; first += kQueryBlock) {
        const int64_t count = std::min(kQueryBlock, queries - first);
        const int64_t at = (row * queries + first) * width + head;
        Gemm{count, size, keys, packed_keys, scores, score_stride}.Run(
            simd, PlainRows{In(args, 0) + at, width}, scratch);
        for (float* line = scores; line < scores + count * score_stride; line += score_stride) {
          simd.softmax(line, op.scale, line, keys);
        }
        Gemm{count, keys, size, packed_values, Out(args) + at, width}.Run(
            simd, PlainRows{scores, score_stride}, scratch);
      }
    });
  };
  return KernelOf(run, context.max_threads() * own_floats);
}

}  // namespace layertap::cpu
