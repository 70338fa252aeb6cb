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
// of A is scaled. The error is then small beside the row of the result. Where the weights are
// sparse or patterned, that says too little about single elements, and the slab stays plain.
#if defined(LAYERTAP_KERNELS_CPU_SIMD_PAIRED_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LAYERTAP_KERNELS_CPU_SIMD_PAIRED_INL_H_
#undef LAYERTAP_KERNELS_CPU_SIMD_PAIRED_INL_H_
#else
#define LAYERTAP_KERNELS_CPU_SIMD_PAIRED_INL_H_
#endif

#include <algorithm>

#include "layertap/kernels/cpu/simd_multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace layertap::cpu::HWY_NAMESPACE {
#if HWY_TARGET == HWY_AVX2

// A group is four vectors of a row of A. The first two are paired, lane by lane.
static_assert(kPairedGroup == 4 * kLanes);

// 1 / size, or 0 if the size is so small that its numbers count as 0.
HWY_INLINE Vec Reciprocal(Vec size) {
  return hn::IfThenZeroElse(hn::Lt(size, Splat(1e-37F)), hn::Div(Splat(1), size));
}

// A slab's weights, while they are being scaled.
class Slab {
 public:
  Slab(float* slab, int64_t depth, int64_t panels) : slab_(slab), depth_(depth), panels_(panels) {}

  // Finds the mean size of each column, and then of each row once the columns are scaled.
  void Measure() {
    Vec totals[kPassDepth];
    for (int64_t k = 0; k < depth_; ++k) totals[k] = Splat(0);
    EachColumnVector([&](float* header, float* weights) HWY_ATTR {
      Vec size = Splat(0);
      for (int64_t k = 0; k < depth_; ++k) size = hn::Add(size, hn::Abs(At(weights, k)));
      size = hn::Div(size, Splat(static_cast<float>(depth_)));
      hn::Store(size, Tag(), header);
      const Vec factor = Reciprocal(size);
      for (int64_t k = 0; k < depth_; ++k) {
        totals[k] = hn::MulAdd(hn::Abs(At(weights, k)), factor, totals[k]);
      }
    });
    for (int64_t k = 0; k < depth_; ++k) {
      slab_[k] = hn::ReduceSum(Tag(), totals[k]) / static_cast<float>(panels_ * kPanelColumns);
    }
    for (int64_t k = 0; k < depth_; k += kLanes) {
      hn::Store(Reciprocal(hn::Load(Tag(), slab_ + k)), Tag(), &row_factors_[k]);
    }
  }

  // Whether few scaled weights are near 0, not counting empty rows and columns, and the sums of
  // b₀b₁ are no larger than chance would make them. An infinity or a NaN fails too.
  bool IsEven() const {
    int64_t small = 0;
    int64_t live_columns = 0;
    Vec squares = Splat(0);
    EachColumnVector([&](float* header, float* weights) HWY_ATTR {
      const Vec factor = Reciprocal(hn::Load(Tag(), header));
      const auto live = hn::Gt(factor, Splat(0));
      live_columns += static_cast<int64_t>(hn::CountTrue(Tag(), live));
      HWY_ALIGN float sizes[kPairedGroup * kLanes];
      Vec pairs = hn::Mul(hn::Load(Tag(), header), Splat(0));
      for (int64_t group = 0; group < depth_; group += kPairedGroup) {
        for (int64_t i = 0; i < kPairedGroup; ++i) {
          const Vec size = hn::Abs(Scaled(weights, group + i, factor));
          hn::Store(size, Tag(), sizes + i * kLanes);
          const auto is_small = hn::And(live, hn::Lt(size, Splat(1.0F / 1024)));
          if (row_factors_[group + i] > 0)
            small += static_cast<int64_t>(hn::CountTrue(Tag(), is_small));
        }
        for (int64_t i = 0; i < kLanes * kLanes; i += kLanes) {
          pairs = hn::MulAdd(hn::Load(Tag(), sizes + i),
                             hn::Load(Tag(), sizes + i + kLanes * kLanes), pairs);
        }
      }
      squares = hn::MulAdd(pairs, pairs, squares);
    });
    const int64_t live_rows = depth_ - std::count(row_factors_, row_factors_ + depth_, 0.0F);
    // Chance gives a quarter of the depth.
    const auto limit = static_cast<float>(live_columns * depth_ * depth_);
    return small * 16 < live_rows * live_columns && hn::ReduceSum(Tag(), squares) < limit;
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

 private:
  static HWY_INLINE Vec At(const float* weights, int64_t k) {
    return hn::Load(Tag(), weights + k * kPanelColumns);
  }
  HWY_INLINE Vec Scaled(const float* weights, int64_t k, Vec column_factor) const {
    return hn::Mul(hn::Mul(At(weights, k), column_factor), Splat(row_factors_[k]));
  }

  template <typename Body>
  HWY_INLINE void EachColumnVector(Body body) const {
    for (int64_t i = 0; i < panels_ * kVectors; ++i) {
      float* header = slab_ + kPairedSlabHeader + i % kVectors * kLanes +
                      i / kVectors * (kPairedPanelHeader + depth_) * kPanelColumns;
      body(header, header + kPairedPanelHeader * kPanelColumns);
    }
  }

  float* slab_;
  int64_t depth_;
  int64_t panels_;
  HWY_ALIGN float row_factors_[kPassDepth];
};

inline bool PairSlab(float* floats, int64_t depth, int64_t panels) {
  Slab slab(floats, depth, panels);
  slab.Measure();
  if (!slab.IsEven()) return false;
  slab.Scale();
  return true;
}

// A tile of A is [group, row, kPairedGroup], after a header with the size of each row and then its
// sum of a₀a₁.
inline constexpr int64_t kGroupFloats = kPairedTileRows * kPairedGroup;

inline void PairRows(Block a, int64_t rows, int64_t depth, const float* slab, float* tiles) {
  for (int64_t row = 0; row < rows; ++row, a.first += a.stride) {
    const auto read = [&](int64_t k) HWY_ATTR {
      return hn::Mul(hn::LoadU(Tag(), a.first + k), hn::Load(Tag(), slab + k));
    };
    Vec size = Splat(0);
    for (int64_t k = 0; k < depth; k += kPairedGroup) {
      // The rows are too short and too far apart for the processor to foresee.
      __builtin_prefetch(a.first + 2 * a.stride + k);
      __builtin_prefetch(a.first + 2 * a.stride + k + kLineFloats);
      const auto larger = [&](int64_t i) HWY_ATTR {
        return hn::Max(hn::Abs(read(i)), hn::Abs(read(i + kLanes)));
      };
      size = hn::Max(size, hn::Max(larger(k), larger(k + 2 * kLanes)));
    }
    // The largest becomes 4, which makes most rows about as long as a column of weights.
    size = hn::Mul(hn::MaxOfLanes(Tag(), size), Splat(0.25F));
    const Vec factor = Reciprocal(size);
    float* header = tiles + row / kPairedTileRows * PairedTileFloats(depth);
    float* to = header + kPairedTileHeader + row % kPairedTileRows * kPairedGroup;
    Vec pairs = Splat(0);
    for (int64_t k = 0; k < depth; k += kPairedGroup, to += kGroupFloats) {
      Vec group[4];
#pragma GCC unroll 4
      for (int v = 0; v < 4; ++v) {
        group[v] = hn::Mul(read(k + v * kLanes), factor);
        hn::Store(group[v], Tag(), to + v * kLanes);
      }
      pairs = hn::MulAdd(group[0], group[1], pairs);
    }
    header[row % kPairedTileRows] = hn::GetLane(size);
    header[kPairedTileRows + row % kPairedTileRows] = hn::ReduceSum(Tag(), pairs);
  }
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
  const float* header = pass.b - kPairedPanelHeader * kPanelColumns;
  // Each group fetches its share of the next panel.
  const int64_t groups = pass.depth / kPairedGroup;
  const float* next = pass.next_b - kPairedPanelHeader * kPanelColumns;
  const int64_t lines = row > 0 ? 0 : (kPairedGroup + 1) / tiles + 1;
  for (; tiles > 0; --tiles, row += kRows) {
    PrefetchResult<kRows>(pass, row);
    const float* tile_header = pass.a + row / kPairedTileRows * PairedTileFloats(pass.depth);
    const float* a = tile_header + kPairedTileHeader;
    const float* b = pass.b;
    Tile<kRows, kWhole> tile(pass.columns);
    for (int64_t group = 0; group < groups; ++group) {
      for (int64_t i = 0; i < lines; ++i, next += kLineFloats) __builtin_prefetch(next, 0, 2);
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
      sum = hn::Sub(
          sum, hn::Add(Splat(of_row[kPairedTileRows]), hn::Load(Tag(), of_column + kPanelColumns)));
      sum = hn::Mul(sum, hn::Mul(Splat(*of_row), hn::Load(Tag(), of_column)));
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
