#include "layertap/core/errors.h"
#include "layertap/kernels/cuda/device/helpers.h"
#include "layertap/kernels/cuda/ops.h"
#include "layertap/kernels/cuda/products.h"
#include "layertap/kernels/geometry.h"

namespace layertap::cuda {
namespace {

// Whether the windows tile the map, as those of a patch embedding do.
bool TakesPatches(const op::Conv& op, const Shape& weight) {
  return op.groups == 1 && weight[2] * weight[3] > 1 && op.stride == Shape{weight[2], weight[3]} &&
         op.dilation == Shape{1, 1} && op.pad == Shape{0, 0, 0, 0};
}

absl::Status AddPatches(const op::Conv& op, Sequence& s) {
  const Shape& out = s.spec().result.shape;
  const Shape map = s.StridesOf(0);
  const int64_t row = op.stride[1] * map[2];
  const Shape patches = {out[0], out[1], out[2], op.stride[0], row};
  const Ref gathered = s.Temporary(s.dtype(), ElementCount(patches));
  s.AddMove(s.Operand(0), {map[0], op.stride[0] * map[1], row, map[1], 1}, gathered, patches);
  return AddLinear(op.epilogue, s, gathered, s.Filter(map[2]), op.stride[0] * row);
}

// The input as cuDNN takes it.
Ref PaddedInput(const op::Conv& op, const ConvShape& shape, Sequence& s) {
  const Shape& map = s.ShapeOf(0);
  const MapSize from = {map[1], map[2], map[3]};
  const MapSize to = {shape.x[2], shape.x[3], shape.x[1]};
  const Shape padded = {map[0], to.height, to.width, to.channels};
  if (padded == map) return s.Multiplicand(0);
  const Ref out = s.Temporary(s.dtype(), ElementCount(padded));
  s.Add([=, x = s.Operand(0), maps = map[0], top = op.pad[0] - shape.pad[0],
         left = op.pad[1] - shape.pad[1]](const Call& call) {
    return shape.folded ? call.Start(FoldMaps{call[x], call[out], maps, from, to, top, left})
                        : call.Start(PadMaps{call[x], call[out], maps, from, to, top, left});
  });
  return out;
}

// Takes from `shape` the parts of its epilogue that cuDNN cannot do, or must not.
absl::StatusOr<SharedChoice> PlanConv(const op::Conv& op, ConvShape& shape, Sequence& s) {
  Notes& notes = s.context().notes();
  // The kernels that are made for groups have no epilogue.
  const bool fuses = op.groups == 1;
  if (fuses && CompilesActivation(op.epilogue, s)) {
    shape.activation = op.epilogue.activation;
    absl::StatusOr<SharedChoice> choice = s.context().Plan(shape);
    if (!absl::IsUnimplemented(choice.status())) return choice;
    notes.Add(kNoCompiledActivation, choice.status().message());
    shape.activation.reset();
  }
  while (fuses && (shape.activation || shape.bias || shape.residual)) {
    absl::StatusOr<SharedChoice> choice = s.context().Plan(shape);
    if (absl::IsUnimplemented(choice.status())) {
      notes.Add("some convolutions run apart from their bias and ReLU", choice.status().message());
      break;
    }
    // In f32 no row is computed again, so each NaN must stay exactly where the CPU has it.
    if (!choice.ok() || (*choice)->keeps_nan || s.precision() != Precision::kF32) return choice;
    notes.Add("some of cuDNN's kernels turn NaN into a number, so ReLUs run apart from them");
    if (!std::exchange(shape.activation, std::nullopt)) break;
  }
  shape.activation.reset();
  shape.bias = shape.residual = false;
  return s.context().Plan(shape);
}

int64_t Count(const Four& size) { return size[0] * size[1] * size[2] * size[3]; }

}  // namespace

absl::Status Lower(const op::Conv& op, Sequence& s) {
  if (TakesPatches(op, s.ShapeOf(1))) return AddPatches(op, s);
  ConvShape shape = ConvShape::Of(s.spec(), s.precision(), s.switches().folded_stem);
  LAYERTAP_ASSIGN_OR_RETURN(const SharedChoice choice, PlanConv(op, shape, s));
  const Ref x = PaddedInput(op, shape, s);
  const Ref filter = shape.folded ? s.FoldedFilter() : s.Filter(shape.filter[1]);
  const Ref bias = Bias(op.epilogue, s, s.dtype());
  const Ref residual = Residual(op.epilogue, s, s.dtype());
  const PlanRefs refs = {x, filter, shape.residual ? residual : Ref{}, shape.bias ? bias : Ref{},
                         s.Product()};
  if (MayHideAFault(*choice, shape.activation.has_value(), s)) {
    // Later kernels rely on this scan, and a folded copy may lack the last row or column. Only a
    // copy that was rounded to f16 has infinities of its own.
    const bool rounded = x.dtype == DType::kF16 && s.Operand(0).dtype != DType::kF16;
    const Ref input = rounded ? x : s.Operand(0);
    s.AddScan({{0, input, rounded ? Count(shape.x) : ElementCount(s.ShapeOf(0))},
               {1, filter, Count(shape.filter)},
               {2, refs[kBias], shape.out[1]},
               {s.LastOperand(), refs[kResidual], Count(shape.out)}});
  }
  s.AddPlan(choice, refs);
  s.AddEpilogue(refs[kResult], shape.activation ? std::nullopt : op.epilogue.activation,
                shape.bias ? Ref{} : bias, shape.residual ? Ref{} : residual);
  return absl::OkStatus();
}

}  // namespace layertap::cuda
