// A matrix product that gives part of its work to the adders, which the plain product leaves idle.
// simd.cc includes this once for each instruction set.
//
// It rests on Winograd's identity of 1968:
//
//   a₀b₀ + a₁b₁ = (a₀ + b₁)(a₁ + b₀) − a₀a₁ − b₀b₁
//
// The sum of all a₀a₁ belongs to a row and that of all b₀b₁ to a column, so neither is computed in
// the inner loop. Half of the terms are paired, which makes three multiplications of four.
//
// Adding an a to a b loses the smaller one's digits, so both are first brought to one size: each
// column and each row of B is scaled, A's columns undo the scaling of B's rows, and then each row
// of A is scaled. Every result then has an error like that of a plain sum whose terms are the row's
// largest number times a typical weight. That is harmless only if such terms do occur in it. So a
// row is multiplied plainly unless it has kLargeInputs numbers near its largest, and a whole slab
// is unless each column has fewer weights than that near 0.
#if defined(LAYERTAP_KERNELS_CPU_SIMD_PAIRED_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LAYERTAP_KERNELS_CPU_SIMD_PAIRED_INL_H_
#undef LAYERTAP_KERNELS_CPU_SIMD_PAIRED_INL_H_
#else
#define LAYERTAP_KERNELS_CPU_SIMD_PAIRED_INL_H_
#endif

#include <cmath>
#include <utility>

#include "layertap/kernels/cpu/simd/slab-inl.h"

HWY_BEFORE_NAMESPACE();
namespace layertap::cpu::HWY_NAMESPACE {
#if HWY_TARGET == HWY_AVX2

// A tile of A has a header, and takes the room of its rows.
inline constexpr int64_t kPairedTileRows = 4;
inline constexpr int64_t kPairedTileHeader = 16;
// A group is four vectors of a row of A. The first two are paired, lane by lane.
inline constexpr int64_t kPairedGroup = 4 * kLanes;

inline constexpr int kLargeInputs = 8;
inline constexpr int kSmallWeights = kLargeInputs - 2;
// Beside the row's largest number.
inline constexpr float kLarge = 1.0F / 64;

class PairedSlab : public Slab {
 public:
  PairedSlab(float* slab, int64_t depth, int64_t panels) : Slab(slab, depth, panels) {
    MeasureColumns();
    MeasureRows();
  }

  // Whether each column has few weights near 0, not counting empty rows and columns, and the sums
  // of b₀b₁ are no larger than chance would make them. An infinity or a NaN fails too.
  bool IsEven() const {
    Vec most_small = Splat(0);
    Vec squares = Splat(0);
    EachColumnVector([&](float* header, float* weights) HWY_ATTR {
      const Vec factor = Reciprocal(hn::Load(Tag(), header));
      const auto size = [&](int64_t k) HWY_ATTR { return hn::Abs(Scaled(weights, k, factor)); };
      Vec small = Splat(0);
      for (int64_t k = 0; k < depth_; ++k) {
        if (row_factors_[k] == 0) continue;
        small = hn::Add(small, hn::IfThenElseZero(hn::Lt(size(k), Splat(kSmall)), Splat(1)));
      }
      most_small = hn::Max(most_small, hn::IfThenElseZero(hn::Gt(factor, Splat(0)), small));
      Vec pairs = hn::Mul(hn::Load(Tag(), header), Splat(0));
      for (int64_t group = 0; group < depth_; group += kPairedGroup) {
        for (int64_t k = group; k < group + kLanes; ++k) {
          pairs = hn::MulAdd(size(k), size(k + kLanes), pairs);
        }
      }
      squares = hn::MulAdd(pairs, pairs, squares);
    });
    // Chance gives a quarter of the depth.
    const auto limit = static_cast<float>(panels_ * kPanelColumns * depth_ * depth_);
    return hn::ReduceMax(Tag(), most_small) < kSmallWeights &&
           hn::ReduceSum(Tag(), squares) < limit;
  }

  // Also writes each column's sum of b₀b₁ into the second row of its header.
  void Scale() const {
    EachColumnVector([&](float* header, float* weights) HWY_ATTR {
      const Vec factor = Reciprocal(hn::Load(Tag(), header));
      for (int64_t k = 0; k < depth_; ++k) {
        hn::Store(Scaled(weights, k, factor), Tag(), weights + k * kPanelColumns);
      }
      Vec pairs = Splat(0);
      for (int64_t group = 0; group < depth_; group += kPairedGroup) {
        for (int64_t k = group; k < group + kLanes; ++k) {
          pairs = hn::MulAdd(At(weights, k), At(weights, k + kLanes), pairs);
        }
      }
      hn::Store(pairs, Tag(), header + kPanelColumns);
    });
  }
};

inline bool PairSlab(Word* words, int64_t depth, int64_t panels) {
  if (depth % kPairedGroup != 0) return false;
  float* floats = AsFloats(words);
  const PairedSlab slab(floats, depth, panels);
  if (!slab.IsEven()) return false;
  slab.Scale();
  return true;
}

// A tile of A is [group, row, kPairedGroup]. Its header has, for each row, its size, its sum of
// a₀a₁, and 1 if it is to be multiplied plainly.
inline constexpr int64_t kGroupFloats = kPairedTileRows * kPairedGroup;
inline constexpr int64_t kSizes = 0;
inline constexpr int64_t kPairSums = kPairedTileRows;
inline constexpr int64_t kPlainFlags = 2 * kPairedTileRows;

inline void PairRows(Block a, int64_t rows, int64_t depth, const Word* words, Word* tiles,
                     int64_t stride) {
  const float* slab = AsFloats(words);
  for (int64_t row = 0; row < rows; ++row, a.first += a.stride) {
    const auto read = [&](int64_t k) HWY_ATTR {
      return hn::Mul(LoadWords(a.first + k), hn::Load(Tag(), slab + k));
    };
    Vec size = Splat(0);
    for (int64_t k = 0; k < depth; k += kPairedGroup) {
      // The rows are too short and too far apart for the processor to foresee.
      __builtin_prefetch(a.first + 2 * a.stride + k);
      __builtin_prefetch(a.first + 2 * a.stride + k + kLineWords);
      const auto larger = [&](int64_t i) HWY_ATTR {
        return hn::Max(hn::Abs(read(i)), hn::Abs(read(i + kLanes)));
      };
      size = hn::Max(size, hn::Max(larger(k), larger(k + 2 * kLanes)));
    }
    // The largest becomes 4, which makes most rows about as long as a column of weights.
    size = hn::Mul(hn::MaxOfLanes(Tag(), size), Splat(0.25F));
    const bool is_finite = std::isfinite(hn::GetLane(size));
    if (!is_finite) size = Splat(1);
    const Vec factor = Reciprocal(size);
    float* header = AsFloats(tiles) + (row - row % kPairedTileRows) * stride;
    float* to = header + kPairedTileHeader + row % kPairedTileRows * kPairedGroup;
    Vec pairs = Splat(0);
    Bits large = hn::Zero(BitsTag());
    for (int64_t k = 0; k < depth; k += kPairedGroup, to += kGroupFloats) {
      Vec group[4];
#pragma GCC unroll 4
      for (int v = 0; v < 4; ++v) {
        group[v] = hn::Mul(read(k + v * kLanes), factor);
        hn::Store(group[v], Tag(), to + v * kLanes);
        const auto is_large = hn::Ge(hn::Abs(group[v]), Splat(4 * kLarge));
        large = hn::Sub(large, ToBits(hn::VecFromMask(Tag(), is_large)));
      }
      pairs = hn::MulAdd(group[0], group[1], pairs);
    }
    const bool is_even =
        hn::GetLane(factor) == 0 || hn::ReduceSum(BitsTag(), large) >= kLargeInputs;
    header += row % kPairedTileRows;
    header[kSizes] = hn::GetLane(size);
    header[kPairSums] = hn::ReduceSum(Tag(), pairs);
    header[kPlainFlags] = is_finite && is_even ? 0 : 1;
  }
}

// One row of a tile times one vector of a panel's columns, without pairs.
HWY_NOINLINE inline Vec PlainSum(const float* a, const float* b, int64_t groups) {
  Vec sums[kLanes];
  for (Vec& sum : sums) sum = Splat(0);
  for (; groups > 0; --groups, a += kGroupFloats, b += kPairedGroup * kPanelColumns) {
#pragma GCC unroll 32
    for (int k = 0; k < kPairedGroup; ++k) {
      Vec& sum = sums[k % kLanes];
      sum = hn::MulAdd(Splat(a[k]), hn::Load(Tag(), b + k * kPanelColumns), sum);
    }
  }
  for (int i = 1; i < kLanes; ++i) sums[0] = hn::Add(sums[0], sums[i]);
  return sums[0];
}

// With an intrinsic, the compiler moves the sums from register to register.
HWY_INLINE void AddProduct(Vec& sum, Vec a, Vec b) {
  asm("vfmadd231ps %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
}

// Adds the four terms that one lane of a group stands for.
template <int kRows>
HWY_INLINE void AddLane(Vec (&sums)[kRows][kVectors], const float* a, const float* b) {
  const auto weight = [=](int part, int v) HWY_ATTR {
    return hn::Load(Tag(), b + part * kLanes * kPanelColumns + v * kLanes);
  };
  const Vec b0[] = {weight(0, 0), weight(0, 1)};
  const Vec b1[] = {weight(1, 0), weight(1, 1)};
#pragma GCC unroll 4
  for (int r = 0; r < kRows; ++r) {
    const Vec a0 = Splat(a[r * kPairedGroup]);
    const Vec a1 = Splat(a[r * kPairedGroup + kLanes]);
    AddProduct(sums[r][0], hn::Add(a0, b1[0]), hn::Add(a1, b0[0]));
    AddProduct(sums[r][1], hn::Add(a0, b1[1]), hn::Add(a1, b0[1]));
  }
#pragma GCC unroll 2
  for (int part = 2; part < 4; ++part) {
    const Vec weights[] = {weight(part, 0), weight(part, 1)};
#pragma GCC unroll 4
    for (int r = 0; r < kRows; ++r) {
      const Vec x = Splat(a[r * kPairedGroup + part * kLanes]);
      AddProduct(sums[r][0], x, weights[0]);
      AddProduct(sums[r][1], x, weights[1]);
    }
  }
}

template <int kRows, bool kWhole>
void MultiplyPairedTiles(const PanelPass& shared, int64_t row, int64_t tiles) {
  const PanelPass pass = shared;
  const float* header = AsFloats(pass.b) - kPanelHeader * kPanelColumns;
  const int64_t groups = pass.depth / kPairedGroup;
  // Each tile fetches its share of the next panel: a line in each group, since a branch there
  // costs more than it saves, and the rest in a burst.
  const Word* next = pass.ahead - kPanelHeader * kPanelColumns;
  const auto fetch = [&] { __builtin_prefetch(std::exchange(next, next + kLineWords), 0, 2); };
  const int64_t burst = row > 0 ? 0 : HWY_MIN((pass.depth + kPanelHeader) / tiles + 1 - groups, 64);
  for (; tiles > 0; --tiles, row += kRows) {
    for (int64_t i = 0; i < burst; ++i) fetch();
    PrefetchResult<kRows>(pass, row);
    const float* tile_header = AsFloats(pass.a) + row * pass.a_stride;
    const float* a = tile_header + kPairedTileHeader;
    const float* b = AsFloats(pass.b);
    // Before the paired sums, which would not keep their registers over a call.
    Vec plain_sums[kRows][kVectors];
    int plain_rows = 0;
    for (int r = 0; r < kRows; ++r) {
      if (HWY_LIKELY(tile_header[kPlainFlags + r] == 0)) continue;
      ++plain_rows;
      for (int v = 0; v < kVectors; ++v) {
        plain_sums[r][v] = PlainSum(a + r * kPairedGroup, b + v * kLanes, groups);
      }
    }
    Tile<kRows, kWhole> tile(pass.columns);
    for (int64_t left = plain_rows < kRows ? groups : 0; left > 0; --left) {
      fetch();
#pragma GCC unroll 8
      for (int lane = 0; lane < kLanes; ++lane) {
        AddLane(tile.sums, a + lane, b + lane * kPanelColumns);
      }
      a += kGroupFloats;
      b += kPairedGroup * kPanelColumns;
    }
#pragma GCC unroll 8
    for (int i = 0; i < kRows * kVectors; ++i) {
      const float* of_row = tile_header + i / kVectors;
      const float* of_column = header + i % kVectors * kLanes;
      Vec& sum = tile.sums[i / kVectors][i % kVectors];
      sum = hn::Sub(sum,
                    hn::Add(Splat(of_row[kPairSums]), hn::Load(Tag(), of_column + kPanelColumns)));
      if (HWY_UNLIKELY(plain_rows > 0) && of_row[kPlainFlags] != 0)
        sum = plain_sums[i / kVectors][i % kVectors];
      sum = hn::Mul(sum, hn::Mul(Splat(of_row[kSizes]), hn::Load(Tag(), of_column)));
    }
    tile.Finish(pass, row);
  }
}

template <bool kWhole>
void MultiplyPairedRows(const PanelPass& pass) {
  static constexpr decltype(&MultiplyPairedTiles<1, kWhole>) kByRows[] = {
      MultiplyPairedTiles<1, kWhole>, MultiplyPairedTiles<2, kWhole>,
      MultiplyPairedTiles<3, kWhole>};
  const int64_t tiles = pass.rows / kPairedTileRows;
  const int64_t rest = pass.rows % kPairedTileRows;
  if (tiles > 0) MultiplyPairedTiles<kPairedTileRows, kWhole>(pass, 0, tiles);
  if (rest > 0) kByRows[rest - 1](pass, pass.rows - rest, 1);
}

inline void MultiplyPaired(const PanelPass& pass) {
  pass.columns == kPanelColumns ? MultiplyPairedRows<true>(pass) : MultiplyPairedRows<false>(pass);
}

#endif
}  // namespace layertap::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
