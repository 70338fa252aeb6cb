// A picture's file that is decoded once, however many parts are cut from it.
#ifndef LAYERTAP_DATA_IMAGE_PHOTO_H_
#define LAYERTAP_DATA_IMAGE_PHOTO_H_

#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "layertap/data/digest.h"
#include "layertap/data/image/box.h"
#include "layertap/data/image/image.h"

namespace layertap {

// Any thread may call it.
class Photo {
 public:
  explicit Photo(std::string bytes) : bytes_(std::move(bytes)), digest_(DigestOf(bytes_)) {}

  std::string_view bytes() const { return bytes_; }
  const Digest& digest() const { return digest_; }

  // As DecodeImage. The first call's options hold for all.
  const absl::StatusOr<Image>& Decode(const DecodeOptions& options);

 private:
  const std::string bytes_;
  const Digest digest_;
  std::mutex mutex_;
  std::optional<absl::StatusOr<Image>> image_;
};

// The pixels of Pillow's crop: black where the box reaches beyond the picture. Fails for a box that
// lies wholly outside, or is beyond the limits of a picture.
absl::StatusOr<Image> Crop(const Image& image, const Box& box, const DecodeOptions& options);

}  // namespace layertap

#endif  // LAYERTAP_DATA_IMAGE_PHOTO_H_
