#include "layertap/extract/final_norm.h"

#include "layertap/core/errors.h"
#include "layertap/graph/draft.h"
#include "layertap/graph/layers.h"

namespace layertap {
namespace {

// The epsilon of `last`, if it ends x / sqrt(mean(x * x) + epsilon) * weight.
std::optional<float> EpsilonOfRms(const Graph& graph, const Node& last) {
  std::vector<const Node*> chain = {&last};
  // Each op, from the last on, and which of its operands leads on.
  constexpr std::pair<std::string_view, int> kOps[] = {{"mul", 0}, {"div", 1},         {"sqrt", 0},
                                                       {"add", 0}, {"reduce_mean", 0}, {"mul", 0}};
  for (const auto& [label, operand] : kOps) {
    if (OpLabel(chain.back()->op) != label) return std::nullopt;
    chain.push_back(&graph.nodes[chain.back()->operands[operand]]);
  }
  const NodeId x = chain[1]->operands[0];
  const auto* epsilon = graph.nodes[chain[3]->operands[1]].As<op::Literal>();
  const bool fits = epsilon != nullptr && chain[5]->operands == std::vector{x, x} &&
                    chain[4]->As<op::Reduce>()->first_axis == std::ssize(last.type.dims) - 1 &&
                    graph.nodes[last.operands[1]].type.dims == Dims{last.type.dims.back()};
  return fits ? std::optional(epsilon->value) : std::nullopt;
}

}  // namespace

std::optional<NormOfModel> NormOfModel::Find(const Graph& graph) {
  const auto alias = graph.aliases.find("@norm");
  if (alias == graph.aliases.end()) return std::nullopt;
  const Node& node = graph.nodes[alias->second.node];
  const auto* layer = node.As<op::LayerNorm>();
  const std::optional<float> epsilon =
      layer != nullptr ? layer->epsilon : EpsilonOfRms(graph, node);
  if (!epsilon) return std::nullopt;
  return NormOfModel{layer == nullptr,
                     *epsilon,
                     node.type.dims.back().size,
                     {node.operands.begin() + 1, node.operands.end()}};
}

absl::StatusOr<Value> NormOfModel::Apply(const Value& x,
                                         const std::function<Value(NodeId)>& copy) const {
  if (x.type().roles.kind == Roles::Kind::kMap || x.dims().empty() ||
      x.dims().back() != Dim(channels)) {
    return InvalidArgument("the final layer norm takes ", channels,
                           " channels on the last axis, but the value is ", ToString(x.type()));
  }
  if (!is_rms) return AddNameless(op::LayerNorm{epsilon}, {x, copy(weights[0]), copy(weights[1])});
  return x / Sqrt(Mean(x * x, {.axes = {-1}, .keep_axes = true}) + epsilon) * copy(weights[0]);
}

}  // namespace layertap
