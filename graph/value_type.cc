#include "layertap/graph/value_type.h"

#include <algorithm>

#include "layertap/core/errors.h"

namespace layertap {
namespace {

bool FitsTokens(const Roles& roles, const Dims& dims) {
  if (dims.size() != 3 || dims[1].batched) return false;
  if (roles.prefix_tokens < 0 || roles.prefix_tokens > dims[1].size) return false;
  if (roles.grid_height == 0 && roles.grid_width == 0) return true;
  if (roles.class_token && roles.prefix_tokens == 0) return false;
  const int64_t patches = dims[1].size - roles.prefix_tokens;
  return roles.grid_height > 0 && roles.grid_width > 0 && patches % roles.grid_height == 0 &&
         patches / roles.grid_height == roles.grid_width;
}

}  // namespace

std::string ToString(const ValueType& type) {
  return absl::StrCat(DTypeName(type.dtype), ToString(type.dims));
}

std::string ToString(const Roles& roles) {
  switch (roles.kind) {
    case Roles::Kind::kNone:
      return "";
    case Roles::Kind::kMap:
      return "map";
    case Roles::Kind::kMapChannelsLast:
      return "map(channels last)";
    case Roles::Kind::kTokens:
      break;
  }
  std::string text = absl::StrCat("tokens(prefix=", roles.prefix_tokens);
  if (roles.class_token) text += ", class";
  if (roles.grid_height != 0) {
    absl::StrAppend(&text, ", grid=", roles.grid_height, "x", roles.grid_width);
  }
  return text + ")";
}

absl::Status CheckType(const ValueType& type) {
  const Dims& dims = type.dims;
  LAYERTAP_RETURN_IF_ERROR(CheckShape(Resolve(dims, 1)));
  if (std::ranges::any_of(dims, [](Dim dim) { return dim.size == 0; })) {
    return InvalidArgument("shape ", ToString(dims), " has an empty axis");
  }
  if (std::ranges::count_if(dims, &Dim::batched) > 1) {
    return InvalidArgument("shape ", ToString(dims), " has the batch on more than one axis");
  }
  const Roles& roles = type.roles;
  if (roles.kind == Roles::Kind::kNone) return absl::OkStatus();
  const bool fits = roles.kind == Roles::Kind::kTokens ? FitsTokens(roles, dims) : dims.size() == 4;
  if (fits && BatchAxis(dims) <= 0) return absl::OkStatus();
  return InvalidArgument("shape ", ToString(dims), " cannot have the roles ", ToString(roles));
}

}  // namespace layertap
