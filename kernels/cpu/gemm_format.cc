#include "layertap/kernels/cpu/gemm_format.h"

#include <algorithm>

namespace layertap::cpu {
namespace {

// The float of a slab's header that says whether it is scaled.
constexpr int64_t kScaledFlag = kPassDepth;

}  // namespace

GemmFormat::GemmFormat(const Simd& simd, Method method, int64_t depth, int64_t columns)
    : simd_(&simd), method_(method), depth_(depth), columns_(columns) {}

GemmFormat LayerFormat(const Context& context, int64_t depth, int64_t columns) {
  // With fewer columns or terms, converting the rows costs much of what pairs save. And the narrow
  // layers at the start of a network are those whose features bf16 would change most.
  const int64_t side = std::min(depth, columns);
  const Method narrow = IsInWords(context.method) && side >= 32 ? Method::kInt16 : Method::kPlain;
  return {context.simd, side >= 128 ? context.method : narrow, depth, columns};
}

std::string GemmFormat::name() const {
  constexpr const char* kMethods[] = {"plain/", "paired/", "bf16/", "int16/"};
  return absl::StrCat(kMethods[static_cast<int>(method_)], simd_->panel_columns);
}

int64_t GemmFormat::floats() const {
  const int64_t last = (depth_ - 1) / pass_depth() * pass_depth();
  return SlabStart(last) + SlabFloats(depth_ - last);
}

int64_t GemmFormat::PanelStart(int64_t slab_depth, int64_t panel) const {
  const int64_t width = simd_->panel_columns;
  if (is_scaled()) {
    return kSlabHeader + (panel * slab_depth + (panel + 1) * kPanelHeader) * width;
  }
  return panel * (method_ == Method::kBF16 ? CeilDiv(slab_depth, 2) : slab_depth) * width;
}

int64_t GemmFormat::Place(int64_t k, int64_t n) const {
  const int64_t width = simd_->panel_columns;
  const int64_t into = k % pass_depth();
  return SlabStart(k) + PanelStart(std::min(pass_depth(), depth_ - (k - into)), n / width) +
         (method_ == Method::kBF16 ? into / 2 : into) * width;
}

int64_t GemmFormat::SlabFloats(int64_t slab_depth) const {
  const int64_t header = is_scaled() ? kPanelHeader : 0;
  return PanelStart(slab_depth, panels()) - header * simd_->panel_columns;
}

Method GemmFormat::SlabMethod(const float* slab) const {
  return is_scaled() && slab[kScaledFlag] == 0 ? Method::kPlain : method_;
}

void GemmFormat::Pack(const float* b, int64_t depth_stride, int64_t column_stride,
                      float* packed) const {
  const int64_t width = simd_->panel_columns;
  alignas(64) float between[kPassDepth * kMaxPanelColumns];
  for (int64_t k = 0; k < depth_; k += kPassDepth) {
    const int64_t depth = std::min(kPassDepth, depth_ - k);
    for (int64_t n = 0; n < columns_; n += width) {
      const float* from = b + k * depth_stride + n * column_stride;
      const int64_t count = std::min(width, columns_ - n);
      float* panel = packed + Place(k, n);
      if (method_ != Method::kBF16) {
        simd_->pack_panel(from, depth_stride, column_stride, depth, count, panel);
      } else if (depth_stride == 1) {
        // Rounding first leaves half as much to transpose.
        simd_->narrow({from, column_stride}, count, depth, between, kPassDepth / 2);
        simd_->pack_panel(between, 1, kPassDepth / 2, CeilDiv(depth, 2), count, panel);
      } else {
        simd_->pack_panel(from, depth_stride, column_stride, depth, count, between);
        simd_->narrow_panel(between, depth, panel);
      }
    }
    Scale(packed + SlabStart(k), depth);
  }
}

void GemmFormat::Scale(float* slab, int64_t slab_depth) const {
  if (!is_scaled()) return;
  const bool scaled = method_ == Method::kInt16 ? simd_->round_slab(slab, slab_depth, panels())
                                                : slab_depth % kPairedGroup == 0 &&
                                                      simd_->pair_slab(slab, slab_depth, panels());
  slab[kScaledFlag] = scaled ? 1 : 0;
}

}  // namespace layertap::cpu
