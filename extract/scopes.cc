#include "layertap/extract/scopes.h"

#include <algorithm>

#include "layertap/extract/selection.h"

namespace layertap {
namespace {

NodeId ValueBefore(const Graph& graph, const std::string& name, NodeId value) {
  const size_t at = name.rfind('@');
  const auto named = [&](const char* other) {
    const auto found = graph.aliases.find(name.substr(0, at) + other);
    return found == graph.aliases.end() ? kNoNode : found->second.node;
  };
  if (name.ends_with("@logits")) return named("@embedding");
  const size_t dot = name.find('.', at);
  if (dot == std::string::npos) return kNoNode;
  const std::string_view family = std::string_view(name).substr(0, dot + 1);
  NodeId before = kNoNode;
  for (const auto& [other, alias] : graph.aliases) {
    if (other.starts_with(family) && other.rfind('.') == dot && alias.node < value) {
      before = std::max(before, alias.node);
    }
  }
  return before == kNoNode ? named("@stem") : before;
}

}  // namespace

std::set<NodeId> Boundary(const Graph& graph, const std::string& scope, NodeId result) {
  const std::vector<bool> invariant = graph.Invariant();
  std::vector<bool> reached(graph.size());
  reached[result] = true;
  std::set<NodeId> boundary;
  for (NodeId id = result; id >= 0; --id) {
    if (!reached[id] || invariant[id]) continue;
    const Node& node = graph.nodes[id];
    if (node.As<op::Input>() != nullptr || !IsInScope(scope, node.name)) {
      boundary.insert(id);
      continue;
    }
    for (const NodeId operand : node.operands) reached[operand] = true;
  }
  return boundary;
}

std::optional<std::string> ScopeBehind(const Graph& graph, const std::string& name) {
  const auto found = graph.aliases.find(name);
  if (!IsAtName(name) || found == graph.aliases.end()) return std::nullopt;
  const NodeId value = found->second.node;
  const std::set<NodeId> before = {ValueBefore(graph, name, value)};
  for (std::string scope = graph.nodes[value].name; !scope.empty();) {
    if (Boundary(graph, scope, value) == before) return scope;
    const size_t dot = scope.rfind('.');
    scope.resize(dot == std::string::npos ? 0 : dot);
  }
  return std::nullopt;
}

}  // namespace layertap
