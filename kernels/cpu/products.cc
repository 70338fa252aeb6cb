// Linear, MatMul and Attention.
#include <array>

#include "layertap/kernels/cpu/gemm/gemm.h"
#include "layertap/kernels/cpu/method.h"
#include "layertap/kernels/geometry.h"

namespace layertap::cpu {
namespace {

// Keeps each part of a thread's scratch aligned.
constexpr int64_t kAlignedWords = kDeviceAlignment / sizeof(Word);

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
  const GemmLayout layout(context.simd, ChooseMethod(spec, context).format, depth, columns);
  CpuKernel kernel = KernelOf(
      [=](const KernelArgs& args) {
        Gemm gemm = LayerGemm(op.epilogue, args, layout, rows);
        gemm.dense_a = In(args, 0);
        gemm.Run(context, PlainRows{AsWords(In(args, 0)), depth}, Scratch(args));
      },
      context.max_threads() * kGemmScratchWords);
  kernel.may_overwrite_last = op.epilogue.residual && ReadsResidualFirst(layout);
  kernel.weight_packing = {absl::StrCat("linear/", layout.name()), layout.words() * 4,
                           [layout](const float* plain, std::byte* packed) {
                             layout.Pack(plain, 1, layout.depth(), reinterpret_cast<Word*>(packed));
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
  const GemmLayout layout(context.simd, ChooseMethod(spec, context).format, depth, columns);
  const int64_t own_words = kGemmScratchWords + RoundUp(layout.words(), kAlignedWords);
  const auto run = [=](const KernelArgs& args) {
    context.ForEach(ElementCount(shape) / (rows * columns), [&](int64_t index, int thread) {
      Word* scratch = Scratch(args) + thread * own_words;
      Word* packed = scratch + kGemmScratchWords;
      layout.Pack(In(args, 1) + MatrixStart(index, shape, b_strides), columns, 1, packed);
      Gemm{layout, rows, packed, Out(args) + index * rows * columns, columns}.Run(
          PlainRows{AsWords(In(args, 0)) + MatrixStart(index, shape, a_strides), depth}, scratch);
    });
  };
  return KernelOf(run, context.max_threads() * own_words);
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
  const NumberFormat& format = ChooseMethod(spec, context).format;
  const GemmLayout key_layout(context.simd, format, size, keys);
  const GemmLayout value_layout(context.simd, format, keys, size);
  const int64_t key_words = RoundUp(key_layout.words(), kAlignedWords);
  const int64_t value_words = RoundUp(value_layout.words(), kAlignedWords);
  const int64_t score_stride = BlockStride(keys);
  const int64_t own_words =
      key_words + value_words + kQueryBlock * score_stride + kGemmScratchWords;
  std::array<int64_t, 3> pitches{};
  for (size_t i = 0; i < pitches.size(); ++i) pitches[i] = std::max(spec.operands[i].pitch, width);
  const bool has_bias = spec.operands.size() == 4;
  const Shape bias_shape = has_bias ? spec.operands[3].shape : Shape(4, 1);
  const Shape bias_strides = BroadcastStrides(bias_shape, bias_shape);
  const auto run = [=](const KernelArgs& args) {
    context.ForEach(shape[0] * op.heads, [&](int64_t task, int thread) {
      Word* packed_keys = Scratch(args) + thread * own_words;
      Word* packed_values = packed_keys + key_words;
      float* scores = AsFloats(packed_values + value_words);
      Word* scratch = AsWords(scores + kQueryBlock * score_stride);
      const int64_t row = task / op.heads;
      const int64_t head = task % op.heads * size;
      key_layout.Pack(In(args, 1) + row * keys * pitches[1] + head, 1, pitches[1], packed_keys);
      value_layout.Pack(In(args, 2) + row * keys * pitches[2] + head, pitches[2], 1, packed_values);
      for (int64_t block = 0; block < blocks; ++block) {
        const int64_t first = row * queries + queries * block / blocks;
        const int64_t count = row * queries + queries * (block + 1) / blocks - first;
        Gemm{key_layout, count, packed_keys, scores, score_stride}.Run(
            PlainRows{AsWords(In(args, 0)) + first * pitches[0] + head, pitches[0]}, scratch);
        for (int64_t i = 0; i < count; ++i) {
          float* line = scores + i * score_stride;
          if (has_bias) {
            const float* bias = In(args, 3) + row % bias_shape[0] * bias_strides[0] +
                                task % op.heads * bias_strides[1] +
                                (first - row * queries + i) * bias_strides[2];
            context.simd.binary(BinaryKind::kMul, line, 1, &op.scale, 0, line, keys);
            context.simd.binary(BinaryKind::kAdd, line, 1, bias, 1, line, keys);
          }
          context.simd.softmax(line, has_bias ? 1 : op.scale, line, keys);
        }
        Gemm{value_layout, count, packed_values, Out(args) + first * width + head, width}.Run(
            PlainRows{AsWords(scores), score_stride}, scratch);
      }
    });
  };
  return KernelOf(run, context.max_threads() * own_words);
}

}  // namespace layertap::cpu
