#include "layertap/graph/summary.h"

#include <algorithm>
#include <set>

#include "layertap/graph/graph.h"
#include "layertap/graph/marks.h"

namespace layertap {
namespace {

bool HasGrid(const Roles& roles) {
  return roles.kind == Roles::Kind::kTokens ? roles.grid_height > 0
                                            : roles.kind != Roles::Kind::kNone;
}

// The stride along the height, carried also through values that have no grid themselves.
double StrideAfter(const Graph& graph, const Node& node, const std::vector<double>& strides) {
  if (node.As<op::Input>() != nullptr) return 1;
  double stride = 0;
  for (const NodeId operand : node.operands) {
    if (stride == 0 || (strides[operand] > 0 && strides[operand] < stride)) {
      stride = strides[operand];
    }
  }
  if (const auto* conv = node.As<op::Conv>()) return stride * static_cast<double>(conv->stride[0]);
  if (const auto* pool = node.As<op::Pool>()) return stride * static_cast<double>(pool->stride[0]);
  if (const auto* resize = node.As<op::Resize>()) {
    const int64_t height = graph.nodes[node.operands[0]].type.dims[2].size;
    return stride * static_cast<double>(height) / static_cast<double>(resize->height);
  }
  return stride;
}

int64_t OwnParameters(const Node& node) {
  const auto* constant = node.As<op::Constant>();
  return constant == nullptr ? 0 : constant->tensor->size();
}

}  // namespace

ModelSummary Summarize(const Model& model) {
  const Graph& graph = model.graph();
  const std::vector<bool> needed = graph.Needed(graph.OutputNodes());
  ModelSummary summary;
  std::vector<double> strides;
  std::set<const void*> counted;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    strides.push_back(StrideAfter(graph, node, strides));
    NodeSummary& row = summary.nodes.emplace_back(NodeSummary{
        .name = node.name,
        .op = std::string(OpLabel(node.op)),
        .type = node.type,
        .stride = HasGrid(node.type.roles) ? strides[id] : 0,
        .parameters = OwnParameters(node),
        .flops = Flops(node.op, graph.TypesOf(node.operands), node.type),
    });
    for (const NodeId operand : node.operands) {
      row.operands.push_back(graph.nodes[operand].name);
      row.parameters += OwnParameters(graph.nodes[operand]);
    }
    if (!needed[id]) continue;
    summary.flops += row.flops;
    const auto* constant = node.As<op::Constant>();
    if (constant != nullptr && counted.insert(constant->tensor->identity()).second) {
      summary.parameters += row.parameters;
    }
  }
  for (const auto& [name, alias] : graph.aliases) {
    if (!alias.attention_map && !MarkOf(name)) summary.nodes[alias.node].aliases.push_back(name);
  }
  return summary;
}

}  // namespace layertap
