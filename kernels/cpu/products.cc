// Linear, MatMul and Attention.
#include <array>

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
  const GemmFormat format = LayerFormat(context, depth, columns);
  CpuKernel kernel = KernelOf(
      [=](const KernelArgs& args) {
        Gemm gemm = LayerGemm(op.epilogue, args, format, rows);
        gemm.dense_a = In(args, 0);
        gemm.Run(context, PlainRows{In(args, 0), depth}, Scratch(args));
      },
      context.max_threads() * kGemmScratchFloats);
  kernel.may_overwrite_last = op.epilogue.residual && ReadsResidualFirst(format);
  kernel.weight_packing = {absl::StrCat("linear/", format.name()), format.floats() * 4,
                           [format](const float* plain, std::byte* packed) {
                             format.Pack(plain, 1, format.depth(),
                                         reinterpret_cast<float*>(packed));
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
  const GemmFormat format(context.simd, Method::kPlain, depth, columns);
  const int64_t own_floats = kGemmScratchFloats + RoundUp(format.floats(), kAlignedFloats);
  const auto run = [=](const KernelArgs& args) {
    context.ForEach(ElementCount(shape) / (rows * columns), [&](int64_t index, int thread) {
      float* scratch = Scratch(args) + thread * own_floats;
      float* packed = scratch + kGemmScratchFloats;
      format.Pack(In(args, 1) + MatrixStart(index, shape, b_strides), columns, 1, packed);
      Gemm{format, rows, packed, Out(args) + index * rows * columns, columns}.Run(
          PlainRows{In(args, 0) + MatrixStart(index, shape, a_strides), depth}, scratch);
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
  const int64_t blocks = CeilDiv(queries, kQueryBlock);
  // The number of queries has no say, so that a token's bytes do not depend on the other taps.
  const bool round = context.method == Method::kBF16 && std::min(keys, size) >= 32;
  const Method method = round ? Method::kBF16 : Method::kPlain;
  const GemmFormat key_format(context.simd, method, size, keys);
  const GemmFormat value_format(context.simd, method, keys, size);
  const int64_t key_floats = RoundUp(key_format.floats(), kAlignedFloats);
  const int64_t value_floats = RoundUp(value_format.floats(), kAlignedFloats);
  const int64_t score_stride = BlockStride(keys);
  const int64_t own_floats =
      key_floats + value_floats + kQueryBlock * score_stride + kGemmScratchFloats;
  std::array<int64_t, 3> pitches{};
  for (size_t i = 0; i < pitches.size(); ++i) pitches[i] = std::max(spec.operands[i].pitch, width);
  const auto run = [=](const KernelArgs& args) {
    context.ForEach(shape[0] * op.heads, [&](int64_t task, int thread) {
      float* packed_keys = Scratch(args) + thread * own_floats;
      float* packed_values = packed_keys + key_floats;
      float* scores = packed_values + value_floats;
      float* scratch = scores + kQueryBlock * score_stride;
      const int64_t row = task / op.heads;
      const int64_t head = task % op.heads * size;
      key_format.Pack(In(args, 1) + row * keys * pitches[1] + head, 1, pitches[1], packed_keys);
      value_format.Pack(In(args, 2) + row * keys * pitches[2] + head, pitches[2], 1, packed_values);
      for (int64_t block = 0; block < blocks; ++block) {
        const int64_t first = row * queries + queries * block / blocks;
        const int64_t count = row * queries + queries * (block + 1) / blocks - first;
        Gemm{key_format, count, packed_keys, scores, score_stride}.Run(
            PlainRows{In(args, 0) + first * pitches[0] + head, pitches[0]}, scratch);
        for (float* line = scores; line < scores + count * score_stride; line += score_stride) {
          context.simd.softmax(line, op.scale, line, keys);
        }
        Gemm{value_format, count, packed_values, Out(args) + first * width + head, width}.Run(
            PlainRows{scores, score_stride}, scratch);
      }
    });
  };
  return KernelOf(run, context.max_threads() * own_floats);
}

}  // namespace layertap::cpu
