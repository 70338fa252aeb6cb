// What decides a row's features, and therefore must not change within one result.
#ifndef LAYERTAP_JOB_SETTINGS_H_
#define LAYERTAP_JOB_SETTINGS_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/feature_layout.h"
#include "layertap/graph/preprocessing.h"
#include "layertap/job/extractor.h"

namespace layertap {

// The names in flags and manifests, in the order of Preprocessing's enums.
inline constexpr std::array<std::string_view, 4> kFitNames = {"crop", "stretch", "pad",
                                                              "stretch-crop"};
inline constexpr std::array<std::string_view, 6> kInterpolationNames = {
    "bilinear", "bicubic", "nearest", "lanczos", "box", "hamming"};
inline constexpr std::array<std::string_view, 2> kResizeOrderNames = {"pillow-12", "pillow-13"};
// Grey follows from the model's input, so a user chooses among the first two.
inline constexpr std::array<std::string_view, 3> kChannelNames = {"rgb", "bgr", "grey"};

// "0,4095" or "image"
std::string ToString(const Preprocessing::PixelRange& range);
absl::StatusOr<Preprocessing::PixelRange> ParsePixelRange(std::string_view text);
// "white", "black", "255,128,0" or "#ff8000"
absl::StatusOr<std::array<uint8_t, 3>> ParseBackground(std::string_view text);

// "layer4.2.relu:mean"
std::string ToString(const TapOrigin& origin);

struct Settings {
  // As the user wrote it. Only the hash is compared.
  std::string model_name;
  std::string model_hash;
  // Absent for a job that reads arrays.
  std::optional<Preprocessing> preprocessing;
  bool apply_exif = true;
  std::string precision;
  FeatureLayout layout;
  // One for each of the layout's columns.
  std::vector<TapOrigin> origins;
};

// "224x224, crop from 256x256, bicubic, ...": every value that decides the model's input. Result
// folders store its hash, so the text for given settings never changes.
std::string DescribePreprocessing(const Settings& settings);

// One phrase for each difference, such as "the precision was f32 and is now bf16".
std::vector<std::string> Differences(const Settings& before, const Settings& now);

}  // namespace layertap

#endif  // LAYERTAP_JOB_SETTINGS_H_
