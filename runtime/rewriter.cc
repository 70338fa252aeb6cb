#include "layertap/runtime/rewriter.h"

#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap {

NodeId Rewriter::Add(std::string name, Op op, std::vector<NodeId> operands) {
  // After an error, the writer keeps the name of the node that failed.
  if (writer_.status.ok()) writer_.name = std::move(name);
  return writer_.Add(std::move(op), std::move(operands));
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
  LAYERTAP_RETURN_IF_ERROR(WithContext(writer_.status, "node ", Quote(writer_.name)));
  for (const auto& [name, node] : source_.outputs)
    writer_.graph.outputs.push_back({name, New(node)});
  return std::move(writer_.graph);
}

}  // namespace layertap
