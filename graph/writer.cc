#include "layertap/graph/writer.h"

#include <algorithm>

namespace layertap {

NodeId Writer::Add(Op op, std::vector<NodeId> operands) {
  if (!status.ok()) return 0;
  int depth = std::holds_alternative<op::Input>(op) ? 1 : 0;
  for (const NodeId id : operands) depth = std::max(depth, NeedsInput(id) ? Depth(id) + 1 : 0);
  const absl::StatusOr<NodeId> id = graph.Add(name, std::move(op), std::move(operands));
  if (!id.ok()) return Fail(id.status());
  depths_.push_back(depth);
  return *id;
}

NodeId Writer::Reshape(NodeId x, const Dims& dims) {
  if (!status.ok()) return 0;
  if (DimsOf(x) != dims && graph.nodes[x].As<op::Reshape>()) x = graph.nodes[x].operands[0];
  return DimsOf(x) == dims ? x : Add(op::Reshape{dims}, {x});
}

NodeId Writer::Fail(const absl::Status& error) {
  status.Update(error);
  return 0;
}

}  // namespace layertap
