// Settling how photos reach a loaded model.
#ifndef LAYERTAP_MODELS_PHOTOS_H_
#define LAYERTAP_MODELS_PHOTOS_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "layertap/graph/model.h"
#include "layertap/models/architecture/architecture.h"

namespace layertap::models {

// How the note starts of a model that was loaded without its preprocessing.
inline constexpr std::string_view kGapsNote = "the model's preprocessing cannot be followed: ";

// `model` with the preprocessing of `architecture`, and a note on what was assumed. If that
// preprocessing has gaps or the channels are neither one nor three, the model gets none, and a note
// that says why.
absl::StatusOr<Model> WithPreprocessingOf(const Architecture& architecture, const Model& model);

// The first gap, followed by the flags that would fill them all.
absl::Status DescribeGaps(const PreprocessingGaps& gaps);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_PHOTOS_H_
