// Importing the ONNX files that Python's `from_torch` writes, which say what each module returned.
//
// Such a file has fixed sizes. Its outputs are all that can be tapped, in the order in which they
// were returned. Its weights are the module's tensors under their own names, and tied ones share
// their external data. The names of all other tensors are "/MODULE/...", after the module that
// computes them. Weights of bytes hold these texts:
//
//   layertap:result         The output that is the module's result
//   layertap:refused:NAME   Why NAME cannot be tapped
#ifndef LAYERTAP_MODELS_ONNX_TRACED_H_
#define LAYERTAP_MODELS_ONNX_TRACED_H_

#include "layertap/models/onnx/file.h"
#include "layertap/models/onnx/import.h"

namespace layertap::onnx {

bool IsTraced(const File& file);

// Each of the module's tensors becomes a constant. Nothing is computed ahead from those that hold
// floats, so replacing one changes all that depends on it. Fails if the result is not available.
absl::StatusOr<Model> ImportTraced(File file, const ImportOptions& options);

}  // namespace layertap::onnx

#endif  // LAYERTAP_MODELS_ONNX_TRACED_H_
