#include "layertap/kernels/cuda/device/device_code.h"

namespace layertap::cuda {
namespace {

// The bytes of an element that no kernel computes with, or 0 for f32, f16 and bf16.
__host__ __device__ constexpr int OpaqueBytes(DType dtype) {
  if (dtype == DType::kU8 || dtype == DType::kBool) return 1;
  return dtype == DType::kI32 ? 4 : dtype == DType::kI64 || dtype == DType::kF64 ? 8 : 0;
}

// Copies elements of any type. For a negative `i` it writes NaN, or 0 to an integer.
template <int kWidth>
__device__ __forceinline__ void Carry(const Array& from, int64_t i, const Array& to, int64_t j) {
  const auto copy = [&](auto zero) {
    using T = decltype(zero);
    PackAt<T, kWidth>(to, j) = i < 0 ? Pack<T, kWidth>{} : PackAt<T, kWidth>(from, i);
  };
  const int bytes = OpaqueBytes(to.dtype);
  if (bytes == 0) return Store(to, j, i < 0 ? Repeat<kWidth>(NAN) : Load<kWidth>(from, i));
  bytes == 1 ? copy(uint8_t{}) : bytes == 4 ? copy(uint32_t{}) : copy(uint64_t{});
}

template <int kWidth>
__global__ void MoveKernel(const __grid_constant__ Move args) {
  const Offsets at = Locate(args.walk, ThreadIndex() * kWidth);
  if (at.inside) Carry<kWidth>(args.from, at.a, args.to, at.b);
}

// A Move whose source is dense along `rows` and whose target is dense along `columns`.
struct Transposition {
  Array from, to;
  // All other axes.
  Walk planes;
  int64_t rows, columns;
  int64_t from_column_stride, to_row_stride;
};

// A block turns one tile in shared memory, so that both its reads and its writes are coalesced.
__global__ void TransposeKernel(const __grid_constant__ Transposition args) {
  // The extra column keeps a warp's accesses in separate banks.
  __shared__ float tile[kWarp][kWarp + 1];
  const int64_t across = Parts(args.columns, kWarp);
  const int64_t tiles = across * Parts(args.rows, kWarp);
  const Offsets plane = Locate(args.planes, blockIdx.x / tiles);
  const int64_t top = blockIdx.x % tiles / across * kWarp;
  const int64_t left = blockIdx.x % across * kWarp;
  const int lane = threadIdx.x % kWarp;
  for (int i = threadIdx.x / kWarp; i < kWarp; i += kBlock / kWarp) {
    if (top + lane >= args.rows || left + i >= args.columns) continue;
    tile[i][lane] =
        Load<1>(args.from, plane.a + (left + i) * args.from_column_stride + top + lane).at[0];
  }
  __syncthreads();
  for (int i = threadIdx.x / kWarp; i < kWarp; i += kBlock / kWarp) {
    if (top + i >= args.rows || left + lane >= args.columns) continue;
    Store<1>(args.to, plane.b + (top + i) * args.to_row_stride + left + lane, {tile[lane][i]});
  }
}

// The axis along which the source is dense, if the walk is worth turning in tiles. Else -1.
int AxisToTurn(const Walk& walk) {
  constexpr int64_t kWorthATile = 8;
  const int last = walk.axes - 1;
  if (walk.b[last] != 1 || walk.a[last] <= 1 || walk.size[last] < kWorthATile) return -1;
  for (int axis = 0; axis < last; ++axis) {
    if (walk.a[axis] == 1 && walk.size[axis] >= kWorthATile) return axis;
  }
  return -1;
}

template <int kWidth>
__global__ void PickKernel(const __grid_constant__ Pick args) {
  const int64_t index = ThreadIndex() * kWidth;
  const int64_t line = index / args.inner;
  const int64_t outer = line / args.count;
  if (outer >= args.outer) return;
  const float wanted = LoadAny<1>(args.indices, args.each ? index : line % args.count).at[0];
  // The first test also refuses a NaN, and what no integer can hold.
  int64_t position = fabsf(wanted) < 0x1p62F ? static_cast<int64_t>(wanted) : args.length;
  if (position < 0) position += args.length;
  const int64_t source = (outer * args.length + position) * args.inner + index % args.inner;
  Carry<kWidth>(args.x, position >= 0 && position < args.length ? source : -1, args.out, index);
}

struct MapPosition {
  int64_t map, y, x, channel;
};

__device__ __forceinline__ MapPosition Locate(const MapSize& size, int64_t index) {
  const int64_t pixel = index / size.channels;
  const int64_t row = pixel / size.width;
  const int64_t map = row / size.height;
  return {map, row - map * size.height, pixel - row * size.width, index - pixel * size.channels};
}

__device__ __forceinline__ bool Contains(const MapSize& size, int64_t y, int64_t x) {
  return y >= 0 && y < size.height && x >= 0 && x < size.width;
}

// The element of the same map and channel as `at`, in row `y` and column `x`.
__device__ __forceinline__ int64_t IndexOf(const MapSize& size, const MapPosition& at, int64_t y,
                                           int64_t x) {
  return ((at.map * size.height + y) * size.width + x) * size.channels + at.channel;
}

template <int kWidth>
__global__ void PadKernel(const __grid_constant__ PadMaps args) {
  const int64_t index = ThreadIndex() * kWidth;
  const MapPosition at = Locate(args.to, index);
  if (at.map >= args.maps) return;
  Floats<kWidth> values = Repeat<kWidth>(0);
  if (Contains(args.from, at.y - args.top, at.x - args.left)) {
    const int64_t first = IndexOf(args.from, at, at.y - args.top, at.x - args.left);
    for (int i = 0; i < kWidth; ++i) {
      if (at.channel + i < args.from.channels) values.at[i] = Load<1>(args.x, first + i).at[0];
    }
  }
  Store(args.out, index, values);
}

template <int kWidth>
__global__ void PoolKernel(const __grid_constant__ PoolMaps args) {
  const int64_t index = ThreadIndex() * kWidth;
  const MapPosition at = Locate(args.to, index);
  if (at.map >= args.maps) return;
  const int64_t top = at.y * args.stride[0] - args.pad[0];
  const int64_t left = at.x * args.stride[1] - args.pad[1];
  Floats<kWidth> total = Repeat<kWidth>(args.average ? 0 : -INFINITY);
  float count = 0;
  for (int64_t y = top; y < top + args.kernel[0]; ++y) {
#pragma unroll 1
    for (int64_t x = left; x < left + args.kernel[1]; ++x) {
      const bool inside = Contains(args.from, y, x);
      if (inside || args.count_padding) ++count;
      if (!inside) continue;
      const Floats<kWidth> values = Load<kWidth>(args.x, IndexOf(args.from, at, y, x));
      for (int i = 0; i < kWidth; ++i) {
        total.at[i] = args.average ? total.at[i] + values.at[i] : Larger(total.at[i], values.at[i]);
      }
    }
  }
  const float share = args.average ? 1 / count : 1;
  for (float& each : total.at) each *= share;
  Store(args.out, index, total);
}

template <int kWidth>
__global__ void ResizeKernel(const __grid_constant__ ResizeMaps args) {
  const int64_t index = ThreadIndex() * kWidth;
  const MapPosition at = Locate(args.to, index);
  if (at.map >= args.maps) return;
  Floats<kWidth> total = Repeat<kWidth>(0);
  for (int64_t j = 0; j < args.taps_each; ++j) {
    const ResizeMaps::Tap y = Global(args.taps + at.y * args.taps_each + j);
#pragma unroll 1
    for (int64_t k = 0; k < args.taps_each && y.index >= 0; ++k) {
      const ResizeMaps::Tap x = Global(args.taps + (args.to.height + at.x) * args.taps_each + k);
      if (x.index < 0) break;
      const Floats<kWidth> values = Load<kWidth>(args.x, IndexOf(args.from, at, y.index, x.index));
      for (int i = 0; i < kWidth; ++i) total.at[i] += y.weight * x.weight * values.at[i];
    }
  }
  Store(args.out, index, total);
}

template <typename Args>
int64_t ResultSize(const Args& args) {
  return args.maps * args.to.height * args.to.width * args.to.channels;
}

}  // namespace

cudaError_t Launch(const Move& args, cudaStream_t stream) {
  const Walk& walk = args.walk;
  const int turned = AxisToTurn(walk);
  if (turned < 0 || OpaqueBytes(args.to.dtype) > 0) {
    const bool wide = IsWide({args.from, args.to}, {}) && IsWide(walk, walk.a, false) &&
                      IsWide(walk, walk.b, false);
    return StartEach(MoveKernel<kWide>, MoveKernel<1>, wide, Count(walk), args, stream);
  }
  const int last = walk.axes - 1;
  Transposition tiled = {args.from,       args.to,      walk,          walk.size[turned],
                         walk.size[last], walk.a[last], walk.b[turned]};
  tiled.planes.size[turned] = tiled.planes.size[last] = 1;
  const int64_t tiles =
      Count(tiled.planes) * Parts(tiled.rows, kWarp) * Parts(tiled.columns, kWarp);
  return StartThreads(TransposeKernel, tiles * kBlock, true, tiled, stream);
}

cudaError_t Launch(const Pick& args, cudaStream_t stream) {
  const bool wide = !args.each && IsWide({args.x, args.out}, {args.inner});
  return StartEach(PickKernel<kWide>, PickKernel<1>, wide, args.outer * args.count * args.inner,
                   args, stream);
}

cudaError_t Launch(const PadMaps& args, cudaStream_t stream) {
  // Three channels of f16 are padded to four, which one thread still writes at once.
  constexpr int kPixel = 4;
  if (args.to.channels == kPixel && IsWide({args.out}, {})) {
    return StartThreads(PadKernel<kPixel>, ResultSize(args) / kPixel, false, args, stream);
  }
  const bool wide = IsWide({args.out}, {args.to.channels});
  return StartEach(PadKernel<kWide>, PadKernel<1>, wide, ResultSize(args), args, stream);
}

cudaError_t Launch(const PoolMaps& args, cudaStream_t stream) {
  const bool wide = IsWide({args.x, args.out}, {args.to.channels});
  return StartEach(PoolKernel<kWide>, PoolKernel<1>, wide, ResultSize(args), args, stream);
}

cudaError_t Launch(const ResizeMaps& args, cudaStream_t stream) {
  const bool wide = IsWide({args.x, args.out}, {args.to.channels});
  return StartEach(ResizeKernel<kWide>, ResizeKernel<1>, wide, ResultSize(args), args, stream);
}

}  // namespace layertap::cuda
