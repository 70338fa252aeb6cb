// ONNX asks that a node come after those whose results it reads, but runtimes take any order.
#ifndef LAYERTAP_MODELS_ONNX_ORDER_H_
#define LAYERTAP_MODELS_ONNX_ORDER_H_

#include "layertap/models/onnx/file.h"

namespace layertap::onnx {

// Moves each operation in front of the first one that needs it, directly or in a branch or a loop's
// body. A graph that is in order stays as it is, and a cycle is left for Translate to report.
void SortOperations(Subgraph& graph);

}  // namespace layertap::onnx

#endif  // LAYERTAP_MODELS_ONNX_ORDER_H_
