// The register tile of a direct product. tiles.cc includes this once for each instruction set.
#if defined(LAYERTAP_KERNELS_CPU_SIMD_DIRECT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LAYERTAP_KERNELS_CPU_SIMD_DIRECT_INL_H_
#undef LAYERTAP_KERNELS_CPU_SIMD_DIRECT_INL_H_
#else
#define LAYERTAP_KERNELS_CPU_SIMD_DIRECT_INL_H_
#endif

#include <array>
#include <utility>

#include "layertap/kernels/cpu/simd/multiply-inl.h"
#include "layertap/kernels/cpu/simd/tiles.h"

HWY_BEFORE_NAMESPACE();
namespace layertap::cpu::HWY_NAMESPACE {

template <int kCount>
HWY_INLINE void ActivateUnlessSmooth(Activation activation, Vec (&sums)[kCount]) {
  if (!activation) return;
  if (*activation == UnaryKind::kRelu) return MapVectors<Relu, kCount>(sums);
  if (*activation == UnaryKind::kHardSwish) return MapVectors<HardSwish, kCount>(sums);
  if (*activation == UnaryKind::kRelu6) MapVectors<Relu6, kCount>(sums);
}

// Changes `count` lanes at place(row) for each row, and returns the sum of the results.
template <Vec (*kFunction)(Vec), typename Place>
HWY_INLINE Vec MapColumn(int64_t rows, int64_t count, Place place) {
  Vec total = Splat(0);
  int64_t row = 0;
  for (; count >= kLanes && row + 4 <= rows; row += 4) {
    float* const at[] = {place(row), place(row + 1), place(row + 2), place(row + 3)};
    Vec x[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) x[i] = hn::LoadU(Tag(), at[i]);
    MapVectors<kFunction, 4>(x);
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) hn::StoreU(x[i], Tag(), at[i]);
    total = hn::Add(total, hn::Add(hn::Add(x[0], x[1]), hn::Add(x[2], x[3])));
  }
  for (; row < rows; ++row) {
    const Vec x = kFunction(Load(place(row), count));
    Store(x, place(row), count);
    total = hn::Add(total, x);
  }
  return total;
}

template <typename Place>
HWY_INLINE Vec ActivateSmooth(UnaryKind kind, int64_t rows, int64_t count, Place place) {
  return kind == UnaryKind::kSilu ? MapColumn<Silu>(rows, count, place)
                                  : MapColumn<Gelu>(rows, count, place);
}

// Out of line, since there are many tiles and few partial vectors.
HWY_NOINLINE inline void CopyFew(const float* from, int64_t count, float* to) {
  hn::StoreN(hn::LoadN(Tag(), from, count), Tag(), to, count);
}

// Spreads a pass's prefetches over its tiles.
class Fetcher {
 public:
  Fetcher(const DirectPass& pass, int64_t tiles)
      : ahead_(pass.ahead.data()),
        // More requests at once would stall the tile.
        lines_(HWY_MIN(CeilDiv(std::ssize(pass.ahead), tiles * kLineWords), 32)),
        columns_(pass.ahead_columns),
        rows_(CeilDiv(columns_.rows, tiles)) {}

  HWY_INLINE void FetchShare() {
    for (int64_t i = 0; i < lines_; ++i, ahead_ += kLineWords) __builtin_prefetch(ahead_, 0, 2);
    for (int64_t i = 0; i < rows_; ++i, columns_.first += columns_.stride) {
      __builtin_prefetch(columns_.first, 0, 2);
      __builtin_prefetch(columns_.first + columns_.floats - 1, 0, 2);
    }
  }

 private:
  const float* ahead_;
  int64_t lines_;
  MatrixColumns columns_;
  int64_t rows_;
};

// Each row needs a register for its address.
constexpr int DirectRows(int vectors) { return HWY_MIN(8, (kLanes > 8 ? 24 : 12) / vectors); }

template <int kRows, int kWidth>
void DirectTiles(const DirectPass& pass, int64_t row, int64_t tiles, Fetcher& shared) {
  Fetcher fetcher = shared;
  constexpr int kCount = kRows * kWidth;
  const int64_t last = pass.columns - (kWidth - 1) * kLanes;
  // A partial vector of each row passes through here.
  HWY_ALIGN float partial[kRows][kLanes] = {};
  HWY_ALIGN float bias[kWidth][kLanes];
  for (int v = 0; v < kWidth; ++v) {
    const bool has_bias = pass.bias != nullptr;
    hn::Store(has_bias ? Load(pass.bias + v * kLanes, pass.columns - v * kLanes) : Splat(0), Tag(),
              bias[v]);
  }
  for (; tiles > 0; --tiles, row += kRows) {
    fetcher.FetchShare();
    const int64_t* c_places = pass.c_places + row;
    const int64_t vector_stride = pass.vector_stride;
    const int64_t last_place = (kWidth - 1) * vector_stride;
    if (HWY_UNLIKELY(last < kLanes) && pass.addend != nullptr) {
      for (int r = 0; r < kRows; ++r) {
        CopyFew(pass.addend + c_places[r] + last_place, last, partial[r]);
      }
    }

    // Or the compiler keeps the bias in registers that the sums need.
    const float* first = bias[0];
    asm volatile("" : "+r"(first));
    Vec sums[kCount];
#pragma GCC unroll 24
    for (int i = 0; i < kCount; ++i) sums[i] = hn::Load(Tag(), first + i % kWidth * kLanes);
    const float* a[kRows];
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) a[r] = pass.a + pass.a_places[row + r];
    const float* b = pass.b;
    const auto step = [&](int64_t k) HWY_ATTR __attribute__((always_inline)) {
      Vec weights[kWidth];
#pragma GCC unroll 3
      for (int v = 0; v < kWidth; ++v) weights[v] = hn::Load(Tag(), b + v * kLanes);
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        const Vec x = Splat(a[r][k]);
#pragma GCC unroll 3
        for (int v = 0; v < kWidth; ++v) {
          sums[r * kWidth + v] = F32Products::AddTo(sums[r * kWidth + v], x, weights[v]);
        }
      }
      b += kWidth * kLanes;
    };
    // Plain loops, in which the compiler leaves each sum in its register.
    int64_t k = 0;
    int64_t left = pass.runs;
    do {
      const int64_t end = k + pass.run;
      do {
        step(k);
      } while (++k < end);
      k += pass.run_stride - pass.run;
    } while (--left > 0);

    if (const float* addend = pass.addend; addend != nullptr) {
#pragma GCC unroll 24
      for (int i = 0; i < kCount; ++i) {
        const float* from = addend + c_places[i / kWidth] + i % kWidth * vector_stride;
        if (i % kWidth == kWidth - 1 && last < kLanes) from = partial[i / kWidth];
        sums[i] = hn::Add(sums[i], hn::LoadU(Tag(), from));
      }
    }
    ActivateUnlessSmooth(pass.activation, sums);
    float* const c = pass.c;
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      float* const to = c + c_places[r];
#pragma GCC unroll 3
      for (int v = 0; v < kWidth; ++v) {
        const bool is_partial = v == kWidth - 1 && last < kLanes;
        hn::StoreU(sums[r * kWidth + v], Tag(), is_partial ? partial[r] : to + v * vector_stride);
      }
    }
    if (HWY_UNLIKELY(last < kLanes)) {
      for (int r = 0; r < kRows; ++r) CopyFew(partial[r], last, c + c_places[r] + last_place);
    }
  }
  shared = fetcher;
}

template <int kWidth, int... kFewer>
void DirectPanel(const DirectPass& pass, std::integer_sequence<int, kFewer...>) {
  static constexpr std::array kByRows = {DirectTiles<kFewer + 1, kWidth>...};
  // The tiles are nearly equal, because one of very few rows would wait for its own sums.
  const int64_t tiles = CeilDiv(pass.rows, DirectRows(kWidth));
  const int64_t rows = pass.rows / tiles;
  const int64_t longer = pass.rows % tiles;
  Fetcher fetcher(pass, tiles);
  if (longer > 0) kByRows[rows](pass, 0, longer, fetcher);
  kByRows[rows - 1](pass, longer * (rows + 1), tiles - longer, fetcher);
}

inline void Direct(const DirectPass& pass) {
  if (pass.columns > 2 * kLanes) {
    DirectPanel<3>(pass, std::make_integer_sequence<int, DirectRows(3)>());
  } else if (pass.columns > kLanes) {
    DirectPanel<2>(pass, std::make_integer_sequence<int, DirectRows(2)>());
  } else {
    DirectPanel<1>(pass, std::make_integer_sequence<int, DirectRows(1)>());
  }
  if (!IsSmooth(pass.activation)) return;
  for (int64_t v = 0; v * kLanes < pass.columns; ++v) {
    ActivateSmooth(*pass.activation, pass.rows, pass.columns - v * kLanes,
                   [c = pass.c + v * pass.vector_stride, places = pass.c_places](int64_t row)
                       HWY_ATTR { return c + places[row]; });
  }
}

inline void ScalePanel(const float* panel, const float* factors, int64_t rows, int64_t vectors,
                       float* to) {
  for (int64_t row = 0; row < rows; ++row, panel += vectors * kLanes, to += vectors * kLanes) {
    const Vec factor = Splat(factors[row]);
#pragma GCC unroll 3
    for (int64_t at = 0; at < kMaxDirectVectors * kLanes; at += kLanes) {
      if (at < vectors * kLanes)
        hn::Store(hn::Mul(hn::Load(Tag(), panel + at), factor), Tag(), to + at);
    }
  }
}

inline void ScaleColumns(const float* from, int64_t from_stride, const float* factors,
                         const float* addend, int64_t rows, int64_t columns, float* to,
                         int64_t to_stride) {
  for (int64_t row = 0; row < rows; ++row, from += from_stride) {
    const auto scale = [=](int64_t i, int64_t count) HWY_ATTR __attribute__((always_inline)) {
      Vec x = hn::Mul(Load(from + i, count), Load(factors + i, count));
      if (addend != nullptr) x = hn::Add(x, Load(addend + row * to_stride + i, count));
      Store(x, to + row * to_stride + i, count);
    };
    int64_t i = 0;
    for (; i + kLanes <= columns; i += kLanes) scale(i, kLanes);
    if (i < columns) scale(i, columns - i);
  }
}

}  // namespace layertap::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
