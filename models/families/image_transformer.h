// What transformers on images share: patches and learned tokens, with their positions.
#ifndef LAYERTAP_MODELS_FAMILIES_IMAGE_TRANSFORMER_H_
#define LAYERTAP_MODELS_FAMILIES_IMAGE_TRANSFORMER_H_

#include "layertap/models/families/transformer.h"

namespace layertap::models {

// A library's paths of modules and weights. The defaults are timm's, and "" means that it has none.
struct StemNames {
  std::string_view patch_conv = "patch_embed.proj";
  std::string_view patches = "patch_embed";
  std::string_view class_token = "cls_token";
  std::string_view extra_tokens = "reg_token";
  std::string_view positions = "pos_embed";
  // Whether the class token and the positions are stored without their leading axes of 1.
  bool squeezed = false;
  std::string_view tokens = "pos_drop";
  std::string_view pre_norm;
};

struct ImageTransformer : Design {
  absl::StatusOr<std::string> CheckSizes(const Architecture& architecture) const override;
  absl::StatusOr<SideRange> Sides(const Architecture& architecture) const override;
  // The graph from the images to the last block's tokens.
  Value Tokens(const Architecture& architecture, GraphBuilder& builder) const;
  // What all blocks' attention takes beside the tokens, for patches on `grid`.
  virtual AttentionContext ContextFor(const Scope& /*root*/, Size2d /*grid*/) const { return {}; }
  // How many tokens come before the patches.
  int64_t Prefix() const { return (class_token ? 1 : 0) + extra_tokens; }
  Value Patches(const Value& tokens) const { return Slice(tokens, 1, Prefix(), tokens.size(1)); }
  // Reads transformers' fields for the blocks and the patches.
  void ReadFields(Config& config);
  // How many patches an image of this size has.
  Size2d GridAt(Size2d image) const {
    return {image.height / patch.height, image.width / patch.width};
  }
  // Takes the grid from the weights. `prefixes` are the numbers of leading positions that they may
  // have, the likeliest first.
  absl::Status AdaptPositions(Evidence& evidence, const std::vector<int64_t>& prefixes);

  StemNames names;
  Transformer blocks;
  Size2d patch = 16;
  bool patch_bias = true;
  bool class_token = true;
  // Distillation or register tokens, which follow the class token.
  int64_t extra_tokens = 0;
  // The stored position embeddings: some for the first tokens, then a grid for the patches.
  int64_t prefix_positions = 1;
  Size2d position_grid = 14;
  // How that grid is resized, with bicubic interpolation.
  bool antialias = false;
  bool align_corners = false;
};

// SigLIP's pooling: one learned query attends to all of `tokens`, and an MLP like those of `blocks`
// is added. It gives [batch, width], as the module `scope` with the paths of timm or transformers.
Value AttentionPool(Transformer blocks, Library library, const Scope& scope, const Value& tokens);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_FAMILIES_IMAGE_TRANSFORMER_H_
