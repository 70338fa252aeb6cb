#include "layertap/kernels/cuda/device/device_code.h"
#include "layertap/kernels/cuda/device/helpers.h"

namespace layertap::cuda {
namespace {

struct ScanWork {
  Scan scan;
  // For each part: its number of threads, and whether each takes kWide elements.
  int64_t threads[Scan::kMaxParts];
  bool wide[Scan::kMaxParts];
};

template <int kWidth>
__device__ __forceinline__ void ScanSome(const Scan::Part& part, const Alarms& alarms,
                                         int64_t index) {
  const int64_t at = part.pitch == 0 ? index : index / part.width * part.pitch + index % part.width;
  const Floats<kWidth> values = Load<kWidth>(part.x, at);
  bool finite = true;
  for (const float each : values.at) finite &= fabsf(each) < INFINITY;
  if (finite) return;
  // All threads that write a word write the same, so they need no order.
  Global(alarms.words +
         (part.row_stride > 0 ? index / part.row_stride % alarms.rows : alarms.rows)) = 1;
  Global(alarms.words + alarms.rows + 1) = 1;
}

__global__ void ScanKernel(const __grid_constant__ ScanWork args) {
  int64_t thread = ThreadIndex();
  int part = 0;
  while (part < Scan::kMaxParts && thread >= args.threads[part]) thread -= args.threads[part++];
  if (part == Scan::kMaxParts) return;
  if (args.wide[part]) {
    ScanSome<kWide>(args.scan.parts[part], args.scan.alarms, thread * kWide);
  } else {
    ScanSome<1>(args.scan.parts[part], args.scan.alarms, thread);
  }
}

// It nearly always has nothing to do, so few threads are started, and each takes many elements.
constexpr int64_t kSpoilers = 64 * kBlock;

__global__ void SpoilKernel(const __grid_constant__ SpoilRows args) {
  const auto [words, rows] = args.alarms;
  if (Global(words + rows + 1) == 0) return;
  const bool all = args.row_stride == 0 || Global(words + rows) != 0;
  for (int64_t i = ThreadIndex(); i < args.count; i += kSpoilers) {
    if (all || Global(words + i / args.row_stride % rows) != 0) Store<1>(args.out, i, {NAN});
  }
}

__global__ void NoiseKernel(const __grid_constant__ FillWithNoise args) {
  const int64_t index = ThreadIndex();
  if (index >= args.count) return;
  uint32_t bits = static_cast<uint32_t>(index * 8 + args.seed) * 0x9e3779b1U;
  bits = (bits ^ bits >> 15) * 0x9e3779b1U;
  Store<1>(args.out, index, {(static_cast<float>(bits >> 8) * 0x1p-23F - 1) * args.scale});
}

// A thread writes one row of a square.
__global__ void FoldKernel(const __grid_constant__ FoldMaps args) {
  const int64_t square = ThreadIndex() / 2;
  const int64_t line = square / args.to.width;
  const int64_t map = line / args.to.height;
  if (map >= args.maps) return;
  const int64_t y = (line - map * args.to.height) * 2 + ThreadIndex() % 2 - args.top;
  const int64_t left = (square - line * args.to.width) * 2 - args.left;
  const int64_t first = (map * args.from.height + y) * args.from.width;
  Floats<kWide> values = Repeat<kWide>(0);
#pragma unroll
  for (int i = 0; i < kWide; ++i) {
    const int64_t x = left + i / 4;
    if (y >= 0 && y < args.from.height && x >= 0 && x < args.from.width &&
        i % 4 < args.from.channels) {
      values.at[i] = Load<1>(args.x, (first + x) * args.from.channels + i % 4).at[0];
    }
  }
  Store(args.out, ThreadIndex() * kWide, values);
}

__global__ void SpreadBiasKernel(const __grid_constant__ SpreadBias args) {
  const int64_t key = ThreadIndex() % args.to[3];
  const int64_t line = ThreadIndex() / args.to[3];
  const int64_t plane = line / args.to[2];
  const int64_t row = plane / args.to[1];
  if (row >= args.to[0]) return;
  const int64_t from_plane = row % args.from[0] * args.from[1] + plane % args.from[1];
  const int64_t from = (from_plane * args.from[2] + line % args.from[2]) * args.from[3] + key;
  const int64_t distance = key - line % args.to[2];
  float bias = 0;
  if (key < args.from[3]) {
    if (args.x.data != nullptr) bias = Load<1>(args.x, from).at[0];
    if (distance < args.begin || distance >= args.end) bias = -INFINITY;
  }
  // A fused kernel multiplies scores by log2(e), which would make the usual mask of -3.4e38
  // infinite. This one still swallows any score, and as a power of two it is multiplied exactly.
  constexpr float kLowest = -0x1p100F;
  Store<1>(args.out, ThreadIndex(), {bias < kLowest && bias > -INFINITY ? kLowest : bias});
}

__global__ void PlainProductKernel(const __grid_constant__ PlainProduct args) {
  const int64_t column = ThreadIndex() % args.n;
  const int64_t row = ThreadIndex() / args.n;
  const int64_t matrix = row / args.m;
  if (matrix >= args.batch) return;
  const int64_t b = matrix * args.k * args.n + (args.b_transposed ? column * args.k : column);
  const int64_t step = args.b_transposed ? 1 : args.n;
  float sum = 0;
#pragma unroll 1
  for (int64_t i = 0; i < args.k; ++i) {
    sum += Load<1>(args.a, row * args.a_pitch + i).at[0] * Load<1>(args.b, b + i * step).at[0];
  }
  Floats<1> result = {sum * args.scale};
  const int64_t at = row * args.out_pitch + column;
  if (args.residual.data != nullptr) AddTo(result, Load<1>(args.residual, at));
  if (args.bias.data != nullptr) AddTo(result, Load<1>(args.bias, column));
  Store(args.out, at, result);
}

}  // namespace

cudaError_t Launch(const Scan& args, cudaStream_t stream) {
  ScanWork work = {args, {}, {}};
  int64_t threads = 0;
  for (int i = 0; i < Scan::kMaxParts; ++i) {
    const Scan::Part& part = args.parts[i];
    if (part.x.data == nullptr) continue;
    work.wide[i] = IsWide({part.x}, {part.count, part.row_stride, part.width, part.pitch});
    threads += work.threads[i] = work.wide[i] ? part.count / kWide : part.count;
  }
  return StartThreads(ScanKernel, threads, false, work, stream);
}

cudaError_t Launch(const SpoilRows& args, cudaStream_t stream) {
  return StartThreads(SpoilKernel, args.count < kSpoilers ? args.count : kSpoilers, false, args,
                      stream);
}

cudaError_t Launch(const FillWithNoise& args, cudaStream_t stream) {
  return StartThreads(NoiseKernel, args.count, false, args, stream);
}

cudaError_t Launch(const FoldMaps& args, cudaStream_t stream) {
  return StartThreads(FoldKernel, args.maps * args.to.height * args.to.width * 2, false, args,
                      stream);
}

cudaError_t Launch(const SpreadBias& args, cudaStream_t stream) {
  return StartThreads(SpreadBiasKernel, args.to[0] * args.to[1] * args.to[2] * args.to[3], false,
                      args, stream);
}

cudaError_t Launch(const PlainProduct& args, cudaStream_t stream) {
  return StartThreads(PlainProductKernel, args.batch * args.m * args.n, false, args, stream);
}

}  // namespace layertap::cuda
