#include "layertap/kernels/cpu/simd/strassen.h"

#include "layertap/kernels/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/strassen.cc"
// clang-format off
#include "hwy/foreach_target.h"
#include "layertap/kernels/cpu/simd/multiply-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace layertap::cpu::HWY_NAMESPACE {
namespace {

// With the quarters of each matrix numbered 0 and 1 above, and 2 and 3 below:
//
//   m0 = (a0 + a3)(b0 + b3)   m1 = (a2 + a3) b0   m2 = a0 (b1 - b3)   m3 = a3 (b2 - b0)
//   m4 = (a0 + a1) b3         m5 = (a2 - a0)(b0 + b1)                 m6 = (a1 - a3)(b2 + b3)
//
//   c0 = m0 + m3 - m4 + m6    c1 = m2 + m4    c2 = m1 + m3    c3 = m0 - m1 + m2 + m5

// A tile's sums of rows are [7, half / kLanes, kTileRows, kLanes].
constexpr int64_t kStepFloats = kTileRows * kLanes;
constexpr int kTileVectors = kTileRows * kVectors;
// A tile prefetches one line for so many terms.
constexpr int kTermsInFetch = kPanelColumns > kLineWords ? 4 : HWY_MIN(8, kLanes);

void Divide(const float* weights, int64_t count, int64_t depth, const float* factors,
            const float* inverse_term_factors, float* to) {
  for (int64_t n = 0; n < count; ++n, weights += depth, to += depth) {
    const Vec inverse = Splat(factors[n] > 0 ? 1 / factors[n] : 1);
    for (int64_t k = 0; k < depth; k += kLanes) {
      const Vec weight = hn::Mul(Load(weights + k, depth - k), inverse);
      Store(hn::Mul(weight, Load(inverse_term_factors + k, depth - k)), to + k, depth - k);
    }
  }
}

float Largest(const float* values, int64_t count) {
  // As integers, a NaN is the largest.
  Bits largest = hn::Zero(BitsTag());
  for (int64_t i = 0; i < count; i += kLanes) {
    largest = hn::Max(largest, ToBits(hn::Abs(Load(values + i, count - i))));
  }
  return hwy::BitCastScalar<float>(hn::ReduceMax(BitsTag(), largest));
}

void Raise(const float* values, float factor, int64_t count, float* largest) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vec size = hn::Mul(hn::Abs(Load(values + i, count - i)), Splat(factor));
    Store(FromBits(hn::Max(ToBits(size), ToBits(Load(largest + i, count - i)))), largest + i,
          count - i);
  }
}

// The power of two at or below the largest of a row's terms, or NaN if that is not finite.
float RowFactor(const float* row, int64_t count, const float* factors, int64_t stride) {
  Bits largest[] = {hn::Zero(BitsTag()), hn::Zero(BitsTag())};
  const auto raise = [&](int i, int64_t k, int64_t left) HWY_ATTR __attribute__((always_inline)) {
    const Vec term = hn::Mul(Load(row + k, left), hn::Load(Tag(), factors + k));
    largest[i] = hn::Max(largest[i], ToBits(hn::Abs(term)));
  };
  int64_t k = 0;
  for (; k + 2 * kLanes <= count; k += 2 * kLanes) {
#pragma GCC unroll 2
    for (int64_t i = 0; i < 2 * kLanes; i += kLineWords)
      __builtin_prefetch(row + 2 * stride + k + i);
    raise(0, k, kLanes);
    raise(1, k + kLanes, kLanes);
  }
  for (; k < count; k += kLanes) raise(0, k, count - k);
  const auto size =
      hwy::BitCastScalar<float>(hn::ReduceMax(BitsTag(), hn::Max(largest[0], largest[1])));
  if (!std::isfinite(size)) return NAN;
  const auto bits = hwy::BitCastScalar<uint32_t>(HWY_MIN(HWY_MAX(size, 0x1p-80F), 0x1p80F));
  return size == 0 ? 0 : hwy::BitCastScalar<float>(bits & 0x7f800000U);
}

void SumRows(const StrassenPair& pair) {
  const int64_t count = pair.count;
  const int64_t half = pair.half;
  const float* rows[2] = {};
  Vec inverses[] = {Splat(1), Splat(1)};
  for (int i = 0; i < pair.rows; ++i) {
    const float* row = pair.first + i * pair.stride;
    const float factor = pair.row_factors[i] = RowFactor(row, count, pair.factors, pair.stride);
    // A row that is not finite must not spoil its partner. Its factor spoils its own results.
    if (!(factor > 0)) continue;
    rows[i] = row;
    inverses[i] = Splat(1 / factor);
  }
  const auto write = [&](auto read) HWY_ATTR __attribute__((always_inline)) {
    const float* const factors = pair.factors;
    float* at = pair.tile + pair.number * kLanes;
    // Its share of the next tile's memory.
    const float* next = pair.tile + (kTileRows + pair.number) * kStrassenProducts * half;
    for (int64_t k = 0; k < half; k += kLanes, at += kStepFloats) {
#pragma GCC unroll 7
      for (int64_t i = 0; i < kStrassenProducts * kLanes; i += kLineWords) {
        __builtin_prefetch(next + kStrassenProducts * k + i, 1, 2);
      }
      const auto term = [&](int i, int64_t from) HWY_ATTR __attribute__((always_inline)) {
        return hn::Mul(hn::Mul(read(rows[i], from), hn::Load(Tag(), factors + from)), inverses[i]);
      };
      const Vec a0 = term(0, k), a1 = term(0, half + k), a2 = term(1, k), a3 = term(1, half + k);
      const Vec sums[] = {hn::Add(a0, a3), hn::Add(a2, a3), a0, a3, hn::Add(a0, a1),
                          hn::Sub(a2, a0), hn::Sub(a1, a3)};
#pragma GCC unroll 7
      for (int i = 0; i < kStrassenProducts; ++i)
        hn::Store(sums[i], Tag(), at + i * kTileRows * half);
    }
  };
  if (rows[0] != nullptr && rows[1] != nullptr && count == 2 * half) {
    return write([](const float* row, int64_t k) HWY_ATTR { return hn::LoadU(Tag(), row + k); });
  }
  write([terms = count](const float* row, int64_t k)
            HWY_ATTR { return row != nullptr && k < terms ? Load(row + k, terms - k) : Splat(0); });
}

void SumWeights(const float* weights, int64_t floats, float* to) {
  for (int64_t i = 0; i < floats; i += kLanes) {
    const auto read = [=](int panel)
                          HWY_ATTR { return hn::Load(Tag(), weights + panel * floats + i); };
    const Vec b0 = read(0), b1 = read(1), b2 = read(2), b3 = read(3);
    const Vec sums[] = {hn::Add(b0, b3), hn::Sub(b1, b3), hn::Sub(b2, b0), hn::Add(b0, b1),
                        hn::Add(b2, b3)};
#pragma GCC unroll 5
    for (int j = 0; j < kStrassenWeightSums; ++j) hn::Store(sums[j], Tag(), to + j * floats + i);
  }
}

// One of the seven products. It prefetches from `ahead` on, `step` bytes at a time.
template <int kRows>
HWY_INLINE void Product(const float* a, const float* b, int64_t half, const char*& ahead,
                        int64_t step, Vec* result) {
  Vec sums[kRows * kVectors];
#pragma GCC unroll 24
  for (Vec& sum : sums) sum = Splat(0);
  const float* const end = b + half * kPanelColumns;
  do {
#pragma GCC unroll 16
    for (int k = 0; k < kLanes; ++k) {
      if (k % kTermsInFetch == 0) {
        __builtin_prefetch(ahead, 0, 2);
        ahead += step;
      }
      Vec weights[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        weights[v] = hn::Load(Tag(), b + k * kPanelColumns + v * kLanes);
#pragma GCC unroll 6
      for (int r = 0; r < kRows; ++r) {
        const Vec x = Splat(a[r * kLanes + k]);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) {
          sums[r * kVectors + v] = F32Products::AddTo(sums[r * kVectors + v], x, weights[v]);
        }
      }
    }
    a += kStepFloats;
    b += kLanes * kPanelColumns;
  } while (b != end);
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) result[i] = sums[i];
}

using Products = Vec[kStrassenProducts][kTileVectors];

template <int kRows>
void SevenProducts(const StrassenTile& tile, Products& m) {
  const int64_t half = tile.half;
  const int64_t floats = half * kPanelColumns;
  const float* const sums = tile.weight_sums;
  const float* const panels[] = {sums,
                                 tile.weights,
                                 sums + floats,
                                 sums + 2 * floats,
                                 tile.weights + 3 * floats,
                                 sums + 3 * floats,
                                 sums + 4 * floats};
  const char* ahead = reinterpret_cast<const char*>(tile.ahead);
  const int64_t step =
      HWY_MIN(64, CeilDiv(4 * tile.ahead_floats * kTermsInFetch, kStrassenProducts * half));
#pragma GCC unroll 1
  for (int i = 0; i < kStrassenProducts; ++i) {
    for (int row = 2 * i; row < 2 * i + 2 && i < tile.pairs; ++row) {
      for (int64_t n = 0; n < 2 * kPanelColumns; n += kLineWords) {
        __builtin_prefetch(tile.c + tile.places[row] + n);
        if (tile.addend != nullptr) __builtin_prefetch(tile.addend + tile.places[row] + n);
      }
    }
    Product<kRows>(tile.row_sums + i * kTileRows * half, panels[i], half, ahead, step, m[i]);
  }
}

template <bool kWhole>
HWY_INLINE void Combine(const StrassenTile tile, const Products& m) {
  for (int64_t v = 0; v < kVectors; ++v) {
    const int64_t columns[] = {v * kLanes, kPanelColumns + v * kLanes};
    const auto count = [&](int side) { return kWhole ? kLanes : tile.columns - columns[side]; };
    Vec factors[2];
    Vec bias[2];
#pragma GCC unroll 2
    for (int side = 0; side < 2; ++side) {
      factors[side] = hn::Load(Tag(), tile.factors + columns[side]);
      const bool has_bias = tile.bias != nullptr && count(side) > 0;
      bias[side] = has_bias ? Load(tile.bias + columns[side], count(side)) : Splat(0);
    }
    for (int64_t pair = 0, i = v; pair < tile.pairs; ++pair, i += kVectors) {
      const Vec c[] = {hn::Add(hn::Add(m[0][i], m[3][i]), hn::Sub(m[6][i], m[4][i])),
                       hn::Add(m[2][i], m[4][i]), hn::Add(m[1][i], m[3][i]),
                       hn::Add(hn::Sub(m[0][i], m[1][i]), hn::Add(m[2][i], m[5][i]))};
#pragma GCC unroll 4
      for (int quarter = 0; quarter < 4; ++quarter) {
        const int side = quarter % 2;
        const int64_t row = 2 * pair + quarter / 2;
        if (tile.places[row] < 0 || count(side) <= 0) continue;
        const int64_t at = tile.places[row] + columns[side];
        Vec x = hn::MulAdd(hn::Mul(c[quarter], factors[side]), Splat(tile.row_factors[row]),
                           bias[side]);
        if (tile.addend != nullptr) x = hn::Add(x, Load(tile.addend + at, count(side)));
        Store(tile.relu ? Relu(x) : x, tile.c + at, count(side));
      }
    }
  }
}

void MultiplyTile(const StrassenTile& tile) {
  Products m;
  tile.pairs == kTileRows ? SevenProducts<kTileRows>(tile, m)
                          : SevenProducts<kTileRows - 1>(tile, m);
  tile.columns == 2 * kPanelColumns ? Combine<true>(tile, m) : Combine<false>(tile, m);
}

const StrassenLoops* LoopsOfStrassen() {
  static constexpr StrassenLoops kLoops = {Divide,  Largest,    Raise,
                                           SumRows, SumWeights, MultiplyTile};
  return &kLoops;
}

}  // namespace
}  // namespace layertap::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace layertap::cpu {

HWY_EXPORT(LoopsOfStrassen);

const StrassenLoops& BestStrassenLoops() { return *HWY_DYNAMIC_DISPATCH(LoopsOfStrassen)(); }

}  // namespace layertap::cpu
#endif
