// From the bytes of a file to a picture. Any thread may call these.
#ifndef LAYERTAP_DATA_DECODE_H_
#define LAYERTAP_DATA_DECODE_H_

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "layertap/data/image.h"

namespace layertap {

// The largest image file that is read.
inline constexpr int64_t kMaxImageFileBytes = int64_t{1} << 31;
// How much of a file LooksLikeImage needs.
inline constexpr int kSignatureBytes = 32;

// Decodes JPEG, PNG, WebP, TIFF, GIF or BMP, told apart by content, to Pillow's RGB pixels. Of
// several frames, the first is taken. Alpha is dropped, and of 16 bits the high byte is kept.
// A damaged or cut-off file is an error, never a partly grey picture.
absl::StatusOr<Image> DecodeImage(std::string_view bytes, const DecodeOptions& options = {});

// Whether a file that starts with `head` is an image, even of a format that cannot be decoded.
bool LooksLikeImage(std::string_view head);

// Whether the name promises an image, even of a format that cannot be decoded.
bool HasImageName(std::string_view path);

}  // namespace layertap

#endif  // LAYERTAP_DATA_DECODE_H_
