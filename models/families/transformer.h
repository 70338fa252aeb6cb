// A transformer's blocks, on tokens of any kind.
#ifndef LAYERTAP_MODELS_FAMILIES_TRANSFORMER_H_
#define LAYERTAP_MODELS_FAMILIES_TRANSFORMER_H_

#include <array>

#include "layertap/models/families/common.h"

namespace layertap::models {

// A library's module paths. The defaults are timm's, and "" means that it has no module.
struct BlockNames {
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
};

struct Transformer {
  // The two branches of the block `index`, without norms or sums, for blocks in any order.
  // SelfAttention also names @block.N.attention.
  Value SelfAttention(GraphBuilder& builder, int64_t index, const Value& x) const;
  Value Mlp(const Scope& block, const Value& x) const;
  // All blocks, with a layer norm before each branch. Names @stem and @block.N.
  Value PreNormBlocks(GraphBuilder& builder, Value x) const;

  // Reads the fields that all transformers share in the library of that name.
  void ReadFields(Config& config);
  // Takes the MLP's width from the weights, and whether it is gated.
  void AdaptMlp(Evidence& evidence);
  absl::Status CheckHeads() const;

  BlockNames names;
  int64_t width = 768;
  int64_t depth = 12;
  int64_t heads = 12;
  int64_t mlp_width = 3072;  // If it is gated, both halves together.
  // Whether the activation of the first half multiplies the second. With SiLU that is SwiGLU.
  bool gated = false;
  Activation activation = kGelu;
  float epsilon = 1e-6F;
  bool qkv_bias = true;
  bool layer_scale = false;
};

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_FAMILIES_TRANSFORMER_H_
