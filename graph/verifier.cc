#include <set>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/graph/graph.h"
#include "layertap/graph/size_rules.h"

namespace layertap {
namespace {

absl::Status VerifyNode(const Graph& graph, NodeId id) {
  const Node& node = graph.nodes[id];
  for (const NodeId operand : node.operands) {
    if (operand < 0 || operand >= id) return InvalidArgument("an operand does not come before it");
  }
  if (const auto* constant = node.As<op::Constant>(); constant != nullptr && !constant->tensor) {
    return InvalidArgument("it has no tensor");
  }
  LAYERTAP_ASSIGN_OR_RETURN(const ValueType type, InferType(node.op, graph.TypesOf(node.operands)));
  if (type != node.type) {
    return InvalidArgument("it is recorded as ", ToString(node.type), ", but gives ",
                           ToString(type));
  }
  return absl::OkStatus();
}

absl::Status Claim(std::set<std::string_view>& taken, std::string_view what,
                   std::string_view name) {
  LAYERTAP_RETURN_IF_ERROR(CheckName(name));
  if (!taken.insert(name).second) return InvalidArgument("two ", what, " are named ", Quote(name));
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckName(std::string_view name) {
  if (!name.empty() && name.size() <= kMaxNameBytes && Printable(name) == name) {
    return absl::OkStatus();
  }
  return InvalidArgument("a name is 1 to ", kMaxNameBytes,
                         " bytes of UTF-8 without control characters, unlike ", Quote(name));
}

absl::Status VerifyStructure(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const absl::Status status = VerifyNode(graph, id);
    if (!status.ok()) return WithContext(status, "node ", Quote(graph.nodes[id].name));
  }
  const auto exists = [&](NodeId id) { return id >= 0 && id < graph.size(); };
  for (const GraphOutput& output : graph.outputs) {
    if (!exists(output.node)) return InvalidArgument("output ", Quote(output.name), " has no node");
  }
  for (const auto& [name, alias] : graph.aliases) {
    if (!exists(alias.node)) return InvalidArgument("the name ", Quote(name), " has no node");
    if (alias.attention_map && graph.nodes[alias.node].As<op::Attention>() == nullptr) {
      return InvalidArgument("the attention map ", Quote(name), " is not of an Attention layer");
    }
  }
  return absl::OkStatus();
}

absl::Status Verify(const Graph& graph) {
  LAYERTAP_RETURN_IF_ERROR(VerifyStructure(graph));
  if (graph.outputs.empty()) return InvalidArgument("the model has no output");
  std::set<std::string_view> values;
  for (const Node& node : graph.nodes) LAYERTAP_RETURN_IF_ERROR(Claim(values, "values", node.name));
  for (const auto& entry : graph.aliases) {
    LAYERTAP_RETURN_IF_ERROR(Claim(values, "values", entry.first));
  }
  std::set<std::string_view> outputs;
  for (const GraphOutput& output : graph.outputs) {
    LAYERTAP_RETURN_IF_ERROR(Claim(outputs, "outputs", output.name));
  }
  for (const auto& [input, recipe] : graph.recipes) {
    if (const auto* images = std::get_if<Preprocessing>(&recipe))
      LAYERTAP_RETURN_IF_ERROR(CheckPreprocessing(*images));
    if (const auto* texts = std::get_if<TextPreprocessing>(&recipe))
      LAYERTAP_RETURN_IF_ERROR(CheckTextPreprocessing(*texts));
  }
  for (const NodeId id : graph.Inputs()) {
    const Node& input = graph.nodes[id];
    const auto recipe = graph.recipes.find(input.name);
    if (recipe == graph.recipes.end() || !std::holds_alternative<TextPreprocessing>(recipe->second))
      continue;
    if (input.type.dtype == DType::kI32 && input.type.dims.size() == 2) continue;
    return InvalidArgument("input ", Quote(input.name), " takes texts, so it must be i32 [batch, ",
                           "tokens], not ", ToString(input.type));
  }
  return VerifySizeRules(graph);
}

}  // namespace layertap
