// Ops without operands.
#include "layertap/graph/shape_rules.h"

namespace layertap::op {

void Input::Visit(AttributeVisitor& visit) {
  static constexpr std::string_view kTypes[] = {"f32", "f16", "bf16", "f64",
                                                "u8",  "i32", "i64",  "bool"};
  visit("dtype", type.dtype, kTypes);
  visit("dims", type.dims);
  visit("roles", type.roles);
}

absl::StatusOr<ValueType> Input::Infer(const Types& in) const {
  LAYERTAP_RETURN_IF_ERROR(ExpectCount(in, 0, 0));
  const int axis = BatchAxis(type.dims);
  if (axis > 0 || (axis == 0 && type.dims[0] != kBatch)) {
    return InvalidArgument("an input has the batch as its first axis or not at all, unlike ",
                           ToString(type.dims));
  }
  return type;
}

int Input::MapAxis(const Types&, int, int) const { return kNoAxis; }

void Constant::Visit(AttributeVisitor& visit) { visit("shape", shape); }

absl::StatusOr<ValueType> Constant::Infer(const Types& in) const {
  LAYERTAP_RETURN_IF_ERROR(ExpectCount(in, 0, 0));
  if (tensor && tensor->shape() != shape) {
    return InvalidArgument("expected a tensor of shape ", ToString(shape), ", but found ",
                           ToString(tensor->shape()));
  }
  return ValueType{.dims = ToDims(shape)};
}

int Constant::MapAxis(const Types&, int, int) const { return kNoAxis; }

void Literal::Visit(AttributeVisitor& visit) { visit("value", value); }

absl::StatusOr<ValueType> Literal::Infer(const Types& in) const {
  LAYERTAP_RETURN_IF_ERROR(ExpectCount(in, 0, 0));
  return ValueType{};
}

int Literal::MapAxis(const Types&, int, int) const { return kNoAxis; }

}  // namespace layertap::op
