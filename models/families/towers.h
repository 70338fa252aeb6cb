// What CLIP and SigLIP share in transformers: their blocks, the stem of their text towers, and the
// layout of their configs.
#ifndef LAYERTAP_MODELS_FAMILIES_TOWERS_H_
#define LAYERTAP_MODELS_FAMILIES_TOWERS_H_

#include "layertap/models/families/text.h"

namespace layertap::models {

inline constexpr BlockNames kTowerBlockNames = {.block = "encoder.layers.",
                                                .norm1 = "layer_norm1",
                                                .attention = "self_attn",
                                                .qkv = {"q_proj", "k_proj", "v_proj"},
                                                .attention_out = "out_proj",
                                                .norm2 = "layer_norm2",
                                                .activation = "mlp.activation_fn"};

struct TextTower : TextTransformer {
  // The graph from `ids` to the tokens after the final norm.
  Value States(GraphBuilder& builder, const Value& ids) const;
  // Reads the sizes, of which the struct has the defaults, and gives the architecture.
  Architecture Read(Config& config);
};

// One tower's part of a whole model's config, with the fields of its top that bear on it. `key` is
// "vision_config" or "text_config".
Config TowerOf(Config& top, std::string_view key, std::initializer_list<std::string_view> from_top);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_FAMILIES_TOWERS_H_
