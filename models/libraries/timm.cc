// timm's config.json: an architecture's name, `model_args` that change it, and `pretrained_cfg`.
#include <algorithm>

#include "layertap/core/errors.h"
#include "layertap/models/libraries/architecture.h"
#include "layertap/models/libraries/config.h"

namespace layertap::models {
namespace {

void ReadPreprocessing(Config& pretrained, Config& arguments, Architecture& architecture) {
  using enum Preprocessing::Interpolation;
  Preprocessing& p = architecture.preprocessing;
  constexpr std::pair<std::string_view, Preprocessing::Interpolation> kFilters[] = {
      {"bilinear", kBilinear}, {"bicubic", kBicubic}, {"nearest", kNearest},
      {"lanczos", kLanczos},   {"box", kBox},         {"hamming", kHamming}};
  const auto* filter = std::ranges::find(kFilters, pretrained.Text("interpolation", "bicubic"),
                                         [](const auto& entry) { return entry.first; });
  if (filter == std::end(kFilters)) return pretrained.Refuse("interpolation");
  p.interpolation = filter->second;
  p.mean = pretrained.Colour("mean", Preprocessing().mean);
  p.std = pretrained.Colour("std", Preprocessing().std);

  architecture.crop_fraction = pretrained.Real("crop_pct", 0.875);
  if (architecture.crop_fraction > 1) return pretrained.Refuse("crop_pct");
  pretrained.Require("crop_mode", {"'center'", "'squash'"});
  p.fit = pretrained.Text("crop_mode") != "squash" ? Preprocessing::Fit::kCrop
          : architecture.crop_fraction < 1         ? Preprocessing::Fit::kStretchCrop
                                                   : Preprocessing::Fit::kStretch;

  const std::vector<int64_t> input = pretrained.Integers("input_size", {3, p.height, p.width});
  if (input.size() != 3 || input[0] != 3) return pretrained.Refuse("input_size");
  const absl::Status sized =
      architecture.SetImageSize(arguments.Size("img_size", {input[1], input[2]}));
  pretrained.Fail(sized);
}

// Each returns whether the pooling is implemented. "" stands for the architecture's own.
template <typename ConvolutionalConfig>
bool ReadPooling(std::string_view pool, ConvolutionalConfig& /*config*/) {
  return pool.empty() || pool == "avg";
}

bool ReadPooling(std::string_view pool, VitConfig& config) {
  if (pool.empty() || pool == "token") return true;
  if (pool != "avg" || config.head == VitConfig::Head::kDistilled) return false;
  config.head = VitConfig::Head::kMeanThenNorm;
  config.names.norm = "fc_norm";
  return true;
}

void ReadStages(Config& arguments, std::string_view depths_key, std::vector<int64_t>& depths) {
  depths = arguments.Integers(depths_key, depths, kMaxConfigDepth);
  if (depths.size() != 4) arguments.Refuse(depths_key);
}

void ReadArguments(Config& arguments, const Preprocessing& /*input*/, ResNetConfig& config) {
  ReadStages(arguments, "layers", config.depths);
  config.widths = arguments.Integers("channels", {64, 128, 256, 512});
  if (config.widths.size() != 4) arguments.Refuse("channels");
  for (int64_t& width : config.widths) width *= config.bottleneck ? 4 : 1;
  config.groups = arguments.Integer("cardinality", config.groups, 1, 1024);
  config.group_width = arguments.Integer("base_width", config.group_width, 1, 1024);
  arguments.Require("output_stride", {"32"});
  arguments.Require("act_layer", {"'relu'"});
}

void ReadArguments(Config& arguments, const Preprocessing& input, VitConfig& config) {
  const bool distilled = config.head == VitConfig::Head::kDistilled;
  config.width = arguments.Integer("embed_dim", config.width);
  config.depth = arguments.Integer("depth", config.depth, 1, kMaxConfigDepth);
  config.heads = arguments.Integer("num_heads", config.heads);
  // timm's ratio for SwiGLU lies just above 16 / 3.
  const double own = config.activation == VitConfig::Activation::kSwiGlu ? 2.66667 * 2 : 4;
  config.mlp_width =
      static_cast<int64_t>(static_cast<double>(config.width) * arguments.Real("mlp_ratio", own));
  config.qkv_bias = arguments.Flag("qkv_bias", true);
  if (const Json* scale = arguments.Find("init_values")) config.layer_scale = scale->real != 0;
  config.patch = arguments.Size("patch_size", config.patch);
  config.position_grid = {input.height / config.patch.height, input.width / config.patch.width};
  if (!distilled) config.extra_tokens = arguments.Integer("reg_tokens", config.extra_tokens, 0);
  const bool patches_only = arguments.Flag("no_embed_class", config.prefix_positions == 0);
  config.prefix_positions = patches_only ? 0 : 1 + config.extra_tokens;

  arguments.Require("fc_norm", {config.head == VitConfig::Head::kMeanThenNorm ? "true" : "false"});
  arguments.Require("class_token", {"true"});
  arguments.Require("qk_norm", {"false"});
  arguments.Require("pre_norm", {"false"});
  arguments.Require("dynamic_img_pad", {"false"});
}

void ReadArguments(Config& arguments, const Preprocessing& /*input*/, ConvNextConfig& config) {
  ReadStages(arguments, "depths", config.depths);
  config.widths = arguments.Integers("dims", config.widths);
  if (config.widths.size() != 4) arguments.Refuse("dims");
  config.conv_mlp = arguments.Flag("conv_mlp", config.conv_mlp);
  config.epsilon = static_cast<float>(arguments.Real("norm_eps", config.epsilon));
  config.head_width = arguments.Integer("head_hidden_size", config.head_width, 0);
  arguments.Require("output_stride", {"32"});
  arguments.Require("act_layer", {"'gelu'"});
}

}  // namespace

absl::StatusOr<Architecture> TimmArchitecture(const Json& json) {
  Config config(json);
  LAYERTAP_ASSIGN_OR_RETURN(Architecture architecture,
                            TimmArchitecture(config.Text("architecture")));
  Config arguments = config.Child("model_args");
  // Early files hold the preprocessing at their top.
  Config pretrained =
      config.Find("pretrained_cfg") != nullptr ? config.Child("pretrained_cfg") : config;
  ReadPreprocessing(pretrained, arguments, architecture);

  // timm records the pooling of the model that it saved beside the arguments.
  Config& pooling = arguments.Find("global_pool") != nullptr ? arguments : config;
  const std::string_view pool = pooling.Text("global_pool");
  std::visit(
      [&](auto& family) {
        if (!ReadPooling(pool, family)) pooling.Refuse("global_pool");
        ReadArguments(arguments, architecture.preprocessing, family);
        family.classes = arguments.Integer("num_classes", config.Integer("num_classes", 0, 0), 0);
      },
      architecture.family);
  arguments.Require("in_chans", {"3"});
  arguments.RefuseUnread({"drop_rate", "drop_path_rate", "drop_block_rate", "pos_drop_rate",
                          "patch_drop_rate", "proj_drop_rate", "attn_drop_rate", "weight_init",
                          "fix_init", "zero_init_last", "head_init_scale", "dynamic_img_size"});
  LAYERTAP_RETURN_IF_ERROR(config.status());
  return architecture;
}

absl::StatusOr<Architecture> TimmPreprocessing(const Json& json) {
  Config config(json);
  Config arguments = config.Child("model_args");
  Config pretrained =
      config.Find("pretrained_cfg") != nullptr ? config.Child("pretrained_cfg") : config;
  if (pretrained.Find("mean") == nullptr || pretrained.Find("input_size") == nullptr) {
    return InvalidArgument("its config.json does not record its preprocessing");
  }
  Architecture architecture;
  ReadPreprocessing(pretrained, arguments, architecture);
  LAYERTAP_RETURN_IF_ERROR(config.status());
  return architecture;
}

}  // namespace layertap::models
