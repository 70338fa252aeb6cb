// Tells whether the open first axis of a file is a batch, by following each row's elements through
// a translation with several rows.
#ifndef LAYERTAP_MODELS_ONNX_ROW_FLOW_H_
#define LAYERTAP_MODELS_ONNX_ROW_FLOW_H_

#include <cstdint>

#include "layertap/models/onnx/stage.h"

namespace layertap::onnx {

// `one` and `several` are translations of one file, with 1 and with `rows` as the open first size
// of their batched inputs. A tensor of `one` becomes unavailable if the file computes something
// else for a row among others than for that row alone. The graph of `one` is not changed.
void RefuseMixedRows(Stage& one, const Stage& several, int64_t rows);

}  // namespace layertap::onnx

#endif  // LAYERTAP_MODELS_ONNX_ROW_FLOW_H_
