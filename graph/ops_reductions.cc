// Norms, softmax, reductions and sorting.
#include <cmath>

#include "layertap/graph/shape_rules.h"

namespace layertap::op {
namespace {

constexpr std::string_view kReduceKinds[] = {"reduce_sum", "reduce_mean", "reduce_max"};

// Each operand after the first has one number for each position of `axis`.
absl::StatusOr<ValueType> InferNorm(const Types& in, int axis, float epsilon) {
  LAYERTAP_RETURN_IF_ERROR(ExpectAxis(in[0], axis));
  const Dim channels = in[0].dims[axis];
  if (channels.batched) return InvalidArgument("the channels cannot be the batch");
  for (size_t i = 1; i < in.size(); ++i) {
    LAYERTAP_RETURN_IF_ERROR(ExpectDims("parameters", in[i], {channels}));
  }
  if (!std::isfinite(epsilon) || epsilon < 0) {
    return InvalidArgument("epsilon must be finite and not negative");
  }
  return in[0];
}

}  // namespace

void BatchNorm::Visit(AttributeVisitor& visit) { visit("epsilon", epsilon); }

absl::StatusOr<ValueType> BatchNorm::Infer(const Types& in) const {
  LAYERTAP_RETURN_IF_ERROR(ExpectFloats(in, 5, 5));
  return InferNorm(in, 1, epsilon);
}

int BatchNorm::MapAxis(const Types&, int operand, int axis) const {
  return operand == 0 && axis != 1 ? axis : kNoAxis;
}

void LayerNorm::Visit(AttributeVisitor& visit) {
  visit("epsilon", epsilon);
  if (computes_sum) visit.Lowered("computes_sum");
}

absl::StatusOr<ValueType> LayerNorm::Infer(const Types& in) const {
  LAYERTAP_RETURN_IF_ERROR(ExpectFloats(in, 3, 3));
  return InferNorm(in, Rank(in[0]) - 1, epsilon);
}

int LayerNorm::MapAxis(const Types& in, int operand, int axis) const {
  return operand == 0 && axis < Rank(in[0]) - 1 ? axis : kNoAxis;
}

void Softmax::Visit(AttributeVisitor& visit) { visit("axis", axis); }

absl::StatusOr<ValueType> Softmax::Infer(const Types& in) const {
  LAYERTAP_RETURN_IF_ERROR(ExpectFloats(in, 1, 1));
  LAYERTAP_RETURN_IF_ERROR(ExpectAxis(in[0], axis));
  return in[0];
}

int Softmax::MapAxis(const Types&, int, int other) const { return other != axis ? other : kNoAxis; }

std::string_view Reduce::KindName(Kind kind) { return kReduceKinds[static_cast<int>(kind)]; }

void Reduce::Visit(AttributeVisitor& visit) {
  visit("kind", kind, kReduceKinds);
  visit("first_axis", first_axis);
  visit("last_axis", last_axis);
}

absl::StatusOr<ValueType> Reduce::Infer(const Types& in) const {
  LAYERTAP_RETURN_IF_ERROR(ExpectFloats(in, 1, 1));
  LAYERTAP_RETURN_IF_ERROR(ExpectAxis(in[0], first_axis));
  LAYERTAP_RETURN_IF_ERROR(ExpectAxis(in[0], last_axis));
  if (first_axis > last_axis) return InvalidArgument("the first axis comes after the last");
  ValueType out = in[0];
  for (int64_t axis = first_axis; axis <= last_axis; ++axis) {
    out.dims[axis] = 1;
    out.roles = RolesAfterChanging(out, axis);
  }
  return out;
}

int Reduce::MapAxis(const Types&, int, int axis) const {
  return axis < first_axis || axis > last_axis ? axis : kNoAxis;
}

double Reduce::Flops(const Types& in, const ValueType&) const {
  return static_cast<double>(ElementCount(Resolve(in[0].dims, 1)));
}

void ArgSort::Visit(AttributeVisitor& visit) {
  visit("axis", axis);
  visit("descending", descending);
}

absl::StatusOr<ValueType> ArgSort::Infer(const Types& in) const {
  LAYERTAP_RETURN_IF_ERROR(ExpectFloats(in, 1, 1));
  LAYERTAP_RETURN_IF_ERROR(ExpectIndexedAxis(in[0], axis));
  return ValueType{.dims = in[0].dims, .roles = RolesAfterChanging(in[0], axis)};
}

int ArgSort::MapAxis(const Types&, int, int other) const { return other != axis ? other : kNoAxis; }

}  // namespace layertap::op
