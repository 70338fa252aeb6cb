#include "layertap/data/image/photo.h"

#include <algorithm>
#include <cstring>

#include "layertap/core/errors.h"
#include "layertap/data/image/decode.h"

namespace layertap {

const absl::StatusOr<Image>& Photo::Decode(const DecodeOptions& options) {
  const std::lock_guard lock(mutex_);
  if (!image_) image_ = DecodeImage(bytes_, options);
  return *image_;
}

absl::StatusOr<Image> Crop(const Image& image, const Box& box, const DecodeOptions& options) {
  const int64_t left = std::max(box.left, 0);
  const int64_t top = std::max(box.top, 0);
  const int64_t right = std::min<int64_t>(box.right, image.width());
  const int64_t bottom = std::min<int64_t>(box.bottom, image.height());
  if (left >= right || top >= bottom) {
    return InvalidArgument("the box lies outside the picture of ", image.width(), "x",
                           image.height());
  }
  absl::StatusOr<Image> part = Image::Allocate(box.width(), box.height(), options);
  if (!part.ok()) return WithContext(part.status(), "the box");
  if (right - left < box.width() || bottom - top < box.height())
    std::memset(part->row(0), 0, part->height() * part->stride());
  for (int64_t y = top; y < bottom; ++y) {
    std::memcpy(part->row(y - box.top) + 3 * (left - box.left), image.row(y) + 3 * left,
                3 * (right - left));
  }
  return part;
}

}  // namespace layertap
