#include "layertap/graph/canonical.h"

#include <algorithm>
#include <charconv>
#include <tuple>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/hash.h"
#include "layertap/core/text.h"
#include "layertap/graph/implied_scopes.h"
#include "layertap/graph/marks.h"

namespace layertap {
namespace {

// The computed nodes that nothing uses, ordered by name and then by what they compute.
std::vector<NodeId> Sinks(const Graph& graph) {
  const std::vector<int> uses = graph.UseCounts();
  std::vector<uint64_t> hashes;
  std::vector<NodeId> sinks;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    std::string text = absl::StrCat(node.name, "=", ToString(node.op));
    for (const NodeId operand : node.operands) absl::StrAppend(&text, " ", hashes[operand]);
    hashes.push_back(Hash64(text));
    if (uses[id] == 0 && !node.operands.empty()) sinks.push_back(id);
  }
  std::ranges::stable_sort(sinks, {},
                           [&](NodeId id) { return std::tie(graph.nodes[id].name, hashes[id]); });
  return sinks;
}

std::vector<NodeId> DepthFirst(const Graph& graph, const std::vector<NodeId>& roots) {
  std::vector<NodeId> order;
  std::vector<bool> seen(graph.size());
  // Each entry is a node and its next operand. Recursion would overflow on a long chain.
  std::vector<std::pair<NodeId, size_t>> stack;
  const auto visit = [&](NodeId id) {
    if (!seen[id]) stack.emplace_back(id, 0);
    seen[id] = true;
  };
  for (const NodeId root : roots) {
    visit(root);
    while (!stack.empty()) {
      const auto [id, next] = stack.back();
      if (next < graph.nodes[id].operands.size()) {
        ++stack.back().second;
        visit(graph.nodes[id].operands[next]);
      } else {
        order.push_back(id);
        stack.pop_back();
      }
    }
  }
  return order;
}

// Puts the nodes in `order`. A plain tensor that is already a constant joins that constant.
void Reorder(Sketch& sketch, const std::vector<NodeId>& order) {
  Graph& graph = sketch.graph;
  std::vector<Node> nodes;
  std::vector<Sketch::Origin> origins;
  std::vector<NodeId> moved(graph.size(), kNoNode);
  std::map<const void*, NodeId> constants;
  for (const NodeId id : order) {
    Node& node = graph.nodes[id];
    moved[id] = static_cast<NodeId>(nodes.size());
    if (const auto* constant = node.As<op::Constant>()) {
      const auto [first, added] = constants.emplace(constant->tensor->identity(), moved[id]);
      if (!added && sketch.origins[id].naming == Naming::kAutomatic) {
        moved[id] = first->second;
        continue;
      }
    }
    for (NodeId& operand : node.operands) operand = moved[operand];
    nodes.push_back(std::move(node));
    origins.push_back(std::move(sketch.origins[id]));
  }
  graph.nodes = std::move(nodes);
  sketch.origins = std::move(origins);
  for (GraphOutput& output : graph.outputs) output.node = moved[output.node];
  for (Sketch::NamedAlias& named : sketch.aliases) named.alias.node = moved[named.alias.node];
  std::erase_if(sketch.aliases, [](const auto& named) { return named.alias.node == kNoNode; });
  std::ranges::stable_sort(sketch.aliases, {}, [](const auto& named) { return named.alias.node; });
}

class Namer {
 public:
  // `wanted`, or the first of its numbered forms that is free or already names `node`.
  std::string Take(const std::string& wanted, NodeId node) {
    if (TakeExactly(wanted, node)) return wanted;
    const size_t mark = wanted.find_last_not_of("0123456789");
    const bool numbered = mark != std::string::npos && wanted[mark] == '#';
    const std::string base = numbered ? wanted.substr(0, mark) : wanted;
    if (const auto own = numbered_.find({base, node}); own != numbered_.end()) return own->second;
    std::string name;
    do {
      name = absl::StrCat(base, "#", ++repeats_[base]);
    } while (!TakeExactly(name, node));
    return numbered_[{base, node}] = name;
  }

  bool TakeExactly(const std::string& name, NodeId node) {
    return owners_.emplace(name, node).first->second == node;
  }

 private:
  std::map<std::string, NodeId> owners_;
  std::map<std::string, int> repeats_;
  std::map<std::pair<std::string, NodeId>, std::string> numbered_;
};

absl::Status AssignNames(Sketch& sketch, Naming naming, Namer& namer) {
  Graph& graph = sketch.graph;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (sketch.origins[id].naming != naming) continue;
    std::string& name = graph.nodes[id].name;
    if (naming == Naming::kFixed && !namer.TakeExactly(name, id)) {
      return InvalidArgument("two inputs or constants are named ", Quote(name));
    }
    name = namer.Take(name, id);
  }
  decltype(graph.aliases) copied;
  for (const auto& [name, own_naming, alias] : sketch.aliases) {
    if (own_naming != naming) continue;
    if (!name.starts_with('@')) {
      graph.aliases.emplace(namer.Take(name, alias.node), alias);
    } else if (naming == Naming::kFixed) {
      if (!graph.aliases.emplace(name, alias).second) {
        return InvalidArgument("two values are named ", Quote(name));
      }
    } else if (Alias& first = copied.emplace(name, alias).first->second; first.node != alias.node) {
      first.node = kNoNode;
    }
  }
  // An @ name that two copied models give to different values means neither.
  std::erase_if(copied, [](const auto& entry) { return entry.second.node == kNoNode; });
  graph.aliases.merge(copied);
  return absl::OkStatus();
}

void ImplyScopes(Sketch& sketch, Namer& namer) {
  Graph& graph = sketch.graph;
  const ScopeEnds ends(sketch);
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (graph.nodes[id].operands.empty()) continue;
    for (std::string scope = sketch.origins[id].scope; !scope.empty();) {
      if (namer.TakeExactly(scope, id) && graph.aliases.emplace(scope, Alias{id}).second &&
          scope != graph.nodes[id].name) {
        const std::string mark = MarkName(Mark::kPossibleEnd, scope);
        for (const NodeId end : ends.Candidates(scope, id)) {
          graph.aliases.emplace(namer.Take(mark, end), Alias{end});
        }
      }
      const size_t dot = scope.rfind('.');
      scope.resize(dot == std::string::npos ? 0 : dot);
    }
  }
}

// Beside "@block.11.attention", adds "@block.-1.attention" if 11 is the last block.
void CountFromTheEnd(Sketch& sketch) {
  struct Numbered {
    std::string_view family;
    int number;
    std::string_view rest;
    Alias alias;
  };
  std::vector<Numbered> all;
  std::map<std::string_view, int> last;
  for (const auto& [text, naming, alias] : sketch.aliases) {
    const std::string_view name = text;
    const std::string_view family = name.substr(0, name.find('.') + 1);
    int number = -1;
    const char* end = std::from_chars(name.data() + family.size(), name.end(), number).ptr;
    const std::string_view rest(end, name.end());
    if (naming != Naming::kFixed || number < 0 || !(rest.empty() || rest[0] == '.')) continue;
    all.push_back({family, number, rest, alias});
    last[family] = std::max(last[family], number);
  }
  for (const auto& [family, number, rest, alias] : all) {
    sketch.graph.aliases[absl::StrCat(family, number - last[family] - 1, rest)] = alias;
  }
}

}  // namespace

absl::StatusOr<Graph> Canonicalize(Sketch sketch) {
  Graph& graph = sketch.graph;
  const std::vector<NodeId> sinks = Sinks(graph);
  const bool sinks_are_outputs = graph.outputs.empty();
  if (sinks_are_outputs) {
    for (const NodeId sink : sinks) graph.outputs.push_back({"", sink});
  }
  std::vector<NodeId> roots = graph.Inputs();
  for (const GraphOutput& output : graph.outputs) roots.push_back(output.node);
  roots.insert(roots.end(), sinks.begin(), sinks.end());
  Reorder(sketch, DepthFirst(graph, roots));

  Namer namer;
  for (const Naming naming : {Naming::kFixed, Naming::kCopied, Naming::kScope, Naming::kLayer}) {
    LAYERTAP_RETURN_IF_ERROR(AssignNames(sketch, naming, namer));
  }
  if (sketch.imply_scopes) ImplyScopes(sketch, namer);
  LAYERTAP_RETURN_IF_ERROR(AssignNames(sketch, Naming::kAutomatic, namer));
  CountFromTheEnd(sketch);
  std::erase_if(graph.aliases, [&](const auto& entry) {
    return graph.nodes[entry.second.node].name == entry.first;
  });
  if (sinks_are_outputs) {
    for (GraphOutput& output : graph.outputs) output.name = graph.nodes[output.node].name;
  }
  return std::move(graph);
}

}  // namespace layertap
