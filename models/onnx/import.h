// Loading an ONNX file. docs/onnx.md says what loads, and how its tensors are named.
#ifndef LAYERTAP_MODELS_ONNX_IMPORT_H_
#define LAYERTAP_MODELS_ONNX_IMPORT_H_

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "layertap/graph/model.h"

namespace layertap::onnx {

struct ImportOptions {
  // As in LoadOptions.
  std::map<std::string, Shape> input_shapes;
  // The height and width of the only input, which must take images: of three channels or one, which
  // come first or last.
  std::optional<std::array<int, 2>> image_size;
  // Called before an external data file is opened, with its path below the model's folder.
  std::function<absl::Status(const std::string&)> fetch;
};

// The model's rows are those of the file's batch. What cannot be imported, or mixes the rows, fails
// only when a tap needs it, and an output that is left out for that reason is told in the notes.
absl::StatusOr<Model> Import(const std::string& path, const ImportOptions& options = {});

}  // namespace layertap::onnx

#endif  // LAYERTAP_MODELS_ONNX_IMPORT_H_
