#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <functional>

#include "layertap/core/status_macros.h"
#include "layertap/data/image/codecs/codecs.h"

namespace layertap {
namespace {

using Colour = std::array<uint8_t, 3>;

// Lossy formats do not keep a flat colour exactly.
constexpr int kFlatSpread = 4;

// The colour against which a drawing that lies wholly in `alpha` shows. Nothing for other pictures.
std::optional<Colour> Contrast(const Image& image, const uint8_t* alpha) {
  const int64_t pixels = image.width() * image.height();
  if (std::equal(alpha + 1, alpha + pixels, alpha)) return std::nullopt;
  const auto colour_of = [&](int64_t pixel) { return image.row(0) + 3 * pixel; };
  const uint8_t* ink = colour_of(std::find_if(alpha, alpha + pixels, std::identity()) - alpha);
  // Editors leave stray colours under transparent pixels. Many of those make a picture of their
  // own.
  int64_t strays_left = std::count(alpha, alpha + pixels, 0) / 10;
  for (int64_t i = 0; i < pixels; ++i) {
    const bool is_ink = std::equal(ink, ink + 3, colour_of(i),
                                   [](int a, int b) { return std::abs(a - b) <= kFlatSpread; });
    if (!is_ink && (alpha[i] != 0 || --strays_left < 0)) return std::nullopt;
  }
  return Luma(ink) >= 128 ? Colour{0, 0, 0} : Colour{255, 255, 255};
}

}  // namespace

absl::StatusOr<uint8_t*> StoredImage::AllocateAlpha() {
  LAYERTAP_ASSIGN_OR_RETURN(alpha,
                            TensorBuffer::Allocate(DType::kU8, {image.height(), image.width()}));
  return alpha->data<uint8_t>();
}

absl::Status StoredImage::FillFromRgba(const uint8_t* rgba, int64_t stride) {
  LAYERTAP_ASSIGN_OR_RETURN(uint8_t* opacity, AllocateAlpha());
  const int64_t width = image.width();
  for (int64_t y = 0; y < image.height(); ++y, rgba += stride) {
    uint8_t* rgb = image.row(y);
    for (int64_t x = 0; x < width; ++x) {
      std::memcpy(rgb + 3 * x, rgba + 4 * x, 3);
      *opacity++ = rgba[4 * x + 3];
    }
  }
  return absl::OkStatus();
}

void StoredImage::RemoveAlpha(std::optional<Colour> background) {
  if (!alpha) return;
  const uint8_t* opacity = alpha->data<uint8_t>();
  if (!background) background = Contrast(image, opacity);
  if (background) {
    uint8_t* rgb = image.row(0);
    const int64_t pixels = image.width() * image.height();
    for (int64_t i = 0; i < pixels; ++i) {
      for (int c = 0; c < 3; ++c, ++rgb) {
        *rgb = (*rgb * opacity[i] + (*background)[c] * (255 - opacity[i]) + 127) / 255;
      }
    }
    image.set_adjusted();
  }
  alpha.reset();
}

}  // namespace layertap
