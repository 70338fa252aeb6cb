// Chooses a convolution's algorithm, and packs the filters of those that are one matrix product.
#include "layertap/kernels/cpu/gemm.h"
#include "layertap/kernels/cpu/kernel.h"

namespace layertap::cpu {
namespace {

// In the order [ky, kx, channel].
Packing PackFilters(const GemmFormat& format, const Shape& weight) {
  const int64_t filters = weight[0];
  const int64_t channels = weight[1];
  const int64_t window = weight[2] * weight[3];
  const int64_t depth = window * channels;
  const auto pack = [=](const float* plain, std::byte* packed) -> absl::Status {
    Buffer reordered;
    if (window > 1) {
      LAYERTAP_ASSIGN_OR_RETURN(reordered, AllocateHost(filters * depth * 4));
      auto* to = reinterpret_cast<float*>(reordered.get());
      for (int64_t i = 0; i < filters * window; ++i) {
        const float* from = plain + i / window * depth + i % window;
        for (int64_t c = 0; c < channels; ++c) to[i * channels + c] = from[c * window];
      }
      plain = to;
    }
    format.Pack(plain, 1, depth, reinterpret_cast<float*>(packed));
    return absl::OkStatus();
  };
  return {absl::StrCat("conv/", format.name()), format.floats() * 4, pack};
}

}  // namespace

absl::StatusOr<CpuKernel> Make(const op::Conv& op, const KernelSpec& spec, Context context) {
  if (op.groups > 1) return MakeOneDnnConv(op, spec, context);
  if (SuitsWinograd(op, spec)) return MakeWinogradConv(op, spec, context);
  const Shape& weight = spec.operands[1].shape;
  // So few channels are a picture's, whose faint detail needs more digits than bf16 has.
  if (context.method == Method::kBF16 && weight[1] <= 4) context.method = Method::kInt16;
  const GemmFormat format = LayerFormat(context, weight[1] * weight[2] * weight[3], weight[0]);
  const auto make = SuitsStrips(op, spec)            ? MakeStripConv
                    : SuitsWords(op, weight, format) ? MakeWordConv
                                                     : MakeWindowConv;
  CpuKernel kernel = make(op, spec, format, context);
  kernel.weight_packing = PackFilters(format, weight);
  kernel.may_overwrite_last = op.epilogue.residual && ReadsResidualFirst(format);
  return kernel;
}

}  // namespace layertap::cpu
