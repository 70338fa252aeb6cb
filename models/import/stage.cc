#include "layertap/models/import/stage.h"

#include <algorithm>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap::importer {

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

}  // namespace layertap::importer
