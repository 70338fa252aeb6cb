// The functions at the end of term.h.
#include <algorithm>

#include "layertap/core/errors.h"
#include "layertap/graph/shape_rules.h"
#include "layertap/models/onnx/term.h"

namespace layertap::onnx {
namespace {

Term Apply(const Op& op, const Term& x) { return x.emitter().Apply(op, {x}, x.dtype()); }

// A single known number as a scalar, where that leaves the result's shape as it is. Recognise then
// finds it as a Literal.
Term AsScalar(const Term& x, const Term& other) {
  const bool fits = x.known() && x.count() == 1 && x.rank() > 0 && x.rank() <= other.rank();
  return fits && !other.known() ? Reshape(x, {}) : x;
}

bool CountsUp(const Shape& positions, int64_t first) {
  return std::ranges::all_of(positions, [&](int64_t position) { return position == first++; });
}

// Whether the executor reports an index that is out of range.
bool IsChecked(const Term& indices) {
  const NodeId node = indices.emitter().NodeOf(indices);
  return indices.emitter().ok() && IndexInput(indices.emitter().writer.graph, node) != nullptr;
}

}  // namespace

Term Unary(UnaryKind kind, const Term& x) { return Apply(op::Unary{kind}, x); }

Term Binary(BinaryKind kind, const Term& a, const Term& b) {
  const bool compares = kind == BinaryKind::kEqual || kind == BinaryKind::kLess;
  return a.emitter().Apply(op::Binary{kind}, {AsScalar(a, b), AsScalar(b, a)},
                           compares ? DType::kBool : a.dtype());
}

Term Binary(BinaryKind kind, const Term& a, double b) {
  return Binary(kind, a, a.emitter().Scalar(b));
}

Term Reshape(const Term& x, Shape shape) {
  Emitter& emitter = x.emitter();
  const Shape wanted = shape;
  const auto open = std::ranges::find(shape, -1);
  if (open != shape.end()) *open = 1;
  if (const absl::Status valid = CheckShape(shape); !valid.ok()) return emitter.Fail(valid);
  if (open != shape.end()) *open = x.count() / std::max<int64_t>(1, ElementCount(shape));
  if (!CheckShape(shape).ok() || ElementCount(shape) != x.count()) {
    return emitter.Fail(InvalidArgument(ToString(x.shape()), " does not fill ", ToString(wanted)));
  }
  if (x.count() == 0) return emitter.FromNumbers(x.dtype(), shape, {});
  return shape == x.shape() ? x : Apply(op::Reshape{ToDims(shape)}, x);
}

Term Transpose(const Term& x, const Shape& order) {
  return std::ssize(order) == x.rank() && CountsUp(order, 0) ? x : Apply(op::Transpose{order}, x);
}

Term Expand(const Term& x, const Shape& shape) {
  if (const absl::Status valid = CheckShape(shape); !valid.ok()) return x.emitter().Fail(valid);
  const absl::StatusOr<Dims> dims = op::BroadcastDims(ToDims(x.shape()), ToDims(shape));
  if (!dims.ok()) return x.emitter().Fail(dims.status());
  if (std::ranges::count(*dims, Dim(0)) > 0) {
    return x.emitter().FromNumbers(x.dtype(), Resolve(*dims, 1), {});
  }
  return *dims == ToDims(x.shape()) ? x : Apply(op::Broadcast{*dims}, x);
}

Term Fill(Emitter& emitter, const Shape& shape, double number) {
  return Expand(emitter.Scalar(number), shape);
}

Term Slice(const Term& x, int64_t axis, int64_t start, int64_t stop) {
  axis = x.Axis(axis);
  if (start == 0 && stop == x.Size(axis)) return x;
  if (start != stop || !x.emitter().ok()) return Apply(op::Slice{axis, start, stop}, x);
  Shape shape = x.shape();
  shape[axis] = 0;
  return x.emitter().FromNumbers(x.dtype(), shape, {});
}

Term Concat(const std::vector<Term>& parts, int64_t axis) {
  std::vector<Term> kept;
  for (const Term& part : parts) {
    if (part.count() > 0) kept.push_back(part);
  }
  if (kept.empty()) kept = parts;
  axis = kept[0].Axis(axis);
  if (kept.size() == 1) return kept[0];
  return kept[0].emitter().Apply(op::Concat{axis}, kept, kept[0].dtype());
}

Term Gather(const Term& x, int64_t axis, const Term& indices) {
  Emitter& emitter = x.emitter();
  axis = x.Axis(axis);
  const int64_t size = x.Size(axis);
  if (!indices.known() && !IsChecked(indices)) {
    return emitter.Fail(
        Unimplemented("an index that is neither a constant nor an input is not supported"));
  }
  Shape positions = indices.known() ? indices.ReadIntegers() : Shape();
  for (int64_t& position : positions) {
    if (position < -size || position >= size) {
      return emitter.Fail(InvalidArgument("the index ", position, " is outside axis ", axis, " of ",
                                          ToString(x.shape())));
    }
    if (position < 0) position += size;
  }
  if (positions.empty() || !CountsUp(positions, positions[0]) || !emitter.ok()) {
    return emitter.Apply(op::Gather{axis}, {x, indices}, x.dtype());
  }
  // The runtime computes only the part of a value that a slice keeps.
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), indices.shape().begin(), indices.shape().end());
  return Reshape(Slice(x, axis, positions.front(), positions.back() + 1), shape);
}

Term Pick(const Term& x, int64_t axis, int64_t count, absl::FunctionRef<double(int64_t)> position) {
  return Gather(x, axis, x.emitter().Vector(DType::kI64, count, position));
}

Term Pad(const Term& x, int64_t axis, int64_t before, int64_t after, const Term& filler) {
  axis = x.Axis(axis);
  Term kept =
      Slice(x, axis, std::max<int64_t>(-before, 0), x.Size(axis) + std::min<int64_t>(after, 0));
  if (!x.emitter().ok()) return kept;
  const auto margin = [&](int64_t size) {
    Shape shape = x.shape();
    shape[axis] = std::max<int64_t>(size, 0);
    return x.emitter().Retype(Expand(Reshape(filler, {}), shape), x.dtype());
  };
  return Concat({margin(before), kept, margin(after)}, axis);
}

Term Reduce(op::Reduce::Kind kind, const Term& x, Shape axes) {
  for (int64_t& axis : axes) axis = x.Axis(axis);
  std::ranges::sort(axes);
  Term y = x;
  for (size_t first = 0, last = 0; first < axes.size() && x.emitter().ok(); first = ++last) {
    while (last + 1 < axes.size() && axes[last + 1] <= axes[last] + 1) ++last;
    y = Apply(op::Reduce{kind, axes[first], axes[last]}, y);
  }
  return y;
}

Term Squeeze(const Term& x, const Shape& axes) {
  Shape shape = x.shape();
  for (const int64_t axis : axes) {
    if (x.Size(axis) != 1 || !x.emitter().ok()) {
      return x.emitter().Fail(
          InvalidArgument("axis ", axis, " of ", ToString(x.shape()), " is not 1"));
    }
    shape[x.Axis(axis)] = -1;
  }
  std::erase(shape, -1);
  return Reshape(x, shape);
}

Term Unsqueeze(const Term& x, const Shape& axes) {
  const int64_t rank = x.rank() + std::ssize(axes);
  Shape shape(rank, -1);
  for (const int64_t axis : axes) {
    if (axis < -rank || axis >= rank || shape[(axis + rank) % rank] == 1) {
      return x.emitter().Fail(
          InvalidArgument("it cannot add axis ", axis, " to ", ToString(x.shape())));
    }
    shape[(axis + rank) % rank] = 1;
  }
  auto next = x.shape().begin();
  for (int64_t& size : shape) size = size == 1 ? 1 : *next++;
  return Reshape(x, shape);
}

}  // namespace layertap::onnx
