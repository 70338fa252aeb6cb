// The vector loops under the CPU's kernels, compiled for each instruction set.
//
// No element's bytes depend on where it lies in an array: tails run the same instructions on
// partial vectors, and every sum has one order. Kernels may therefore split their work freely.
#ifndef LAYERTAP_KERNELS_CPU_SIMD_SIMD_H_
#define LAYERTAP_KERNELS_CPU_SIMD_SIMD_H_

#include <cstddef>
#include <cstdint>

#include "layertap/graph/binary_kinds.h"

namespace layertap::cpu {

using op::BinaryKind;
using op::UnaryKind;

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

// The bytes that one lane of a vector multiplies: one f32, or several smaller numbers that are
// neighbours in a sum. The operands of products, and scratch, are measured in words.
struct alignas(4) Word {
  std::byte bytes[4];
};

// Only for words that hold one f32 each.
inline const Word* AsWords(const float* floats) { return reinterpret_cast<const Word*>(floats); }
inline Word* AsWords(float* floats) { return reinterpret_cast<Word*>(floats); }
inline const float* AsFloats(const Word* words) { return reinterpret_cast<const float*>(words); }
inline float* AsFloats(Word* words) { return reinterpret_cast<float*>(words); }

// The rows of a register tile, and the part of a sum that one pass adds up in f32.
inline constexpr int64_t kTileRows = 6;
inline constexpr int64_t kPassDepth = 256;
inline constexpr int64_t kMaxPassDepth = 1024;
inline constexpr int64_t kMaxPanelColumns = 64;

// The floats that a scaled format (slab-inl.h) keeps before a slab's panels, and the rows of
// floats that it keeps before each panel's weights.
inline constexpr int64_t kSlabHeader = kPassDepth + 16;
inline constexpr int64_t kPanelHeader = 2;

// Part of a matrix, as rows that lie `stride` words apart.
struct Block {
  const Word* first;
  int64_t stride;
};

// One pass of a matrix product over one panel of columns. `depth` counts words.
struct PanelPass {
  // [rows, depth]
  const Word* a;
  int64_t a_stride;
  // [depth, Simd::panel_columns]
  const Word* b;
  // What to prefetch, and how many times the size of `b` that is.
  const Word* ahead;
  int64_t ahead_panels;
  float* c;
  int64_t c_stride;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  // Whether `c` holds earlier passes.
  bool accumulate;
  // Added after the product if not null. The residual has the stride of `c`, and may be `c`.
  const float* bias;
  const float* residual;
  bool relu;
};

// One square of a channels-last map, for Winograd's F(4×4, 3×3): 6×6 pixels going in, or 4×4 coming
// out. In its transform, each kGroupChannels channels from c on lie, for each of the 36 points, at
// point * transform_stride + c * spread.
struct WinogradTile {
  // Where the square's first pixel is, or would be if it were inside the map.
  int64_t offset;
  int64_t line_stride;
  int64_t pixel_stride;
  // The lines and columns of the square that are inside the map.
  int first_line;
  int end_line;
  int first_column;
  int end_column;
  int64_t channels;
  int64_t transform_stride;
  int64_t spread = 1;
};

inline constexpr int64_t kWinogradPoints = 36;

// Winograd's products from untransformed filters (compact-inl.h) work on groups of tiles, and
// on a few channels at a time. A group is [kWinogradPoints, kGroupTiles, kGroupChannels].
inline constexpr int64_t kGroupTiles = 4;
inline constexpr int64_t kGroupChannels = 16;
inline constexpr int64_t kGroupFloats = kWinogradPoints * kGroupTiles * kGroupChannels;
inline constexpr int64_t kCompactFilters = 2 * kGroupChannels;

// How a product stores and multiplies its operands. Its sums end as f32. simd.cc has the table.
struct NumberFormat {
  constexpr int64_t Words(int64_t numbers) const { return CeilDiv(numbers * bytes, 4); }
  // A scaled format packs weights as f32, and then converts each slab that suits it in place.
  bool is_scaled() const { return scale_slab != nullptr; }

  const char* name;
  // Of one number.
  int64_t bytes;
  // The terms that one pass adds up, and the rows that stay in the L2 cache with that many terms.
  int64_t pass_depth;
  int64_t block_rows;

  // Writes a panel from the matrix whose element (k, n) is b[k * depth_stride + n * column_stride],
  // with zeros after its `columns`. `depth` is at most kPassDepth.
  void (*pack_panel)(const float* b, int64_t depth_stride, int64_t column_stride, int64_t depth,
                     int64_t columns, Word* panel);
  // Converts a slab of packed panels and fills its headers, or returns false and leaves it in f32.
  bool (*scale_slab)(Word* slab, int64_t depth, int64_t panels);
  // From rows of f32 to whole vectors of words. A scaled format reads `slab`, and has a spare
  // word in each row for its scale. Null for f32.
  void (*convert_rows)(Block from, int64_t rows, int64_t depth, const Word* slab, Word* to,
                       int64_t stride);
  void (*multiply)(const PanelPass& pass);

  // Both write f32 if the format is scaled. The second turns 9 panels of f32, of `count` weights
  // each, into 36 packed panels that lie `stride` apart.
  void (*winograd_in)(const WinogradTile& tile, const float* map, Word* transform);
  void (*winograd_filters)(const float* filters, int64_t count, Word* transform, int64_t stride);

  // Does only multiply-adds, in registers, and returns how many operations that was. Null unless
  // the format names a precision.
  double (*burn)(int64_t rounds);
};

struct Simd {
  // Wide panels come with AVX-512, and usually with an L2 cache of 1 MB or more.
  bool is_wide() const { return panel_columns == kMaxPanelColumns; }

  int64_t panel_columns;
  // With AVX-512, the 16-bit formats need instructions of their own: see HasBF16. The other
  // instruction sets imitate those, for tests.
  NumberFormat f32, bf16, int16;

  void (*copy_rows)(Block from, int64_t rows, int64_t count, Word* to, int64_t stride);

  // `bias` and `residual` may be null, and `residual` may be `map`.
  void (*winograd_out)(const WinogradTile& tile, const float* transform, const float* bias,
                       const float* residual, bool relu, float* map);
  // Null without AVX2 or AVX-512. `inputs` and `sums` have `groups` groups for each
  // kGroupChannels of their channels. `filters` is, with the window's lines and columns as its two
  // 3s, [channels / kGroupChannels, 3, kGroupChannels, 3, kCompactFilters].
  void (*winograd_compact)(const float* inputs, int64_t groups, int64_t channels,
                           const float* filters, float* sums);

  // `rows` runs of `count` elements, `stride` apart. `in` may be `out`.
  void (*unary)(UnaryKind kind, const float* in, float* out, int64_t count, int64_t rows,
                int64_t stride);
  // A step is 1, or 0 to repeat one element. `a` may be `out`.
  void (*binary)(BinaryKind kind, const float* a, int64_t a_step, const float* b, int64_t b_step,
                 float* out, int64_t count);
  // out += weight · in
  void (*add_scaled)(const float* in, float weight, float* out, int64_t count);
  // The largest, or else the sum, of each channel over `lines` × `columns` adjacent pixels.
  void (*pool)(bool largest, const float* window, int64_t line_stride, int64_t lines,
               int64_t columns, int64_t channels, float* out);
  float (*sum)(const float* in, int64_t count);
  // softmax(scale · in). `in` may be `out`.
  void (*softmax)(const float* in, float scale, float* out, int64_t count);
  void (*layer_norm)(const float* in, const float* scale, const float* bias, float epsilon,
                     float* out, int64_t count, int64_t lines);
};

// The loops for the best instruction set that this processor has.
const Simd& BestSimd();

bool HasAvx512();
// Whether BestSimd() multiplies bf16 with instructions made for it.
bool HasBF16();

}  // namespace layertap::cpu

#endif  // LAYERTAP_KERNELS_CPU_SIMD_SIMD_H_
