// The vector loops under the CPU's kernels, compiled for each instruction set.
//
// No element's bytes depend on where it lies in an array: tails run the same instructions on
// partial vectors, and every sum has one order. Kernels may therefore split their work freely.
#ifndef LAYERTAP_KERNELS_CPU_SIMD_H_
#define LAYERTAP_KERNELS_CPU_SIMD_H_

#include <cstdint>

namespace layertap::cpu {

// As op::Unary::Kind and op::Binary::Kind, which are not included here because each instruction set
// would compile their header again.
enum class UnaryKind {
  kRelu,
  kGelu,
  kGeluTanh,
  kQuickGelu,
  kSilu,
  kSigmoid,
  kTanh,
  kErf,
  kExp,
  kLog,
  kSqrt,
  kNeg,
  kAbs,
  kHardSwish,
  kRelu6,
  kFloor,
};
enum class BinaryKind { kAdd, kSub, kMul, kDiv, kMax, kMin, kPow, kEqual, kLess, kMask };

// The rows of a register tile, and the part of a sum that one pass adds up.
inline constexpr int64_t kTileRows = 6;
inline constexpr int64_t kPassDepth = 256;
// In bf16 a term takes half the time, so it takes more of them to outweigh storing the sums.
inline constexpr int64_t kBF16PassDepth = 1024;
inline constexpr int64_t kMaxPanelColumns = 64;

// What the products that scale their weights (simd_slab-inl.h) keep before a slab's panels, and
// before a panel's weights (in rows).
inline constexpr int64_t kSlabHeader = kPassDepth + 16;
inline constexpr int64_t kPanelHeader = 2;

// The paired product (simd_paired-inl.h) has smaller tiles, and takes its depth in whole groups.
inline constexpr int64_t kPairedTileRows = 4;
inline constexpr int64_t kPairedGroup = 32;
// What it keeps before a tile of A.
inline constexpr int64_t kPairedTileHeader = 16;

constexpr int64_t PairedTileFloats(int64_t depth) {
  return kPairedTileHeader + kPairedTileRows * depth;
}

// Part of a matrix, as rows that lie `stride` floats apart.
struct Block {
  const float* first;
  int64_t stride;
};

// One pass of a matrix product over one panel of columns. In 16 bits, each "float" of `a` and `b`
// is a word of two numbers, and `depth` counts words.
struct PanelPass {
  // [rows, depth]
  const float* a;
  int64_t a_stride;
  // [depth, Simd::panel_columns]
  const float* b;
  // What to prefetch, and how many times the size of `b` that is.
  const float* ahead;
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

// Winograd's products from untransformed filters (simd_compact-inl.h) work on groups of tiles, and
// on a few channels at a time. A group is [kWinogradPoints, kGroupTiles, kGroupChannels].
inline constexpr int64_t kGroupTiles = 4;
inline constexpr int64_t kGroupChannels = 16;
inline constexpr int64_t kGroupFloats = kWinogradPoints * kGroupTiles * kGroupChannels;
inline constexpr int64_t kCompactFilters = 2 * kGroupChannels;

struct Simd {
  // Wide panels come with AVX-512, and usually with an L2 cache of 1 MB or more.
  bool is_wide() const { return panel_columns == kMaxPanelColumns; }

  int64_t panel_columns;
  // Writes [depth, panel_columns] from the matrix whose element (k, n) is
  // b[k * depth_stride + n * column_stride], with zeros after its `columns`.
  void (*pack_panel)(const float* b, int64_t depth_stride, int64_t column_stride, int64_t depth,
                     int64_t columns, float* panel);
  void (*copy_rows)(Block from, int64_t rows, int64_t count, float* to, int64_t stride);
  void (*multiply)(const PanelPass& pass);

  // Null unless the instruction set is AVX2.
  // Rescales a slab of packed panels and fills its headers, or returns false and leaves it plain.
  bool (*pair_slab)(float* slab, int64_t depth, int64_t panels);
  // Arranges rows of A as tiles for that slab.
  void (*pair_rows)(Block a, int64_t rows, int64_t depth, const float* slab, float* tiles);
  void (*multiply_paired)(const PanelPass& pass);

  // With AVX-512, bf16 needs its own instructions. The others imitate them, for tests.
  // Rounds each row's `count` numbers, and joins neighbours as words. It fills each row up with
  // zeros to a whole vector of numbers.
  void (*narrow)(Block from, int64_t rows, int64_t count, float* to, int64_t stride);
  // Rounds a packed panel, and joins each two of its rows as one row of words.
  void (*narrow_panel)(const float* panel, int64_t depth, float* words);
  void (*multiply_bf16)(const PanelPass& pass);

  // The product in 16-bit integers runs wherever that in bf16 does.
  // As pair_slab.
  bool (*round_slab)(float* slab, int64_t depth, int64_t panels);
  // Writes each row as whole vectors of words for that slab, and its unit as its stride's last
  // float.
  void (*round_rows)(Block from, int64_t rows, int64_t depth, const float* slab, float* to,
                     int64_t stride);
  void (*multiply_int16)(const PanelPass& pass);

  // Does only multiply-adds, in registers, and returns how many operations that was.
  double (*burn)(int64_t rounds);
  double (*burn_bf16)(int64_t rounds);

  void (*winograd_in)(const WinogradTile& tile, const float* map, float* transform);
  // Writes words.
  void (*winograd_in_bf16)(const WinogradTile& tile, const float* map, float* transform);
  // `bias` and `residual` may be null, and `residual` may be `map`.
  void (*winograd_out)(const WinogradTile& tile, const float* transform, const float* bias,
                       const float* residual, bool relu, float* map);
  // From 9 runs of `count` weights to 36 runs, `stride` apart.
  void (*winograd_filters)(const float* filters, int64_t count, float* transform, int64_t stride);
  // Writes floats that bf16 holds exactly.
  void (*winograd_filters_bf16)(const float* filters, int64_t count, float* transform,
                                int64_t stride);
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
  void (*pool)(bool largest, Block window, int64_t lines, int64_t columns, int64_t channels,
               float* out);
  float (*sum)(const float* in, int64_t count);
  // softmax(scale · in). `in` may be `out`.
  void (*softmax)(const float* in, float scale, float* out, int64_t count);
  void (*layer_norm)(const float* in, const float* scale, const float* bias, float epsilon,
                     float* out, int64_t count);
};

// The loops for the best instruction set that this processor has.
const Simd& BestSimd();

bool HasAvx512();
// Whether BestSimd() multiplies bf16 with instructions made for it.
bool HasBF16();
// Whether this processor adds vectors beside its multipliers, so that the paired product is faster.
bool HasSpareAdders();

}  // namespace layertap::cpu

#endif  // LAYERTAP_KERNELS_CPU_SIMD_H_
