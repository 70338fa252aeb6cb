#include "layertap/core/shape.h"

#include <algorithm>

#include "layertap/core/errors.h"

namespace layertap {

absl::Status CheckShape(const Shape& shape) {
  if (shape.size() > kMaxRank) {
    return InvalidArgument("a shape has ", shape.size(), " axes, and the limit is ", kMaxRank);
  }
  // Empty axes count as 1, so that no stride of an empty tensor overflows either.
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0) return InvalidArgument("shape ", ToString(shape), " has a negative size");
    if (size > kMaxElements / count) {
      return InvalidArgument("shape ", ToString(shape), " is over the limit of 2^40 elements");
    }
    count *= std::max<int64_t>(size, 1);
  }
  return absl::OkStatus();
}

int64_t ElementCount(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return count;
}

std::string ToString(const Shape& shape) { return ToString(ToDims(shape)); }

Dims ToDims(const Shape& shape) { return {shape.begin(), shape.end()}; }

Shape Resolve(const Dims& dims, int64_t rows) {
  Shape shape;
  shape.reserve(dims.size());
  for (const Dim& dim : dims) shape.push_back(dim.batched ? dim.size * rows : dim.size);
  return shape;
}

int BatchAxis(const Dims& dims) {
  const auto found = std::ranges::find_if(dims, &Dim::batched);
  return found == dims.end() ? -1 : static_cast<int>(found - dims.begin());
}

std::string ToString(const Dims& dims) {
  std::string text = "[";
  for (const Dim& dim : dims) {
    if (text.size() > 1) text += ", ";
    if (dim == kBatch) {
      text += "batch";
    } else {
      absl::StrAppend(&text, dim.batched ? "batch*" : "", dim.size);
    }
  }
  return text + "]";
}

}  // namespace layertap
