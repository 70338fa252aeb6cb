// PBM, PGM and PPM, as text or as bytes. They have no usual library, so this file reads them.
#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "layertap/core/errors.h"
#include "layertap/data/image/codecs/codecs.h"
#include "layertap/data/image/codecs/samples.h"

namespace layertap {
namespace {

constexpr uint32_t kMaxWhite = 65535;

void SkipComment(std::string_view& rest) {
  if (!rest.starts_with('#')) return;
  rest.remove_prefix(std::min(rest.find_first_of("\r\n"), rest.size()));
}

void SkipBlanks(std::string_view& rest) {
  for (SkipComment(rest); !rest.empty() && absl::ascii_isspace(rest[0]); SkipComment(rest)) {
    rest.remove_prefix(1);
  }
}

absl::StatusOr<uint32_t> TakeNumber(std::string_view& rest, size_t most_digits = 20) {
  SkipBlanks(rest);
  if (rest.empty()) return DataLoss(kCutOff);
  uint32_t number = 0;
  const char* start = rest.data();
  const auto [end, error] =
      std::from_chars(start, start + std::min(rest.size(), most_digits), number);
  if (error != std::errc()) return DataLoss("one of its numbers is damaged");
  rest.remove_prefix(end - start);
  return number;
}

void Put(Samples& samples, int64_t index, uint16_t value) {
  if (samples.format.bytes == 1) {
    samples.buffer.data<uint8_t>()[index] = value;
  } else {
    samples.buffer.data<uint16_t>()[index] = value;
  }
}

// A bitmap's digits need no blanks between them.
absl::Status ReadText(std::string_view rest, bool bitmap, uint32_t white, Samples& samples) {
  for (int64_t i = 0, count = samples.count(); i < count; ++i) {
    LAYERTAP_ASSIGN_OR_RETURN(const uint32_t value, bitmap ? TakeNumber(rest, 1) : TakeNumber(rest));
    if (value > white) return DataLoss("it has the value ", value, ", and its maximum is ", white);
    Put(samples, i, bitmap ? 255 * value : value);
  }
  return absl::OkStatus();
}

absl::Status ReadBits(std::string_view rest, const Image& image, Samples& samples) {
  const int64_t stride = (image.width() + 7) / 8;
  if (std::ssize(rest) < stride * image.height()) return DataLoss(kCutOff);
  for (int64_t y = 0; y < image.height(); ++y) {
    for (int64_t x = 0; x < image.width(); ++x) {
      samples.row(y)[x] = 255 * (static_cast<uint8_t>(rest[y * stride + x / 8]) >> (7 - x % 8) & 1);
    }
  }
  return absl::OkStatus();
}

absl::Status ReadBytes(std::string_view rest, uint32_t white, Samples& samples) {
  const int size = samples.format.bytes;
  const int64_t count = samples.count();
  if (std::ssize(rest) < count * size) return DataLoss(kCutOff);
  if (white == 255) {
    rest.copy(samples.buffer.data<char>(), count);
    return absl::OkStatus();
  }
  for (int64_t i = 0; i < count; ++i) {
    Put(samples, i, std::min(ReadUnsigned(rest, i * size, size, true), white));
  }
  return absl::OkStatus();
}

}  // namespace

bool IsNetpbm(std::string_view head) {
  if (head.size() < 3 || head[0] != 'P' || head[1] < '1' || head[1] > '6') return false;
  std::string_view rest = head.substr(2);
  if (!absl::ascii_isspace(rest[0]) && rest[0] != '#') return false;
  // A label's text may start with "P1" too, but hardly goes on with a comment or two numbers.
  if (absl::StripLeadingAsciiWhitespace(rest).starts_with('#')) return true;
  const bool has_width = TakeNumber(rest).ok();
  return has_width &&
         (absl::StripLeadingAsciiWhitespace(rest).starts_with('#') || TakeNumber(rest).ok());
}

absl::StatusOr<StoredImage> DecodeNetpbm(std::string_view bytes, const DecodeOptions& options) {
  using Colours = SampleFormat::Colours;
  const int kind = bytes[1] - '0';
  const bool text = kind <= 3;
  const bool bitmap = kind % 3 == 1;
  const bool colour = kind % 3 == 0;
  std::string_view rest = bytes.substr(2);
  LAYERTAP_ASSIGN_OR_RETURN(const uint32_t width, TakeNumber(rest));
  LAYERTAP_ASSIGN_OR_RETURN(const uint32_t height, TakeNumber(rest));
  uint32_t white = 1;
  if (!bitmap) {
    LAYERTAP_ASSIGN_OR_RETURN(white, TakeNumber(rest));
  }
  if (white < 1 || white > kMaxWhite) {
    return DataLoss("its maximum is ", white, ", and must be from 1 to ", kMaxWhite);
  }
  // One blank ends the header.
  SkipComment(rest);
  if (rest.empty()) return DataLoss(kCutOff);
  rest.remove_prefix(1);

  LAYERTAP_ASSIGN_OR_RETURN(Image image, Image::Allocate(width, height, options));
  const Colours colours = bitmap ? Colours::kWhiteIsZero : colour ? Colours::kRgb : Colours::kGrey;
  LAYERTAP_ASSIGN_OR_RETURN(
      Samples samples, Samples::Allocate(image, {.bytes = white > 255 ? 2 : 1, .colours = colours}));
  LAYERTAP_RETURN_IF_ERROR(text     ? ReadText(rest, bitmap, white, samples)
                           : bitmap ? ReadBits(rest, image, samples)
                                    : ReadBytes(rest, white, samples));
  // Pillow rounds colours of 16 bits. Grey keeps its high byte, as in the other formats.
  if (!bitmap && white != 255 && (white != kMaxWhite || colour)) {
    samples.stated = {{0, static_cast<double>(white)}};
  }
  return ToImage(std::move(samples), options, std::move(image));
}

}  // namespace layertap
