// The last step of an import: the graph gets the file's names and becomes a Model.
#ifndef LAYERTAP_MODELS_ONNX_NAMING_H_
#define LAYERTAP_MODELS_ONNX_NAMING_H_

#include "layertap/graph/model.h"
#include "layertap/models/import/stage.h"
#include "layertap/models/onnx/file.h"

namespace layertap::onnx {

using namespace importer;  // NOLINT(google-build-using-namespace): nearly every line needs it.

absl::StatusOr<Model> ToModel(const Subgraph& file, Stage stage);

}  // namespace layertap::onnx

#endif  // LAYERTAP_MODELS_ONNX_NAMING_H_
