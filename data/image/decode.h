// From the bytes of a file to a picture. Any thread may call these.
#ifndef LAYERTAP_DATA_IMAGE_DECODE_H_
#define LAYERTAP_DATA_IMAGE_DECODE_H_

#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "layertap/data/image/image.h"
#include "layertap/data/image/rows.h"

namespace layertap {

// The largest image file that is read.
inline constexpr int64_t kMaxImageFileBytes = int64_t{1} << 31;
// How much of a file LooksLikeImage needs.
inline constexpr int kSignatureBytes = 32;

// Decodes a file, whose format is told by its content, as docs/images.md describes. An ordinary
// picture gets Pillow's RGB pixels. Of several frames, the first is taken. A damaged or cut-off
// file is an error, never a partly grey picture. kOutOfRange means that the picture needs a pixel
// range, and kUnavailable that the system lacks a library, so that the same file may be readable
// later.
absl::StatusOr<Image> DecodeImage(std::string_view bytes, const DecodeOptions& options = {});

// The same picture, of which a JPEG is decoded only as far as it is read. The arguments must
// outlive the result.
absl::StatusOr<std::unique_ptr<PictureRows>> OpenImage(std::string_view bytes,
                                                       const DecodeOptions& options);

// The picture that a file with these pixels would give. They are u8 [height, width, channels]:
// grey, grey and alpha, RGB, or RGB and alpha.
absl::StatusOr<Image> ImageFromPixels(const Tensor& pixels, const DecodeOptions& options = {});

// Whether a file that starts with `head` is an image, even of a format that cannot be decoded.
bool LooksLikeImage(std::string_view head);

// Whether the name promises an image, even of a format that cannot be decoded.
bool HasImageName(std::string_view path);

}  // namespace layertap

#endif  // LAYERTAP_DATA_IMAGE_DECODE_H_
