#include "layertap/graph/model.h"

#include <set>

#include "layertap/core/errors.h"
#include "layertap/core/memory.h"
#include "layertap/core/text.h"
#include "layertap/graph/graph.h"

namespace layertap {

Model::Model(Graph graph, std::vector<std::string> notes) : notes_(std::move(notes)) {
  // An input that was cut away takes its recipe with it.
  const std::map<std::string, InputRecipe> recipes = std::exchange(graph.recipes, {});
  for (const NodeId input : graph.Inputs()) {
    const auto recipe = recipes.find(graph.nodes[input].name);
    if (recipe == recipes.end()) continue;
    graph.recipes.insert(*recipe);
    const auto* images = std::get_if<Preprocessing>(&recipe->second);
    if (images != nullptr && !preprocessing_) preprocessing_ = *images;
    const auto* texts = std::get_if<TextPreprocessing>(&recipe->second);
    if (texts != nullptr && !text_preprocessing_) text_preprocessing_ = *texts;
  }
  graph_ = std::make_shared<const Graph>(std::move(graph));
}

absl::StatusOr<Model> Model::FromGraph(Graph graph) try {
  LAYERTAP_RETURN_IF_ERROR(Verify(graph));
  return Model(std::move(graph), {});
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

std::vector<Port> Model::inputs() const {
  std::vector<Port> ports;
  for (const NodeId id : graph_->Inputs()) {
    ports.push_back({graph_->nodes[id].name, graph_->nodes[id].type});
  }
  return ports;
}

std::vector<Port> Model::outputs() const {
  std::vector<Port> ports;
  for (const GraphOutput& output : graph_->outputs) {
    ports.push_back({output.name, graph_->nodes[output.node].type});
  }
  return ports;
}

std::vector<std::string> Model::node_names() const {
  std::vector<std::string> names;
  for (const Node& node : graph_->nodes) names.push_back(node.name);
  return names;
}

TensorMap Model::constants() const {
  TensorMap constants;
  for (const Node& node : graph_->nodes) {
    if (const auto* constant = node.As<op::Constant>()) constants.Set(node.name, *constant->tensor);
  }
  return constants;
}

const std::map<std::string, std::string>& Model::metadata() const { return graph_->metadata; }

absl::StatusOr<Model> Model::WithConstants(const TensorMap& constants) const try {
  const TensorMap current = this->constants();
  std::map<const void*, const TensorMap::Entry*> by_old_identity;
  std::string problems;
  for (const TensorMap::Entry& entry : constants) {
    const auto& [name, tensor] = entry;
    const Tensor* old = current.Find(name);
    if (old == nullptr) {
      absl::StrAppend(&problems, "\n  ", Quote(name), " is not a constant of this model",
                      problems.empty() ? SuggestNames(name, current.names()) : "");
    } else if (old->shape() != tensor.shape()) {
      absl::StrAppend(&problems, "\n  ", Quote(name), " must be ", ToString(old->shape()), ", not ",
                      ToString(tensor.shape()));
    } else if (const auto* first = by_old_identity.emplace(old->identity(), &entry).first->second;
               first->second.identity() != tensor.identity()) {
      absl::StrAppend(&problems, "\n  ", Quote(name), " is tied to ", Quote(first->first),
                      ", but was given another tensor");
    }
  }
  if (!problems.empty()) return InvalidArgument("cannot replace constants:", problems);

  // A tensor that the model already has elsewhere gets a second identity. Otherwise copying one
  // weight to another would tie them, and the next update of either would change both.
  std::set<const void*> in_use;
  for (const auto& [name, tensor] : current) {
    if (!by_old_identity.contains(tensor.identity())) in_use.insert(tensor.identity());
  }
  std::map<const void*, Tensor> replacements;
  for (const auto& [name, tensor] : constants) {
    const auto [entry, added] = replacements.emplace(current.Find(name)->identity(), tensor);
    if (added && !in_use.insert(tensor.identity()).second) {
      LAYERTAP_ASSIGN_OR_RETURN(entry->second, tensor.Reshaped(tensor.shape()));
    }
  }

  Graph graph = *graph_;
  for (Node& node : graph.nodes) {
    auto* constant = std::get_if<op::Constant>(&node.op);
    if (constant == nullptr) continue;
    const auto found = replacements.find(constant->tensor->identity());
    if (found != replacements.end()) constant->tensor = found->second;
  }
  return Model(std::move(graph), notes_);
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::StatusOr<Model> Model::WithPreprocessing(const Preprocessing& preprocessing) const try {
  LAYERTAP_RETURN_IF_ERROR(CheckPreprocessing(preprocessing));
  Graph graph = *graph_;
  const auto has_recipe = [&](const Port& port) { return graph.recipes.contains(port.name); };
  const std::vector<Port> ports = inputs();
  const auto own = std::ranges::find_if(ports, has_recipe);
  graph.recipes[own != ports.end() ? own->name : ImageInputOf(graph, preprocessing)] =
      preprocessing;
  return Model(std::move(graph), notes_);
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::StatusOr<Model> Model::WithTextPreprocessing(const TextPreprocessing& preprocessing) const
    try {
  LAYERTAP_RETURN_IF_ERROR(CheckTextPreprocessing(preprocessing));
  const std::vector<Port> ports = inputs();
  if (ports.size() != 1 || ports[0].type.dtype != DType::kI32 || ports[0].type.dims.size() != 2) {
    return InvalidArgument("a model of texts must have one input, of i32 [batch, tokens]");
  }
  Graph graph = *graph_;
  graph.recipes[ports[0].name] = preprocessing;
  return Model(std::move(graph), notes_);
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

Model Model::WithMetadata(const std::string& key, std::string value) const {
  Graph graph = *graph_;
  graph.metadata[key] = std::move(value);
  return {std::move(graph), notes_};
}

Model Model::WithNote(std::string note) const {
  Model model = *this;
  model.notes_.push_back(std::move(note));
  return model;
}

std::string ToString(const Model& model) { return ToString(model.graph()); }

}  // namespace layertap
