// The paths of PyTorch's modules, as its exporters record them on an ONNX file's nodes.
#ifndef LAYERTAP_MODELS_ONNX_MODULE_PATHS_H_
#define LAYERTAP_MODELS_ONNX_MODULE_PATHS_H_

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "layertap/models/onnx/file.h"

namespace layertap::onnx {

struct ModulePath {
  // "layer2.0", and "layer2.0.relu#1" for a module's second call.
  std::string path;
  // The module's last tensor.
  std::string tensor;
  // Why that may not be what the module returns, or "".
  std::string doubt;
};

// Nodes whose result `is_constant` are passed over, since exporters move and share those.
std::vector<ModulePath> FindModulePaths(const Subgraph& graph,
                                        absl::FunctionRef<bool(const std::string&)> is_constant);

}  // namespace layertap::onnx

#endif  // LAYERTAP_MODELS_ONNX_MODULE_PATHS_H_
