#include "layertap/graph/graph.h"

#include <algorithm>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap {

// Out of line, since every file that inlined these would compile them for each op.
Graph::Graph() = default;
Graph::Graph(const Graph&) = default;
Graph::Graph(Graph&&) noexcept = default;
Graph& Graph::operator=(const Graph&) = default;
Graph& Graph::operator=(Graph&&) noexcept = default;
Graph::~Graph() = default;

absl::StatusOr<NodeId> Graph::Add(std::string name, Op op, std::vector<NodeId> operands) {
  if (size() >= kMaxNodes) return InvalidArgument("a graph has at most ", kMaxNodes, " nodes");
  LAYERTAP_ASSIGN_OR_RETURN(ValueType type, InferType(op, TypesOf(operands)));
  nodes.push_back({std::move(name), std::move(op), std::move(operands), std::move(type)});
  return size() - 1;
}

Types Graph::TypesOf(const std::vector<NodeId>& ids) const {
  Types types;
  types.reserve(ids.size());
  for (const NodeId id : ids) types.push_back(nodes[id].type);
  return types;
}

std::vector<NodeId> Graph::Inputs() const {
  std::vector<NodeId> inputs;
  for (NodeId id = 0; id < size(); ++id) {
    if (nodes[id].As<op::Input>() != nullptr) inputs.push_back(id);
  }
  return inputs;
}

std::vector<NodeId> Graph::OutputNodes() const {
  std::vector<NodeId> ids;
  ids.reserve(outputs.size());
  for (const GraphOutput& output : outputs) ids.push_back(output.node);
  return ids;
}

std::vector<int> Graph::UseCounts() const {
  std::vector<int> uses(size());
  for (const Node& node : nodes) {
    for (const NodeId operand : node.operands) ++uses[operand];
  }
  for (const GraphOutput& output : outputs) ++uses[output.node];
  return uses;
}

std::vector<bool> Graph::Needed(const std::vector<NodeId>& roots,
                                const std::vector<NodeId>& cuts) const {
  std::vector<bool> needed(size());
  std::vector<bool> is_cut(size());
  for (const NodeId root : roots) needed[root] = true;
  for (const NodeId cut : cuts) is_cut[cut] = true;
  for (NodeId id = size() - 1; id >= 0; --id) {
    if (!needed[id] || is_cut[id]) continue;
    for (const NodeId operand : nodes[id].operands) needed[operand] = true;
  }
  return needed;
}

std::vector<bool> Graph::Invariant() const {
  std::vector<bool> invariant(size());
  for (NodeId id = 0; id < size(); ++id) {
    const Node& node = nodes[id];
    invariant[id] =
        node.As<op::Input>() == nullptr && BatchAxis(node.type.dims) < 0 &&
        std::ranges::all_of(node.operands, [&](NodeId i) -> bool { return invariant[i]; });
  }
  return invariant;
}

std::string ToString(const Graph& graph) {
  std::string text;
  for (const Node& node : graph.nodes) {
    const bool is_source = node.As<op::Input>() != nullptr || node.As<op::Constant>() != nullptr;
    absl::StrAppend(&text, Printable(node.name), " = ",
                    is_source ? std::string(OpName(node.op)) : ToString(node.op));
    for (const NodeId operand : node.operands) {
      absl::StrAppend(&text, " ", Printable(graph.nodes[operand].name));
    }
    absl::StrAppend(&text, " : ", ToString(node.type), "\n");
  }
  for (const GraphOutput& output : graph.outputs) {
    absl::StrAppend(&text, "output ", Printable(output.name), " = ",
                    Printable(graph.nodes[output.node].name), "\n");
  }
  return text;
}

NodeId FindRowMixer(const Graph& graph) {
  const std::vector<bool> needed = graph.Needed(graph.OutputNodes());
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!needed[id]) continue;
    const Node& node = graph.nodes[id];
    const Types in = graph.TypesOf(node.operands);
    for (int operand = 0; operand < std::ssize(in); ++operand) {
      const int axis = BatchAxis(in[operand].dims);
      if (axis < 0) continue;
      const int target = MapAxis(node.op, in, operand, axis);
      if (target == kNoAxis || target != BatchAxis(node.type.dims)) return id;
    }
  }
  return kNoNode;
}

NodeId Unmoved(const Graph& graph, NodeId id) {
  for (;; id = graph.nodes[id].operands[0]) {
    const Node& node = graph.nodes[id];
    const bool moves =
        node.As<op::Reshape>() || node.As<op::Transpose>() || node.As<op::Broadcast>();
    if (!moves && !node.As<op::Cast>()) return id;
  }
}

std::vector<IndexedInput> IndexedInputs(const Graph& graph) {
  const std::vector<bool> needed = graph.Needed(graph.OutputNodes());
  std::vector<IndexedInput> indexed;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    const int axis = IndexedAxis(node.op);
    if (axis == kNoAxis || !needed[id]) continue;
    const Node& source = graph.nodes[Unmoved(graph, node.operands[1])];
    if (source.As<op::Input>() == nullptr) continue;
    indexed.push_back({source.name, node.name, graph.nodes[node.operands[0]].type.dims[axis].size});
  }
  return indexed;
}

absl::Status CheckIndices(const std::vector<IndexedInput>& indexed, const TensorMap& inputs) {
  for (const IndexedInput& use : indexed) {
    const Tensor* tensor = inputs.Find(use.input);
    if (tensor == nullptr) continue;
    const auto check = [&](const auto& indices) {
      for (const auto index : indices) {
        if (index >= -use.size && index < use.size) continue;
        return InvalidArgument("input ", Quote(use.input), " holds the index ", index,
                               ", but node ", Quote(use.node), " looks it up among ", use.size);
      }
      return absl::OkStatus();
    };
    LAYERTAP_RETURN_IF_ERROR(tensor->dtype() == DType::kI64 ? check(tensor->values<int64_t>())
                                                            : check(tensor->ToFloats()));
  }
  return absl::OkStatus();
}

std::string ImageInputOf(const Graph& graph, const Preprocessing& preprocessing) {
  const std::array<Dim, 2> size = {preprocessing.height, preprocessing.width};
  const std::vector<NodeId> inputs = graph.Inputs();
  for (const NodeId input : inputs) {
    if (!std::ranges::search(graph.nodes[input].type.dims, size).empty())
      return graph.nodes[input].name;
  }
  return inputs.empty() ? "" : graph.nodes[inputs[0]].name;
}

}  // namespace layertap
