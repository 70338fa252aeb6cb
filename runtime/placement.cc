#include "layertap/runtime/placement.h"

#include <algorithm>

namespace layertap {
namespace {

template <typename... Ops>
bool Is(const Node& node) {
  return (std::holds_alternative<Ops>(node.op) || ...);
}

class Placer {
 public:
  explicit Placer(const Graph& graph) : graph_(graph), invariant_(graph.Invariant()) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node& node = graph.nodes[id];
      const bool is_view = Is<op::Reshape>(node) && !invariant_[id];
      places.push_back({is_view ? places[node.operands[0]].owner : id, id, node.type.dtype});
    }
  }

  // Queries, keys and values stay inside the result of the one layer that computes all three.
  void SliceAttentionInPlace() {
    // Keeps every row at a multiple of 16 bytes.
    constexpr int64_t kMultiple = 8;
    std::vector<int> other_uses = graph_.UseCounts();
    for (const Node& node : graph_.nodes) {
      for (size_t i = 0; i < 3 && Is<op::Attention>(node); ++i) --other_uses[node.operands[i]];
    }
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const auto* slice = graph_.nodes[id].As<op::Slice>();
      if (slice == nullptr || invariant_[id] || other_uses[id] > 0) continue;
      const NodeId whole = graph_.nodes[id].operands[0];
      const Dims& dims = graph_.nodes[whole].type.dims;
      if (slice->axis != std::ssize(dims) - 1 || slice->start % kMultiple != 0 ||
          dims.back().size % kMultiple != 0) {
        continue;
      }
      places[id].owner = places[whole].owner;
      places[id].start = slice->start;
      places[id].pitch = dims.back().size;
    }
  }

  // A sum moves into the layer norm that is the very next kernel.
  void FuseResidualNorms() {
    NodeId previous = kNoNode;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (invariant_[id] || places[id].owner != id) continue;
      const Node& node = graph_.nodes[id];
      if (Is<op::LayerNorm>(node) && node.operands[0] == previous && IsPlainSum(previous) &&
          invariant_[node.operands[1]] && invariant_[node.operands[2]]) {
        places[previous].written_by = id;
      }
      previous = id;
    }
  }

  void Narrow(DType storage) {
    std::vector<bool> wide = invariant_;
    for (const NodeId id : graph_.Inputs()) wide[id] = true;
    for (const NodeId id : graph_.OutputNodes()) wide[places[id].owner] = true;
    const std::vector<bool> multiplied = ReadByProducts();
    const auto is_narrow = [&](NodeId id) { return places[id].dtype == storage; };
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const Node& node = graph_.nodes[id];
      const bool moves = Is<op::Pool, op::Slice, op::Transpose, op::Concat>(node) &&
                         std::ranges::all_of(node.operands, is_narrow);
      if (places[id].owner != id) {
        places[id].dtype = places[places[id].owner].dtype;
      } else if (!wide[id] &&
                 (multiplied[id] || moves || Is<op::Conv, op::Linear, op::Attention>(node))) {
        places[id].dtype = storage;
      }
    }
  }

  std::vector<Placement> places;

 private:
  bool IsPlainSum(NodeId id) const {
    const Node& node = graph_.nodes[id];
    const auto* binary = node.As<op::Binary>();
    return binary != nullptr && binary->kind == op::Binary::Kind::kAdd &&
           graph_.nodes[node.operands[0]].type.dims == graph_.nodes[node.operands[1]].type.dims;
  }

  std::vector<bool> ReadByProducts() const {
    std::vector<bool> read(graph_.size());
    for (const Node& node : graph_.nodes) {
      if (!Is<op::Conv, op::Linear, op::MatMul, op::Attention>(node)) continue;
      for (const NodeId operand : node.operands) read[places[operand].owner] = true;
    }
    return read;
  }

  const Graph& graph_;
  const std::vector<bool> invariant_;
};

}  // namespace

std::vector<Placement> PlaceValues(const Graph& graph, const DeviceInfo& device) {
  Placer placer(graph);
  if (device.slices_attention) placer.SliceAttentionInPlace();
  if (device.fuses_residual_norm) placer.FuseResidualNorms();
  if (device.storage != DType::kF32) placer.Narrow(device.storage);
  return std::move(placer.places);
}

}  // namespace layertap
