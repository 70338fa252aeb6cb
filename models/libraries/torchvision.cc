// torchvision's architectures. Its checkpoints carry no config, so the name says everything.
#include <algorithm>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/models/libraries/architecture.h"

namespace layertap::models {
namespace {

struct Release {
  std::string_view name;
  std::string_view weights;
  int resize;
  int crop = 224;
};

constexpr std::string_view kV1 = "IMAGENET1K_V1";
constexpr std::string_view kV2 = "IMAGENET1K_V2";
constexpr std::string_view kSwag = "IMAGENET1K_SWAG_E2E_V1";
constexpr std::string_view kSwagLinear = "IMAGENET1K_SWAG_LINEAR_V1";

// An architecture's first row is its DEFAULT.
constexpr Release kReleases[] = {
    {"resnet18", kV1, 256},         {"resnet34", kV1, 256},         {"resnet50", kV2, 232},
    {"resnet50", kV1, 256},         {"resnet101", kV2, 232},        {"resnet101", kV1, 256},
    {"resnet152", kV2, 232},        {"resnet152", kV1, 256},        {"resnext50_32x4d", kV2, 232},
    {"resnext50_32x4d", kV1, 256},  {"resnext101_32x8d", kV2, 232}, {"resnext101_32x8d", kV1, 256},
    {"resnext101_64x4d", kV1, 232}, {"wide_resnet50_2", kV2, 232},  {"wide_resnet50_2", kV1, 256},
    {"wide_resnet101_2", kV2, 232}, {"wide_resnet101_2", kV1, 256}, {"vit_b_16", kV1, 256},
    {"vit_b_16", kSwag, 384, 384},  {"vit_b_16", kSwagLinear, 224}, {"vit_b_32", kV1, 256},
    {"vit_l_16", kV1, 242},         {"vit_l_16", kSwag, 512, 512},  {"vit_l_16", kSwagLinear, 224},
    {"vit_l_32", kV1, 256},         {"vit_h_14", kSwag, 518, 518},  {"vit_h_14", kSwagLinear, 224},
};

constexpr VitNames kVitNames = {.patch_conv = "conv_proj",
                                .patches = "",
                                .class_token = "class_token",
                                .positions = "encoder.pos_embedding",
                                .tokens = "encoder.dropout",
                                .block = "encoder.layers.encoder_layer_",
                                .norm1 = "ln_1",
                                .attention = "self_attention",
                                .qkv = {"in_proj"},
                                .qkv_separator = "_",
                                .attention_out = "out_proj",
                                .norm2 = "ln_2",
                                .fc1 = "mlp.0",
                                .activation = "mlp.1",
                                .fc2 = "mlp.3",
                                .norm = "encoder.ln",
                                .head = "heads.head"};

// The same layers in timm, whose table has their sizes.
std::string TimmName(std::string_view name) {
  if (!name.starts_with("vit_")) return std::string(name);
  const std::string_view size = name[4] == 'b' ? "base" : name[4] == 'l' ? "large" : "huge";
  return absl::StrCat("vit_", size, "_patch", name.substr(6), "_224");
}

absl::StatusOr<Architecture> Make(const Release& release) {
  LAYERTAP_ASSIGN_OR_RETURN(const Architecture twin, TimmArchitecture(TimmName(release.name)));
  const bool swag = release.weights == kSwag || release.weights == kSwagLinear;
  Architecture architecture = {
      .name = std::string(release.name),
      .library = Library::kTorchvision,
      .family = twin.family,
      .preprocessing = {.height = release.crop,
                        .width = release.crop,
                        .resize_height = release.resize,
                        .resize_width = release.resize,
                        .interpolation = swag ? Preprocessing::Interpolation::kBicubic
                                              : Preprocessing::Interpolation::kBilinear}};
  if (auto* resnet = std::get_if<ResNetConfig>(&architecture.family)) resnet->names = {};
  if (auto* vit = std::get_if<VitConfig>(&architecture.family)) {
    vit->names = kVitNames;
    vit->position_grid = release.crop / vit->patch.height;
    vit->antialias = false;
    vit->align_corners = true;
  }
  return architecture;
}

}  // namespace

absl::StatusOr<Architecture> TorchvisionArchitecture(std::string_view name) {
  const std::string_view base = name.substr(0, name.find('.'));
  std::vector<std::string> architectures;
  std::vector<const Release*> own;
  std::string choices;
  for (const Release& release : kReleases) {
    if (architectures.empty() || architectures.back() != release.name) {
      architectures.emplace_back(release.name);
    }
    if (release.name != base) continue;
    if (name == absl::StrCat(base, ".", release.weights)) return Make(release);
    absl::StrAppend(&choices, own.empty() ? "" : ", ", base, ".", release.weights);
    own.push_back(&release);
  }
  if (own.empty()) return UnknownArchitecture("torchvision", base, architectures);
  if (name != base) {
    return InvalidArgument("torchvision has no weights ", Quote(name), ": it has ", choices);
  }
  LAYERTAP_ASSIGN_OR_RETURN(Architecture architecture, Make(*own[0]));
  architecture.assumed_release = absl::StrCat(base, ".", own[0]->weights);
  return architecture;
}

}  // namespace layertap::models
