// The ops that a FoldingDraft leaves out or simplifies. Exporters write many that do nothing.
#include <algorithm>

#include "layertap/core/errors.h"
#include "layertap/models/import/folding_draft.h"

namespace layertap::importer {
namespace {

// A single known number as a scalar, where that leaves the result's shape as it is. Recognise then
// finds it as a Literal.
Value AsScalar(const Value& x, const Value& other) {
  const bool fits = TermOf(x).known() && x.count() == 1 && x.rank() > 0 && x.rank() <= other.rank();
  return fits && !TermOf(other).known() ? Reshape(x, {}) : x;
}

bool CountsUp(const Shape& positions, int64_t first) {
  return std::ranges::all_of(positions, [&](int64_t position) { return position == first++; });
}

// The runtime computes only the part of a value that a slice keeps.
std::optional<Value> GatherAsSlice(const Value& x, int64_t axis, const Value& indices) {
  // The executor checks the indices that depend on the input.
  if (!TermOf(indices).known()) return std::nullopt;
  const int64_t size = x.size(axis);
  Shape positions = ReadIntegers(indices);
  for (int64_t& position : positions) {
    if (position < -size || position >= size) {
      return FailAt(x, InvalidArgument("the index ", position, " is outside axis ", axis, " of ",
                                       ToString(x.shape())));
    }
    if (position < 0) position += size;
  }
  if (positions.empty() || !CountsUp(positions, positions[0])) return std::nullopt;
  Dims dims = x.dims();
  const Dims inner = indices.dims();
  dims.insert(dims.erase(dims.begin() + axis), inner.begin(), inner.end());
  return Reshape(Slice(x, axis, positions.front(), positions.back() + 1), dims);
}

}  // namespace

std::optional<Value> FoldingDraft::Shortcut(const Op& op, std::vector<Value>& in) {
  if (const auto* literal = std::get_if<op::Literal>(&op)) return Scalar(literal->value);
  if (const auto* made = std::get_if<op::Constant>(&op)) {
    return FromNumbers(made->tensor->dtype(), made->shape, ToNumbers(*made->tensor));
  }
  Value x = in[0];
  // `x` itself if it has these sizes, or else an empty value if one of them is 0.
  const auto resized = [&](const Dims& dims, bool may_be_empty) -> std::optional<Value> {
    if (dims == x.dims()) return x;
    if (!may_be_empty || std::ranges::count(dims, Dim(0)) == 0) return std::nullopt;
    return FromNumbers(TermOf(x).dtype, Resolve(dims, 1), {});
  };
  if (const auto* reshape = std::get_if<op::Reshape>(&op))
    return resized(reshape->dims, x.count() == 0);
  if (const auto* broadcast = std::get_if<op::Broadcast>(&op))
    return resized(broadcast->dims, true);
  if (const auto* gather = std::get_if<op::Gather>(&op))
    return GatherAsSlice(x, gather->axis, in[1]);
  if (const auto* slice = std::get_if<op::Slice>(&op);
      slice && (slice->start == 0 || slice->start == slice->stop)) {
    Dims dims = x.dims();
    dims[slice->axis] = slice->stop - slice->start;
    return resized(dims, true);
  }
  if (const auto* transpose = std::get_if<op::Transpose>(&op)) {
    if (std::ssize(transpose->order) == x.rank() && CountsUp(transpose->order, 0)) return x;
  } else if (std::holds_alternative<op::Concat>(op)) {
    const auto is_empty = [](const Value& part) { return part.count() == 0; };
    if (!std::ranges::all_of(in, is_empty)) std::erase_if(in, is_empty);
    if (in.size() == 1) return in[0];
  } else if (std::holds_alternative<op::Binary>(op)) {
    in = {AsScalar(x, in[1]), AsScalar(in[1], x)};
  }
  return std::nullopt;
}

}  // namespace layertap::importer
