#include "layertap/models/onnx/naming.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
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
    const auto after_its_tensor = [](const Node& node) {
      return absl::StrCat(node.name, "/", OpLabel(node.op));
    };
    LAYERTAP_ASSIGN_OR_RETURN(Graph graph, NameNodes(std::move(stage_), names_, after_its_tensor));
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
    const std::vector<ModulePath> modules = FindModulePaths(file_, is_constant);
    std::set<std::string_view> inputs;
    for (const Declaration& input : file_.inputs) inputs.insert(input.name);
    for (const auto& [path, tensor, doubt] : modules) {
      const auto same = names_.find(path);
      if (same == names_.end() || inputs.contains(path)) continue;
      const NodeId node = same->second.node;
      const bool is_end = path == tensor || (node != kNoNode && node == names_.at(tensor).node);
      if (!is_end || !doubt.empty()) spellings_.emplace(path, "");
    }
    Respell();
    for (const auto& [path, tensor, doubt] : modules) {
      const std::string spelt_doubt =
          absl::StrReplaceAll(doubt, {{Quote(tensor), Quote(Spelling(tensor))}});
      const Binding binding =
          doubt.empty() ? names_.at(Spelling(tensor)) : Unavailable(spelt_doubt);
      if (!inputs.contains(path)) {
        names_.emplace(path, binding);
        continue;
      }
      // The input needs its name to be fed. A tap of that name looks for "module:NAME" first.
      AddSecondSpelling(absl::StrCat(kModulePrefix, path), binding);
      AddSecondSpelling(absl::StrCat(kTensorPrefix, path), names_.at(path));
    }
    for (const auto& [name, spelling] : spellings_) {
      AddMark(Mark::kWonName, name, names_.at(name));
      AddMark(Mark::kLostName, name, names_.at(spelling));
    }
  }

  void AddSecondSpelling(const std::string& name, const Binding& binding) {
    if (names_.emplace(name, binding).second) AddMark(Mark::kWonName, name, binding);
  }

  void AddMark(Mark mark, const std::string& subject, const Binding& binding) {
    if (binding.node != kNoNode) names_.emplace(MarkName(mark, subject), binding);
  }

  // Moves the tensors in `spellings_` out of the way of the modules that have their names.
  void Respell() {
    std::vector<std::string> told;
    for (auto& [name, spelling] : spellings_) {
      for (spelling = name; names_.contains(spelling);) spelling.insert(0, kTensorPrefix);
      names_.emplace(spelling, names_.extract(name).mapped());
      if (told.size() < 8) told.push_back(Quote(spelling));
    }
    if (told.empty()) return;
    for (auto& [name, binding] : stage_.tensors) name = Spelling(name);
    notes_.push_back(absl::StrCat(
        "a name that a module and a tensor share selects the module; tap such a tensor as ",
        absl::StrJoin(told, ", ")));
  }

  std::string Spelling(const std::string& tensor) const {
    const auto found = spellings_.find(tensor);
    return found == spellings_.end() ? tensor : found->second;
  }

  void AddUsualNames() {
    const std::vector<NodeId> inputs = stage_.graph.Inputs();
    const Dims& dims = stage_.graph.nodes[inputs[0]].type.dims;
    if (inputs.size() == 1 && dims.size() == 4 && dims[1] == Dim(3)) {
      names_.emplace("images", Binding{inputs[0]});
    }
    names_.emplace(
        "@embedding",
        Unavailable(absl::StrCat(
            "an ONNX file does not say which tensor is the embedding: name one with options.taps",
            file_.outputs.empty()
                ? ""
                : absl::StrCat(", such as the output ", Quote(Spelling(file_.outputs[0]))))));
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
      const Binding& binding = names_[Spelling(name)];
      if (const auto tensor = tensors.extract(Spelling(name)))
        graph.outputs.push_back({name, tensor.mapped()});
      if (binding.node == kNoNode && missing.size() < 8) missing.push_back(Quote(name));
      Merge(binding.causes, causes);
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
  // The names of tensors that a module has taken, and what those tensors are called instead.
  std::map<std::string, std::string> spellings_;
  std::vector<std::string> notes_;
};

}  // namespace

absl::StatusOr<Graph> NameNodes(Stage stage, const std::map<std::string, Binding>& names,
                                absl::FunctionRef<std::string(const Node&)> name_of_helper) {
  Graph& old = stage.graph;
  std::vector<const std::string*> own_names(old.size());
  for (const auto& [name, binding] : stage.tensors) {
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
    node.name = own_names[id] ? *own_names[id] : name_of_helper(node);
    for (NodeId& operand : node.operands) operand = moved[operand];
    moved[id] = sketch.graph.size();
    sketch.graph.nodes.push_back(std::move(node));
    sketch.origins.push_back({own_names[id] ? Naming::kFixed : Naming::kAutomatic});
  }
  for (const auto& [name, node] : old.outputs) sketch.graph.outputs.push_back({name, moved[node]});
  for (const auto& [name, binding] : names) {
    if (binding.node == kNoNode) continue;
    sketch.aliases.push_back({name, Naming::kCopied, {moved[binding.node]}});
  }
  for (const auto& [id, mark] : stage.marks) {
    if (needed[id]) sketch.aliases.push_back({MarkName(mark), Naming::kCopied, {moved[id]}});
  }
  LAYERTAP_ASSIGN_OR_RETURN(Graph graph, Canonicalize(std::move(sketch)));
  graph.unavailable.reasons.resize(stage.reasons.size());
  for (const auto& [reason, index] : stage.reasons) graph.unavailable.reasons[index] = reason;
  for (const auto& [name, binding] : names) {
    if (binding.node == kNoNode) graph.unavailable.names[name] = binding.causes;
  }
  return graph;
}

absl::StatusOr<Model> ToModel(const Subgraph& file, Stage stage) {
  return Namer(file, std::move(stage)).Run();
}

}  // namespace layertap::onnx
