// Small pictures, as data: URLs.
#ifndef LAYERTAP_PICTURES_PAINT_H_
#define LAYERTAP_PICTURES_PAINT_H_

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "layertap/pictures/geometry.h"

namespace layertap::pictures {

using Colour = std::array<uint8_t, 3>;

// From low to high, evenly spaced. Each is lighter than the one before.
inline constexpr std::array<Colour, 5> kHeat = {
    {{8, 6, 36}, {90, 20, 115}, {190, 55, 85}, {248, 145, 20}, {253, 250, 175}}};

// `level` runs from 0 to 1.
Colour Heat(float level);

// A JPEG of rows of red, green and blue bytes.
absl::StatusOr<std::string> PhotoUrl(std::span<const uint8_t> pixels, int height, int width);

// A PNG in which each pixel has the colour of its cell, and is clear where it has none.
absl::StatusOr<std::string> MapUrl(std::span<const Colour> cells, const CellGrid& grid, int height,
                                   int width);

}  // namespace layertap::pictures

#endif  // LAYERTAP_PICTURES_PAINT_H_
