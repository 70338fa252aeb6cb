#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>

#include "layertap/core/errors.h"
#include "layertap/data/image/codecs/codecs.h"

namespace layertap {
namespace {

std::string_view Chunk(const WebPDemuxer* demuxer, const char* name) {
  WebPChunkIterator iterator;
  if (WebPDemuxGetChunk(demuxer, name, 1, &iterator) == 0) return {};
  const WebPData chunk = iterator.chunk;
  WebPDemuxReleaseChunkIterator(&iterator);
  return {reinterpret_cast<const char*>(chunk.bytes), chunk.size};
}

absl::Status Damaged() { return DataLoss("its pixels are damaged"); }

absl::Status DecodeFirstFrame(const WebPData& data, StoredImage& stored) {
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  uint8_t* rgba = nullptr;
  int time = 0;
  if (decoder == nullptr || WebPAnimDecoderGetNext(decoder.get(), &rgba, &time) == 0) {
    return Damaged();
  }
  return stored.FillFromRgba(rgba, 4 * stored.image.width());
}

absl::Status DecodeOpaque(const WebPData& data, Image& image) {
  const uint8_t* rgb = WebPDecodeRGBInto(data.bytes, data.size, image.row(0),
                                         image.height() * image.stride(), image.stride());
  return rgb != nullptr ? absl::OkStatus() : Damaged();
}

}  // namespace

absl::StatusOr<StoredImage> DecodeWebp(std::string_view bytes, const DecodeOptions& options) {
  if (uint64_t{ReadUnsigned(bytes, 4, 4)} + 8 > bytes.size()) return DataLoss(kCutOff);
  const WebPData data = {reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> demuxer(WebPDemux(&data),
                                                                     WebPDemuxDelete);
  if (demuxer == nullptr) return DataLoss("its header is damaged");
  const auto feature = [&](WebPFormatFeature name) { return WebPDemuxGetI(demuxer.get(), name); };
  LAYERTAP_ASSIGN_OR_RETURN(Image image, Image::Allocate(feature(WEBP_FF_CANVAS_WIDTH),
                                                         feature(WEBP_FF_CANVAS_HEIGHT), options));
  StoredImage stored = {std::move(image), FindOrientation(Chunk(demuxer.get(), "EXIF"),
                                                          Chunk(demuxer.get(), "XMP "))};
  LAYERTAP_RETURN_IF_ERROR((feature(WEBP_FF_FORMAT_FLAGS) & (ANIMATION_FLAG | ALPHA_FLAG)) != 0
                               ? DecodeFirstFrame(data, stored)
                               : DecodeOpaque(data, stored.image));
  return stored;
}

}  // namespace layertap
