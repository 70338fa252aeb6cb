// Joining an architecture and a checkpoint into a Model.
#ifndef LAYERTAP_MODELS_ASSEMBLE_H_
#define LAYERTAP_MODELS_ASSEMBLE_H_

#include <vector>

#include "absl/status/statusor.h"
#include "layertap/graph/model.h"
#include "layertap/graph/weights.h"
#include "layertap/models/checkpoint/checkpoint.h"
#include "layertap/models/libraries/architecture.h"

namespace layertap::models {

enum class WeightSource {
  // They came with the config, and must have the head and the position grid that it describes.
  kWithConfig,
  // The user chose them. They may lack the head, or come from training at another image size.
  kSeparate,
};

// The head takes its size from the weights. Weights that are missing or misshapen are listed in one
// error, and so are those within the backbone that the architecture has no place for.
absl::StatusOr<Model> Assemble(Architecture architecture, const Checkpoint& checkpoint,
                               WeightSource source);

// The weights that `architecture` needs.
std::vector<Parameter> ParametersOf(const Architecture& architecture);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_ASSEMBLE_H_
