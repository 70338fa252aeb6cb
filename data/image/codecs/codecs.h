// One decoder for each format. For 8 bits, each gives the pixels of Pillow's `convert("RGBA")`.
#ifndef LAYERTAP_DATA_IMAGE_CODECS_CODECS_H_
#define LAYERTAP_DATA_IMAGE_CODECS_CODECS_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "layertap/data/image/image.h"
#include "layertap/data/image/rows.h"

namespace layertap {

// A picture as its file stores it.
struct StoredImage {
  // Gives the picture an alpha plane, which is not cleared.
  absl::StatusOr<uint8_t*> AllocateAlpha();
  // Sets the colours and the alpha from rows that are `stride` bytes apart.
  absl::Status FillFromRgba(const uint8_t* rgba, int64_t stride);
  // Lays the picture on `background`. Without one the colours stay as they are, unless they are
  // flat and the alpha is not: such a drawing is laid on white, or on black if it is light.
  void RemoveAlpha(std::optional<std::array<uint8_t, 3>> background);

  Image image;
  // EXIF's number, from 1 to 8. Anything else means upright.
  int orientation = 0;
  // A byte for each pixel. The colours are not multiplied by it.
  std::optional<TensorBuffer> alpha;
  // Whether the decoder has already followed the options' pixel range.
  bool scaled = false;
};

// For the formats that no fixed signature tells. `head` is the start of a file.
bool IsAvif(std::string_view head);
bool IsNetpbm(std::string_view head);

absl::StatusOr<StoredImage> DecodeAvif(std::string_view bytes, const DecodeOptions& options);
absl::StatusOr<StoredImage> DecodeBmp(std::string_view bytes, const DecodeOptions& options);
absl::StatusOr<StoredImage> DecodeGif(std::string_view bytes, const DecodeOptions& options);
// Fails with kUnavailable where the system lacks libheif or its decoder.
absl::StatusOr<StoredImage> DecodeHeif(std::string_view bytes, const DecodeOptions& options);
absl::StatusOr<StoredImage> DecodeJpeg(std::string_view bytes, const DecodeOptions& options);
absl::StatusOr<StoredImage> DecodeNetpbm(std::string_view bytes, const DecodeOptions& options);
absl::StatusOr<StoredImage> DecodePng(std::string_view bytes, const DecodeOptions& options);
absl::StatusOr<StoredImage> DecodeTiff(std::string_view bytes, const DecodeOptions& options);
absl::StatusOr<StoredImage> DecodeWebp(std::string_view bytes, const DecodeOptions& options);

// As OpenImage, which follows the pixel range itself.
absl::StatusOr<std::unique_ptr<PictureRows>> OpenJpeg(std::string_view bytes,
                                                      const DecodeOptions& options);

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

#endif  // LAYERTAP_DATA_IMAGE_CODECS_CODECS_H_
