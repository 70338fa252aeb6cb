// The register tile of the matrix product. simd.cc includes this once for each instruction set.
#if defined(LAYERTAP_KERNELS_CPU_SIMD_MULTIPLY_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LAYERTAP_KERNELS_CPU_SIMD_MULTIPLY_INL_H_
#undef LAYERTAP_KERNELS_CPU_SIMD_MULTIPLY_INL_H_
#else
#define LAYERTAP_KERNELS_CPU_SIMD_MULTIPLY_INL_H_
#endif

#include "layertap/kernels/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace layertap::cpu::HWY_NAMESPACE {

// The sums fill 12 of AVX2's 16 registers, and 24 of the 32 that AVX-512 and NEON have.
inline constexpr int kVectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;
inline constexpr int64_t kPanelColumns = kVectors * kLanes;
inline constexpr int64_t kLineWords = 16;

static_assert(kPanelColumns <= kMaxPanelColumns);

struct F32Products {
  static constexpr int kTerms = 1;

  static HWY_INLINE Vec AddTo(Vec sum, Vec a, Vec b) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
    // Left to itself, the compiler reorders a tile's steps until it runs out of registers.
    asm("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
#else
    return hn::MulAdd(a, b, sum);
#endif
  }
};

// Each lane of `a` and `b` is a word of two bf16 numbers.
struct BF16Products {
  static constexpr int kTerms = 2;

  static HWY_INLINE Vec AddTo(Vec sum, Vec a, Vec b) {
#if HWY_TARGET == HWY_AVX3
    // Highway has this only in a target of its own, which would compile every other loop again.
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
#else
    return hn::MulAdd(Low(a), Low(b), hn::MulAdd(High(a), High(b), sum));
#endif
  }

  static HWY_INLINE Vec Low(Vec x) { return FromBits(hn::ShiftLeft<16>(ToBits(x))); }
  static HWY_INLINE Vec High(Vec x) { return hn::And(x, FromBits(hn::Set(BitsTag(), 0xFFFF0000))); }
};

// The sums of kRows rows of one panel, in registers. kWhole says that the panel has all its
// columns.
template <int kRows, bool kWhole>
struct Tile {
  HWY_INLINE explicit Tile(int64_t panel_columns) : columns(panel_columns) {
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = Splat(0);
  }

  // Calls change(sum, offset, count) for each vector of a matrix whose rows are `stride` apart.
  template <typename Change>
  HWY_INLINE void Each(int64_t stride, Change change) {
    // Or the compiler keeps each vector's address on the stack, from one tile to the next.
    if constexpr (kVectors > 2) asm volatile("" : "+r"(stride));
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        const int64_t count = kWhole ? kLanes : columns - v * kLanes;
        if (count > 0) change(sums[r][v], r * stride + v * kLanes, count);
      }
    }
  }

  HWY_INLINE void Add(const float* matrix, int64_t stride) {
    Each(stride, [=](Vec& sum, int64_t at, int64_t count)
                     HWY_ATTR { sum = hn::Add(sum, Load(matrix + at, count)); });
  }

  // Adds what the pass asks for, and stores the rows from `row` on.
  HWY_INLINE void Finish(const PanelPass& pass, int64_t row) {
    float* c = pass.c + row * pass.c_stride;
    if (pass.accumulate) Add(c, pass.c_stride);
    if (pass.bias != nullptr) Add(pass.bias, 0);
    if (pass.residual != nullptr) Add(pass.residual + row * pass.c_stride, pass.c_stride);
    if (pass.relu) Each(0, [](Vec& sum, int64_t, int64_t) HWY_ATTR { sum = Relu(sum); });
    Each(pass.c_stride,
         [=](Vec& sum, int64_t at, int64_t count) HWY_ATTR { Store(sum, c + at, count); });
  }

  // `a` points at rows 0 and 3, from which x86 reaches the others with one index register.
  template <typename Products>
  HWY_INLINE void AddProducts(const Word* const (&a)[2], int64_t a_stride, int k, const Word* b) {
    if constexpr (!kWhole && kVectors > 2) return AddSomeProducts<Products>(a, a_stride, k, b);
    Vec weights[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) weights[v] = LoadWords(b + k * kPanelColumns + v * kLanes);
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
      const Vec x = SplatWord(&a[r / 3][r % 3 * a_stride + k]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[r][v] = Products::AddTo(sums[r][v], x, weights[v]);
    }
  }

  // Skips the vectors that lie past the columns. It needs a register for each row.
  template <typename Products>
  HWY_INLINE void AddSomeProducts(const Word* const (&a)[2], int64_t a_stride, int k,
                                  const Word* b) {
    Vec x[kRows];
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) x[r] = SplatWord(&a[r / 3][r % 3 * a_stride + k]);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      if (v > 0 && v * kLanes >= columns) return;
      const Vec weights = LoadWords(b + k * kPanelColumns + v * kLanes);
#pragma GCC unroll 6
      for (int r = 0; r < kRows; ++r) sums[r][v] = Products::AddTo(sums[r][v], x[r], weights);
    }
  }

  template <typename Products, int kSteps>
  HWY_INLINE void Advance(const Word* (&a)[2], int64_t a_stride, const Word*& b) {
    // Hides how the pointers are related, or the compiler gives each row and step its own index.
    asm("" : "+r"(a[0]), "+r"(a[1]));
#pragma GCC unroll 4
    for (int k = 0; k < kSteps; ++k) AddProducts<Products>(a, a_stride, k, b);
    a[0] += kSteps;
    a[1] += kSteps;
    b += kSteps * kPanelColumns;
  }

  int64_t columns;
  Vec sums[kRows][kVectors];
};

template <int kRows>
HWY_INLINE void PrefetchRows(const float* matrix, int64_t stride) {
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (int64_t line = 0; line < kPanelColumns; line += kLineWords) {
      __builtin_prefetch(matrix + r * stride + line);
    }
  }
}

template <int kRows>
HWY_INLINE void PrefetchResult(const PanelPass& pass, int64_t row, int64_t column = 0) {
  const int64_t at = row * pass.c_stride + column;
  PrefetchRows<kRows>(pass.c + at, pass.c_stride);
  if (pass.residual != nullptr) PrefetchRows<kRows>(pass.residual + at, pass.c_stride);
}

// What comes next is usually outside the core's caches, so each tile fetches its share.
struct Lookahead {
  bool is_light() const { return step <= kLineWords / 4; }

  // Before each four steps. A light share is covered by a quarter of the requests, which for a
  // narrow panel is one before each eight steps.
  template <bool kLight = false>
  HWY_INLINE void Fetch() {
    constexpr int kStride = kLight ? 4 : 1;
#pragma GCC unroll 8
    for (int64_t line = 0; line < 2 * kPanelColumns; line += kStride * kLineWords) {
      __builtin_prefetch(next, 0, 2);
      next += kStride * step;
    }
  }

  const Word* next;
  int64_t step;
};

// A narrow tile asks for its own result at once.
template <int kRows, bool kFast, typename Steps>
HWY_INLINE void FetchNarrow(const PanelPass& pass, int64_t row, Lookahead& lookahead,
                            Steps four_steps) {
  PrefetchResult<kRows>(pass, row);
  int64_t left = pass.depth / 4;
  if (kFast && lookahead.is_light()) {
    for (; left > 1; left -= 2) {
      lookahead.Fetch<true>();
      four_steps();
      four_steps();
    }
  }
  for (; left > 0; --left) {
    lookahead.Fetch();
    four_steps();
  }
}

// For a wide tile, those would be more requests than a core can wait for. So it asks for the result
// of the next tile, one row at a time.
template <int kRows, bool kFast, typename Steps>
HWY_INLINE void FetchWide(const PanelPass& pass, int64_t row, Lookahead& lookahead,
                          Steps four_steps) {
  const bool last = row + kRows == pass.rows;
  const int64_t rounds = pass.depth / 4;
#pragma GCC unroll 1
  for (int r = 0; r < kRows; ++r) {
    PrefetchResult<1>(pass, last ? r : row + kRows + r, last ? kPanelColumns : 0);
    // These add up to `rounds`.
    int64_t left = (rounds + r) / kRows;
    if (kFast && lookahead.is_light()) {
      for (; left > 0; --left) {
        lookahead.Fetch<true>();
        four_steps();
      }
    } else {
      for (; left > 0; --left) {
        lookahead.Fetch();
        four_steps();
      }
    }
  }
}

template <typename Products, int kRows, bool kWhole>
void MultiplyTiles(const PanelPass& shared, int64_t row, int64_t tiles, Lookahead& fetched) {
  // Only the tiles that take the most time get a second loop.
  constexpr bool kFast = kWhole && kRows >= kTileRows - 1;
  // Copies, so that the compiler need not read them again after each store.
  const PanelPass pass = shared;
  Lookahead lookahead = fetched;
  for (; tiles > 0; --tiles, row += kRows) {
    Tile<kRows, kWhole> tile(pass.columns);
    const Word* a[2] = {pass.a + row * pass.a_stride, pass.a + (row + 3) * pass.a_stride};
    const Word* b = pass.b;
    const auto four_steps = [&]() HWY_ATTR
        __attribute__((always_inline)) { tile.template Advance<Products, 4>(a, pass.a_stride, b); };
    if constexpr (kPanelColumns > kLineWords) {
      FetchWide<kRows, kFast>(pass, row, lookahead, four_steps);
    } else {
      FetchNarrow<kRows, kFast>(pass, row, lookahead, four_steps);
    }
    for (int64_t left = pass.depth % 4; left > 0; --left) {
      tile.template Advance<Products, 1>(a, pass.a_stride, b);
    }
    if constexpr (requires { Products::ToFloats(tile.sums, pass, row); }) {
      Products::ToFloats(tile.sums, pass, row);
    }
    tile.Finish(pass, row);
  }
  fetched = lookahead;
}

template <typename Products, bool kWhole>
void MultiplyRows(const PanelPass& pass) {
  static constexpr decltype(&MultiplyTiles<Products, 1, kWhole>) kByRows[kTileRows] = {
      MultiplyTiles<Products, 1, kWhole>, MultiplyTiles<Products, 2, kWhole>,
      MultiplyTiles<Products, 3, kWhole>, MultiplyTiles<Products, 4, kWhole>,
      MultiplyTiles<Products, 5, kWhole>, MultiplyTiles<Products, 6, kWhole>};
  // The tiles are nearly equal, because one of very few rows would wait for its own sums.
  const int64_t tiles = (pass.rows + kTileRows - 1) / kTileRows;
  const int64_t rows = pass.rows / tiles;
  const int64_t longer = pass.rows % tiles;
  const int64_t step = (2 * kLineWords * pass.ahead_panels + tiles - 1) / tiles;
  Lookahead lookahead = {pass.ahead, HWY_MIN(kLineWords, step)};
  if (longer > 0) kByRows[rows](pass, 0, longer, lookahead);
  kByRows[rows - 1](pass, longer * (rows + 1), tiles - longer, lookahead);
}

template <typename Products>
void Multiply(const PanelPass& pass) {
  pass.columns == kPanelColumns ? MultiplyRows<Products, true>(pass)
                                : MultiplyRows<Products, false>(pass);
}

template <typename Products>
double Burn(int64_t rounds) {
  // Enough to hide the latency of a bf16 product, and few enough to stay in registers.
  constexpr int kChains = HWY_TARGET == HWY_AVX3 ? 24 : 12;
  // Volatile, so that the compiler can neither foresee the result nor drop it.
  volatile float opaque = 0.5F;
  const Vec factor = Splat(opaque);
  Vec chains[kChains];
  for (Vec& chain : chains) chain = Splat(opaque);
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
    for (Vec& chain : chains) chain = Products::AddTo(chain, factor, factor);
  }
  for (const Vec& chain : chains) opaque = hn::GetLane(chain);
  return 2.0 * Products::kTerms * kChains * kLanes * static_cast<double>(rounds);
}

}  // namespace layertap::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
