// The vision transformer, which also is DeiT, DINOv2 and CLIP's image tower.
#ifndef LAYERTAP_MODELS_FAMILIES_VIT_H_
#define LAYERTAP_MODELS_FAMILIES_VIT_H_

#include <array>
#include <cstdint>
#include <string_view>

#include "layertap/graph/layers.h"
#include "layertap/models/families/variants.h"

namespace layertap::models {

// A library's paths of modules and weights. The defaults are timm's, and "" means that it has none.
struct VitNames {
  std::string_view patch_conv = "patch_embed.proj";
  std::string_view patches = "patch_embed";
  std::string_view class_token = "cls_token";
  std::string_view extra_tokens = "reg_token";
  std::string_view positions = "pos_embed";
  // Whether the class token and the positions are stored without their leading axes of 1.
  bool squeezed = false;
  std::string_view tokens = "pos_drop";
  std::string_view pre_norm;
  std::string_view block = "blocks.";  // Followed by the block's number.

  // Within a block.
  std::string_view norm1 = "norm1";
  std::string_view attention = "attn";
  // Within `attention`: one projection for all three, or one each.
  std::array<std::string_view, 3> qkv = {"qkv"};
  std::string_view qkv_separator = ".";  // Before "weight" and "bias".
  std::string_view attention_out = "proj";
  std::string_view norm2 = "norm2";
  std::string_view fc1 = "mlp.fc1";
  std::string_view activation = "mlp.act";
  std::string_view fc2 = "mlp.fc2";
  // In place of `fc1` and `fc2`, if the MLP is gated.
  std::array<std::string_view, 2> gated = {"mlp.fc1", "mlp.fc2"};
  std::array<std::string_view, 2> scales = {"ls1", "ls2"};
  std::string_view scale_weight = "gamma";
  std::string_view last_sum;

  std::string_view norm = "norm";
  std::string_view norm_after_pool = "fc_norm";
  std::string_view head = "head";
  std::string_view second_head = "head_dist";
};

struct VitConfig {
  // How the last block's tokens become the embedding and the logits.
  enum class Head {
    kClassToken,    // The class token.
    kPatches,       // The patches, under `pool`.
    kDistilled,     // The mean of the first two tokens, and the mean of their two classifiers.
    kClassAndMean,  // As kClassToken, but the classifier also reads the mean of the patches.
    kProjection,    // The final norm of the class token alone, times `names.head` if there is one.
  };

  VitNames names;
  int64_t width = 768;
  int64_t depth = 12;
  int64_t heads = 12;
  int64_t mlp_width = 3072;  // If it is gated, both halves together.
  // Whether the activation of the first half multiplies the second. With SiLU that is SwiGLU.
  bool gated = false;
  Activation activation = Activation::kGelu;
  float epsilon = 1e-6F;
  bool qkv_bias = true;
  bool layer_scale = false;

  Size2d patch = 16;
  bool patch_bias = true;
  // Distillation or register tokens, which follow the class token.
  int64_t extra_tokens = 0;
  // The stored position embeddings: some for the first tokens, then a grid for the patches.
  int64_t prefix_positions = 1;
  Size2d position_grid = 14;
  // How that grid is resized, with bicubic interpolation.
  bool antialias = false;
  bool align_corners = false;

  Head head = Head::kClassToken;
  GlobalPool pool = GlobalPool::kMean;
  // Whether the final norm follows kClassToken or kPatches, and is not applied to all tokens.
  bool norm_after_pool = false;
  int64_t classes = 0;
  // The size of transformers' dense layer and tanh on the class token, or 0.
  int64_t pooler_width = 0;
};

void Define(const VitConfig& config, GraphBuilder& builder, const Value& images);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_FAMILIES_VIT_H_
