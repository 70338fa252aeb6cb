// Ops that work element by element.
#include "layertap/graph/shape_rules.h"

namespace layertap::op {
namespace {

#define LAYERTAP_ROW(kind, name, value) name,
constexpr std::string_view kUnaryNames[] = {LAYERTAP_UNARY_KINDS(LAYERTAP_ROW)};
constexpr std::string_view kBinaryNames[] = {LAYERTAP_BINARY_KINDS(LAYERTAP_ROW)};
#undef LAYERTAP_ROW

}  // namespace

void Cast::Visit(AttributeVisitor&) {}

absl::StatusOr<ValueType> Cast::Infer(const Types& in) const {
  LAYERTAP_RETURN_IF_ERROR(ExpectCount(in, 1, 1));
  return ValueType{DType::kF32, in[0].dims, in[0].roles};
}

int Cast::MapAxis(const Types&, int, int axis) const { return axis; }

void Lookup::Visit(AttributeVisitor&) {}

absl::StatusOr<ValueType> Lookup::Infer(const Types& in) const {
  LAYERTAP_RETURN_IF_ERROR(ExpectCount(in, 2, 2));
  const ValueType& x = in[0];
  if (x.dtype != DType::kU8 || x.dims.empty() || x.dims.back().batched ||
      in[1].dtype != DType::kF32) {
    return InvalidArgument("it takes u8[..., channels] and an f32 table");
  }
  LAYERTAP_RETURN_IF_ERROR(ExpectDims("table", in[1], {x.dims.back(), 256}));
  return ValueType{DType::kF32, x.dims, x.roles};
}

int Lookup::MapAxis(const Types& in, int operand, int axis) const {
  return operand == 0 && axis < Rank(in[0]) - 1 ? axis : kNoAxis;
}

std::string_view Unary::KindName(Kind kind) { return kUnaryNames[static_cast<int>(kind)]; }

void Unary::Visit(AttributeVisitor& visit) { visit("kind", kind, kUnaryNames); }

absl::StatusOr<ValueType> Unary::Infer(const Types& in) const {
  LAYERTAP_RETURN_IF_ERROR(ExpectFloats(in, 1, 1));
  return in[0];
}

int Unary::MapAxis(const Types&, int, int axis) const { return axis; }

std::string_view Binary::KindName(Kind kind) { return kBinaryNames[static_cast<int>(kind)]; }

void Binary::Visit(AttributeVisitor& visit) { visit("kind", kind, kBinaryNames); }

absl::StatusOr<ValueType> Binary::Infer(const Types& in) const {
  LAYERTAP_RETURN_IF_ERROR(ExpectFloats(in, 2, 2));
  ValueType out;
  LAYERTAP_ASSIGN_OR_RETURN(out.dims, BroadcastDims(in[0].dims, in[1].dims));
  for (const ValueType& operand : in) {
    if (operand.roles.kind == Roles::Kind::kNone || operand.dims != out.dims) continue;
    // Operands that contradict each other leave the roles unknown.
    if (out.roles.kind != Roles::Kind::kNone && out.roles != operand.roles) {
      return ValueType{.dims = out.dims};
    }
    out.roles = operand.roles;
  }
  return out;
}

int Binary::MapAxis(const Types& in, int operand, int axis) const {
  return BroadcastAxis(in[operand].dims, axis, *BroadcastDims(in[0].dims, in[1].dims));
}

}  // namespace layertap::op
