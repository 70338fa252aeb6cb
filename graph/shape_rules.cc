#include "layertap/graph/shape_rules.h"

#include <algorithm>

namespace layertap::op {

absl::Status ExpectCount(const Types& in, size_t least, size_t most) {
  if (in.size() >= least && in.size() <= most) return absl::OkStatus();
  return InvalidArgument("it takes ", least, least == most ? "" : absl::StrCat(" to ", most),
                         " operands, not ", in.size());
}

absl::Status ExpectFloats(const Types& in, size_t least, size_t most) {
  LAYERTAP_RETURN_IF_ERROR(ExpectCount(in, least, most));
  for (const ValueType& type : in) {
    if (type.dtype != DType::kF32) {
      return InvalidArgument("it takes f32, not ", DTypeName(type.dtype), ": use ToFloat first");
    }
  }
  return absl::OkStatus();
}

absl::Status ExpectAxis(const ValueType& x, int64_t axis) {
  if (axis >= 0 && axis < Rank(x)) return absl::OkStatus();
  return InvalidArgument("shape ", ToString(x.dims), " has no axis ", axis);
}

absl::Status ExpectFixedAxis(const ValueType& x, int64_t axis) {
  LAYERTAP_RETURN_IF_ERROR(ExpectAxis(x, axis));
  if (x.dims[axis].batched) return InvalidArgument("axis ", axis, " holds the batch");
  return absl::OkStatus();
}

absl::Status ExpectIndexedAxis(const ValueType& x, int64_t axis) {
  constexpr int64_t kMaxIndex = 1 << 24;
  LAYERTAP_RETURN_IF_ERROR(ExpectFixedAxis(x, axis));
  if (x.dims[axis].size <= kMaxIndex) return absl::OkStatus();
  return InvalidArgument("an index reaches at most ", kMaxIndex, " positions");
}

absl::Status ExpectDims(std::string_view what, const ValueType& operand, const Dims& dims) {
  if (operand.dims == dims) return absl::OkStatus();
  return InvalidArgument("the ", what, " must be ", ToString(dims), ", not ",
                         ToString(operand.dims));
}

absl::Status ExpectWindow(std::string_view what, const std::vector<int64_t>& values, size_t count,
                          int64_t least) {
  const auto in_range = [&](int64_t value) { return value >= least && value <= kMaxWindow; };
  if (values.size() == count && std::ranges::all_of(values, in_range)) return absl::OkStatus();
  return InvalidArgument("the ", what, " must be ", count, " numbers from ", least, " to ",
                         kMaxWindow, ", not ", ToString(values));
}

absl::StatusOr<Dims> BroadcastDims(const Dims& a, const Dims& b) {
  const bool a_is_longer = a.size() >= b.size();
  Dims result = a_is_longer ? a : b;
  const Dims& shorter = a_is_longer ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    Dim& dim = result[result.size() - shorter.size() + i];
    if (dim == Dim(1)) {
      dim = shorter[i];
    } else if (shorter[i] != Dim(1) && shorter[i] != dim) {
      return InvalidArgument("shapes ", ToString(a), " and ", ToString(b), " do not broadcast");
    }
  }
  return result;
}

int BroadcastAxis(const Dims& operand, int axis, const Dims& result) {
  const int target = static_cast<int>(result.size() - operand.size()) + axis;
  return operand[axis] == result[target] ? target : kNoAxis;
}

absl::StatusOr<MapSizes> MapSizes::Of(const ValueType& x, bool channels_last) {
  const Dims& dims = x.dims;
  if (dims.size() != 4 || BatchAxis(dims) > 0) {
    return InvalidArgument("it takes [batch, channels, height, width], not ", ToString(dims));
  }
  if (channels_last) return MapSizes{dims[0], dims[3].size, {dims[1].size, dims[2].size}};
  return MapSizes{dims[0], dims[1].size, {dims[2].size, dims[3].size}};
}

ValueType MapSizes::Type(bool channels_last) const {
  if (channels_last) {
    return {.dims = {rows, sides[0], sides[1], channels}, .roles = {Roles::Kind::kMapChannelsLast}};
  }
  return {.dims = {rows, channels, sides[0], sides[1]}, .roles = {Roles::Kind::kMap}};
}

absl::StatusOr<std::array<int64_t, 2>> Slide(const std::array<int64_t, 2>& sides,
                                             const std::array<int64_t, 2>& window,
                                             const std::vector<int64_t>& stride,
                                             const std::vector<int64_t>& pad) {
  LAYERTAP_RETURN_IF_ERROR(ExpectWindow("stride", stride, 2, 1));
  LAYERTAP_RETURN_IF_ERROR(ExpectWindow("padding", pad, 4, 0));
  std::array<int64_t, 2> result{};
  for (int i = 0; i < 2; ++i) {
    const int64_t room = sides[i] + pad[i] + pad[i + 2] - window[i];
    if (room < 0) {
      return InvalidArgument("a window of ", window[0], "x", window[1],
                             " does not fit in a map of ", sides[0], "x", sides[1]);
    }
    result[i] = room / stride[i] + 1;
  }
  return result;
}

Roles RolesAfterChanging(const ValueType& x, int64_t axis) {
  // A map stays a map at any size, while tokens lose their prefix and their grid.
  return x.roles.kind == Roles::Kind::kTokens && axis == 1 ? Roles{} : x.roles;
}

}  // namespace layertap::op
