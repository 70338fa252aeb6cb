// Both towers of CLIP, as transformers has them. In each, `classes` is the width of its projection.
#include "layertap/models/families/image_transformer.h"
#include "layertap/models/families/towers.h"

namespace layertap::models {
namespace {

struct ClipImages final : ImageTransformer {
  std::shared_ptr<Design> Clone() const override { return std::make_shared<ClipImages>(*this); }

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

struct ClipTexts final : TextTower {
  std::shared_ptr<Design> Clone() const override { return std::make_shared<ClipTexts>(*this); }

  void Define(const Architecture& architecture, GraphBuilder& builder) const override {
    const Value ids = Texts(architecture, builder);
    const Value states = States(builder, ids);
    const Scope pooling = builder.root() / "pooling";
    Value x = pooling.Output(FirstToken(pooling.Enter(states), Ends(pooling.Enter(ids))));
    if (classes > 0) {
      x = Linear(builder.root() / "text_projection", x, {.out = classes, .bias = false});
    }
    SetEmbedding(builder, x);
  }

  WeightLayout Layout(const Architecture& /*architecture*/) const override {
    return {.heads = {"text_projection"},
            .head_has_bias = false,
            .ignored = {"vision_model.", "visual_projection", "logit_scale"}};
  }

  // Flags the end tokens, or all tokens of a text that has none. Early configs wrongly have 2 for
  // that token, and transformers then takes the largest id.
  Value Ends(const Value& ids) const {
    const ReduceOptions over_text = {.axes = {1}, .keep_axes = true};
    const Value numbers = ToFloat(ids);
    const Value ends = end_id == 2 ? Equal(numbers, Max(numbers, over_text))
                                   : Equal(numbers, static_cast<double>(end_id));
    const Value or_all = Maximum(ends, 1 - Max(ends, over_text));
    return or_all * RealTokensOf(ids);
  }

  int64_t end_id = 0;
};

int64_t ReadProjection(Config& config) {
  const std::string_view saved = config.FirstText("architectures");
  const bool projects = saved == "CLIPModel" || saved.ends_with("WithProjection");
  return projects ? config.Integer("projection_dim", 512) : 0;
}

Architecture ReadClipImages(Config& config) {
  ClipImages clip;
  clip.names = {.patch_conv = "embeddings.patch_embedding",
                .patches = "",
                .class_token = "embeddings.class_embedding",
                .positions = "embeddings.position_embedding.weight",
                .squeezed = true,
                .tokens = "embeddings",
                .pre_norm = "pre_layrnorm"};  // Spelled so in the files.
  clip.blocks = {.names = kTowerBlockNames, .activation = kQuickGelu, .epsilon = 1e-5F};
  clip.patch = 32;
  clip.patch_bias = false;
  clip.ReadFields(config);
  clip.classes = ReadProjection(config);
  Architecture architecture = {
      .design = clip.Clone(), .preprocessing = Cropping(224, 224), .key_prefix = "vision_model."};
  architecture.preprocessing.mean = kClipMean;
  architecture.preprocessing.std = kClipStd;
  config.Fail(architecture.SetImageSize(config.Size("image_size", 224)));
  return architecture;
}

Architecture ReadClipTexts(Config& config) {
  ClipTexts tower;
  tower.blocks = {.width = 512,
                  .heads = 8,
                  .causal = true,
                  .mlp_width = 2048,
                  .activation = kQuickGelu,
                  .epsilon = 1e-5F};
  tower.vocabulary = 49408;
  tower.positions = 77;
  tower.end_id = config.Integer("eos_token_id", 49407, 0);
  tower.classes = ReadProjection(config);
  return tower.Read(config);
}

Config ClipImageTowerOf(Config& top) {
  return TowerOf(top, "vision_config", {"architectures", "projection_dim"});
}
Config ClipTextTowerOf(Config& top) {
  return TowerOf(top, "text_config", {"architectures", "projection_dim"});
}

constexpr ModelType kClipTypes[] = {{"clip", ReadClipImages, ClipImageTowerOf, "image"},
                                    {"clip", ReadClipTexts, ClipTextTowerOf, "text"},
                                    {"clip_vision_model", ReadClipImages, nullptr, "image"},
                                    {"clip_text_model", ReadClipTexts, nullptr, "text"}};

}  // namespace

extern const Family kClip = {.transformers = kClipTypes};

}  // namespace layertap::models
