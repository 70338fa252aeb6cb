#include "layertap/kernels/cpu/gemm/layout.h"

#include <algorithm>

namespace layertap::cpu {
namespace {

// The float of a slab's header that says whether it is scaled.
constexpr int64_t kScaledFlag = kPassDepth;

}  // namespace

GemmLayout::GemmLayout(const Simd& simd, const NumberFormat& format, int64_t depth, int64_t columns)
    : simd_(&simd), format_(&format), depth_(depth), columns_(columns) {}

std::string GemmLayout::name() const {
  return absl::StrCat(format_->name, "/", simd_->panel_columns);
}

int64_t GemmLayout::words() const {
  const int64_t last = (depth_ - 1) / pass_depth() * pass_depth();
  return SlabStart(last) + SlabWords(depth_ - last);
}

int64_t GemmLayout::PanelStart(int64_t slab_depth, int64_t panel) const {
  const int64_t width = simd_->panel_columns;
  if (format_->is_scaled())
    return kSlabHeader + (panel * (kPanelHeader + slab_depth) + kPanelHeader) * width;
  return panel * format_->Words(slab_depth) * width;
}

int64_t GemmLayout::Place(int64_t k, int64_t n) const {
  const int64_t width = simd_->panel_columns;
  const int64_t into = k % pass_depth();
  return SlabStart(k) + PanelStart(std::min(pass_depth(), depth_ - (k - into)), n / width) +
         (format_->is_scaled() ? into : format_->Words(into)) * width;
}

int64_t GemmLayout::SlabWords(int64_t slab_depth) const {
  return PanelStart(slab_depth, panels()) -
         (format_->is_scaled() ? kPanelHeader * simd_->panel_columns : 0);
}

const NumberFormat& GemmLayout::SlabFormat(const Word* slab) const {
  return format_->is_scaled() && AsFloats(slab)[kScaledFlag] == 0 ? simd_->f32 : *format_;
}

void GemmLayout::Pack(const float* b, int64_t depth_stride, int64_t column_stride,
                      Word* packed) const {
  const int64_t width = simd_->panel_columns;
  for (int64_t k = 0; k < depth_; k += kPassDepth) {
    const int64_t depth = std::min(kPassDepth, depth_ - k);
    for (int64_t n = 0; n < columns_; n += width) {
      format_->pack_panel(b + k * depth_stride + n * column_stride, depth_stride, column_stride,
                          depth, std::min(width, columns_ - n), packed + Place(k, n));
    }
    Scale(packed + SlabStart(k), depth);
  }
}

Packing GemmLayout::packing() const {
  return {absl::StrCat("linear/", name()), words() * 4,
          [layout = *this](const float* plain, std::byte* packed) {
            layout.Pack(plain, 1, layout.depth(), reinterpret_cast<Word*>(packed));
            return absl::OkStatus();
          }};
}

void GemmLayout::Scale(Word* slab, int64_t slab_depth) const {
  if (!format_->is_scaled()) return;
  AsFloats(slab)[kScaledFlag] = format_->scale_slab(slab, slab_depth, panels()) ? 1 : 0;
}

}  // namespace layertap::cpu
