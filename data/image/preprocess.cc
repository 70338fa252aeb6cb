#include "layertap/data/image/preprocess.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "layertap/core/status_macros.h"
#include "layertap/data/image/resample.h"

namespace layertap {
namespace {

using Fit = Preprocessing::Fit;

// The picture's new size on one axis, and where the model's input starts in it.
struct Axis {
  int64_t size;
  int64_t offset;
};

// Width and height.
std::pair<int64_t, int64_t> ResizedSize(int64_t width, int64_t height, const Preprocessing& p) {
  if (p.fit == Fit::kStretch || p.fit == Fit::kNative) return {p.width, p.height};
  if (p.fit == Fit::kStretchCrop) return {p.resize_width, p.resize_height};
  if (p.fit == Fit::kCrop && p.resize_width == p.resize_height) {
    const int64_t short_side = std::min(width, height);
    return {p.resize_width * width / short_side, p.resize_height * height / short_side};
  }
  const auto w = static_cast<double>(width);
  const auto h = static_cast<double>(height);
  const double ratio = p.fit == Fit::kPad ? std::max(w / p.width, h / p.height)
                                          : std::min(w / p.resize_width, h / p.resize_height);
  return {std::max<int64_t>(std::nearbyint(w / ratio), 1),
          std::max<int64_t>(std::nearbyint(h / ratio), 1)};
}

int64_t Offset(int64_t margin, const Preprocessing& p) {
  if (p.fit != Fit::kPad && p.crop_rounding == Preprocessing::CropRounding::kFloor) {
    return margin >> 1;
  }
  return margin < 0 ? margin / 2 : static_cast<int64_t>(std::nearbyint(margin / 2.0));
}

std::pair<Axis, Axis> Place(int64_t width, int64_t height, const Preprocessing& p) {
  const auto [new_width, new_height] = ResizedSize(width, height, p);
  return {{new_width, Offset(new_width - p.width, p)},
          {new_height, Offset(new_height - p.height, p)}};
}

AxisWindow Window(const Axis& axis, int64_t wanted) {
  return {axis.size, std::max<int64_t>(axis.offset, 0), std::min(axis.offset + wanted, axis.size)};
}

// A crop that is larger than the resized picture is filled with black, as in torchvision.
template <typename Level>
void FillBackground(const Preprocessing& p, Level* target) {
  std::array<Level, 3> colour{};
  for (int c = 0; c < 3 && p.fit == Fit::kPad; ++c) {
    colour[c] = static_cast<Level>(std::clamp(std::nearbyint(255 * p.mean[c]), 0.0F, 255.0F));
  }
  for (int64_t i = 0; i < int64_t{p.height} * p.width; ++i) {
    std::ranges::copy(colour, target + 3 * i);
  }
}

template <typename Level>
absl::Status FitPicture(PictureRows& picture, const Preprocessing& preprocessing, Level* target) {
  if (preprocessing.jpeg_draft) {
    const bool crops = preprocessing.fit == Fit::kCrop || preprocessing.fit == Fit::kStretchCrop;
    picture.Shrink(crops ? preprocessing.resize_width : preprocessing.width,
                   crops ? preprocessing.resize_height : preprocessing.height);
  }
  const auto [x, y] = Place(picture.width(), picture.height(), preprocessing);
  if (x.size < preprocessing.width || y.size < preprocessing.height) {
    FillBackground(preprocessing, target);
  }
  const AxisWindow across = Window(x, preprocessing.width);
  const AxisWindow down = Window(y, preprocessing.height);
  const int64_t stride = 3 * preprocessing.width;
  return Resample(picture, preprocessing, across, down,
                  target + (down.begin - y.offset) * stride + 3 * (across.begin - x.offset),
                  stride);
}

}  // namespace

Preprocessing ForPicture(Preprocessing preprocessing, int64_t width, int64_t height) {
  if (preprocessing.fit != Fit::kNative) return preprocessing;
  const int64_t step = preprocessing.side_multiple;
  const int64_t longer = std::max({width, height, int64_t{preprocessing.max_side}});
  const int64_t most = preprocessing.max_side / step;
  const int64_t least = (preprocessing.min_side + step - 1) / step;
  const auto scaled = [&](int64_t side) {
    // side × max_side / longer in steps, where a half rounds up.
    const int64_t steps = (2 * side * preprocessing.max_side + step * longer) / (2 * step * longer);
    return static_cast<int>(step * std::max(std::min(steps, most), least));
  };
  preprocessing.width = scaled(width);
  preprocessing.height = scaled(height);
  return preprocessing;
}

absl::Status Preprocess(PictureRows& picture, const Preprocessing& preprocessing, uint8_t* target) {
  return FitPicture(picture, preprocessing, target);
}

absl::Status Preprocess(PictureRows& picture, const Preprocessing& preprocessing, float* target) {
  return FitPicture(picture, preprocessing, target);
}

void Preprocess(const Image& image, const Preprocessing& preprocessing, uint8_t* target) {
  ImageRows<const Image&> rows(image);
  // Only decoding can fail.
  Preprocess(rows, preprocessing, target).IgnoreError();
}

std::array<double, 4> CropBox(int64_t width, int64_t height, const Preprocessing& preprocessing) {
  if (preprocessing.fit == Fit::kNative)
    return {0, 0, static_cast<double>(width), static_cast<double>(height)};
  const auto [x, y] = Place(width, height, preprocessing);
  const double across = static_cast<double>(width) / x.size;
  const double down = static_cast<double>(height) / y.size;
  return {x.offset * across, y.offset * down, (x.offset + preprocessing.width) * across,
          (y.offset + preprocessing.height) * down};
}

}  // namespace layertap
