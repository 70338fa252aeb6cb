// Pillow's resize, byte for byte, for only the part of the result that is wanted.
#ifndef LAYERTAP_DATA_IMAGE_RESAMPLE_H_
#define LAYERTAP_DATA_IMAGE_RESAMPLE_H_

#include <cstdint>

#include "layertap/data/image/rows.h"
#include "layertap/graph/preprocessing.h"

namespace layertap {

// An axis is resized to `size` pixels, of which [begin, end) are computed.
struct AxisWindow {
  int64_t size;
  int64_t begin;
  int64_t end;
};

// Reads the picture, and writes the window's RGB pixels to `target`, whose rows are `target_stride`
// bytes apart. Time and memory depend on the picture and the window, and not on the axes' new
// sizes. Of `preprocessing`, it follows the interpolation, the resize order, and whether the
// picture is first made grey.
absl::Status Resample(PictureRows& picture, const Preprocessing& preprocessing, const AxisWindow& x,
                      const AxisWindow& y, uint8_t* target, int64_t target_stride);
// The same filters without rounding or clipping. The stride counts floats.
absl::Status Resample(PictureRows& picture, const Preprocessing& preprocessing, const AxisWindow& x,
                      const AxisWindow& y, float* target, int64_t target_stride);

}  // namespace layertap

#endif  // LAYERTAP_DATA_IMAGE_RESAMPLE_H_
