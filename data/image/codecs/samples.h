// A picture's stored numbers, of any type, and how they become bytes from black to white.
#ifndef LAYERTAP_DATA_IMAGE_CODECS_SAMPLES_H_
#define LAYERTAP_DATA_IMAGE_CODECS_SAMPLES_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/image/codecs/codecs.h"

namespace layertap {

struct SampleFormat {
  enum class Number { kUnsigned, kSigned, kFloat };
  enum class Colours { kGrey, kWhiteIsZero, kRgb, kCmyk };
  enum class Alpha { kNone, kStraight, kPremultiplied };

  int colour_channels() const {
    return colours == Colours::kRgb ? 3 : colours == Colours::kCmyk ? 4 : 1;
  }
  // Alpha comes after the colours.
  int channels() const { return colour_channels() + (alpha != Alpha::kNone ? 1 : 0); }

  Number number = Number::kUnsigned;
  // Of one sample: 1, 2, 4 or 8, and for a float at least 2.
  int bytes = 1;
  Colours colours = Colours::kRgb;
  Alpha alpha = Alpha::kNone;
};

struct ValueRange {
  double low = 0;
  double high = 0;
};

// Rows of interleaved samples in the machine's byte order, without padding.
struct Samples {
  // For a picture of `image`'s size. The memory is not cleared.
  static absl::StatusOr<Samples> Allocate(const Image& image, const SampleFormat& format);

  int64_t stride() const { return buffer.shape()[1]; }
  int64_t count() const { return buffer.shape()[0] * stride() / format.bytes; }
  uint8_t* row(int64_t y) { return buffer.data<uint8_t>() + y * stride(); }

  SampleFormat format;
  TensorBuffer buffer;
  // What the file says of black and white. The first range that holds every value is believed.
  std::vector<ValueRange> stated;
  // Whether the file says that a dark 16-bit picture is meant to be dark.
  bool uses_all_bits = false;
};

// Fills `image`. Fails with kOutOfRange where neither the options nor the file say which values
// mean black and white, and the type does not settle it.
absl::StatusOr<StoredImage> ToImage(Samples samples, const DecodeOptions& options, Image image);

// Scales a picture of 8 bits from `range`, unless that is plainly meant for deeper pictures.
void ApplyPixelRange(const Preprocessing::PixelRange& range, Image& image);

}  // namespace layertap

#endif  // LAYERTAP_DATA_IMAGE_CODECS_SAMPLES_H_
