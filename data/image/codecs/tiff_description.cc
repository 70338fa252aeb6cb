#include "layertap/data/image/codecs/tiff_description.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace layertap {
namespace {

// It keeps products in range, and is more than a file of the largest size could hold.
constexpr int64_t kMaxPages = (int64_t{1} << 31) - 1;

// Where `key` starts a word. "SizeZ=" is also the end of "PhysicalSizeZ=".
size_t FindKey(std::string_view text, std::string_view key) {
  size_t at = text.find(key, 1);
  while (at != std::string_view::npos && !absl::ascii_isspace(text[at - 1])) {
    at = text.find(key, at + 1);
  }
  return at;
}

// The positive number that follows `key`, in quotes or not, or else `fallback`.
int64_t NumberAfter(std::string_view text, std::string_view key, int64_t fallback) {
  const size_t at = FindKey(text, key);
  if (at == std::string_view::npos) return fallback;
  text.remove_prefix(at + key.size());
  if (text.starts_with('"') || text.starts_with('\'')) text.remove_prefix(1);
  int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number > 0 ? std::min(number, kMaxPages) : fallback;
}

TiffDescription Stack(int64_t channels, int64_t slices) {
  return {channels * slices, slices == 1     ? "channels"
                             : channels == 1 ? "slices"
                                             : "channels and slices"};
}

TiffDescription ParseImageJ(std::string_view text) {
  const int64_t channels = NumberAfter(text, "channels=", 1);
  const int64_t frames = NumberAfter(text, "frames=", 1);
  // ImageJ takes the pages that nothing else accounts for as slices.
  const int64_t rest = NumberAfter(text, "images=", 1) / (channels * frames);
  return Stack(channels, NumberAfter(text, "slices=", std::max<int64_t>(rest, 1)));
}

TiffDescription ParseOme(std::string_view text, int samples) {
  // The attributes of the first Pixels element, which is the only kind that has SizeX.
  const size_t inside = FindKey(text, "SizeX=");
  if (inside == std::string_view::npos) return {};
  text.remove_prefix(text.rfind('<', inside) + 1);
  text = text.substr(0, text.find('>'));
  TiffDescription description = Stack((NumberAfter(text, "SizeC=", 1) + samples - 1) / samples,
                                      NumberAfter(text, "SizeZ=", 1));
  description.significant_bits = NumberAfter(text, "SignificantBits=", 0);
  return description;
}

// {"shape": [5, 480, 640], "axes": "ZYX"}, where the axes may be absent.
TiffDescription ParseShaped(std::string_view text, int64_t page_values) {
  const auto json = nlohmann::json::parse(text, nullptr, false);
  if (!json.contains("shape") || !json["shape"].is_array()) return {};
  const bool named = json.contains("axes") && json["axes"].is_string();
  const std::string axes = named ? json["axes"].get<std::string>() : "";
  double values = 1;
  size_t axis = 0;
  for (const nlohmann::json& size : json["shape"]) {
    if (!size.is_number_unsigned() || size == 0) return {};
    if (axis >= axes.size() || axes[axis] != 'T') values *= size.get<double>();
    ++axis;
  }
  return {static_cast<int64_t>(std::clamp<double>(values / page_values, 1, kMaxPages)),
          "channels or slices"};
}

}  // namespace

TiffDescription ParseTiffDescription(std::string_view text, int64_t pixels, int samples) {
  if (text.starts_with("ImageJ=") || text.starts_with("SCIFIO=")) return ParseImageJ(text);
  if (text.starts_with('{')) return ParseShaped(text, pixels * samples);
  // Early versions of tifffile wrote "shape=(5,480,640)".
  if (constexpr std::string_view kShape = "shape=("; text.starts_with(kShape)) {
    const std::string_view sizes = text.substr(0, text.find(')')).substr(kShape.size());
    return ParseShaped(absl::StrCat("{\"shape\": [", sizes, "]}"), pixels * samples);
  }
  if (absl::StrContains(text, "<OME") || absl::StrContains(text, ":OME")) {
    return ParseOme(text, samples);
  }
  return {};
}

}  // namespace layertap
