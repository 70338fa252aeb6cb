// ModernBERT: rotary positions, and a window in all blocks but every few.
#include "layertap/models/families/rope.h"
#include "layertap/models/families/text.h"

namespace layertap::models {
namespace {

struct ModernBert final : TextTransformer {
  std::shared_ptr<Design> Clone() const override { return std::make_shared<ModernBert>(*this); }

  void Define(const Architecture& architecture, GraphBuilder& builder) const override {
    const Scope root = builder.root();
    const Scope s = root / "embeddings";
    const Value ids = Texts(architecture, builder);
    Value x = EmbedTokens(s / "tok_embeddings", ids, vocabulary, blocks.width, true);
    x = s.Output(blocks.Norm(s / "norm", x));
    builder.Name("@stem", x);

    const Value bias = PaddingBias(root, ids);
    const Scope rotary = root / "rotary_emb";
    AttentionContext whole = {bias};
    AttentionContext near = {bias, window};
    for (int64_t i = 0; i < blocks.depth; ++i) {
      AttentionContext& context = windowed[i] ? near : whole;
      if (!context.rotary) {
        context.rotary = windowed[i] ? near_rope.At(rotary, "sliding_attention_inv_freq", x.size(1))
                                     : whole_rope.At(rotary, "full_attention_inv_freq", x.size(1));
      }
      x = blocks.PreNormBlock(builder, i, x, context, i > 0);
    }
    x = blocks.Norm(root / "final_norm", x);
    builder.Name("@norm", x);
    SetTextEmbedding(architecture, builder, x, ids, TextPool::kMean);
  }

  std::vector<bool> windowed;
  // The greatest distance that such a block sees.
  int64_t window = 64;
  Rope whole_rope;
  Rope near_rope;
};

Architecture ReadModernBert(Config& config) {
  ModernBert design;
  Transformer& t = design.blocks;
  t.names = {.block = "layers.",
             .norm1 = "attn_norm",
             .qkv = {"Wqkv"},
             .attention_out = "Wo",
             .norm2 = "mlp_norm",
             .gated = {"mlp.Wi", "mlp.Wo"}};
  t.width = config.Integer("hidden_size", 768);
  t.depth = config.Integer("num_hidden_layers", 22, 1, kMaxConfigDepth);
  t.heads = config.Integer("num_attention_heads", 12);
  t.gated = true;
  t.mlp_width = 2 * config.Integer("intermediate_size", 1152);
  t.activation = ReadActivation(config, "hidden_activation", kGelu);
  t.epsilon = static_cast<float>(config.Real("norm_eps", 1e-5));
  t.norm = config.Flag("norm_bias", false) ? NormKind::kLayer : NormKind::kLayerWithoutBias;
  t.qkv_bias = t.out_bias = config.Flag("attention_bias", false);
  t.mlp_bias = config.Flag("mlp_bias", false);
  design.ReadSizes(config, 50368, 8192);
  config.Require("is_causal", {"false"});
  config.Require("rope_scaling", {});

  design.window = config.Integer("sliding_window", config.Integer("local_attention", 128, 2) / 2);
  design.windowed = ReadWindowedBlocks(config, t.depth);
  if (design.windowed.empty()) {
    const int64_t period = config.Integer("global_attn_every_n_layers", 3);
    for (int64_t i = 0; i < t.depth; ++i) design.windowed.push_back(i % period != 0);
  }
  Config ropes = config.Child("rope_parameters");
  // transformers 4 then takes the base of the other blocks, and 5 has none.
  if (config.IsNull("local_rope_theta") && !ropes.Child("sliding_attention").Has("rope_theta")) {
    config.Refuse("local_rope_theta");
  }
  design.whole_rope = ReadRope(config, ropes.Child("full_attention"),
                               {"global_rope_theta", 160000, t.HeadWidth(), design.positions});
  design.near_rope = ReadRope(config, ropes.Child("sliding_attention"),
                              {"local_rope_theta", 10000, t.HeadWidth(), design.positions});
  ropes.RefuseUnread({});
  return ForTexts(design, design.positions, "model.");
}

constexpr ModelType kModernBertTypes[] = {{"modernbert", ReadModernBert}};

}  // namespace

extern const Family kModernBert = {.transformers = kModernBertTypes};

}  // namespace layertap::models
