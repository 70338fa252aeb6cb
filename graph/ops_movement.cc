// Ops that only move elements.
#include <algorithm>
#include <numeric>

#include "layertap/graph/shape_rules.h"

namespace layertap::op {
namespace {

constexpr size_t kMaxConcatOperands = 4096;

// The product of the first `count` sizes.
Dim Product(const Dims& dims, size_t count) {
  Dim product = 1;
  for (size_t i = 0; i < count; ++i) {
    product = {product.size * dims[i].size, product.batched || dims[i].batched};
  }
  return product;
}

absl::Status ExpectIndices(const Types& in, int64_t axis) {
  LAYERTAP_RETURN_IF_ERROR(ExpectCount(in, 2, 2));
  const DType index = in[1].dtype;
  if (index == DType::kBool || (IsFloat(index) && index != DType::kF32)) {
    return InvalidArgument("indices are u8, i32, i64 or f32, not ", DTypeName(index));
  }
  return ExpectIndexedAxis(in[0], axis);
}

}  // namespace

void Reshape::Visit(AttributeVisitor& visit) {
  visit("dims", dims);
  visit("roles", roles);
}

absl::StatusOr<ValueType> Reshape::Infer(const Types& in) const {
  LAYERTAP_RETURN_IF_ERROR(ExpectCount(in, 1, 1));
  ValueType out{in[0].dtype, dims, roles};
  LAYERTAP_RETURN_IF_ERROR(CheckType(out));
  if (Product(dims, dims.size()) != Product(in[0].dims, in[0].dims.size())) {
    return InvalidArgument("shape ", ToString(dims), " has another number of elements");
  }
  return out;
}

int Reshape::MapAxis(const Types& in, int, int axis) const {
  const Dim dim = in[0].dims[axis];
  const Dim before = Product(in[0].dims, axis);
  for (size_t i = 0; i < dims.size(); ++i) {
    // The batch may gain or lose a factor: each row is still one run of positions.
    const bool same = dim.batched ? dims[i].batched : dims[i] == dim;
    if (same && Product(dims, i) == before) return static_cast<int>(i);
  }
  return kNoAxis;
}

void Transpose::Visit(AttributeVisitor& visit) { visit("order", order); }

absl::StatusOr<ValueType> Transpose::Infer(const Types& in) const {
  LAYERTAP_RETURN_IF_ERROR(ExpectCount(in, 1, 1));
  std::vector<int64_t> axes(Rank(in[0]));
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::ranges::is_permutation(order, axes)) {
    return InvalidArgument(ToString(order), " is not an order of ", axes.size(), " axes");
  }
  ValueType out{in[0].dtype};
  for (const int64_t axis : order) out.dims.push_back(in[0].dims[axis]);
  using enum Roles::Kind;
  const Roles::Kind kind = in[0].roles.kind;
  if (order == axes) out.roles = in[0].roles;
  if (kind == kMap && order == Shape{0, 2, 3, 1}) out.roles.kind = kMapChannelsLast;
  if (kind == kMapChannelsLast && order == Shape{0, 3, 1, 2}) out.roles.kind = kMap;
  return out;
}

int Transpose::MapAxis(const Types&, int, int axis) const {
  return static_cast<int>(std::ranges::find(order, axis) - order.begin());
}

void Slice::Visit(AttributeVisitor& visit) {
  visit("axis", axis);
  visit("start", start);
  visit("stop", stop);
  if (in_place) visit.Lowered("in_place");
}

absl::StatusOr<ValueType> Slice::Infer(const Types& in) const {
  LAYERTAP_RETURN_IF_ERROR(ExpectCount(in, 1, 1));
  LAYERTAP_RETURN_IF_ERROR(ExpectFixedAxis(in[0], axis));
  if (start < 0 || start >= stop || stop > in[0].dims[axis].size) {
    return InvalidArgument("axis ", axis, " has no positions [", start, ", ", stop, ")");
  }
  ValueType out{in[0].dtype, in[0].dims, RolesAfterChanging(in[0], axis)};
  out.dims[axis] = stop - start;
  return out;
}

int Slice::MapAxis(const Types&, int, int other) const { return other != axis ? other : kNoAxis; }

void Concat::Visit(AttributeVisitor& visit) { visit("axis", axis); }

absl::StatusOr<ValueType> Concat::Infer(const Types& in) const {
  LAYERTAP_RETURN_IF_ERROR(ExpectCount(in, 1, kMaxConcatOperands));
  LAYERTAP_RETURN_IF_ERROR(ExpectFixedAxis(in[0], axis));
  ValueType out{in[0].dtype, in[0].dims, RolesAfterChanging(in[0], axis)};
  for (size_t i = 1; i < in.size(); ++i) {
    LAYERTAP_RETURN_IF_ERROR(ExpectFixedAxis(in[i], axis));
    if (in[i].dtype != out.dtype) return InvalidArgument("it takes one type: use ToFloat first");
    Dims expected = in[0].dims;
    expected[axis] = in[i].dims[axis];
    LAYERTAP_RETURN_IF_ERROR(ExpectDims("next operand", in[i], expected));
    out.dims[axis].size += expected[axis].size;
    if (in[i].roles != in[0].roles) out.roles = {};
  }
  return out;
}

int Concat::MapAxis(const Types&, int, int other) const { return other != axis ? other : kNoAxis; }

void Broadcast::Visit(AttributeVisitor& visit) { visit("dims", dims); }

absl::StatusOr<ValueType> Broadcast::Infer(const Types& in) const {
  LAYERTAP_RETURN_IF_ERROR(ExpectCount(in, 1, 1));
  LAYERTAP_ASSIGN_OR_RETURN(const Dims joined, BroadcastDims(in[0].dims, dims));
  if (joined != dims) return InvalidArgument("it cannot be broadcast to ", ToString(dims));
  return ValueType{in[0].dtype, dims};
}

int Broadcast::MapAxis(const Types& in, int, int axis) const {
  return BroadcastAxis(in[0].dims, axis, dims);
}

void Gather::Visit(AttributeVisitor& visit) { visit("axis", axis); }

absl::StatusOr<ValueType> Gather::Infer(const Types& in) const {
  LAYERTAP_RETURN_IF_ERROR(ExpectIndices(in, axis));
  ValueType out{in[0].dtype, in[0].dims};
  out.dims.insert(out.dims.erase(out.dims.begin() + axis), in[1].dims.begin(), in[1].dims.end());
  if (Rank(in[1]) == 1 && !in[1].dims[0].batched) out.roles = RolesAfterChanging(in[0], axis);
  return out;
}

int Gather::MapAxis(const Types& in, int operand, int other) const {
  if (operand == 1) return static_cast<int>(axis) + other;
  if (other == axis) return kNoAxis;
  return other < axis ? other : other + Rank(in[1]) - 1;
}

void TakeAlongAxis::Visit(AttributeVisitor& visit) { visit("axis", axis); }

absl::StatusOr<ValueType> TakeAlongAxis::Infer(const Types& in) const {
  LAYERTAP_RETURN_IF_ERROR(ExpectIndices(in, axis));
  ValueType out{in[0].dtype, in[0].dims};
  if (Rank(in[1]) == Rank(out)) out.dims[axis] = in[1].dims[axis];
  LAYERTAP_RETURN_IF_ERROR(ExpectDims("indices", in[1], out.dims));
  if (!out.dims[axis].batched) out.roles = RolesAfterChanging(in[0], axis);
  return out;
}

int TakeAlongAxis::MapAxis(const Types&, int operand, int other) const {
  return operand == 1 || other != axis ? other : kNoAxis;
}

}  // namespace layertap::op
