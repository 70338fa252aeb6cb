#ifndef LAYERTAP_GRAPH_MODEL_H_
#define LAYERTAP_GRAPH_MODEL_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/core/tensor_map.h"
#include "layertap/graph/preprocessing.h"
#include "layertap/graph/text_preprocessing.h"
#include "layertap/graph/value_type.h"

namespace layertap {

struct Graph;

// An input or an output of a model.
struct Port {
  std::string name;
  ValueType type;
};

// A verified graph with its constants: an immutable value that is cheap to copy, and that any
// thread may use. GraphBuilder, LoadModel and Extract make one, and an Executor runs one.
class Model {
 public:
  static absl::StatusOr<Model> FromGraph(Graph graph);

  std::vector<Port> inputs() const;
  std::vector<Port> outputs() const;
  // In graph order, constants included.
  std::vector<std::string> node_names() const;
  // Every tensor that the graph reaches, by name. Tied names give the same identity.
  TensorMap constants() const;
  // Of the first input that takes pictures.
  const std::optional<Preprocessing>& preprocessing() const { return preprocessing_; }
  // Of the first input that takes texts.
  const std::optional<TextPreprocessing>& text_preprocessing() const { return text_preprocessing_; }
  // The user's own text. It survives extraction and saving.
  const std::map<std::string, std::string>& metadata() const;
  // What the user should be told about the load, such as a dropped key prefix. Not saved.
  const std::vector<std::string>& notes() const { return notes_; }

  // A model in which these constants have new values, of the same shapes. Names that were tied stay
  // tied, so giving one of them is enough. All unknown names and wrong shapes are listed together.
  absl::StatusOr<Model> WithConstants(const TensorMap& constants) const;
  absl::StatusOr<Model> WithPreprocessing(const Preprocessing& preprocessing) const;
  // The model must have one input, of i32 [batch, tokens].
  absl::StatusOr<Model> WithTextPreprocessing(const TextPreprocessing& preprocessing) const;
  Model WithMetadata(const std::string& key, std::string value) const;
  Model WithNote(std::string note) const;

  // For the rest of Layertap. Graph is not a stable interface.
  const Graph& graph() const { return *graph_; }

 private:
  Model(Graph graph, std::vector<std::string> notes);

  std::shared_ptr<const Graph> graph_;
  std::vector<std::string> notes_;
  std::optional<Preprocessing> preprocessing_;
  std::optional<TextPreprocessing> text_preprocessing_;
};

// One line for each node, then one for each output.
std::string ToString(const Model& model);

}  // namespace layertap

#endif  // LAYERTAP_GRAPH_MODEL_H_
