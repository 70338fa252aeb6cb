#include "layertap/graph/implied_scopes.h"

#include <algorithm>
#include <map>

namespace layertap {
namespace {

bool IsWithin(std::string_view path, std::string_view scope) {
  return path.starts_with(scope) && (path.size() == scope.size() || path[scope.size()] == '.');
}

}  // namespace

ScopeEnds::ScopeEnds(const Sketch& sketch)
    : sketch_(sketch),
      placed_(sketch.graph.size()),
      handed_on_(sketch.graph.size()),
      first_user_(sketch.graph.size(), kNoNode),
      first_use_(sketch.graph.size()) {
  const Graph& graph = sketch.graph;
  for (const GraphOutput& output : graph.outputs) handed_on_[output.node] = true;
  for (const auto& [name, naming, alias] : sketch.aliases) {
    if (naming == Naming::kScope) placed_[alias.node] = true;
    if (naming == Naming::kFixed) handed_on_[alias.node] = true;
  }
  std::map<std::string_view, NodeId> layers;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Sketch::Origin& origin = sketch.origins[id];
    const bool is_layer = origin.naming == Naming::kLayer;
    first_use_[id] = is_layer ? layers.emplace(origin.scope, id).first->second : id;
    if (origin.placed || origin.naming != Naming::kAutomatic) placed_[id] = true;
    for (const NodeId operand : graph.nodes[id].operands) {
      if (placed_[id]) handed_on_[operand] = true;
      if (first_user_[operand] == kNoNode) first_user_[operand] = id;
    }
  }
}

// `last`, and the ops before it back to one that is placed.
std::vector<NodeId> ScopeEnds::TrailingOps(const std::string& scope, NodeId last) const {
  constexpr size_t kMaxListed = 8;
  std::vector<NodeId> ops = {last};
  for (NodeId id = last; !placed_[id];) {
    NodeId before = kNoNode;
    for (const NodeId operand : sketch_.graph.nodes[id].operands) {
      const bool computes = !sketch_.graph.nodes[operand].operands.empty();
      if (computes && IsWithin(sketch_.origins[operand].scope, scope))
        before = std::max(before, operand);
    }
    if (before == kNoNode) break;
    ops.push_back(id = before);
  }
  std::ranges::reverse(ops);
  // The earliest are the likeliest, and `last` is the one that the scope's name goes with.
  if (ops.size() > kMaxListed) ops.erase(ops.begin() + kMaxListed - 1, ops.end() - 1);
  return ops;
}

std::vector<NodeId> ScopeEnds::Candidates(const std::string& scope, NodeId last) const {
  if (!placed_[last]) return TrailingOps(scope, last);
  if (first_use_[last] != last) return {first_use_[last], last};
  // The function may end with an op that is named in another operand's scope.
  const bool may_go_on = sketch_.scopes.contains(scope) && !handed_on_[last];
  if (may_go_on && first_user_[last] != kNoNode) return {last, first_user_[last]};
  return {};
}

}  // namespace layertap
