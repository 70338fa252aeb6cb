// A transformer's blocks, on tokens of any kind.
#ifndef LAYERTAP_MODELS_FAMILIES_TRANSFORMER_H_
#define LAYERTAP_MODELS_FAMILIES_TRANSFORMER_H_

#include <array>
#include <functional>
#include <optional>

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
  // Also within `attention`: norms of each head's queries and keys, ahead of their rotation.
  std::array<std::string_view, 2> head_norms;
  std::string_view attention_out = "proj";
  std::string_view norm2 = "norm2";
  std::string_view fc1 = "mlp.fc1";
  std::string_view activation = "mlp.act";
  std::string_view fc2 = "mlp.fc2";
  // In place of `fc1` and `fc2`, if the MLP is gated.
  std::array<std::string_view, 2> gated = {"mlp.fc1", "mlp.fc2"};
  // If each half of a gated MLP has its own projection, that of the half without the activation.
  std::string_view gated_up;
  std::array<std::string_view, 2> scales = {"ls1", "ls2"};
  std::string_view scale_weight = "gamma";
  std::string_view last_sum;
};

// Gives queries or keys [batch, tokens, heads, head width] their positions.
using Rotary = std::function<Value(const Value& heads)>;

// Turns channel i and channel i + half of each head by `angles` [tokens, half], and scales them by
// `amplitude`. A token whose angles are 0 stays as it is.
Rotary HalfRotary(const Value& angles, double amplitude = 1);

// What a block's attention takes beside the tokens.
struct AttentionContext {
  // These two are as in AttentionOptions.
  std::optional<Value> bias;
  int64_t window = 0;
  Rotary rotary;
  // Makes the queries, keys and values of a library that stores their weights in its own way.
  std::function<std::vector<Value>(const Scope& attention, const Value& x)> project;
};

enum class NormKind { kLayer, kLayerWithoutBias, kRms };

struct Transformer {
  // The two branches of the block `index`, without norms or sums, for blocks in any order.
  // SelfAttention also names @block.N.attention.
  Value SelfAttention(GraphBuilder& builder, int64_t index, const Value& x,
                      const AttentionContext& context = {}) const;
  Value Mlp(const Scope& block, const Value& x) const;
  Value Norm(const Scope& scope, const Value& x) const;
  // One block with a norm before each branch, which it names @block.N. Without `first_norm`, the
  // attention takes `x` as it is.
  Value PreNormBlock(GraphBuilder& builder, int64_t index, const Value& x,
                     const AttentionContext& context, bool first_norm = true) const;
  // All blocks, with a norm before each branch or after each sum. They name @stem and @block.N.
  Value PreNormBlocks(GraphBuilder& builder, Value x, const AttentionContext& context = {}) const;
  Value PostNormBlocks(GraphBuilder& builder, Value x, const AttentionContext& context) const;

  int64_t HeadWidth() const { return head_width > 0 ? head_width : width / heads; }

  // Reads the fields that all transformers share in the library of that name.
  void ReadFields(Config& config);
  // Takes the MLP's width from the weights, and whether it is gated.
  void AdaptMlp(Evidence& evidence);
  absl::Status CheckHeads() const;

  BlockNames names;
  int64_t width = 768;
  int64_t depth = 12;
  int64_t heads = 12;
  // With 0, keys and values have `heads` heads too, and a head has its share of `width`.
  int64_t key_heads = 0;
  int64_t head_width = 0;
  bool causal = false;
  int64_t mlp_width = 3072;  // If it is gated, both halves together.
  // Whether the activation of the first half multiplies the second. With SiLU that is SwiGLU.
  bool gated = false;
  Activation activation = kGelu;
  float epsilon = 1e-6F;
  NormKind norm = NormKind::kLayer;
  bool qkv_bias = true;
  // Whether `qkv_bias` holds for the keys too, if they have a projection of their own.
  bool key_bias = true;
  bool out_bias = true;
  bool mlp_bias = true;
  // Whether the projections' weights are stored as [in, out].
  bool transposed = false;
  bool layer_scale = false;
};

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_FAMILIES_TRANSFORMER_H_
