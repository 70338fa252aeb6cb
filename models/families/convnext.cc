// ConvNeXt and ConvNeXt V2 of timm, and DINOv3's ConvNeXt of transformers.
#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "layertap/models/families/common.h"

namespace layertap::models {
namespace {

enum class StemKind {
  kPatches,  // One 4×4 convolution.
  kOverlap,  // Two 3×3 ones.
  kTiered,   // Two 3×3 ones, of which the first is half as wide.
};

// A library's module paths. The defaults are timm's, and "" means that it has no module.
struct ConvNextNames {
  std::string_view stem = "stem";
  // Within a stage.
  std::string_view downsample = "downsample";
  std::string_view blocks = "blocks";
  // Within a block.
  std::string_view depthwise = "conv_dw";
  std::string_view norm = "norm";
  std::string_view mlp = "mlp";
  // Within `mlp`.
  std::string_view fc1 = "fc1";
  std::string_view activation = "act";
  std::string_view fc2 = "fc2";
};

struct ConvNext final : Design {
  std::shared_ptr<Design> Clone() const override { return std::make_shared<ConvNext>(*this); }
  void Define(const Architecture& architecture, GraphBuilder& builder) const override;
  WeightLayout Layout(const Architecture& architecture) const override;
  absl::Status Adapt(Evidence& evidence) override;
  void ReadTimmArguments(Config& arguments, const Architecture& architecture) override;
  // Each stride rounds down, so a smaller picture would leave no map.
  absl::StatusOr<SideRange> Sides(const Architecture& /*architecture*/) const override {
    return SideRange{.least = output_stride};
  }

  ConvNextNames names;
  std::vector<int64_t> depths = {3, 3, 9, 3};
  std::vector<int64_t> widths = {96, 192, 384, 768};
  StemKind stem = StemKind::kPatches;
  // Once the maps are this much smaller than the input, later stages dilate in place of a stride.
  int64_t output_stride = 32;
  Activation activation = kGelu;
  // Whether a block's MLP is stored as 1×1 convolutions, and its modules give NCHW.
  bool conv_mlp = false;
  bool layer_scale = true;
  // V2's global response normalisation.
  bool response_norm = false;
  float epsilon = 1e-6F;
  GlobalPool pool = MeanPool;
  // Whether the final norm comes before the pooling.
  bool norm_before_pool = false;
  // The width of a hidden layer before the classifier, or 0.
  int64_t head_width = 0;
};

// The graph

Value ChannelsLast(const Value& x) { return Transpose(x, {0, 2, 3, 1}); }
Value ChannelsFirst(const Value& x) { return Transpose(x, {0, 3, 1, 2}); }

// A layer norm over the channels of a map. The scope names the map, as timm's LayerNorm2d does.
Value MapNorm(const ConvNext& net, const Scope& s, const Value& x) {
  return s.Output(ChannelsFirst(s.Enter(LayerNorm(s, ChannelsLast(s.Enter(x)), {net.epsilon}))));
}

// A weight with one number for each channel, shaped to broadcast over a map.
Value PerChannel(const Scope& s, std::string_view name, int64_t channels, bool channels_last) {
  const Value weight = s.Param(name, {channels});
  return channels_last ? weight : Reshape(weight, {channels, 1, 1});
}

Value ResponseNorm(const Scope& s, Value x, bool channels_last) {
  x = s.Enter(x);
  const int channel_axis = channels_last ? 3 : 1;
  const int first = channels_last ? 1 : 2;
  const Value norms = Sqrt(Sum(x * x, {.axes = {first, first + 1}, .keep_axes = true}));
  const Value share = norms / (Mean(norms, {.axes = {channel_axis}, .keep_axes = true}) + 1e-6);
  const int64_t channels = x.size(channel_axis);
  return s.Output(x * (share * PerChannel(s, "weight", channels, channels_last) + 1) +
                  PerChannel(s, "bias", channels, channels_last));
}

Value Block(const ConvNext& net, const Scope& s, const Value& x, int64_t width, int dilation) {
  const bool last = !net.conv_mlp;
  const ConvNextNames& names = net.names;
  const Scope mlp = s / names.mlp;
  const auto dense = [&](std::string_view name, const Value& in, int64_t out) {
    return last ? Linear(mlp / name, in, {.out = out})
                : Conv2d(mlp / name, in, {.out = out, .bias = true});
  };
  Value y = Conv2d(s / names.depthwise, x,
                   {.out = width,
                    .kernel = 7,
                    .pad = 3 * dilation,
                    .dilation = dilation,
                    .groups = width,
                    .bias = true});
  const Scope norm = s / names.norm;
  y = last ? LayerNorm(norm, ChannelsLast(y), {net.epsilon}) : MapNorm(net, norm, y);
  y = Module(mlp, names.activation, net.activation(dense(names.fc1, y, 4 * width)));
  if (net.response_norm) y = ResponseNorm(mlp / "grn", y, last);
  y = dense(names.fc2, y, width);
  if (!names.mlp.empty()) y = mlp.Output(y);
  if (net.layer_scale) y = y * PerChannel(s, "gamma", width, last);
  return s.Output((last ? ChannelsFirst(y) : y) + x);
}

Value Stem(const ConvNext& net, const Scope& s, Value x) {
  const int64_t width = net.widths[0];
  if (net.stem == StemKind::kPatches) {
    return MapNorm(net, s / 1,
                   Conv2d(s / 0, x, {.out = width, .kernel = 4, .stride = 4, .bias = true}));
  }
  Conv2dOptions conv = {.out = width, .kernel = 3, .stride = 2, .pad = 1, .bias = true};
  if (net.stem == StemKind::kTiered)
    conv.out = RoundWidth(std::floor(static_cast<double>(width) / 2));
  x = Conv2d(s / 0, x, conv);
  conv.out = width;
  return MapNorm(net, s / 2, Conv2d(s / 1, x, conv));
}

// With a `dilation` above 1 for the stage's blocks, the map keeps its size.
Value Downsample(const ConvNext& net, const Scope& s, Value x, int64_t width, int dilation) {
  x = MapNorm(net, s / net.names.downsample / 0, x);
  const Scope conv = s / net.names.downsample / 1;
  if (dilation == 1) return Conv2d(conv, x, {.out = width, .kernel = 2, .stride = 2, .bias = true});
  x = Conv2d(conv, x,
             {.out = width, .kernel = 2, .pad = 1, .dilation = dilation / 2, .bias = true});
  return dilation == 2 ? conv.Output(DropFirstRowAndColumn(conv.Enter(x))) : x;
}

Value Embedding(const ConvNext& net, const Scope& root, Value x) {
  const Scope head = root / "head";
  if (net.norm_before_pool) {
    x = MapNorm(net, root / "norm_pre", x);
    return Module(head, "global_pool", net.pool(head.Enter(x), {.axes = {2, 3}}));
  }
  x = Module(head, "global_pool", net.pool(head.Enter(x), {.axes = {2, 3}, .keep_axes = true}));
  x = Module(head, "flatten", Flatten(MapNorm(net, head / "norm", x)));
  if (net.head_width == 0) return x;
  return Module(head, "pre_logits.act",
                Gelu(Linear(head / "pre_logits.fc", x, {.out = net.head_width})));
}

// DINOv3 takes the pooled map for a class token, and norms it along with the map's positions.
Value Dinov3Embedding(const ConvNext& net, const Scope& root, const Value& x) {
  const Value pooled =
      Module(root, "pool", Mean(root.Enter(x), {.axes = {2, 3}, .keep_axes = true}));
  const Value first = MapToTokens(pooled);
  const Value tokens = AsTokens(Concat({first, MapToTokens(root.Enter(x))}, 1),
                                {.prefix = 1, .class_token = true, .grid = {x.size(2), x.size(3)}});
  return Select(LayerNorm(root / "layer_norm", tokens, {net.epsilon}), 1, 0);
}

void ConvNext::Define(const Architecture& architecture, GraphBuilder& builder) const {
  const Scope root = builder.root();
  Value x = Stem(*this, root / names.stem, Images(architecture, builder));
  builder.Name("@stem", x);

  int blocks = 0;
  int64_t reduction = 4;
  int dilation = 1;
  for (int stage = 0; stage < std::ssize(depths); ++stage) {
    const Scope s = root / "stages" / stage;
    const int64_t width = widths[stage];
    if (stage > 0) {
      if (reduction >= output_stride) {
        dilation *= 2;
      } else {
        reduction *= 2;
      }
      x = Downsample(*this, s, x, width, dilation);
    }
    for (int64_t i = 0; i < depths[stage]; ++i) {
      x = Block(*this, s / names.blocks / i, x, width, dilation);
      builder.Name(absl::StrCat("@block.", blocks++), x);
    }
    builder.Name(absl::StrCat("@stage.", stage + 1), x);
  }
  if (architecture.library == Library::kTransformers) {
    return SetEmbedding(builder, Dinov3Embedding(*this, root, x));
  }
  AddClassifier(builder, "head.fc", Embedding(*this, root, x), classes);
}

// Weights

constexpr Rename kOriginalConvNext[] = {{"^stem.", "^downsample_layers.0."},
                                        {"^stages.1.downsample.", "^downsample_layers.1."},
                                        {"^stages.2.downsample.", "^downsample_layers.2."},
                                        {"^stages.3.downsample.", "^downsample_layers.3."},
                                        {".blocks.", "."},
                                        {".conv_dw.", ".dwconv."},
                                        {".mlp.fc", ".pwconv"},
                                        {".mlp.grn.weight", ".grn.gamma"},
                                        {".mlp.grn.bias", ".grn.beta"},
                                        {"^head.norm.", "^norm."},
                                        {"^head.fc.", "^head."}};

constexpr Rename kMmpretrainConvNext[] = {{".blocks.", "."},
                                          {".conv_dw.", ".depthwise_conv."},
                                          {".mlp.fc", ".pointwise_conv"},
                                          {"^head.norm.", "^norm3."}};

// What the state_dict() of transformers 5 has.
constexpr Rename kTransformers5ConvNext[] = {{"^stages.", "^model.stages."}};

WeightLayout ConvNext::Layout(const Architecture& architecture) const {
  if (architecture.library == Library::kTransformers)
    return {.spellings = {kTransformers5ConvNext}};
  return {.heads = {"head.fc"},
          .spellings = {kOriginalConvNext, kMmpretrainConvNext},
          .foreign = {"norm_pre."}};
}

absl::Status ConvNext::Adapt(Evidence& evidence) {
  evidence.TakeChannels(absl::StrCat(names.stem, ".0"));
  if (evidence.architecture.library == Library::kTimm && evidence.IsOpen({"ls_init_value"})) {
    evidence.Take(layer_scale, evidence.Has("stages.0.blocks.0.gamma"), "layer scale");
  }
  return absl::OkStatus();
}

// timm

// convnext[v2]_SIZE[_ols|_hnf|_mlp]
std::shared_ptr<Design> ConvNextNamed(const Architecture& architecture) {
  const std::string_view name = architecture.name;
  if (!name.starts_with("convnext")) return nullptr;
  struct Size {
    std::string_view name;
    int64_t width;
    std::array<int64_t, 4> depths = {3, 3, 27, 3};
  };
  constexpr Size kSizes[] = {{"atto", 40, {2, 2, 6, 2}},
                             {"femto", 48, {2, 2, 6, 2}},
                             {"pico", 64, {2, 2, 6, 2}},
                             {"nano", 80, {2, 2, 8, 2}},
                             {"tiny", 96, {3, 3, 9, 3}},
                             {"small", 96},
                             {"base", 128},
                             {"large", 192},
                             {"xlarge", 256},
                             {"huge", 352},
                             {"xxlarge", 384, {3, 4, 30, 3}}};
  const Size& size = *std::ranges::find(kSizes, SizeWord(name), &Size::name);
  const int64_t width = size.width;
  auto net = std::make_shared<ConvNext>();
  net->depths = {size.depths.begin(), size.depths.end()};
  net->widths = {width, 2 * width, 4 * width, 8 * width};
  net->response_norm = name.starts_with("convnextv2");
  net->layer_scale = !net->response_norm;
  net->norm_before_pool = name.ends_with("_hnf");
  net->conv_mlp = width < 96 || net->norm_before_pool;
  if (size.name == "xxlarge") net->epsilon = 1e-5F;
  if (name.ends_with("_mlp")) net->head_width = 8 * width;
  if (name.ends_with("_ols")) {
    net->stem = size.name == "nano" ? StemKind::kOverlap : StemKind::kTiered;
  }
  return net;
}

void ConvNext::ReadTimmArguments(Config& arguments, const Architecture& /*architecture*/) {
  using enum StemKind;
  depths = ReadStages(arguments, "depths", depths, kMaxConfigDepth);
  widths = ReadStages(arguments, "dims", widths);
  stem = arguments.Choice(
      "stem_type", stem, {{"patch", kPatches}, {"overlap", kOverlap}, {"overlap_tiered", kTiered}});
  conv_mlp = arguments.Flag("conv_mlp", conv_mlp);
  response_norm = arguments.Flag("use_grn", response_norm);
  if (arguments.Has("ls_init_value")) layer_scale = true;
  if (arguments.IsNull("ls_init_value")) layer_scale = false;
  epsilon = static_cast<float>(arguments.Real("norm_eps", epsilon));
  activation = ReadActivation(arguments, "act_layer", activation);
  output_stride = ReadOutputStride(arguments);
  norm_before_pool = arguments.Flag("head_norm_first", norm_before_pool);
  head_width = arguments.Integer("head_hidden_size", head_width, 0);
  pool = ReadMapPool(arguments);
  arguments.Require("patch_size", {"4"});
  arguments.Require("kernel_sizes", {"7"});
  arguments.Require("conv_bias", {"true"});
  arguments.Require("norm_layer", {"'layernorm'", "'layernorm2d'"});
}

// transformers

Architecture ReadDinov3ConvNext(Config& config) {
  ConvNext net;
  net.names = {.stem = "stages.0.downsample_layers",
               .downsample = "downsample_layers",
               .blocks = "layers",
               .depthwise = "depthwise_conv",
               .norm = "layer_norm",
               .mlp = "",
               .fc1 = "pointwise_conv1",
               .activation = "activation_fn",
               .fc2 = "pointwise_conv2"};
  net.depths = ReadStages(config, "depths", net.depths, kMaxConfigDepth);
  net.widths = ReadStages(config, "hidden_sizes", net.widths);
  net.activation = ReadActivation(config, "hidden_act", kGelu);
  net.epsilon = static_cast<float>(config.Real("layer_norm_eps", net.epsilon));
  return {.design = net.Clone(),
          .preprocessing = Stretching(Preprocessing::Interpolation::kBilinear)};
}

constexpr ModelType kConvNextTypes[] = {{"dinov3_convnext", ReadDinov3ConvNext}};

}  // namespace

extern const Family kConvNext = {.named = ConvNextNamed, .transformers = kConvNextTypes};

}  // namespace layertap::models
