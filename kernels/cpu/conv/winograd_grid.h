#ifndef LAYERTAP_KERNELS_CPU_CONV_WINOGRAD_GRID_H_
#define LAYERTAP_KERNELS_CPU_CONV_WINOGRAD_GRID_H_

#include <algorithm>
#include <cstdint>

#include "layertap/kernels/cpu/kernel.h"

namespace layertap::cpu {

// Cuts the images of a convolution into Winograd's tiles, which it numbers line by line.
class WinogradGrid {
 public:
  WinogradGrid(const op::Conv& op, const KernelSpec& spec)
      : in_(spec.operands[0].shape),
        out_(spec.result.shape),
        top_(op.pad[0]),
        left_(op.pad[1]),
        across_(CeilDiv(out_[2], 4)),
        down_(CeilDiv(out_[1], 4)) {}

  int64_t tiles() const { return out_[0] * down_ * across_; }
  // The caller says where the transform lies.
  WinogradTile Input(int64_t tile) const { return Square(in_, tile, 6, top_, left_); }
  WinogradTile Output(int64_t tile) const { return Square(out_, tile, 4, 0, 0); }

 private:
  // The square of `size` pixels for a tile, moved up by `top` and left by `left`.
  WinogradTile Square(const Shape& map, int64_t tile, int size, int64_t top, int64_t left) const {
    const int64_t y = tile / across_ % down_ * 4 - top;
    const int64_t x = tile % across_ * 4 - left;
    const auto inside = [&](int64_t position) {
      return static_cast<int>(std::clamp<int64_t>(position, 0, size));
    };
    return {.offset = ((tile / across_ / down_ * map[1] + y) * map[2] + x) * map[3],
            .line_stride = map[2] * map[3],
            .pixel_stride = map[3],
            .first_line = inside(-y),
            .end_line = inside(map[1] - y),
            .first_column = inside(-x),
            .end_column = inside(map[2] - x),
            .channels = map[3]};
  }

  Shape in_;
  Shape out_;
  int64_t top_;
  int64_t left_;
  int64_t across_;
  int64_t down_;
};

}  // namespace layertap::cpu

#endif  // LAYERTAP_KERNELS_CPU_CONV_WINOGRAD_GRID_H_
