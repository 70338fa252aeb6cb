// transformers' config.json. Nodes are named after the keys in its files, which are more stable
// than its modules. Like transformers, this ignores options that a model does not have.
#include <algorithm>

#include "absl/strings/strip.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/models/libraries/architecture.h"
#include "layertap/models/libraries/config.h"

namespace layertap::models {
namespace {

using Head = VitConfig::Head;
using Fit = Preprocessing::Fit;

constexpr ResNetNames kResNetNames = {
    .stem = {"embedder.embedder.convolution", "embedder.embedder.normalization",
             "embedder.embedder.activation"},
    .stem_pool = "embedder.pooler",
    .whole_stem = "embedder",
    .stage = "encoder.stages.",
    .first_stage = 0,
    .blocks = "layers",
    .layers = {{{"layer.0.convolution", "layer.0.normalization", "layer.0.activation"},
                {"layer.1.convolution", "layer.1.normalization", "layer.1.activation"},
                {"layer.2.convolution", "layer.2.normalization"}}},
    .block_activation = "activation",
    .shortcut = {"shortcut.convolution", "shortcut.normalization"},
    .pool = "pooler",
    .head = "classifier.1"};

constexpr VitNames kVitNames = {.patch_conv = "embeddings.patch_embeddings.projection",
                                .patches = "embeddings.patch_embeddings",
                                .class_token = "embeddings.cls_token",
                                .extra_tokens = "embeddings.distillation_token",
                                .positions = "embeddings.position_embeddings",
                                .tokens = "embeddings",
                                .block = "encoder.layer.",
                                .norm1 = "layernorm_before",
                                .attention = "attention",
                                .qkv = {"attention.query", "attention.key", "attention.value"},
                                .attention_out = "output.dense",
                                .norm2 = "layernorm_after",
                                .fc1 = "intermediate.dense",
                                .activation = "",
                                .fc2 = "output.dense",
                                .last_sum = "output",
                                .norm = "layernorm",
                                .head = "classifier",
                                .second_head = "distillation_classifier"};

constexpr VitNames kClipNames = {.patch_conv = "embeddings.patch_embedding",
                                 .patches = "",
                                 .class_token = "embeddings.class_embedding",
                                 .positions = "embeddings.position_embedding.weight",
                                 .squeezed = true,
                                 .tokens = "embeddings",
                                 .pre_norm = "pre_layrnorm",  // Spelled so in the files.
                                 .block = "encoder.layers.",
                                 .norm1 = "layer_norm1",
                                 .attention = "self_attn",
                                 .qkv = {"q_proj", "k_proj", "v_proj"},
                                 .attention_out = "out_proj",
                                 .norm2 = "layer_norm2",
                                 .activation = "mlp.activation_fn",
                                 .norm = "post_layernorm",
                                 .head = "visual_projection"};

// The class that saved the model: "ViTForImageClassification".
std::string_view SavedClass(Config& config) {
  const Json* classes = config.Find("architectures");
  return classes == nullptr || classes->items.empty() ? std::string_view() : classes->items[0].text;
}

int64_t Classes(Config& config) {
  if (SavedClass(config).find("ForImageClassification") == std::string_view::npos) return 0;
  const Json* labels = config.Find("id2label");
  return labels != nullptr ? std::ssize(labels->items) : config.Integer("num_labels", 2, 0);
}

// Resizes the short side with the bicubic filter, and crops the centre.
Preprocessing Cropping(int resize, int crop) {
  return {.height = crop,
          .width = crop,
          .resize_height = resize,
          .resize_width = resize,
          .interpolation = Preprocessing::Interpolation::kBicubic,
          .crop_rounding = Preprocessing::CropRounding::kFloor,
          .scaling = Preprocessing::Scaling::kMultiplyF64};
}

Activation ReadActivation(Config& config, Activation fallback) {
  using enum Activation;
  return config.Choice("hidden_act", fallback,
                       {{"relu", kRelu},
                        {"relu6", kRelu6},
                        {"leaky_relu", kLeakyRelu},
                        {"gelu", kGelu},
                        {"gelu_python", kGelu},
                        {"gelu_new", kGeluTanh},
                        {"gelu_fast", kGeluTanh},
                        {"gelu_pytorch_tanh", kGeluTanh},
                        {"quick_gelu", kQuickGelu},
                        {"silu", kSilu},
                        {"swish", kSilu},
                        {"hardswish", kHardSwish},
                        {"mish", kMish}});
}

Architecture ResNet(Config& config) {
  config.Require("layer_type", {"'basic'", "'bottleneck'"});
  ResNetConfig resnet = {.names = kResNetNames};
  resnet.depths = config.Integers("depths", resnet.depths, kMaxConfigDepth);
  resnet.widths = config.Integers("hidden_sizes", resnet.widths);
  if (resnet.widths.size() != resnet.depths.size())
    config.Invalid("hidden_sizes", "as long as depths");
  resnet.bottleneck = config.Text("layer_type") != "basic";
  resnet.stem_widths = {config.Integer("embedding_size", 64)};
  resnet.stride_in_first_stage = config.Flag("downsample_in_first_stage", false);
  resnet.stride_first = config.Flag("downsample_in_bottleneck", false);
  // Between the layers of a block, transformers keeps ReLU.
  resnet.activation = ReadActivation(config, Activation::kRelu);
  resnet.classes = Classes(config);
  return {.family = resnet, .preprocessing = Cropping(256, 224)};
}

// Reads what all transformers share. `vit` holds the model type's defaults.
VitConfig ReadTransformer(Config& config, VitConfig vit) {
  vit.width = config.Integer("hidden_size", 768);
  vit.depth = config.Integer("num_hidden_layers", 12, 1, kMaxConfigDepth);
  vit.heads = config.Integer("num_attention_heads", 12);
  vit.mlp_width = config.Integer("intermediate_size", 3072);
  vit.activation = ReadActivation(config, vit.activation);
  vit.epsilon = static_cast<float>(config.Real("layer_norm_eps", vit.epsilon));
  vit.qkv_bias = vit.head == Head::kProjection || config.Flag("qkv_bias", true);
  vit.patch = config.Size("patch_size", vit.patch);
  const Size2d image = config.Size("image_size", 224);
  vit.position_grid = {image.height / vit.patch.height, image.width / vit.patch.width};
  vit.classes = Classes(config);
  config.Require("head_dim", {absl::StrCat(vit.width / vit.heads)});
  config.Require("is_causal", {"false"});
  config.Require("pruned_heads", {"{}"});
  return vit;
}

Architecture Vit(Config& config) {
  config.Require("pooler_act", {"'tanh'"});
  Architecture architecture = {
      .family = ReadTransformer(config, {.names = kVitNames, .epsilon = 1e-12F}),
      .preprocessing = Cropping(224, 224)};
  architecture.preprocessing.fit = Fit::kStretch;
  architecture.preprocessing.interpolation = Preprocessing::Interpolation::kBilinear;
  architecture.preprocessing.mean = architecture.preprocessing.std = kHalf;
  config.Fail(architecture.SetImageSize(config.Size("image_size", 224)));
  return architecture;
}

Architecture Deit(Config& config) {
  Architecture architecture = Vit(config);
  auto& vit = std::get<VitConfig>(architecture.family);
  vit.extra_tokens = 1;
  vit.prefix_positions = 2;
  if (SavedClass(config).ends_with("WithTeacher")) {
    vit.head = Head::kDistilled;
    vit.names.head = "cls_classifier";
  }
  architecture.preprocessing = Cropping(256, 224);
  architecture.preprocessing.fit = Fit::kStretchCrop;
  config.Fail(architecture.SetImageSize(config.Size("image_size", 224)));
  return architecture;
}

Architecture Dinov2(Config& config) {
  const bool registers = config.Text("model_type") == "dinov2_with_registers";
  VitConfig vit = ReadTransformer(
      config, {.names = kVitNames,
               .layer_scale = true,
               .patch = registers ? 16 : 14,
               .extra_tokens = registers ? config.Integer("num_register_tokens", 4, 0) : 0,
               .antialias = registers,
               .head = Head::kClassAndMean});
  VitNames& names = vit.names;
  names.extra_tokens = "embeddings.register_tokens";
  names.norm1 = "norm1";
  names.norm2 = "norm2";
  names.fc1 = "mlp.fc1";
  names.activation = "mlp.activation";
  names.fc2 = "mlp.fc2";
  names.gated = {"mlp.weights_in", "mlp.weights_out"};
  names.scales = {"layer_scale1", "layer_scale2"};
  names.scale_weight = "lambda1";
  names.last_sum = "";
  vit.mlp_width =
      static_cast<int64_t>(static_cast<double>(vit.width) * config.Real("mlp_ratio", 4));
  if (config.Flag("use_swiglu_ffn", false)) {
    vit.gated = true;
    vit.activation = Activation::kSilu;
    vit.mlp_width = 2 * ((vit.mlp_width * 2 / 3 + 7) / 8 * 8);
  }
  return {.family = vit, .preprocessing = Cropping(256, 224)};
}

Architecture Clip(Config& config) {
  VitConfig vit = ReadTransformer(config, {.names = kClipNames,
                                           .activation = Activation::kQuickGelu,
                                           .epsilon = 1e-5F,
                                           .patch = 32,
                                           .patch_bias = false,
                                           .head = Head::kProjection});
  const std::string_view saved = SavedClass(config);
  const bool projected = saved == "CLIPModel" || saved.ends_with("WithProjection");
  vit.classes = projected ? config.Integer("projection_dim", 512) : 0;
  Architecture architecture = {
      .family = vit, .preprocessing = Cropping(224, 224), .key_prefix = "vision_model."};
  architecture.preprocessing.mean = kClipMean;
  architecture.preprocessing.std = kClipStd;
  config.Fail(architecture.SetImageSize(config.Size("image_size", 224)));
  return architecture;
}

// The config of a whole CLIP model as one object: its image tower's, with the fields of its top
// that bear on the tower.
Json ImageTowerOf(const Json& json) {
  Config config(json);
  // In old files, vision_config_dict overrides vision_config.
  const Json* own = config.Find("vision_config_dict");
  if (own == nullptr) own = config.Find("vision_config");
  Json tower = own != nullptr ? *own : Json{.kind = Json::Kind::kObject};
  for (const std::string_view key : {"architectures", "projection_dim"}) {
    const Json* value = config.Find(key);
    tower.items.push_back(value != nullptr ? *value : Json{.key = std::string(key)});
  }
  return tower;
}

// These make a model that only looks like the one built here.
void RefuseOtherModels(Config& config) {
  config.Require("auto_map", {});
  config.Require("quantization_config", {});
  config.Require("configuration_files", {"[]"});
  config.Require("per_layer_config", {"{}"});
}

}  // namespace

absl::StatusOr<Architecture> TransformersArchitecture(const Json& json, const Json& arguments) {
  constexpr std::pair<std::string_view, Architecture (*)(Config&)> kTypes[] = {
      {"resnet", ResNet},
      {"vit", Vit},
      {"deit", Deit},
      {"dinov2", Dinov2},
      {"dinov2_with_registers", Dinov2},
      {"clip", Clip},
      {"clip_vision_model", Clip}};
  Config top(json);
  const std::string_view type = top.Text("model_type");
  const auto* found =
      std::ranges::find(kTypes, type, [](const auto& entry) { return entry.first; });
  if (found == std::end(kTypes)) {
    std::vector<std::string> known;
    for (const auto& entry : kTypes) known.emplace_back(entry.first);
    return UnknownArchitecture("transformers", type, known);
  }
  RefuseOtherModels(top);
  if (type == "clip") {
    top.Require("is_causal", {"false"});
    top.Child("vision_config");
    top.Child("vision_config_dict");
  }
  LAYERTAP_RETURN_IF_ERROR(top.status());

  Json own = arguments;
  for (Json& option : own.items) {
    option.key = std::string(absl::StripPrefix(option.key, "vision_config."));
  }
  const Json fields = type == "clip" ? ImageTowerOf(json) : json;
  const Json merged = Overridden(fields, own);
  Config config(merged);
  RefuseOtherModels(config);
  Architecture architecture = found->second(config);
  architecture.channels = config.Integer("num_channels", 3);
  LAYERTAP_RETURN_IF_ERROR(config.status());
  architecture.name = type;
  architecture.library = Library::kTransformers;
  if (architecture.key_prefix.empty()) architecture.key_prefix = absl::StrCat(type, ".");

  // A misspelt option must not pass for one that was followed.
  const std::vector<std::string> read = config.read();
  for (const Json& option : own.items) {
    architecture.stated.insert(option.key);
    if (option.key == "model_type" || std::ranges::find(read, option.key) == read.end()) {
      return InvalidArgument("--model-arg ", Quote(option.key), " is no field that changes a ",
                             type, " model", SuggestNames(option.key, read));
    }
  }
  return architecture;
}

}  // namespace layertap::models
