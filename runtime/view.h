// Sees through chains of reshapes, transposes and slices, which exporters write in many ways.
#ifndef LAYERTAP_RUNTIME_VIEW_H_
#define LAYERTAP_RUNTIME_VIEW_H_

#include <optional>
#include <vector>

#include "layertap/graph/writer.h"

namespace layertap {

struct Scaled {
  NodeId node;
  double factor;
};
// `id` as a node times a literal, through one product or quotient, or else as itself times 1.
Scaled PeelFactor(const Graph& graph, NodeId id);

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

// The views of the nodes of a graph that is being written. They are those of one row, and end at a
// value that has the batch on another axis than its first.
class Views {
 public:
  explicit Views(Writer& writer) : writer_(writer) {}

  View Of(NodeId id);
  // `x`, taken as `dims` and put in `order`, as [rows, tokens, channels]. That usually undoes how
  // it was made from a Linear. A factor that it had on the way moves into `scale`, if there is one.
  NodeId AsTokens(NodeId x, const Dims& dims, const Shape& order, double* scale);

 private:
  View NewView(NodeId id) const;

  Writer& writer_;
  std::vector<View> views_;
};

}  // namespace layertap

#endif  // LAYERTAP_RUNTIME_VIEW_H_
