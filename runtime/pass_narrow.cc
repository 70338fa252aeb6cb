#include "layertap/runtime/passes.h"
#include "layertap/runtime/rewriter.h"

namespace layertap {
namespace {

// Positions [start, stop) of an axis, or with kNoAxis the whole value.
struct Window {
  bool operator==(const Window&) const = default;
  bool whole() const { return axis == kNoAxis; }

  int axis = kNoAxis;
  int64_t start = 0;
  int64_t stop = 0;
};

// What `node` needs of each operand to compute `window` of its result, or nothing if its op cannot
// compute only that.
std::optional<std::vector<Window>> OperandWindows(const Graph& graph, const Node& node,
                                                  Window window) {
  const Types whole = graph.TypesOf(node.operands);
  Types narrowed = whole;
  std::vector<Window> windows(whole.size());
  for (int operand = 0; operand < std::ssize(whole); ++operand) {
    for (int axis = 0; axis < std::ssize(whole[operand].dims); ++axis) {
      if (MapAxis(node.op, whole, operand, axis) != window.axis) continue;
      windows[operand] = {axis, window.start, window.stop};
      narrowed[operand].dims[axis] = window.stop - window.start;
      narrowed[operand].roles = {};
    }
  }
  Dims expected = node.type.dims;
  expected[window.axis] = window.stop - window.start;
  const absl::StatusOr<ValueType> type = InferType(node.op, narrowed);
  if (!type.ok() || type->dims != expected) return std::nullopt;
  return windows;
}

// What a node computes, and what it reads for that.
struct Demand {
  Window own;
  std::vector<Window> operands;
};

// A node is narrowed when all its users want the same window.
std::vector<Demand> FindDemands(const Graph& graph) {
  std::vector<std::optional<Window>> wanted(graph.size());
  const auto want = [&](NodeId id, Window window) {
    wanted[id] = wanted[id].value_or(window) == window ? window : Window{};
  };
  for (const NodeId id : graph.OutputNodes()) want(id, {});
  std::vector<Demand> demands(graph.size());
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph.nodes[id];
    const Window window = wanted[id].value_or(Window{});
    Demand& demand = demands[id];
    demand.operands.resize(node.operands.size());
    if (auto windows = window.whole() ? std::nullopt : OperandWindows(graph, node, window)) {
      demand = {window, *std::move(windows)};
    } else if (const auto* slice = node.As<op::Slice>()) {
      const Dim size = graph.nodes[node.operands[0]].type.dims[slice->axis];
      if (slice->stop - slice->start < size.size) {
        demand.operands[0] = {static_cast<int>(slice->axis), slice->start, slice->stop};
      }
    }
    for (size_t i = 0; i < node.operands.size(); ++i) want(node.operands[i], demand.operands[i]);
  }
  return demands;
}

}  // namespace

absl::StatusOr<Graph> NarrowToSlices(const Graph& graph) {
  const std::vector<Demand> demands = FindDemands(graph);
  Rewriter rewriter(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    std::vector<NodeId> operands = rewriter.New(node.operands);
    for (size_t i = 0; i < operands.size(); ++i) {
      const Window window = demands[id].operands[i];
      if (window == demands[node.operands[i]].own) continue;
      operands[i] = rewriter.Add(graph.nodes[node.operands[i]].name + "/window",
                                 op::Slice{window.axis, window.start, window.stop}, {operands[i]});
    }
    // A slice whose operand arrives cut to size has nothing left to do.
    const bool is_done = node.As<op::Slice>() != nullptr && demands[id].own.whole();
    rewriter.Set(id, is_done ? operands[0] : rewriter.Add(node.name, node.op, operands));
  }
  return std::move(rewriter).Finish();
}

}  // namespace layertap
