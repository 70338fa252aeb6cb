// How a photo becomes a model's input. A model carries its own.
#ifndef LAYERTAP_GRAPH_PREPROCESSING_H_
#define LAYERTAP_GRAPH_PREPROCESSING_H_

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"

namespace layertap {

// Files store the numbers of these enums: add new values at the end.
struct Preprocessing {
  enum class Fit {
    kCrop,     // Scale until the picture covers resize_height × resize_width, then crop the centre.
    kStretch,  // Scale each axis to height × width.
    kPad,      // Scale until the picture fits in height × width, and centre it on the mean colour.
    kStretchCrop,  // Scale each axis to resize_height × resize_width, then crop the centre.
    kNative,       // Keep the whole picture at its own size. The model must take any size.
  };
  // Pillow's filters.
  enum class Interpolation { kBilinear, kBicubic, kNearest, kLanczos, kBox, kHamming };
  // How half of an odd margin becomes the crop's offset.
  enum class CropRounding {
    kHalfToEven,  // timm and torchvision
    kFloor,       // transformers
  };
  // How a byte becomes a number from 0 to 1. The two differ in the last bit.
  enum class Scaling {
    kDivideF32,    // timm and torchvision
    kMultiplyF64,  // transformers
  };
  // Which axis a resize takes first. Each pass rounds to bytes, so the order shows in the pixels.
  enum class ResizeOrder {
    kPillow12,   // Always the width.
    kPillow13,   // The height, if it shrinks by more than twice as many pixels as the width.
    kUnrounded,  // No pass rounds or clips, as when torchvision resizes floats.
  };
  enum class Channels { kRgb, kBgr, kGrey };
  // The stored values that mean black and white.
  struct PixelRange {
    bool operator==(const PixelRange&) const = default;

    double low = 0;
    double high = 0;
    // In place of `low` and `high`, each picture's own darkest and brightest values.
    bool of_image = false;
  };

  bool operator==(const Preprocessing&) const = default;

  // The size of the model's input. With kNative, its usual size.
  int height = 224;
  int width = 224;
  Fit fit = Fit::kCrop;
  // For kCrop. When both are equal, that is the short side, and the long side is rounded down.
  int resize_height = 256;
  int resize_width = 256;
  Interpolation interpolation = Interpolation::kBilinear;
  CropRounding crop_rounding = CropRounding::kHalfToEven;
  Scaling scaling = Scaling::kDivideF32;
  // Red, green and blue.
  std::array<float, 3> mean = {0.485F, 0.456F, 0.406F};
  std::array<float, 3> std = {0.229F, 0.224F, 0.225F};
  ResizeOrder resize_order = ResizeOrder::kPillow13;
  Channels channels = Channels::kRgb;
  // By default, the range that a picture's file states, or else that of its type.
  std::optional<PixelRange> pixel_range;
  // Red, green and blue of what transparent pictures are laid on.
  std::optional<std::array<uint8_t, 3>> background;
  // For kNative. A picture with a longer side is scaled down to it. Each side is then scaled to the
  // nearest multiple of `side_multiple` that is at most `max_side`, but at least `min_side`.
  int max_side = 1024;
  int min_side = 1;
  int side_multiple = 1;
  // Whether a large JPEG is decoded at a half, a quarter or an eighth of its size, as after
  // Pillow's `draft`.
  bool jpeg_draft = false;
};

// The largest height or width of a model's input, and of the resize before the crop.
inline constexpr int kMaxImageSide = 16384;

// Fails for a size out of range, a mean that is not finite, or a std that is not positive.
absl::Status CheckPreprocessing(const Preprocessing& preprocessing);

// The normalised value of each byte in each channel: 3 rows of 256.
std::vector<float> PixelTable(const Preprocessing& preprocessing);

// For a level between the bytes, that is level × factor + offset, with its channel's numbers.
struct PixelScale {
  static PixelScale Of(const Preprocessing& preprocessing);

  std::vector<float> factors;
  std::vector<float> offsets;
};

}  // namespace layertap

#endif  // LAYERTAP_GRAPH_PREPROCESSING_H_
