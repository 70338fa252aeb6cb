#include <algorithm>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/runtime/passes.h"

namespace layertap {
namespace {

template <typename T>
bool Has(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) { return node.As<T>() != nullptr; });
}

struct Pass {
  std::string_view name;
  absl::StatusOr<Graph> (*run)(const Graph&);
  bool required;
  // A model of any size is lowered for each, so a pass that would only copy the graph is left out.
  bool (*may_apply)(const Graph&) = [](const Graph&) { return true; };
};

constexpr Pass kPasses[] = {
    {"fuse masked attention", FuseMaskedAttention, false, Has<op::MatMul>},
    {"multiply outer products", MultiplyOuterProducts, true, Has<op::MatMul>},
    {"narrow to slices", NarrowToSlices, false, Has<op::Slice>},
    {"fold batch norms", FoldBatchNorms, false, Has<op::BatchNorm>},
    {"expand batch norms", ExpandBatchNorms, true, Has<op::BatchNorm>},
    {"use channels last", UseChannelsLast, true},
    {"fuse epilogues", FuseEpilogues, false},
};

Graph Pruned(Graph graph) {
  const std::vector<bool> needed = graph.Needed(graph.OutputNodes());
  std::vector<NodeId> moved(graph.size(), kNoNode);
  Graph pruned;
  pruned.nodes.reserve(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    Node& node = graph.nodes[id];
    if (!needed[id] && node.As<op::Input>() == nullptr) continue;
    for (NodeId& operand : node.operands) operand = moved[operand];
    moved[id] = pruned.size();
    pruned.nodes.push_back(std::move(node));
  }
  pruned.outputs = std::move(graph.outputs);
  for (GraphOutput& output : pruned.outputs) output.node = moved[output.node];
  return pruned;
}

absl::StatusOr<Graph> RunPass(const Pass& pass, const Graph& before) {
  LAYERTAP_ASSIGN_OR_RETURN(Graph rewritten, pass.run(before));
  Graph after = Pruned(std::move(rewritten));
  for (size_t i = 0; i < before.outputs.size(); ++i) {
    const Dims& dims = before.nodes[before.outputs[i].node].type.dims;
    if (after.nodes[after.outputs[i].node].type.dims != dims) {
      return Internal("the shape of an output changed");
    }
  }
  return after;
}

}  // namespace

absl::StatusOr<Graph> Prune(const Graph& graph) { return Pruned(graph); }

absl::StatusOr<Graph> Lower(const Graph& graph, bool optimize) {
  Graph lowered = Pruned(graph);
  for (const Pass& pass : kPasses) {
    if ((!optimize && !pass.required) || !pass.may_apply(lowered)) continue;
    absl::StatusOr<Graph> next = RunPass(pass, lowered);
    if (!next.ok()) return WithContext(next.status(), "the pass '", pass.name, "' failed");
    lowered = *std::move(next);
  }
  LAYERTAP_RETURN_IF_ERROR(VerifyStructure(lowered));
  for (Node& node : lowered.nodes) {
    if (auto* constant = std::get_if<op::Constant>(&node.op)) constant->tensor.reset();
  }
  return lowered;
}

}  // namespace layertap
