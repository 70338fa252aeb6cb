#include "layertap/job/settings.h"

#include <charconv>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "layertap/core/text.h"

namespace layertap {
namespace {

using Facts = std::vector<std::pair<std::string_view, std::string>>;

// The shortest digits that give the same floats again.
std::string Join(const std::array<float, 3>& values) {
  return absl::StrJoin(values, ",", [](std::string* text, float value) {
    std::array<char, 32> digits{};
    text->append(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
  });
}

Facts PreprocessingFacts(const Settings& settings) {
  using Fit = Preprocessing::Fit;
  const Preprocessing& p = *settings.preprocessing;
  const bool crops = p.fit == Fit::kCrop || p.fit == Fit::kStretchCrop;
  const bool floor = p.crop_rounding == Preprocessing::CropRounding::kFloor;
  return {
      {"image size", absl::StrCat(p.height, "x", p.width)},
      {"fit", std::string(kFitNames[static_cast<int>(p.fit)])},
      {"resize", crops ? absl::StrCat(p.resize_height, "x", p.resize_width) : "none"},
      {"interpolation", std::string(kInterpolationNames[static_cast<int>(p.interpolation)])},
      {"crop rounding", !crops  ? "none"
                        : floor ? "floor"
                                : "half-to-even"},
      {"scaling", p.scaling == Preprocessing::Scaling::kDivideF32 ? "divide-f32" : "multiply-f64"},
      {"mean", Join(p.mean)},
      {"std", Join(p.std)},
      {"exif", settings.apply_exif ? "apply" : "ignore"}};
}

std::string DescribeTaps(const Settings& settings) {
  std::vector<std::string> taps;
  taps.reserve(settings.origins.size());
  for (size_t i = 0; i < settings.origins.size(); ++i) {
    taps.push_back(
        absl::StrCat(settings.layout.columns[i].name, " (", ToString(settings.origins[i]), ")"));
  }
  return Printable(absl::StrJoin(taps, ", "));
}

std::string_view OutputDType(const Settings& settings) {
  for (const Column& column : settings.layout.columns) {
    if (IsFloat(column.dtype)) return DTypeName(column.dtype);
  }
  return "f32";
}

}  // namespace

std::string ToString(const TapOrigin& origin) {
  return absl::StrCat(origin.node, origin.pools.empty() ? "" : ":",
                      absl::StrJoin(origin.pools, ":"));
}

std::string DescribePreprocessing(const Settings& settings) {
  if (!settings.preprocessing) return "none";
  return absl::StrJoin(PreprocessingFacts(settings), ", ", absl::PairFormatter(" "));
}

std::vector<std::string> Differences(const Settings& before, const Settings& now) {
  std::vector<std::string> differences;
  const auto compare = [&](std::string_view what, std::string_view old, std::string_view current) {
    if (old != current)
      differences.push_back(absl::StrCat("the ", what, " was ", old, " and is now ", current));
  };
  compare("list of taps", DescribeTaps(before), DescribeTaps(now));
  compare("input", before.preprocessing ? "images" : "arrays",
          now.preprocessing ? "images" : "arrays");
  if (before.preprocessing && now.preprocessing) {
    const Facts old = PreprocessingFacts(before);
    const Facts current = PreprocessingFacts(now);
    for (size_t i = 0; i < old.size(); ++i) compare(old[i].first, old[i].second, current[i].second);
  }
  // The hash covers the taps and the preprocessing too, and says nothing new when they differ.
  if (before.model_hash != now.model_hash) {
    if (before.model_name != now.model_name) {
      compare("model", Quote(before.model_name), Quote(now.model_name));
    } else if (differences.empty()) {
      differences.push_back(
          absl::StrCat("the model ", Quote(now.model_name), " has other weights or layers"));
    }
  }
  compare("precision", before.precision, now.precision);
  compare("format", FormatName(before.layout.format), FormatName(now.layout.format));
  compare("output dtype", OutputDType(before), OutputDType(now));
  if (differences.empty() && before.layout != now.layout)
    differences.emplace_back("the taps have other shapes");
  return differences;
}

}  // namespace layertap
