// The vision transformer, which also is DeiT, DINOv2, and timm's image towers of CLIP and SigLIP.
#include <algorithm>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "layertap/core/errors.h"
#include "layertap/models/families/image_transformer.h"

namespace layertap::models {
namespace {

// How the last block's tokens become the embedding and the logits.
enum class Head {
  kClassToken,    // The class token.
  kPatches,       // The patches, under `pool`.
  kAttention,     // The patches, under AttentionPool.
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

  // What timm's name implies for the options `mlp_ratio`, `act_layer` and `fc_norm`.
  double mlp_ratio = 4;
  Activation named_activation = nullptr;
  std::optional<bool> named_fc_norm;
};

// The graph

void Vit::Define(const Architecture& architecture, GraphBuilder& builder) const {
  const Scope root = builder.root();
  const auto patches = [&](const Value& tokens) { return pool(Patches(tokens), {.axes = {1}}); };
  const auto pooled = [&](const Value& tokens) {
    if (head == Head::kAttention) {
      return AttentionPool(blocks, Library::kTimm, root / "attn_pool", Patches(tokens));
    }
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

// OpenAI's and OpenCLIP's image towers. Their projection is transposed, and so is left out.
constexpr Rename kOpenClip[] = {{"^patch_embed.proj.", "^conv1."},
                                {"^cls_token", "^class_embedding"},
                                {"^pos_embed", "^positional_embedding"},
                                {"^blocks.", "^transformer.resblocks."},
                                {"^norm_pre.", "^ln_pre."},
                                {"^norm.", "^ln_post."},
                                {".norm1.", ".ln_1."},
                                {".norm2.", ".ln_2."},
                                {".attn.qkv.", ".attn.in_proj_"},
                                {".attn.proj.", ".attn.out_proj."},
                                {".mlp.fc1.", ".mlp.c_fc."},
                                {".mlp.fc2.", ".mlp.c_proj."}};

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
  if (!names.pre_norm.empty()) layout.spellings.emplace_back(kOpenClip);
  if (norm_after_pool) layout.foreign.emplace_back("norm.");
  if (!class_token) layout.foreign.emplace_back("cls_token");
  return layout;
}

// Some configs name an architecture of another size than their weights have, and leave the rest to
// the caller. That size is not taken from the weights, since a wrong number of heads would pass.
absl::Status CheckWidth(const Evidence& evidence, const Vit& vit) {
  const int64_t width = evidence.SizeOf("patch_embed.proj.weight", 4, 0);
  if (width == 0 || width == vit.blocks.width) return absl::OkStatus();
  int64_t depth = 0;
  while (evidence.Has(absl::StrCat("blocks.", depth, ".norm1.weight"))) ++depth;
  return InvalidArgument("the checkpoint is of another architecture: it is ", width, " wide, and ",
                         evidence.architecture.name, " ", vit.blocks.width,
                         ". If it was built from that name with other sizes, give "
                         "options.model_args embed_dim=",
                         width, ", depth=", depth, " and num_heads, which weights cannot show");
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
    const bool placed = vit.prefix_positions == vit.Prefix();
    vit.extra_tokens = registers;
    if (placed) vit.prefix_positions = vit.Prefix();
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
  if (timm) LAYERTAP_RETURN_IF_ERROR(CheckWidth(evidence, *this));
  blocks.AdaptMlp(evidence);
  if (timm) AdaptTimmOptions(evidence, *this);
  pooler_width = evidence.SizeOf("pooler.dense.weight", 2, 0);
  const StoredTensor* registers = evidence.network.Find(names.extra_tokens);
  // DINOv2's own files have a position for the class token, and none for the registers.
  if (registers != nullptr && registers->name.ends_with("register_tokens"))
    return AdaptPositions(evidence, {1});
  if (!timm || !evidence.IsOpen({"no_embed_class"}))
    return AdaptPositions(evidence, {prefix_positions});
  return AdaptPositions(evidence, {prefix_positions, 0, Prefix()});
}

// timm and torchvision

// Weights from SWAG stay as large as their crop.
constexpr Releases Swag(std::string_view names, int size) {
  return {.names = names,
          .size = size,
          .interpolation = Preprocessing::Interpolation::kBicubic,
          .resize = size};
}

constexpr Releases kTorchvisionVits[] = {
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

struct Size {
  std::string_view name;
  int width;
  int depth;
  int heads;
  double mlp_ratio = 4;
};

// torchvision's names have only the first letter of the size.
Size SizeOf(std::string_view name) {
  constexpr Size kSizes[] = {{"tiny", 192, 12, 3},       {"xsmall", 256, 10, 4},
                             {"small", 384, 12, 6},      {"medium", 512, 12, 8},
                             {"base", 768, 12, 12},      {"betwixt", 640, 12, 10},
                             {"large", 1024, 24, 16},    {"so400m", 1152, 27, 16, 3.7362},
                             {"huge", 1280, 32, 16},     {"giant", 1408, 40, 16, 48.0 / 11},
                             {"giantopt", 1536, 40, 16}, {"gigantic", 1664, 48, 16, 64.0 / 13}};
  if (absl::StrContains(name, "_plus_")) return {"", 896, 12, 14};
  if (name.starts_with("vit_giant") && name.ends_with("dinov2")) return {"", 1536, 40, 24};
  return *std::ranges::find_if(
      kSizes, [&](const Size& size) { return size.name.starts_with(SizeWord(name)); });
}

void SetWidth(Vit& vit, int64_t width) {
  vit.blocks.width = width;
  vit.blocks.mlp_width = static_cast<int64_t>(static_cast<double>(width) * vit.mlp_ratio);
}

void UsePreNorm(Vit& vit, bool pre_norm) {
  vit.names.pre_norm = pre_norm ? "norm_pre" : "";
  vit.patch_bias = !pre_norm;
}

void MakeTower(std::string_view name, Vit& vit) {
  if (absl::StrContains(name, "_clip_")) {
    UsePreNorm(vit, true);
    vit.blocks.epsilon = 1e-5F;
    if (absl::StrContains(name, "quickgelu")) vit.named_activation = kQuickGelu;
  } else if (absl::StrContains(name, "_siglip_")) {
    vit.class_token = false;
    vit.prefix_positions = 0;
    vit.head = absl::StrContains(name, "_gap_") ? Head::kPatches : Head::kAttention;
    if (vit.head == Head::kPatches) vit.named_fc_norm = false;
    // timm has the tanh form only in the sizes that came with SigLIP 2.
    if (absl::StrContains(name, "patch32") || absl::StrContains(name, "so400m_patch16") ||
        SizeWord(name) == "giantopt" || (SizeWord(name) == "large" && name.ends_with("512"))) {
      vit.named_activation = kGeluTanh;
    }
  }
  if (vit.named_activation != nullptr) vit.blocks.activation = vit.named_activation;
}

// timm's (vit|deit|deit3)_SIZE[_distilled]_patchN[_reg4][_clip...|_siglip...]_(SIDE|dinov2), and
// torchvision's vit_S_N.
std::shared_ptr<Design> VitNamed(const Architecture& architecture) {
  const std::string_view name = architecture.name;
  if (!name.starts_with("vit_") && !name.starts_with("deit")) return nullptr;
  if (absl::StrContains(name, "dinov3")) return nullptr;
  const Size size = SizeOf(name);
  const bool timm = architecture.library == Library::kTimm;
  auto vit = std::make_shared<Vit>();
  vit->blocks = {.depth = size.depth,
                 .heads = size.heads,
                 .layer_scale = name.starts_with("deit3") || name.ends_with("dinov2")};
  vit->mlp_ratio = size.mlp_ratio;
  SetWidth(*vit, size.width);
  vit->patch = timm ? NumberAfter(name, "patch") : NumberAfter(name.substr(4), "_");
  vit->position_grid = vit->GridAt(architecture.preprocessing.height);
  vit->antialias = timm;
  vit->align_corners = !timm;
  if (!timm) UseTorchvisionNames(*vit);
  MakeTower(name, *vit);
  if (SizeWord(name) == "giant" && name.ends_with("dinov2")) {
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
                                           {"map", MeanPool},
                                           {"avg", MeanPool},
                                           {"max", MaxPool},
                                           {"avgmax", HalfOfEachPool}});
  const std::string_view pool = arguments.Text("global_pool");
  const bool of_patches = !pool.empty() && pool != "token";
  const bool distilled = vit.head == Head::kDistilled;
  if (!distilled && !pool.empty()) {
    vit.head = pool == "map" ? Head::kAttention : of_patches ? Head::kPatches : Head::kClassToken;
  }
  vit.norm_after_pool =
      arguments.Flag("fc_norm", vit.named_fc_norm.value_or(of_patches && pool != "map"));
  if (distilled && (of_patches || vit.norm_after_pool)) {
    arguments.Refuse(of_patches ? "global_pool" : "fc_norm");
  }
  if (vit.class_token || vit.head == Head::kPatches || vit.head == Head::kAttention) return;
  if (distilled || pool == "token") arguments.Invalid("class_token", "true for this pooling");
  vit.head = Head::kPatches;
}

void Vit::ReadTimmArguments(Config& arguments, const Architecture& architecture) {
  blocks.depth = arguments.Integer("depth", blocks.depth, 1, kMaxConfigDepth);
  blocks.heads = arguments.Integer("num_heads", blocks.heads);
  // timm's ratio for SwiGLU lies just above 16 / 3.
  mlp_ratio = arguments.Real("mlp_ratio", blocks.gated ? 2.66667 * 2 : mlp_ratio);
  SetWidth(*this, arguments.Integer("embed_dim", blocks.width));
  blocks.gated =
      arguments.Choice("mlp_layer", blocks.gated, {{"Mlp", false}, {"SwiGLUPacked", true}});
  const Activation usual = blocks.gated ? kSilu : kGelu;
  blocks.activation = ReadActivation(arguments, "act_layer",
                                     named_activation != nullptr ? named_activation : usual);
  blocks.qkv_bias = arguments.Flag("qkv_bias", true);
  if (arguments.Has("init_values")) {
    blocks.layer_scale =
        arguments.Shown("init_values") != "0" && arguments.Shown("init_values") != "false";
  }
  if (arguments.IsNull("init_values")) blocks.layer_scale = false;
  UsePreNorm(*this, arguments.Flag("pre_norm", !names.pre_norm.empty()));

  patch = arguments.Size("patch_size", patch);
  position_grid = GridAt({architecture.preprocessing.height, architecture.preprocessing.width});
  const bool patches_only = arguments.Flag("no_embed_class", prefix_positions < Prefix());
  class_token = arguments.Flag("class_token", class_token);
  if (head != Head::kDistilled) {
    extra_tokens = arguments.Integer("reg_tokens", extra_tokens, 0);
  }
  prefix_positions = patches_only ? 0 : Prefix();
  ReadHead(arguments, *this);

  for (const std::string_view key : {"final_norm", "proj_bias"}) {
    arguments.Require(key, {"true"});
  }
  for (const std::string_view key :
       {"qk_norm", "scale_attn_norm", "scale_mlp_norm", "pool_include_prefix", "dynamic_img_pad"}) {
    arguments.Require(key, {"false"});
  }
  arguments.Require("pos_embed", {"'learn'"});
  arguments.Require("norm_layer", {"'layernorm'"});
  // That name replaces CLIP's norm, with its own epsilon.
  if (arguments.Has("norm_layer")) blocks.epsilon = 1e-6F;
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
  Preprocessing preprocessing = Stretching(Preprocessing::Interpolation::kBilinear);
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

constexpr ModelType kVitTypes[] = {{"vit", ReadVit},
                                   {"deit", ReadDeit},
                                   {"dinov2", ReadDinov2},
                                   {"dinov2_with_registers", ReadDinov2}};

}  // namespace

extern const Family kVit = {VitNamed, kTorchvisionVits, kVitTypes};

}  // namespace layertap::models
