#include "layertap/job/settings.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap {
namespace {

struct Fact {
  std::string_view name;
  std::string value;
  // Whether a description leaves it out, because it has the value that its absence means.
  bool implied = false;
};
using Facts = std::vector<Fact>;

// The shortest digits that give the same numbers again.
template <typename T, size_t kCount>
std::string Join(const std::array<T, kCount>& values) {
  return absl::StrJoin(values, ",", [](std::string* text, T value) {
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
      {"exif", settings.apply_exif ? "apply" : "ignore"},
      {"resize order", std::string(kResizeOrderNames[static_cast<int>(p.resize_order)]),
       p.resize_order == Preprocessing::ResizeOrder::kPillow12},
      {"order of channels", std::string(kChannelNames[static_cast<int>(p.channels)]),
       p.channels == Preprocessing::Channels::kRgb},
      {"pixel range", p.pixel_range ? ToString(*p.pixel_range) : "not set", !p.pixel_range},
      {"background", p.background ? Join(*p.background) : "not set", !p.background}};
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

std::string ToString(const Preprocessing::PixelRange& range) {
  return range.of_image ? "image" : Join(std::array{range.low, range.high});
}

absl::StatusOr<Preprocessing::PixelRange> ParsePixelRange(std::string_view text) {
  Preprocessing::PixelRange range = {.of_image = text == "image"};
  const std::vector<std::string_view> ends = absl::StrSplit(text, ',');
  if (range.of_image || (ends.size() == 2 && absl::SimpleAtod(ends[0], &range.low) &&
                         absl::SimpleAtod(ends[1], &range.high) && range.low < range.high &&
                         std::isfinite(range.high - range.low))) {
    return range;
  }
  return InvalidArgument(
      "--pixel-range takes a number and a higher one, such as 0,4095, or 'image', not ",
      Quote(text));
}

absl::StatusOr<std::array<uint8_t, 3>> ParseBackground(std::string_view text) {
  const std::string name = absl::AsciiStrToLower(text);
  std::string_view numbers = name;
  if (name == "white") numbers = "255,255,255";
  if (name == "black") numbers = "0,0,0";
  const bool hexadecimal = numbers.size() == 7 && numbers[0] == '#';
  std::vector<std::string_view> parts = absl::StrSplit(numbers, ',');
  if (hexadecimal) parts = absl::StrSplit(numbers.substr(1), absl::ByLength(2));
  std::array<uint8_t, 3> colour{};
  for (size_t c = 0; c < 3; ++c) {
    uint32_t value = 0;
    if (parts.size() != 3 ||
        !(hexadecimal ? absl::SimpleHexAtoi(parts[c], &value)
                      : absl::SimpleAtoi(parts[c], &value)) ||
        value > 255) {
      return InvalidArgument(
          "--background takes white, black, #RRGGBB or three whole numbers from 0 to 255, not ",
          Quote(text));
    }
    colour[c] = value;
  }
  return colour;
}

std::string ToString(const TapOrigin& origin) {
  return absl::StrCat(origin.node, origin.pools.empty() ? "" : ":",
                      absl::StrJoin(origin.pools, ":"));
}

std::string DescribePreprocessing(const Settings& settings) {
  if (!settings.preprocessing) return "none";
  std::vector<std::string> phrases;
  for (const Fact& fact : PreprocessingFacts(settings)) {
    if (!fact.implied) phrases.push_back(absl::StrCat(fact.name, " ", fact.value));
  }
  return absl::StrJoin(phrases, ", ");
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
    for (size_t i = 0; i < old.size(); ++i) compare(old[i].name, old[i].value, current[i].value);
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
