// CLIP's image tower, as transformers has it.
#include "layertap/models/families/image_transformer.h"

namespace layertap::models {
namespace {

// `classes` is the width of its projection.
struct Clip final : ImageTransformer {
  std::shared_ptr<Design> Clone() const override { return std::make_shared<Clip>(*this); }

  void Define(const Architecture& architecture, GraphBuilder& builder) const override {
    const Scope root = builder.root();
    Value x = Select(Tokens(architecture, builder), 1, 0);
    x = root.Enter(LayerNorm(root / "post_layernorm", x, {blocks.epsilon}));
    builder.Name("@norm", x);
    if (classes > 0) x = Linear(root / "visual_projection", x, {.out = classes, .bias = false});
    SetEmbedding(builder, x);
  }

  WeightLayout Layout(const Architecture& /*architecture*/) const override {
    return {.heads = {"visual_projection"},
            .head_has_bias = false,
            .ignored = {"text_", "logit_scale"},
            .positions = names.positions};
  }

  absl::Status Adapt(Evidence& evidence) override {
    evidence.TakeChannels(names.patch_conv);
    blocks.AdaptMlp(evidence);
    return AdaptPositions(evidence, {prefix_positions});
  }
};

Architecture ReadClip(Config& config) {
  Clip clip;
  clip.names = {.patch_conv = "embeddings.patch_embedding",
                .patches = "",
                .class_token = "embeddings.class_embedding",
                .positions = "embeddings.position_embedding.weight",
                .squeezed = true,
                .tokens = "embeddings",
                .pre_norm = "pre_layrnorm"};  // Spelled so in the files.
  clip.blocks = {.names = {.block = "encoder.layers.",
                           .norm1 = "layer_norm1",
                           .attention = "self_attn",
                           .qkv = {"q_proj", "k_proj", "v_proj"},
                           .attention_out = "out_proj",
                           .norm2 = "layer_norm2",
                           .activation = "mlp.activation_fn"},
                 .activation = kQuickGelu,
                 .epsilon = 1e-5F};
  clip.patch = 32;
  clip.patch_bias = false;
  clip.ReadFields(config);
  const std::string_view saved = config.FirstText("architectures");
  if (saved == "CLIPModel" || saved.ends_with("WithProjection"))
    clip.classes = config.Integer("projection_dim", 512);
  Architecture architecture = {
      .design = clip.Clone(), .preprocessing = Cropping(224, 224), .key_prefix = "vision_model."};
  architecture.preprocessing.mean = kClipMean;
  architecture.preprocessing.std = kClipStd;
  config.Fail(architecture.SetImageSize(config.Size("image_size", 224)));
  return architecture;
}

// The image tower's part of a whole model's config, with the fields of its top that bear on it.
Config ImageTowerOf(Config& top) {
  top.Require("is_causal", {"false"});
  // In old files, vision_config_dict overrides vision_config.
  return top.Child(top.Has("vision_config_dict") ? "vision_config_dict" : "vision_config")
      .Overridden(top.Only({"architectures", "projection_dim"}));
}

constexpr ModelType kModelTypes[] = {{"clip", ReadClip, ImageTowerOf},
                                     {"clip_vision_model", ReadClip}};

}  // namespace

extern const Family kClip = {.transformers = kModelTypes};

}  // namespace layertap::models
