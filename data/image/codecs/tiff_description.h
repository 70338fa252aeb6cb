// What ImageJ, OME and tifffile write into a TIFF's description.
#ifndef LAYERTAP_DATA_IMAGE_CODECS_TIFF_DESCRIPTION_H_
#define LAYERTAP_DATA_IMAGE_CODECS_TIFF_DESCRIPTION_H_

#include <cstdint>
#include <string_view>

namespace layertap {

struct TiffDescription {
  // How many pages make up one picture. Pages that follow each other in time are several pictures.
  int64_t pages = 1;
  // What those pages are, for a message.
  std::string_view parts;
  // Of each sample, or 0 if it is not stated.
  int64_t significant_bits = 0;
};

// A page has `pixels` pixels of `samples` samples. Any other text gives the defaults.
TiffDescription ParseTiffDescription(std::string_view text, int64_t pixels, int samples);

}  // namespace layertap

#endif  // LAYERTAP_DATA_IMAGE_CODECS_TIFF_DESCRIPTION_H_
