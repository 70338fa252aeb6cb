#include "layertap/models/photos.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "layertap/core/status_macros.h"
#include "layertap/extract/pixels.h"

namespace layertap::models {
namespace {

bool IsUniform(const std::array<float, 3>& colour) {
  return colour[0] == colour[1] && colour[1] == colour[2];
}

std::string Describe(const std::array<float, 3>& colour) {
  return IsUniform(colour) ? absl::StrCat(colour[0]) : absl::StrJoin(colour, ",");
}

// Published weights use only these fits and filters.
std::string DescribeFit(const Preprocessing& p) {
  if (p.fit == Preprocessing::Fit::kNative) return "resize where one is needed";
  const std::string size = absl::StrCat(p.height, "x", p.width);
  if (p.fit == Preprocessing::Fit::kStretch) return "stretch to " + size;
  return absl::StrCat(p.fit == Preprocessing::Fit::kCrop ? "resize to " : "stretch to ",
                      std::min(p.resize_height, p.resize_width), ", crop to ", size);
}

std::string Describe(const Preprocessing& p) {
  const bool bicubic = p.interpolation == Preprocessing::Interpolation::kBicubic;
  return absl::StrCat(bicubic ? "bicubic " : "bilinear ", DescribeFit(p), ", mean ",
                      Describe(p.mean), ", std ", Describe(p.std));
}

}  // namespace

absl::Status DescribeGaps(const PreprocessingGaps& gaps) {
  absl::Status first;
  std::vector<std::string> flags;
  for (const auto& [gap, flag] : {std::pair(&gaps.geometry, "options.fit"),
                                  std::pair(&gaps.interpolation, "options.interpolation"),
                                  std::pair(&gaps.colours, "options.mean and options.std")}) {
    first.Update(*gap);
    if (!gap->ok()) flags.emplace_back(flag);
  }
  if (first.ok()) return first;
  return absl::InvalidArgumentError(
      absl::StrCat(first.message(), ". For photos, replace it with ", absl::StrJoin(flags, ", ")));
}

absl::StatusOr<Model> WithPreprocessingOf(const Architecture& architecture, const Model& model) {
  if (architecture.channels != 1 && architecture.channels != 3) {
    return model.WithNote(absl::StrCat("the model has ", architecture.channels,
                                       " input channels, so it takes arrays and no photos"));
  }
  if (!architecture.gaps.empty()) {
    return model.WithNote(absl::StrCat(kGapsNote, DescribeGaps(architecture.gaps).message()));
  }
  const Preprocessing& own = architecture.preprocessing;
  const bool averaged = architecture.channels == 1 && !(IsUniform(own.mean) && IsUniform(own.std));
  const Preprocessing p = AdaptToPort(own, {.channels = static_cast<int>(architecture.channels)});
  LAYERTAP_ASSIGN_OR_RETURN(Model result, model.WithPreprocessing(p));
  if (!architecture.assumed_release.empty()) {
    result = result.WithNote(absl::StrCat(
        "assumed the preprocessing of ", architecture.assumed_release, ": ", Describe(p),
        ". For that of other weights, name their tag after the architecture"));
  }
  if (!averaged) return result;
  return result.WithNote(
      absl::StrCat("photos become grey, with the averages of the colours' mean "
                   "and std: ",
                   Describe(p.mean), " and ", Describe(p.std)));
}

}  // namespace layertap::models
