// The vector loops of gemm/strassen.h. Its two halves of A's rows are the first and the second rows
// of pairs, its halves of the terms are those of a pass, and its halves of the columns are two
// neighbouring panels.
#ifndef LAYERTAP_KERNELS_CPU_SIMD_STRASSEN_H_
#define LAYERTAP_KERNELS_CPU_SIMD_STRASSEN_H_

#include <cstdint>

namespace layertap::cpu {

inline constexpr int64_t kStrassenProducts = 7;
// Of these, five multiply a sum of two panels of weights.
inline constexpr int64_t kStrassenWeightSums = 5;

// The terms of a pair of rows in one pass.
struct StrassenPair {
  // From 0 to 2 rows, `stride` apart, of `count` terms. Anything else counts as 0.
  const float* first;
  int64_t stride;
  int64_t rows;
  int64_t count;
  // Each of the 2 · `half` terms is multiplied by its own.
  const float* factors;
  int64_t half;
  // Its tile's 7 · kTileRows · `half` sums, and which pair of that tile it is.
  float* tile;
  int64_t number;
  // Gets what each row was divided by.
  float* row_factors;
};

// Up to kTileRows pairs of rows, and two panels of columns, in one pass of 2 · `half` terms.
struct StrassenTile {
  // From StrassenLoops::sum_rows and sum_weights, and the four panels that the second has read.
  const float* row_sums;
  const float* weight_sums;
  const float* weights;
  int64_t half;
  // What to prefetch meanwhile.
  const float* ahead;
  int64_t ahead_floats;

  // For each of 2 · `pairs` rows, where it lies in `c` and `addend`, or -1 if there is none.
  const int64_t* places;
  int64_t pairs;
  int64_t columns;
  float* c;
  // The product is multiplied by those of its column and its row, before the others are added.
  const float* factors;
  const float* row_factors;
  // Either may be null, and the addend may be `c`.
  const float* bias;
  const float* addend;
  bool relu;
};

struct StrassenLoops {
  // Divides `count` rows of weights, of `depth` terms each, by their factors and then each term by
  // its own.
  void (*divide)(const float* weights, int64_t count, int64_t depth, const float* factors,
                 const float* inverse_term_factors, float* to);
  // The largest magnitude among `count` floats.
  float (*largest)(const float* values, int64_t count);
  // largest = max(largest, |values| · factor)
  void (*raise)(const float* values, float factor, int64_t count, float* largest);

  void (*sum_rows)(const StrassenPair& pair);
  // From the four panels of a pass, each of `floats` weights, to the five that are their sums.
  void (*sum_weights)(const float* weights, int64_t floats, float* to);
  void (*multiply)(const StrassenTile& tile);
};

// For the instruction set of BestSimd().
const StrassenLoops& BestStrassenLoops();

}  // namespace layertap::cpu

#endif  // LAYERTAP_KERNELS_CPU_SIMD_STRASSEN_H_
