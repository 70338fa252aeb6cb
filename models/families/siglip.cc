// Both towers of SigLIP and of SigLIP 2 at a fixed size, as transformers has them.
#include "layertap/core/errors.h"
#include "layertap/models/families/image_transformer.h"
#include "layertap/models/families/towers.h"

namespace layertap::models {
namespace {

struct SiglipImages final : ImageTransformer {
  std::shared_ptr<Design> Clone() const override { return std::make_shared<SiglipImages>(*this); }

  void Define(const Architecture& architecture, GraphBuilder& builder) const override {
    const Scope root = builder.root();
    const Value x = root.Enter(
        LayerNorm(root / "post_layernorm", Tokens(architecture, builder), {blocks.epsilon}));
    builder.Name("@norm", x);
    SetEmbedding(builder, attention_pool
                              ? AttentionPool(blocks, Library::kTransformers, root / "head", x)
                              : Mean(x, {.axes = {1}}));
    if (classes == 0) return;
    SetLogits(builder, Linear(root / "classifier", Mean(x, {.axes = {1}}), {.out = classes}));
  }

  WeightLayout Layout(const Architecture& /*architecture*/) const override {
    return {.heads = {"classifier"},
            .ignored = {"text_model.", "logit_"},
            .positions = names.positions};
  }

  absl::Status Adapt(Evidence& evidence) override {
    evidence.TakeChannels(names.patch_conv);
    blocks.AdaptMlp(evidence);
    return AdaptPositions(evidence, {0});
  }

  bool attention_pool = true;
};

// It was trained on texts that are filled up to its full length, and pools the last position.
struct SiglipTexts final : TextTower {
  std::shared_ptr<Design> Clone() const override { return std::make_shared<SiglipTexts>(*this); }

  void Define(const Architecture& architecture, GraphBuilder& builder) const override {
    const Value ids = Texts(architecture, builder);
    const Value states = States(builder, ids);
    const Scope pooling = builder.root() / "pooling";
    const Value last =
        pooling.Output(LastToken(pooling.Enter(states), RealTokensOf(pooling.Enter(ids))));
    SetEmbedding(builder, Linear(builder.root() / "head", last, {.out = projection}));
  }

  WeightLayout Layout(const Architecture& /*architecture*/) const override {
    return {.ignored = {"vision_model.", "logit_"}};
  }

  int64_t projection = 0;
};

Architecture ReadSiglipImages(Config& config) {
  SiglipImages tower;
  tower.names = {.patch_conv = "embeddings.patch_embedding",
                 .patches = "",
                 .positions = "embeddings.position_embedding.weight",
                 .squeezed = true,
                 .tokens = "embeddings"};
  tower.blocks = {.names = kTowerBlockNames, .activation = kGeluTanh};
  tower.class_token = false;
  tower.prefix_positions = 0;
  tower.ReadFields(config);
  tower.attention_pool = config.Flag("vision_use_head", true) && !config.IsNull("vision_use_head");
  tower.classes = ReadClasses(config);
  Architecture architecture = {.design = tower.Clone(),
                               .preprocessing = Stretching(Preprocessing::Interpolation::kBicubic),
                               .key_prefix = "vision_model."};
  architecture.preprocessing.mean = architecture.preprocessing.std = kHalf;
  config.Fail(architecture.SetImageSize(config.Size("image_size", 224)));
  return architecture;
}

Architecture ReadSiglipTexts(Config& config) {
  SiglipTexts tower;
  tower.blocks.activation = kGeluTanh;
  tower.vocabulary = 32000;
  tower.positions = 64;
  tower.projection = config.Integer("projection_size", config.Integer("hidden_size", 768));
  Architecture architecture = tower.Read(config);
  // The loader puts the tokenizer's padding token in its place.
  architecture.text->preprocessing.fill_id = 0;
  return architecture;
}

Architecture RefuseNaFlex(Config& config) {
  config.Fail(Unimplemented(
      "SigLIP 2's NaFlex variant, which has the model_type 'siglip2', is not implemented, unlike "
      "those of a fixed size"));
  return {};
}

Config SiglipImageTowerOf(Config& top) {
  return TowerOf(top, "vision_config", {"architectures", "id2label", "num_labels"});
}
Config SiglipTextTowerOf(Config& top) { return TowerOf(top, "text_config", {}); }

constexpr ModelType kSiglipTypes[] = {{"siglip", ReadSiglipImages, SiglipImageTowerOf, "image"},
                                      {"siglip", ReadSiglipTexts, SiglipTextTowerOf, "text"},
                                      {"siglip_vision_model", ReadSiglipImages, nullptr, "image"},
                                      {"siglip_text_model", ReadSiglipTexts, nullptr, "text"},
                                      {"siglip2", RefuseNaFlex, nullptr, "image"},
                                      {"siglip2", RefuseNaFlex, nullptr, "text"},
                                      {"siglip2_vision_model", RefuseNaFlex, nullptr, "image"}};

}  // namespace

extern const Family kSiglip = {.transformers = kSiglipTypes};

}  // namespace layertap::models
