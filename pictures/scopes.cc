#include "layertap/pictures/scopes.h"

#include <algorithm>
#include <map>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "layertap/extract/selection.h"

namespace layertap::pictures {
namespace {

std::string_view Parent(std::string_view path) {
  const size_t dot = path.rfind('.');
  return path.substr(0, dot == std::string_view::npos ? 0 : dot);
}

bool IsWithin(std::string_view path, std::string_view scope) {
  return scope.empty() ||
         (absl::ConsumePrefix(&path, scope) && (path.empty() || path.starts_with('.')));
}

// The builder names a layer after its weights, and gives each scope a name. Importers do neither.
bool NamesArePaths(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    if (node.operands.empty()) return false;
    if (graph.aliases.contains(Parent(node.name))) return true;
    const Node& last = graph.nodes[node.operands.back()];
    return last.As<op::Constant>() != nullptr && Parent(last.name) == node.name;
  });
}

// "/layer2/layer2.0/conv1/Conv_output_0" lies in "layer2.0.conv1".
std::string FromSlashes(std::string_view name) {
  std::string path;
  std::string previous;
  for (const std::string_view part :
       absl::StrSplit(name.substr(0, name.rfind('/')), '/', absl::SkipEmpty())) {
    absl::StrAppend(&path, path.empty() ? "" : ".", absl::StripPrefix(part, previous));
    previous = absl::StrCat(part, ".");
  }
  return path;
}

// For each node, the innermost module that ends with it.
std::vector<std::string_view> ModuleEnds(const Graph& graph) {
  std::vector<std::string_view> ends(graph.size());
  // The first and the last end within each outermost module.
  std::map<std::string_view, std::pair<NodeId, NodeId>> spans;
  for (const auto& [name, alias] : graph.aliases) {
    const NodeId id = alias.node;
    if (IsAtName(name) || name.find_first_of("/:") != std::string::npos ||
        graph.nodes[id].operands.empty())
      continue;
    if (ends[id].empty() || std::ranges::count(name, '.') > std::ranges::count(ends[id], '.'))
      ends[id] = name;
    auto& [first, last] =
        spans.try_emplace(std::string_view(name).substr(0, name.find('.')), id, id).first->second;
    first = std::min(first, id);
    last = std::max(last, id);
  }
  // A tensor's second name looks like an outermost module, but may lie in the midst of a true one.
  std::vector<NodeId> reach(graph.size());
  for (const auto& [name, span] : spans)
    reach[span.first] = std::max(reach[span.first], span.second);
  for (NodeId id = 1; id < graph.size(); ++id) {
    if (reach[id - 1] > id && Parent(ends[id]).empty()) ends[id] = {};
    reach[id] = std::max(reach[id], reach[id - 1]);
  }
  return ends;
}

// The scopes that names state, and "" for the other nodes.
std::vector<std::string> StatedPaths(const Graph& graph) {
  const std::vector<std::string_view> ends = ModuleEnds(graph);
  const bool has_modules =
      std::ranges::any_of(ends, [](std::string_view end) { return !Parent(end).empty(); });
  std::vector<std::string> paths(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    const size_t slash = node.name.find('/');
    const bool by_slashes = slash == 0 || (slash != std::string::npos && !has_modules);
    if (!node.operands.empty())
      paths[id] = by_slashes ? FromSlashes(node.name) : std::string(ends[id]);
  }
  return paths;
}

// The first node that is known to lie in each scope, by its path or by the names of its weights.
std::map<std::string_view, NodeId> Beginnings(const Graph& graph,
                                              const std::vector<std::string>& stated) {
  std::map<std::string_view, NodeId> beginnings = {{"", 0}};
  for (NodeId id = 0; id < graph.size(); ++id) {
    const auto begin = [&](std::string_view path) {
      while (beginnings.emplace(path, id).second) path = Parent(path);
    };
    begin(stated[id]);
    for (const NodeId operand : graph.nodes[id].operands) {
      if (graph.nodes[operand].As<op::Constant>()) begin(Parent(graph.nodes[operand].name));
    }
  }
  return beginnings;
}

std::vector<std::string> InferPaths(const Graph& graph) {
  const std::vector<std::string> stated = StatedPaths(graph);
  const std::map<std::string_view, NodeId> beginnings = Beginnings(graph, stated);
  const std::vector<bool> live = graph.Needed(graph.OutputNodes());
  std::vector<std::string_view> paths(stated.begin(), stated.end());
  std::vector<std::optional<std::string_view>> of_users(graph.size());
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph.nodes[id];
    if (!live[id] || node.operands.empty()) continue;
    if (paths[id].empty()) paths[id] = of_users[id].value_or("");
    while (beginnings.at(paths[id]) > id) paths[id] = Parent(paths[id]);
    for (const NodeId operand : node.operands) {
      std::string_view common = of_users[operand].value_or(paths[id]);
      while (!IsWithin(paths[id], common)) common = Parent(common);
      of_users[operand] = common;
    }
  }
  // A side branch that leads to no output stays where it branches off.
  for (NodeId id = 0; id < graph.size(); ++id) {
    const std::vector<NodeId>& operands = graph.nodes[id].operands;
    if (!live[id] && paths[id].empty() && !operands.empty()) paths[id] = paths[operands[0]];
  }
  return {paths.begin(), paths.end()};
}

}  // namespace

std::vector<std::string> ScopePaths(const Graph& graph) {
  if (!NamesArePaths(graph)) return InferPaths(graph);
  std::vector<std::string> paths;
  paths.reserve(graph.size());
  for (const Node& node : graph.nodes) paths.push_back(node.name);
  return paths;
}

}  // namespace layertap::pictures
