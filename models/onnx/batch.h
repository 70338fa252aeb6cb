// From the file's batch, whether it is open, fixed or hidden, to a graph for one row.
#ifndef LAYERTAP_MODELS_ONNX_BATCH_H_
#define LAYERTAP_MODELS_ONNX_BATCH_H_

#include <vector>

#include "layertap/models/onnx/translate.h"

namespace layertap::onnx {

// Tensors in which the file does not keep its rows apart are unavailable.
absl::StatusOr<Translation> TranslateOneRow(const File& file, const std::vector<Input>& inputs);

}  // namespace layertap::onnx

#endif  // LAYERTAP_MODELS_ONNX_BATCH_H_
