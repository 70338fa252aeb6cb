#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <memory>
#include <string>

#include "layertap/core/errors.h"
#include "layertap/data/codecs/codecs.h"

namespace layertap {
namespace {

// The file in memory, and the first error that libtiff reported on it.
struct Stream {
  std::string_view bytes;
  uint64_t position = 0;
  std::string error;
  bool cut_off = false;

  absl::Status Error() const {
    return DataLoss(cut_off ? kCutOff : error.empty() ? "it is damaged" : error);
  }
};

Stream& StreamOf(thandle_t handle) { return *static_cast<Stream*>(handle); }

tmsize_t OnRead(thandle_t handle, void* target, tmsize_t size) {
  Stream& stream = StreamOf(handle);
  const tmsize_t count = stream.bytes.copy(
      static_cast<char*>(target), size, std::min<uint64_t>(stream.position, stream.bytes.size()));
  if (count < size) stream.cut_off = true;
  stream.position += count;
  return count;
}

toff_t OnSeek(thandle_t handle, toff_t offset, int from) {
  Stream& stream = StreamOf(handle);
  if (from != SEEK_SET) offset += from == SEEK_CUR ? stream.position : stream.bytes.size();
  return stream.position = offset;
}

int OnError(TIFF* /*tiff*/, void* handle, const char* /*module*/, const char* format,
            va_list arguments) {
  std::array<char, 256> text{};
  std::vsnprintf(text.data(), text.size(), format, arguments);
  if (StreamOf(handle).error.empty()) StreamOf(handle).error = text.data();
  return 1;
}

using Tiff = std::unique_ptr<TIFF, void (*)(TIFF*)>;

Tiff Open(Stream& stream) {
  const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                             TIFFOpenOptionsFree);
  TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), tmsize_t{1} << 31);
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), OnError, &stream);
  TIFFOpenOptionsSetWarningHandlerExtR(
      options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
  return {TIFFClientOpenExt(
              "TIFF", "rm", &stream, OnRead, [](thandle_t, void*, tmsize_t) { return tmsize_t{0}; },
              OnSeek, [](thandle_t) { return 0; },
              [](thandle_t handle) { return toff_t{StreamOf(handle).bytes.size()}; }, nullptr,
              nullptr, options.get()),
          TIFFClose};
}

template <typename T>
T Field(TIFF* tiff, uint32_t tag) {
  T value{};
  TIFFGetFieldDefaulted(tiff, tag, &value);
  return value;
}

// How the samples lie in the file. A block is a strip or a tile.
struct Layout {
  int photometric;
  int bits;
  int samples;
  bool planar;
  int64_t block_width;
  int64_t block_height;
  bool premultiplied = false;

  int colours() const {
    return photometric == PHOTOMETRIC_RGB ? 3 : photometric == PHOTOMETRIC_SEPARATED ? 4 : 1;
  }
  bool IsPlain() const {
    const bool model = photometric <= PHOTOMETRIC_RGB || photometric == PHOTOMETRIC_SEPARATED;
    return model && (bits == 8 || bits == 16) && samples >= colours();
  }
};

Layout ReadLayout(TIFF* tiff, const Image& image) {
  const bool tiled = TIFFIsTiled(tiff) != 0;
  Layout layout = {
      .photometric = Field<uint16_t>(tiff, TIFFTAG_PHOTOMETRIC),
      .bits = Field<uint16_t>(tiff, TIFFTAG_BITSPERSAMPLE),
      .samples = Field<uint16_t>(tiff, TIFFTAG_SAMPLESPERPIXEL),
      .planar = Field<uint16_t>(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE,
      .block_width = tiled ? Field<uint32_t>(tiff, TIFFTAG_TILEWIDTH) : image.width(),
      .block_height =
          tiled ? Field<uint32_t>(tiff, TIFFTAG_TILELENGTH)
                : std::min<int64_t>(Field<uint32_t>(tiff, TIFFTAG_ROWSPERSTRIP), image.height())};
  if (layout.photometric == PHOTOMETRIC_YCBCR && !layout.planar &&
      Field<uint16_t>(tiff, TIFFTAG_COMPRESSION) == COMPRESSION_JPEG) {
    TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    layout.photometric = PHOTOMETRIC_RGB;
  }
  uint16_t extras = 0;
  const uint16_t* kinds = nullptr;
  TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &extras, &kinds);
  layout.premultiplied = layout.photometric == PHOTOMETRIC_RGB && layout.samples > 3 &&
                         extras > 0 && kinds[0] == EXTRASAMPLE_ASSOCALPHA;
  return layout;
}

// `sample(c)` gives the high byte of the pixel's sample c.
template <typename Sample>
void ConvertPixel(const Layout& layout, const Sample& sample, uint8_t* rgb) {
  for (int c = 0; c < 3; ++c) {
    if (layout.photometric == PHOTOMETRIC_SEPARATED) {
      rgb[c] = InkToLight(sample(c), sample(3));
    } else if (layout.premultiplied) {
      rgb[c] = sample(3) == 0 ? 0 : std::min(255, sample(c) * 255 / sample(3));
    } else if (layout.photometric == PHOTOMETRIC_RGB) {
      rgb[c] = sample(c);
    } else {
      rgb[c] = layout.photometric == PHOTOMETRIC_MINISWHITE ? 255 - sample(0) : sample(0);
    }
  }
}

void ConvertBlock(const Layout& layout, const uint8_t* block, int64_t left, int64_t top,
                  Image& image) {
  const int64_t pixel_step = layout.planar ? 1 : layout.samples;
  const int64_t sample_step = layout.planar ? layout.block_width * layout.block_height : 1;
  const int64_t width = std::min(layout.block_width, image.width() - left);
  for (int64_t y = 0; y < std::min(layout.block_height, image.height() - top); ++y) {
    uint8_t* target = image.row(top + y) + 3 * left;
    for (int64_t x = 0; x < width; ++x) {
      const auto sample = [&](int c) -> int {
        const int64_t at = (y * layout.block_width + x) * pixel_step + c * sample_step;
        return layout.bits == 8 ? block[at] : reinterpret_cast<const uint16_t*>(block)[at] >> 8;
      };
      ConvertPixel(layout, sample, target + 3 * x);
    }
  }
}

// libtiff's own conversion multiplies by alpha and rounds 16 bits, so these are converted here.
absl::Status ReadPlain(TIFF* tiff, const Stream& stream, const Layout& layout, Image& image) {
  const int planes = layout.planar ? std::min(layout.samples, 4) : 1;
  const int64_t plane_bytes = layout.block_width * layout.block_height * (layout.bits / 8) *
                              (layout.planar ? 1 : layout.samples);
  LAYERTAP_ASSIGN_OR_RETURN(TensorBuffer buffer,
                            TensorBuffer::Allocate(DType::kU8, {planes, plane_bytes}));
  auto* block = buffer.data<uint8_t>();
  for (int64_t top = 0; top < image.height(); top += layout.block_height) {
    const int64_t needed =
        plane_bytes / layout.block_height * std::min(layout.block_height, image.height() - top);
    for (int64_t left = 0; left < image.width(); left += layout.block_width) {
      for (int plane = 0; plane < planes; ++plane) {
        uint8_t* target = block + plane * plane_bytes;
        const tmsize_t count =
            TIFFIsTiled(tiff) != 0
                ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, left, top, 0, plane), target,
                                      plane_bytes)
                : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane), target, needed);
        if (count < needed) return stream.Error();
      }
      ConvertBlock(layout, block, left, top, image);
    }
  }
  return absl::OkStatus();
}

// Palettes, bitmaps, YCbCr and the rest.
absl::Status ReadThroughRgba(TIFF* tiff, const Stream& stream, int orientation, Image& image) {
  const int64_t count = image.width() * image.height();
  LAYERTAP_ASSIGN_OR_RETURN(TensorBuffer buffer, TensorBuffer::Allocate(DType::kI32, {count}));
  auto* rgba = buffer.data<uint32_t>();
  // Asking for the file's own orientation leaves the rows as they are stored.
  if (TIFFReadRGBAImageOriented(tiff, image.width(), image.height(), rgba, orientation, 1) == 0) {
    return stream.Error();
  }
  uint8_t* rgb = image.row(0);
  for (int64_t i = 0; i < count; ++i) {
    for (int c = 0; c < 3; ++c) rgb[3 * i + c] = rgba[i] >> (8 * c);
  }
  return absl::OkStatus();
}

absl::Status CheckLayout(const Layout& layout, const Image& image) {
  constexpr int kMaxSamples = 8;
  if (layout.samples > kMaxSamples ||
      (layout.colours() == 1 && layout.IsPlain() && layout.samples > 2)) {
    return Unimplemented("its ", layout.samples, " bands are not colours");
  }
  constexpr int64_t kOrdinaryTile = int64_t{4096} * 4096;
  if (std::min(layout.block_width, layout.block_height) < 1 ||
      std::max(layout.block_width, layout.block_height) > kMaxPictureSide ||
      layout.block_width * layout.block_height >
          std::max(kOrdinaryTile, 2 * image.width() * image.height())) {
    return DataLoss("its tiles of ", layout.block_width, "x", layout.block_height,
                    " do not suit its size");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<StoredImage> DecodeTiff(std::string_view bytes, const DecodeOptions& options) {
  Stream stream = {.bytes = bytes};
  const Tiff owner = Open(stream);
  TIFF* tiff = owner.get();
  // libtiff goes on without a palette that it cannot read, and takes the picture for grey.
  if (tiff == nullptr || stream.cut_off) return stream.Error();
  stream.error.clear();
  if ((Field<uint32_t>(tiff, TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE) != 0) {
    return Unimplemented("its first picture is only a preview, as in a camera's raw file");
  }
  const int format = Field<uint16_t>(tiff, TIFFTAG_SAMPLEFORMAT);
  if ((format != SAMPLEFORMAT_UINT && format != SAMPLEFORMAT_VOID) ||
      Field<uint16_t>(tiff, TIFFTAG_BITSPERSAMPLE) > 16) {
    return Unimplemented("signed, floating-point and 32-bit samples have no agreed range");
  }
  LAYERTAP_ASSIGN_OR_RETURN(Image image,
                            Image::Allocate(Field<uint32_t>(tiff, TIFFTAG_IMAGEWIDTH),
                                            Field<uint32_t>(tiff, TIFFTAG_IMAGELENGTH), options));
  const int orientation = Field<uint16_t>(tiff, TIFFTAG_ORIENTATION);
  const Layout layout = ReadLayout(tiff, image);
  LAYERTAP_RETURN_IF_ERROR(CheckLayout(layout, image));
  LAYERTAP_RETURN_IF_ERROR(layout.IsPlain() ? ReadPlain(tiff, stream, layout, image)
                                            : ReadThroughRgba(tiff, stream, orientation, image));
  return StoredImage{std::move(image), orientation};
}

}  // namespace layertap
