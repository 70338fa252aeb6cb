// The layers that work on axes, shapes and roles.
#include <algorithm>

#include "layertap/core/errors.h"
#include "layertap/graph/draft.h"
#include "layertap/graph/layers.h"

namespace layertap {
namespace {

// An axis out of range fails the builder, and gives 0.
int64_t AxisOf(const Value& x, int axis, const Where& where) {
  x.size(axis, where);
  return std::max<int64_t>(0, axis < 0 ? axis + std::ssize(x.dims()) : axis);
}

Value Fail(const Value& x, const absl::Status& error, const Where& where) {
  const Scope home = Draft::HomeOf({x});
  return Draft::Of(home).Fail(error, home.path(), where);
}

Value WithoutAxes(const Value& x, const std::vector<int64_t>& axes, const Where& where) {
  const Dims all = x.dims();
  Dims kept;
  for (int64_t axis = 0; axis < std::ssize(all); ++axis) {
    if (std::ranges::find(axes, axis) == axes.end()) kept.push_back(all[axis]);
  }
  return AddNameless(op::Reshape{kept}, {x}, where);
}

// The primitive takes neighbouring axes, so each run of them is one node.
Value AddReduce(op::Reduce::Kind kind, Value x, const ReduceOptions& options, const Where& where) {
  std::vector<int64_t> axes;
  axes.reserve(options.axes.size());
  for (const int axis : options.axes) axes.push_back(AxisOf(x, axis, where));
  std::ranges::sort(axes);
  if (axes.empty() || std::ranges::adjacent_find(axes) != axes.end()) {
    return Fail(x, InvalidArgument("a reduction takes distinct axes, not ", ToString(axes)), where);
  }
  for (size_t first = 0, last = 0; first < axes.size(); first = ++last) {
    while (last + 1 < axes.size() && axes[last + 1] == axes[last] + 1) ++last;
    x = AddNameless(op::Reduce{kind, axes[first], axes[last]}, {x}, where);
  }
  return options.keep_axes ? x : WithoutAxes(x, axes, where);
}

}  // namespace

Value Softmax(const Value& x, int axis, Where where) {
  return AddNameless(op::Softmax{AxisOf(x, axis, where)}, {x}, where);
}

Value Sum(const Value& x, const ReduceOptions& options, Where where) {
  return AddReduce(op::Reduce::Kind::kSum, x, options, where);
}

Value Mean(const Value& x, const ReduceOptions& options, Where where) {
  return AddReduce(op::Reduce::Kind::kMean, x, options, where);
}

Value Max(const Value& x, const ReduceOptions& options, Where where) {
  return AddReduce(op::Reduce::Kind::kMax, x, options, where);
}

Value Reshape(const Value& x, Dims dims, Where where) {
  if (const auto open = std::ranges::find(dims, Dim(-1)); open != dims.end()) {
    Dim rest(ElementCount(Resolve(x.dims(), 1)), BatchAxis(x.dims()) >= 0 && BatchAxis(dims) < 0);
    for (const Dim& dim : dims) {
      if (dim.size > 0) rest.size /= dim.size;
    }
    // Sizes that do not divide are left for the shape rule to name.
    *open = {std::max<int64_t>(rest.size, 1), rest.batched};
  }
  return AddNameless(op::Reshape{std::move(dims)}, {x}, where);
}

Value Flatten(const Value& x, Where where) {
  const int64_t first = x.size(0, where);
  return Reshape(x, {Dim(first, BatchAxis(x.dims()) == 0), -1}, where);
}

Value Transpose(const Value& x, const std::vector<int>& order, Where where) {
  op::Transpose transpose;
  for (const int axis : order) transpose.order.push_back(AxisOf(x, axis, where));
  return AddNameless(std::move(transpose), {x}, where);
}

Value Slice(const Value& x, int axis, int64_t start, int64_t stop, Where where) {
  return AddNameless(op::Slice{AxisOf(x, axis, where), start, stop}, {x}, where);
}

Value Select(const Value& x, int axis, int64_t index, Where where) {
  const int64_t position = std::min(index < 0 ? index + x.size(axis, where) : index, kMaxElements);
  return WithoutAxes(Slice(x, axis, position, position + 1, where), {AxisOf(x, axis, where)},
                     where);
}

Value Concat(const std::vector<Value>& values, int axis, Where where) {
  return AddNameless(op::Concat{values.empty() ? 0 : AxisOf(values[0], axis, where)}, values,
                     where);
}

Value Broadcast(const Value& x, Dims dims, Where where) {
  return AddNameless(op::Broadcast{std::move(dims)}, {x}, where);
}

Value AsTokens(const Value& x, const TokenOptions& options, Where where) {
  const Roles roles = {Roles::Kind::kTokens, options.prefix, options.class_token,
                       options.grid.height, options.grid.width};
  return AddNameless(op::Reshape{x.dims(), roles}, {x}, where);
}

Value AsMap(const Value& x, Where where) {
  return AddNameless(op::Reshape{x.dims(), {Roles::Kind::kMap}}, {x}, where);
}

Value MapToTokens(const Value& x, Where where) {
  if (x.type().roles.kind == Roles::Kind::kMapChannelsLast) {
    return MapToTokens(Transpose(x, {0, 3, 1, 2}, where), where);
  }
  const Dims dims = x.dims();
  if (dims.size() != 4) {
    return Fail(x, InvalidArgument("a map has 4 axes, unlike ", ToString(dims)), where);
  }
  const Roles roles = {
      .kind = Roles::Kind::kTokens, .grid_height = dims[2].size, .grid_width = dims[3].size};
  return AddNameless(op::Reshape{{dims[0], dims[2] * dims[3].size, dims[1]}, roles},
                     {Transpose(x, {0, 2, 3, 1}, where)}, where);
}

}  // namespace layertap
