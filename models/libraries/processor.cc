// transformers' preprocessor_config.json, as its Pillow image processors apply it.
#include <algorithm>
#include <cmath>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/models/libraries/libraries.h"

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
  // Whether it has no Pillow backend, and resizes numbers that it does not round to bytes.
  bool resizes_floats = false;
};

constexpr Processor kProcessors[] = {
    {"ViT", "vit", 224, true, 0, 2},
    {"DeiT", "deit", 256, true, 224, 3},
    {"ConvNext", "resnet", 384, false, 0, 3},
    {"Bit", "dinov2", 224, false, 224, 3, kClipMean, kClipStd},
    {"CLIP", "clip", 224, false, 224, 3, kClipMean, kClipStd},
    {"Siglip", "siglip", 224, false, 0, 3},
    {"DINOv3ViT", "dinov3", 224, true, 0, 2, Preprocessing().mean, Preprocessing().std, true},
};

// Null after an error in `config`.
const Processor* FindProcessor(Config& config, Config model) {
  Config own_code = config.Child("auto_map");
  own_code.Require("AutoImageProcessor", {});
  own_code.Require("AutoFeatureExtractor", {});
  if (!config.status().ok()) return nullptr;
  const std::string_view type =
      config.Text("image_processor_type",
                  config.Text("feature_extractor_type", model.Text("image_processor_type")));
  const std::string_view model_type = model.Text("model_type");
  for (const Processor& processor : kProcessors) {
    if (type.empty() ? model_type.starts_with(processor.model_type)
                     : type.starts_with(absl::StrCat(processor.name, "ImageProcessor")) ||
                           type == absl::StrCat(processor.name, "FeatureExtractor")) {
      return &processor;
    }
  }
  config.Fail(Unimplemented("the image_processor_type ",
                            type.empty() ? "of " + Quote(model_type) : Quote(type),
                            " is not implemented"));
  return nullptr;
}

// A null takes the place of the class's default, and so turns a step off.
bool IsOn(Config& config, std::string_view key, bool by_default) {
  return config.Flag(key, by_default) && !config.IsNull(key);
}

// For the same reason, transformers fails on a null where a step needs a value.
void NeedValue(Config& config, std::string_view key) {
  if (config.IsNull(key)) config.Invalid(key, "given");
}

struct Target {
  Size2d size;
  bool exact;  // Otherwise `size` is the short side.
};

Target ReadTarget(Config& config, std::string_view key, int fallback, bool square) {
  NeedValue(config, key);
  if (!config.IsObject(key)) return {config.Size(key, fallback), square || config.Count(key) > 0};
  Config sides = config.Child(key);
  const bool exact = !sides.Has("shortest_edge");
  const auto side = [&](std::string_view name) { return sides.Integer(name, 0, 1, kMaxImageSide); };
  const Size2d size = exact ? Size2d(side("height"), side("width")) : side("shortest_edge");
  if (size.height == 0 || size.width == 0) config.Refuse(key);
  for (const std::string_view limit : {"longest_edge", "max_height", "max_width"}) {
    sides.Require(limit, {});
  }
  return {size, exact};
}

// If it fails, it still sets the input's size, where the file has one.
void ReadGeometry(Config& config, const Processor& processor, Architecture& architecture) {
  Preprocessing& p = architecture.preprocessing;
  const bool square = IsOn(config, "default_to_square", processor.square);
  const bool crops = IsOn(config, "do_center_crop", processor.crop > 0);
  if (!IsOn(config, "do_resize", true)) {
    config.Refuse("do_resize");
    if (!crops) return;
  }
  const Target resize = ReadTarget(config, "size", processor.size, square);
  const Size2d crop =
      crops ? ReadTarget(config, "crop_size", processor.crop, true).size : resize.size;
  // Without a size, the step pads a batch to its largest picture, and here all have one size.
  if (IsOn(config, "do_pad", false)) config.Require("pad_size", {});
  config.Require("use_square_size", {"false"});
  config.Require("input_data_format", {"'channels_last'"});
  if (crop.height == 0 || crop.width == 0) return config.Refuse("crop_size");
  p.height = static_cast<int>(crop.height);
  p.width = static_cast<int>(crop.width);
  if (processor.name == "ConvNext") {
    // `size` is the crop. From 384 on, the picture is stretched to it instead.
    if (resize.exact || crops) return config.Refuse(crops ? "do_center_crop" : "size");
    const bool stretches = resize.size.height >= 384;
    if (!stretches) NeedValue(config, "crop_pct");
    p.fit = stretches ? Fit::kStretch : Fit::kCrop;
    architecture.crop_fraction = stretches ? 1 : config.Real("crop_pct", 0.875);
    if (architecture.crop_fraction > 1) return config.Refuse("crop_pct");
    return config.Fail(architecture.SetImageSize(resize.size));
  }
  // Without a crop, the size would differ from picture to picture.
  if (!crops && !resize.exact) return config.Refuse("do_center_crop");
  if (crop.height > resize.size.height || crop.width > resize.size.width) {
    return config.Refuse("crop_size");
  }
  p.resize_height = static_cast<int>(resize.size.height);
  p.resize_width = static_cast<int>(resize.size.width);
  const bool whole = p.height == p.resize_height && p.width == p.resize_width;
  p.fit = !resize.exact ? Fit::kCrop : whole ? Fit::kStretch : Fit::kStretchCrop;
}

absl::Status ReadInterpolation(Config config, const Processor& processor, Preprocessing& p) {
  using enum Preprocessing::Interpolation;
  // By Pillow's numbers.
  constexpr Preprocessing::Interpolation kFilters[] = {kNearest, kLanczos, kBilinear,
                                                       kBicubic, kBox,     kHamming};
  NeedValue(config, "resample");
  p.interpolation = kFilters[config.Integer("resample", processor.resample, 0, 5)];
  // PyTorch's other filters are not Pillow's.
  if (processor.resizes_floats) config.Require("resample", {"2", "3"});
  return config.status();
}

absl::Status ReadColours(Config config, const Processor& processor, Preprocessing& p) {
  p.mean = {0, 0, 0};
  p.std = {1, 1, 1};
  if (IsOn(config, "do_normalize", true)) {
    NeedValue(config, "image_mean");
    NeedValue(config, "image_std");
    p.mean = config.Colour("image_mean", processor.mean);
    p.std = config.Deviation("image_std", processor.std);
  }
  double white = 255;
  if (IsOn(config, "do_rescale", true)) {
    NeedValue(config, "rescale_factor");
    white *= config.Real("rescale_factor", 1.0 / 255);
    if (white < 1e-6) config.Refuse("rescale_factor");
  }
  LAYERTAP_RETURN_IF_ERROR(config.status());
  // Here white is 1 before the mean is taken off, so another scale goes into the mean and the std.
  for (size_t i = 0; i < p.mean.size() && std::abs(white - 1) > 1e-7; ++i) {
    p.mean[i] = static_cast<float>(p.mean[i] / white);
    p.std[i] = static_cast<float>(p.std[i] / white);
  }
  return absl::OkStatus();
}

}  // namespace

void ReadProcessor(const Config& json, const Config& model, Architecture& architecture) {
  Config config = json.Fresh();
  const Processor* processor = FindProcessor(config, model.Fresh());
  if (processor == nullptr) {
    architecture.gaps = PreprocessingGaps::Everywhere(config.status());
  } else {
    Preprocessing& p = architecture.preprocessing;
    architecture.gaps.interpolation = ReadInterpolation(json.Fresh(), *processor, p);
    architecture.gaps.colours = ReadColours(json.Fresh(), *processor, p);
    ReadGeometry(config, *processor, architecture);
    if (processor->resizes_floats) p.resize_order = Preprocessing::ResizeOrder::kUnrounded;
  }
  architecture.GiveUpGeometry(config.status());
}

}  // namespace layertap::models
