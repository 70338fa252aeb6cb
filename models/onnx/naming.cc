#include "layertap/models/onnx/naming.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/graph/canonical.h"
#include "layertap/models/onnx/module_paths.h"

namespace layertap::onnx {
namespace {

class Namer {
 public:
  Namer(const Subgraph& file, Stage stage)
      : file_(file),
        stage_(std::move(stage)),
        names_(stage_.tensors.begin(), stage_.tensors.end()) {}

  absl::StatusOr<Model> Run() && {
    AddModulePaths();
    AddUsualNames();
    LAYERTAP_ASSIGN_OR_RETURN(Graph graph, Canonicalize(ToSketch()));
    graph.unavailable.reasons.resize(stage_.reasons.size());
    for (const auto& [reason, index] : stage_.reasons) graph.unavailable.reasons[index] = reason;
    for (const auto& [name, binding] : names_) {
      if (binding.node == kNoNode) graph.unavailable.names[name] = binding.causes;
    }
    KeepOwnOutputs(graph);
    LAYERTAP_ASSIGN_OR_RETURN(Model model, Model::FromGraph(std::move(graph)));
    for (std::string& note : notes_) model = model.WithNote(std::move(note));
    return model;
  }

 private:
  Binding Unavailable(const std::string& reason) { return {.causes = {stage_.AddReason(reason)}}; }

  void AddModulePaths() {
    const std::vector<bool> invariant = stage_.graph.Invariant();
    const auto is_constant = [&](const std::string& tensor) {
      const auto found = names_.find(tensor);
      return found == names_.end() ||
             (found->second.node != kNoNode && invariant[found->second.node]);
    };
    std::vector<std::string> hidden;
    for (const auto& [path, tensor, doubt] : FindModulePaths(file_, is_constant)) {
      const Binding binding = doubt.empty() ? names_[tensor] : Unavailable(doubt);
      const auto [first, added] = names_.emplace(path, binding);
      if (!added && first->second.node != binding.node && hidden.size() < 8) {
        hidden.push_back(absl::StrCat(Quote(path), " (the module ends with ", Quote(tensor), ")"));
      }
    }
    if (hidden.empty()) return;
    notes_.push_back(absl::StrCat(
        "these names select an ONNX tensor, and not the module that has the same name: ",
        absl::StrJoin(hidden, ", ")));
  }

  void AddUsualNames() {
    const std::vector<NodeId> inputs = stage_.graph.Inputs();
    const Dims& dims = stage_.graph.nodes[inputs[0]].type.dims;
    if (inputs.size() == 1 && dims.size() == 4 && dims[1] == Dim(3)) {
      names_.emplace("images", Binding{inputs[0]});
    }
    names_.emplace("@embedding",
                   Unavailable(absl::StrCat(
                       "an ONNX file does not say which tensor is the embedding: name one with -t",
                       file_.outputs.empty()
                           ? ""
                           : absl::StrCat(", such as the output ", Quote(file_.outputs[0])))));
  }

  // Each tensor is an output for now, which keeps them all, and in the file's order. A node gets
  // the name of its first tensor, and one that only helps gets "TENSOR/op".
  Sketch ToSketch() {
    Graph& old = stage_.graph;
    std::vector<const std::string*> own_names(old.size());
    for (const auto& [name, binding] : stage_.tensors) {
      if (binding.node == kNoNode) continue;
      old.outputs.push_back({name, binding.node});
      if (own_names[binding.node] == nullptr) own_names[binding.node] = &name;
    }
    const std::vector<bool> needed = old.Needed(old.OutputNodes());
    Sketch sketch = {.imply_scopes = false};
    std::vector<NodeId> moved(old.size());
    for (NodeId id = 0; id < old.size(); ++id) {
      if (!needed[id]) continue;
      Node& node = old.nodes[id];
      if (node.name.size() > kMaxNameBytes / 2) node.name.clear();
      node.name = own_names[id] ? *own_names[id] : absl::StrCat(node.name, "/", OpLabel(node.op));
      for (NodeId& operand : node.operands) operand = moved[operand];
      moved[id] = sketch.graph.size();
      sketch.graph.nodes.push_back(std::move(node));
      sketch.origins.push_back({own_names[id] ? Naming::kFixed : Naming::kAutomatic});
    }
    for (const auto& [name, node] : old.outputs)
      sketch.graph.outputs.push_back({name, moved[node]});
    for (const auto& [name, binding] : names_) {
      if (binding.node == kNoNode) continue;
      sketch.aliases.push_back({name, Naming::kCopied, {moved[binding.node]}});
    }
    return sketch;
  }

  // If none is available, the last tensor that is stands in.
  void KeepOwnOutputs(Graph& graph) {
    const std::vector<bool> invariant = graph.Invariant();
    std::map<std::string, NodeId> tensors;
    GraphOutput last;
    for (const GraphOutput& tensor : std::exchange(graph.outputs, {})) {
      tensors[tensor.name] = tensor.node;
      if (!invariant[tensor.node]) last = tensor;
    }
    std::vector<std::string> missing;
    Causes causes;
    for (const std::string& name : file_.outputs) {
      if (const auto tensor = tensors.extract(name))
        graph.outputs.push_back({name, tensor.mapped()});
      if (names_[name].node == kNoNode && missing.size() < 8) missing.push_back(Quote(name));
      Merge(names_[name].causes, causes);
    }
    if (graph.outputs.empty()) graph.outputs = {last};
    if (missing.empty()) return;
    std::string note =
        absl::StrCat("only what comes before ", absl::StrJoin(missing, ", "), " can be tapped");
    for (const int cause : causes) absl::StrAppend(&note, "; ", graph.unavailable.reasons[cause]);
    notes_.push_back(std::move(note));
  }

  const Subgraph& file_;
  Stage stage_;
  std::map<std::string, Binding> names_;
  std::vector<std::string> notes_;
};

}  // namespace

absl::StatusOr<Model> ToModel(const Subgraph& file, Stage stage) {
  return Namer(file, std::move(stage)).Run();
}

}  // namespace layertap::onnx
