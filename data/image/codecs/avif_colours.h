// From AVIF's luma and chroma to the bytes that Pillow gives.
#ifndef LAYERTAP_DATA_IMAGE_CODECS_AVIF_COLOURS_H_
#define LAYERTAP_DATA_IMAGE_CODECS_AVIF_COLOURS_H_

#include <avif/avif.h>

#include <cstdint>

namespace layertap {

// Writes rows without padding: RGBA if the frame has alpha, and otherwise RGB.
avifResult ConvertToRgb(const avifImage& frame, uint8_t* target);

}  // namespace layertap

#endif  // LAYERTAP_DATA_IMAGE_CODECS_AVIF_COLOURS_H_
