#include "layertap/kernels/cpu/simd/attention.h"

#include <algorithm>

#include "layertap/kernels/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/attention.cc"
// clang-format off
#include "hwy/foreach_target.h"
#include "layertap/kernels/cpu/simd/multiply-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace layertap::cpu::HWY_NAMESPACE {
namespace {

// A tile of scores is kTileKeys keys by up to kBlockVectors vectors of queries.
constexpr int kTileKeys = 4;
constexpr int kBlockVectors = 3;
constexpr int64_t kBlockQueries = kBlockVectors * kLanes;
// A tile of the result is up to kTileRows queries by one panel of the values' columns.
constexpr int64_t kValueColumns = 2 * kLanes;
// Sums over keys are added up in parts of this many, whose weights and values stay in the cache.
constexpr int64_t kKeyChunk = 256;

// to[column * kBlockQueries + row] = from[row * pitch + column], with zeros up to a whole vector.
void Transpose(const float* from, int64_t pitch, int64_t rows, int64_t columns, float* to) {
  for (int64_t column = 0; column < columns && rows % kLanes != 0; ++column) {
    hn::Store(Splat(0), Tag(), to + column * kBlockQueries + rows / kLanes * kLanes);
  }
  const hn::Full128<float> tag;
  const int64_t square_rows = columns < 4 ? 0 : rows / 4 * 4;
  for (int64_t row = 0; row < square_rows; row += 4) {
    for (int64_t start = 0; start < columns; start += 4) {
      // The last square overlaps the one before it.
      const int64_t column = std::min(start, columns - 4);
      const auto read = [=](int i)
                            HWY_ATTR { return hn::LoadU(tag, from + (row + i) * pitch + column); };
      const auto write = [=](auto even, auto odd, int i) HWY_ATTR {
        float* line = to + (column + i) * kBlockQueries + row;
        hn::Store(hn::InterleaveLower(tag, even, odd), tag, line);
        hn::Store(hn::InterleaveUpper(tag, even, odd), tag, line + kBlockQueries);
      };
      const auto a = read(0), b = read(1), c = read(2), d = read(3);
      write(hn::InterleaveLower(tag, a, c), hn::InterleaveLower(tag, b, d), 0);
      write(hn::InterleaveUpper(tag, a, c), hn::InterleaveUpper(tag, b, d), 2);
    }
  }
  for (int64_t row = square_rows; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      to[column * kBlockQueries + row] = from[row * pitch + column];
    }
  }
}

// The parts of the scratch, in floats from its start.
struct Places {
  explicit Places(const HeadShape& shape)
      : width(CeilDiv(shape.size, kValueColumns) * kValueColumns),
        values(Aligned(shape.keys * width)),
        queries(2 * values),
        scores(queries + Aligned(shape.size * kBlockQueries)),
        bias(scores + Aligned(shape.keys * kBlockQueries)),
        end(bias + (shape.bias_pitch > 0 ? bias - scores : 0)) {}

  static int64_t Aligned(int64_t floats) { return CeilDiv(floats, 16) * 16; }

  // Of a head, in whole panels. The keys come first, as [keys, width].
  int64_t width;
  // [panels, keys, kValueColumns]
  int64_t values;
  // [size, kBlockQueries]
  int64_t queries;
  // Both are [keys, kBlockQueries].
  int64_t scores;
  int64_t bias;
  int64_t end;
};

// Up to kBlockQueries neighbouring queries.
class QueryBlock {
 public:
  QueryBlock(const HeadShape& shape, const Head& head, float* scratch, int64_t first, int64_t count)
      : shape_(shape),
        head_(head),
        places_(shape),
        scratch_(scratch),
        first_(first),
        count_(count),
        position_(first + shape.keys - shape.queries),
        begin_(std::max<int64_t>(position_ - shape.back, 0)),
        end_(std::min(position_ + count + shape.ahead, shape.keys)) {}

  void Attend() {
    Transpose(head_.queries + first_ * shape_.query_pitch, shape_.query_pitch, count_, shape_.size,
              scratch_ + places_.queries);
    for (int64_t query = first_; query < first_ + count_; ++query) {
      for (int64_t i = 0; i < shape_.size; i += kLineWords) {
        __builtin_prefetch(head_.out + query * shape_.out_pitch + i, 1, 2);
        __builtin_prefetch(head_.queries + (query + count_) * shape_.query_pitch + i, 0, 2);
      }
    }
    if (head_.bias != nullptr && shape_.bias_pitch > 0) {
      Transpose(head_.bias + first_ * shape_.bias_pitch + begin_, shape_.bias_pitch, count_,
                end_ - begin_, scratch_ + places_.bias + begin_ * kBlockQueries);
    }
    if (count_ > 2 * kLanes) {
      Weigh<3>();
    } else {
      count_ > kLanes ? Weigh<2>() : Weigh<1>();
    }
    static constexpr decltype(&QueryBlock::Mix<1>) kByRows[kTileRows] = {
        &QueryBlock::Mix<1>, &QueryBlock::Mix<2>, &QueryBlock::Mix<3>,
        &QueryBlock::Mix<4>, &QueryBlock::Mix<5>, &QueryBlock::Mix<6>};
    for (int64_t key = begin_; key < end_; key = ChunkEnd(key)) {
      // The tiles are nearly equal, because one of very few rows would wait for its own sums.
      for (int64_t row = 0, tiles = CeilDiv(count_, kTileRows); tiles > 0; --tiles) {
        const int64_t rows = CeilDiv(count_ - row, tiles);
        (this->*kByRows[rows - 1])(row, key);
        row += rows;
      }
    }
  }

 private:
  int64_t ChunkEnd(int64_t key) const { return std::min((key / kKeyChunk + 1) * kKeyChunk, end_); }

  // Leaves each key's weight in the scores, and what turns those into shares in `factors_`.
  template <int kCount>
  void Weigh() {
    Vec largest[kCount];
    for (Vec& lanes : largest) lanes = Splat(-INFINITY);
    for (int64_t key = begin_; key < end_; key += kTileKeys) Score(key, largest);
    Vec totals[kCount];
    for (Vec& total : totals) total = Splat(0);
    float* scores = scratch_ + places_.scores + begin_ * kBlockQueries;
    for (int64_t key = begin_; key < end_;) {
      Vec sums[kCount];
      for (Vec& sum : sums) sum = Splat(0);
      for (const int64_t end = ChunkEnd(key); key < end; ++key, scores += kBlockQueries) {
#pragma GCC unroll 3
        for (int v = 0; v < kCount; ++v) {
          const Vec weight =
              SoftmaxWeight(hn::Sub(hn::Load(Tag(), scores + v * kLanes), largest[v]));
          hn::Store(weight, Tag(), scores + v * kLanes);
          sums[v] = hn::Add(sums[v], weight);
        }
      }
      for (int v = 0; v < kCount; ++v) totals[v] = hn::Add(totals[v], sums[v]);
    }
    for (int v = 0; v < kCount; ++v) {
      hn::Store(hn::Div(Splat(1), totals[v]), Tag(), factors_ + v * kLanes);
    }
  }

  // One tile, from `first_key` on. Past the last key, it computes that one again.
  template <int kCount>
  HWY_INLINE void Score(int64_t first_key, Vec (&largest)[kCount]) const {
    int64_t keys[kTileKeys];
    const float* rows[kTileKeys];
    Vec sums[kTileKeys][kCount];
#pragma GCC unroll 4
    for (int r = 0; r < kTileKeys; ++r) {
      keys[r] = std::min(first_key + r, end_ - 1);
      rows[r] = scratch_ + keys[r] * places_.width;
#pragma GCC unroll 3
      for (int v = 0; v < kCount; ++v) sums[r][v] = Splat(0);
    }
    const float* line = scratch_ + places_.queries;
#pragma GCC unroll 4
    for (int64_t i = 0, size = shape_.size; i < size; ++i, line += kBlockQueries) {
      Vec queries[kCount];
#pragma GCC unroll 3
      for (int v = 0; v < kCount; ++v) queries[v] = hn::Load(Tag(), line + v * kLanes);
#pragma GCC unroll 4
      for (int r = 0; r < kTileKeys; ++r) {
        const Vec x = Splat(rows[r][i]);
#pragma GCC unroll 3
        for (int v = 0; v < kCount; ++v) sums[r][v] = F32Products::AddTo(sums[r][v], x, queries[v]);
      }
    }

    const auto each = [&](auto change) HWY_ATTR __attribute__((always_inline)) {
#pragma GCC unroll 12
      for (int i = 0; i < kTileKeys * kCount; ++i) {
        change(sums[i / kCount][i % kCount], keys[i / kCount], i % kCount);
      }
    };
    if (head_.bias != nullptr && shape_.bias_pitch > 0) {
      each([bias = scratch_ + places_.bias](Vec& sum, int64_t key, int v) HWY_ATTR {
        sum = hn::Add(sum, hn::Load(Tag(), bias + key * kBlockQueries + v * kLanes));
      });
    } else if (head_.bias != nullptr) {
      each([bias = head_.bias](Vec& sum, int64_t key, int)
               HWY_ATTR { sum = hn::Add(sum, Splat(bias[key])); });
    }
    if (keys[0] < position_ + count_ - 1 - shape_.back ||
        keys[kTileKeys - 1] > position_ + shape_.ahead) {
      each([&](Vec& sum, int64_t key, int v) HWY_ATTR { sum = Hide(sum, key, v); });
    }
    each([&, scores = scratch_ + places_.scores](Vec& sum, int64_t key, int v) HWY_ATTR {
      largest[v] = hn::Max(largest[v], sum);
      hn::Store(sum, Tag(), scores + key * kBlockQueries + v * kLanes);
    });
  }

  // The scores of one key, with -inf for the queries of this vector that do not see it.
  HWY_INLINE Vec Hide(Vec scores, int64_t key, int vector) const {
    const int64_t own_lane = key - position_ - vector * kLanes;
    const Vec lanes = hn::Iota(Tag(), 0);
    const auto sees = hn::And(hn::Ge(lanes, Splat(static_cast<float>(own_lane - shape_.ahead))),
                              hn::Le(lanes, Splat(static_cast<float>(own_lane + shape_.back))));
    return hn::IfThenElse(sees, scores, Splat(-INFINITY));
  }

  // Adds the values of the chunk that starts at `key` to the results of kRows queries.
  template <int kRows>
  void Mix(int64_t row, int64_t key) const {
    const int64_t count = ChunkEnd(key) - key;
    const int64_t pitch = shape_.out_pitch;
    const bool first = key == begin_;
    const bool last = key + count == end_;
    for (int64_t column = 0; column < shape_.size; column += kValueColumns) {
      const float* weights = scratch_ + places_.scores + key * kBlockQueries + row;
      const float* values = scratch_ + places_.values + column * shape_.keys + key * kValueColumns;
      Vec sums[kRows][2];
#pragma GCC unroll 12
      for (int i = 0; i < 2 * kRows; ++i) sums[i / 2][i % 2] = Splat(0);
#pragma GCC unroll 4
      for (int64_t i = 0; i < count; ++i, weights += kBlockQueries, values += kValueColumns) {
        const Vec left = hn::Load(Tag(), values);
        const Vec right = hn::Load(Tag(), values + kLanes);
#pragma GCC unroll 6
        for (int r = 0; r < kRows; ++r) {
          const Vec weight = Splat(weights[r]);
          sums[r][0] = F32Products::AddTo(sums[r][0], weight, left);
          sums[r][1] = F32Products::AddTo(sums[r][1], weight, right);
        }
      }
      float* out = head_.out + (first_ + row) * pitch + column;
      const int64_t columns = shape_.size - column;
#pragma GCC unroll 12
      for (int i = 0; i < 2 * kRows; ++i) {
        const int64_t left = columns - i % 2 * kLanes;
        if (left <= 0) continue;
        float* to = out + i / 2 * pitch + i % 2 * kLanes;
        Vec sum = sums[i / 2][i % 2];
        if (!first) sum = hn::Add(sum, Load(to, left));
        Store(last ? hn::Mul(sum, Splat(factors_[row + i / 2])) : sum, to, left);
      }
    }
  }

  const HeadShape shape_;
  const Head head_;
  const Places places_;
  float* const scratch_;
  const int64_t first_, count_;
  // Of the first query, among the keys.
  const int64_t position_;
  // The keys that any of the queries sees.
  const int64_t begin_, end_;
  HWY_ALIGN float factors_[kBlockQueries]{};
};

// Copies the keys, scaled, and the values, so that each is read in order.
void PackKeysAndValues(const HeadShape shape, const Head head, float* scratch) {
  const Places places(shape);
  const Vec scale = Splat(shape.scale);
  for (int64_t key = 0; key < shape.keys; ++key) {
    const float* from_key = head.keys + key * shape.key_pitch;
    const float* from_value = head.values + key * shape.value_pitch;
    float* to_key = scratch + key * places.width;
    float* to_value = scratch + places.values + key * kValueColumns;
    const auto copy = [&](int64_t i, int64_t lane, int64_t count) HWY_ATTR {
      hn::Store(hn::Mul(Load(from_key + i + lane, count), scale), Tag(), to_key + i + lane);
      hn::Store(Load(from_value + i + lane, count), Tag(), to_value + i * shape.keys + lane);
    };
    int64_t i = 0;
    for (; i + kValueColumns <= shape.size; i += kValueColumns) {
      // The lines are too short and too far apart for the processor to foresee.
      __builtin_prefetch(from_key + 8 * shape.key_pitch + i);
      __builtin_prefetch(from_value + 8 * shape.value_pitch + i);
      copy(i, 0, kLanes);
      copy(i, kLanes, kLanes);
    }
    for (int64_t lane = 0; i < shape.size && lane < kValueColumns; lane += kLanes) {
      copy(i, lane, std::max<int64_t>(shape.size - i - lane, 0));
    }
  }
}

void Attend(const HeadShape& shape, const Head& head, float* scratch) {
  PackKeysAndValues(shape, head, scratch);
  int64_t vectors = CeilDiv(shape.queries, kLanes);
  for (int64_t first = 0, blocks = CeilDiv(vectors, kBlockVectors); blocks > 0; --blocks) {
    const int64_t own = CeilDiv(vectors, blocks);
    QueryBlock(shape, head, scratch, first, std::min(own * kLanes, shape.queries - first)).Attend();
    vectors -= own;
    first += own * kLanes;
  }
}

int64_t ScratchFloats(const HeadShape& shape) { return Places(shape).end; }

const AttentionLoops* LoopsOfAttention() {
  static constexpr AttentionLoops kLoops = {ScratchFloats, Attend};
  return &kLoops;
}

}  // namespace
}  // namespace layertap::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace layertap::cpu {

HWY_EXPORT(LoopsOfAttention);

const AttentionLoops& BestAttentionLoops() { return *HWY_DYNAMIC_DISPATCH(LoopsOfAttention)(); }

}  // namespace layertap::cpu
#endif
