// Pieces that several ops' shape rules share.
#ifndef LAYERTAP_GRAPH_SHAPE_RULES_H_
#define LAYERTAP_GRAPH_SHAPE_RULES_H_

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "layertap/core/errors.h"
#include "layertap/graph/ops.h"

namespace layertap::op {

// The largest kernel, stride, padding, dilation or resized side.
inline constexpr int64_t kMaxWindow = 1 << 16;

inline int Rank(const ValueType& type) { return static_cast<int>(type.dims.size()); }

absl::Status ExpectCount(const Types& in, size_t least, size_t most);
// Also requires that all are f32.
absl::Status ExpectFloats(const Types& in, size_t least, size_t most);
absl::Status ExpectAxis(const ValueType& x, int64_t axis);
absl::Status ExpectFixedAxis(const ValueType& x, int64_t axis);
// Also requires that f32 holds each of its positions.
absl::Status ExpectIndexedAxis(const ValueType& x, int64_t axis);
absl::Status ExpectDims(std::string_view what, const ValueType& operand, const Dims& dims);
absl::Status ExpectWindow(std::string_view what, const std::vector<int64_t>& values, size_t count,
                          int64_t least);

absl::StatusOr<Dims> BroadcastDims(const Dims& a, const Dims& b);
// Where `axis` of `operand` lands in a broadcast result, or kNoAxis if it is repeated.
int BroadcastAxis(const Dims& operand, int axis, const Dims& result);

// A 4-axis value's sizes, whatever its layout.
struct MapSizes {
  static absl::StatusOr<MapSizes> Of(const ValueType& x, bool channels_last);
  ValueType Type(bool channels_last) const;

  Dim rows;
  int64_t channels;
  std::array<int64_t, 2> sides;
};

// The height and width that a sliding window gives.
absl::StatusOr<std::array<int64_t, 2>> Slide(const std::array<int64_t, 2>& sides,
                                             const std::array<int64_t, 2>& window,
                                             const std::vector<int64_t>& stride,
                                             const std::vector<int64_t>& pad);

// The roles of `x` after an op that changes only `axis`.
Roles RolesAfterChanging(const ValueType& x, int64_t axis);

}  // namespace layertap::op

#endif  // LAYERTAP_GRAPH_SHAPE_RULES_H_
