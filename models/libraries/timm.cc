// timm's config.json: an architecture's name, `model_args` that change it, and `pretrained_cfg`.
#include <algorithm>

#include "layertap/core/errors.h"
#include "layertap/models/libraries/libraries.h"

namespace layertap::models {
namespace {

using Fit = Preprocessing::Fit;

// Each call gives a Config with no error yet. Early files hold these fields at their top.
Config Pretrained(const Config& json) {
  Config config = json.Fresh();
  return config.Has("pretrained_cfg") ? config.Child("pretrained_cfg") : config;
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
absl::Status ReadPreprocessing(const Config& json, int64_t side, Architecture& architecture) {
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
  Config arguments = json.Fresh().Child("model_args");
  Size2d size = {input[1], input[2]};
  if (!arguments.Flag("dynamic_img_size", false) || !pretrained.Has("input_size")) {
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

absl::StatusOr<Architecture> TimmArchitecture(const Config& json, const Arguments& arguments) {
  Config config = json.Fresh();
  LAYERTAP_ASSIGN_OR_RETURN(Architecture architecture,
                            ArchitectureNamed(absl::StrCat("timm:", config.Text("architecture"))));
  architecture.assumed_release.clear();
  Preprocessing& p = architecture.preprocessing;
  const bool any_size = architecture.Layout().positions.empty();
  LAYERTAP_RETURN_IF_ERROR(ReadPreprocessing(json, any_size ? 224 : p.height, architecture));

  // timm drops that many of the classifier's first outputs.
  Config pretrained = Pretrained(json);
  pretrained.Require("label_offset", {"0"});
  config.Fail(pretrained.status());
  architecture.EditDesign().classes = config.Integer("num_classes", 0, 0);

  // Beside the arguments, timm records the pooling of the model that it saved.
  const Config merged = (config.Has("global_pool") ? config.Only({"global_pool"}) : Config())
                            .Overridden(config.Child("model_args"));
  LAYERTAP_RETURN_IF_ERROR(config.status());
  for (const std::string& key : merged.keys()) architecture.configured.insert(key);
  for (const auto& option : arguments) architecture.stated.insert(option.first);

  // Only an `img_size` from the user changes the size that was settled above.
  const Size2d size = {p.height, p.width};
  LAYERTAP_RETURN_IF_ERROR(ApplyTimmArguments(merged.Overridden(Config(arguments)), architecture));
  if (!arguments.contains("img_size")) {
    LAYERTAP_RETURN_IF_ERROR(architecture.SetImageSize(size));
  }
  return architecture;
}

absl::Status ApplyTimmArguments(Config arguments, Architecture& architecture) {
  architecture.channels = arguments.Integer("in_chans", architecture.channels);
  if (arguments.Has("img_size")) {
    arguments.Fail(architecture.SetImageSize(arguments.Size("img_size", 224)));
  }
  Design& design = architecture.EditDesign();
  design.ReadTimmArguments(arguments, architecture);
  design.classes = arguments.Integer("num_classes", design.classes, 0);
  arguments.RefuseUnread({"drop_rate", "drop_path_rate", "drop_block_rate", "pos_drop_rate",
                          "patch_drop_rate", "proj_drop_rate", "attn_drop_rate", "weight_init",
                          "fix_init", "zero_init_last", "head_init_scale", "dynamic_img_size"});
  return arguments.status();
}

absl::StatusOr<Architecture> TimmPreprocessing(const Config& json) {
  Config pretrained = Pretrained(json);
  if (!pretrained.Has("mean") || !pretrained.Has("input_size")) {
    return InvalidArgument("its config.json does not record its preprocessing");
  }
  Architecture architecture;
  LAYERTAP_RETURN_IF_ERROR(ReadPreprocessing(json, 224, architecture));
  return architecture;
}

}  // namespace layertap::models
