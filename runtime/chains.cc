#include "layertap/runtime/chains.h"

#include <algorithm>
#include <utility>

namespace layertap {
namespace {

// The operands of a sum or a product are ordered so that the one computed last comes first.
std::vector<NodeId> LinkOperands(const Node& node, const std::vector<ArraySpec>& arrays) {
  using enum op::Binary::Kind;
  std::vector<NodeId> operands = node.operands;
  const auto* binary = node.As<op::Binary>();
  if (binary == nullptr || (binary->kind != kAdd && binary->kind != kMul)) return operands;
  const auto rank = [&](NodeId id) { return arrays[id].constant ? kNoNode : id; };
  if (rank(operands[1]) > rank(operands[0])) std::swap(operands[0], operands[1]);
  return operands;
}

// For each step, the one that could follow it in a chain, or kNoNode. A chain runs in the place of
// its last link, so nothing may come between a kept link and the next.
std::vector<NodeId> Followers(const Graph& graph, const std::vector<NodeId>& steps,
                              const std::vector<ArraySpec>& arrays, const std::vector<int>& uses) {
  std::vector<NodeId> followers(graph.size(), kNoNode);
  NodeId previous = kNoNode;
  for (const NodeId id : steps) {
    const std::vector<NodeId> operands = LinkOperands(graph.nodes[id], arrays);
    if (!operands.empty() &&
        (operands[0] == previous ||
         (uses[operands[0]] == 1 && std::ranges::binary_search(steps, operands[0])))) {
      followers[operands[0]] = id;
    }
    previous = id;
  }
  return followers;
}

}  // namespace

std::vector<FusedChain> FindChains(const Graph& graph, const std::vector<NodeId>& steps,
                                   const std::vector<ArraySpec>& arrays, int64_t rows,
                                   const Device& device) {
  const std::vector<int> uses = graph.UseCounts();
  const std::vector<NodeId> followers = Followers(graph, steps, arrays, uses);
  std::vector<bool> seen(graph.size());
  std::vector<FusedChain> chains;
  for (const NodeId start : steps) {
    if (followers[start] == kNoNode) continue;
    std::vector<NodeId> nodes;
    std::vector<KernelSpec> specs;
    for (NodeId id = start; id != kNoNode && !seen[id]; id = followers[id]) {
      seen[id] = true;
      nodes.push_back(id);
      specs.push_back(
          {.op = graph.nodes[id].op, .result = arrays[id], .rows = rows, .kept = uses[id] > 1});
      specs.back().operands.reserve(graph.nodes[id].operands.size());
      for (const NodeId operand : LinkOperands(graph.nodes[id], arrays)) {
        specs.back().operands.push_back(arrays[operand]);
      }
    }
    for (size_t first = 0, end = 0; first + 1 < nodes.size(); first = end) {
      end = first + device.LinksToFuse(Chain(specs).subspan(first));
      if (end - first < 2) continue;
      FusedChain& chain = chains.emplace_back();
      for (size_t i = first; i < end; ++i) {
        std::vector<NodeId> operands = LinkOperands(graph.nodes[nodes[i]], arrays);
        if (i > first) operands[0] = kNoNode;
        chain.nodes.push_back(nodes[i]);
        chain.specs.push_back(std::move(specs[i]));
        chain.operands.insert(chain.operands.end(), operands.begin(), operands.end());
      }
      if (chain.specs.rbegin()[1].kept) chain.kept = nodes[end - 2];
    }
  }
  return chains;
}

}  // namespace layertap
