// The members of EfficientNet, EfficientNetV2, MobileNetV2 and V3, in timm and torchvision.
#include <algorithm>
#include <cmath>
#include <span>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "layertap/models/families/inverted_residual.h"

namespace layertap::models {
namespace {

using Net = InvertedResidualNet;
using enum MobileBlock::Kind;

constexpr int kExcites = 1;
constexpr int kHasRelu = 2;
constexpr int kNoShortcut = 4;
// The run belongs to the stage of the one before it.
constexpr int kGoesOn = 8;

// Equal blocks in a row, before scaling. Only the first block of a stage has the stride.
struct Run {
  MobileBlock::Kind kind;
  int count;
  int kernel;
  int stride;
  // The inner width over the input's.
  double expansion;
  int width;
  int flags = 0;
};
using Runs = std::vector<Run>;

// How a member grows from its family's runs.
struct Scale {
  double width = 1;
  double depth = 1;
  // The depth of the stages after the fourth, if that differs.
  double late_depth = 0;
  // Whether the stem, the head and the depths of the first and the last stage stay as they are.
  bool fixed_ends = false;
  // The least part of a width that rounding may leave.
  double least_share = 0.9;
};

// Shares the stage's new depth among its runs, from the last to the first.
void ScaleDepth(std::span<Run> stage, double factor) {
  double left = 0;
  for (const Run& run : stage) left += run.count;
  double wanted = std::ceil(left * factor);
  for (auto run = stage.rbegin(); run != stage.rend(); ++run) {
    const double count = std::max(1.0, std::nearbyint(run->count / left * wanted));
    left -= run->count;
    wanted -= count;
    run->count = static_cast<int>(count);
  }
}

// The width that squeeze and excitation has, from the block's input and inner widths.
using SqueezeRule = int64_t (*)(int64_t in, int64_t inner);
constexpr SqueezeRule kQuarterOfInput = [](int64_t in, int64_t) { return in / 4; };

// The network must have its stem.
void AddStages(Net& net, Runs runs, const Scale& scale, SqueezeRule squeeze = kQuarterOfInput) {
  int64_t in = net.stem_width;
  for (auto first = runs.begin(); first != runs.end();) {
    const auto end = std::find_if(first + 1, runs.end(),
                                  [](const Run& run) { return (run.flags & kGoesOn) == 0; });
    if (!scale.fixed_ends || (first != runs.begin() && end != runs.end())) {
      const bool late = scale.late_depth > 0 && net.stages.size() >= 4;
      ScaleDepth({first, end}, late ? scale.late_depth : scale.depth);
    }
    std::vector<MobileBlock>& stage = net.stages.emplace_back();
    for (; first != end; ++first) {
      const Run& run = *first;
      for (int i = 0; i < run.count; ++i) {
        const int64_t inner = RoundWidth(static_cast<double>(in) * run.expansion);
        stage.push_back({.kind = run.kind,
                         .kernel = run.kernel,
                         .stride = stage.empty() ? run.stride : 1,
                         .inner_width = inner,
                         .width = RoundWidth(run.width * scale.width, scale.least_share),
                         .squeezed_width = (run.flags & kExcites) != 0 ? squeeze(in, inner) : 0,
                         .relu = (run.flags & kHasRelu) != 0,
                         .shortcut = (run.flags & kNoShortcut) == 0});
        in = stage.back().width;
      }
    }
  }
}

// `stem` and `head` are widths before scaling.
Net Scaled(int stem, const Runs& runs, int head, const Scale& scale) {
  const double factor = scale.fixed_ends ? 1 : scale.width;
  Net net;
  net.stem_width = RoundWidth(stem * factor, scale.least_share);
  net.head_width = RoundWidth(head * factor, scale.least_share);
  AddStages(net, runs, scale);
  return net;
}

// The factors of B0 to B8, which the later families took over.
Scale CompoundScale(char digit) {
  constexpr Scale kScales[] = {{1, 1},     {1, 1.1},   {1.1, 1.2}, {1.2, 1.4}, {1.4, 1.8},
                               {1.6, 2.2}, {1.8, 2.6}, {2, 3.1},   {2.2, 3.6}};
  return kScales[digit - '0'];
}

constexpr Activation kRelu6 = [](const Value& x) { return Relu6(x); };
constexpr Activation kHardSwish = [](const Value& x) { return HardSwish(x); };

// `size` is b0 to b8, l2, or lite0 to lite4.
Net EfficientNet(std::string_view size) {
  const bool lite = size.starts_with("lite");
  const int flags = lite ? 0 : kExcites;
  Scale scale = size == "l2" ? Scale{4.3, 5.3} : CompoundScale(size.back());
  scale.fixed_ends = lite;
  Net net = Scaled(32,
                   {{kSeparable, 1, 3, 1, 1, 16, flags},
                    {kInverted, 2, 3, 2, 6, 24, flags},
                    {kInverted, 2, 5, 2, 6, 40, flags},
                    {kInverted, 3, 3, 2, 6, 80, flags},
                    {kInverted, 3, 5, 1, 6, 112, flags},
                    {kInverted, 4, 5, 2, 6, 192, flags},
                    {kInverted, 1, 3, 1, 6, 320, flags}},
                   1280, scale);
  if (lite) net.activation = kRelu6;
  return net;
}

// `size` is b0 to b3, s, m, l, xl, or timm's own rw_t, rw_s and rw_m.
Net EfficientNetV2(std::string_view size) {
  // Three stages of full convolutions, and then inverted ones. Each is {depth, width}.
  const auto stages = [](const std::vector<std::pair<int, int>>& sizes) {
    Runs runs = {{kPlain, 0, 3, 1, 1, 0},
                 {kFused, 0, 3, 2, 4, 0},
                 {kFused, 0, 3, 2, 4, 0},
                 {kInverted, 0, 3, 2, 4, 0, kExcites},
                 {kInverted, 0, 3, 1, 6, 0, kExcites},
                 {kInverted, 0, 3, 2, 6, 0, kExcites},
                 {kInverted, 0, 3, 1, 6, 0, kExcites}};
    runs.resize(sizes.size());
    for (size_t i = 0; i < runs.size(); ++i) {
      runs[i].count = sizes[i].first;
      runs[i].width = sizes[i].second;
    }
    return runs;
  };
  if (size.starts_with('b')) {
    Scale scale = CompoundScale(size.back());
    scale.least_share = 0;
    return Scaled(32, stages({{1, 16}, {2, 32}, {2, 48}, {3, 96}, {5, 112}, {8, 192}}), 1280,
                  scale);
  }
  if (size == "m") {
    return Scaled(24, stages({{3, 24}, {5, 48}, {5, 80}, {7, 160}, {14, 176}, {18, 304}, {5, 512}}),
                  1280, {});
  }
  if (size == "l") {
    return Scaled(32,
                  stages({{4, 32}, {7, 64}, {7, 96}, {10, 192}, {19, 224}, {25, 384}, {7, 640}}),
                  1280, {});
  }
  if (size == "xl") {
    return Scaled(32,
                  stages({{4, 32}, {8, 64}, {8, 96}, {16, 192}, {24, 256}, {32, 512}, {8, 640}}),
                  1280, {});
  }
  Runs runs = stages({{2, 24}, {4, 48}, {4, 64}, {6, 128}, {9, 160}, {15, 256}});
  if (size == "s") return Scaled(24, runs, 1280, {});
  if (size == "rw_t") return Scaled(24, runs, 1280, {0.8, 0.9});
  runs.front().kind = kFused;
  runs.back().width = 272;
  return Scaled(24, runs, 1792, size == "rw_s" ? Scale() : Scale{1.2, 1.2, 1.6});
}

// `size` is the width in hundredths. With a d after it, the network is deeper too.
Net MobileNetV2(std::string_view size) {
  Scale scale = {.width = NumberAfter(size, "") / 100.0, .fixed_ends = size.ends_with('d')};
  if (scale.fixed_ends) scale.depth = size == "110d" ? 1.2 : 1.4;
  Net net = Scaled(32,
                   {{kSeparable, 1, 3, 1, 1, 16},
                    {kInverted, 2, 3, 2, 6, 24},
                    {kInverted, 3, 3, 2, 6, 32},
                    {kInverted, 4, 3, 2, 6, 64},
                    {kInverted, 3, 3, 1, 6, 96},
                    {kInverted, 3, 3, 2, 6, 160},
                    {kInverted, 1, 3, 1, 6, 320}},
                   1280, scale);
  net.head_width = std::max<int64_t>(net.head_width, 1280);
  net.activation = kRelu6;
  return net;
}

// `size` is (large|small)[_minimal][_WIDTH], with a width as in MobileNetV2, or timm's own rw.
Net MobileNetV3(std::string_view size) {
  const bool small = size.starts_with("small");
  Runs runs = {{kSeparable, 1, 3, 1, 1, 16, kHasRelu},
               {kInverted, 1, 3, 2, 4, 24, kHasRelu},
               {kInverted, 1, 3, 1, 3, 24, kHasRelu | kGoesOn},
               {kInverted, 3, 5, 2, 3, 40, kHasRelu | kExcites},
               {kInverted, 1, 3, 2, 6, 80},
               {kInverted, 1, 3, 1, 2.5, 80, kGoesOn},
               {kInverted, 2, 3, 1, 2.3, 80, kGoesOn},
               {kInverted, 2, 3, 1, 6, 112, kExcites},
               {kInverted, 3, 5, 2, 6, 160, kExcites},
               {kPlain, 1, 1, 1, 1, 960, kNoShortcut}};
  if (small) {
    runs = {{kSeparable, 1, 3, 2, 1, 16, kHasRelu | kExcites},
            {kInverted, 1, 3, 2, 4.5, 24, kHasRelu},
            {kInverted, 1, 3, 1, 3.67, 24, kHasRelu | kGoesOn},
            {kInverted, 1, 5, 2, 4, 40, kExcites},
            {kInverted, 2, 5, 1, 6, 40, kExcites | kGoesOn},
            {kInverted, 2, 5, 1, 3, 48, kExcites},
            {kInverted, 3, 5, 2, 6, 96, kExcites},
            {kPlain, 1, 1, 1, 1, 576, kNoShortcut}};
  }
  Net net;
  net.head_width = small ? 1024 : 1280;
  net.head_after_pool = true;
  net.activation = kHardSwish;
  net.gate = [](const Value& x) { return HardSigmoid(x); };
  if (size == "rw") {
    runs.front().flags |= kNoShortcut;
    net.stem_width = 16;
    net.head_bias = false;
    net.epsilon = 1e-3F;
    AddStages(net, runs, {}, [](int64_t, int64_t inner) { return inner / 4; });
    return net;
  }
  if (absl::StrContains(size, "minimal")) {
    net.activation = kRelu;
    for (Run& run : runs) {
      run.kernel = std::min(run.kernel, 3);
      run.flags &= ~(kExcites | kHasRelu);
    }
  }
  const size_t last_part = size.rfind('_');
  const Scale scale = {
      .width = last_part == size.npos ? 1 : NumberAfter(size.substr(last_part), "_") / 100.0,
      .depth = size.ends_with('d') ? 1.2 : 1};
  net.stem_width = scale.width < 0.75 ? 16 : RoundWidth(16 * scale.width);
  net.squeeze_activation = kRelu;
  AddStages(net, runs, scale,
            [](int64_t, int64_t inner) { return RoundWidth(static_cast<double>(inner) / 4); });
  return net;
}

std::shared_ptr<Design> OfTimm(std::string_view name) {
  const bool of_tensorflow = absl::ConsumePrefix(&name, "tf_");
  Net net;
  if (absl::ConsumePrefix(&name, "efficientnet_")) {
    net = EfficientNet(name);
  } else if (absl::ConsumePrefix(&name, "efficientnetv2_")) {
    net = EfficientNetV2(name);
  } else if (absl::ConsumePrefix(&name, "mobilenetv2_")) {
    net = MobileNetV2(name);
  } else if (absl::ConsumePrefix(&name, "mobilenetv3_")) {
    net = MobileNetV3(name);
  } else {
    return nullptr;
  }
  net.same_padding = of_tensorflow;
  if (of_tensorflow) net.epsilon = 1e-3F;
  return net.Clone();
}

std::shared_ptr<Design> OfTorchvision(std::string_view name) {
  Net net;
  if (absl::ConsumePrefix(&name, "efficientnet_")) {
    const bool v2 = absl::ConsumePrefix(&name, "v2_");
    net = v2 ? EfficientNetV2(name) : EfficientNet(name);
    net.names = Net::Names::kTorchvisionEfficientNet;
    if (v2 || name.back() >= '5') net.epsilon = 1e-3F;
  } else if (name == "mobilenet_v2") {
    net = MobileNetV2("100");
    net.names = Net::Names::kTorchvisionV2;
  } else if (absl::ConsumePrefix(&name, "mobilenet_v3_")) {
    net = MobileNetV3(name);
    net.names = Net::Names::kTorchvisionV3;
    net.epsilon = 1e-3F;
  } else {
    return nullptr;
  }
  return net.Clone();
}

std::shared_ptr<Design> EfficientNetNamed(const Architecture& architecture) {
  return architecture.library == Library::kTimm ? OfTimm(architecture.name)
                                                : OfTorchvision(architecture.name);
}

constexpr Releases Bicubic(std::string_view names, int size, int resize) {
  return {.names = names,
          .size = size,
          .interpolation = Preprocessing::Interpolation::kBicubic,
          .resize = resize};
}

constexpr Releases kTorchvisionEfficientNets[] = {
    Bicubic("*efficientnet_b0.IMAGENET1K_V1", 224, 256),
    Bicubic("efficientnet_b1.IMAGENET1K_V1", 240, 256),
    {.names = "*efficientnet_b1.IMAGENET1K_V2", .size = 240, .resize = 255},
    Bicubic("*efficientnet_b2.IMAGENET1K_V1", 288, 288),
    Bicubic("*efficientnet_b3.IMAGENET1K_V1", 300, 320),
    Bicubic("*efficientnet_b4.IMAGENET1K_V1", 380, 384),
    Bicubic("*efficientnet_b5.IMAGENET1K_V1", 456, 456),
    Bicubic("*efficientnet_b6.IMAGENET1K_V1", 528, 528),
    Bicubic("*efficientnet_b7.IMAGENET1K_V1", 600, 600),
    {.names = "*efficientnet_v2_s.IMAGENET1K_V1", .size = 384, .resize = 384},
    {.names = "*efficientnet_v2_m.IMAGENET1K_V1", .size = 480, .resize = 480},
    {.names = "*efficientnet_v2_l.IMAGENET1K_V1",
     .size = 480,
     .colours = Colours::kHalf,
     .interpolation = Preprocessing::Interpolation::kBicubic,
     .resize = 480},
    {"mobilenet_v2.IMAGENET1K_V1 mobilenet_v3_large.IMAGENET1K_V1 "
     "*mobilenet_v3_small.IMAGENET1K_V1"},
    {.names = "*mobilenet_v2.IMAGENET1K_V2 *mobilenet_v3_large.IMAGENET1K_V2", .resize = 232}};

}  // namespace

extern const Family kEfficientNet = {EfficientNetNamed, kTorchvisionEfficientNets};

}  // namespace layertap::models
