// Makes a convolution's kernel from the algorithm that ChooseMethod names.
#include "layertap/kernels/cpu/conv/conv.h"

#include "layertap/kernels/cpu/conv/depthwise.h"
#include "layertap/kernels/cpu/conv/direct.h"
#include "layertap/kernels/cpu/method.h"

namespace layertap::cpu {
namespace {

// `matrix` packs [filters, depth]. It is given the filters in the order [ky, kx, channel].
Packing PackFilters(const Packing& matrix, const Shape& weight) {
  const int64_t filters = weight[0];
  const int64_t channels = weight[1];
  const int64_t window = weight[2] * weight[3];
  const int64_t depth = window * channels;
  const auto pack = [=, inner = matrix.pack](const float* plain,
                                             std::byte* packed) -> absl::Status {
    if (window == 1) return inner(plain, packed);
    LAYERTAP_ASSIGN_OR_RETURN(const Buffer reordered, AllocateHost(filters * depth * 4));
    auto* to = reinterpret_cast<float*>(reordered.get());
    for (int64_t i = 0; i < filters * window; ++i) {
      const float* from = plain + i / window * depth + i % window;
      for (int64_t c = 0; c < channels; ++c) to[i * channels + c] = from[c * window];
    }
    return inner(to, packed);
  };
  return {absl::StrCat("conv/", matrix.layout), matrix.bytes, pack};
}

CpuKernel FinishWinograd(CpuKernel kernel, const op::Conv& op, const KernelSpec& spec,
                         Context context) {
  kernel.may_overwrite_last = op.epilogue.residual;
  if (op.epilogue.activation && op.epilogue.activation != UnaryKind::kRelu) {
    kernel.run = [context, convolve = std::move(kernel.run), kind = *op.epilogue.activation,
                  count = ElementCount(spec.result.shape)](const KernelArgs& args) {
      LAYERTAP_RETURN_IF_ERROR(convolve(args));
      context.simd.unary(kind, Out(args), Out(args), count, 1, count);
      return absl::OkStatus();
    };
  }
  return kernel;
}

}  // namespace

absl::StatusOr<CpuKernel> Make(const op::Conv& op, const KernelSpec& spec, Context context) {
  const Method method = ChooseMethod(spec, context);
  const auto as_one_product = [&](auto make) {
    const Shape& weight = spec.operands[1].shape;
    const GemmLayout layout(context.simd, method.format, weight[1] * weight[2] * weight[3],
                            weight[0]);
    CpuKernel kernel = make(op, spec, layout, context);
    kernel.weight_packing = PackFilters(layout.packing(), weight);
    kernel.may_overwrite_last = op.epilogue.residual && ReadsResidualFirst(layout);
    return kernel;
  };
  switch (method.algorithm) {
    case Algorithm::kGemm:
      return as_one_product(MakeWindowConv);
    case Algorithm::kStrassen: {
      const StrassenLayer layer(spec, op.epilogue, context);
      CpuKernel kernel = MakeStrassenConv(op, spec, layer, context);
      kernel.weight_packing = PackFilters(layer.packing(), spec.operands[1].shape);
      kernel.may_overwrite_last = op.epilogue.residual;
      return kernel;
    }
    case Algorithm::kRoundedWindows:
      return as_one_product(MakeRoundedWindowConv);
    case Algorithm::kInt8:
      return MakeInt8Conv(op, spec, context);
    case Algorithm::kInt8Winograd:
      return FinishWinograd(MakeInt8WinogradConv(op, spec, context), op, spec, context);
    case Algorithm::kStrips:
      return as_one_product(MakeStripConv);
    case Algorithm::kWinograd:
      return FinishWinograd(MakeWinogradConv(op, spec, method.format, context), op, spec, context);
    case Algorithm::kCompactWinograd:
      return FinishWinograd(MakeCompactWinogradConv(op, spec, context), op, spec, context);
    case Algorithm::kDirect:
      return MakeDirect(spec, context);
    case Algorithm::kDepthwise:
      return MakeDepthwiseConv(spec, context);
  }
  return Internal("a convolution has no algorithm");
}

}  // namespace layertap::cpu
