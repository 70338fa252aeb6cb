#include "layertap/kernels/cpu/simd.h"

// Three x86 targets cover every processor: AVX-512, AVX2 and SSE2. The loops need a vector size
// that is known when they are compiled, which rules out SVE.
#define HWY_DISABLED_TARGETS \
  (HWY_AVX10_2 | HWY_AVX3_SPR | HWY_AVX3_ZEN4 | HWY_AVX3_DL | HWY_SSE4 | HWY_SSSE3 | HWY_ALL_SVE)

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd.cc"
// clang-format off
#include "hwy/foreach_target.h"
#include "layertap/kernels/cpu/simd_multiply-inl.h"
#include "layertap/kernels/cpu/simd_winograd-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace layertap::cpu::HWY_NAMESPACE {

const Simd* Loops() {
  static constexpr Simd kLoops = {kPanelColumns,   Multiply, Burn,     WinogradIn, WinogradOut,
                                  WinogradFilters, Unary<>,  Binary<>, AddScaled,  Sum,
                                  Softmax,         LayerNorm};
  return &kLoops;
}

}  // namespace layertap::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace layertap::cpu {

HWY_EXPORT(Loops);

const Simd& BestSimd() { return *HWY_DYNAMIC_DISPATCH(Loops)(); }

}  // namespace layertap::cpu
#endif
