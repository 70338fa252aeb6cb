#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <optional>
#include <vector>

#include "layertap/core/errors.h"
#include "layertap/data/image/codecs/codecs.h"

namespace layertap {
namespace {

int OnGifRead(GifFileType* gif, GifByteType* target, int size) {
  auto& rest = *static_cast<std::string_view*>(gif->UserData);
  const size_t count = rest.copy(reinterpret_cast<char*>(target), size);
  rest.remove_prefix(count);
  return count;
}

absl::Status GifError(int code) {
  const char* message = code == D_GIF_ERR_READ_FAILED ? kCutOff : GifErrorString(code);
  return DataLoss(message != nullptr ? message : "it is damaged");
}

// Reads up to the first frame's pixels. Returns the number of its transparent colour, if any.
absl::StatusOr<std::optional<uint8_t>> FindFirstFrame(GifFileType* gif) {
  std::optional<uint8_t> transparent;
  for (GifRecordType type{}; DGifGetRecordType(gif, &type) == GIF_OK;) {
    if (type == TERMINATE_RECORD_TYPE) return DataLoss("it has no frame");
    if (type == IMAGE_DESC_RECORD_TYPE) {
      if (DGifGetImageDesc(gif) != GIF_OK) break;
      return transparent;
    }
    int code = 0;
    GifByteType* block = nullptr;
    if (DGifGetExtension(gif, &code, &block) != GIF_OK) break;
    const bool control = code == GRAPHICS_EXT_FUNC_CODE && block != nullptr && block[0] >= 4;
    if (control && (block[1] & 1) != 0) transparent = block[4];
    while (block != nullptr) {
      if (DGifGetExtensionNext(gif, &block) != GIF_OK) return GifError(gif->Error);
    }
  }
  return GifError(gif->Error);
}

// The frame's rows in the order in which the file holds them.
std::vector<int> RowOrder(const GifImageDesc& frame) {
  using Passes = std::vector<std::pair<int, int>>;
  std::vector<int> rows;
  for (const auto& [first, step] :
       frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
    for (int y = first; y < frame.Height; y += step) rows.push_back(frame.Top + y);
  }
  return rows;
}

std::array<GifColorType, 256> Palette(const ColorMapObject* map) {
  std::array<GifColorType, 256> palette{};
  if (map != nullptr) {
    std::copy_n(map->Colors, std::min(map->ColorCount, 256), palette.begin());
  } else {
    for (int i = 0; i < 256; ++i) std::memset(&palette[i], i, sizeof(GifColorType));
  }
  return palette;
}

}  // namespace

absl::StatusOr<StoredImage> DecodeGif(std::string_view bytes, const DecodeOptions& options) {
  int error = 0;
  const auto close = [](GifFileType* file) { DGifCloseFile(file, nullptr); };
  const std::unique_ptr<GifFileType, decltype(close)> gif(DGifOpen(&bytes, OnGifRead, &error),
                                                          close);
  if (gif == nullptr) return GifError(error);
  LAYERTAP_ASSIGN_OR_RETURN(const std::optional<uint8_t> transparent, FindFirstFrame(gif.get()));
  const GifImageDesc& frame = gif->Image;
  if (frame.Width < 1 || frame.Height < 1) return DataLoss("its first frame is empty");
  LAYERTAP_ASSIGN_OR_RETURN(
      Image image, Image::Allocate(std::max(gif->SWidth, frame.Left + frame.Width),
                                   std::max(gif->SHeight, frame.Top + frame.Height), options));
  const auto palette = Palette(frame.ColorMap != nullptr ? frame.ColorMap : gif->SColorMap);
  uint8_t* pixels = image.row(0);
  const int64_t count = image.width() * image.height();
  // This fills what the frame leaves bare.
  const uint8_t bare = transparent.value_or(0);
  for (int64_t i = 0; i < count; ++i) std::memcpy(pixels + 3 * i, &palette[bare], 3);
  StoredImage stored = {std::move(image)};
  uint8_t* alpha = nullptr;
  if (transparent) {
    LAYERTAP_ASSIGN_OR_RETURN(alpha, stored.AllocateAlpha());
    std::fill_n(alpha, count, 0);
  }
  std::vector<GifPixelType> line(frame.Width);
  for (const int y : RowOrder(frame)) {
    if (DGifGetLine(gif.get(), line.data(), frame.Width) != GIF_OK) return GifError(gif->Error);
    const int64_t start = y * stored.image.width() + frame.Left;
    for (int x = 0; x < frame.Width; ++x) {
      std::memcpy(pixels + 3 * (start + x), &palette[line[x]], 3);
      if (alpha != nullptr && line[x] != bare) alpha[start + x] = 255;
    }
  }
  return stored;
}

}  // namespace layertap
