// A warp takes each line that is dense in memory. Most read it again from the cache for each pass.
#include "layertap/kernels/cuda/device/device_code.h"

namespace layertap::cuda {
namespace {

__device__ __forceinline__ float Fold(bool largest, float a, float b) {
  return largest ? Larger(a, b) : a + b;
}

// The sum or the largest of all lanes' values, in every lane.
__device__ __forceinline__ float FoldWarp(bool largest, float value) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value = Fold(largest, value, __shfl_xor_sync(0xffffffffU, value, distance));
  }
  return value;
}

// Calls visit(position) for this lane's share of a line.
template <int kWidth, typename Visit>
__device__ __forceinline__ void ForShare(int64_t length, Visit visit) {
#pragma unroll 1
  for (int64_t i = threadIdx.x % kWarp * kWidth; i < length; i += kWarp * kWidth) visit(i);
}

// The values to normalise. With a residual, it also writes them.
template <int kWidth>
__device__ __forceinline__ Floats<kWidth> LoadSum(const NormaliseLines& args, int64_t index) {
  Floats<kWidth> x = Load<kWidth>(args.x, index);
  if (args.residual.data == nullptr) return x;
  AddTo(x, Load<kWidth>(args.residual, index));
  Store(args.sum, index, x);
  // The mean must be that of the values as they are stored.
  return args.sum.dtype == DType::kF32 ? x : Load<kWidth>(args.sum, index);
}

// Writes position `i` of the line that starts at `first`.
template <int kWidth>
__device__ __forceinline__ void StoreNormalised(const NormaliseLines& args, int64_t first,
                                                int64_t i, Floats<kWidth> x, float mean,
                                                float gain) {
  const Floats<kWidth> scale = Load<kWidth>(args.scale, i);
  const Floats<kWidth> bias = Load<kWidth>(args.bias, i);
  for (int k = 0; k < kWidth; ++k) x.at[k] = (x.at[k] - mean) * gain * scale.at[k] + bias.at[k];
  Store(args.out, first + i, x);
}

// For lines of up to kParts · kWarp · kWide elements, which stay in registers between the passes.
template <int kParts>
__global__ void NormaliseHeldKernel(const __grid_constant__ NormaliseLines args) {
  const int64_t line = ThreadIndex() / kWarp;
  if (line >= args.lines) return;
  const int64_t first = line * args.length;
  Floats<kWide> held[kParts];
  const auto for_held = [&](auto visit) {
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      const int64_t i = (part * kWarp + threadIdx.x % kWarp) * kWide;
      if (i < args.length) visit(held[part], i);
    }
  };
  float total = 0;
  for_held([&](Floats<kWide>& x, int64_t i) { x = LoadSum<kWide>(args, first + i); });
  for_held([&](const Floats<kWide>& x, int64_t) {
    for (const float each : x.at) total += each;
  });
  const float mean = FoldWarp(false, total) / static_cast<float>(args.length);
  float squares = 0;
  for_held([&](const Floats<kWide>& x, int64_t) {
    for (const float each : x.at) squares += (each - mean) * (each - mean);
  });
  const float variance = FoldWarp(false, squares) / static_cast<float>(args.length);
  const float gain = 1 / sqrtf(variance + args.epsilon);
  for_held(
      [&](const Floats<kWide>& x, int64_t i) { StoreNormalised(args, first, i, x, mean, gain); });
}

template <int kWidth>
__global__ void NormaliseKernel(const __grid_constant__ NormaliseLines args) {
  const int64_t line = ThreadIndex() / kWarp;
  if (line >= args.lines) return;
  const int64_t first = line * args.length;
  float total = 0;
  ForShare<kWidth>(args.length, [&](int64_t i) {
    const Floats<kWidth> x = LoadSum<kWidth>(args, first + i);
    for (const float each : x.at) total += each;
  });
  // A lane reads back only what it has written itself, so this needs no barrier.
  const Array source = args.residual.data != nullptr ? args.sum : args.x;
  const float mean = FoldWarp(false, total) / static_cast<float>(args.length);
  float squares = 0;
  ForShare<kWidth>(args.length, [&](int64_t i) {
    const Floats<kWidth> x = Load<kWidth>(source, first + i);
    for (const float each : x.at) squares += (each - mean) * (each - mean);
  });
  const float variance = FoldWarp(false, squares) / static_cast<float>(args.length);
  const float gain = 1 / sqrtf(variance + args.epsilon);
  ForShare<kWidth>(args.length, [&](int64_t i) {
    StoreNormalised(args, first, i, Load<kWidth>(source, first + i), mean, gain);
  });
}

template <int kWidth>
__global__ void SoftmaxRowsKernel(const __grid_constant__ SoftmaxLines args) {
  const int64_t line = ThreadIndex() / kWarp;
  if (line >= args.outer) return;
  const int64_t first = line * args.pitch;
  float largest = -INFINITY;
  ForShare<kWidth>(args.length, [&](int64_t i) {
    const Floats<kWidth> x = Load<kWidth>(args.x, first + i);
    for (const float each : x.at) largest = Larger(largest, each);
  });
  largest = FoldWarp(true, largest);
  float total = 0;
  ForShare<kWidth>(args.length, [&](int64_t i) {
    const Floats<kWidth> x = Load<kWidth>(args.x, first + i);
    for (const float each : x.at) total += expf(each - largest);
  });
  const float share = 1 / FoldWarp(false, total);
  ForShare<kWidth>(args.length, [&](int64_t i) {
    Floats<kWidth> x = Load<kWidth>(args.x, first + i);
    for (float& each : x.at) each = expf(each - largest) * share;
    Store(args.out, first + i, x);
  });
}

// One thread for each line. Neighbouring threads read neighbouring elements.
__global__ void SoftmaxColumnsKernel(const __grid_constant__ SoftmaxLines args) {
  const int64_t outer = ThreadIndex() / args.inner;
  if (outer >= args.outer) return;
  const int64_t first = outer * args.pitch * args.inner + ThreadIndex() % args.inner;
  const int64_t end = first + args.length * args.inner;
  float largest = -INFINITY;
  float total = 0;
#pragma unroll 1
  for (int64_t i = first; i < end; i += args.inner) {
    largest = Larger(largest, Load<1>(args.x, i).at[0]);
  }
#pragma unroll 1
  for (int64_t i = first; i < end; i += args.inner)
    total += expf(Load<1>(args.x, i).at[0] - largest);
#pragma unroll 1
  for (int64_t i = first; i < end; i += args.inner) {
    Store<1>(args.out, i, {expf(Load<1>(args.x, i).at[0] - largest) / total});
  }
}

__device__ __forceinline__ float Divisor(const ReduceLines& args) {
  return args.kind == ReduceLines::Kind::kMean ? static_cast<float>(args.length) : 1;
}

template <int kWidth>
__global__ void ReduceRowsKernel(const __grid_constant__ ReduceLines args) {
  const int64_t line = ThreadIndex() / kWarp;
  if (line >= args.outer) return;
  const bool largest = args.kind == ReduceLines::Kind::kMax;
  float total = largest ? -INFINITY : 0;
  ForShare<kWidth>(args.length, [&](int64_t i) {
    const Floats<kWidth> x = Load<kWidth>(args.x, line * args.length + i);
    for (const float each : x.at) total = Fold(largest, total, each);
  });
  total = FoldWarp(largest, total);
  if (threadIdx.x % kWarp == 0) Store<1>(args.out, line, {total / Divisor(args)});
}

// Lanes take neighbouring lines, and the warps of a block share out their length.
template <int kWidth>
__global__ void ReduceColumnsKernel(const __grid_constant__ ReduceLines args) {
  constexpr int kWarps = kBlock / kWarp;
  __shared__ Floats<kWidth> parts[kWarps][kWarp];
  const int warp = threadIdx.x / kWarp;
  const int lane = threadIdx.x % kWarp;
  const int64_t line = (static_cast<int64_t>(blockIdx.x) * kWarp + lane) * kWidth;
  const bool inside = line < args.outer * args.inner;
  const int64_t first = line / args.inner * args.length * args.inner + line % args.inner;
  const bool largest = args.kind == ReduceLines::Kind::kMax;
  Floats<kWidth> total = Repeat<kWidth>(largest ? -INFINITY : 0);
  const auto fold = [&](const Floats<kWidth> x) {
    for (int k = 0; k < kWidth; ++k) total.at[k] = Fold(largest, total.at[k], x.at[k]);
  };
#pragma unroll 1
  for (int64_t i = warp; inside && i < args.length; i += kWarps) {
    fold(Load<kWidth>(args.x, first + i * args.inner));
  }
  parts[warp][lane] = total;
  __syncthreads();
  if (warp > 0 || !inside) return;
#pragma unroll 1
  for (int other = 1; other < kWarps; ++other) fold(parts[other][lane]);
  for (float& each : total.at) each /= Divisor(args);
  Store(args.out, line, total);
}

}  // namespace

cudaError_t Launch(const NormaliseLines& args, cudaStream_t stream) {
  const bool wide =
      IsWide({args.x, args.scale, args.bias, args.out, args.residual, args.sum}, {args.length});
  const int64_t parts = wide && args.holds ? Parts(args.length, kWarp * kWide) : INT64_MAX;
  return StartThreads(parts <= 4   ? NormaliseHeldKernel<4>
                      : parts <= 8 ? NormaliseHeldKernel<8>
                      : wide       ? NormaliseKernel<kWide>
                                   : NormaliseKernel<1>,
                      args.lines * kWarp, true, args, stream);
}

cudaError_t Launch(const SoftmaxLines& args, cudaStream_t stream) {
  if (args.inner > 1) {
    return StartThreads(SoftmaxColumnsKernel, args.outer * args.inner, false, args, stream);
  }
  const bool wide = IsWide({args.x, args.out}, {args.length, args.pitch});
  return StartThreads(wide ? SoftmaxRowsKernel<kWide> : SoftmaxRowsKernel<1>, args.outer * kWarp,
                      true, args, stream);
}

cudaError_t Launch(const ReduceLines& args, cudaStream_t stream) {
  if (args.inner == 1) {
    const bool wide = IsWide({args.x}, {args.length});
    return StartThreads(wide ? ReduceRowsKernel<kWide> : ReduceRowsKernel<1>, args.outer * kWarp,
                        true, args, stream);
  }
  const bool wide = IsWide({args.x, args.out}, {args.inner});
  const int64_t blocks = Parts(args.outer * args.inner, wide ? kWarp * kWide : kWarp);
  return StartThreads(wide ? ReduceColumnsKernel<kWide> : ReduceColumnsKernel<1>, blocks * kBlock,
                      true, args, stream);
}

}  // namespace layertap::cuda
