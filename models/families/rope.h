// The rotary positions of texts, with transformers' ways to stretch them.
#ifndef LAYERTAP_MODELS_FAMILIES_ROPE_H_
#define LAYERTAP_MODELS_FAMILIES_ROPE_H_

#include <string_view>

#include "layertap/models/families/transformer.h"

namespace layertap::models {

struct Rope {
  // The rotation of a text of this length. The frequencies become the constant `name` in `scope`.
  Rotary At(const Scope& scope, std::string_view name, int64_t tokens) const;

  // In radians for each position, one for each pair of a head's channels.
  Tensor frequencies;
  double amplitude = 1;
};

struct RopeDefaults {
  // The field at the top of older configs that holds the base.
  std::string_view theta_key = "rope_theta";
  double theta = 10000;
  int64_t head_width = 0;
  int64_t positions = 0;
};

// `parameters` is the child of `config` that transformers calls rope_parameters.
Rope ReadRope(Config& config, Config parameters, const RopeDefaults& defaults);

// For each of `depth` blocks, whether `layer_types` gives it a window. Empty without that field.
std::vector<bool> ReadWindowedBlocks(Config& config, int64_t depth);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_FAMILIES_ROPE_H_
