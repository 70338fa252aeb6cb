#include <tiffio.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "layertap/core/errors.h"
#include "layertap/data/image/codecs/codecs.h"
#include "layertap/data/image/codecs/samples.h"
#include "layertap/data/image/codecs/tiff_description.h"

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
  int number_format;
  // The sample that is alpha, or -1.
  int alpha = -1;
  bool premultiplied = false;

  int samples_in_block() const { return planar ? 1 : samples; }
  int64_t row_bytes() const { return (block_width * samples_in_block() * bits + 7) / 8; }
  bool IsUnsigned() const {
    return number_format == SAMPLEFORMAT_UINT || number_format == SAMPLEFORMAT_VOID;
  }
  // Whether each sample is a colour's own number.
  bool IsPlain() const {
    if (photometric > PHOTOMETRIC_RGB && photometric != PHOTOMETRIC_SEPARATED) return false;
    return bits >= 8 && samples >= (photometric == PHOTOMETRIC_SEPARATED ? 4
                                    : photometric == PHOTOMETRIC_RGB     ? 3
                                                                         : 1);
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
                : std::min<int64_t>(Field<uint32_t>(tiff, TIFFTAG_ROWSPERSTRIP), image.height()),
      .number_format = Field<uint16_t>(tiff, TIFFTAG_SAMPLEFORMAT)};
  if (layout.photometric == PHOTOMETRIC_YCBCR && !layout.planar &&
      Field<uint16_t>(tiff, TIFFTAG_COMPRESSION) == COMPRESSION_JPEG) {
    TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    layout.photometric = PHOTOMETRIC_RGB;
  }
  uint16_t extras = 0;
  const uint16_t* kinds = nullptr;
  TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &extras, &kinds);
  for (int i = 0; i < extras && layout.alpha < 0; ++i) {
    layout.premultiplied = kinds[i] == EXTRASAMPLE_ASSOCALPHA;
    if (layout.premultiplied || kinds[i] == EXTRASAMPLE_UNASSALPHA) {
      layout.alpha = layout.samples - extras + i;
    }
  }
  return layout;
}

// For a plain layout.
absl::StatusOr<SampleFormat> FindFormat(const Layout& layout) {
  using Alpha = SampleFormat::Alpha;
  using Colours = SampleFormat::Colours;
  using Number = SampleFormat::Number;
  const bool whole = layout.bits <= 64 && std::has_single_bit<unsigned>(layout.bits);
  SampleFormat format = {.bytes = (layout.bits + 7) / 8};
  if (layout.number_format == SAMPLEFORMAT_INT && whole) {
    format.number = Number::kSigned;
  } else if (layout.number_format == SAMPLEFORMAT_IEEEFP && whole && layout.bits >= 16) {
    format.number = Number::kFloat;
  } else if (!layout.IsUnsigned() || (!whole && layout.bits > 16)) {
    return Unimplemented("samples of ", layout.bits, " bits in format ", layout.number_format,
                         " are not supported");
  }
  if (layout.photometric == PHOTOMETRIC_SEPARATED) format.colours = Colours::kCmyk;
  if (layout.photometric < PHOTOMETRIC_RGB) {
    const bool ends_in_alpha = layout.alpha > 0 && layout.alpha == layout.samples - 1;
    const int bands = layout.samples - (ends_in_alpha ? 1 : 0);
    const bool black_is_zero = layout.photometric == PHOTOMETRIC_MINISBLACK;
    // GDAL and other array libraries mark red, green and blue as three bands of grey.
    if (bands != 1 && (bands != 3 || !black_is_zero || (layout.alpha >= 0 && !ends_in_alpha))) {
      return Unimplemented("its ", layout.samples, " bands are not colours");
    }
    if (bands == 1) format.colours = black_is_zero ? Colours::kGrey : Colours::kWhiteIsZero;
  }
  if (layout.alpha >= format.colour_channels()) {
    format.alpha = layout.premultiplied ? Alpha::kPremultiplied : Alpha::kStraight;
  }
  return format;
}

// Copies one channel of `width` pixels. In `source` it is sample `first` of each pixel.
void CopyChannel(const Layout& layout, const uint8_t* source, int first, int64_t width,
                 const SampleFormat& format, uint8_t* target) {
  const int64_t step = layout.samples_in_block();
  const int64_t size = format.bytes;
  const int64_t target_step = format.channels() * size;
  if (layout.bits == 8) {
    for (int64_t x = 0; x < width; ++x) target[x * target_step] = source[x * step + first];
  } else if (layout.bits == 16) {
    // With a constant size, the copy is one instruction.
    for (int64_t x = 0; x < width; ++x) {
      std::memcpy(target + x * target_step, source + (x * step + first) * 2, 2);
    }
  } else if (layout.bits == 8 * size) {
    for (int64_t x = 0; x < width; ++x) {
      std::memcpy(target + x * target_step, source + (x * step + first) * size, size);
    }
  } else {
    // Samples of 9 to 15 bits are packed from the top bit down, whatever the file's byte order.
    const std::string_view row(reinterpret_cast<const char*>(source), layout.row_bytes());
    for (int64_t x = 0; x < width; ++x) {
      const int64_t bit = (x * step + first) * layout.bits;
      const uint16_t value = ReadUnsigned(row, bit / 8, 3, true) >> (24 - layout.bits - bit % 8) &
                             ((1U << layout.bits) - 1);
      std::memcpy(target + x * target_step, &value, sizeof(value));
    }
  }
}

// libtiff's own conversion multiplies by alpha and knows no ranges, so these are read as stored.
absl::Status ReadSamples(TIFF* tiff, const Stream& stream, const Layout& layout, const Image& image,
                         Samples& samples) {
  const SampleFormat& format = samples.format;
  const int64_t block_bytes = layout.row_bytes() * layout.block_height;
  LAYERTAP_ASSIGN_OR_RETURN(TensorBuffer buffer, TensorBuffer::Allocate(DType::kU8, {block_bytes}));
  auto* block = buffer.data<uint8_t>();
  for (int64_t top = 0; top < image.height(); top += layout.block_height) {
    const int64_t rows = std::min(layout.block_height, image.height() - top);
    const int64_t needed = rows * layout.row_bytes();
    for (int64_t left = 0; left < image.width(); left += layout.block_width) {
      const int64_t width = std::min(layout.block_width, image.width() - left);
      for (int channel = 0; channel < format.channels(); ++channel) {
        const int sample = channel < format.colour_channels() ? channel : layout.alpha;
        if (layout.planar || channel == 0) {
          const tmsize_t count =
              TIFFIsTiled(tiff) != 0
                  ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, left, top, 0, sample), block,
                                        block_bytes)
                  : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, sample), block, needed);
          if (count < needed) return stream.Error();
        }
        for (int64_t y = 0; y < rows; ++y) {
          CopyChannel(layout, block + y * layout.row_bytes(), layout.planar ? 0 : sample, width,
                      format,
                      samples.row(top + y) + (left * format.channels() + channel) * format.bytes);
        }
      }
    }
  }
  return absl::OkStatus();
}

// The most exact statement comes first. Samples of 8 bits are taken as they are, as by Pillow.
std::vector<ValueRange> StatedRanges(TIFF* tiff, const Layout& layout, int64_t significant_bits) {
  std::vector<ValueRange> ranges;
  if (layout.IsUnsigned() && layout.bits == 8) return ranges;
  const bool deep = layout.IsUnsigned() && layout.bits <= 16;
  const auto state = [&](double low, double high) {
    // A range that is the whole of 16 bits says no more than the type does.
    if (!deep || high < 65535) ranges.push_back({low, high});
  };
  if (uint16_t high = 0; deep && TIFFGetField(tiff, TIFFTAG_MAXSAMPLEVALUE, &high) != 0) {
    state(Field<uint16_t>(tiff, TIFFTAG_MINSAMPLEVALUE), high);
  }
  if (double low = 0, high = 0; TIFFGetField(tiff, TIFFTAG_SMAXSAMPLEVALUE, &high) != 0) {
    if (TIFFGetField(tiff, TIFFTAG_SMINSAMPLEVALUE, &low) != 0 || deep) state(low, high);
  }
  for (const int64_t bits : {significant_bits, int64_t{layout.bits}}) {
    if (deep && bits > 0 && bits < 16) state(0, (1 << bits) - 1);
  }
  return ranges;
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
  if (layout.samples < 1 || layout.samples > kMaxSamples) {
    return Unimplemented("its ", layout.samples, " bands are not colours");
  }
  if (layout.photometric >= PHOTOMETRIC_CIELAB && layout.photometric <= PHOTOMETRIC_ITULAB) {
    return Unimplemented("its colours are in Lab: convert it to RGB");
  }
  if (!layout.IsPlain() && (!layout.IsUnsigned() || layout.bits > 16)) {
    return Unimplemented("samples of ", layout.bits, " bits in format ", layout.number_format,
                         " are supported only for grey, RGB and CMYK");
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

// The first page alone would pass for the picture, and be only a part of it.
absl::Status CheckOnePage(TIFF* tiff, const Stream& stream, const Layout& layout,
                          const Image& image, const TiffDescription& description) {
  if (uint32_t depth = 0; TIFFGetField(tiff, TIFFTAG_IMAGEDEPTH, &depth) != 0 && depth > 1) {
    return Unimplemented("it is a volume of ", depth, " slices: save each as a file of its own");
  }
  // A page that was saved alone may have kept the description of its stack. But a stack may also
  // have one directory only, and then its pages follow each other without compression.
  const double stack_bytes = static_cast<double>(description.pages) * image.width() *
                             image.height() * layout.samples * layout.bits / 8;
  const bool has_more = TIFFLastDirectory(tiff) == 0 || stream.bytes.size() >= stack_bytes;
  if (description.pages == 1 || !has_more) return absl::OkStatus();
  return Unimplemented(
      "its pages are ", description.pages, " ", description.parts,
      " of one picture: save it as one RGB page, or each page as a file of its own");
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
  LAYERTAP_ASSIGN_OR_RETURN(Image image,
                            Image::Allocate(Field<uint32_t>(tiff, TIFFTAG_IMAGEWIDTH),
                                            Field<uint32_t>(tiff, TIFFTAG_IMAGELENGTH), options));
  const int orientation = Field<uint16_t>(tiff, TIFFTAG_ORIENTATION);
  const Layout layout = ReadLayout(tiff, image);
  LAYERTAP_RETURN_IF_ERROR(CheckLayout(layout, image));
  const char* text = Field<const char*>(tiff, TIFFTAG_IMAGEDESCRIPTION);
  const TiffDescription description = ParseTiffDescription(
      text != nullptr ? text : "", image.width() * image.height(), layout.samples);
  LAYERTAP_RETURN_IF_ERROR(CheckOnePage(tiff, stream, layout, image, description));
  if (!layout.IsPlain()) {
    LAYERTAP_RETURN_IF_ERROR(ReadThroughRgba(tiff, stream, orientation, image));
    return StoredImage{std::move(image), orientation};
  }
  LAYERTAP_ASSIGN_OR_RETURN(const SampleFormat format, FindFormat(layout));
  LAYERTAP_ASSIGN_OR_RETURN(Samples samples, Samples::Allocate(image, format));
  LAYERTAP_RETURN_IF_ERROR(ReadSamples(tiff, stream, layout, image, samples));
  samples.stated = StatedRanges(tiff, layout, description.significant_bits);
  LAYERTAP_ASSIGN_OR_RETURN(StoredImage stored,
                            ToImage(std::move(samples), options, std::move(image)));
  stored.orientation = orientation;
  return stored;
}

}  // namespace layertap
