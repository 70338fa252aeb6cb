// The instruction sets for which the vector loops are compiled. Include it before Highway.
#ifndef LAYERTAP_KERNELS_CPU_SIMD_TARGETS_H_
#define LAYERTAP_KERNELS_CPU_SIMD_TARGETS_H_

// Three x86 targets cover every processor: AVX-512, AVX2 and SSE2. The loops need a vector size
// that is known when they are compiled, which rules out SVE.
#define HWY_DISABLED_TARGETS \
  (HWY_AVX10_2 | HWY_AVX3_SPR | HWY_AVX3_ZEN4 | HWY_AVX3_DL | HWY_SSE4 | HWY_SSSE3 | HWY_ALL_SVE)

#endif  // LAYERTAP_KERNELS_CPU_SIMD_TARGETS_H_
