#include "layertap/models/onnx/ops/pieces.h"

#include <algorithm>

#include "layertap/core/errors.h"

namespace layertap::onnx {

Value Along(const Value& list, int64_t axis, int64_t rank) {
  Dims dims(std::max<int64_t>(rank - axis, 1), 1);
  dims[0] = list.count();
  return Reshape(list, dims);
}

Value Counting(FoldingDraft& draft, int64_t count) {
  return draft.Vector(DType::kI64, count, [](int64_t i) { return i; });
}

Dims Resized(const Value& x, int64_t axis, int64_t size) {
  Dims dims = x.dims();
  if (const int64_t at = AxisOf(x, axis); !dims.empty()) dims[at] = size;
  return dims;
}

Value JoinFrom(const Value& x, int64_t axis) {
  Dims dims = x.dims();
  dims.resize(AxisOf(x, axis));
  dims.emplace_back(-1);
  return Reshape(x, dims);
}

Value Flip(const Value& x, int64_t axis) {
  const int64_t size = x.size(axis);
  return Pick(x, axis, size, [&](int64_t i) { return size - 1 - i; });
}

Value PadWithZeros(const Value& x, int64_t axis, int64_t before, int64_t after) {
  return Pad(x, axis,
             {.before = before, .after = after, .value = DraftOf(x).Scalar(0, TermOf(x).dtype)});
}

Value Take(const Value& x, int64_t axis, const Value& indices) {
  const int64_t count = indices.size(axis);
  if (indices.count() == count) return Gather(x, axis, Reshape(indices, {count}));
  return TakeAlongAxis(x, axis, Broadcast(indices, Resized(x, axis, count)));
}

Value Checked(const Value& found, const Value& indices) {
  FoldingDraft& draft = DraftOf(found);
  if (draft.ok() && !TermOf(indices).known() && !TermOf(found).known())
    draft.marks.emplace(TermOf(found).node, Mark::kIndices);
  return found;
}

Value LookUp(const Value& x, int64_t axis, const Value& indices) {
  return Checked(Gather(x, axis, indices), indices);
}

Value PickWindows(const Value& x, int64_t axis, int64_t windows, int64_t length,
                  absl::FunctionRef<int64_t(int64_t, int64_t)> position) {
  if (windows < 1 || length < 1 || windows > kMaxFolded / length) {
    return FailAt(x, InvalidArgument("an axis has 1 to ", kMaxFolded, " window positions, not ",
                                     windows, " times ", length));
  }
  const Value positions = DraftOf(x).Vector(
      DType::kI64, windows * length, [&](int64_t i) { return position(i / length, i % length); });
  return Gather(x, axis, Reshape(positions, {windows, length}));
}

Value ReduceAway(op::Reduce::Kind kind, const Value& x, int64_t axis) {
  return Squeeze(AddReduce(kind, x, {axis}), {axis});
}

Value AsFloats(const Value& x) { return DraftOf(x).Retype(x, DType::kF32); }

Value Softsign(const Value& x) { return x / (Abs(x) + 1); }

Value Truncate(const Value& x) { return Floor(Relu(x)) - Floor(Relu(-x)); }

bool DependsOnInput(const Value& x) {
  const NodeId node = TermOf(x).node;
  return node != kNoNode && DraftOf(x).writer.NeedsInput(node);
}

}  // namespace layertap::onnx
