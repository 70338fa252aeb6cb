// timm's `model_args`: the keyword arguments of its models.
#include "layertap/core/errors.h"
#include "layertap/models/libraries/architecture.h"
#include "layertap/models/libraries/config.h"

namespace layertap::models {
namespace {

Activation ReadActivation(Config& arguments, Activation own) {
  using enum Activation;
  return arguments.Choice("act_layer", own,
                          {{"relu", kRelu},
                           {"relu6", kRelu6},
                           {"leaky_relu", kLeakyRelu},
                           {"elu", kElu},
                           {"gelu", kGelu},
                           {"gelu_tanh", kGeluTanh},
                           {"quick_gelu", kQuickGelu},
                           {"silu", kSilu},
                           {"swish", kSilu},
                           {"hard_swish", kHardSwish},
                           {"hardswish", kHardSwish},
                           {"mish", kMish}});
}

// With "", timm does not pool. @embedding then is what the usual pooling gives.
GlobalPool ReadMapPool(Config& arguments) {
  using enum GlobalPool;
  return arguments.Choice("global_pool", kMean,
                          {{"", kMean},
                           {"avg", kMean},
                           {"fast", kMean},
                           {"max", kMax},
                           {"avgmax", kHalfOfEach},
                           {"catavgmax", kBoth}});
}

int64_t ReadOutputStride(Config& arguments) {
  arguments.Require("output_stride", {"8", "16", "32"});
  return arguments.Integer("output_stride", 32);
}

std::vector<int64_t> ReadStages(Config& arguments, std::string_view key,
                                const std::vector<int64_t>& own, int64_t most = kMaxConfigSize) {
  std::vector<int64_t> numbers = arguments.Integers(key, own, most);
  if (numbers.size() != 4) arguments.Refuse(key);
  return numbers;
}

void ReadStem(Config& arguments, ResNetConfig& config) {
  std::vector<int64_t>& widths = config.stem_widths;
  const bool own_deep = widths.size() == 3;
  const std::string_view type = arguments.Text(
      "stem_type", !own_deep ? "" : (widths[0] == widths[1] ? "deep" : "deep_tiered"));
  arguments.Require("stem_type", {"''", "'deep'", "'deep_tiered'"});
  const int64_t width = arguments.Integer("stem_width", own_deep ? widths[1] : 64, 4);
  widths = {64};
  if (!type.empty()) widths = {type == "deep" ? width : width / 4 * 3, width, 2 * width};
}

void Read(Config& arguments, const Architecture& architecture, ResNetConfig& config) {
  config.depths = ReadStages(arguments, "layers", config.depths, kMaxConfigDepth);
  config.widths = ReadStages(arguments, "channels", {64, 128, 256, 512});
  for (int64_t& width : config.widths) width *= config.bottleneck ? 4 : 1;
  config.groups = arguments.Integer("cardinality", config.groups, 1, 1024);
  config.group_width = arguments.Integer("base_width", config.group_width, 1, 1024);
  ReadStem(arguments, config);
  config.pooled_shortcut = arguments.Flag("avg_down", config.pooled_shortcut);
  config.activation = config.inner_activation = ReadActivation(arguments, config.activation);
  config.pool = ReadMapPool(arguments);
  config.output_stride = ReadOutputStride(arguments);
  if (architecture.library == Library::kTorchvision) {
    // torchvision's own way to say the same.
    constexpr std::string_view kKey = "replace_stride_with_dilation";
    arguments.Require(kKey,
                      {"[false, false, false]", "[false, false, true]", "[false, true, true]"});
    if (const Json* stages = arguments.Find(kKey); stages != nullptr && arguments.status().ok()) {
      config.output_stride = 32 >> (stages->items[1].integer + stages->items[2].integer);
    }
  }
  arguments.Require("norm_layer", {"'batchnorm'", "'batchnorm2d'"});
  arguments.Require("aa_layer", {});
  arguments.Require("block_args", {"{}"});
  arguments.Require("replace_stem_pool", {"false"});
  arguments.Require("block_reduce_first", {"1"});
  arguments.Require("down_kernel_size", {"1"});
}

void ReadHead(Config& arguments, VitConfig& config) {
  using enum GlobalPool;
  config.pool = arguments.Choice(
      "global_pool", kMean,
      {{"", kMean}, {"token", kMean}, {"avg", kMean}, {"max", kMax}, {"avgmax", kHalfOfEach}});
  const std::string_view pool = arguments.Text("global_pool");
  const bool of_patches = !pool.empty() && pool != "token";
  config.norm_after_pool = arguments.Flag("fc_norm", of_patches);
  if (config.head != VitConfig::Head::kDistilled) {
    if (of_patches) config.head = VitConfig::Head::kPatches;
  } else if (of_patches || config.norm_after_pool) {
    arguments.Refuse(of_patches ? "global_pool" : "fc_norm");
  }
}

void Read(Config& arguments, const Architecture& architecture, VitConfig& config) {
  config.width = arguments.Integer("embed_dim", config.width);
  config.depth = arguments.Integer("depth", config.depth, 1, kMaxConfigDepth);
  config.heads = arguments.Integer("num_heads", config.heads);
  // timm's ratio for SwiGLU lies just above 16 / 3.
  const double ratio = arguments.Real("mlp_ratio", config.gated ? 2.66667 * 2 : 4);
  config.mlp_width = static_cast<int64_t>(static_cast<double>(config.width) * ratio);
  config.gated =
      arguments.Choice("mlp_layer", config.gated, {{"Mlp", false}, {"SwiGLUPacked", true}});
  config.activation =
      ReadActivation(arguments, config.gated ? Activation::kSilu : Activation::kGelu);
  config.qkv_bias = arguments.Flag("qkv_bias", true);
  if (const Json* scale = arguments.Find("init_values")) config.layer_scale = scale->real != 0;
  if (arguments.IsNull("init_values")) config.layer_scale = false;
  if (arguments.Flag("pre_norm", false)) {
    config.names.pre_norm = "norm_pre";
    config.patch_bias = false;
  }

  config.patch = arguments.Size("patch_size", config.patch);
  const Preprocessing& input = architecture.preprocessing;
  config.position_grid = {input.height / config.patch.height, input.width / config.patch.width};
  if (config.head != VitConfig::Head::kDistilled) {
    config.extra_tokens = arguments.Integer("reg_tokens", config.extra_tokens, 0);
  }
  const bool patches_only = arguments.Flag("no_embed_class", config.prefix_positions == 0);
  config.prefix_positions = patches_only ? 0 : 1 + config.extra_tokens;
  ReadHead(arguments, config);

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

void Read(Config& arguments, const Architecture& /*architecture*/, ConvNextConfig& config) {
  using enum ConvNextConfig::Stem;
  config.depths = ReadStages(arguments, "depths", config.depths, kMaxConfigDepth);
  config.widths = ReadStages(arguments, "dims", config.widths);
  config.stem =
      arguments.Choice("stem_type", config.stem,
                       {{"patch", kPatches}, {"overlap", kOverlap}, {"overlap_tiered", kTiered}});
  config.conv_mlp = arguments.Flag("conv_mlp", config.conv_mlp);
  config.response_norm = arguments.Flag("use_grn", config.response_norm);
  if (arguments.Find("ls_init_value") != nullptr) config.layer_scale = true;
  if (arguments.IsNull("ls_init_value")) config.layer_scale = false;
  config.epsilon = static_cast<float>(arguments.Real("norm_eps", config.epsilon));
  config.activation = ReadActivation(arguments, config.activation);
  config.output_stride = ReadOutputStride(arguments);
  config.norm_before_pool = arguments.Flag("head_norm_first", config.norm_before_pool);
  config.head_width = arguments.Integer("head_hidden_size", config.head_width, 0);
  config.pool = ReadMapPool(arguments);
  arguments.Require("patch_size", {"4"});
  arguments.Require("kernel_sizes", {"7"});
  arguments.Require("conv_bias", {"true"});
  arguments.Require("norm_layer", {"'layernorm'", "'layernorm2d'"});
}

}  // namespace

absl::Status ApplyTimmArguments(const Json& arguments, Architecture& architecture) {
  Config config(arguments);
  architecture.channels = config.Integer("in_chans", architecture.channels);
  if (config.Find("img_size") != nullptr) {
    config.Fail(architecture.SetImageSize(config.Size("img_size", 224)));
  }
  std::visit(
      [&](auto& family) {
        Read(config, architecture, family);
        family.classes = config.Integer("num_classes", family.classes, 0);
      },
      architecture.family);
  config.RefuseUnread({"drop_rate", "drop_path_rate", "drop_block_rate", "pos_drop_rate",
                       "patch_drop_rate", "proj_drop_rate", "attn_drop_rate", "weight_init",
                       "fix_init", "zero_init_last", "head_init_scale", "dynamic_img_size"});
  return config.status();
}

}  // namespace layertap::models
