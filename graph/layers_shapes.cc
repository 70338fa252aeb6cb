// The layers that work on axes, shapes and roles.
#include <algorithm>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/graph/draft.h"
#include "layertap/graph/layers.h"
#include "layertap/graph/marks.h"
#include "layertap/graph/shape_rules.h"

namespace layertap {
namespace {

Value Reduce(op::Reduce::Kind kind, const Value& x, const ReduceOptions& options,
             const Where& where) {
  Shape axes(options.axes.begin(), options.axes.end());
  for (int64_t& axis : axes) axis = AxisOf(x, axis, where);
  std::ranges::sort(axes);
  if (axes.empty() || std::ranges::adjacent_find(axes) != axes.end()) {
    return FailAt(x, InvalidArgument("a reduction takes distinct axes, not ", ToString(axes)),
                  where);
  }
  const Value y = AddReduce(kind, x, axes, where);
  return options.keep_axes ? y : Squeeze(y, axes, where);
}

// `position` is [batch].
Value TokenAt(const Value& x, const Value& position, const Value& flags, const Where& where) {
  const Dims one = {kBatch, 1, x.size(2, where)};
  const Value token = TakeAlongAxis(x, 1, Broadcast(Unsqueeze(position, {1, 2}), one), where);
  return Mask(Squeeze(token, {1}), Max(flags, {.axes = {1}, .keep_axes = true}, where));
}

}  // namespace

// The primitive takes neighbouring axes, so each run of them is one node.
Value AddReduce(op::Reduce::Kind kind, Value x, Shape axes, Where where) {
  for (int64_t& axis : axes) axis = AxisOf(x, axis, where);
  std::ranges::sort(axes);
  for (size_t first = 0, last = 0; first < axes.size(); first = ++last) {
    while (last + 1 < axes.size() && axes[last + 1] <= axes[last] + 1) ++last;
    x = AddNameless(op::Reduce{kind, axes[first], axes[last]}, {x}, where);
  }
  return x;
}

Value Softmax(const Value& x, int64_t axis, Where where) {
  return AddNameless(op::Softmax{AxisOf(x, axis, where)}, {x}, where);
}

Value LogSoftmax(const Value& x, int64_t axis, Where where) {
  const Value shifted = x - AddReduce(op::Reduce::Kind::kMax, x, {axis}, where);
  return shifted - Log(AddReduce(op::Reduce::Kind::kSum, Exp(shifted), {axis}));
}

// Each step doubles the number of terms in every sum.
Value CumSum(const Value& x, int64_t axis, Where where) {
  absl::Status valid = op::ExpectFixedAxis(x.type(), AxisOf(x, axis, where));
  valid.Update(op::ExpectFloats({x.type()}, 1, 1));
  if (!valid.ok()) return FailAt(x, valid, where);
  Value sums = x;
  for (int64_t step = 1; step < x.size(axis, where); step *= 2) {
    sums = Operand(sums, where) + Pad(sums, axis, {.before = step, .after = -step}, where);
  }
  return sums;
}

Value ArgSort(const Value& x, int64_t axis, bool descending, Where where) {
  return AddNameless(op::ArgSort{AxisOf(x, axis, where), descending}, {x}, where);
}

Value Sum(const Value& x, const ReduceOptions& options, Where where) {
  return Reduce(op::Reduce::Kind::kSum, x, options, where);
}

Value Mean(const Value& x, const ReduceOptions& options, Where where) {
  return Reduce(op::Reduce::Kind::kMean, x, options, where);
}

Value Max(const Value& x, const ReduceOptions& options, Where where) {
  return Reduce(op::Reduce::Kind::kMax, x, options, where);
}

// Sorting leaves equal numbers in their order.
Value Range(const Scope& scope, int64_t count, Where where) {
  const Value zero = Draft::Of(scope).Add(scope, JoinPath(scope.path(), op::Literal::kName),
                                          Naming::kAutomatic, op::Literal{}, {}, where);
  return ArgSort(Broadcast(zero, {count}, where), 0, false, where);
}

Value Reshape(const Value& x, Dims dims, Where where) {
  if (const auto open = std::ranges::find(dims, Dim(-1)); open != dims.end()) {
    Dim rest(x.count(), BatchAxis(x.dims()) >= 0 && BatchAxis(dims) < 0);
    for (const Dim& dim : dims) {
      if (dim.size > 0) rest.size /= dim.size;
    }
    // Sizes that do not divide are left for the shape rule to name.
    *open = {std::max<int64_t>(rest.size, x.count() > 0 ? 1 : 0), rest.batched};
  }
  return AddNameless(op::Reshape{std::move(dims)}, {x}, where);
}

Value Flatten(const Value& x, Where where) {
  const int64_t first = x.size(0, where);
  return Reshape(x, {Dim(first, BatchAxis(x.dims()) == 0), -1}, where);
}

Value Squeeze(const Value& x, const std::vector<int64_t>& axes, Where where) {
  Dims dims = x.dims();
  for (const int64_t axis : axes) {
    if (x.size(axis, where) != 1 || dims.empty()) {
      return FailAt(x, InvalidArgument("axis ", axis, " of ", ToString(x.dims()), " is not 1"),
                    where);
    }
    dims[AxisOf(x, axis, where)] = -1;
  }
  std::erase(dims, Dim(-1));
  return Reshape(x, dims, where);
}

Value Unsqueeze(const Value& x, const std::vector<int64_t>& axes, Where where) {
  const Dims old = x.dims();
  const int64_t rank = std::ssize(old) + std::ssize(axes);
  Dims dims(rank, -1);
  for (const int64_t axis : axes) {
    if (axis < -rank || axis >= rank || std::exchange(dims[(axis + rank) % rank], 1) == Dim(1)) {
      return FailAt(x, InvalidArgument("cannot add axis ", axis, " to ", ToString(old)), where);
    }
  }
  auto next = old.begin();
  for (Dim& dim : dims) dim = dim == Dim(1) ? dim : *next++;
  return Reshape(x, dims, where);
}

Value Transpose(const Value& x, const std::vector<int>& order, Where where) {
  op::Transpose transpose;
  for (const int axis : order) transpose.order.push_back(AxisOf(x, axis, where));
  return AddNameless(std::move(transpose), {x}, where);
}

Value Slice(const Value& x, int64_t axis, int64_t start, int64_t stop, Where where) {
  return AddNameless(op::Slice{AxisOf(x, axis, where), start, stop}, {x}, where);
}

Value Select(const Value& x, int64_t axis, int64_t index, Where where) {
  const int64_t position = std::min(index < 0 ? index + x.size(axis, where) : index, kMaxElements);
  return Squeeze(Slice(x, axis, position, position + 1, where), {axis}, where);
}

Value Concat(const std::vector<Value>& values, int64_t axis, Where where) {
  // An importer's empty parts may have any rank.
  const auto largest = std::ranges::max_element(values, {}, &Value::count);
  return AddNameless(op::Concat{values.empty() ? 0 : AxisOf(*largest, axis, where)}, values, where);
}

Value Broadcast(const Value& x, Dims dims, Where where) {
  return AddNameless(op::Broadcast{std::move(dims)}, {x}, where);
}

Value Gather(const Value& x, int64_t axis, const Value& indices, Where where) {
  return AddNameless(op::Gather{AxisOf(x, axis, where)}, {x, indices}, where);
}

Value TakeAlongAxis(const Value& x, int64_t axis, const Value& indices, Where where) {
  const op::TakeAlongAxis take = {AxisOf(x, axis, where)};
  const Shape wanted = indices.shape();
  Value part = x;
  for (int64_t other = 0; other < x.rank() && x.rank() == indices.rank(); ++other) {
    if (other != take.axis && wanted[other] < x.size(other)) {
      part = Slice(part, other, 0, wanted[other], where);
    }
  }
  return AddNameless(take, {part, indices}, where);
}

Value Embedding(const Scope& scope, const Value& ids, int64_t count, int64_t out, Where where) {
  return AddLayer(scope, op::Gather{0},
                  {scope.Param("weight", {count, out}, where), scope.Enter(ids)}, where);
}

Value Pad(const Value& x, int64_t axis, const PadOptions& options, Where where) {
  const auto& [before, after, mode, value] = options;
  const int64_t size = x.size(axis, where);
  if (mode == PadMode::kConstant && x.rank() > 0) {
    const auto margin = [&](int64_t amount) {
      Dims dims = x.dims();
      dims[AxisOf(x, axis, where)] = amount;
      return Broadcast(Reshape(ToValue(options.value, x, x.type().dtype), {}, where), dims, where);
    };
    std::vector<Value> parts = {x};
    if (before < 0 || after < 0) {
      parts = {Slice(x, axis, -std::clamp<int64_t>(before, -kMaxElements, 0),
                     size + std::min<int64_t>(after, 0), where)};
    }
    if (before > 0) parts.insert(parts.begin(), margin(before));
    if (after > 0) parts.push_back(margin(after));
    return Concat(parts, axis, where);
  }
  const absl::Status valid = op::ExpectWindow("padding", {before, after}, 2, 0);
  if (!valid.ok()) return FailAt(x, valid, where);
  if (size < 1 || size > kMaxExactInteger) {
    return FailAt(x, InvalidArgument("this mode cannot pad an axis of size ", size), where);
  }
  const int64_t period = mode == PadMode::kWrap ? size : std::max<int64_t>(1, 2 * size - 2);
  Shape sources;
  for (int64_t i = -before; i < size + after; ++i) {
    const int64_t at = mode == PadMode::kEdge ? std::clamp<int64_t>(i, 0, size - 1)
                                              : (i % period + period) % period;
    sources.push_back(at < size ? at : period - at);
  }
  const absl::StatusOr<Tensor> indices = Tensor::FromVector({std::ssize(sources)}, sources);
  return indices.ok() ? Gather(x, axis, ToValue(*indices, x), where)
                      : FailAt(x, indices.status(), where);
}

Value RealTokensOf(const Value& ids, Where where) {
  return Greater(ToFloat(ids, where), kPaddingId);
}

Value FirstToken(const Value& x, const Value& flags, Where where) {
  const auto last = static_cast<double>(x.size(1, where) - 1);
  const Value from_end = last - Range(Draft::HomeOf({x}), x.size(1), where);
  return TokenAt(x, last - Max(from_end * flags, {.axes = {1}}, where), flags, where);
}

Value LastToken(const Value& x, const Value& flags, Where where) {
  const Value positions = Range(Draft::HomeOf({x}), x.size(1, where), where);
  return TokenAt(x, Max(positions * flags, {.axes = {1}}, where), flags, where);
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
    return FailAt(x, InvalidArgument("a map has 4 axes, unlike ", ToString(dims)), where);
  }
  const Roles roles = {
      .kind = Roles::Kind::kTokens, .grid_height = dims[2].size, .grid_width = dims[3].size};
  return AddNameless(op::Reshape{{dims[0], dims[2] * dims[3].size, dims[1]}, roles},
                     {Transpose(x, {0, 2, 3, 1}, where)}, where);
}

}  // namespace layertap
