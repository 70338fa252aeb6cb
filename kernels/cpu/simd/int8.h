// The loops of the product in 8-bit integers. docs/cpu-kernels.md explains the method.
//
// Both operands are cut into groups of 64 terms. A group is rotated, which leaves a product as it
// is but evens out the sizes of its numbers, and is then rounded with a scale of its own.
#ifndef LAYERTAP_KERNELS_CPU_SIMD_INT8_H_
#define LAYERTAP_KERNELS_CPU_SIMD_INT8_H_

#include <cstdint>

#include "layertap/kernels/cpu/simd/simd.h"

namespace layertap::cpu {

// Its rows are rounded and multiplied by Int8Loops, so it has no loops here.
inline constexpr NumberFormat kInt8Format = {.name = "int8", .bytes = 1};

inline constexpr int64_t kGroupTerms = 64;
inline constexpr int64_t kGroupSteps = kGroupTerms / 4;
// A group of inputs is its bytes, each 128 above its number, and then what 1 stands for.
inline constexpr int64_t kInputGroupWords = kGroupSteps + 1;
// A group of a panel has a row of words for each step. Then comes one that the sums start from,
// which takes away what the inputs' 128 adds, and one with what 1 stands for.
inline constexpr int64_t kWeightGroupRows = kGroupSteps + 2;

// Up to kTileRows rows of a product, over any number of panels.
struct Int8Tile {
  // Group g of row r starts at a[r] + offsets[g].
  const Word* a[kTileRows];
  int64_t rows;
  const int64_t* offsets;
  int64_t groups;
  // [panels, groups, kWeightGroupRows, panel_columns]
  const Word* b;
  int64_t columns;
  // The tile prefetches one of `shares` equal parts of as many weights as it reads, from here on.
  const Word* ahead;
  int64_t shares;
  float* c;
  int64_t c_stride;
  // As in PanelPass.
  const float* bias;
  const float* residual;
  bool relu;
};

struct Int8Loops {
  // Says how the weights are packed.
  const char* name;
  int64_t panel_columns;

  // Multiplies each row's `count` numbers by `factors`, and writes its groups. The rows' groups
  // follow each other. `factors` goes on to the end of the last group.
  void (*round_rows)(Block from, int64_t rows, int64_t count, const float* factors, Word* to);
  // The same for one column of a panel, whose first word is `to`.
  void (*round_column)(const float* weights, int64_t count, const float* factors, Word* to);
  void (*multiply)(const Int8Tile& tile);
  // As NumberFormat::burn.
  double (*burn)(int64_t rounds);
};

// How bytes are multiplied. The integer sums are exact, and so the same, in each way.
enum class ByteProducts {
  // Two to a 16-bit sum, which AVX2 and AVX-512 can do.
  kPairs,
  // Four to a 32-bit sum, with AVX-VNNI or AVX-512 VNNI.
  kQuads,
  // The same loops with a stand-in for that instruction, for tests.
  kImitatedQuads
};

// The fastest way on this processor.
ByteProducts BestByteProducts();
// For the instruction set of BestSimd(). Without AVX2 they are slower than f32.
const Int8Loops& Int8LoopsFor(ByteProducts products);
bool HasAvx2();

}  // namespace layertap::cpu

#endif  // LAYERTAP_KERNELS_CPU_SIMD_INT8_H_
