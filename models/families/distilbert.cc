// DistilBERT.
#include "layertap/models/families/text.h"

namespace layertap::models {
namespace {

struct DistilBert final : TextTransformer {
  std::shared_ptr<Design> Clone() const override { return std::make_shared<DistilBert>(*this); }

  void Define(const Architecture& architecture, GraphBuilder& builder) const override {
    const Scope root = builder.root();
    const Scope s = root / "embeddings";
    const Value ids = Texts(architecture, builder);
    Value x = s.Enter(EmbedTokens(s / "word_embeddings", ids, vocabulary, blocks.width, true));
    // Sinusoidal positions are stored as a table too.
    x = AddPositions(s, "position_embeddings", x, positions);
    x = s.Output(blocks.Norm(s / "LayerNorm", x));
    x = (root / "transformer").Output(blocks.PostNormBlocks(builder, x, {PaddingBias(root, ids)}));
    SetTextEmbedding(architecture, builder, x, ids, TextPool::kMean);
  }
};

Architecture ReadDistilBert(Config& config) {
  DistilBert design;
  design.blocks = {
      .names = {.block = "transformer.layer.",
                .norm1 = "sa_layer_norm",
                .attention = "attention",
                .qkv = {"q_lin", "k_lin", "v_lin"},
                .attention_out = "out_lin",
                .norm2 = "output_layer_norm",
                .fc1 = "ffn.lin1",
                .activation = "ffn.activation",
                .fc2 = "ffn.lin2"},
      .width = ReadAliased(config, "hidden_size", "dim", 768),
      .depth = ReadAliased(config, "num_hidden_layers", "n_layers", 6, kMaxConfigDepth),
      .heads = ReadAliased(config, "num_attention_heads", "n_heads", 12),
      .mlp_width = config.Integer("hidden_dim", 3072),
      .activation = ReadActivation(config, "activation", kGelu),
      .epsilon = 1e-12F};
  design.ReadSizes(config, 30522, 512);
  config.Require("is_causal", {"false"});
  config.Require("pruned_heads", {"{}"});
  return ForTexts(design, design.positions);
}

constexpr ModelType kDistilBertTypes[] = {{"distilbert", ReadDistilBert}};

}  // namespace

extern const Family kDistilBert = {.transformers = kDistilBertTypes};

}  // namespace layertap::models
