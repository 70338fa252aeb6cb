#include "layertap/kernels/geometry.h"

#include <algorithm>
#include <cmath>

namespace layertap {
namespace {

using Mode = op::Resize::Mode;
using Taps = std::vector<ResizeTap>;

double Triangle(double x) { return std::max(0.0, 1 - std::abs(x)); }

// Keys' cubic.
double Cubic(double x, double a) {
  x = std::abs(x);
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

Taps AreaTaps(int64_t i, int64_t in, int64_t out) {
  const int64_t begin = i * in / out;
  const int64_t end = ((i + 1) * in + out - 1) / out;
  Taps taps;
  for (int64_t x = begin; x < end; ++x) taps.push_back({x, 1.0F / static_cast<float>(end - begin)});
  return taps;
}

// The filter widens with the scale, is cut off at the border, and its cubic has a = -0.5.
Taps AntialiasedTaps(Mode mode, int64_t i, int64_t in, int64_t out) {
  const double scale = static_cast<double>(in) / static_cast<double>(out);
  const double width = std::max(scale, 1.0);
  const double support = mode == Mode::kBicubic ? 2 * width : width;
  const double centre = (static_cast<double>(i) + 0.5) * scale;
  const int64_t begin = std::max<int64_t>(0, std::llround(centre - support));
  const int64_t end = std::min<int64_t>(in, std::llround(centre + support));
  Taps taps;
  double total = 0;
  for (int64_t x = begin; x < end; ++x) {
    const double distance = (static_cast<double>(x) + 0.5 - centre) / width;
    const double weight = mode == Mode::kBicubic ? Cubic(distance, -0.5) : Triangle(distance);
    taps.push_back({x, static_cast<float>(weight)});
    total += weight;
  }
  for (ResizeTap& tap : taps) tap.weight = static_cast<float>(tap.weight / total);
  return taps;
}

// Two or four neighbours with the border repeated, and a cubic of a = -0.75.
Taps PlainTaps(const op::Resize& resize, int64_t i, int64_t in, int64_t out) {
  const double position =
      resize.align_corners
          ? static_cast<double>(i * (in - 1)) / static_cast<double>(std::max<int64_t>(out - 1, 1))
          : static_cast<double>((2 * i + 1) * in) / static_cast<double>(2 * out) - 0.5;
  const int reach = resize.mode == Mode::kBicubic ? 2 : 1;
  const auto left = static_cast<int64_t>(std::floor(position));
  Taps taps;
  for (int64_t x = left - reach + 1; x <= left + reach; ++x) {
    const double distance = static_cast<double>(x) - position;
    const double weight = reach == 2 ? Cubic(distance, -0.75) : Triangle(distance);
    taps.push_back({std::clamp<int64_t>(x, 0, in - 1), static_cast<float>(weight)});
  }
  return taps;
}

}  // namespace

Shape DenseStrides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t i = shape.size(); i-- > 1;) strides[i - 1] = strides[i] * shape[i];
  return strides;
}

Shape BroadcastStrides(const Shape& operand, const Shape& result) {
  Shape strides = DenseStrides(operand);
  for (size_t i = 0; i < operand.size(); ++i) {
    if (operand[i] == 1) strides[i] = 0;
  }
  strides.insert(strides.begin(), result.size() - operand.size(), 0);
  return strides;
}

AxisSplit::AxisSplit(const Shape& shape, int64_t first, int64_t last) {
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    (axis < first ? outer : axis <= last ? middle : inner) *= shape[axis];
  }
}

const std::byte* MissingElement(DType dtype) {
  static constexpr float kElements[] = {NAN, 0, 0};
  return reinterpret_cast<const std::byte*>(dtype == DType::kF32 ? kElements : kElements + 1);
}

std::vector<Taps> ResizeTaps(const op::Resize& resize, int64_t in, int64_t out) {
  std::vector<Taps> all;
  for (int64_t i = 0; i < out; ++i) {
    if (resize.mode == Mode::kNearest) {
      // In f32, since PyTorch's rounding decides which neighbour is taken.
      const float scale = static_cast<float>(in) / static_cast<float>(out);
      all.push_back({{std::min(static_cast<int64_t>(static_cast<float>(i) * scale), in - 1), 1}});
    } else if (resize.mode == Mode::kArea) {
      all.push_back(AreaTaps(i, in, out));
    } else {
      all.push_back(resize.antialias ? AntialiasedTaps(resize.mode, i, in, out)
                                     : PlainTaps(resize, i, in, out));
    }
  }
  return all;
}

}  // namespace layertap
