#include "layertap/kernels/cpu/simd.h"

// Three x86 targets cover every processor: AVX-512, AVX2 and SSE2. The loops need a vector size
// that is known when they are compiled, which rules out SVE.
#define HWY_DISABLED_TARGETS \
  (HWY_AVX10_2 | HWY_AVX3_SPR | HWY_AVX3_ZEN4 | HWY_AVX3_DL | HWY_SSE4 | HWY_SSSE3 | HWY_ALL_SVE)

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd.cc"
// clang-format off
#include "hwy/foreach_target.h"
#include "layertap/kernels/cpu/simd_bf16-inl.h"
#include "layertap/kernels/cpu/simd_compact-inl.h"
#include "layertap/kernels/cpu/simd_int16-inl.h"
#include "layertap/kernels/cpu/simd_multiply-inl.h"
#include "layertap/kernels/cpu/simd_pack-inl.h"
#include "layertap/kernels/cpu/simd_paired-inl.h"
#include "layertap/kernels/cpu/simd_winograd-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace layertap::cpu::HWY_NAMESPACE {

const Simd* Loops() {
  static constexpr Simd kLoops = {.panel_columns = kPanelColumns,
                                  .pack_panel = PackPanel,
                                  .copy_rows = CopyRows,
                                  .multiply = Multiply<F32Products>,
#if HWY_TARGET == HWY_AVX2
                                  .pair_slab = PairSlab,
                                  .pair_rows = PairRows,
                                  .multiply_paired = MultiplyPaired,
#endif
                                  .narrow = Narrow,
                                  .narrow_panel = NarrowPanel,
                                  .multiply_bf16 = Multiply<BF16Products>,
                                  .round_slab = RoundSlab,
                                  .round_rows = RoundRows,
                                  .multiply_int16 = Multiply<Int16Products>,
                                  .burn = Burn<F32Products>,
                                  .burn_bf16 = Burn<BF16Products>,
                                  .winograd_in = WinogradIn<false>,
                                  .winograd_in_bf16 = WinogradIn<true>,
                                  .winograd_out = WinogradOut,
                                  .winograd_filters = WinogradFilters<false>,
                                  .winograd_filters_bf16 = WinogradFilters<true>,
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
                                  .winograd_compact = WinogradCompact,
#endif
                                  .unary = Unary<>,
                                  .binary = Binary<>,
                                  .add_scaled = AddScaled,
                                  .pool = Pool,
                                  .sum = Sum,
                                  .softmax = Softmax,
                                  .layer_norm = LayerNorm};
  return &kLoops;
}

}  // namespace layertap::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace layertap::cpu {

HWY_EXPORT(Loops);

const Simd& BestSimd() { return *HWY_DYNAMIC_DISPATCH(Loops)(); }

bool HasAvx512() { return (hwy::SupportedTargets() & HWY_AVX3) != 0; }

#if HWY_ARCH_X86
bool HasBF16() {
  return HasAvx512() && __builtin_cpu_supports("avx512bf16") &&
         __builtin_cpu_supports("avx512vnni");
}
// Without AVX-512 this family is Zen 3, the one processor on which the gain is measured.
bool HasSpareAdders() { return __builtin_cpu_is("amdfam19h"); }
#else
bool HasBF16() { return false; }
bool HasSpareAdders() { return false; }
#endif

}  // namespace layertap::cpu
#endif
