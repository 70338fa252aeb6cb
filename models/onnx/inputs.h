// Settles the sizes that an ONNX file leaves open.
#ifndef LAYERTAP_MODELS_ONNX_INPUTS_H_
#define LAYERTAP_MODELS_ONNX_INPUTS_H_

#include <string>
#include <vector>

#include "layertap/models/onnx/file.h"
#include "layertap/models/onnx/import.h"

namespace layertap::onnx {

struct Input {
  std::string name;
  DType dtype = DType::kF32;
  // If it is batched, the first size is the file's batch size, or 0 if that is open.
  Shape shape;
  // Otherwise all rows share it.
  bool batched = false;
};

// `options`, with the image's shape among its `input_shapes`: once for each layout that the input's
// declaration allows, the most usual first. There is at least one.
std::vector<ImportOptions> WithImageLayouts(const std::vector<Declaration>& declarations,
                                            const ImportOptions& options);

// The first input that has an axis has the batch on it. So has each other whose first size is open
// or the same.
absl::StatusOr<std::vector<Input>> SettleInputs(const std::vector<Declaration>& declarations,
                                                const ImportOptions& options);

}  // namespace layertap::onnx

#endif  // LAYERTAP_MODELS_ONNX_INPUTS_H_
