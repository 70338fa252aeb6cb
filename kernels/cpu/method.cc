#include "layertap/kernels/cpu/method.h"

#include "layertap/kernels/cpu/simd/int8.h"

namespace layertap::cpu {
namespace {

// With fewer outputs or terms, converting the rows costs much of what 16 bits save. And the small
// layers at the start of a network are those whose features bf16 would change most.
const NumberFormat& LayerFormat(const Context& context, int64_t terms, int64_t outputs,
                                bool reads_picture = false) {
  const int64_t side = std::min(terms, outputs);
  // In int8, these are the layers that do not suit bytes. Without AVX-512 VNNI, f32 is as fast.
  if (context.int8 != nullptr && side >= 32 && context.simd.is_wide() &&
      BestByteProducts() == ByteProducts::kQuads) {
    return context.simd.int16;
  }
  if (context.precision == Precision::kF32 || side < 32) return context.simd.f32;
  // A picture's faint detail needs more digits than bf16 has.
  return side < 128 || reads_picture ? context.simd.int16 : context.simd.bf16;
}

// With fewer channels or pixels, the transforms cost more than they save.
bool SuitsWinograd(const op::Conv& op, const Shape& weight, const Shape& out) {
  return weight[2] == 3 && weight[3] == 3 && op.stride == op::Conv().stride &&
         op.dilation == op::Conv().dilation && weight[0] % 16 == 0 && weight[1] % 16 == 0 &&
         out[1] >= 7 && out[2] >= 7;
}

// Whether the transformed filters would overflow the L2 cache, and an image use each only a few
// times. That kernel has only f32.
bool SuitsCompactWinograd(const Shape& weight, const Shape& out, const Context& context) {
  return context.simd.winograd_compact != nullptr && context.precision == Precision::kF32 &&
         weight[0] % kCompactFilters == 0 &&
         kWinogradPoints * weight[0] * weight[1] * 4 > (1 << 20) &&
         CeilDiv(out[1], 4) * CeilDiv(out[2], 4) <= 2 * kGroupTiles;
}

// The layers with few channels are a network's first, where faint detail is a small signal on a
// large constant. With few outputs, rounding the rows costs what bytes save. Weights that the graph
// computes would be rounded in each launch.
bool SuitsInt8(const KernelSpec& spec) {
  const auto* conv = std::get_if<op::Conv>(&spec.op);
  const Shape& weight = spec.operands[1].shape;
  return spec.operands[1].constant && (conv == nullptr || conv->groups == 1) && weight[1] >= 128 &&
         weight[0] >= 32;
}

// Writing the result column by column has a cost. Only tall windows that overlap repay it, and
// only while a column fills several tiles and its strip stays in the cache.
bool SuitsStrips(const op::Conv& op, const Shape& weight, const Shape& out) {
  constexpr int64_t kMostStripFloats = 1 << 14;
  return op.dilation == op::Conv().dilation && weight[2] >= 5 && weight[2] > op.stride[0] &&
         out[1] >= 4 * kTileRows &&
         (out[1] - 1) * op.stride[0] + weight[2] <= kMostStripFloats / (weight[3] * weight[1]);
}

// Each line of the input is copied with its padding, which must not dwarf it.
bool SuitsDepthwise(const op::Conv& op, const Shape& in, const Shape& out) {
  return op.groups == in[3] && op.groups == out[3] && op.stride[1] <= 8 &&
         op.pad[1] + op.pad[3] <= 4 * in[2] + 128;
}

// Its sums of rows and of weights must be shared by many columns and positions, and its strips of
// two panels must be nearly full. With AVX-512 those sums take a larger part of the time.
bool SuitsStrassen(const KernelSpec& spec, int64_t terms, const Simd& simd) {
  const int64_t outputs = spec.operands[1].shape[0];
  const int64_t least = simd.is_wide() ? 384 : 128;
  return spec.result.of_pictures && spec.operands[1].constant &&
         spec.result.row_stride / outputs >= 128 && std::min(terms, outputs) >= least &&
         RoundUp(outputs, 2 * simd.panel_columns) - outputs <= outputs / 32;
}

// In f32, the blocked product needs more terms to outweigh the ends of its tiles, and more outputs
// to fill its panels. With AVX-512 it is the faster one sooner.
Method BestProduct(const NumberFormat& format, const KernelSpec& spec, const Simd& simd) {
  if (&format != &simd.f32) return {Algorithm::kGemm, format};
  const Shape& weight = spec.operands[1].shape;
  const int64_t terms = ElementCount(weight) / weight[0];
  const bool is_narrow = std::min(terms, weight[0]) < (simd.is_wide() ? 64 : 128);
  if (is_narrow && terms / weight[1] <= 16) return {Algorithm::kDirect, format};
  return {SuitsStrassen(spec, terms, simd) ? Algorithm::kStrassen : Algorithm::kGemm, format};
}

}  // namespace

Method ChooseMethod(const KernelSpec& spec, const Context& context) {
  using enum Algorithm;
  const Simd& simd = context.simd;
  const Shape& out = spec.result.shape;
  if (std::holds_alternative<op::MatMul>(spec.op)) return {kGemm, simd.f32};
  const Shape& weight = spec.operands[1].shape;
  if (context.int8 != nullptr && SuitsInt8(spec)) {
    const auto* conv = std::get_if<op::Conv>(&spec.op);
    const bool transform = conv != nullptr && SuitsWinograd(*conv, weight, out);
    return {transform ? kInt8Winograd : kInt8, kInt8Format};
  }
  const auto* conv = std::get_if<op::Conv>(&spec.op);
  if (conv == nullptr) {
    return BestProduct(LayerFormat(context, weight[1], weight[0]), spec, simd);
  }

  if (conv->groups > 1) {
    return {SuitsDepthwise(*conv, spec.operands[0].shape, out) ? kDepthwise : kDirect, simd.f32};
  }
  if (SuitsWinograd(*conv, weight, out)) {
    if (SuitsCompactWinograd(weight, out, context)) return {kCompactWinograd, simd.f32};
    return {kWinograd, LayerFormat(context, weight[1], weight[0])};
  }
  const int64_t window = weight[2] * weight[3];
  const bool reads_picture = weight[1] <= 4;
  const NumberFormat& format = LayerFormat(context, weight[1] * window, weight[0], reads_picture);
  if (reads_picture && SuitsStrips(*conv, weight, out)) return {kStrips, format};
  // Where windows overlap, it saves work to round the images first, and copy the windows as words.
  const bool overlap = window > conv->stride[0] * conv->stride[1];
  if (&format == &simd.bf16 && weight[1] % 2 == 0 && overlap) return {kRoundedWindows, format};
  return BestProduct(format, spec, simd);
}

}  // namespace layertap::cpu
