// Index arithmetic that the backends' kernels share.
#ifndef LAYERTAP_KERNELS_GEOMETRY_H_
#define LAYERTAP_KERNELS_GEOMETRY_H_

#include <cstdint>
#include <vector>

#include "layertap/graph/ops.h"

namespace layertap {

// In elements, for a dense array.
Shape DenseStrides(const Shape& shape);
// The strides with which `operand` is read when it is broadcast to `result`: 0 where it repeats.
Shape BroadcastStrides(const Shape& operand, const Shape& result);

// A shape as [outer, middle, inner], where the middle joins axes [first, last].
struct AxisSplit {
  AxisSplit(const Shape& shape, int64_t first, int64_t last);

  int64_t outer = 1;
  int64_t middle = 1;
  int64_t inner = 1;
};

// What an index out of range gives: NaN in f32, and otherwise 0.
const std::byte* MissingElement(DType dtype);

// The inputs that one output position of a Resize sums, along one axis.
struct ResizeTap {
  int64_t index;
  float weight;
};
// One list for each of `out` positions.
std::vector<std::vector<ResizeTap>> ResizeTaps(const op::Resize& resize, int64_t in, int64_t out);

}  // namespace layertap

#endif  // LAYERTAP_KERNELS_GEOMETRY_H_
