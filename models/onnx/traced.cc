#include "layertap/models/onnx/traced.h"

#include <algorithm>
#include <utility>

#include "absl/strings/strip.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/models/import/token_roles.h"
#include "layertap/models/onnx/naming.h"
#include "layertap/models/onnx/translate.h"

namespace layertap::onnx {
namespace {

constexpr std::string_view kResult = "layertap:result";
constexpr std::string_view kRefused = "layertap:refused:";

// What a file's weights say about the module.
struct Module {
  std::string result;
  std::map<std::string, std::string> refusals;
  std::map<std::string, Tensor> tensors;
};

// The translation computes with the small weights that it knows. So the module's floats leave the
// file's weights, to pass through it as `inputs`.
absl::StatusOr<Module> TakeModule(Subgraph& graph, std::vector<Input>& inputs) {
  Module module;
  for (Weight& weight : std::exchange(graph.weights, {})) {
    if (weight.name.starts_with('/') || !weight.tensor.ok()) {
      graph.weights.push_back(std::move(weight));
      continue;
    }
    const Tensor& tensor = *weight.tensor;
    std::string_view name = weight.name;
    if (name == kResult || absl::ConsumePrefix(&name, kRefused)) {
      LAYERTAP_RETURN_IF_ERROR(tensor.Check());
      const std::span<const uint8_t> bytes = tensor.values<uint8_t>();
      const std::string text = Printable(std::string(bytes.begin(), bytes.end()));
      LAYERTAP_RETURN_IF_ERROR(CheckName(name));
      (weight.name == kResult ? module.result : module.refusals[std::string(name)]) = text;
      continue;
    }
    module.tensors.emplace(weight.name, tensor);
    if (tensor.dtype() == DType::kF32) {
      inputs.push_back({weight.name, DType::kF32, tensor.shape()});
    } else {
      graph.weights.push_back(std::move(weight));
    }
  }
  return module;
}

// Integers may have become indices and sizes. They get a constant all the same, so that an update
// can tell whether they have changed.
void MakeConstants(const Module& module, Stage& stage) {
  for (auto& [name, binding] : stage.tensors) {
    const auto found = module.tensors.find(name);
    if (found == module.tensors.end()) continue;
    const op::Constant constant = {found->second.shape(), found->second};
    Node* node = binding.node == kNoNode ? nullptr : &stage.graph.nodes[binding.node];
    if (node != nullptr && node->As<op::Input>()) {
      node->op = constant;
    } else if (node == nullptr || !node->As<op::Constant>()) {
      const absl::StatusOr<NodeId> added = stage.graph.Add(name, constant, {});
      if (added.ok()) binding = {*added};
    }
  }
}

// Keeps the inputs, the taps and the module's tensors. A node is named after the first that it is.
void KeepNamedTensors(const Subgraph& graph, const Module& module, Stage& stage) {
  std::map<std::string, Binding> all(stage.tensors.begin(), stage.tensors.end());
  stage.tensors.clear();
  const auto keep = [&](const std::string& name) {
    if (auto entry = all.extract(name)) stage.tensors.emplace_back(name, entry.mapped());
  };
  for (const Declaration& input : graph.inputs) keep(input.name);
  for (const std::string& name : graph.outputs) keep(name);
  for (const auto& entry : module.tensors) keep(entry.first);
}

// A tap that needs no input, such as the embedding of positions, is repeated for each row.
absl::Status GiveRowsToAll(const Subgraph& graph, Stage& stage) {
  const std::set<std::string_view> taps(graph.outputs.begin(), graph.outputs.end());
  std::map<NodeId, NodeId> repeated;
  for (auto& [name, binding] : stage.tensors) {
    if (binding.node == kNoNode || !taps.contains(name)) continue;
    Dims dims = stage.graph.nodes[binding.node].type.dims;
    if (BatchAxis(dims) >= 0) continue;
    if (!repeated.contains(binding.node)) {
      if (dims.empty() || dims[0] != Dim(1)) dims.emplace(dims.begin(), 1);
      dims[0] = kBatch;
      NodeId x = binding.node;
      if (stage.graph.nodes[x].type.dtype != DType::kF32) {
        LAYERTAP_ASSIGN_OR_RETURN(x, stage.graph.Add(name, op::Cast{}, {x}));
      }
      LAYERTAP_ASSIGN_OR_RETURN(repeated[binding.node],
                                stage.graph.Add(name, op::Broadcast{dims}, {x}));
    }
    binding.node = repeated[binding.node];
  }
  return absl::OkStatus();
}

absl::StatusOr<Model> ToTracedModel(const Module& module, Stage stage) {
  std::map<std::string, Binding> names(stage.tensors.begin(), stage.tensors.end());
  for (const auto& [name, reason] : module.refusals) {
    names.emplace(name, Binding{.causes = {stage.AddReason(reason)}});
  }
  names.emplace("@embedding",
                Binding{.causes = {stage.AddReason(absl::StrCat(
                            "a module does not say which value is its embedding: name one with "
                            "options.taps, such as its result ",
                            Quote(module.result)))}});
  const auto in_its_module = [&](const Node& node) {
    const bool has_module = node.name.starts_with('/') && node.name.rfind('/') > 1;
    std::string name = has_module ? node.name.substr(1, node.name.rfind('/') - 1) + "." : "";
    name += OpLabel(node.op);
    // A module that cannot be tapped must not seem to have this value.
    while (names.contains(name) && names.at(name).node == kNoNode) name += '_';
    return name;
  };
  LAYERTAP_ASSIGN_OR_RETURN(Graph graph, NameNodes(std::move(stage), names, in_its_module));
  std::erase_if(graph.outputs, [&](const GraphOutput& tap) { return tap.name != module.result; });
  if (!graph.outputs.empty()) return Model::FromGraph(std::move(graph));
  std::string reasons;
  for (const int cause : graph.unavailable.names[module.result]) {
    absl::StrAppend(&reasons, "\n  ", graph.unavailable.reasons[cause]);
  }
  return Unimplemented("its result cannot be computed:", reasons);
}

}  // namespace

bool IsTraced(const File& file) {
  return std::ranges::count(file.graph.weights, kResult, &Weight::name) > 0;
}

absl::StatusOr<Model> ImportTraced(File file, const ImportOptions& options) {
  const std::vector<Declaration>& declared = file.graph.inputs;
  LAYERTAP_ASSIGN_OR_RETURN(std::vector<Input> inputs,
                            SettleInputs(declared, WithImageLayouts(declared, options)[0]));
  const auto batched = std::ranges::find_if(inputs, &Input::batched);
  if (batched == inputs.end() || batched->shape[0] < 1) {
    return InvalidArgument("a traced module needs an input with a fixed number of rows");
  }
  const int64_t rows = batched->shape[0];
  LAYERTAP_ASSIGN_OR_RETURN(const Module module, TakeModule(file.graph, inputs));
  LAYERTAP_ASSIGN_OR_RETURN(Translation translation, Translate(file, inputs, rows));
  Stage& stage = translation.stage;
  MakeConstants(module, stage);
  KeepNamedTensors(file.graph, module, stage);
  KeepOneRow(stage, rows);
  Recognise(stage);
  AddBatch(stage);
  InferTokenRoles(stage);
  LAYERTAP_RETURN_IF_ERROR(GiveRowsToAll(file.graph, stage));
  return ToTracedModel(module, std::move(stage));
}

}  // namespace layertap::onnx
