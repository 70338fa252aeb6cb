#include "layertap/parallel/jumps.h"

#include <algorithm>

namespace layertap {
namespace {

bool IsProduct(const Node& node) {
  return node.As<op::Conv>() != nullptr || node.As<op::Linear>() != nullptr ||
         node.As<op::MatMul>() != nullptr || node.As<op::Attention>() != nullptr;
}

Jump JumpOf(const Graph& graph, const Node& node) {
  if (node.As<op::ArgSort>() != nullptr) return Jump::kChoice;
  if (const auto* unary = node.As<op::Unary>()) {
    const bool rounds =
        unary->kind == op::Unary::Kind::kRound || unary->kind == op::Unary::Kind::kFloor;
    return rounds ? Jump::kStep : Jump::kNone;
  }
  const auto* binary = node.As<op::Binary>();
  if (binary == nullptr) return Jump::kNone;
  if (binary->kind == op::Binary::Kind::kLess) return Jump::kStep;
  const auto is_maximum = [&](NodeId id) {
    const auto* reduce = graph.nodes[Unmoved(graph, id)].As<op::Reduce>();
    return reduce != nullptr && reduce->kind == op::Reduce::Kind::kMax;
  };
  const bool finds_maximum =
      binary->kind == op::Binary::Kind::kEqual && std::ranges::any_of(node.operands, is_maximum);
  return finds_maximum ? Jump::kChoice : Jump::kNone;
}

}  // namespace

std::vector<Jump> JumpsOfOutputs(const Graph& graph) {
  const std::vector<bool> invariant = graph.Invariant();
  // Before the first product, as among token ids and masks, all devices have the same numbers.
  std::vector<bool> rounded(graph.size());
  std::vector<Jump> jumps(graph.size(), Jump::kNone);
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (invariant[id]) continue;
    const Node& node = graph.nodes[id];
    rounded[id] = IsProduct(node);
    for (const NodeId operand : node.operands) {
      if (rounded[operand]) rounded[id] = true;
      jumps[id] = std::max(jumps[id], jumps[operand]);
    }
    if (rounded[id]) jumps[id] = std::max(jumps[id], JumpOf(graph, node));
  }
  std::vector<Jump> of_outputs;
  of_outputs.reserve(graph.outputs.size());
  for (const GraphOutput& output : graph.outputs) of_outputs.push_back(jumps[output.node]);
  return of_outputs;
}

}  // namespace layertap
