// The register tile of a depthwise convolution: neighbouring pixels of one line of a plane.
// tiles.cc includes this once for each instruction set.
#if defined(LAYERTAP_KERNELS_CPU_SIMD_DEPTHWISE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LAYERTAP_KERNELS_CPU_SIMD_DEPTHWISE_INL_H_
#undef LAYERTAP_KERNELS_CPU_SIMD_DEPTHWISE_INL_H_
#else
#define LAYERTAP_KERNELS_CPU_SIMD_DEPTHWISE_INL_H_
#endif

#include "layertap/kernels/cpu/simd/direct-inl.h"

HWY_BEFORE_NAMESPACE();
namespace layertap::cpu::HWY_NAMESPACE {

// Adds one line of each window. It reads each pixel once, for all the windows that hold it.
template <int kKernel, int kStride>
struct SlidingLine {
  template <int kPixels>
  static HWY_INLINE void AddTo(Vec (&sums)[kPixels], const float* line, const float* filter,
                               const DepthwisePass::Axis&) {
    Vec weights[kKernel];
#pragma GCC unroll 7
    for (int k = 0; k < kKernel; ++k) weights[k] = hn::Load(Tag(), filter + k * kLanes);
#pragma GCC unroll 32
    for (int x = 0; x < (kPixels - 1) * kStride + kKernel; ++x) {
      const Vec pixel = hn::Load(Tag(), line + x * kLanes);
#pragma GCC unroll 8
      for (int i = 0; i < kPixels; ++i) {
        const int k = x - i * kStride;
        if (k >= 0 && k < kKernel) sums[i] = F32Products::AddTo(sums[i], pixel, weights[k]);
      }
    }
  }
};

// The same for any kernel, stride and dilation.
struct AnyLine {
  template <int kPixels>
  static HWY_INLINE void AddTo(Vec (&sums)[kPixels], const float* line, const float* filter,
                               const DepthwisePass::Axis& across) {
    for (int64_t k = 0; k < across.kernel; ++k, line += across.dilation * kLanes) {
      const Vec weight = hn::Load(Tag(), filter + k * kLanes);
#pragma GCC unroll 8
      for (int i = 0; i < kPixels; ++i) {
        sums[i] = hn::MulAdd(hn::Load(Tag(), line + i * across.stride * kLanes), weight, sums[i]);
      }
    }
  }
};

// One line of the result, for one plane.
struct DepthwiseLine {
  // At the first of the `taps` lines of the windows that are inside the map.
  const float* in;
  const float* filter;
  int64_t taps;
  float* out;
  int64_t channels;
};

// Returns the sum of the line.
template <typename Line, int kPixels>
HWY_INLINE Vec DepthwiseTiles(const DepthwisePass& pass, const DepthwiseLine& line, Vec bias) {
  const int64_t line_stride = pass.down.dilation * pass.planes.line_stride;
  const int64_t filter_stride = pass.across.kernel * kLanes;
  const int64_t pixel_stride = pass.pixel_stride;
  Vec total = Splat(0);
  for (int64_t x = 0; x < pass.width; x += kPixels) {
    Vec sums[kPixels];
#pragma GCC unroll 8
    for (Vec& sum : sums) sum = bias;
    const float* in = line.in + x * pass.across.stride * kLanes;
    const float* filter = line.filter;
    for (int64_t left = line.taps; left > 0; --left, in += line_stride, filter += filter_stride) {
      Line::AddTo(sums, in, filter, pass.across);
    }
    ActivateUnlessSmooth(pass.activation, sums);
    float* out = line.out + x * pixel_stride;
    if (HWY_LIKELY(x + kPixels <= pass.width && line.channels >= kLanes)) {
#pragma GCC unroll 8
      for (int i = 0; i < kPixels; ++i) hn::StoreU(sums[i], Tag(), out + i * pixel_stride);
      if (pass.sums == nullptr) continue;
#pragma GCC unroll 8
      for (int i = 1; i < kPixels; ++i) sums[0] = hn::Add(sums[0], sums[i]);
      total = hn::Add(total, sums[0]);
    } else {
      HWY_ALIGN float tile[kPixels][kLanes];
#pragma GCC unroll 8
      for (int i = 0; i < kPixels; ++i) hn::Store(sums[i], Tag(), tile[i]);
      for (int64_t i = 0; i < HWY_MIN(kPixels, pass.width - x); ++i) {
        const Vec pixel = hn::Load(Tag(), tile[i]);
        Store(pixel, out + i * pixel_stride, line.channels);
        total = hn::Add(total, pixel);
      }
    }
  }
  return total;
}

template <typename Line, int kPixels>
void DepthwiseLines(const DepthwisePass& shared) {
  // A copy, so that the compiler need not read it again after each store.
  const DepthwisePass pass = shared;
  const int64_t filter_stride = pass.across.kernel * kLanes;
  for (int64_t y = 0; y < pass.lines; ++y) {
    const int64_t top = pass.top + y * pass.down.stride;
    int64_t first = HWY_MAX(-top, 0);
    int64_t end = HWY_MAX(pass.plane_lines - top, 0);
    if (HWY_UNLIKELY(pass.down.dilation > 1)) {
      first = CeilDiv(first, pass.down.dilation);
      end = CeilDiv(end, pass.down.dilation);
    }
    const int64_t taps = HWY_MIN(end, pass.down.kernel) - first;
    DepthwiseLine line = {pass.planes.first, pass.weights, taps,
                          pass.out + y * pass.width * pass.pixel_stride, pass.channels};
    if (taps > 0) {
      line.in += (top + first * pass.down.dilation) * pass.planes.line_stride;
      line.filter += first * filter_stride;
    }
    for (int64_t c = 0; c < pass.channels; c += kLanes) {
      const Vec bias = pass.bias != nullptr ? Load(pass.bias + c, line.channels) : Splat(0);
      Vec total = DepthwiseTiles<Line, kPixels>(pass, line, bias);
      if (pass.sums != nullptr) {
        if (y > 0) total = hn::Add(total, Load(pass.sums + c, line.channels));
        Store(total, pass.sums + c, line.channels);
      }
      line.in += pass.planes.plane_stride;
      line.filter += pass.down.kernel * filter_stride;
      line.out += kLanes;
      line.channels -= kLanes;
    }
  }
}

// Maps are usually a multiple of 7 or of 8 wide.
template <typename Line>
void DepthwiseWith(const DepthwisePass& pass) {
  static_assert(kDepthwiseTile == 8);
  const bool by_seven = pass.width % 7 == 0 || CeilDiv(pass.width, 7) == CeilDiv(pass.width, 8);
  by_seven&& pass.width % 8 != 0 ? DepthwiseLines<Line, 7>(pass) : DepthwiseLines<Line, 8>(pass);
}

inline void DepthwiseByKernel(const DepthwisePass& pass) {
  const auto [kernel, stride, dilation] = pass.across;
  if (dilation == 1 && stride == 1) {
    if (kernel == 3) return DepthwiseWith<SlidingLine<3, 1>>(pass);
    if (kernel == 5) return DepthwiseWith<SlidingLine<5, 1>>(pass);
    if (kernel == 7) return DepthwiseWith<SlidingLine<7, 1>>(pass);
  } else if (dilation == 1 && stride == 2) {
    if (kernel == 3) return DepthwiseWith<SlidingLine<3, 2>>(pass);
    if (kernel == 5) return DepthwiseWith<SlidingLine<5, 2>>(pass);
  }
  DepthwiseWith<AnyLine>(pass);
}

inline void Depthwise(const DepthwisePass& pass) {
  if (!IsSmooth(pass.activation)) return DepthwiseByKernel(pass);
  DepthwisePass plain = pass;
  plain.activation.reset();
  plain.sums = nullptr;
  DepthwiseByKernel(plain);
  for (int64_t c = 0; c < pass.channels; c += kLanes) {
    const Vec total = ActivateSmooth(*pass.activation, pass.lines * pass.width, pass.channels - c,
                                     [out = pass.out + c, stride = pass.pixel_stride](int64_t pixel)
                                         HWY_ATTR { return out + pixel * stride; });
    if (pass.sums != nullptr) Store(total, pass.sums + c, pass.channels - c);
  }
}

inline void ToPlanes(const float* map, int64_t lines, int64_t width, int64_t pixel_stride,
                     int64_t channels, Planes planes) {
  for (int64_t y = 0; y < lines; ++y, map += width * pixel_stride) {
    float* to = planes.first + y * planes.line_stride;
    for (int64_t c = 0; c < channels; c += kLanes, to += planes.plane_stride) {
      const auto copy = [=](int64_t count) HWY_ATTR __attribute__((always_inline)) {
#pragma GCC unroll 2
        for (int64_t x = 0; x < width; ++x) {
          hn::Store(Load(map + x * pixel_stride + c, count), Tag(), to + x * kLanes);
        }
      };
      channels - c >= kLanes ? copy(kLanes) : copy(channels - c);
    }
  }
}

}  // namespace layertap::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
