// ONNX's ops that find positions along an axis, or whose result depends on the position.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "layertap/models/onnx/ops/pieces.h"

namespace layertap::onnx {
namespace {

using Over = op::Reduce::Kind;

// The first or the last position of the largest element, on an axis that keeps a size of 1. As in
// NumPy and PyTorch, a NaN wins.
Value Winner(const Value& x, int64_t axis, bool last) {
  FoldingDraft& draft = DraftOf(x);
  Value wins = Equal(x, AddReduce(Over::kMax, x, {axis}));
  if (IsFloat(TermOf(x).dtype)) wins = Maximum(wins, Not(Equal(x, x)));
  const int64_t end = x.size(axis) - 1;
  const Value scores =
      draft.Vector(DType::kF32, end + 1, [&](int64_t i) { return last ? i : end - i; });
  const Value best = AddReduce(Over::kMax, Mask(Along(scores, axis, x.rank()), wins), {axis});
  return draft.Retype(last ? best : draft.Scalar(end) - best, DType::kI64);
}

template <bool kLargest>
Value ArgExtreme(Call& c) {
  const Value x = kLargest ? c.In(0) : -c.In(0);
  const int64_t axis = AxisOf(x, c.Int("axis", 0));
  const Value position = Winner(x, axis, c.Int("select_last_index", 0) != 0);
  return c.Int("keepdims", 1) != 0 ? position : Squeeze(position, {axis});
}

// Before opset 13 the axis stood for all from it on.
Value Hardmax(Call& c) {
  const Value x = c.opset >= 13 ? c.In(0) : JoinFrom(c.In(0), c.Int("axis", 1));
  const int64_t axis = AxisOf(x, c.opset >= 13 ? c.Int("axis", -1) : -1);
  const Value wins =
      Equal(Winner(x, axis, false), Along(Counting(c.draft, x.size(axis)), axis, x.rank()));
  return Reshape(c.draft.Retype(wins, TermOf(x).dtype), c.In(0).dims());
}

Value TopK(Call& c) {
  c.Ignore({"sorted"});
  const Value x = c.In(0);
  const int64_t axis = c.Int("axis", -1);
  const Shape k = c.opset < 10 ? Shape{c.Int("k", -1)} : ReadIntegers(c.In(1));
  if (k.size() != 1 || k[0] < 0 || k[0] > x.size(axis))
    return c.Invalid(absl::StrCat("it takes one k from 0 to ", x.size(axis)));
  const Value order = ArgSort(x, axis, c.Int("largest", 1) != 0);
  const Value positions = Slice(c.draft.Retype(order, DType::kI64), axis, 0, k[0]);
  return c.Results({TakeAlongAxis(x, axis, positions), positions});
}

Value CumSumOp(Call& c) {
  const Shape axes = ReadIntegers(c.In(1));
  if (axes.size() != 1) return c.Invalid("it takes one axis");
  const int64_t axis = axes[0];
  const bool reverse = c.Int("reverse", 0) != 0;
  Value x = reverse ? Flip(c.In(0), axis) : c.In(0);
  if (c.Int("exclusive", 0) != 0) x = PadWithZeros(x, axis, 1, -1);
  x = CumSum(x, axis);
  return reverse ? Flip(x, axis) : x;
}

// For each row of a matrix, the column in which diagonal `k` crosses it.
Value Diagonal(Call& c, const Value& matrix, int64_t k) {
  const int64_t rows = matrix.size(-2);
  k = std::max(-rows, std::min(k, matrix.size(-1)));
  return Along(c.draft.Vector(DType::kI64, rows, [&](int64_t row) { return row + k; }), 0, 2);
}

Value Trilu(Call& c) {
  const Value x = c.In(0);
  const Shape k = c.Has(1) ? ReadIntegers(c.In(1)) : Shape{0};
  if (k.size() != 1) return c.Invalid("it takes one k");
  const Value columns = Counting(c.draft, x.size(-1));
  return Mask(x, c.Int("upper", 1) != 0 ? Less(Diagonal(c, x, k[0] - 1), columns)
                                        : Less(columns, Diagonal(c, x, k[0] + 1)));
}

Value EyeLike(Call& c) {
  const Value x = c.In(0);
  const int64_t type = c.Int("dtype", 0);
  const std::optional<DType> dtype = type != 0 ? ToDType(type) : TermOf(x).dtype;
  if (!dtype) return c.Unsupported("its type");
  if (x.rank() != 2) return c.Invalid("it takes a matrix");
  return c.draft.Retype(Equal(Diagonal(c, x, c.Int("k", 0)), Counting(c.draft, x.size(1))), *dtype);
}

// An index out of range selects nothing.
Value OneHot(Call& c) {
  const auto whole = [](const Value& x) { return IsFloat(TermOf(x).dtype) ? Truncate(x) : x; };
  const int64_t given = c.Int("axis", -1);
  const Value indices = Unsqueeze(whole(c.In(0)), {given});
  const int64_t axis = AxisOf(indices, given);
  const Shape depth = ReadIntegers(whole(c.In(1)));
  const Value values = c.In(2);
  if (depth.size() != 1 || values.shape() != Shape{2})
    return c.Invalid("it takes one depth and two values");
  const Value classes = Along(Counting(c.draft, depth[0]), axis, indices.rank());
  Value hits = Equal(indices, classes);
  if (c.opset >= 11) hits = Maximum(hits, Equal(indices, classes - depth[0]));
  return IfElse(hits, Select(values, 0, 1), Select(values, 0, 0));
}

constexpr OpRule kPositionTable[] = {
    {"ArgMax", ArgExtreme<true>},
    {"ArgMin", ArgExtreme<false>},
    {"CumSum", CumSumOp},
    {"EyeLike", EyeLike},
    {"Hardmax", Hardmax},
    {"OneHot", OneHot},
    {"TopK", TopK},
    {"Trilu", Trilu},
};

}  // namespace

std::span<const OpRule> PositionOps() { return kPositionTable; }

}  // namespace layertap::onnx
