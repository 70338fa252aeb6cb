// timm's config.json: an architecture's name, `model_args` that change it, and `pretrained_cfg`.
#include <algorithm>

#include "layertap/core/errors.h"
#include "layertap/models/libraries/architecture.h"
#include "layertap/models/libraries/config.h"

namespace layertap::models {
namespace {

using Fit = Preprocessing::Fit;

// Each call gives a Config with no error yet. Early files hold these fields at their top.
Config Pretrained(const Json& json) {
  Config config(json);
  return config.Find("pretrained_cfg") != nullptr ? config.Child("pretrained_cfg") : config;
}

absl::Status ReadInterpolation(Config pretrained, Preprocessing& p) {
  using enum Preprocessing::Interpolation;
  p.interpolation = pretrained.Choice("interpolation", kBicubic,
                                      {{"bilinear", kBilinear},
                                       {"bicubic", kBicubic},
                                       {"nearest", kNearest},
                                       {"lanczos", kLanczos},
                                       {"box", kBox},
                                       {"hamming", kHamming}});
  return pretrained.status();
}

absl::Status ReadColours(Config pretrained, Preprocessing& p) {
  p.mean = pretrained.Colour("mean", Preprocessing().mean);
  p.std = pretrained.Deviation("std", Preprocessing().std);
  return pretrained.status();
}

absl::Status ReadGeometry(Config pretrained, Architecture& architecture) {
  const double fraction = pretrained.Real("crop_pct", 0.875);
  if (fraction > 1) pretrained.Refuse("crop_pct");
  Fit& fit = architecture.preprocessing.fit;
  fit = pretrained.Choice("crop_mode", Fit::kCrop,
                          {{"center", Fit::kCrop},
                           {"squash", fraction < 1 ? Fit::kStretchCrop : Fit::kStretch},
                           {"border", Fit::kPad}});
  if (fit == Fit::kPad && fraction < 1) pretrained.Refuse("crop_mode");
  architecture.crop_fraction = fraction;
  return pretrained.status();
}

// `side` serves if the config has no size.
absl::Status ReadPreprocessing(const Json& json, int64_t side, Architecture& architecture) {
  Preprocessing& p = architecture.preprocessing;
  architecture.gaps.interpolation = ReadInterpolation(Pretrained(json), p);
  architecture.gaps.colours = ReadColours(Pretrained(json), p);
  architecture.GiveUpGeometry(ReadGeometry(Pretrained(json), architecture));

  Config pretrained = Pretrained(json);
  const std::vector<int64_t> input = pretrained.Integers("input_size", {3, side, side});
  if (input.size() != 3) pretrained.Invalid("input_size", "[channels, height, width]");
  LAYERTAP_RETURN_IF_ERROR(pretrained.status());
  architecture.channels = input[0];
  if (input[0] != 3) architecture.configured.emplace("in_chans");

  // A model that takes any size is given `input_size`, whatever size it was built for.
  Config arguments = Config(json).Child("model_args");
  Size2d size = {input[1], input[2]};
  if (!arguments.Flag("dynamic_img_size", false) || pretrained.Find("input_size") == nullptr) {
    size = arguments.Size("img_size", size);
  }
  LAYERTAP_RETURN_IF_ERROR(arguments.status());
  LAYERTAP_RETURN_IF_ERROR(architecture.SetImageSize(size));
  // timm does not pass the filter on to its resize for sizes that are not square.
  if (p.fit == Fit::kCrop && p.resize_height != p.resize_width) {
    p.interpolation = Preprocessing::Interpolation::kBilinear;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Architecture> TimmArchitecture(const Json& json, const Json& arguments) {
  Config config(json);
  LAYERTAP_ASSIGN_OR_RETURN(Architecture architecture,
                            TimmArchitecture(config.Text("architecture")));
  architecture.assumed_release.clear();
  Preprocessing& p = architecture.preprocessing;
  auto* vit = std::get_if<VitConfig>(&architecture.family);
  LAYERTAP_RETURN_IF_ERROR(ReadPreprocessing(json, vit != nullptr ? p.height : 224, architecture));

  // timm drops that many of the classifier's first outputs.
  Config pretrained = Pretrained(json);
  pretrained.Require("label_offset", {"0"});
  config.Fail(pretrained.status());
  std::visit([&](auto& family) { family.classes = config.Integer("num_classes", 0, 0); },
             architecture.family);

  // Beside the arguments, timm records the pooling of the model that it saved.
  Json merged = {.kind = Json::Kind::kObject};
  if (const Json* pool = config.Find("global_pool")) merged.items.push_back(*pool);
  config.Child("model_args");
  LAYERTAP_RETURN_IF_ERROR(config.status());
  if (const Json* own = config.Find("model_args")) merged = Overridden(std::move(merged), *own);
  for (const Json& option : merged.items) architecture.configured.insert(option.key);
  merged = Overridden(std::move(merged), arguments);
  for (const Json& option : arguments.items) architecture.stated.insert(option.key);

  // Only an `img_size` from the user changes the size that was settled above.
  const Size2d size = {p.height, p.width};
  LAYERTAP_RETURN_IF_ERROR(ApplyTimmArguments(merged, architecture));
  if (arguments.Find("img_size") == nullptr) {
    LAYERTAP_RETURN_IF_ERROR(architecture.SetImageSize(size));
  }
  return architecture;
}

absl::StatusOr<Architecture> TimmPreprocessing(const Json& json) {
  Config pretrained = Pretrained(json);
  if (pretrained.Find("mean") == nullptr || pretrained.Find("input_size") == nullptr) {
    return InvalidArgument("its config.json does not record its preprocessing");
  }
  Architecture architecture;
  LAYERTAP_RETURN_IF_ERROR(ReadPreprocessing(json, 224, architecture));
  return architecture;
}

}  // namespace layertap::models
