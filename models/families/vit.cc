// The vision transformer, which also is DeiT and DINOv2.
#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "layertap/models/families/image_transformer.h"

namespace layertap::models {
namespace {

// How the last block's tokens become the embedding and the logits.
enum class Head {
  kClassToken,    // The class token.
  kPatches,       // The patches, under `pool`.
  kDistilled,     // The mean of the first two tokens, and the mean of their two classifiers.
  kClassAndMean,  // As kClassToken, but the classifier also reads the mean of the patches.
};

struct Vit final : ImageTransformer {
  std::shared_ptr<Design> Clone() const override { return std::make_shared<Vit>(*this); }
  void Define(const Architecture& architecture, GraphBuilder& builder) const override;
  WeightLayout Layout(const Architecture& architecture) const override;
  absl::Status Adapt(Evidence& evidence) override;
  void ReadTimmArguments(Config& arguments, const Architecture& architecture) override;

  Head head = Head::kClassToken;
  std::string_view norm = "norm";
  std::string_view classifier = "head";
  std::string_view second_classifier = "head_dist";
  GlobalPool pool = MeanPool;
  // Whether the final norm follows kClassToken or kPatches, and is not applied to all tokens.
  bool norm_after_pool = false;
  // The size of transformers' dense layer and tanh on the class token, or 0.
  int64_t pooler_width = 0;
};

// The graph

void Vit::Define(const Architecture& architecture, GraphBuilder& builder) const {
  const Scope root = builder.root();
  const auto patches = [&](const Value& tokens) {
    return pool(Slice(tokens, 1, 1 + extra_tokens, tokens.size(1)), {.axes = {1}});
  };
  const auto pooled = [&](const Value& tokens) {
    return head == Head::kPatches ? patches(tokens) : Select(tokens, 1, 0);
  };
  Value x = Tokens(architecture, builder);
  if (norm_after_pool) x = pooled(x);
  x = root.Enter(LayerNorm(root / (norm_after_pool ? "fc_norm" : norm), x, {blocks.epsilon}));
  builder.Name("@norm", x);
  const Value first = norm_after_pool ? x : pooled(x);
  if (pooler_width > 0) {
    (root / "pooler").Output(Tanh(Linear(root / "pooler.dense", first, {.out = pooler_width})));
  }

  if (head == Head::kDistilled) {
    const Value second = Select(x, 1, 1);
    SetEmbedding(builder, (first + second) * 0.5);
    if (classes == 0) return;
    SetLogits(builder, (Linear(root / classifier, first, {classes}) +
                        Linear(root / second_classifier, second, {classes})) *
                           0.5);
  } else if (head == Head::kClassAndMean && classes > 0) {
    SetEmbedding(builder, first);
    SetLogits(builder, Linear(root / classifier, Concat({first, patches(x)}, 1), {classes}));
  } else {
    AddClassifier(builder, classifier, first, classes);
  }
}

// Weights

// The authors' own code of DINOv2 and DeiT III.
constexpr Rename kOriginalVit[] = {{"^reg_token", "^register_tokens"},
                                   {".mlp.fc1.", ".mlp.w12."},
                                   {".mlp.fc2.", ".mlp.w3."},
                                   {".ls1.gamma", ".gamma_1"},
                                   {".ls2.gamma", ".gamma_2"}};

constexpr Rename kMmpretrainVit[] = {{"^patch_embed.proj.", "^patch_embed.projection."},
                                     {"^blocks.", "^layers."},
                                     {"^norm.", "^ln1."},
                                     {"^fc_norm.", "^ln2."},
                                     {"^norm_pre.", "^pre_norm."},
                                     {".norm1.", ".ln1."},
                                     {".norm2.", ".ln2."},
                                     {".mlp.fc1.", ".ffn.layers.0.0."},
                                     {".mlp.fc2.", ".ffn.layers.1."},
                                     {".ls1.gamma", ".attn.gamma1.weight"},
                                     {".ls2.gamma", ".ffn.gamma2.weight"}};

// The published files are older than the modules' numbers.
constexpr Rename kPublishedTorchvisionVit[] = {{".mlp.0.", ".mlp.linear_1."},
                                               {".mlp.3.", ".mlp.linear_2."}};

// What the state_dict() of transformers 5 has.
constexpr Rename kTransformers5Vit[] = {
    {"^encoder.layer.", "^layers."},       {".attention.query.", ".q_proj."},
    {".attention.key.", ".k_proj."},       {".attention.value.", ".v_proj."},
    {".intermediate.dense.", ".mlp.fc1."}, {".attention.output.dense.", ".attention.o_proj."},
    {".output.dense.", ".mlp.fc2."}};

WeightLayout Vit::Layout(const Architecture& architecture) const {
  WeightLayout layout = {
      .heads = {classifier, second_classifier},
      .spellings = {kOriginalVit, kMmpretrainVit},
      .foreign = {"reg_token", "storage_tokens", "dist_token", "norm_pre.", "fc_norm.", "rope",
                  "rope_embed", "rel_pos_bias", "pre_logits"},
      .positions = names.positions,
      .chunked_blocks = true};
  if (architecture.library == Library::kTorchvision) layout.spellings = {kPublishedTorchvisionVit};
  if (architecture.library == Library::kTransformers) layout.spellings = {kTransformers5Vit};
  if (norm_after_pool) layout.foreign.emplace_back("norm.");
  return layout;
}

void AdaptTimmOptions(Evidence& evidence, Vit& vit) {
  if (evidence.IsOpen({"init_values"})) {
    evidence.Take(vit.blocks.layer_scale, evidence.Has("blocks.0.ls1.gamma"), "layer scale");
  }
  if (evidence.IsOpen({"qkv_bias"})) {
    evidence.Take(vit.blocks.qkv_bias, evidence.Has("blocks.0.attn.qkv.bias"), "bias in qkv");
  }
  if (vit.head == Head::kDistilled) return;
  const int64_t registers = evidence.SizeOf("reg_token", 3, 1);
  if (registers != vit.extra_tokens && evidence.IsOpen({"reg_tokens"})) {
    vit.extra_tokens = registers;
    if (vit.prefix_positions > 0) vit.prefix_positions = 1 + registers;
    evidence.taken.push_back(absl::StrCat(registers, " register tokens"));
  }
  const bool after = evidence.Has("fc_norm.weight");
  if (after == evidence.Has("norm.weight") || !evidence.IsOpen({"fc_norm"}) ||
      !evidence.Take(vit.norm_after_pool, after, "fc_norm")) {
    return;
  }
  // timm adds an fc_norm of its own accord only where it pools the patches.
  if (after && vit.head == Head::kClassToken && evidence.IsOpen({"global_pool"})) {
    vit.head = Head::kPatches;
    evidence.taken.back() += " (so global_pool=avg is assumed)";
  }
}

absl::Status Vit::Adapt(Evidence& evidence) {
  const bool timm = evidence.architecture.library == Library::kTimm;
  evidence.TakeChannels(names.patch_conv);
  blocks.AdaptMlp(evidence);
  if (timm) AdaptTimmOptions(evidence, *this);
  pooler_width = evidence.SizeOf("pooler.dense.weight", 2, 0);
  const StoredTensor* registers = evidence.network.Find(names.extra_tokens);
  // DINOv2's own files have a position for the class token, and none for the registers.
  if (registers != nullptr && registers->name.ends_with("register_tokens"))
    return AdaptPositions(evidence, {1});
  if (!timm || !evidence.IsOpen({"no_embed_class"}))
    return AdaptPositions(evidence, {prefix_positions});
  return AdaptPositions(evidence, {prefix_positions, 0, 1 + extra_tokens});
}

// timm and torchvision

// Weights from SWAG stay as large as their crop.
constexpr Releases Swag(std::string_view names, int size) {
  return {.names = names,
          .size = size,
          .interpolation = Preprocessing::Interpolation::kBicubic,
          .resize = size};
}

constexpr Releases kTorchvision[] = {
    {"*vit_b_16.IMAGENET1K_V1 *vit_b_32.IMAGENET1K_V1 *vit_l_32.IMAGENET1K_V1"},
    {.names = "*vit_l_16.IMAGENET1K_V1", .resize = 242},
    Swag("vit_b_16.IMAGENET1K_SWAG_E2E_V1", 384),
    Swag("vit_l_16.IMAGENET1K_SWAG_E2E_V1", 512),
    Swag("*vit_h_14.IMAGENET1K_SWAG_E2E_V1", 518),
    Swag("vit_b_16.IMAGENET1K_SWAG_LINEAR_V1 vit_l_16.IMAGENET1K_SWAG_LINEAR_V1 "
         "vit_h_14.IMAGENET1K_SWAG_LINEAR_V1",
         224)};

void UseTorchvisionNames(Vit& vit) {
  vit.names = {.patch_conv = "conv_proj",
               .patches = "",
               .class_token = "class_token",
               .positions = "encoder.pos_embedding",
               .tokens = "encoder.dropout"};
  vit.blocks.names = {.block = "encoder.layers.encoder_layer_",
                      .norm1 = "ln_1",
                      .attention = "self_attention",
                      .qkv = {"in_proj"},
                      .qkv_separator = "_",
                      .attention_out = "out_proj",
                      .norm2 = "ln_2",
                      .fc1 = "mlp.0",
                      .activation = "mlp.1",
                      .fc2 = "mlp.3"};
  vit.norm = "encoder.ln";
  vit.classifier = "heads.head";
}

// timm's (vit|deit|deit3)_SIZE[_distilled]_patchN[_reg4]_(224|384|dinov2), and torchvision's
// vit_S_N, which has only the first letter of the size.
std::shared_ptr<Design> Named(const Architecture& architecture) {
  const std::string_view name = architecture.name;
  if (!name.starts_with("vit_") && !name.starts_with("deit")) return nullptr;
  struct Size {
    std::string_view name;
    int width;
    int depth;
    int heads;
  };
  constexpr Size kSizes[] = {{"tiny", 192, 12, 3},    {"small", 384, 12, 6},
                             {"medium", 512, 12, 8},  {"base", 768, 12, 12},
                             {"large", 1024, 24, 16}, {"huge", 1280, 32, 16},
                             {"giant", 1536, 40, 24}};
  const Size& size =
      *std::ranges::find(kSizes, SizeWord(name)[0], [](const Size& s) { return s.name[0]; });
  const bool timm = architecture.library == Library::kTimm;
  auto vit = std::make_shared<Vit>();
  vit->blocks = {.width = size.width,
                 .depth = size.depth,
                 .heads = size.heads,
                 .mlp_width = 4 * size.width,
                 .layer_scale = name.starts_with("deit3") || name.ends_with("dinov2")};
  vit->patch = timm ? NumberAfter(name, "patch") : NumberAfter(name.substr(4), "_");
  vit->position_grid = vit->GridAt(architecture.preprocessing.height);
  vit->antialias = timm;
  vit->align_corners = !timm;
  if (!timm) UseTorchvisionNames(*vit);
  if (size.name == "giant") {
    vit->blocks.gated = true;
    vit->blocks.activation = kSilu;
    vit->blocks.mlp_width = 8192;
  }
  if (absl::StrContains(name, "reg4")) vit->extra_tokens = 4;
  if (absl::StrContains(name, "reg4") || name.starts_with("deit3")) vit->prefix_positions = 0;
  if (absl::StrContains(name, "distilled")) {
    vit->names.extra_tokens = "dist_token";
    vit->extra_tokens = 1;
    vit->prefix_positions = 2;
    vit->head = Head::kDistilled;
  }
  return vit;
}

void ReadHead(Config& arguments, Vit& vit) {
  vit.pool = arguments.Choice<GlobalPool>("global_pool", MeanPool,
                                          {{"", MeanPool},
                                           {"token", MeanPool},
                                           {"avg", MeanPool},
                                           {"max", MaxPool},
                                           {"avgmax", HalfOfEachPool}});
  const std::string_view pool = arguments.Text("global_pool");
  const bool of_patches = !pool.empty() && pool != "token";
  vit.norm_after_pool = arguments.Flag("fc_norm", of_patches);
  if (vit.head != Head::kDistilled) {
    if (of_patches) vit.head = Head::kPatches;
  } else if (of_patches || vit.norm_after_pool) {
    arguments.Refuse(of_patches ? "global_pool" : "fc_norm");
  }
}

void Vit::ReadTimmArguments(Config& arguments, const Architecture& architecture) {
  blocks.width = arguments.Integer("embed_dim", blocks.width);
  blocks.depth = arguments.Integer("depth", blocks.depth, 1, kMaxConfigDepth);
  blocks.heads = arguments.Integer("num_heads", blocks.heads);
  // timm's ratio for SwiGLU lies just above 16 / 3.
  const double ratio = arguments.Real("mlp_ratio", blocks.gated ? 2.66667 * 2 : 4);
  blocks.mlp_width = static_cast<int64_t>(static_cast<double>(blocks.width) * ratio);
  blocks.gated =
      arguments.Choice("mlp_layer", blocks.gated, {{"Mlp", false}, {"SwiGLUPacked", true}});
  blocks.activation = ReadActivation(arguments, "act_layer", blocks.gated ? kSilu : kGelu);
  blocks.qkv_bias = arguments.Flag("qkv_bias", true);
  if (arguments.Has("init_values")) {
    blocks.layer_scale =
        arguments.Shown("init_values") != "0" && arguments.Shown("init_values") != "false";
  }
  if (arguments.IsNull("init_values")) blocks.layer_scale = false;
  if (arguments.Flag("pre_norm", false)) {
    names.pre_norm = "norm_pre";
    patch_bias = false;
  }

  patch = arguments.Size("patch_size", patch);
  position_grid = GridAt({architecture.preprocessing.height, architecture.preprocessing.width});
  if (head != Head::kDistilled) {
    extra_tokens = arguments.Integer("reg_tokens", extra_tokens, 0);
  }
  const bool patches_only = arguments.Flag("no_embed_class", prefix_positions == 0);
  prefix_positions = patches_only ? 0 : 1 + extra_tokens;
  ReadHead(arguments, *this);

  for (const std::string_view key : {"class_token", "final_norm", "proj_bias"}) {
    arguments.Require(key, {"true"});
  }
  for (const std::string_view key :
       {"qk_norm", "scale_attn_norm", "scale_mlp_norm", "pool_include_prefix", "dynamic_img_pad"}) {
    arguments.Require(key, {"false"});
  }
  arguments.Require("pos_embed", {"'learn'"});
  arguments.Require("norm_layer", {"'layernorm'"});
}

// transformers

Vit TransformersVit() {
  Vit vit;
  vit.names = {.patch_conv = "embeddings.patch_embeddings.projection",
               .patches = "embeddings.patch_embeddings",
               .class_token = "embeddings.cls_token",
               .extra_tokens = "embeddings.distillation_token",
               .positions = "embeddings.position_embeddings",
               .tokens = "embeddings"};
  vit.blocks.names = {.block = "encoder.layer.",
                      .norm1 = "layernorm_before",
                      .attention = "attention",
                      .qkv = {"attention.query", "attention.key", "attention.value"},
                      .attention_out = "output.dense",
                      .norm2 = "layernorm_after",
                      .fc1 = "intermediate.dense",
                      .activation = "",
                      .fc2 = "output.dense",
                      .last_sum = "output"};
  vit.norm = "layernorm";
  vit.classifier = "classifier";
  vit.second_classifier = "distillation_classifier";
  return vit;
}

void ReadVitFields(Config& config, Vit& vit) {
  vit.ReadFields(config);
  vit.blocks.qkv_bias = config.Flag("qkv_bias", true);
  vit.classes = ReadClasses(config);
}

Architecture ReadPlain(Config& config, Vit vit, const Preprocessing& preprocessing) {
  config.Require("pooler_act", {"'tanh'"});
  vit.blocks.epsilon = 1e-12F;
  ReadVitFields(config, vit);
  Architecture architecture = {.design = vit.Clone(), .preprocessing = preprocessing};
  config.Fail(architecture.SetImageSize(config.Size("image_size", 224)));
  return architecture;
}

Architecture ReadVit(Config& config) {
  Preprocessing preprocessing = Cropping(224, 224);
  preprocessing.fit = Preprocessing::Fit::kStretch;
  preprocessing.interpolation = Preprocessing::Interpolation::kBilinear;
  preprocessing.mean = preprocessing.std = kHalf;
  return ReadPlain(config, TransformersVit(), preprocessing);
}

Architecture ReadDeit(Config& config) {
  Vit vit = TransformersVit();
  vit.extra_tokens = 1;
  vit.prefix_positions = 2;
  if (config.FirstText("architectures").ends_with("WithTeacher")) {
    vit.head = Head::kDistilled;
    vit.classifier = "cls_classifier";
  }
  Preprocessing preprocessing = Cropping(256, 224);
  preprocessing.fit = Preprocessing::Fit::kStretchCrop;
  return ReadPlain(config, vit, preprocessing);
}

Architecture ReadDinov2(Config& config) {
  const bool registers = config.Text("model_type") == "dinov2_with_registers";
  Vit vit = TransformersVit();
  Transformer& blocks = vit.blocks;
  vit.names.extra_tokens = "embeddings.register_tokens";
  blocks.names = {.block = "encoder.layer.",
                  .attention = "attention",
                  .qkv = blocks.names.qkv,
                  .attention_out = "output.dense",
                  .activation = "mlp.activation",
                  .gated = {"mlp.weights_in", "mlp.weights_out"},
                  .scales = {"layer_scale1", "layer_scale2"},
                  .scale_weight = "lambda1"};
  blocks.layer_scale = true;
  vit.patch = registers ? 16 : 14;
  vit.extra_tokens = registers ? config.Integer("num_register_tokens", 4, 0) : 0;
  vit.antialias = registers;
  vit.head = Head::kClassAndMean;
  ReadVitFields(config, vit);
  blocks.mlp_width =
      static_cast<int64_t>(static_cast<double>(blocks.width) * config.Real("mlp_ratio", 4));
  if (config.Flag("use_swiglu_ffn", false)) {
    blocks.gated = true;
    blocks.activation = kSilu;
    blocks.mlp_width = 2 * ((blocks.mlp_width * 2 / 3 + 7) / 8 * 8);
  }
  return {.design = vit.Clone(), .preprocessing = Cropping(256, 224)};
}

constexpr ModelType kModelTypes[] = {{"vit", ReadVit},
                                     {"deit", ReadDeit},
                                     {"dinov2", ReadDinov2},
                                     {"dinov2_with_registers", ReadDinov2}};

}  // namespace

extern const Family kVit = {Named, kTorchvision, kModelTypes};

}  // namespace layertap::models
