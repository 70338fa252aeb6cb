// Comparing a model with the taps that tools/references sampled from its own library.
#ifndef LAYERTAP_TESTS_MODELS_PARITY_H_
#define LAYERTAP_TESTS_MODELS_PARITY_H_

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "layertap/graph/weights.h"
#include "layertap/models/load.h"

namespace layertap::testing {

// Expects the library's shape, and a relative L2 error under 1e-4, at every tap of the reference
// file `name`: from the photos' files at the model's own size, and from noise at `size`.
void ExpectParity(std::string_view name, ImageSize size,
                  const std::function<Model(std::optional<ImageSize>)>& load);
// The same for the model that LoadModel gives, and at both sizes for the one that takes any.
void ExpectParity(std::string_view name, ImageSize size, std::string_view spec);

// Expects a cosine of at least 0.999 between bf16 and f32 on the CPU, at each tap, for each photo
// and for two nearly flat images. Where the processor lacks the instructions, they are imitated.
void ExpectBF16KeepsDirections(std::string_view spec, const std::vector<std::string>& taps);

// The weights that seed_weights in tools/references/common.py gives.
TensorMap ReferenceWeights(const std::vector<Parameter>& parameters);

}  // namespace layertap::testing

#endif  // LAYERTAP_TESTS_MODELS_PARITY_H_
