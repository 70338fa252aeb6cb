#include "layertap/kernels/cpu/simd/int8.h"

#include "layertap/kernels/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/int8.cc"
// clang-format off
#include "hwy/foreach_target.h"
#include "layertap/kernels/cpu/simd/int8_multiply-inl.h"
#include "layertap/kernels/cpu/simd/int8_round-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace layertap::cpu::HWY_NAMESPACE {

template <typename Products, bool kPairs>
constexpr Int8Loops kLoopsOf = {.name = kPairs ? "int8-pairs" : "int8-quads",
                                .panel_columns = kPanelColumns,
                                .round_rows = RoundRowsToInt8,
                                .round_column = RoundColumnToInt8<kPairs>,
                                .multiply = MultiplyInt8<Products>,
                                .burn = BurnInt8<Products>};

const Int8Loops* LoopsFor(ByteProducts products) {
  if (products == ByteProducts::kPairs) return &kLoopsOf<PairProducts, true>;
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  if (products == ByteProducts::kQuads) return &kLoopsOf<QuadProducts<true>, false>;
#endif
  return &kLoopsOf<QuadProducts<false>, false>;
}

}  // namespace layertap::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#if HWY_ARCH_X86
#include <cpuid.h>
#endif

namespace layertap::cpu {

HWY_EXPORT(LoopsFor);

const Int8Loops& Int8LoopsFor(ByteProducts products) {
  return *HWY_DYNAMIC_DISPATCH(LoopsFor)(products);
}

bool HasAvx2() { return (hwy::SupportedTargets() & (HWY_AVX2 | HWY_AVX3)) != 0; }

ByteProducts BestByteProducts() {
#if HWY_ARCH_X86
  // Not every compiler's __builtin_cpu_supports knows AVX-VNNI.
  static const bool has_avx_vnni = [] {
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    return __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0 && (eax & 1 << 4) != 0;
  }();
  if (HasAvx512() ? __builtin_cpu_supports("avx512vnni") != 0 : HasAvx2() && has_avx_vnni) {
    return ByteProducts::kQuads;
  }
#endif
  return ByteProducts::kPairs;
}

}  // namespace layertap::cpu
#endif
