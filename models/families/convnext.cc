#include "layertap/models/families/convnext.h"

#include "absl/strings/str_cat.h"
#include "layertap/models/families/common.h"

namespace layertap::models {
namespace {

Value ChannelsLast(const Value& x) { return Transpose(x, {0, 2, 3, 1}); }
Value ChannelsFirst(const Value& x) { return Transpose(x, {0, 3, 1, 2}); }

// A layer norm over the channels of a map. The scope names the map, as timm's LayerNorm2d does.
Value MapNorm(const ConvNextConfig& config, const Scope& s, const Value& x) {
  return s.Output(ChannelsFirst(s.Enter(LayerNorm(s, ChannelsLast(s.Enter(x)), {config.epsilon}))));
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

Value Block(const ConvNextConfig& config, const Scope& s, const Value& x, int64_t width,
            int dilation) {
  const bool last = !config.conv_mlp;
  const Scope mlp = s / "mlp";
  const auto dense = [&](std::string_view name, const Value& in, int64_t out) {
    return last ? Linear(mlp / name, in, {.out = out})
                : Conv2d(mlp / name, in, {.out = out, .bias = true});
  };
  Value y = Conv2d(s / "conv_dw", x,
                   {.out = width,
                    .kernel = 7,
                    .pad = 3 * dilation,
                    .dilation = dilation,
                    .groups = width,
                    .bias = true});
  y = last ? LayerNorm(s / "norm", ChannelsLast(y), {config.epsilon})
           : MapNorm(config, s / "norm", y);
  y = Module(mlp, "act", Activate(config.activation, dense("fc1", y, 4 * width)));
  if (config.response_norm) y = ResponseNorm(mlp / "grn", y, last);
  y = mlp.Output(dense("fc2", y, width));
  if (config.layer_scale) y = y * PerChannel(s, "gamma", width, last);
  return s.Output((last ? ChannelsFirst(y) : y) + x);
}

// The nearest multiple of 8, or the next one if that would lose over a tenth.
int64_t RoundWidth(int64_t width) {
  const int64_t nearest = (width + 4) / 8 * 8;
  return nearest > 0 && 10 * nearest >= 9 * width ? nearest : nearest + 8;
}

Value Stem(const ConvNextConfig& config, const Scope& s, Value x) {
  const int64_t width = config.widths[0];
  if (config.stem == ConvNextConfig::Stem::kPatches) {
    return MapNorm(config, s / 1,
                   Conv2d(s / 0, x, {.out = width, .kernel = 4, .stride = 4, .bias = true}));
  }
  Conv2dOptions conv = {.out = width, .kernel = 3, .stride = 2, .pad = 1, .bias = true};
  if (config.stem == ConvNextConfig::Stem::kTiered) conv.out = RoundWidth(width / 2);
  x = Conv2d(s / 0, x, conv);
  conv.out = width;
  return MapNorm(config, s / 2, Conv2d(s / 1, x, conv));
}

// With a `dilation` above 1 for the stage's blocks, the map keeps its size.
Value Downsample(const ConvNextConfig& config, const Scope& s, Value x, int64_t width,
                 int dilation) {
  x = MapNorm(config, s / "downsample.0", x);
  const Scope conv = s / "downsample.1";
  if (dilation == 1) return Conv2d(conv, x, {.out = width, .kernel = 2, .stride = 2, .bias = true});
  x = Conv2d(conv, x,
             {.out = width, .kernel = 2, .pad = 1, .dilation = dilation / 2, .bias = true});
  return dilation == 2 ? conv.Output(DropFirstRowAndColumn(conv.Enter(x))) : x;
}

Value Embedding(const ConvNextConfig& config, const Scope& root, Value x) {
  const Scope head = root / "head";
  if (config.norm_before_pool) {
    x = MapNorm(config, root / "norm_pre", x);
    return Module(head, "global_pool", PoolGlobally(config.pool, head.Enter(x), {.axes = {2, 3}}));
  }
  x = Module(head, "global_pool",
             PoolGlobally(config.pool, head.Enter(x), {.axes = {2, 3}, .keep_axes = true}));
  x = Module(head, "flatten", Flatten(MapNorm(config, head / "norm", x)));
  if (config.head_width == 0) return x;
  return Module(head, "pre_logits.act",
                Gelu(Linear(head / "pre_logits.fc", x, {.out = config.head_width})));
}

}  // namespace

void Define(const ConvNextConfig& config, GraphBuilder& builder, const Value& images) {
  const Scope root = builder.root();
  Value x = Stem(config, root / "stem", images);
  builder.Name("@stem", x);

  int blocks = 0;
  int64_t reduction = 4;
  int dilation = 1;
  for (int stage = 0; stage < std::ssize(config.depths); ++stage) {
    const Scope s = root / "stages" / stage;
    const int64_t width = config.widths[stage];
    if (stage > 0) {
      if (reduction >= config.output_stride) {
        dilation *= 2;
      } else {
        reduction *= 2;
      }
      x = Downsample(config, s, x, width, dilation);
    }
    for (int64_t i = 0; i < config.depths[stage]; ++i) {
      x = Block(config, s / "blocks" / i, x, width, dilation);
      builder.Name(absl::StrCat("@block.", blocks++), x);
    }
    builder.Name(absl::StrCat("@stage.", stage + 1), x);
  }
  AddClassifier(builder, config.names.head, Embedding(config, root, x), config.classes);
}

}  // namespace layertap::models
