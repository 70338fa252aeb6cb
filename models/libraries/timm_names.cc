// timm's architectures by name, with the preprocessing of each of their published weights.
#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/models/libraries/architecture.h"

namespace layertap::models {
namespace {

using absl::StrContains;

enum class Colours { kImageNet, kHalf, kClip };

// Published weights that share their preprocessing.
struct Group {
  // Each is NAME.TAG, with * before an architecture's default.
  std::string_view releases;
  int size;
  double crop_fraction;
  Colours colours;
  Preprocessing::Interpolation interpolation;
  Preprocessing::Fit fit;
};

constexpr Group kGroups[] = {
#include "timm_releases.inc"
};

std::vector<std::string_view> Split(std::string_view text, char separator) {
  return absl::StrSplit(text, separator);
}

// The number after the first `marker` in `name`.
int NumberAfter(std::string_view name, std::string_view marker) {
  name.remove_prefix(name.find(marker) + marker.size());
  int number = 0;
  return absl::SimpleAtoi(name.substr(0, name.find_first_not_of("0123456789")), &number) ? number
                                                                                         : 0;
}

// [wide_]resne[x]tDEPTH[STEM][_GROUPSxWIDTHd]
ResNetConfig ResNet(std::string_view name) {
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
  ResNetConfig config = {.names = {.stem = {"conv1", "bn1", "act1"},
                                   .layers = {{{"conv1", "bn1", "act1"},
                                               {"conv2", "bn2", "act2"},
                                               {"conv3", "bn3", "act3"}}},
                                   .pool = "global_pool",
                                   .pool_flattens = true},
                         .depths = {depth.blocks.begin(), depth.blocks.end()},
                         .bottleneck = depth.bottleneck};
  if (!depth.bottleneck) config.widths = {64, 128, 256, 512};
  if (name.starts_with("wide_")) config.group_width = 128;
  if (name.starts_with("resnext")) {
    config.groups = NumberAfter(name, "_");
    config.group_width = NumberAfter(name.substr(name.find('_')), "x");
  }
  const char stem = Split(name, '_')[0].back();
  if (stem == 'c' || stem == 'd') config.stem_widths = {32, 32, 64};
  if (stem == 's') config.stem_widths = {64, 64, 128};
  if (stem == 't') config.stem_widths = {24, 32, 64};
  config.pooled_shortcut = stem == 'd' || stem == 't';
  return config;
}

// (vit|deit|deit3)_SIZE[_distilled]_patchN[_reg4]_(224|384|dinov2)
VitConfig Vit(std::string_view name, int image_size) {
  struct Size {
    std::string_view name;
    int width;
    int depth;
    int heads;
  };
  constexpr Size kSizes[] = {{"tiny", 192, 12, 3},    {"small", 384, 12, 6},
                             {"medium", 512, 12, 8},  {"base", 768, 12, 12},
                             {"large", 1024, 24, 16}, {"huge", 1280, 32, 16},
                             {"giant", 1536, 40, 24}};
  const Size& size = *std::ranges::find(kSizes, Split(name, '_')[1], &Size::name);
  const int patch = NumberAfter(name, "patch");
  VitConfig config = {.width = size.width,
                      .depth = size.depth,
                      .heads = size.heads,
                      .mlp_width = 4 * size.width,
                      .layer_scale = name.starts_with("deit3") || name.ends_with("dinov2"),
                      .patch = patch,
                      .position_grid = image_size / patch,
                      .antialias = true};
  if (size.name == "giant") {
    config.gated = true;
    config.activation = Activation::kSilu;
    config.mlp_width = 8192;
  }
  if (StrContains(name, "reg4")) config.extra_tokens = 4;
  if (StrContains(name, "reg4") || name.starts_with("deit3")) config.prefix_positions = 0;
  if (StrContains(name, "distilled")) {
    config.names.extra_tokens = "dist_token";
    config.extra_tokens = 1;
    config.prefix_positions = 2;
    config.head = VitConfig::Head::kDistilled;
  }
  return config;
}

// convnext[v2]_SIZE[_ols|_hnf|_mlp]
ConvNextConfig ConvNext(std::string_view name) {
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
  const Size& size = *std::ranges::find(kSizes, Split(name, '_')[1], &Size::name);
  const int64_t width = size.width;
  const bool v2 = name.starts_with("convnextv2");
  ConvNextConfig config = {.depths = {size.depths.begin(), size.depths.end()},
                           .widths = {width, 2 * width, 4 * width, 8 * width},
                           .conv_mlp = width < 96 || name.ends_with("_hnf"),
                           .layer_scale = !v2,
                           .response_norm = v2,
                           .epsilon = size.name == "xxlarge" ? 1e-5F : 1e-6F,
                           .norm_before_pool = name.ends_with("_hnf"),
                           .head_width = name.ends_with("_mlp") ? 8 * width : 0};
  if (name.ends_with("_ols")) {
    config.stem =
        size.name == "nano" ? ConvNextConfig::Stem::kOverlap : ConvNextConfig::Stem::kTiered;
  }
  return config;
}

absl::StatusOr<Architecture> Make(std::string_view name, const Group& group) {
  Architecture architecture = {
      .name = std::string(name),
      .preprocessing = {.fit = group.fit, .interpolation = group.interpolation},
      .crop_fraction = group.crop_fraction};
  if (group.colours != Colours::kImageNet) {
    architecture.preprocessing.mean = group.colours == Colours::kClip ? kClipMean : kHalf;
    architecture.preprocessing.std = group.colours == Colours::kClip ? kClipStd : kHalf;
  }
  LAYERTAP_RETURN_IF_ERROR(architecture.SetImageSize(group.size));
  if (name.starts_with("convnext")) {
    architecture.family = ConvNext(name);
  } else if (StrContains(name, "patch")) {
    architecture.family = Vit(name, group.size);
  } else {
    architecture.family = ResNet(name);
  }
  std::visit([](auto& family) { family.classes = 1000; }, architecture.family);
  return architecture;
}

}  // namespace

std::vector<std::string> TimmReleases() {
  std::vector<std::string> releases;
  for (const Group& group : kGroups) {
    for (const std::string_view release : Split(group.releases, ' ')) {
      releases.emplace_back(absl::StripPrefix(release, "*"));
    }
  }
  return releases;
}

absl::StatusOr<Architecture> TimmArchitecture(std::string_view name) {
  const std::string_view base = name.substr(0, name.find('.'));
  std::vector<std::string> architectures;
  std::string tags;
  for (const Group& group : kGroups) {
    for (std::string_view release : Split(group.releases, ' ')) {
      const bool is_default = absl::ConsumePrefix(&release, "*");
      const std::string_view own = release.substr(0, release.find('.'));
      if (is_default) architectures.emplace_back(own);
      if (own != base) continue;
      if (name == base && is_default) {
        LAYERTAP_ASSIGN_OR_RETURN(Architecture architecture, Make(base, group));
        architecture.assumed_release = release;
        return architecture;
      }
      if (name == release) return Make(base, group);
      absl::StrAppend(&tags, tags.empty() ? "" : ", ", release);
    }
  }
  if (tags.empty()) return UnknownArchitecture("timm", base, architectures);
  return InvalidArgument("timm has no weights ", Quote(name), ": it has ", tags);
}

}  // namespace layertap::models
