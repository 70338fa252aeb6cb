#include <avif/avif.h>

#include <algorithm>
#include <array>
#include <memory>

#include "layertap/core/errors.h"
#include "layertap/data/image/codecs/avif_colours.h"
#include "layertap/data/image/codecs/codecs.h"

namespace layertap {
namespace {

absl::Status ToStatus(avifResult result, const avifDecoder& decoder) {
  if (result == AVIF_RESULT_OK) return absl::OkStatus();
  if (result == AVIF_RESULT_OUT_OF_MEMORY) return absl::ResourceExhaustedError("out of memory");
  if (result == AVIF_RESULT_TRUNCATED_DATA) return DataLoss(kCutOff);
  return DataLoss(decoder.diag.error[0] != '\0' ? decoder.diag.error : avifResultToString(result));
}

// AVIF turns by quarters against the clock and then mirrors. Its EXIF block does not count.
int Orientation(const avifImage& frame) {
  constexpr std::array<std::array<int, 3>, 4> kByTurnAndMirror = {
      {{1, 4, 2}, {8, 5, 7}, {3, 2, 4}, {6, 7, 5}}};
  const int turn = (frame.transformFlags & AVIF_TRANSFORM_IROT) != 0 ? frame.irot.angle % 4 : 0;
  const int mirror =
      (frame.transformFlags & AVIF_TRANSFORM_IMIR) != 0 ? 1 + frame.imir.axis % 2 : 0;
  return kByTurnAndMirror[turn][mirror];
}

}  // namespace

bool IsAvif(std::string_view head) {
  const avifROData data = {reinterpret_cast<const uint8_t*>(head.data()), head.size()};
  return avifPeekCompatibleFileType(&data) != 0;
}

absl::StatusOr<StoredImage> DecodeAvif(std::string_view bytes, const DecodeOptions& options) {
  const std::unique_ptr<avifDecoder, void (*)(avifDecoder*)> owner(avifDecoderCreate(),
                                                                   avifDecoderDestroy);
  if (owner == nullptr) return absl::ResourceExhaustedError("out of memory");
  avifDecoder& decoder = *owner;
  // Early encoders broke these two rules, which do not touch the pixels.
  decoder.strictFlags &= ~(AVIF_STRICT_PIXI_REQUIRED | AVIF_STRICT_CLAP_VALID);
  decoder.ignoreExif = decoder.ignoreXMP = AVIF_TRUE;
  LAYERTAP_RETURN_IF_ERROR(
      ToStatus(avifDecoderSetIOMemory(&decoder, reinterpret_cast<const uint8_t*>(bytes.data()),
                                      bytes.size()),
               decoder));
  LAYERTAP_RETURN_IF_ERROR(ToStatus(avifDecoderParse(&decoder), decoder));
  LAYERTAP_ASSIGN_OR_RETURN(Image image,
                            Image::Allocate(decoder.image->width, decoder.image->height, options));
  // The coded frame has a size of its own, which the header's must bound.
  decoder.imageSizeLimit =
      std::clamp<int64_t>(4 * image.width() * image.height(), 1 << 24, decoder.imageSizeLimit);
  LAYERTAP_RETURN_IF_ERROR(ToStatus(avifDecoderNextImage(&decoder), decoder));
  const avifImage& frame = *decoder.image;
  if (frame.width != image.width() || frame.height != image.height()) {
    return DataLoss("its frame is not of the size that its header gives");
  }
  StoredImage stored = {std::move(image), Orientation(frame)};
  if (frame.alphaPlane == nullptr) {
    LAYERTAP_RETURN_IF_ERROR(ToStatus(ConvertToRgb(frame, stored.image.row(0)), decoder));
    return stored;
  }
  const int64_t stride = 4 * stored.image.width();
  LAYERTAP_ASSIGN_OR_RETURN(TensorBuffer rgba,
                            TensorBuffer::Allocate(DType::kU8, {stored.image.height(), stride}));
  LAYERTAP_RETURN_IF_ERROR(ToStatus(ConvertToRgb(frame, rgba.data<uint8_t>()), decoder));
  LAYERTAP_RETURN_IF_ERROR(stored.FillFromRgba(rgba.data<uint8_t>(), stride));
  return stored;
}

}  // namespace layertap
