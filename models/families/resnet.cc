#include "layertap/models/families/resnet.h"

#include "absl/strings/str_cat.h"
#include "layertap/models/families/common.h"

namespace layertap::models {
namespace {

using Layer = ResNetNames::Layer;

Value ConvNorm(const Scope& s, const Layer& names, const Value& x, Conv2dOptions conv) {
  conv.pad = conv.kernel.height / 2;
  return BatchNorm(s / names.norm, Conv2d(s / names.conv, x, conv));
}

Value ConvNormRelu(const Scope& s, const Layer& names, const Value& x, const Conv2dOptions& conv) {
  return Module(s, names.activation, Relu(ConvNorm(s, names, x, conv)));
}

Value Stem(const ResNetConfig& config, const Scope& root, Value x) {
  const std::vector<int64_t>& widths = config.stem_widths;
  Layer last = config.names.stem;
  if (widths.size() == 1) {
    x = ConvNormRelu(root, last, x, {.out = widths[0], .kernel = 7, .stride = 2});
  } else {
    const Scope deep = root / last.conv;
    x = ConvNormRelu(deep, {"0", "1", "2"}, x, {.out = widths[0], .kernel = 3, .stride = 2});
    x = ConvNormRelu(deep, {"3", "4", "5"}, x, {.out = widths[1], .kernel = 3});
    last.conv = "conv1.6";
    x = ConvNormRelu(root, last, x, {.out = widths[2], .kernel = 3});
  }
  return Module(root, config.names.stem_pool, MaxPool2d(x, {.kernel = 3, .stride = 2, .pad = 1}));
}

// Halves a map. An odd last row or column is averaged with itself, as with PyTorch's ceil_mode.
Value HalveRoundingUp(Value x) {
  for (const int axis : {2, 3}) {
    const int64_t size = x.size(axis);
    if (size % 2 == 1) x = Concat({x, Slice(x, axis, size - 1, size)}, axis);
  }
  return AvgPool2d(x, {.kernel = 2});
}

Value Shortcut(const ResNetConfig& config, const Scope& s, Value x, int64_t width, int stride) {
  if (stride == 1 && x.size(1) == width) return x;
  if (!config.pooled_shortcut) {
    return ConvNorm(s, config.names.shortcut, x, {.out = width, .stride = stride});
  }
  if (stride > 1) x = Module(s, "downsample.0", HalveRoundingUp((s / "downsample").Enter(x)));
  return ConvNorm(s, {"downsample.1", "downsample.2"}, x, {.out = width});
}

Value Block(const ResNetConfig& config, const Scope& s, const Value& x, int64_t width, int stride) {
  const auto& layers = config.names.layers;
  Value y;
  if (config.bottleneck) {
    const int64_t inner = width / 4 * config.group_width / 64 * config.groups;
    const int first = config.stride_first ? stride : 1;
    y = ConvNormRelu(s, layers[0], x, {.out = inner, .stride = first});
    y = ConvNormRelu(
        s, layers[1], y,
        {.out = inner, .kernel = 3, .stride = stride / first, .groups = config.groups});
    y = ConvNorm(s, layers[2], y, {.out = width});
  } else {
    y = ConvNormRelu(s, layers[0], x, {.out = width, .kernel = 3, .stride = stride});
    y = ConvNorm(s, layers[1], y, {.out = width, .kernel = 3});
  }
  y = Relu(s.Enter(y) + s.Enter(Shortcut(config, s, x, width, stride)));
  const std::string_view own = config.names.block_activation;
  return s.Output(Module(s, own.empty() ? layers[config.bottleneck ? 2 : 1].activation : own, y));
}

}  // namespace

void Define(const ResNetConfig& config, GraphBuilder& builder, const Value& images) {
  const ResNetNames& names = config.names;
  const Scope root = builder.root();
  Value x = Module(root, names.whole_stem, Stem(config, root, images));
  builder.Name("@stem", x);

  int blocks = 0;
  for (int stage = 0; stage < std::ssize(config.depths); ++stage) {
    const Scope s = root / absl::StrCat(names.stage, names.first_stage + stage);
    for (int64_t i = 0; i < config.depths[stage]; ++i) {
      const int stride = i == 0 && (stage > 0 || config.stride_in_first_stage) ? 2 : 1;
      x = Block(config, s / names.blocks / i, x, config.widths[stage], stride);
      builder.Name(absl::StrCat("@block.", blocks++), x);
    }
    builder.Name(absl::StrCat("@stage.", stage + 1), x);
  }

  x = Mean(root.Enter(x), {.axes = {2, 3}, .keep_axes = !names.pool_flattens});
  x = Module(root, names.pool, x);
  if (!names.pool_flattens) x = Module(root, "flatten", Flatten(x));
  AddClassifier(builder, names.head, x, config.classes);
}

}  // namespace layertap::models
