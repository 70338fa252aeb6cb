// Small steps that the translations of several ops share. They take the values of a FoldingDraft.
#ifndef LAYERTAP_MODELS_ONNX_OPS_PIECES_H_
#define LAYERTAP_MODELS_ONNX_OPS_PIECES_H_

#include "layertap/models/onnx/ops/call.h"

namespace layertap::onnx {

// A list, laid along `axis` so that it broadcasts against a value of `rank` axes.
Value Along(const Value& list, int64_t axis, int64_t rank);
// The integers from 0 to count - 1, as a list.
Value Counting(FoldingDraft& draft, int64_t count);
// The sizes of `x`, with another one for `axis`.
Dims Resized(const Value& x, int64_t axis, int64_t size);
// `x` with the axes from `axis` on joined into one.
Value JoinFrom(const Value& x, int64_t axis);
Value Flip(const Value& x, int64_t axis);
Value PadWithZeros(const Value& x, int64_t axis, int64_t before, int64_t after);
// TakeAlongAxis, for indices that may have a size of 1 on the other axes.
Value Take(const Value& x, int64_t axis, const Value& indices);
// `found`, which a Gather or a Take gave. A batch then fails if one of `indices` is out of range.
Value Checked(const Value& found, const Value& indices);
// Gather, checked so.
Value LookUp(const Value& x, int64_t axis, const Value& indices);
// For `windows` windows along `axis`, the positions position(window, 0) to position(window,
// length - 1), as two axes.
Value PickWindows(const Value& x, int64_t axis, int64_t windows, int64_t length,
                  absl::FunctionRef<int64_t(int64_t, int64_t)> position);
// Reduces one axis, and drops it.
Value ReduceAway(op::Reduce::Kind kind, const Value& x, int64_t axis);

Value AsFloats(const Value& x);
Value Softsign(const Value& x);
// Rounds towards 0.
Value Truncate(const Value& x);
bool DependsOnInput(const Value& x);

}  // namespace layertap::onnx

#endif  // LAYERTAP_MODELS_ONNX_OPS_PIECES_H_
