// The last step of an import: the graph gets the file's names and becomes a Model.
#ifndef LAYERTAP_MODELS_ONNX_NAMING_H_
#define LAYERTAP_MODELS_ONNX_NAMING_H_

#include <map>
#include <string>

#include "absl/functional/function_ref.h"
#include "layertap/graph/model.h"
#include "layertap/models/import/stage.h"
#include "layertap/models/onnx/file.h"

namespace layertap::onnx {

using namespace importer;  // NOLINT(google-build-using-namespace): nearly every line needs it.

// What the stage's tensors need, with each available one as an output, in their order. A node gets
// the name of its first tensor, or else one from `name_of_helper`, which is numbered if it repeats.
// `names` are all that may be tapped, the tensors' among them.
absl::StatusOr<Graph> NameNodes(Stage stage, const std::map<std::string, Binding>& names,
                                absl::FunctionRef<std::string(const Node&)> name_of_helper);

absl::StatusOr<Model> ToModel(const Subgraph& file, Stage stage);

}  // namespace layertap::onnx

#endif  // LAYERTAP_MODELS_ONNX_NAMING_H_
