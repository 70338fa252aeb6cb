#include <png.h>

#include <algorithm>
#include <cmath>
#include <csetjmp>
#include <cstring>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "layertap/core/errors.h"
#include "layertap/data/image/codecs/codecs.h"
#include "layertap/data/image/codecs/samples.h"

namespace layertap {
namespace {

// The standard has a writer scale samples of fewer bits up to 16, and say how many there were. Some
// writers say so and do not scale. Values that fit both readings state no range.
void StateSignificantBits(int bits, Samples& samples) {
  if (samples.format.bytes != 2 || bits < 1 || bits >= 16) return;
  const int top = (1 << bits) - 1;
  const int shift = 16 - bits;
  const int channels = samples.format.channels();
  const int colours = samples.format.colour_channels();
  const uint16_t* values = samples.buffer.data<uint16_t>();
  bool scaled_up = true;
  for (int64_t pixel = 0, count = samples.count(); pixel < count; pixel += channels) {
    for (int c = 0; c < colours; ++c) {
      const int value = values[pixel + c];
      if (value > top) {
        samples.uses_all_bits = true;
        return;
      }
      const int original = value >> shift;
      scaled_up = scaled_up &&
                  (value == original << shift || value == std::lround(original * 65535.0 / top));
    }
  }
  if (!scaled_up) samples.stated = {{0, static_cast<double>(top)}};
}

// libpng reports errors by a long jump, so Guarded's steps hold nothing that needs a destructor.
class PngReader {
 public:
  explicit PngReader(std::string_view bytes)
      : rest_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, OnError, OnWarning)),
        info_(png_create_info_struct(png_)) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  absl::StatusOr<StoredImage> Read(const DecodeOptions& options) {
    if (info_ == nullptr) return absl::ResourceExhaustedError("out of memory");
    LAYERTAP_RETURN_IF_ERROR(Guarded([&] {
      png_set_read_fn(png_, this, OnRead);
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
      // Each text chunk may unpack to 8 MB.
      png_set_chunk_cache_max(png_, 32);
      png_read_info(png_, info_);
    }));
    LAYERTAP_ASSIGN_OR_RETURN(Image image,
                              Image::Allocate(png_get_image_width(png_, info_),
                                              png_get_image_height(png_, info_), options));
    LAYERTAP_ASSIGN_OR_RETURN(StoredImage stored, ReadPixels(std::move(image), options));
    // The pixels have passed their checksums. What follows them matters only for its EXIF block.
    Guarded([&] { png_read_end(png_, info_); }).IgnoreError();
    stored.orientation = FindOrientation(Exif(), Text("XML:com.adobe.xmp"));
    return stored;
  }

 private:
  template <typename Step>
  absl::Status Guarded(const Step& step) {
    if (setjmp(png_jmpbuf(png_)) != 0) return DataLoss(message_);
    step();
    return absl::OkStatus();
  }

  absl::StatusOr<StoredImage> ReadPixels(Image image, const DecodeOptions& options) {
    const int type = png_get_color_type(png_, info_);
    const bool deep = png_get_bit_depth(png_, info_) == 16;
    const bool alpha =
        (type & PNG_COLOR_MASK_ALPHA) != 0 || png_get_valid(png_, info_, PNG_INFO_tRNS) != 0;
    if (!deep && !alpha) {
      LAYERTAP_RETURN_IF_ERROR(Guarded([&] {
        png_set_gray_to_rgb(png_);
        ReadRows(image.row(0), image.stride(), image.height());
      }));
      return StoredImage{std::move(image)};
    }
    const bool colour = (type & PNG_COLOR_MASK_COLOR) != 0;
    const SampleFormat format = {
        .bytes = deep ? 2 : 1,
        .colours = colour ? SampleFormat::Colours::kRgb : SampleFormat::Colours::kGrey,
        .alpha = alpha ? SampleFormat::Alpha::kStraight : SampleFormat::Alpha::kNone};
    LAYERTAP_ASSIGN_OR_RETURN(Samples samples, Samples::Allocate(image, format));
    LAYERTAP_RETURN_IF_ERROR(Guarded([&] {
      png_set_swap(png_);
      ReadRows(samples.row(0), samples.stride(), image.height());
    }));
    if (png_color_8p bits = nullptr; png_get_sBIT(png_, info_, &bits) != 0) {
      StateSignificantBits(colour ? std::max({bits->red, bits->green, bits->blue}) : bits->gray,
                           samples);
    }
    return ToImage(std::move(samples), options, std::move(image));
  }

  void ReadRows(uint8_t* target, int64_t stride, int64_t height) {
    png_set_expand(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    if (std::cmp_not_equal(png_get_rowbytes(png_, info_), stride)) {
      png_error(png_, "its colour type does not convert to RGB");
    }
    for (int pass = 0; pass < passes; ++pass) {
      for (int64_t y = 0; y < height; ++y) png_read_row(png_, target + y * stride, nullptr);
    }
  }

  std::string Exif() const {
    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    if (png_get_eXIf_1(png_, info_, &size, &exif) != 0) {
      return {reinterpret_cast<const char*>(exif), size};
    }
    // ImageMagick writes a text chunk: three lines of heading, and then hexadecimal digits.
    const std::vector<std::string> lines =
        absl::StrSplit(Text("Raw profile type exif"), absl::MaxSplits('\n', 3));
    std::string digits = lines.size() == 4 ? lines[3] : "";
    std::erase_if(digits, absl::ascii_isspace);
    std::string bytes;
    return absl::HexStringToBytes(digits, &bytes) ? bytes : "";
  }

  std::string_view Text(const char* key) const {
    png_textp texts = nullptr;
    const int count = png_get_text(png_, info_, &texts, nullptr);
    for (int i = 0; i < count; ++i) {
      if (std::strcmp(texts[i].key, key) == 0) return texts[i].text;
    }
    return {};
  }

  static void OnRead(png_structp png, png_bytep target, size_t size) {
    std::string_view& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest_;
    if (size > rest.size()) png_error(png, kCutOff);
    std::memcpy(target, rest.data(), size);
    rest.remove_prefix(size);
  }

  static void OnError(png_structp png, png_const_charp message) {
    static_cast<PngReader*>(png_get_error_ptr(png))->message_ = message;
    png_longjmp(png, 1);
  }

  static void OnWarning(png_structp /*png*/, png_const_charp /*message*/) {}

  std::string_view rest_;
  std::string message_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

absl::StatusOr<StoredImage> DecodePng(std::string_view bytes, const DecodeOptions& options) {
  return PngReader(bytes).Read(options);
}

}  // namespace layertap
