#include "layertap/pictures/paint.h"

#include <png.h>
#include <turbojpeg.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

#include "absl/strings/escaping.h"
#include "layertap/core/errors.h"

namespace layertap::pictures {
namespace {

std::string DataUrl(std::string_view format, const void* bytes, size_t size) {
  return absl::StrCat("data:image/", format, ";base64,",
                      absl::Base64Escape({static_cast<const char*>(bytes), size}));
}

}  // namespace

Colour Heat(float level) {
  const float position = level * (kHeat.size() - 1);
  const size_t below = std::min(static_cast<size_t>(position), kHeat.size() - 2);
  Colour colour{};
  for (int c = 0; c < 3; ++c) {
    colour[c] = std::lround(std::lerp(kHeat[below][c], kHeat[below + 1][c], position - below));
  }
  return colour;
}

absl::StatusOr<std::string> PhotoUrl(std::span<const uint8_t> pixels, int height, int width) {
  const std::unique_ptr<void, void (*)(tjhandle)> encoder(tj3Init(TJINIT_COMPRESS), tj3Destroy);
  std::vector<unsigned char> file(tj3JPEGBufSize(width, height, TJSAMP_444));
  unsigned char* bytes = file.data();
  size_t size = file.size();
  if (tj3Set(encoder.get(), TJPARAM_QUALITY, 90) != 0 ||
      tj3Set(encoder.get(), TJPARAM_SUBSAMP, TJSAMP_444) != 0 ||
      tj3Set(encoder.get(), TJPARAM_NOREALLOC, 1) != 0 ||
      tj3Compress8(encoder.get(), pixels.data(), width, 0, height, TJPF_RGB, &bytes, &size) != 0) {
    return Internal("cannot encode a JPEG: ", tj3GetErrorStr(encoder.get()));
  }
  return DataUrl("jpeg", bytes, size);
}

absl::StatusOr<std::string> MapUrl(std::span<const Colour> cells, const CellGrid& grid, int height,
                                   int width) {
  std::vector<int64_t> columns(width);
  for (int x = 0; x < width; ++x) columns[x] = grid[1].CellAt(x);
  std::vector<std::array<uint8_t, 4>> pixels(int64_t{height} * width);
  for (int64_t y = 0; y < height; ++y) {
    const int64_t row = grid[0].CellAt(y);
    for (int x = 0; x < width && row >= 0; ++x) {
      if (columns[x] < 0) continue;
      const auto [red, green, blue] = cells[row * grid[1].cells + columns[x]];
      pixels[y * width + x] = {red, green, blue, 255};
    }
  }
  png_image image = {.version = PNG_IMAGE_VERSION,
                     .width = static_cast<png_uint_32>(width),
                     .height = static_cast<png_uint_32>(height),
                     .format = PNG_FORMAT_RGBA};
  std::vector<char> file(PNG_IMAGE_PNG_SIZE_MAX(image));
  png_alloc_size_t size = file.size();
  if (png_image_write_to_memory(&image, file.data(), &size, 0, pixels.data(), 0, nullptr) == 0) {
    return Internal("cannot encode a PNG: ", image.message);
  }
  return DataUrl("png", file.data(), size);
}

}  // namespace layertap::pictures
