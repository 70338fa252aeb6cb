#include "layertap/data/image/decode.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <string>

#include "layertap/core/errors.h"
#include "layertap/data/image/codecs/codecs.h"
#include "layertap/data/image/codecs/samples.h"
#include "layertap/data/paths.h"

namespace layertap {
namespace {

using std::string_view_literals::operator""sv;

struct Format {
  std::string_view name;
  // How the file starts. '?' stands for any byte.
  std::string_view signature;
  // Null for a format that is only recognised.
  absl::StatusOr<StoredImage> (*decode)(std::string_view, const DecodeOptions&) = nullptr;
  // What must hold besides the signature, if anything.
  bool (*confirm)(std::string_view head) = nullptr;
};

constexpr auto kFormats = std::to_array<Format>({
    {"JPEG", "\xff\xd8\xff", DecodeJpeg},
    {"PNG", "\x89PNG", DecodePng},
    {"WebP", "RIFF????WEBP", DecodeWebp},
    {"GIF", "GIF8?a", DecodeGif},
    {"BMP", "BM?????????????\0\0\0"sv, DecodeBmp},
    {"camera raw", "II*\0????CR\2"sv},
    {"TIFF", "II*\0"sv, DecodeTiff},
    {"TIFF", "MM\0*"sv, DecodeTiff},
    {"TIFF", "II+\0"sv, DecodeTiff},
    {"TIFF", "MM\0+"sv, DecodeTiff},
    {"Netpbm", "P", DecodeNetpbm, IsNetpbm},
    {"AVIF", "????ftypavi", DecodeAvif},
    {"AVIF", "????ftyp", DecodeAvif, IsAvif},
    {"HEIC", "????ftyphei", DecodeHeif},
    {"HEIC", "????ftyphev", DecodeHeif},
    {"HEIF", "????ftypmif1", DecodeHeif},
    {"HEIF", "????ftypmsf1", DecodeHeif},
    {"camera raw", "????ftypcrx "},
    {"camera raw", "FUJIFILMCCD-RAW"},
    {"JPEG XL", "\xff\x0a"},
    {"JPEG XL", "\0\0\0\x0cJXL "sv},
    {"JPEG 2000", "\0\0\0\x0cjP  "sv},
    {"JPEG 2000", "\xff\x4f\xff\x51"},
    {"Photoshop", "8BPS\0"sv},
    {"OpenEXR", "v/1\1"},
    {"Radiance", "#?RADIANCE"},
    {"QOI", "qoif\0"sv},
});

constexpr auto kExtensions = std::to_array<std::string_view>({
    "jpg", "jpeg", "jpe",  "jfif", "png", "apng", "webp", "tif", "tiff", "gif",
    "bmp", "avif", "heic", "heif", "jxl", "jp2",  "j2k",  "psd", "exr",  "qoi",
    "pbm", "pgm",  "ppm",  "pnm",  "tga", "pcx",  "ico",  "svg", "dds",  "dcm",
    "dng", "cr2",  "cr3",  "nef",  "arw", "orf",  "raf",  "rw2", "hif",
});

const Format* FindFormat(std::string_view bytes) {
  for (const Format& format : kFormats) {
    if (std::ranges::equal(
            format.signature, bytes.substr(0, format.signature.size()),
            [](char wanted, char found) { return wanted == '?' || wanted == found; }) &&
        (format.confirm == nullptr || format.confirm(bytes))) {
      return &format;
    }
  }
  return nullptr;
}

// `image` has the size of `pixels`.
absl::StatusOr<StoredImage> Store(const Tensor& pixels, const DecodeOptions& options, Image image) {
  const int64_t channels = pixels.shape()[2];
  const std::span<const std::byte> bytes = pixels.bytes();
  if (channels == 3) {
    std::memcpy(image.row(0), bytes.data(), bytes.size());
    return StoredImage{std::move(image)};
  }
  const SampleFormat format = {
      .colours = channels < 3 ? SampleFormat::Colours::kGrey : SampleFormat::Colours::kRgb,
      .alpha = channels == 1 ? SampleFormat::Alpha::kNone : SampleFormat::Alpha::kStraight};
  LAYERTAP_ASSIGN_OR_RETURN(Samples samples, Samples::Allocate(image, format));
  std::memcpy(samples.row(0), bytes.data(), bytes.size());
  return ToImage(std::move(samples), options, std::move(image));
}

absl::StatusOr<Image> Finish(StoredImage stored, const DecodeOptions& options) {
  if (options.pixel_range && !stored.scaled) ApplyPixelRange(*options.pixel_range, stored.image);
  stored.RemoveAlpha(options.background);
  const Turn turn = Turn::Of(stored.orientation);
  if (options.apply_exif && turn != Turn()) return stored.image.Upright(turn);
  return std::move(stored.image);
}

}  // namespace

absl::StatusOr<Image> DecodeImage(std::string_view bytes, const DecodeOptions& options) {
  constexpr std::string_view kReadable = "JPEG, PNG, WebP, AVIF, HEIC, TIFF, GIF, BMP or Netpbm";
  if (bytes.empty()) return DataLoss("the file is empty");
  const Format* format = FindFormat(bytes);
  if (format == nullptr) return InvalidArgument("the file is not a ", kReadable, " image");
  if (format->decode == nullptr) {
    return Unimplemented(format->name, " images cannot be read: convert the file to ", kReadable);
  }
  absl::StatusOr<StoredImage> stored = format->decode(bytes, options);
  if (absl::IsOutOfRange(stored.status())) return stored.status();
  if (!stored.ok()) return WithContext(stored.status(), "cannot decode this ", format->name);
  return Finish(*std::move(stored), options);
}

absl::StatusOr<std::unique_ptr<PictureRows>> OpenImage(std::string_view bytes,
                                                       const DecodeOptions& options) {
  const Format* format = FindFormat(bytes);
  if (format != nullptr && format->decode == DecodeJpeg && !options.pixel_range) {
    return OpenJpeg(bytes, options);
  }
  LAYERTAP_ASSIGN_OR_RETURN(Image image, DecodeImage(bytes, options));
  return std::make_unique<ImageRows<Image>>(std::move(image));
}

absl::StatusOr<Image> ImageFromPixels(const Tensor& pixels, const DecodeOptions& options) {
  const Shape& shape = pixels.shape();
  LAYERTAP_RETURN_IF_ERROR(pixels.Check());
  if (pixels.dtype() != DType::kU8 || shape.size() != 3 || shape[2] < 1 || shape[2] > 4) {
    return InvalidArgument("a picture is u8[height, width, 1 to 4], and this is ",
                           DTypeName(pixels.dtype()), ToString(shape));
  }
  LAYERTAP_ASSIGN_OR_RETURN(Image image, Image::Allocate(shape[1], shape[0], options));
  LAYERTAP_ASSIGN_OR_RETURN(StoredImage stored, Store(pixels, options, std::move(image)));
  return Finish(std::move(stored), options);
}

bool LooksLikeImage(std::string_view head) { return FindFormat(head) != nullptr; }

bool HasImageName(std::string_view path) {
  // macOS keeps the attributes of "a.jpg" in "._a.jpg".
  return !BaseName(path).starts_with("._") &&
         std::ranges::find(kExtensions, Extension(path)) != kExtensions.end();
}

}  // namespace layertap
