// The vector loops of convolutions that end in their registers: a tile gets its bias, its residual
// and its activation before it is stored. As in simd.h, no element's bytes depend on its tile.
#ifndef LAYERTAP_KERNELS_CPU_SIMD_TILES_H_
#define LAYERTAP_KERNELS_CPU_SIMD_TILES_H_

#include <cstdint>
#include <optional>
#include <span>

#include "layertap/graph/unary_kinds.h"

namespace layertap::cpu {

using Activation = std::optional<op::UnaryKind>;

// Whether a tile can apply it.
constexpr bool FitsInTile(Activation activation) {
  using enum op::UnaryKind;
  return !activation || activation == kRelu || activation == kRelu6 || activation == kHardSwish ||
         activation == kSilu || activation == kGelu;
}

// These need more registers than a tile leaves, so they follow in a loop of their own, while the
// tiles are still in the cache.
constexpr bool IsSmooth(Activation activation) {
  return activation == op::UnaryKind::kSilu || activation == op::UnaryKind::kGelu;
}

inline constexpr int64_t kMaxDirectVectors = 3;

// A few neighbouring floats in each of some rows.
struct MatrixColumns {
  const float* first = nullptr;
  int64_t rows = 0;
  int64_t stride = 0;
  int64_t floats = 0;
};

// One pass of a product over one panel of up to kMaxDirectVectors vectors. Each row is read and
// written at a place of its own, so a row of A may be a window inside an image.
struct DirectPass {
  // A row has `runs` runs of `run` terms, `run_stride` apart.
  const float* a;
  const int64_t* a_places;
  int64_t runs;
  int64_t run;
  int64_t run_stride;
  // [runs * run, whole vectors], aligned.
  const float* b;
  float* c;
  const int64_t* c_places;
  // From one vector of a row of `c` to the next.
  int64_t vector_stride;
  int64_t rows;
  int64_t columns;
  // Either may be null. The addend has the layout of `c`, and may be `c`.
  const float* bias;
  const float* addend;
  Activation activation;
  // What to prefetch meanwhile.
  std::span<const float> ahead;
  MatrixColumns ahead_columns;
};

// A plane holds one vector of channels for each pixel of some lines of a map. Its lines have the
// map's padding on both sides, and the lines of padding are left out.
struct Planes {
  float* first;
  int64_t line_stride;
  int64_t plane_stride;
};

// A depthwise tile has up to this many pixels, and reads their windows even past a line's end.
inline constexpr int64_t kDepthwiseTile = 8;

// Some lines of a depthwise convolution, for the channels of a few planes.
struct DepthwisePass {
  struct Axis {
    int64_t kernel;
    int64_t stride;
    int64_t dilation;
  };

  Planes planes;
  int64_t plane_lines;
  // The line of the planes at which the first windows start. It is negative in the padding.
  int64_t top;
  Axis down;
  Axis across;
  // [planes, down.kernel, across.kernel, Tiles::lanes], aligned.
  const float* weights;
  // May be null.
  const float* bias;
  Activation activation;
  // [lines, width, pixel_stride]
  float* out;
  int64_t lines;
  int64_t width;
  int64_t pixel_stride;
  int64_t channels;
  // Unless it is null, it gets each channel's sum over these lines.
  float* sums;
};

struct Tiles {
  int64_t lanes;
  void (*direct)(const DirectPass& pass);
  void (*depthwise)(const DepthwisePass& pass);
  // From `channels` channels of [lines, width, pixel_stride].
  void (*to_planes)(const float* map, int64_t lines, int64_t width, int64_t pixel_stride,
                    int64_t channels, Planes planes);
  // Multiplies each row of a panel of `vectors` vectors by its factor.
  void (*scale_panel)(const float* panel, const float* factors, int64_t rows, int64_t vectors,
                      float* to);
  // Multiplies each of `columns` columns by its factor, and then adds `addend` unless that is null.
  // The addend has the stride of `to`, and may be `to`.
  void (*scale_columns)(const float* from, int64_t from_stride, const float* factors,
                        const float* addend, int64_t rows, int64_t columns, float* to,
                        int64_t to_stride);
};

// For the instruction set of BestSimd().
const Tiles& BestTiles();

}  // namespace layertap::cpu

#endif  // LAYERTAP_KERNELS_CPU_SIMD_TILES_H_
