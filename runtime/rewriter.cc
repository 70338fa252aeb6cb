#include "layertap/runtime/rewriter.h"

#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap {

NodeId Rewriter::Add(std::string name, Op op, std::vector<NodeId> operands) {
  if (!status_.ok()) return kNoNode;
  const std::string context = Quote(name);
  const absl::StatusOr<NodeId> id = graph_.Add(std::move(name), std::move(op), std::move(operands));
  status_ = WithContext(id.status(), "node ", context);
  return id.value_or(kNoNode);
}

void Rewriter::Keep(NodeId old_node) {
  const Node& node = source_.nodes[old_node];
  Set(old_node, Add(node.name, node.op, New(node.operands)));
}

std::vector<NodeId> Rewriter::New(const std::vector<NodeId>& old_nodes) const {
  std::vector<NodeId> ids;
  ids.reserve(old_nodes.size());
  for (const NodeId id : old_nodes) ids.push_back(New(id));
  return ids;
}

absl::StatusOr<Graph> Rewriter::Finish() && {
  LAYERTAP_RETURN_IF_ERROR(status_);
  for (const auto& [name, node] : source_.outputs) graph_.outputs.push_back({name, New(node)});
  return std::move(graph_);
}

}  // namespace layertap
