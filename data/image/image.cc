#include "layertap/data/image/image.h"

#include <algorithm>
#include <cstring>

#include "layertap/core/errors.h"

namespace layertap {

absl::Status CheckPictureSize(int64_t width, int64_t height, const DecodeOptions& options) {
  if (width < 1 || height < 1) return DataLoss("its size is ", width, "x", height);
  if (std::max(width, height) > kMaxPictureSide) {
    return InvalidArgument("its size of ", width, "x", height, " is over the limit of ",
                           kMaxPictureSide, " pixels on a side");
  }
  if (width * height > options.max_pixels) {
    return InvalidArgument("its size of ", width, "x", height, " is over the limit of ",
                           options.max_pixels, " pixels (options.max_pixels)");
  }
  return absl::OkStatus();
}

Turn Turn::Of(int orientation) {
  if (orientation > 8) return {};
  return {
      .transposed = orientation >= 5,
      .from_right = orientation == 2 || orientation == 3 || orientation >= 7,
      .from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7};
}

absl::StatusOr<Image> Image::Allocate(int64_t width, int64_t height, const DecodeOptions& options) {
  LAYERTAP_RETURN_IF_ERROR(CheckPictureSize(width, height, options));
  if (options.before_allocation) options.before_allocation(width * height);
  LAYERTAP_ASSIGN_OR_RETURN(TensorBuffer buffer,
                            TensorBuffer::Allocate(DType::kU8, {height, width, 3}));
  return Image(std::move(buffer));
}

absl::StatusOr<Image> Image::Upright(const Turn& turn) const {
  const auto [transposed, from_right, from_bottom] = turn;
  const int64_t new_width = transposed ? height() : width();
  const int64_t new_height = transposed ? width() : height();
  LAYERTAP_ASSIGN_OR_RETURN(Image upright,
                            Allocate(new_width, new_height, {.max_pixels = width() * height()}));
  const uint8_t* corner = row(from_bottom ? height() - 1 : 0) + (from_right ? stride() - 3 : 0);
  int64_t x_step = from_right ? -3 : 3;
  int64_t y_step = from_bottom ? -stride() : stride();
  if (transposed) std::swap(x_step, y_step);
  // Narrow bands keep the source's rows in the cache while a transposition walks along them.
  const int64_t band = transposed ? 64 : new_width;
  for (int64_t left = 0; left < new_width; left += band) {
    const int64_t right = std::min(left + band, new_width);
    for (int64_t y = 0; y < new_height; ++y) {
      uint8_t* target = upright.row(y);
      const uint8_t* source = corner + y * y_step;
      for (int64_t x = left; x < right; ++x) std::memcpy(target + 3 * x, source + x * x_step, 3);
    }
  }
  upright.adjusted_ = adjusted_;
  return upright;
}

}  // namespace layertap
