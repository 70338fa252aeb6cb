#include <algorithm>
#include <map>
#include <numeric>

#include "layertap/runtime/passes.h"
#include "layertap/runtime/rewriter.h"

namespace layertap {
namespace {

// The axes of a value, in the order in which they are stored.
using Order = std::vector<int64_t>;

Order PlainOrder(size_t rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

int64_t PositionOf(const Order& order, int64_t axis) {
  return std::ranges::find(order, axis) - order.begin();
}

// Tracks the order in which each old value is stored. A Transpose only changes that record, and
// data moves when a user needs an order in which the value is not stored yet.
class LayoutPass {
 public:
  explicit LayoutPass(const Graph& graph)
      : graph_(graph), invariant_(graph.Invariant()), rewriter_(graph), stored_(graph.size()) {}

  absl::StatusOr<Graph> Run() && {
    for (NodeId id = 0; id < graph_.size(); ++id) stored_[id] = Place(graph_.nodes[id]);
    for (const NodeId id : graph_.OutputNodes()) {
      rewriter_.Set(id, InOrder(id, PlainOrder(DimsOf(id).size())));
    }
    return std::move(rewriter_).Finish();
  }

 private:
  struct Stored {
    NodeId node;
    Order order;
  };

  const Dims& DimsOf(NodeId id) const { return graph_.nodes[id].type.dims; }

  // The old value `id` stored in `order`, after axes of size 1 were put in front to match its rank.
  NodeId InOrder(NodeId id, const Order& order) {
    const auto [found, added] = reordered_.emplace(std::pair(id, order), stored_[id].node);
    if (!added || order == stored_[id].order || DimsOf(id).empty()) return found->second;
    const auto extra = static_cast<int64_t>(order.size() - DimsOf(id).size());
    Dims logical = DimsOf(id);
    logical.insert(logical.begin(), extra, 1);
    Order current = PlainOrder(extra);
    for (const int64_t axis : stored_[id].order) current.push_back(axis + extra);

    const auto dims_in = [&](const Order& axes) {
      Dims dims;
      for (const int64_t axis : axes) dims.push_back(logical[axis]);
      return dims;
    };
    const auto without_ones = [&](Order axes) {
      std::erase_if(axes, [&](int64_t axis) { return logical[axis] == Dim(1); });
      return axes;
    };
    const std::string name = graph_.nodes[id].name + "/reordered";
    NodeId& node = found->second;
    if (without_ones(current) == without_ones(order)) {
      return node = rewriter_.Add(name, op::Reshape{dims_in(order)}, {node});
    }
    if (extra > 0) node = rewriter_.Add(name, op::Reshape{dims_in(current)}, {node});
    op::Transpose transpose;
    for (const int64_t axis : order) transpose.order.push_back(PositionOf(current, axis));
    return node = rewriter_.Add(name, transpose, {node});
  }

  // The order of the operand that it would cost most to move. Among equals that is the last one
  // computed, into which a sum may still be fused.
  Order PreferredOrder(const Node& node) const {
    Order best = PlainOrder(node.type.dims.size());
    std::pair<int64_t, NodeId> most = {0, kNoNode};
    for (const NodeId id : node.operands) {
      const std::pair cost(ElementCount(Resolve(DimsOf(id), 1)), id);
      if (invariant_[id] || DimsOf(id).size() != best.size() || cost <= most) continue;
      best = stored_[id].order;
      most = cost;
    }
    return best;
  }

  // Rewrites `op` for operands in `order`, if it can work in any order.
  static bool Adapt(Op& op, const Order& order) {
    if (auto* slice = std::get_if<op::Slice>(&op)) {
      slice->axis = PositionOf(order, slice->axis);
    } else if (auto* concat = std::get_if<op::Concat>(&op)) {
      concat->axis = PositionOf(order, concat->axis);
    } else if (auto* softmax = std::get_if<op::Softmax>(&op)) {
      softmax->axis = PositionOf(order, softmax->axis);
    } else if (auto* reduce = std::get_if<op::Reduce>(&op)) {
      Order positions;
      for (int64_t axis = reduce->first_axis; axis <= reduce->last_axis; ++axis) {
        positions.push_back(PositionOf(order, axis));
      }
      const auto [first, last] = std::ranges::minmax(positions);
      if (last - first + 1 != std::ssize(positions)) return false;
      *reduce = {reduce->kind, first, last};
    } else {
      return std::holds_alternative<op::Unary>(op) || std::holds_alternative<op::Binary>(op);
    }
    return true;
  }

  Stored Place(const Node& node) {
    if (const auto* transpose = node.As<op::Transpose>()) {
      Stored stored = stored_[node.operands[0]];
      for (int64_t& axis : stored.order) axis = PositionOf(transpose->order, axis);
      return stored;
    }
    Op op = node.op;
    const bool is_spatial = std::visit(
        [](auto& which) {
          if constexpr (requires { which.channels_last; }) return which.channels_last = true;
          return false;
        },
        op);
    Order order = is_spatial ? Order{0, 2, 3, 1} : PreferredOrder(node);
    const bool adapted = !is_spatial && Adapt(op, order);
    if (!is_spatial && !adapted) order = PlainOrder(order.size());
    const bool is_plain = std::ranges::is_sorted(order);

    std::vector<NodeId> operands;
    for (const NodeId id : node.operands) {
      const bool follows = (adapted && !is_plain) || (is_spatial && operands.empty());
      operands.push_back(InOrder(id, follows ? order : PlainOrder(DimsOf(id).size())));
    }
    return {rewriter_.Add(node.name, std::move(op), std::move(operands)), order};
  }

  const Graph& graph_;
  const std::vector<bool> invariant_;
  Rewriter rewriter_;
  std::vector<Stored> stored_;
  std::map<std::pair<NodeId, Order>, NodeId> reordered_;
};

}  // namespace

absl::StatusOr<Graph> UseChannelsLast(const Graph& graph) { return LayoutPass(graph).Run(); }

}  // namespace layertap
