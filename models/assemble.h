// Joining an architecture and a checkpoint into a Model.
#ifndef LAYERTAP_MODELS_ASSEMBLE_H_
#define LAYERTAP_MODELS_ASSEMBLE_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/graph/model.h"
#include "layertap/graph/weights.h"
#include "layertap/models/architecture/architecture.h"
#include "layertap/models/architecture/evidence.h"
#include "layertap/models/checkpoint/contents.h"

namespace layertap::models {

// As LoadOptions::on_weight_key.
using OnWeightKey = std::function<void(const std::string& key, const std::string& constant)>;

// Takes the one network in `contents` that fits, or that `key` selects, and changes `architecture`
// into its variant. Weights that are missing or misshapen are listed in one error, and so are those
// within the backbone that the architecture has no place for. The model has the architecture's
// notes. One of texts has its recipe, and one of pictures no preprocessing yet.
absl::StatusOr<Model> Assemble(Architecture& architecture, const Contents& contents,
                               WeightSource source, std::string_view key = {},
                               const OnWeightKey& on_key = nullptr);

// The same with weights that are all 0 and take no memory, for looking at the graph.
absl::StatusOr<Model> AssembleWithoutWeights(const Architecture& architecture);

// The weights that `architecture` needs.
std::vector<Parameter> ParametersOf(const Architecture& architecture);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_ASSEMBLE_H_
