#include "layertap/core/halves.h"

#include <cstring>

#include "layertap/core/dtype.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace layertap {
namespace {

// Returns how many values it has converted. It stops at a NaN, whose payload it would keep.
#if defined(__x86_64__)
__attribute__((target("avx,f16c"))) size_t ConvertVectors(std::span<const float> values,
                                                          char* target) {
  size_t i = 0;
  for (; i + 8 <= values.size(); i += 8) {
    const __m256 x = _mm256_loadu_ps(&values[i]);
    if (_mm256_movemask_ps(_mm256_cmp_ps(x, x, _CMP_UNORD_Q)) != 0) break;
    _mm_storeu_si128(reinterpret_cast<__m128i*>(target + 2 * i),
                     _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
  }
  return i;
}
#endif

}  // namespace

void ConvertToF16(std::span<const float> values, void* target) {
  size_t i = 0;
#if defined(__x86_64__)
  // Every processor with AVX2 has F16C.
  if (__builtin_cpu_supports("avx2")) i = ConvertVectors(values, static_cast<char*>(target));
#endif
  for (; i < values.size(); ++i) {
    const uint16_t half = FloatToF16(values[i]);
    std::memcpy(static_cast<char*>(target) + 2 * i, &half, 2);
  }
}

}  // namespace layertap
