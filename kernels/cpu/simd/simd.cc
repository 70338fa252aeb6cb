#include "layertap/kernels/cpu/simd/simd.h"

#include "layertap/kernels/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/simd.cc"
// clang-format off
#include "hwy/foreach_target.h"
#include "layertap/kernels/cpu/simd/bf16-inl.h"
#include "layertap/kernels/cpu/simd/compact-inl.h"
#include "layertap/kernels/cpu/simd/int16-inl.h"
#include "layertap/kernels/cpu/simd/multiply-inl.h"
#include "layertap/kernels/cpu/simd/winograd-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace layertap::cpu::HWY_NAMESPACE {

constexpr NumberFormat kF32 = {.name = "f32",
                               .bytes = 4,
                               .pass_depth = kPassDepth,
                               .block_rows = 264,
                               .pack_panel = PackPanel,
                               .multiply = Multiply<F32Products>,
                               .winograd_in = WinogradIn<false>,
                               .winograd_filters = WinogradFilters<false>,
                               .burn = Burn<F32Products>};

// A term takes half the time, so it takes more of them to outweigh storing the sums.
constexpr NumberFormat kBF16 = {.name = "bf16",
                                .bytes = 2,
                                .pass_depth = kMaxPassDepth,
                                .block_rows = 132,
                                .pack_panel = PackBF16Panel,
                                .convert_rows = RoundRowsToBF16,
                                .multiply = Multiply<BF16Products>,
                                .winograd_in = WinogradIn<true>,
                                .winograd_filters = WinogradFilters<true>,
                                .burn = Burn<BF16Products>};

constexpr NumberFormat kInt16 = {.name = "int16",
                                 .bytes = 2,
                                 .pass_depth = kPassDepth,
                                 .block_rows = 132,
                                 .pack_panel = PackPanel,
                                 .scale_slab = RoundSlabToInt16,
                                 .convert_rows = RoundRowsToInt16,
                                 .multiply = Multiply<Int16Products>,
                                 .winograd_in = WinogradIn<false>,
                                 .winograd_filters = WinogradFilters<false>};

const Simd* Loops() {
  static constexpr Simd kLoops = {.panel_columns = kPanelColumns,
                                  .f32 = kF32,
                                  .bf16 = kBF16,
                                  .int16 = kInt16,
                                  .copy_rows = CopyRows,
                                  .winograd_out = WinogradOut,
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
                                  .winograd_compact = WinogradCompact,
#endif
                                  .unary = Unary,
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
#else
bool HasBF16() { return false; }
#endif

}  // namespace layertap::cpu
#endif
