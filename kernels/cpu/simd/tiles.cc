#include "layertap/kernels/cpu/simd/tiles.h"

#include "layertap/kernels/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/tiles.cc"
// clang-format off
#include "hwy/foreach_target.h"
#include "layertap/kernels/cpu/simd/depthwise-inl.h"
#include "layertap/kernels/cpu/simd/direct-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace layertap::cpu::HWY_NAMESPACE {

const Tiles* TileLoops() {
  static constexpr Tiles kLoops = {.lanes = kLanes,
                                   .direct = Direct,
                                   .depthwise = Depthwise,
                                   .to_planes = ToPlanes,
                                   .scale_panel = ScalePanel,
                                   .scale_columns = ScaleColumns};
  return &kLoops;
}

}  // namespace layertap::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace layertap::cpu {

HWY_EXPORT(TileLoops);

const Tiles& BestTiles() { return *HWY_DYNAMIC_DISPATCH(TileLoops)(); }

}  // namespace layertap::cpu
#endif
