#include <array>
#include <cstdint>

#include "layertap/data/image/decode.h"
#include "layertap/data/image/preprocess.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using layertap::Preprocessing;
  layertap::DecodeOptions options = {.max_pixels = 100'000};
  if (size % 3 == 0) options.pixel_range = {.of_image = true};
  const auto image = layertap::OpenImage({reinterpret_cast<const char*>(data), size}, options);
  if (!image.ok()) return 0;
  std::array<uint8_t, 17 * 19 * 3> pixels{};
  layertap::Preprocess(**image,
                       {.height = 17,
                        .width = 19,
                        .fit = static_cast<Preprocessing::Fit>(size % 4),
                        .resize_height = 18,
                        .resize_width = 18,
                        .interpolation = static_cast<Preprocessing::Interpolation>(size / 4 % 6),
                        .jpeg_draft = size % 5 == 0},
                       pixels.data())
      .IgnoreError();
  return 0;
}
