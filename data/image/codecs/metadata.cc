#include "layertap/data/image/codecs/codecs.h"

namespace layertap {
namespace {

int ExifOrientation(std::string_view exif) {
  constexpr std::string_view kPrefix("Exif\0\0", 6);
  constexpr uint32_t kOrientationTag = 0x112;
  constexpr uint32_t kLongType = 4;
  while (exif.starts_with(kPrefix)) exif.remove_prefix(kPrefix.size());
  const bool big_endian = exif.starts_with("MM");
  if (!big_endian && !exif.starts_with("II")) return 0;
  const auto read = [&](uint64_t at, int size) { return ReadUnsigned(exif, at, size, big_endian); };
  const uint64_t directory = read(4, 4);
  for (uint32_t i = 0; i < read(directory, 2); ++i) {
    const uint64_t entry = directory + 2 + 12 * i;
    if (read(entry, 2) == kOrientationTag) {
      return read(entry + 8, read(entry + 2, 2) == kLongType ? 4 : 2);
    }
  }
  return 0;
}

int XmpOrientation(std::string_view xmp) {
  for (const std::string_view start : {"tiff:Orientation=\"", "tiff:Orientation>"}) {
    const size_t at = xmp.find(start);
    if (at != std::string_view::npos) return ReadUnsigned(xmp, at + start.size(), 1) - '0';
  }
  return 0;
}

}  // namespace

uint32_t ReadUnsigned(std::string_view bytes, uint64_t offset, int size, bool big_endian) {
  uint32_t value = 0;
  for (int i = 0; i < size; ++i) {
    const uint64_t at = offset + (big_endian ? i : size - 1 - i);
    value = value << 8 | (at < bytes.size() ? static_cast<uint8_t>(bytes[at]) : 0U);
  }
  return value;
}

int FindOrientation(std::string_view exif, std::string_view xmp) {
  const int orientation = ExifOrientation(exif);
  return orientation != 0 ? orientation : XmpOrientation(xmp);
}

}  // namespace layertap
