#include "layertap/models/onnx/stage.h"

#include <algorithm>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap::onnx {

void Merge(const Causes& more, Causes& causes) {
  constexpr size_t kMaxCauses = 32;
  for (const int cause : more) {
    if (causes.size() < kMaxCauses && std::ranges::count(causes, cause) == 0) {
      causes.push_back(cause);
    }
  }
}

int Stage::AddReason(const std::string& reason) {
  return reasons.emplace(reason, reasons.size()).first->second;
}

NodeId Writer::Add(Op op, std::vector<NodeId> operands) {
  if (!status.ok()) return 0;
  const bool needs_input = std::holds_alternative<op::Input>(op) ||
                           std::ranges::any_of(operands, [&](NodeId id) { return NeedsInput(id); });
  const absl::StatusOr<NodeId> id = graph.Add(name, std::move(op), std::move(operands));
  if (!id.ok()) return Fail(id.status());
  needs_input_.push_back(needs_input);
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

void Rewrite(Stage& stage, Writer& writer, WriteNode write) {
  std::vector<Binding> moved(stage.graph.size());
  for (NodeId id = 0; id < stage.graph.size(); ++id) {
    const Node& node = stage.graph.nodes[id];
    std::vector<NodeId> operands;
    for (const NodeId operand : node.operands) {
      operands.push_back(moved[operand].node);
      Merge(moved[operand].causes, moved[id].causes);
    }
    if (!moved[id].causes.empty()) continue;
    writer.name = node.name;
    const NodeId written = write(id, operands);
    if (const absl::Status status = std::exchange(writer.status, {}); status.ok()) {
      moved[id].node = written;
    } else {
      moved[id].causes = {
          stage.AddReason(absl::StrCat("at ", Quote(node.name), ": ", status.message()))};
    }
  }
  for (auto& [name, binding] : stage.tensors) {
    if (binding.node != kNoNode) binding = moved[binding.node];
  }
  for (const auto& [node, mark] : std::exchange(stage.marks, {})) {
    NodeId id = moved[node].node;
    if (id == kNoNode) continue;
    // Writer::Reshape skips earlier reshapes, so a mark on one could be pruned with it.
    while (writer[id].As<op::Reshape>()) id = writer[id].operands[0];
    stage.marks.emplace(id, mark);
  }
  stage.graph = std::move(writer.graph);
}

}  // namespace layertap::onnx
