// The first step of an import: see stage.h.
#ifndef LAYERTAP_MODELS_ONNX_TRANSLATE_H_
#define LAYERTAP_MODELS_ONNX_TRANSLATE_H_

#include <vector>

#include "layertap/models/import/stage.h"
#include "layertap/models/onnx/file.h"
#include "layertap/models/onnx/inputs.h"

namespace layertap::onnx {

using namespace importer;  // NOLINT(google-build-using-namespace): nearly every line needs it.

struct Translation {
  Stage stage;
  // Whether some node's operands contradicted each other, as with a wrong batch size.
  bool has_misfit = false;
};

// With `rows` as the first size of the batched inputs. A node that cannot be translated only makes
// tensors unavailable. The call fails for a graph that is malformed or beyond the limits.
absl::StatusOr<Translation> Translate(const File& file, const std::vector<Input>& inputs,
                                      int64_t rows);

}  // namespace layertap::onnx

#endif  // LAYERTAP_MODELS_ONNX_TRANSLATE_H_
