#include "layertap/data/image/resample.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numbers>
#include <vector>

#include "layertap/data/image/resample_kernels.h"

namespace layertap {
namespace {

using Interpolation = Preprocessing::Interpolation;

// The order of the arithmetic in this file decides the last bit of a weight, and so the pixels.

double Sinc(double x) {
  const double angle = x * std::numbers::pi;
  return x == 0 ? 1 : std::sin(angle) / angle;
}

double Weight(Interpolation interpolation, double offset) {
  const double x = std::abs(offset);
  switch (interpolation) {
    case Interpolation::kBilinear:
      return x < 1 ? 1 - x : 0;
    case Interpolation::kBicubic:
      if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
      return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
    case Interpolation::kLanczos:
      return offset >= -3 && offset < 3 ? Sinc(offset) * Sinc(offset / 3) : 0;
    case Interpolation::kHamming:
      if (x == 0) return 1;
      return x < 1 ? Sinc(x) * (0.54F + 0.46F * std::cos(x * std::numbers::pi)) : 0;
    default:
      return offset > -0.5 && offset <= 0.5 ? 1 : 0;
  }
}

double Support(Interpolation interpolation) {
  if (interpolation == Interpolation::kLanczos) return 3;
  if (interpolation == Interpolation::kBicubic) return 2;
  return interpolation == Interpolation::kBox ? 0.5 : 1;
}

LineFilter NearestFilter(int64_t input_size, const AxisWindow& window) {
  // Pillow adds the step up from the first pixel, and its rounding errors break ties. That is
  // repeated for any size that Pillow could hold in memory.
  constexpr int64_t kLongestSum = int64_t{1} << 24;
  const double step = static_cast<double>(input_size) / window.size;
  const int64_t start = window.begin <= kLongestSum ? 0 : window.begin;
  LineFilter filter;
  double position = step * (start + 0.5);
  for (int64_t i = start; i < window.end; ++i, position += step) {
    if (i < window.begin) continue;
    filter.spans.push_back({std::min<int64_t>(position, input_size - 1), 1});
    filter.weights.push_back(1 << kWeightBits);
  }
  return filter;
}

LineFilter MakeFilter(Interpolation interpolation, int64_t input_size, const AxisWindow& window) {
  if (interpolation == Interpolation::kNearest || input_size == window.size) {
    return NearestFilter(input_size, window);
  }
  const double scale = static_cast<double>(input_size) / window.size;
  const double support = Support(interpolation) * std::max(scale, 1.0);
  const double narrowing = 1 / std::max(scale, 1.0);
  LineFilter filter;
  std::vector<double> weights;
  for (int64_t i = window.begin; i < window.end; ++i) {
    const double centre = (i + 0.5) * scale;
    const int64_t first = std::max<int64_t>(std::trunc(centre - support + 0.5), 0);
    const int64_t last = std::min<int64_t>(std::trunc(centre + support + 0.5), input_size);
    weights.clear();
    double total = 0;
    for (int64_t x = first; x < last; ++x) {
      total += weights.emplace_back(Weight(interpolation, (x - centre + 0.5) * narrowing));
    }
    for (const double weight : weights) {
      const double scaled = (total != 0 ? weight / total : weight) * (1 << kWeightBits);
      filter.weights.push_back(static_cast<int32_t>(scaled < 0 ? scaled - 0.5 : scaled + 0.5));
    }
    filter.spans.push_back({first, last - first});
  }
  return filter;
}

// Makes the filter count from the first line that it reads, and returns the lines that it reads.
LineFilter::Span Rebase(LineFilter& filter) {
  const int64_t first = filter.spans.front().first;
  for (LineFilter::Span& span : filter.spans) span.first -= first;
  return {first, filter.spans.back().first + filter.spans.back().count};
}

// Filters along rows. A band of rows is transposed first, so that a column of pixels is one line.
void FilterColumns(const LineFilter& filter, const uint8_t* source, int64_t source_stride,
                   int64_t rows, int64_t columns, uint8_t* target, int64_t target_stride) {
  const int64_t band = std::min<int64_t>(rows, 16);
  const int64_t outputs = std::ssize(filter.spans);
  const auto before = std::make_unique_for_overwrite<uint8_t[]>(3 * columns * band);
  const auto after = std::make_unique_for_overwrite<uint8_t[]>(3 * outputs * band);
  for (int64_t top = 0; top < rows; top += band) {
    const int64_t y = std::min(top, rows - band);
    TransposeBytes(source + y * source_stride, source_stride, band, 3 * columns, before.get(),
                   band);
    FilterLines(filter, before.get(), 3 * band, 3 * band, after.get(), 3 * band);
    TransposeBytes(after.get(), band, 3 * outputs, band, target + y * target_stride, target_stride);
  }
}

bool ResizesDownFirst(Preprocessing::ResizeOrder order, const Image& image, int64_t width,
                      int64_t height) {
  if (height >= image.height()) return false;
  switch (order) {
    case Preprocessing::ResizeOrder::kPillow12:
      return image.height() > 100 * image.width();
    case Preprocessing::ResizeOrder::kPillow13:
      return image.height() - height > 2 * (image.width() - width);
  }
  return false;
}

// A copy of the pixels without padding, in which each has its grey in all three bytes.
std::unique_ptr<uint8_t[]> MakeGrey(const uint8_t* source, int64_t stride, int64_t rows,
                                    int64_t columns) {
  auto grey = std::make_unique_for_overwrite<uint8_t[]>(3 * rows * columns);
  for (int64_t y = 0; y < rows; ++y) {
    for (int64_t x = 0; x < columns; ++x) {
      std::fill_n(grey.get() + 3 * (y * columns + x), 3, Luma(source + y * stride + 3 * x));
    }
  }
  return grey;
}

}  // namespace

void Resample(const Image& image, const Preprocessing& preprocessing, const AxisWindow& x,
              const AxisWindow& y, uint8_t* target, int64_t target_stride) {
  LineFilter across = MakeFilter(preprocessing.interpolation, image.width(), x);
  LineFilter down = MakeFilter(preprocessing.interpolation, image.height(), y);
  const LineFilter::Span columns = Rebase(across);
  const LineFilter::Span rows = Rebase(down);
  const uint8_t* source = image.row(rows.first) + 3 * columns.first;
  int64_t stride = image.stride();
  std::unique_ptr<uint8_t[]> grey;
  if (preprocessing.channels == Preprocessing::Channels::kGrey) {
    grey = MakeGrey(source, stride, rows.count, columns.count);
    source = grey.get();
    stride = 3 * columns.count;
  }
  const bool down_first = ResizesDownFirst(preprocessing.resize_order, image, x.size, y.size);
  const int64_t middle_stride = 3 * (down_first ? columns.count : x.end - x.begin);
  const int64_t middle_rows = down_first ? y.end - y.begin : rows.count;
  const auto middle = std::make_unique_for_overwrite<uint8_t[]>(middle_rows * middle_stride);
  if (down_first) {
    FilterLines(down, source, stride, middle_stride, middle.get(), middle_stride);
    FilterColumns(across, middle.get(), middle_stride, middle_rows, columns.count, target,
                  target_stride);
  } else {
    FilterColumns(across, source, stride, middle_rows, columns.count, middle.get(), middle_stride);
    FilterLines(down, middle.get(), middle_stride, middle_stride, target, target_stride);
  }
}

}  // namespace layertap
