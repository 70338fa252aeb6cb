// transformers' preprocessor_config.json, as its Pillow image processors apply it.
#include <algorithm>
#include <cmath>

#include "layertap/core/errors.h"
#include "layertap/models/libraries/architecture.h"
#include "layertap/models/libraries/config.h"

namespace layertap::models {
namespace {

using Fit = Preprocessing::Fit;

// A processor class, with its defaults.
struct Processor {
  std::string_view name;
  std::string_view model_type;  // It is this type's processor where a file names none.
  int size;
  bool square;  // Whether one number means both sides, and not the short side.
  int crop;     // 0 if it does not crop.
  int resample;
  std::array<float, 3> mean = kHalf;
  std::array<float, 3> std = kHalf;
};

constexpr Processor kProcessors[] = {
    {"ViT", "vit", 224, true, 0, 2},
    {"DeiT", "deit", 256, true, 224, 3},
    {"ConvNext", "resnet", 384, false, 0, 3},
    {"Bit", "dinov2", 224, false, 224, 3, kClipMean, kClipStd},
    {"CLIP", "clip", 224, false, 224, 3, kClipMean, kClipStd},
};

const Processor* FindProcessor(Config& config, std::string_view model_type) {
  const std::string_view key = config.Find("image_processor_type") != nullptr
                                   ? "image_processor_type"
                                   : "feature_extractor_type";
  const std::string_view type = config.Text(key);
  for (const Processor& processor : kProcessors) {
    if (type.empty() ? model_type.starts_with(processor.model_type)
                     : type.starts_with(absl::StrCat(processor.name, "ImageProcessor")) ||
                           type == absl::StrCat(processor.name, "FeatureExtractor")) {
      return &processor;
    }
  }
  config.Refuse(key);
  return nullptr;
}

struct Target {
  Size2d size;
  bool exact;  // Otherwise `size` is the short side.
};

Target ReadTarget(Config& config, std::string_view key, int fallback, bool square) {
  const Json* value = config.Find(key);
  if (value == nullptr || value->kind != Json::Kind::kObject) {
    return {config.Size(key, fallback), square || (value != nullptr && !value->items.empty())};
  }
  Config sides = config.Child(key);
  const bool exact = sides.Find("shortest_edge") == nullptr;
  const auto side = [&](std::string_view name) { return sides.Integer(name, 0, 1, kMaxImageSide); };
  const Size2d size = exact ? Size2d(side("height"), side("width")) : side("shortest_edge");
  for (const std::string_view limit : {"longest_edge", "max_height", "max_width"}) {
    sides.Require(limit, {});
  }
  return {size, exact};
}

void ReadGeometry(Config& config, const Processor& processor, Architecture& architecture) {
  Preprocessing& p = architecture.preprocessing;
  const Target resize = ReadTarget(config, "size", processor.size, processor.square);
  const bool crops = config.Flag("do_center_crop", processor.crop > 0);
  if (processor.name == "ConvNext") {
    // `size` is the crop. From 384 on, the picture is stretched to it instead.
    if (resize.exact || crops) return config.Refuse(crops ? "do_center_crop" : "size");
    const bool stretches = resize.size.height >= 384;
    p.fit = stretches ? Fit::kStretch : Fit::kCrop;
    architecture.crop_fraction = stretches ? 1 : config.Real("crop_pct", 0.875);
    if (architecture.crop_fraction > 1) return config.Refuse("crop_pct");
    return config.Fail(architecture.SetImageSize(resize.size));
  }
  // Without a crop, the size would differ from picture to picture.
  if (!crops && !resize.exact) return config.Refuse("do_center_crop");
  const Size2d crop =
      crops ? ReadTarget(config, "crop_size", processor.crop, true).size : resize.size;
  if (crop.height > resize.size.height || crop.width > resize.size.width) {
    return config.Refuse("crop_size");
  }
  p.height = static_cast<int>(crop.height);
  p.width = static_cast<int>(crop.width);
  p.resize_height = static_cast<int>(resize.size.height);
  p.resize_width = static_cast<int>(resize.size.width);
  const bool whole = p.height == p.resize_height && p.width == p.resize_width;
  p.fit = !resize.exact ? Fit::kCrop : whole ? Fit::kStretch : Fit::kStretchCrop;
}

void ReadColours(Config& config, const Processor& processor, Preprocessing& p) {
  config.Require("do_rescale", {"true"});
  if (std::abs(config.Real("rescale_factor", 1.0 / 255) * 255 - 1) > 1e-7) {
    config.Refuse("rescale_factor");
  }
  const bool normalises = config.Flag("do_normalize", true);
  p.mean = normalises ? config.Colour("image_mean", processor.mean) : std::array<float, 3>{};
  p.std = normalises ? config.Colour("image_std", processor.std) : std::array<float, 3>{1, 1, 1};
}

}  // namespace

absl::Status ReadProcessor(const Json& json, Architecture& architecture) {
  using enum Preprocessing::Interpolation;
  // By Pillow's numbers.
  constexpr Preprocessing::Interpolation kFilters[] = {kNearest, kLanczos, kBilinear,
                                                       kBicubic, kBox,     kHamming};
  Config config(json);
  const Processor* processor = FindProcessor(config, architecture.name);
  if (processor == nullptr) return config.status();
  config.Require("auto_map", {});
  config.Require("do_resize", {"true"});
  config.Require("do_pad", {"false"});
  config.Require("use_square_size", {"false"});
  config.Require("default_to_square", {processor->square ? "true" : "false"});
  architecture.preprocessing.interpolation =
      kFilters[config.Integer("resample", processor->resample, 0, 5)];
  ReadGeometry(config, *processor, architecture);
  ReadColours(config, *processor, architecture.preprocessing);
  LAYERTAP_RETURN_IF_ERROR(config.status());
  return CheckPreprocessing(architecture.preprocessing);
}

}  // namespace layertap::models
