// ResNet, Wide ResNet and ResNeXt.
#include <algorithm>
#include <array>
#include <optional>

#include "absl/strings/str_cat.h"
#include "layertap/models/families/common.h"

namespace layertap::models {
namespace {

// A library's module paths. The defaults are torchvision's, and "" means that it has no module.
struct ResNetNames {
  struct Layer {
    std::string_view conv;
    std::string_view norm;
    std::string_view activation;
  };

  Layer stem = {"conv1", "bn1"};
  std::string_view stem_pool = "maxpool";
  std::string_view whole_stem;
  std::string_view stage = "layer";  // Followed by the stage's number.
  int first_stage = 1;
  std::string_view blocks;  // Between a stage and its blocks' numbers.
  std::array<Layer, 3> layers = {{{"conv1", "bn1"}, {"conv2", "bn2"}, {"conv3", "bn3"}}};
  // The activation after the shortcut. If "", it takes the name of the last layer's.
  std::string_view block_activation;
  Layer shortcut = {"downsample.0", "downsample.1"};
  std::string_view pool = "avgpool";
  bool pool_flattens = false;
  std::string_view head = "fc";
};

struct ResNet final : Design {
  std::shared_ptr<Design> Clone() const override { return std::make_shared<ResNet>(*this); }
  void Define(const Architecture& architecture, GraphBuilder& builder) const override;
  WeightLayout Layout(const Architecture& architecture) const override;
  absl::Status Adapt(Evidence& evidence) override;
  void ReadTimmArguments(Config& arguments, const Architecture& architecture) override;
  absl::StatusOr<SideRange> Sides(const Architecture& /*architecture*/) const override {
    return SideRange();
  }

  ResNetNames names;
  std::vector<int64_t> depths = {3, 4, 6, 3};
  // Each stage's output channels.
  std::vector<int64_t> widths = {256, 512, 1024, 2048};
  bool bottleneck = true;
  // A bottleneck's inner width is width / 4 × group_width / 64 × groups.
  int64_t groups = 1;
  int64_t group_width = 64;
  // One 7×7 convolution, or timm's three 3×3 ones.
  std::vector<int64_t> stem_widths = {64};
  // Whether a shortcut shrinks by average pooling (ResNet-D), and not by a stride.
  bool pooled_shortcut = false;
  bool stride_in_first_stage = false;
  // Whether a bottleneck strides in its first 1×1 convolution, and not in its 3×3 one.
  bool stride_first = false;
  // Once the maps are this much smaller than the input, later stages dilate in place of a stride.
  std::optional<int64_t> output_stride;
  // Of the stem and after each shortcut, and between the layers of a block.
  Activation activation = kRelu;
  Activation inner_activation = kRelu;
  GlobalPool pool = MeanPool;
};

// The graph

using Layer = ResNetNames::Layer;

Value ConvNorm(const Scope& s, const Layer& names, const Value& x, Conv2dOptions conv) {
  conv.pad = conv.kernel.height / 2 * conv.dilation.height;
  return BatchNorm(s / names.norm, Conv2d(s / names.conv, x, conv));
}

Value ConvNormAct(Activation activation, const Scope& s, const Layer& names, const Value& x,
                  const Conv2dOptions& conv) {
  return Module(s, names.activation, activation(ConvNorm(s, names, x, conv)));
}

// How a block shrinks its map, or else widens its view.
struct Step {
  int stride = 1;
  // Of the 3×3 convolution that would have the stride, and of any after it.
  int first_dilation = 1;
  int dilation = 1;
  // Whether the ops must be the same for odd and even maps.
  bool any_size = false;
};

Value Stem(const ResNet& net, const Scope& root, Value x) {
  const std::vector<int64_t>& widths = net.stem_widths;
  const Activation act = net.activation;
  Layer last = net.names.stem;
  if (widths.size() == 1) {
    x = ConvNormAct(act, root, last, x, {.out = widths[0], .kernel = 7, .stride = 2});
  } else {
    const Scope deep = root / last.conv;
    x = ConvNormAct(act, deep, {"0", "1", "2"}, x, {.out = widths[0], .kernel = 3, .stride = 2});
    x = ConvNormAct(act, deep, {"3", "4", "5"}, x, {.out = widths[1], .kernel = 3});
    last.conv = "conv1.6";
    x = ConvNormAct(act, root, last, x, {.out = widths[2], .kernel = 3});
  }
  return Module(root, net.names.stem_pool, MaxPool2d(x, {.kernel = 3, .stride = 2, .pad = 1}));
}

// Halves a map. An odd last row or column is averaged with itself, as with PyTorch's ceil_mode.
// No window reaches the copy of an even one.
Value HalveRoundingUp(Value x, bool any_size) {
  for (const int axis : {2, 3}) {
    const int64_t size = x.size(axis);
    if (any_size || size % 2 == 1) x = Concat({x, Slice(x, axis, size - 1, size)}, axis);
  }
  return AvgPool2d(x, {.kernel = 2});
}

Value Shortcut(const ResNet& net, const Scope& s, Value x, int64_t width, Step step) {
  if (step.stride == 1 && x.size(1) == width) return x;
  if (!net.pooled_shortcut) {
    return ConvNorm(s, net.names.shortcut, x, {.out = width, .stride = step.stride});
  }
  const Value entered = (s / "downsample").Enter(x);
  if (step.stride > 1) {
    x = Module(s, "downsample.0", HalveRoundingUp(entered, step.any_size));
  } else if (step.dilation > 1) {
    x = Module(s, "downsample.0",
               DropFirstRowAndColumn(AvgPool2d(entered, {.kernel = 2, .stride = 1, .pad = 1})));
  }
  return ConvNorm(s, {"downsample.1", "downsample.2"}, x, {.out = width});
}

Value Block(const ResNet& net, const Scope& s, const Value& x, int64_t width, Step step) {
  const auto& layers = net.names.layers;
  const Activation act = net.inner_activation;
  Value y;
  if (net.bottleneck) {
    const int64_t inner = width / 4 * net.group_width / 64 * net.groups;
    const int first = net.stride_first ? step.stride : 1;
    y = ConvNormAct(act, s, layers[0], x, {.out = inner, .stride = first});
    y = ConvNormAct(act, s, layers[1], y,
                    {.out = inner,
                     .kernel = 3,
                     .stride = step.stride / first,
                     .dilation = step.first_dilation,
                     .groups = net.groups});
    y = ConvNorm(s, layers[2], y, {.out = width});
  } else {
    y = ConvNormAct(
        act, s, layers[0], x,
        {.out = width, .kernel = 3, .stride = step.stride, .dilation = step.first_dilation});
    y = ConvNorm(s, layers[1], y, {.out = width, .kernel = 3, .dilation = step.dilation});
  }
  y = net.activation(s.Enter(y) + s.Enter(Shortcut(net, s, x, width, step)));
  const std::string_view own = net.names.block_activation;
  return s.Output(Module(s, own.empty() ? layers[net.bottleneck ? 2 : 1].activation : own, y));
}

void ResNet::Define(const Architecture& architecture, GraphBuilder& builder) const {
  const Scope root = builder.root();
  Value x = Module(root, names.whole_stem, Stem(*this, root, Images(architecture, builder)));
  builder.Name("@stem", x);

  int blocks = 0;
  int64_t reduction = 4;
  Step step = {.any_size = architecture.any_size};
  for (int stage = 0; stage < std::ssize(depths); ++stage) {
    const Scope s = root / absl::StrCat(names.stage, names.first_stage + stage);
    if (stage > 0 || stride_in_first_stage) {
      (reduction == output_stride ? step.dilation : step.stride) *= 2;
      reduction *= step.stride;
    }
    for (int64_t i = 0; i < depths[stage]; ++i) {
      x = Block(*this, s / names.blocks / i, x, widths[stage], step);
      step.stride = 1;
      step.first_dilation = step.dilation;
      builder.Name(absl::StrCat("@block.", blocks++), x);
    }
    builder.Name(absl::StrCat("@stage.", stage + 1), x);
  }

  x = pool(root.Enter(x), {.axes = {2, 3}, .keep_axes = !names.pool_flattens});
  x = Module(root, names.pool, x);
  if (!names.pool_flattens) x = Module(root, "flatten", Flatten(x));
  AddClassifier(builder, names.head, x, classes);
}

// Weights

// nn.Sequential(*resnet.children()), with which self-supervised training cuts off the classifier.
constexpr Rename kSequentialResNet[] = {{"^conv1.", "^0."},  {"^bn1.", "^1."},
                                        {"^layer1.", "^4."}, {"^layer2.", "^5."},
                                        {"^layer3.", "^6."}, {"^layer4.", "^7."}};

constexpr Rename kMmpretrainDeepStem[] = {
    {"^conv1.0.", "^stem.0.conv."}, {"^conv1.1.", "^stem.0.bn."},   {"^conv1.3.", "^stem.1.conv."},
    {"^conv1.4.", "^stem.1.bn."},   {"^conv1.6.", "^stem.2.conv."}, {"^bn1.", "^stem.2.bn."}};

WeightLayout ResNet::Layout(const Architecture& /*architecture*/) const {
  return {.heads = {names.head},
          .spellings = {kSequentialResNet, kMmpretrainDeepStem},
          .foreign = {"maxpool"}};
}

absl::Status ResNet::Adapt(Evidence& evidence) {
  evidence.TakeChannels(absl::StrCat(names.stem.conv, stem_widths.size() > 1 ? ".0" : ""));
  return absl::OkStatus();
}

// timm and torchvision

constexpr ResNetNames kTimmNames = {
    .stem = {"conv1", "bn1", "act1"},
    .layers = {{{"conv1", "bn1", "act1"}, {"conv2", "bn2", "act2"}, {"conv3", "bn3", "act3"}}},
    .pool = "global_pool",
    .pool_flattens = true};

constexpr Releases kTorchvisionResNets[] = {
    {"*resnet18.IMAGENET1K_V1 *resnet34.IMAGENET1K_V1 resnet50.IMAGENET1K_V1 "
     "resnet101.IMAGENET1K_V1 resnet152.IMAGENET1K_V1 resnext50_32x4d.IMAGENET1K_V1 "
     "resnext101_32x8d.IMAGENET1K_V1 wide_resnet50_2.IMAGENET1K_V1 wide_resnet101_2.IMAGENET1K_V1"},
    {.names = "*resnet50.IMAGENET1K_V2 *resnet101.IMAGENET1K_V2 *resnet152.IMAGENET1K_V2 "
              "*resnext50_32x4d.IMAGENET1K_V2 *resnext101_32x8d.IMAGENET1K_V2 "
              "*resnext101_64x4d.IMAGENET1K_V1 *wide_resnet50_2.IMAGENET1K_V2 "
              "*wide_resnet101_2.IMAGENET1K_V2",
     .resize = 232}};

// [wide_]resne[x]tDEPTH[STEM][_GROUPSxWIDTHd]
std::shared_ptr<Design> ResNetNamed(const Architecture& architecture) {
  const std::string_view name = architecture.name;
  if (!name.starts_with("resne") && !name.starts_with("wide_resnet")) return nullptr;
  struct Depth {
    int layers;
    std::array<int64_t, 4> blocks;
    bool bottleneck = true;
  };
  constexpr Depth kDepths[] = {
      {10, {1, 1, 1, 1}, false}, {14, {1, 1, 1, 1}},        {18, {2, 2, 2, 2}, false},
      {26, {2, 2, 2, 2}},        {34, {3, 4, 6, 3}, false}, {50, {3, 4, 6, 3}},
      {101, {3, 4, 23, 3}},      {152, {3, 8, 36, 3}},      {200, {3, 24, 36, 3}}};
  const Depth& depth = *std::ranges::find(kDepths, NumberAfter(name, "t"), &Depth::layers);
  auto net = std::make_shared<ResNet>();
  if (architecture.library == Library::kTimm) net->names = kTimmNames;
  net->depths = {depth.blocks.begin(), depth.blocks.end()};
  net->bottleneck = depth.bottleneck;
  if (!depth.bottleneck) net->widths = {64, 128, 256, 512};
  if (name.starts_with("wide_")) net->group_width = 128;
  if (name.starts_with("resnext")) {
    net->groups = NumberAfter(name, "_");
    net->group_width = NumberAfter(name.substr(name.find('_')), "x");
  }
  const char stem = name.substr(0, name.find('_')).back();
  if (stem == 'c' || stem == 'd') net->stem_widths = {32, 32, 64};
  if (stem == 's') net->stem_widths = {64, 64, 128};
  if (stem == 't') net->stem_widths = {24, 32, 64};
  net->pooled_shortcut = stem == 'd' || stem == 't';
  return net;
}

void ReadStem(Config& arguments, std::vector<int64_t>& widths) {
  const bool own_deep = widths.size() == 3;
  const std::string_view type = arguments.Text(
      "stem_type", !own_deep ? "" : (widths[0] == widths[1] ? "deep" : "deep_tiered"));
  arguments.Require("stem_type", {"''", "'deep'", "'deep_tiered'"});
  const int64_t width = arguments.Integer("stem_width", own_deep ? widths[1] : 64, 4);
  widths = {64};
  if (!type.empty()) widths = {type == "deep" ? width : width / 4 * 3, width, 2 * width};
}

void ResNet::ReadTimmArguments(Config& arguments, const Architecture& architecture) {
  depths = ReadStages(arguments, "layers", depths, kMaxConfigDepth);
  widths = ReadStages(arguments, "channels", {64, 128, 256, 512});
  for (int64_t& width : widths) width *= bottleneck ? 4 : 1;
  groups = arguments.Integer("cardinality", groups, 1, 1024);
  group_width = arguments.Integer("base_width", group_width, 1, 1024);
  ReadStem(arguments, stem_widths);
  pooled_shortcut = arguments.Flag("avg_down", pooled_shortcut);
  activation = inner_activation = ReadActivation(arguments, "act_layer", activation);
  pool = ReadMapPool(arguments);
  output_stride = ReadOutputStride(arguments);
  if (architecture.library == Library::kTorchvision) {
    // torchvision's own way to say the same.
    constexpr std::string_view kKey = "replace_stride_with_dilation";
    arguments.Require(kKey,
                      {"[false, false, false]", "[false, false, true]", "[false, true, true]"});
    const std::string stages = arguments.Shown(kKey);
    if (arguments.Has(kKey)) output_stride = stages.ends_with("true]") ? 16 : 32;
    if (stages.ends_with("true, true]")) output_stride = 8;
  }
  arguments.Require("norm_layer", {"'batchnorm'", "'batchnorm2d'"});
  arguments.Require("aa_layer", {});
  arguments.Require("block_args", {"{}"});
  arguments.Require("replace_stem_pool", {"false"});
  arguments.Require("block_reduce_first", {"1"});
  arguments.Require("down_kernel_size", {"1"});
}

// transformers

constexpr ResNetNames kTransformersNames = {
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

Architecture ReadResNet(Config& config) {
  config.Require("layer_type", {"'basic'", "'bottleneck'"});
  ResNet resnet;
  resnet.names = kTransformersNames;
  resnet.depths = config.Integers("depths", resnet.depths, kMaxConfigDepth);
  resnet.widths = config.Integers("hidden_sizes", resnet.widths);
  if (resnet.widths.size() != resnet.depths.size())
    config.Invalid("hidden_sizes", "as long as depths");
  resnet.bottleneck = config.Text("layer_type") != "basic";
  resnet.stem_widths = {config.Integer("embedding_size", 64)};
  resnet.stride_in_first_stage = config.Flag("downsample_in_first_stage", false);
  resnet.stride_first = config.Flag("downsample_in_bottleneck", false);
  // Between the layers of a block, transformers keeps ReLU.
  resnet.activation = ReadActivation(config, "hidden_act", kRelu);
  resnet.classes = ReadClasses(config);
  return {.design = resnet.Clone(), .preprocessing = Cropping(256, 224)};
}

constexpr ModelType kResNetTypes[] = {{"resnet", ReadResNet}};

}  // namespace

extern const Family kResNet = {ResNetNamed, kTorchvisionResNets, kResNetTypes};

}  // namespace layertap::models
