// Tells whether the open first axis of a file is a batch, by following each row's elements through
// a translation with several rows.
#ifndef LAYERTAP_MODELS_IMPORT_ROW_FLOW_H_
#define LAYERTAP_MODELS_IMPORT_ROW_FLOW_H_

#include <cstdint>

#include "layertap/models/import/stage.h"

namespace layertap::importer {

// `one` and `several` are translations of one file, with 1 and with `rows` as the open first size
// of their batched inputs. A tensor of `one` becomes unavailable if the file computes something
// else for a row among others than for that row alone. The graph of `one` is not changed.
void RefuseMixedRows(Stage& one, const Stage& several, int64_t rows);

}  // namespace layertap::importer

#endif  // LAYERTAP_MODELS_IMPORT_ROW_FLOW_H_
