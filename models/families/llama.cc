// Llama, Mistral, and Qwen 2 and 3, up to their last hidden states.
#include "layertap/models/families/rope.h"
#include "layertap/models/families/text.h"

namespace layertap::models {
namespace {

struct Llama final : TextTransformer {
  std::shared_ptr<Design> Clone() const override { return std::make_shared<Llama>(*this); }

  void Define(const Architecture& architecture, GraphBuilder& builder) const override {
    const Scope root = builder.root();
    const Value ids = Texts(architecture, builder);
    Value x = EmbedTokens(root / "embed_tokens", ids, vocabulary, blocks.width);
    builder.Name("@stem", x);
    AttentionContext context = {.rotary = rope.At(root / "rotary_emb", "inv_freq", x.size(1))};
    if (!blocks.causal) context.bias = PaddingBias(root, ids);
    for (int64_t i = 0; i < blocks.depth; ++i) {
      context.window = windows[i];
      x = blocks.PreNormBlock(builder, i, x, context);
    }
    x = blocks.Norm(root / "norm", x);
    builder.Name("@norm", x);
    SetTextEmbedding(architecture, builder, x, ids,
                     blocks.causal ? TextPool::kLast : TextPool::kMean);
  }

  // For each block, as in AttentionOptions.
  std::vector<int64_t> windows;
  Rope rope;
};

// What the configs of these models leave out. With 0, it follows from the other sizes.
struct Defaults {
  int64_t vocabulary = 32000;
  int64_t positions = 2048;
  int64_t mlp_width = 11008;
  int64_t key_heads = 0;
  int64_t head_width = 0;
};

// Without biases and windows.
Llama ReadLlamaFields(Config& config, const Defaults& defaults) {
  Llama design;
  Transformer& t = design.blocks;
  t.names = {.block = "layers.",
             .norm1 = "input_layernorm",
             .attention = "self_attn",
             .qkv = {"q_proj", "k_proj", "v_proj"},
             .attention_out = "o_proj",
             .norm2 = "post_attention_layernorm",
             .activation = "mlp.act_fn",
             .gated = {"mlp.gate_proj", "mlp.down_proj"},
             .gated_up = "mlp.up_proj"};
  t.width = config.Integer("hidden_size", 4096);
  t.depth = config.Integer("num_hidden_layers", 32, 1, kMaxConfigDepth);
  t.heads = config.Integer("num_attention_heads", 32);
  t.key_heads = config.Integer("num_key_value_heads",
                               config.IsNull("num_key_value_heads") ? 0 : defaults.key_heads);
  t.head_width = config.Integer("head_dim", defaults.head_width);
  t.causal = config.Flag("is_causal", true);
  t.gated = true;
  t.mlp_width = 2 * config.Integer("intermediate_size", defaults.mlp_width);
  t.activation = ReadActivation(config, "hidden_act", kSilu);
  t.epsilon = static_cast<float>(config.Real("rms_norm_eps", 1e-6));
  t.norm = NormKind::kRms;
  t.qkv_bias = t.out_bias = t.mlp_bias = false;
  design.ReadSizes(config, defaults.vocabulary, defaults.positions);
  design.windows.resize(t.depth);
  const std::string_view rope =
      config.Count("rope_scaling") > 0 ? "rope_scaling" : "rope_parameters";
  design.rope = ReadRope(config, config.Child(rope),
                         {.head_width = t.HeadWidth(), .positions = design.positions});
  return design;
}

int64_t ReadWindow(Config& config, bool causal) {
  const int64_t window = config.Integer("sliding_window", 4096, 2, kMaxPositions);
  if (config.IsNull("sliding_window")) return 0;
  // transformers counts a causal query among the keys that it sees.
  return causal ? window - 1 : window;
}

Architecture ReadLlama(Config& config) {
  Llama design = ReadLlamaFields(config, {});
  design.blocks.qkv_bias = design.blocks.out_bias = config.Flag("attention_bias", false);
  design.blocks.mlp_bias = config.Flag("mlp_bias", false);
  return ForTexts(design, design.positions, "model.");
}

Architecture ReadMistral(Config& config) {
  Llama design = ReadLlamaFields(config, {.positions = 131072, .mlp_width = 14336, .key_heads = 8});
  design.windows.assign(design.blocks.depth, ReadWindow(config, design.blocks.causal));
  // With these, transformers builds another model.
  config.Require("layer_types", {});
  return ForTexts(design, design.positions, "model.");
}

Llama ReadQwen(Config& config, int64_t head_width) {
  Llama design = ReadLlamaFields(config, {151936, 32768, 22016, 32, head_width});
  if (!config.Flag("use_sliding_window", false)) return design;
  const int64_t window = ReadWindow(config, design.blocks.causal);
  const int64_t first = config.Integer("max_window_layers", 28, 0);
  const std::vector<bool> windowed = ReadWindowedBlocks(config, design.blocks.depth);
  for (int64_t i = 0; i < design.blocks.depth; ++i) {
    if (i < std::ssize(windowed) ? windowed[i] : i >= first) design.windows[i] = window;
  }
  return design;
}

Architecture ReadQwen2(Config& config) {
  Llama design = ReadQwen(config, 0);
  design.blocks.qkv_bias = true;
  return ForTexts(design, design.positions, "model.");
}

Architecture ReadQwen3(Config& config) {
  Llama design = ReadQwen(config, 128);
  design.blocks.names.head_norms = {"q_norm", "k_norm"};
  design.blocks.qkv_bias = design.blocks.out_bias = config.Flag("attention_bias", false);
  return ForTexts(design, design.positions, "model.");
}

constexpr ModelType kLlamaTypes[] = {
    {"llama", ReadLlama}, {"mistral", ReadMistral}, {"qwen2", ReadQwen2}, {"qwen3", ReadQwen3}};

}  // namespace

extern const Family kLlama = {.transformers = kLlamaTypes};

}  // namespace layertap::models
