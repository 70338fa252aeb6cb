#include "layertap/data/image/resample_kernels.h"

#include <algorithm>

// Targets that would compile to the same loops as another, or that have no 16-byte vectors.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_ALL_SVE | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "data/image/resample_kernels.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace layertap::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int32_t kHalf = 1 << (kWeightBits - 1);

HWY_INLINE void SumLines(const uint8_t* source, int64_t stride, const int32_t* weights,
                         int64_t count, int64_t length, uint8_t* target) {
  const hn::CappedTag<int32_t, 16> words;
  const hn::Rebind<uint8_t, decltype(words)> bytes;
  const int64_t lanes = hn::Lanes(words);
  if (length < 3 * lanes) {
    for (int64_t x = 0; x < length; ++x) {
      int32_t sum = kHalf;
      for (int64_t k = 0; k < count; ++k) sum += source[k * stride + x] * weights[k];
      target[x] = std::clamp(sum >> kWeightBits, 0, 255);
    }
    return;
  }
  for (int64_t start = 0; start < length; start += 3 * lanes) {
    // The last step overlaps the one before it.
    const int64_t x = std::min(start, length - 3 * lanes);
    auto a = hn::Set(words, kHalf);
    auto b = a;
    auto c = a;
    for (int64_t k = 0; k < count; ++k) {
      const uint8_t* line = source + k * stride + x;
      const auto weight = hn::Set(words, weights[k]);
      a = hn::MulAdd(hn::PromoteTo(words, hn::LoadU(bytes, line)), weight, a);
      b = hn::MulAdd(hn::PromoteTo(words, hn::LoadU(bytes, line + lanes)), weight, b);
      c = hn::MulAdd(hn::PromoteTo(words, hn::LoadU(bytes, line + 2 * lanes)), weight, c);
    }
    hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<kWeightBits>(a)), bytes, target + x);
    hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<kWeightBits>(b)), bytes, target + x + lanes);
    hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<kWeightBits>(c)), bytes, target + x + 2 * lanes);
  }
}

// Four rounds of interleaving row i with row i + 8 transpose 16 rows of 16 bytes.
HWY_INLINE void TransposeTile(const uint8_t* source, int64_t source_stride, uint8_t* target,
                              int64_t target_stride) {
  const hn::Full128<uint8_t> d;
  hn::Vec<decltype(d)> rows[2][16];
#pragma GCC unroll 16
  for (int i = 0; i < 16; ++i) rows[0][i] = hn::LoadU(d, source + i * source_stride);
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    const auto& from = rows[round % 2];
    auto& to = rows[1 - round % 2];
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {
      to[2 * i] = hn::InterleaveLower(d, from[i], from[i + 8]);
      to[2 * i + 1] = hn::InterleaveUpper(d, from[i], from[i + 8]);
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < 16; ++i) hn::StoreU(rows[0][i], d, target + i * target_stride);
}

void FilterLinesKernel(const LineFilter& filter, const uint8_t* source, int64_t source_stride,
                       int64_t length, uint8_t* target, int64_t target_stride) {
  const int32_t* weights = filter.weights.data();
  for (const LineFilter::Span span : filter.spans) {
    SumLines(source + span.first * source_stride, source_stride, weights, span.count, length,
             target);
    weights += span.count;
    target += target_stride;
  }
}

void UnroundedKernel(const uint8_t* source, int64_t stride, std::span<const int32_t> weights,
                     std::span<float> target) {
  const hn::CappedTag<int32_t, 16> words;
  const hn::Rebind<uint8_t, decltype(words)> bytes;
  const hn::RebindToFloat<decltype(words)> floats;
  const auto unit = hn::Set(floats, 1.0F / (1 << kWeightBits));
  for (size_t x = 0; x < target.size(); x += hn::Lanes(words)) {
    const size_t left = target.size() - x;
    auto sum = hn::Zero(words);
    for (size_t k = 0; k < weights.size(); ++k) {
      const uint8_t* line = source + k * stride + x;
      const auto levels =
          left >= hn::Lanes(words) ? hn::LoadU(bytes, line) : hn::LoadN(bytes, line, left);
      sum = hn::MulAdd(hn::PromoteTo(words, levels), hn::Set(words, weights[k]), sum);
    }
    hn::StoreN(hn::Mul(hn::ConvertTo(floats, sum), unit), floats, &target[x], left);
  }
}

void TransposeKernel(const uint8_t* source, int64_t source_stride, int64_t rows, int64_t columns,
                     uint8_t* target, int64_t target_stride) {
  if (rows < 16 || columns < 16) {
    for (int64_t y = 0; y < rows; ++y) {
      for (int64_t x = 0; x < columns; ++x) {
        target[x * target_stride + y] = source[y * source_stride + x];
      }
    }
    return;
  }
  for (int64_t top = 0; top < rows; top += 16) {
    const int64_t y = std::min(top, rows - 16);
    for (int64_t left = 0; left < columns; left += 16) {
      const int64_t x = std::min(left, columns - 16);
      TransposeTile(source + y * source_stride + x, source_stride, target + x * target_stride + y,
                    target_stride);
    }
  }
}

}  // namespace
}  // namespace layertap::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace layertap {

HWY_EXPORT(FilterLinesKernel);
HWY_EXPORT(UnroundedKernel);
HWY_EXPORT(TransposeKernel);

void FilterLines(const LineFilter& filter, const uint8_t* source, int64_t source_stride,
                 int64_t length, uint8_t* target, int64_t target_stride) {
  HWY_DYNAMIC_DISPATCH(FilterLinesKernel)(filter, source, source_stride, length, target,
                                          target_stride);
}

void SumLinesUnrounded(const uint8_t* source, int64_t stride, std::span<const int32_t> weights,
                       std::span<float> target) {
  HWY_DYNAMIC_DISPATCH(UnroundedKernel)(source, stride, weights, target);
}

void TransposeBytes(const uint8_t* source, int64_t source_stride, int64_t rows, int64_t columns,
                    uint8_t* target, int64_t target_stride) {
  HWY_DYNAMIC_DISPATCH(TransposeKernel)(source, source_stride, rows, columns, target,
                                        target_stride);
}

}  // namespace layertap
#endif
