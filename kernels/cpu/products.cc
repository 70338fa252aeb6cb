// Linear and MatMul.
#include "layertap/kernels/cpu/conv/direct.h"
#include "layertap/kernels/cpu/gemm/gemm.h"
#include "layertap/kernels/cpu/gemm/int8_gemm.h"
#include "layertap/kernels/cpu/gemm/strassen.h"
#include "layertap/kernels/cpu/method.h"
#include "layertap/kernels/geometry.h"

namespace layertap::cpu {
namespace {

// Where matrix `index` of the result's leading axes starts in an operand.
int64_t MatrixStart(int64_t index, const Shape& result, const Shape& strides) {
  int64_t start = 0;
  for (size_t axis = result.size() - 2; axis-- > 0; index /= result[axis]) {
    start += index % result[axis] * strides[axis];
  }
  return start;
}

CpuKernel MakeStrassenLinear(const op::Linear& op, const KernelSpec& spec, Context context) {
  const StrassenLayer layer(spec, op.epilogue, context);
  CpuKernel kernel = KernelOf(
      [layer, depth = spec.operands[1].shape[1]](const KernelArgs& args) {
        layer.Run(args, PlainRows{AsWords(In(args, 0)), depth});
      },
      layer.scratch_words());
  kernel.may_overwrite_last = op.epilogue.residual;
  kernel.weight_packing = layer.packing();
  return kernel;
}

}  // namespace

CpuKernel Make(const op::Linear& op, const KernelSpec& spec, Context context) {
  const Method method = ChooseMethod(spec, context);
  if (method.algorithm == Algorithm::kInt8) return MakeInt8Linear(op.epilogue, spec, context);
  if (method.algorithm == Algorithm::kDirect) return MakeDirect(spec, context);
  if (method.algorithm == Algorithm::kStrassen) return MakeStrassenLinear(op, spec, context);
  const int64_t columns = spec.operands[1].shape[0];
  const int64_t depth = spec.operands[1].shape[1];
  const int64_t rows = ElementCount(spec.result.shape) / columns;
  const GemmLayout layout(context.simd, method.format, depth, columns);
  CpuKernel kernel = KernelOf(
      [=](const KernelArgs& args) {
        Gemm gemm = LayerGemm(op.epilogue, args, layout, rows);
        gemm.dense_a = In(args, 0);
        gemm.Run(context, PlainRows{AsWords(In(args, 0)), depth}, Scratch(args));
      },
      context.max_threads() * kGemmScratchWords);
  kernel.may_overwrite_last = op.epilogue.residual && ReadsResidualFirst(layout);
  kernel.weight_packing = layout.packing();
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

}  // namespace layertap::cpu
