// Ops without operands.
#include <cmath>

#include "layertap/graph/shape_rules.h"

namespace layertap::op {

constexpr std::string_view kTypes[] = {"f32", "f16", "bf16", "f64", "u8", "i32", "i64", "bool"};

void Input::Visit(AttributeVisitor& visit) {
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

void Literal::Visit(AttributeVisitor& visit) {
  visit("value", value);
  visit("dtype", dtype, kTypes);
}

absl::StatusOr<ValueType> Literal::Infer(const Types& in) const {
  LAYERTAP_RETURN_IF_ERROR(ExpectCount(in, 0, 0));
  // From 2^24 on, the number may have been rounded on its way here.
  const float most = dtype == DType::kBool ? 1 : dtype == DType::kU8 ? 255 : 0x1p24F - 1;
  const bool fits =
      value == std::trunc(value) && value <= most && value >= (most > 255 ? -most : 0);
  if (dtype == DType::kF32 || (fits && !IsFloat(dtype))) return ValueType{dtype};
  return InvalidArgument("it cannot give ", value, " exactly as ", DTypeName(dtype));
}

absl::StatusOr<Tensor> Literal::ToTensor() const {
  if (dtype == DType::kF32) return Tensor::Scalar(value);
  const int64_t whole[] = {static_cast<int64_t>(value)};
  return Tensor::FromBytes(dtype, {}, std::as_bytes(std::span(whole)).first(ByteSize(dtype)));
}

int Literal::MapAxis(const Types&, int, int) const { return kNoAxis; }

}  // namespace layertap::op
