// Sees through chains of reshapes, transposes and slices, which exporters write in many ways.
#ifndef LAYERTAP_MODELS_IMPORT_VIEW_H_
#define LAYERTAP_MODELS_IMPORT_VIEW_H_

#include <optional>
#include <vector>

#include "layertap/graph/graph.h"

namespace layertap::importer {

// A value's elements, in row-major order, as `scale` times those that strides select in `base`.
struct View {
  struct Run {
    bool operator==(const Run&) const = default;

    int64_t size;
    int64_t stride;
  };

  static View Whole(NodeId base, const Shape& shape);

  // These take the viewed value to have `shape`, and give nothing if strides cannot do it.
  std::optional<View> Transposed(const Shape& shape, const Shape& order) const;
  std::optional<View> Sliced(const Shape& shape, const op::Slice& slice) const;

  // These take the shape of `base`, and tell whether one op on it gives the elements, scale aside.
  bool IsWhole(const Shape& shape) const;
  std::optional<op::Slice> AsSliceOfLastAxis(const Shape& shape) const;
  std::optional<op::Transpose> AsTranspose(const Shape& shape) const;

  NodeId base = kNoNode;
  int64_t offset = 0;
  // Outermost first. None has a size of 1, and no two could be joined.
  std::vector<Run> runs;
  double scale = 1;
};

}  // namespace layertap::importer

#endif  // LAYERTAP_MODELS_IMPORT_VIEW_H_
