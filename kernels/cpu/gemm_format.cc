#include "layertap/kernels/cpu/gemm_format.h"

#include <algorithm>

namespace layertap::cpu {
namespace {

// The float of a paired slab's header that says whether it is paired.
constexpr int64_t kPairedFlag = kPassDepth;

}  // namespace

GemmFormat::GemmFormat(const Simd& simd, Method method, int64_t depth, int64_t columns)
    : simd_(&simd), method_(method), depth_(depth), columns_(columns) {}

GemmFormat LayerFormat(const Context& context, int64_t depth, int64_t columns) {
  return {context.simd, IsLargeLayer(depth, columns) ? context.method : Method::kPlain, depth,
          columns};
}

std::string GemmFormat::name() const {
  constexpr const char* kMethods[] = {"plain/", "paired/", "bf16/"};
  return absl::StrCat(kMethods[static_cast<int>(method_)], simd_->panel_columns);
}

int64_t GemmFormat::floats() const {
  const int64_t last = (depth_ - 1) / kPassDepth * kPassDepth;
  return SlabStart(last) + SlabFloats(depth_ - last);
}

int64_t GemmFormat::PanelStart(int64_t slab_depth, int64_t panel) const {
  const int64_t width = simd_->panel_columns;
  if (method_ == Method::kPaired) {
    return kPairedSlabHeader + (panel * slab_depth + (panel + 1) * kPairedPanelHeader) * width;
  }
  return panel * (method_ == Method::kBF16 ? CeilDiv(slab_depth, 2) : slab_depth) * width;
}

int64_t GemmFormat::SlabFloats(int64_t slab_depth) const {
  const int64_t header = method_ == Method::kPaired ? kPairedPanelHeader : 0;
  return PanelStart(slab_depth, panels()) - header * simd_->panel_columns;
}

Method GemmFormat::SlabMethod(const float* slab) const {
  return method_ == Method::kPaired && slab[kPairedFlag] == 0 ? Method::kPlain : method_;
}

void GemmFormat::Pack(const float* b, int64_t depth_stride, int64_t column_stride,
                      float* packed) const {
  const int64_t width = simd_->panel_columns;
  alignas(64) float unrounded[kPassDepth * kMaxPanelColumns];
  for (int64_t k = 0; k < depth_; k += kPassDepth) {
    const int64_t depth = std::min(kPassDepth, depth_ - k);
    float* slab = packed + SlabStart(k);
    for (int64_t n = 0; n < columns_; n += width) {
      float* panel = slab + PanelStart(depth, n / width);
      simd_->pack_panel(b + k * depth_stride + n * column_stride, depth_stride, column_stride,
                        depth, std::min(width, columns_ - n),
                        method_ == Method::kBF16 ? unrounded : panel);
      if (method_ == Method::kBF16) simd_->narrow_panel(unrounded, depth, panel);
    }
    if (method_ == Method::kPaired) {
      const bool paired = depth % kPairedGroup == 0 && simd_->pair_slab(slab, depth, panels());
      slab[kPairedFlag] = paired ? 1 : 0;
    }
  }
}

}  // namespace layertap::cpu
