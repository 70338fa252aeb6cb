// Shapes of tensors, and shapes in a graph, where the batch size is still open.
#ifndef LAYERTAP_CORE_SHAPE_H_
#define LAYERTAP_CORE_SHAPE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace layertap {

inline constexpr int kMaxRank = 8;
inline constexpr int64_t kMaxElements = int64_t{1} << 40;

// Sizes, outermost first. Elements are stored densely, in row-major order.
using Shape = std::vector<int64_t>;

// Fails for a negative size, and beyond kMaxRank or kMaxElements.
absl::Status CheckShape(const Shape& shape);
// `shape` must have passed CheckShape.
int64_t ElementCount(const Shape& shape);
// "[2, 3, 224, 224]"
std::string ToString(const Shape& shape);

// One size in a graph: a number, or a number times the batch size (`kBatch * heads`).
struct Dim {
  constexpr Dim(int64_t fixed = 0) : size(fixed) {}  // NOLINT(google-explicit-constructor)
  constexpr Dim(int64_t factor, bool times_batch) : size(factor), batched(times_batch) {}

  bool operator==(const Dim&) const = default;

  int64_t size;
  bool batched = false;
};

inline constexpr Dim kBatch(1, true);

constexpr Dim operator*(Dim dim, int64_t factor) { return {dim.size * factor, dim.batched}; }

using Dims = std::vector<Dim>;

Dims ToDims(const Shape& shape);
// The shape that `dims` has for a batch of `rows` rows.
Shape Resolve(const Dims& dims, int64_t rows);
// The first axis that depends on the batch size, or -1.
int BatchAxis(const Dims& dims);
// "[batch, 3, 224, 224]", "[batch*12, 197, 64]"
std::string ToString(const Dims& dims);

}  // namespace layertap

#endif  // LAYERTAP_CORE_SHAPE_H_
