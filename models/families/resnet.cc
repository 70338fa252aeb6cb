#include "layertap/models/families/resnet.h"

#include "absl/strings/str_cat.h"
#include "layertap/models/families/common.h"

namespace layertap::models {
namespace {

using Layer = ResNetNames::Layer;

Value ConvNorm(const Scope& s, const Layer& names, const Value& x, Conv2dOptions conv) {
  conv.pad = conv.kernel.height / 2 * conv.dilation.height;
  return BatchNorm(s / names.norm, Conv2d(s / names.conv, x, conv));
}

Value ConvNormAct(Activation activation, const Scope& s, const Layer& names, const Value& x,
                  const Conv2dOptions& conv) {
  return Module(s, names.activation, Activate(activation, ConvNorm(s, names, x, conv)));
}

// How a block shrinks its map, or else widens its view.
struct Step {
  int stride = 1;
  // Of the 3×3 convolution that would have the stride, and of any after it.
  int first_dilation = 1;
  int dilation = 1;
};

Value Stem(const ResNetConfig& config, const Scope& root, Value x) {
  const std::vector<int64_t>& widths = config.stem_widths;
  const Activation act = config.activation;
  Layer last = config.names.stem;
  if (widths.size() == 1) {
    x = ConvNormAct(act, root, last, x, {.out = widths[0], .kernel = 7, .stride = 2});
  } else {
    const Scope deep = root / last.conv;
    x = ConvNormAct(act, deep, {"0", "1", "2"}, x, {.out = widths[0], .kernel = 3, .stride = 2});
    x = ConvNormAct(act, deep, {"3", "4", "5"}, x, {.out = widths[1], .kernel = 3});
    last.conv = "conv1.6";
    x = ConvNormAct(act, root, last, x, {.out = widths[2], .kernel = 3});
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

Value Shortcut(const ResNetConfig& config, const Scope& s, Value x, int64_t width, Step step) {
  if (step.stride == 1 && x.size(1) == width) return x;
  if (!config.pooled_shortcut) {
    return ConvNorm(s, config.names.shortcut, x, {.out = width, .stride = step.stride});
  }
  const Value entered = (s / "downsample").Enter(x);
  if (step.stride > 1) {
    x = Module(s, "downsample.0", HalveRoundingUp(entered));
  } else if (step.dilation > 1) {
    x = Module(s, "downsample.0",
               DropFirstRowAndColumn(AvgPool2d(entered, {.kernel = 2, .stride = 1, .pad = 1})));
  }
  return ConvNorm(s, {"downsample.1", "downsample.2"}, x, {.out = width});
}

Value Block(const ResNetConfig& config, const Scope& s, const Value& x, int64_t width, Step step) {
  const auto& layers = config.names.layers;
  const Activation act = config.inner_activation;
  Value y;
  if (config.bottleneck) {
    const int64_t inner = width / 4 * config.group_width / 64 * config.groups;
    const int first = config.stride_first ? step.stride : 1;
    y = ConvNormAct(act, s, layers[0], x, {.out = inner, .stride = first});
    y = ConvNormAct(act, s, layers[1], y,
                    {.out = inner,
                     .kernel = 3,
                     .stride = step.stride / first,
                     .dilation = step.first_dilation,
                     .groups = config.groups});
    y = ConvNorm(s, layers[2], y, {.out = width});
  } else {
    y = ConvNormAct(
        act, s, layers[0], x,
        {.out = width, .kernel = 3, .stride = step.stride, .dilation = step.first_dilation});
    y = ConvNorm(s, layers[1], y, {.out = width, .kernel = 3, .dilation = step.dilation});
  }
  y = Activate(config.activation, s.Enter(y) + s.Enter(Shortcut(config, s, x, width, step)));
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
  int64_t reduction = 4;
  Step step;
  for (int stage = 0; stage < std::ssize(config.depths); ++stage) {
    const Scope s = root / absl::StrCat(names.stage, names.first_stage + stage);
    if (stage > 0 || config.stride_in_first_stage) {
      (reduction == config.output_stride ? step.dilation : step.stride) *= 2;
      reduction *= step.stride;
    }
    for (int64_t i = 0; i < config.depths[stage]; ++i) {
      x = Block(config, s / names.blocks / i, x, config.widths[stage], step);
      step = {.first_dilation = step.dilation, .dilation = step.dilation};
      builder.Name(absl::StrCat("@block.", blocks++), x);
    }
    builder.Name(absl::StrCat("@stage.", stage + 1), x);
  }

  x = PoolGlobally(config.pool, root.Enter(x), {.axes = {2, 3}, .keep_axes = !names.pool_flattens});
  x = Module(root, names.pool, x);
  if (!names.pool_flattens) x = Module(root, "flatten", Flatten(x));
  AddClassifier(builder, names.head, x, config.classes);
}

}  // namespace layertap::models
