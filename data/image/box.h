#ifndef LAYERTAP_DATA_IMAGE_BOX_H_
#define LAYERTAP_DATA_IMAGE_BOX_H_

#include <array>
#include <cstdint>

#include "layertap/data/digest.h"

namespace layertap {

// A part of an upright picture, in pixels. `right` and `bottom` are the first that lie outside it.
struct Box {
  bool operator==(const Box&) const = default;
  int64_t width() const { return int64_t{right} - left; }
  int64_t height() const { return int64_t{bottom} - top; }
  std::array<int32_t, 4> edges() const { return {left, top, right, bottom}; }

  int32_t left = 0;
  int32_t top = 0;
  int32_t right = 0;
  int32_t bottom = 0;
};

inline Digest DigestOf(const Box& box) {
  return DigestOf(std::string_view(reinterpret_cast<const char*>(&box), sizeof box));
}

}  // namespace layertap

#endif  // LAYERTAP_DATA_IMAGE_BOX_H_
