#include "layertap/core/errors.h"
#include "layertap/runtime/passes.h"
#include "layertap/runtime/rewriter.h"

namespace layertap {
namespace {

struct Pass {
  std::string_view name;
  absl::StatusOr<Graph> (*run)(const Graph&);
  bool required;
};

constexpr Pass kPasses[] = {
    {"fuse masked attention", FuseMaskedAttention, false},
    {"multiply outer products", MultiplyOuterProducts, true},
    {"narrow to slices", NarrowToSlices, false},
    {"fold batch norms", FoldBatchNorms, false},
    {"expand batch norms", ExpandBatchNorms, true},
    {"use channels last", UseChannelsLast, true},
    {"fuse epilogues", FuseEpilogues, false},
};

absl::StatusOr<Graph> RunPass(const Pass& pass, const Graph& before) {
  LAYERTAP_ASSIGN_OR_RETURN(const Graph rewritten, pass.run(before));
  LAYERTAP_ASSIGN_OR_RETURN(Graph after, Prune(rewritten));
  LAYERTAP_RETURN_IF_ERROR(VerifyStructure(after));
  for (size_t i = 0; i < before.outputs.size(); ++i) {
    const Dims& dims = before.nodes[before.outputs[i].node].type.dims;
    if (after.nodes[after.outputs[i].node].type.dims != dims) {
      return Internal("the shape of an output changed");
    }
  }
  return after;
}

}  // namespace

absl::StatusOr<Graph> Prune(const Graph& graph) {
  const std::vector<bool> needed = graph.Needed(graph.OutputNodes());
  Rewriter rewriter(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (needed[id] || graph.nodes[id].As<op::Input>() != nullptr) rewriter.Keep(id);
  }
  return std::move(rewriter).Finish();
}

absl::StatusOr<Graph> Lower(const Graph& graph, bool optimize) {
  LAYERTAP_ASSIGN_OR_RETURN(Graph lowered, Prune(graph));
  for (const Pass& pass : kPasses) {
    if (!optimize && !pass.required) continue;
    absl::StatusOr<Graph> next = RunPass(pass, lowered);
    if (!next.ok()) return WithContext(next.status(), "the pass '", pass.name, "' failed");
    lowered = *std::move(next);
  }
  for (Node& node : lowered.nodes) {
    if (auto* constant = std::get_if<op::Constant>(&node.op)) constant->tensor.reset();
  }
  return lowered;
}

}  // namespace layertap
