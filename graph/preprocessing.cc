#include "layertap/graph/preprocessing.h"

#include <cmath>

#include "layertap/core/errors.h"

namespace layertap {

absl::Status CheckPreprocessing(const Preprocessing& preprocessing) {
  for (const int side : {preprocessing.height, preprocessing.width, preprocessing.resize_height,
                         preprocessing.resize_width, preprocessing.max_side, preprocessing.min_side,
                         preprocessing.side_multiple}) {
    if (side < 1 || side > kMaxImageSide) {
      return InvalidArgument("an image size must be from 1 to ", kMaxImageSide, ", not ", side);
    }
  }
  for (int channel = 0; channel < 3; ++channel) {
    const float mean = preprocessing.mean[channel];
    const float deviation = preprocessing.std[channel];
    if (!std::isfinite(mean)) return InvalidArgument("a mean must be finite, not ", mean);
    if (!std::isfinite(deviation) || deviation <= 0) {
      return InvalidArgument("a std must be finite and above 0, not ", deviation);
    }
  }
  if (const auto& range = preprocessing.pixel_range;
      range && !range->of_image &&
      !(range->low < range->high && std::isfinite(range->high - range->low))) {
    return InvalidArgument("a pixel range runs from a finite number to a higher one, not from ",
                           range->low, " to ", range->high);
  }
  return absl::OkStatus();
}

std::vector<float> PixelTable(const Preprocessing& preprocessing) {
  std::vector<float> table;
  for (int channel = 0; channel < 3; ++channel) {
    for (int byte = 0; byte < 256; ++byte) {
      const float unit = preprocessing.scaling == Preprocessing::Scaling::kDivideF32
                             ? static_cast<float>(byte) / 255.0F
                             : static_cast<float>(byte * (1.0 / 255));
      table.push_back((unit - preprocessing.mean[channel]) / preprocessing.std[channel]);
    }
  }
  return table;
}

PixelScale PixelScale::Of(const Preprocessing& preprocessing) {
  PixelScale scale;
  for (int channel = 0; channel < 3; ++channel) {
    scale.factors.push_back(1 / (255 * preprocessing.std[channel]));
    scale.offsets.push_back(-preprocessing.mean[channel] / preprocessing.std[channel]);
  }
  return scale;
}

}  // namespace layertap
