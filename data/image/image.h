// Decoded pictures, and the limits on them.
#ifndef LAYERTAP_DATA_IMAGE_IMAGE_H_
#define LAYERTAP_DATA_IMAGE_IMAGE_H_

#include <array>
#include <cstdint>
#include <functional>
#include <optional>

#include "absl/status/statusor.h"
#include "layertap/core/tensor.h"
#include "layertap/graph/preprocessing.h"

namespace layertap {

inline constexpr int64_t kDefaultMaxPixels = 250'000'000;
// The longest side of a picture. It bounds the resize's tables, whatever the pixel limit is.
inline constexpr int64_t kMaxPictureSide = 1'000'000;

struct DecodeOptions {
  // A larger picture is refused from its header.
  int64_t max_pixels = kDefaultMaxPixels;
  // Turn the picture as its EXIF orientation says.
  bool apply_exif = true;
  // As in Preprocessing.
  std::optional<Preprocessing::PixelRange> pixel_range;
  std::optional<std::array<uint8_t, 3>> background;
  // Called with the number of pixels before memory is taken for them. It may block.
  std::function<void(int64_t)> before_allocation;
};

// Fails for a size beyond the limits.
absl::Status CheckPictureSize(int64_t width, int64_t height, const DecodeOptions& options);

// How a stored picture is read to see it upright.
struct Turn {
  bool operator==(const Turn&) const = default;
  // For EXIF's number. Any outside 2 to 8 means that the picture is upright.
  static Turn Of(int orientation);

  // Whether its rows become columns.
  bool transposed = false;
  bool from_right = false;
  bool from_bottom = false;
};

// Rows of red, green and blue bytes, from the top, without padding.
class Image {
 public:
  // The pixels are not cleared. Fails for a size beyond the limits.
  static absl::StatusOr<Image> Allocate(int64_t width, int64_t height,
                                        const DecodeOptions& options);

  int64_t height() const { return buffer_.shape()[0]; }
  int64_t width() const { return buffer_.shape()[1]; }
  int64_t stride() const { return 3 * width(); }
  uint8_t* row(int64_t y) { return pixels_ + y * stride(); }
  const uint8_t* row(int64_t y) const { return pixels_ + y * stride(); }

  // Whether the pixels are other than the first frame's stored colours (of 16 bits, the high
  // bytes): scaled from a range, laid on a background, or converted.
  bool adjusted() const { return adjusted_; }
  void set_adjusted() { adjusted_ = true; }

  // The picture as it is meant to be seen.
  absl::StatusOr<Image> Upright(const Turn& turn) const;

 private:
  explicit Image(TensorBuffer buffer)
      : buffer_(std::move(buffer)), pixels_(buffer_.data<uint8_t>()) {}

  TensorBuffer buffer_;
  uint8_t* pixels_;
  bool adjusted_ = false;
};

// A pixel's grey, as in Pillow's `convert("L")`.
inline uint8_t Luma(const uint8_t* rgb) {
  return (19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + (1 << 15)) >> 16;
}

}  // namespace layertap

#endif  // LAYERTAP_DATA_IMAGE_IMAGE_H_
