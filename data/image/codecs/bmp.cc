// BMP has no usual library, so this file reads it.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>

#include "layertap/core/errors.h"
#include "layertap/data/image/codecs/codecs.h"

namespace layertap {
namespace {

enum Compression { kNone = 0, kRle8 = 1, kRle4 = 2, kBitFields = 3, kAlphaBitFields = 6 };

struct Header {
  int64_t width = 0;
  int64_t height = 0;
  bool top_down = false;
  int bits = 0;
  uint32_t compression = kNone;
  std::array<uint32_t, 3> masks = {0xff0000, 0xff00, 0xff};
  uint32_t alpha_mask = 0;
  std::array<std::array<uint8_t, 3>, 256> palette{};
  uint64_t pixels_at = 0;
};

absl::StatusOr<Header> ReadHeader(std::string_view bytes) {
  const auto read = [&](uint64_t at, int size) { return ReadUnsigned(bytes, at, size); };
  const uint64_t header_end = uint64_t{14} + read(14, 4);
  if (header_end > bytes.size()) return DataLoss(kCutOff);
  const bool os2 = header_end == 26;
  const int64_t height = os2 ? read(20, 2) : int64_t{static_cast<int32_t>(read(22, 4))};
  Header header = {.width = read(18, os2 ? 2 : 4),
                   .height = std::abs(height),
                   .top_down = height < 0,
                   .bits = static_cast<int>(read(os2 ? 24 : 28, 2)),
                   .compression = os2 ? 0 : read(30, 4),
                   .pixels_at = read(10, 4)};
  const int bits = header.bits;
  const uint32_t compression = header.compression;
  const bool fields = (compression == kBitFields || compression == kAlphaBitFields) && bits >= 16;
  const bool runs = (compression == kRle8 && bits == 8) || (compression == kRle4 && bits == 4);
  const bool known_depth = bits == 24 || (std::has_single_bit<unsigned>(bits) && bits <= 32);
  if (!known_depth || (compression != kNone && !fields && !runs)) {
    return Unimplemented(bits, " bits with compression ", compression, " is not supported");
  }
  if (bits == 16) header.masks = {0x7c00, 0x3e0, 0x1f};
  if (fields) header.masks = {read(54, 4), read(58, 4), read(62, 4)};
  if (bits == 32 && !fields) header.alpha_mask = 0xff000000;
  if (fields && bits != 24 && (header_end >= 70 || compression == kAlphaBitFields)) {
    header.alpha_mask = read(66, 4);
  }
  if (std::ranges::count(header.masks, 0U) > 0) return DataLoss("a colour's bit mask is empty");
  const int entry_size = os2 ? 3 : 4;
  const uint32_t stated = os2 ? 0 : std::min(read(46, 4), 256U);
  const uint32_t colours = bits > 8 ? 0 : stated != 0 ? stated : 1U << bits;
  for (uint32_t i = 0; i < colours; ++i) {
    for (int c = 0; c < 3; ++c) header.palette[i][c] = read(header_end + i * entry_size + 2 - c, 1);
  }
  // Some writers leave the offset out, or forget the palette in it.
  if (header.pixels_at <= header_end) header.pixels_at = header_end + colours * entry_size;
  return header;
}

uint8_t* RowOf(const Header& header, int64_t stored_row, Image& image) {
  return image.row(header.top_down ? stored_row : header.height - 1 - stored_row);
}

void ReadRow(const Header& header, std::string_view row, uint8_t* target) {
  const int bits = header.bits;
  for (int64_t x = 0; x < header.width; ++x, target += 3) {
    if (bits <= 8) {
      const int byte = static_cast<uint8_t>(row[x * bits / 8]);
      const int index = byte >> (8 - bits - x * bits % 8) & ((1 << bits) - 1);
      std::memcpy(target, header.palette[index].data(), 3);
    } else if (bits == 24) {
      for (int c = 0; c < 3; ++c) target[c] = row[3 * x + 2 - c];
    } else {
      const uint64_t pixel = ReadUnsigned(row, x * bits / 8, bits / 8);
      for (int c = 0; c < 3; ++c) target[c] = (pixel & header.masks[c]) * 255 / header.masks[c];
    }
  }
}

absl::Status ReadAlpha(const Header& header, std::string_view data, int64_t stride,
                       StoredImage& stored) {
  LAYERTAP_ASSIGN_OR_RETURN(uint8_t* alpha, stored.AllocateAlpha());
  const int size = header.bits / 8;
  bool used = false;
  for (int64_t y = 0; y < header.height; ++y) {
    const int64_t start = (header.top_down ? y : header.height - 1 - y) * stride;
    for (int64_t x = 0; x < header.width; ++x, ++alpha) {
      const uint64_t pixel = ReadUnsigned(data, start + x * size, size);
      *alpha = (pixel & header.alpha_mask) * 255 / header.alpha_mask;
      used = used || *alpha != 0;
    }
  }
  // Writers that have no alpha leave its bits at zero.
  if (!used) stored.alpha.reset();
  return absl::OkStatus();
}

absl::Status ReadRuns(const Header& header, std::string_view data, Image& image) {
  int64_t x = 0;
  int64_t y = 0;
  const auto put = [&](uint32_t byte, uint32_t position) {
    const uint32_t index = header.bits == 8 ? byte : position % 2 == 0 ? byte >> 4 : byte & 15;
    if (x < header.width) std::memcpy(RowOf(header, y, image) + 3 * x, &header.palette[index], 3);
    ++x;
  };
  for (y = 0; y < header.height; ++y) {
    for (x = 0; x < header.width;) put(0, 0);
  }
  x = y = 0;
  for (uint64_t at = 0; y < header.height;) {
    if (at + 2 > data.size()) {
      return y == header.height - 1 && x >= header.width && at == data.size() ? absl::OkStatus()
                                                                              : DataLoss(kCutOff);
    }
    const auto byte = [&](uint64_t offset) { return ReadUnsigned(data, at + offset, 1); };
    const uint32_t count = byte(0);
    const uint32_t value = byte(1);
    at += 2;
    if (count > 0) {
      for (uint32_t i = 0; i < count; ++i) put(value, i);
    } else if (value == 0) {  // The end of a row.
      x = 0;
      ++y;
    } else if (value == 1) {  // The end of the picture.
      break;
    } else if (value == 2) {  // A jump.
      x += byte(0);
      y += byte(1);
      at += 2;
    } else {  // Single pixels, padded to 16 bits.
      for (uint32_t i = 0; i < value; ++i) put(byte(i * header.bits / 8), i);
      at += (value * header.bits + 15) / 16 * 2;
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<StoredImage> DecodeBmp(std::string_view bytes, const DecodeOptions& options) {
  LAYERTAP_ASSIGN_OR_RETURN(const Header header, ReadHeader(bytes));
  if (header.pixels_at > bytes.size()) return DataLoss(kCutOff);
  const std::string_view data = bytes.substr(header.pixels_at);
  LAYERTAP_ASSIGN_OR_RETURN(Image image, Image::Allocate(header.width, header.height, options));
  if (header.compression == kRle8 || header.compression == kRle4) {
    LAYERTAP_RETURN_IF_ERROR(ReadRuns(header, data, image));
    return StoredImage{std::move(image)};
  }
  const int64_t row_bits = header.width * header.bits;
  const int64_t stride = (row_bits + 31) / 32 * 4;
  if (std::ssize(data) < (header.height - 1) * stride + (row_bits + 7) / 8)
    return DataLoss(kCutOff);
  for (int64_t y = 0; y < header.height; ++y) {
    ReadRow(header, data.substr(y * stride), RowOf(header, y, image));
  }
  StoredImage stored = {std::move(image)};
  if (header.alpha_mask != 0) LAYERTAP_RETURN_IF_ERROR(ReadAlpha(header, data, stride, stored));
  return stored;
}

}  // namespace layertap
