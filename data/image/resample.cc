#include "layertap/data/image/resample.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <memory>
#include <numbers>
#include <utility>
#include <vector>

#include "layertap/core/status_macros.h"
#include "layertap/data/image/resample_kernels.h"

namespace layertap {
namespace {

using Interpolation = Preprocessing::Interpolation;

// The rows that are filtered together.
constexpr int64_t kBandRows = 16;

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

// The filter for an axis of this size that is stored the other way round, as its result is too.
void Mirror(LineFilter& filter, int64_t input_size) {
  std::ranges::reverse(filter.spans);
  std::ranges::reverse(filter.weights);
  for (LineFilter::Span& span : filter.spans) span.first = input_size - span.first - span.count;
}

// Filters along rows. A band of rows is transposed first, so that a column of pixels is one line.
// `read` gives the pixels from a row on.
template <typename Read>
absl::Status FilterColumns(const LineFilter& filter, const Read& read, int64_t rows,
                           int64_t columns, uint8_t* target, int64_t target_stride) {
  const int64_t band = std::min(rows, kBandRows);
  const int64_t outputs = std::ssize(filter.spans);
  const auto before = std::make_unique_for_overwrite<uint8_t[]>(3 * columns * band);
  const auto after = std::make_unique_for_overwrite<uint8_t[]>(3 * outputs * band);
  for (int64_t top = 0; top < rows; top += band) {
    const int64_t y = std::min(top, rows - band);
    LAYERTAP_ASSIGN_OR_RETURN(const PictureRows::Band source, read(y, band));
    TransposeBytes(source.pixels, source.stride, band, 3 * columns, before.get(), band);
    FilterLines(filter, before.get(), 3 * band, 3 * band, after.get(), 3 * band);
    TransposeBytes(after.get(), band, 3 * outputs, band, target + y * target_stride, target_stride);
  }
  return absl::OkStatus();
}

// Filters along columns, for a band of the result's rows at a time. `apply` gets that band's
// filter, its source and its first row.
template <typename Read, typename Apply>
absl::Status ForBands(const LineFilter& filter, const Read& read, const Apply& apply) {
  auto weight = filter.weights.begin();
  for (int64_t y = 0; y < std::ssize(filter.spans); y += kBandRows) {
    const auto span = filter.spans.begin() + y;
    LineFilter band = {.spans = {span, span + std::min(kBandRows, filter.spans.end() - span)}};
    const auto first_weight = weight;
    for (const LineFilter::Span& own : band.spans) weight += own.count;
    band.weights.assign(first_weight, weight);
    const LineFilter::Span rows = Rebase(band);
    LAYERTAP_ASSIGN_OR_RETURN(const PictureRows::Band source, read(rows.first, rows.count));
    apply(band, source, y);
  }
  return absl::OkStatus();
}

template <typename Read>
absl::Status FilterRows(const LineFilter& filter, const Read& read, int64_t columns,
                        uint8_t* target, int64_t target_stride) {
  return ForBands(filter, read, [&](const LineFilter& band, PictureRows::Band source, int64_t y) {
    FilterLines(band, source.pixels, source.stride, 3 * columns, target + y * target_stride,
                target_stride);
  });
}

// Filters along one row of floats. The result's pixels are `step` floats apart.
void FilterPixels(const LineFilter& filter, const float* row, float* target, int64_t step) {
  auto weight = filter.weights.begin();
  for (const auto [first, count] : filter.spans) {
    std::array<float, 3> sums{};
    for (const float* pixel = row + 3 * first; pixel < row + 3 * (first + count); pixel += 3) {
      const float share = static_cast<float>(*weight++) / (1 << kWeightBits);
      sums = {sums[0] + share * pixel[0], sums[1] + share * pixel[1], sums[2] + share * pixel[2]};
    }
    std::ranges::copy(sums, target);
    target += step;
  }
}

bool ResizesDownFirst(Preprocessing::ResizeOrder order, const PictureRows& image, int64_t width,
                      int64_t height) {
  if (height >= image.height()) return false;
  switch (order) {
    case Preprocessing::ResizeOrder::kPillow12:
      return image.height() > 100 * image.width();
    case Preprocessing::ResizeOrder::kPillow13:
      return image.height() - height > 2 * (image.width() - width);
    case Preprocessing::ResizeOrder::kUnrounded:
      break;
  }
  return false;
}

// A copy of the pixels in `grey`, in which each has its grey in all three bytes.
PictureRows::Band MakeGrey(PictureRows::Band source, int64_t rows, int64_t columns,
                           std::vector<uint8_t>& grey) {
  grey.resize(3 * rows * columns);
  for (int64_t y = 0; y < rows; ++y) {
    for (int64_t x = 0; x < columns; ++x) {
      std::fill_n(&grey[3 * (y * columns + x)], 3, Luma(source.pixels + y * source.stride + 3 * x));
    }
  }
  return {grey.data(), 3 * columns};
}

absl::Status CopyWindow(PictureRows& picture, const AxisWindow& x, const AxisWindow& y,
                        uint8_t* target, int64_t target_stride) {
  LAYERTAP_RETURN_IF_ERROR(picture.Start(x.begin, x.end - x.begin));
  for (int64_t row = y.begin; row < y.end; ++row, target += target_stride) {
    LAYERTAP_ASSIGN_OR_RETURN(const PictureRows::Band band, picture.Read(row, 1));
    std::copy_n(band.pixels, 3 * (x.end - x.begin), target);
  }
  return picture.Finish();
}

// The two passes, along the axes of the picture as it is stored. Only the small result is turned.
class Passes {
 public:
  Passes(PictureRows& picture, const Preprocessing& preprocessing, const AxisWindow& x,
         const AxisWindow& y)
      : picture_(picture),
        across_(MakeFilter(preprocessing.interpolation, picture.width(), x)),
        down_(MakeFilter(preprocessing.interpolation, picture.height(), y)),
        down_first_(ResizesDownFirst(preprocessing.resize_order, picture, x.size, y.size)),
        grey_(preprocessing.channels == Preprocessing::Channels::kGrey) {
    const Turn turn = picture.turn();
    if (turn.transposed) {
      std::swap(across_, down_);
      down_first_ = !down_first_;
    }
    if (turn.from_right) Mirror(across_, turn.transposed ? picture.height() : picture.width());
    if (turn.from_bottom) Mirror(down_, turn.transposed ? picture.width() : picture.height());
    columns_ = Rebase(across_);
    rows_ = Rebase(down_);
  }

  // Of the result.
  int64_t width() const { return std::ssize(across_.spans); }
  int64_t height() const { return std::ssize(down_.spans); }

  absl::Status ToBytes(uint8_t* target, int64_t target_stride) {
    LAYERTAP_RETURN_IF_ERROR(picture_.Start(columns_.first, columns_.count));
    const auto source = std::bind_front(&Passes::Read, this);
    const int64_t columns = down_first_ ? columns_.count : width();
    const int64_t rows = down_first_ ? height() : rows_.count;
    const auto pixels = std::make_unique_for_overwrite<uint8_t[]>(3 * columns * rows);
    const auto middle = [&](int64_t y, int64_t) -> absl::StatusOr<PictureRows::Band> {
      return PictureRows::Band{&pixels[3 * columns * y], 3 * columns};
    };
    LAYERTAP_RETURN_IF_ERROR(
        down_first_
            ? FilterRows(down_, source, columns, pixels.get(), 3 * columns)
            : FilterColumns(across_, source, rows, columns_.count, pixels.get(), 3 * columns));
    LAYERTAP_RETURN_IF_ERROR(picture_.Finish());
    return down_first_ ? FilterColumns(across_, middle, rows, columns, target, target_stride)
                       : FilterRows(down_, middle, columns, target, target_stride);
  }

  // The steps are the floats from one of the result's pixels to the next.
  absl::Status ToFloats(float* target, int64_t across_step, int64_t down_step) {
    LAYERTAP_RETURN_IF_ERROR(picture_.Start(columns_.first, columns_.count));
    std::vector<float> line(3 * columns_.count);
    const auto apply = [&](const LineFilter& band, PictureRows::Band source, int64_t y) {
      const int32_t* weights = band.weights.data();
      for (const auto [first, count] : band.spans) {
        SumLinesUnrounded(source.pixels + first * source.stride, source.stride,
                          {std::exchange(weights, weights + count), static_cast<size_t>(count)},
                          line);
        FilterPixels(across_, line.data(), target + y++ * down_step, across_step);
      }
    };
    LAYERTAP_RETURN_IF_ERROR(ForBands(down_, std::bind_front(&Passes::Read, this), apply));
    return picture_.Finish();
  }

 private:
  absl::StatusOr<PictureRows::Band> Read(int64_t y, int64_t count) {
    LAYERTAP_ASSIGN_OR_RETURN(const PictureRows::Band band, picture_.Read(rows_.first + y, count));
    return grey_ ? MakeGrey(band, count, columns_.count, greys_) : band;
  }

  PictureRows& picture_;
  LineFilter across_;
  LineFilter down_;
  bool down_first_;
  const bool grey_;
  // What the filters read.
  LineFilter::Span columns_{};
  LineFilter::Span rows_{};
  std::vector<uint8_t> greys_;
};

}  // namespace

absl::Status Resample(PictureRows& picture, const Preprocessing& preprocessing, const AxisWindow& x,
                      const AxisWindow& y, uint8_t* target, int64_t target_stride) {
  const Turn turn = picture.turn();
  const bool grey = preprocessing.channels == Preprocessing::Channels::kGrey;
  if (x.size == picture.width() && y.size == picture.height() && !grey && turn == Turn()) {
    return CopyWindow(picture, x, y, target, target_stride);
  }
  Passes passes(picture, preprocessing, x, y);
  if (turn == Turn()) return passes.ToBytes(target, target_stride);
  // Sums of integers are the same in any order, so the bytes are those of a turned picture.
  LAYERTAP_ASSIGN_OR_RETURN(
      Image stored, Image::Allocate(passes.width(), passes.height(),
                                    {.max_pixels = int64_t{kMaxImageSide} * kMaxImageSide}));
  LAYERTAP_RETURN_IF_ERROR(passes.ToBytes(stored.row(0), stored.stride()));
  LAYERTAP_ASSIGN_OR_RETURN(const Image upright, stored.Upright(turn));
  for (int64_t row = 0; row < upright.height(); ++row) {
    std::copy_n(upright.row(row), upright.stride(), target + row * target_stride);
  }
  return absl::OkStatus();
}

absl::Status Resample(PictureRows& picture, const Preprocessing& preprocessing, const AxisWindow& x,
                      const AxisWindow& y, float* target, int64_t target_stride) {
  const auto [transposed, from_right, from_bottom] = picture.turn();
  Passes passes(picture, preprocessing, x, y);
  const int64_t across = transposed ? target_stride : 3;
  const int64_t down = transposed ? 3 : target_stride;
  if (from_right) target += (passes.width() - 1) * across;
  if (from_bottom) target += (passes.height() - 1) * down;
  return passes.ToFloats(target, from_right ? -across : across, from_bottom ? -down : down);
}

}  // namespace layertap
