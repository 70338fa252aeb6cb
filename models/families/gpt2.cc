// GPT-2, up to its last hidden states.
#include "layertap/models/families/text.h"

namespace layertap::models {
namespace {

struct Gpt2 final : TextTransformer {
  std::shared_ptr<Design> Clone() const override { return std::make_shared<Gpt2>(*this); }

  void Define(const Architecture& architecture, GraphBuilder& builder) const override {
    const Scope root = builder.root();
    const Value ids = Texts(architecture, builder);
    Value x = root.Enter(EmbedTokens(root / "wte", ids, vocabulary, blocks.width));
    x = Module(root, "drop", AddPositions(root, "wpe", x, positions));
    x = blocks.Norm(root / "ln_f", blocks.PreNormBlocks(builder, x));
    builder.Name("@norm", x);
    SetTextEmbedding(architecture, builder, x, ids, TextPool::kLast);
  }
};

Architecture ReadGpt2(Config& config) {
  Gpt2 design;
  Transformer& t = design.blocks;
  t.names = {.block = "h.",
             .norm1 = "ln_1",
             .qkv = {"c_attn"},
             .attention_out = "c_proj",
             .norm2 = "ln_2",
             .fc1 = "mlp.c_fc",
             .fc2 = "mlp.c_proj"};
  t.width = ReadAliased(config, "hidden_size", "n_embd", 768);
  t.depth = ReadAliased(config, "num_hidden_layers", "n_layer", 12, kMaxConfigDepth);
  t.heads = ReadAliased(config, "num_attention_heads", "n_head", 12);
  t.causal = true;
  t.mlp_width = config.Integer("n_inner", 4 * t.width);
  t.activation =
      ReadActivation(config, "activation_function", [](const Value& x) { return GeluTanh(x); });
  t.epsilon = static_cast<float>(config.Real("layer_norm_epsilon", 1e-5));
  t.transposed = true;
  design.ReadSizes(config, 50257, config.Integer("n_positions", 1024));
  config.Require("scale_attn_weights", {"true"});
  config.Require("scale_attn_by_inverse_layer_idx", {"false"});
  config.Require("add_cross_attention", {"false"});
  config.Require("is_causal", {"true"});
  config.Require("pruned_heads", {"{}"});
  return ForTexts(design, design.positions, "transformer.");
}

constexpr ModelType kGpt2Types[] = {{"gpt2", ReadGpt2}};

}  // namespace

extern const Family kGpt2 = {.transformers = kGpt2Types};

}  // namespace layertap::models
