#include "layertap/runtime/placement.h"

#include <algorithm>

#include "layertap/runtime/passes.h"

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
      Placement& place = places.emplace_back(Placement{id, id, node.type.dtype});
      if (invariant_[id] || node.operands.empty()) continue;
      const NodeId first = node.operands[0];
      if (IsView(node)) place.owner = places[first].owner;
      if (const auto* slice = node.As<op::Slice>(); slice != nullptr && slice->in_place) {
        place.start = slice->start;
        place.pitch = graph.nodes[first].type.dims.back().size;
      }
      if (const auto* norm = node.As<op::LayerNorm>(); norm != nullptr && norm->computes_sum) {
        places[first].written_by = id;
      }
    }
  }

  void Narrow(DType storage, bool wide_residuals) {
    std::vector<bool> wide = invariant_;
    for (const NodeId id : graph_.Inputs()) wide[id] = true;
    for (const NodeId id : graph_.OutputNodes()) wide[places[id].owner] = true;
    if (wide_residuals) WidenResiduals(wide);
    const std::vector<bool> multiplied = ReadByProducts();
    const std::vector<bool> indexes = LeadToIndices();
    const auto is_narrow = [&](NodeId id) { return places[id].dtype == storage; };
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const Node& node = graph_.nodes[id];
      const bool moves = Is<op::Pool, op::Slice, op::Transpose, op::Concat>(node) &&
                         std::ranges::all_of(node.operands, is_narrow);
      if (places[id].owner != id) {
        places[id].dtype = places[places[id].owner].dtype;
      } else if (!wide[id] && !indexes[id] &&
                 (multiplied[id] || moves || Is<op::Conv, op::Linear, op::Attention>(node))) {
        places[id].dtype = storage;
      }
    }
  }

  std::vector<Placement> places;

 private:
  // The indices, and what they are computed from since the last product or sort.
  std::vector<bool> LeadToIndices() const {
    std::vector<NodeId> indices;
    std::vector<NodeId> products;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const Node& node = graph_.nodes[id];
      if (IndexedAxis(node.op) != kNoAxis) indices.push_back(node.operands[1]);
      if (Is<op::Conv, op::Linear, op::MatMul, op::Attention, op::ArgSort>(node))
        products.push_back(id);
    }
    return graph_.Needed(indices, products);
  }

  // A transformer adds to one stream in every block, so its rounding would add up, and in f16 it is
  // the first value to overflow. Where the norm follows the sum, the norm's result is the stream.
  void WidenResiduals(std::vector<bool>& wide) const {
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const Node& node = graph_.nodes[id];
      if (const auto* linear = node.As<op::Linear>();
          linear != nullptr && linear->epilogue.residual) {
        wide[id] = wide[places[node.operands.back()].owner] = true;
      }
      const auto* binary = node.As<op::Binary>();
      if (binary == nullptr || binary->kind != op::Binary::Kind::kAdd) continue;
      for (const NodeId operand : node.operands) {
        const NodeId owner = places[operand].owner;
        if (Is<op::LayerNorm>(graph_.nodes[owner])) wide[owner] = true;
      }
    }
  }

  std::vector<bool> ReadByProducts() const {
    std::vector<bool> read(graph_.size());
    for (const Node& node : graph_.nodes) {
      if (!Is<op::Conv, op::Linear, op::MatMul, op::Attention>(node)) continue;
      // Attention's bias is added to scores in f32, and may be beyond the range of 16 bits.
      const size_t count = Is<op::Attention>(node) ? 3 : node.operands.size();
      for (size_t i = 0; i < count; ++i) read[places[node.operands[i]].owner] = true;
    }
    return read;
  }

  const Graph& graph_;
  const std::vector<bool> invariant_;
};

}  // namespace

std::vector<Placement> PlaceValues(const Graph& graph, const DeviceInfo& device) {
  Placer placer(graph);
  if (device.storage != DType::kF32) placer.Narrow(device.storage, device.wide_residuals);
  return std::move(placer.places);
}

}  // namespace layertap
