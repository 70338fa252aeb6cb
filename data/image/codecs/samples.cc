#include "layertap/data/image/codecs/samples.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>
#include <span>
#include <type_traits>

#include "layertap/core/dtype.h"
#include "layertap/core/errors.h"

namespace layertap {
namespace {

using Alpha = SampleFormat::Alpha;
using Colours = SampleFormat::Colours;
using Number = SampleFormat::Number;
using PixelRange = Preprocessing::PixelRange;

struct Half {
  uint16_t bits;
};

// Calls `visit(read)`, where `read(i)` gives sample i in a type that holds it.
template <typename Visit>
void WithReader(Samples& samples, const Visit& visit) {
  const auto as = [&]<typename T>(T /*type*/) {
    visit([data = samples.row(0)](int64_t i) {
      T value;
      std::memcpy(&value, data + i * sizeof(T), sizeof(T));
      if constexpr (std::is_same_v<T, Half>) {
        return F16ToFloat(value.bits);
      } else {
        return value;
      }
    });
  };
  const int bytes = samples.format.bytes;
  switch (samples.format.number) {
    case Number::kUnsigned:
      if (bytes <= 2) return bytes == 1 ? as(uint8_t{}) : as(uint16_t{});
      return bytes == 4 ? as(uint32_t{}) : as(uint64_t{});
    case Number::kSigned:
      if (bytes <= 2) return bytes == 1 ? as(int8_t{}) : as(int16_t{});
      return bytes == 4 ? as(int32_t{}) : as(int64_t{});
    case Number::kFloat:
      return bytes == 2 ? as(Half{}) : bytes == 4 ? as(float{}) : as(double{});
  }
}

bool IsUnsigned(const SampleFormat& format, int bytes) {
  return format.number == Number::kUnsigned && format.bytes == bytes;
}

// The least and the greatest finite value in channels [first, last), or zeros if there is none.
ValueRange Extent(Samples& samples, int first, int last) {
  ValueRange extent;
  const int channels = samples.format.channels();
  WithReader(samples, [&, count = samples.count()](const auto& read) {
    using T = decltype(read(0));
    T low = std::numeric_limits<T>::max();
    T high = std::numeric_limits<T>::lowest();
    for (int64_t pixel = 0; pixel < count; pixel += channels) {
      for (int c = first; c < last; ++c) {
        const T value = read(pixel + c);
        if (std::is_floating_point_v<T> && !std::isfinite(value)) continue;
        low = std::min(low, value);
        high = std::max(high, value);
      }
    }
    if (low <= high) extent = {static_cast<double>(low), static_cast<double>(high)};
  });
  return extent;
}

// NaN becomes black, and so does everything in a range without width.
uint8_t ToByte(double value, const ValueRange& range) {
  const double scaled = (value - range.low) / (range.high - range.low) * 255;
  return scaled > 0 ? std::lrint(std::min(scaled, 255.0)) : 0;
}

// One folder may hold scans beside ordinary photos. The scans' range, such as 0 to 4095 or 0 to 1,
// must not turn the photos black or white.
bool SuitsBytes(const PixelRange& range, const ValueRange& extent) {
  if (range.of_image) return extent.low < extent.high;
  return range.low >= 0 && range.high <= 255 && (range.high > 1 || extent.high <= 1);
}

ValueRange Resolve(const PixelRange& range, const ValueRange& extent) {
  return range.of_image ? extent : ValueRange{range.low, range.high};
}

// Nothing stands for the high byte of each sample.
absl::StatusOr<std::optional<ValueRange>> ChooseRange(const Samples& samples,
                                                      const ValueRange& extent,
                                                      const std::optional<PixelRange>& asked) {
  const SampleFormat& format = samples.format;
  if (asked && (!IsUnsigned(format, 1) || SuitsBytes(*asked, extent))) {
    return Resolve(*asked, extent);
  }
  const bool too_dark =
      IsUnsigned(format, 2) && !samples.uses_all_bits && extent.high > 0 && extent.high < (1 << 14);
  for (const ValueRange& range : samples.stated) {
    // Many writers state the type's whole range, whatever the values are.
    if (too_dark && range.high == 65535) continue;
    if (range.low <= extent.low && extent.high <= range.high && range.low < range.high &&
        std::isfinite(range.high - range.low)) {
      return range;
    }
  }
  if (too_dark) {
    const int bits = std::max<int>(std::bit_width(static_cast<unsigned>(extent.high)), 8);
    return absl::OutOfRangeError(absl::StrCat(
        "its 16-bit values reach only ", extent.high, ", so it is either very dark or uses fewer ",
        "bits: say which values mean black and white with options.pixel_range, such as 0,",
        (1 << (bits + bits % 2)) - 1, " or 0,65535"));
  }
  if (IsUnsigned(format, 1) || IsUnsigned(format, 2)) return std::nullopt;
  constexpr std::array<std::string_view, 3> kNumbers = {"unsigned", "signed", "floating-point"};
  return absl::OutOfRangeError(absl::StrCat(
      "its ", 8 * format.bytes, "-bit ", kNumbers[static_cast<int>(format.number)],
      " values, from ", extent.low, " to ", extent.high,
      ", have no agreed range: say which mean black and white with options.pixel_range"));
}

// The value of an opaque pixel. An alpha channel may use as few of its bits as the colours do.
double Opaque(Samples& samples, const ValueRange& colours) {
  const SampleFormat& format = samples.format;
  const double most = Extent(samples, format.colour_channels(), format.channels()).high;
  if (format.number == Number::kFloat) return most <= 1 ? 1 : std::max(most, colours.high);
  if (format.bytes > 1 && most <= colours.high) return colours.high;
  return std::ldexp(1, 8 * format.bytes - (format.number == Number::kSigned ? 1 : 0)) - 1;
}

// Leaves one byte for each sample at the start of the buffer.
void NarrowToBytes(Samples& samples, const std::optional<ValueRange>& range) {
  const SampleFormat& format = samples.format;
  uint8_t* bytes = samples.row(0);
  const int64_t count = samples.count();
  if (!range) {
    static_assert(std::endian::native == std::endian::little);
    if (format.bytes == 1) return;
    for (int64_t i = 0; i < count; ++i) bytes[i] = bytes[2 * i + 1];
    return;
  }
  std::vector<ValueRange> ranges(format.colour_channels(), *range);
  if (format.alpha != Alpha::kNone) ranges.push_back({0, Opaque(samples, *range)});
  WithReader(samples, [&](const auto& read) {
    for (int64_t i = 0; i < count;) {
      for (const ValueRange& own : ranges) {
        bytes[i] = ToByte(read(i), own);
        ++i;
      }
    }
  });
}

template <typename Convert>
void ConvertPixels(const uint8_t* pixel, int channels, Image& image, const Convert& convert) {
  uint8_t* rgb = image.row(0);
  for (int64_t left = image.width() * image.height(); left > 0; --left, pixel += channels) {
    for (int c = 0; c < 3; ++c) *rgb++ = convert(pixel, c);
  }
}

void ConvertColours(const SampleFormat& format, const uint8_t* bytes, Image& image) {
  const auto with = [&](const auto& convert) {
    ConvertPixels(bytes, format.channels(), image, convert);
  };
  switch (format.colours) {
    case Colours::kGrey:
      return with([](const uint8_t* pixel, int /*c*/) { return pixel[0]; });
    case Colours::kWhiteIsZero:
      return with([](const uint8_t* pixel, int /*c*/) { return 255 - pixel[0]; });
    case Colours::kRgb:
      return with([](const uint8_t* pixel, int c) { return pixel[c]; });
    case Colours::kCmyk:
      return with([](const uint8_t* pixel, int c) { return InkToLight(pixel[c], pixel[3]); });
  }
}

void Unpremultiply(uint8_t* pixel, int colours) {
  const int alpha = pixel[colours];
  for (int c = 0; c < colours; ++c)
    pixel[c] = alpha == 0 ? 0 : std::min(255, pixel[c] * 255 / alpha);
}

}  // namespace

absl::StatusOr<Samples> Samples::Allocate(const Image& image, const SampleFormat& format) {
  LAYERTAP_ASSIGN_OR_RETURN(
      TensorBuffer buffer,
      TensorBuffer::Allocate(DType::kU8,
                             {image.height(), image.width() * format.channels() * format.bytes}));
  return Samples{format, std::move(buffer)};
}

absl::StatusOr<StoredImage> ToImage(Samples samples, const DecodeOptions& options, Image image) {
  const SampleFormat& format = samples.format;
  const int colours = format.colour_channels();
  StoredImage stored = {.image = std::move(image),
                        .scaled = !IsUnsigned(format, 1) || !samples.stated.empty()};
  if (stored.scaled) {
    LAYERTAP_ASSIGN_OR_RETURN(
        const std::optional<ValueRange> range,
        ChooseRange(samples, Extent(samples, 0, colours), options.pixel_range));
    NarrowToBytes(samples, range);
    if (range) stored.image.set_adjusted();
  }
  uint8_t* bytes = samples.row(0);
  if (format.alpha != Alpha::kNone) {
    LAYERTAP_ASSIGN_OR_RETURN(uint8_t* alpha, stored.AllocateAlpha());
    const int64_t pixels = stored.image.width() * stored.image.height();
    for (int64_t i = 0; i < pixels; ++i) {
      uint8_t* pixel = bytes + i * (colours + 1);
      alpha[i] = pixel[colours];
      if (format.alpha == Alpha::kPremultiplied) Unpremultiply(pixel, colours);
    }
    if (format.alpha == Alpha::kPremultiplied && format.colours != Colours::kRgb) {
      stored.image.set_adjusted();
    }
  }
  ConvertColours(format, bytes, stored.image);
  return stored;
}

void ApplyPixelRange(const PixelRange& range, Image& image) {
  const std::span<uint8_t> bytes(image.row(0), image.height() * image.stride());
  const auto [darkest, brightest] = std::ranges::minmax(bytes);
  const ValueRange extent = {static_cast<double>(darkest), static_cast<double>(brightest)};
  if (!SuitsBytes(range, extent)) return;
  std::array<uint8_t, 256> table{};
  for (int value = 0; value < 256; ++value) table[value] = ToByte(value, Resolve(range, extent));
  for (uint8_t& byte : bytes) byte = table[byte];
  image.set_adjusted();
}

}  // namespace layertap
