// Pillow's libavif is built with libyuv, which converts the usual matrices in fixed point. Ours is
// built without it, and its floats differ by a few levels, so that arithmetic is done here.
#include "layertap/data/image/codecs/avif_colours.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <vector>

namespace layertap {
namespace {

// The results have 6 fractional bits. `luma` multiplies 16 bits and has 16 fractional bits more.
struct Matrix {
  int luma;
  int offset;
  int u_to_blue;
  int u_to_green;
  int v_to_green;
  int v_to_red;
};

// Each for the limited range, and then for the full one.
constexpr std::array<Matrix, 2> kBt601 = {
    {{18997, -1160, 128, 25, 52, 102}, {16320, 32, 113, 22, 46, 90}}};
constexpr std::array<Matrix, 2> kBt709 = {
    {{18997, -1160, 128, 14, 34, 115}, {16320, 32, 119, 12, 30, 101}}};
constexpr std::array<Matrix, 2> kBt2020 = {
    {{19003, -1160, 128, 12, 42, 107}, {16320, 32, 120, 11, 37, 94}}};

bool IsGrey(const avifImage& frame) { return frame.yuvFormat == AVIF_PIXEL_FORMAT_YUV400; }

std::optional<Matrix> FindMatrix(const avifImage& frame) {
  // libyuv has no way from plain grey to RGB without alpha.
  if (IsGrey(frame) && frame.alphaPlane == nullptr) return std::nullopt;
  const int range = frame.yuvRange == AVIF_RANGE_FULL ? 1 : 0;
  // Primaries and the matrices that go with them have the same numbers.
  const bool derived = frame.matrixCoefficients == AVIF_MATRIX_COEFFICIENTS_CHROMA_DERIVED_NCL;
  switch (derived ? frame.colorPrimaries : frame.matrixCoefficients) {
    case AVIF_MATRIX_COEFFICIENTS_UNSPECIFIED:
      return derived ? kBt709[range] : kBt601[range];
    case AVIF_MATRIX_COEFFICIENTS_BT470BG:
    case AVIF_MATRIX_COEFFICIENTS_BT601:
      return kBt601[range];
    case AVIF_MATRIX_COEFFICIENTS_BT709:
      return kBt709[range];
    case AVIF_MATRIX_COEFFICIENTS_BT2020_NCL:
      return kBt2020[range];
    default:
      return std::nullopt;
  }
}

// Reads one plane of a frame at the frame's full size, a row at a time.
class PlaneReader {
 public:
  // Samples lose their low bits until `depth` are left.
  PlaneReader(const avifImage& frame, int channel, int depth)
      : data_(avifImagePlane(&frame, channel)),
        stride_(avifImagePlaneRowBytes(&frame, channel)),
        height_(avifImagePlaneHeight(&frame, channel)),
        wide_(frame.depth > 8),
        dropped_bits_(static_cast<int>(frame.depth) - depth),
        half_height_(height_ < frame.height),
        stored_(avifImagePlaneWidth(&frame, channel)),
        row_(frame.width, 128) {}

  // In a plane of half the size, a pixel takes 3/4 from its own sample and 1/4 from the neighbour
  // on its side. The first and the last column have no such neighbour. The chroma that a grey
  // frame lacks is neutral.
  const std::vector<int>& Row(int64_t y) {
    if (data_ == nullptr) return row_;
    const int64_t own = half_height_ ? y / 2 : y;
    const int64_t other =
        half_height_ ? std::clamp<int64_t>(own + y % 2 * 2 - 1, 0, height_ - 1) : y;
    for (int64_t x = 0; x < std::ssize(stored_); ++x) stored_[x] = 3 * At(own, x) + At(other, x);
    const int64_t width = std::ssize(row_);
    const bool half_width = stored_.size() < row_.size();
    for (int64_t x = 0; x < width; ++x) {
      const int64_t column = half_width ? x / 2 : x;
      const int64_t side = half_width && x > 0 && x < width - 1 ? x % 2 * 2 - 1 : 0;
      row_[x] = (3 * stored_[column] + stored_[column + side] + 8) >> 4;
    }
    return row_;
  }

 private:
  int At(int64_t y, int64_t x) const {
    if (!wide_) return data_[y * stride_ + x];
    uint16_t value = 0;
    std::memcpy(&value, data_ + y * stride_ + 2 * x, 2);
    return value >> dropped_bits_;
  }

  const uint8_t* data_;
  int64_t stride_;
  int64_t height_;
  bool wide_;
  int dropped_bits_;
  bool half_height_;
  std::vector<int> stored_;
  std::vector<int> row_;
};

void ConvertInFixedPoint(const avifImage& frame, const Matrix& matrix, uint8_t* target) {
  std::optional<PlaneReader> alpha;
  if (frame.alphaPlane != nullptr) alpha.emplace(frame, AVIF_CHAN_A, 8);
  // Only with alpha does libyuv keep 10 bits until the matrix.
  const int depth = alpha && frame.depth == 10 && !IsGrey(frame) ? 10 : 8;
  PlaneReader luma(frame, AVIF_CHAN_Y, depth);
  PlaneReader blue(frame, AVIF_CHAN_U, depth);
  PlaneReader red(frame, AVIF_CHAN_V, depth);
  const auto to_byte = [](int value) { return std::clamp(value >> 6, 0, 255); };
  for (int64_t y = 0; y < frame.height; ++y) {
    const std::vector<int>& ys = luma.Row(y);
    const std::vector<int>& us = blue.Row(y);
    const std::vector<int>& vs = red.Row(y);
    const int* opacity = alpha ? alpha->Row(y).data() : nullptr;
    for (int64_t x = 0; x < frame.width; ++x) {
      const int64_t wide = ys[x] << (16 - depth) | ys[x] >> (2 * depth - 16);
      const int grey = static_cast<int>(wide * matrix.luma >> 16) + matrix.offset;
      const int u = (us[x] >> (depth - 8)) - 128;
      const int v = (vs[x] >> (depth - 8)) - 128;
      *target++ = to_byte(grey + v * matrix.v_to_red);
      *target++ = to_byte(grey - u * matrix.u_to_green - v * matrix.v_to_green);
      *target++ = to_byte(grey + u * matrix.u_to_blue);
      if (opacity != nullptr) *target++ = opacity[x];
    }
  }
}

}  // namespace

avifResult ConvertToRgb(const avifImage& frame, uint8_t* target) {
  const bool has_alpha = frame.alphaPlane != nullptr;
  avifRGBImage rgb;
  avifRGBImageSetDefaults(&rgb, &frame);
  rgb.depth = 8;
  rgb.format = has_alpha ? AVIF_RGB_FORMAT_RGBA : AVIF_RGB_FORMAT_RGB;
  rgb.pixels = target;
  rgb.rowBytes = frame.width * avifRGBImagePixelSize(&rgb);
  const std::optional<Matrix> matrix = FindMatrix(frame);
  if (!matrix) return avifImageYUVToRGB(&frame, &rgb);
  ConvertInFixedPoint(frame, *matrix, target);
  return has_alpha && frame.alphaPremultiplied != 0 ? avifRGBImageUnpremultiplyAlpha(&rgb)
                                                    : AVIF_RESULT_OK;
}

}  // namespace layertap
