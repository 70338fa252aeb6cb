// One decoder for each format. Each gives the pixels of Pillow's `convert("RGB")`.
#ifndef LAYERTAP_DATA_CODECS_CODECS_H_
#define LAYERTAP_DATA_CODECS_CODECS_H_

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "layertap/data/image.h"

namespace layertap {

// A picture as its file stores it.
struct StoredImage {
  Image image;
  // EXIF's number, from 1 to 8. Anything else means upright.
  int orientation = 0;
};

absl::StatusOr<StoredImage> DecodeBmp(std::string_view bytes, const DecodeOptions& options);
absl::StatusOr<StoredImage> DecodeGif(std::string_view bytes, const DecodeOptions& options);
absl::StatusOr<StoredImage> DecodeJpeg(std::string_view bytes, const DecodeOptions& options);
absl::StatusOr<StoredImage> DecodePng(std::string_view bytes, const DecodeOptions& options);
absl::StatusOr<StoredImage> DecodeTiff(std::string_view bytes, const DecodeOptions& options);
absl::StatusOr<StoredImage> DecodeWebp(std::string_view bytes, const DecodeOptions& options);

// The orientation in an EXIF block, or else in an XMP packet, or else 0. Either may be empty.
int FindOrientation(std::string_view exif, std::string_view xmp);

// The unsigned number in `size` bytes at `offset`. Bytes past the end count as 0.
uint32_t ReadUnsigned(std::string_view bytes, uint64_t offset, int size, bool big_endian = false);

// A channel of a CMYK pixel, given that channel's ink and the black ink.
inline uint8_t InkToLight(int ink, int black) {
  const int product = ink * (255 - black) + 128;
  return 255 - black - (((product >> 8) + product) >> 8);
}

inline constexpr const char* kCutOff = "the file is cut off";

}  // namespace layertap

#endif  // LAYERTAP_DATA_CODECS_CODECS_H_
