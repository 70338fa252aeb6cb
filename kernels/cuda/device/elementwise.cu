#include "layertap/kernels/cuda/device/device_code.h"

namespace layertap::cuda {
namespace {

// The rarer functions are calls, which keeps the code and its compilation small.
__device__ __noinline__ float Activate(op::UnaryKind kind, float x) {
  return op::Evaluate(kind, x);
}

template <int kWidth>
__global__ void ApplyKernel(const __grid_constant__ Apply args) {
  const int64_t index = ThreadIndex() * kWidth;
  if (index >= args.count) return;
  Floats<kWidth> x = Load<kWidth>(args.x, index);
  if (args.bias.data != nullptr) AddTo(x, Load<kWidth>(args.bias, index % args.channels));
  if (args.residual.data != nullptr) AddTo(x, Load<kWidth>(args.residual, index));
  if (args.strict) {
    for (float& each : x.at) each = fabsf(each) < INFINITY ? each : NAN;
  }
  if (args.activates && args.kind == op::UnaryKind::kRelu) {
    for (float& each : x.at) each = op::Evaluate<op::UnaryKind::kRelu>(each);
  } else if (args.activates && args.kind == op::UnaryKind::kGelu) {
    for (float& each : x.at) each = op::Evaluate<op::UnaryKind::kGelu>(each);
  } else if (args.activates) {
    for (float& each : x.at) each = Activate(args.kind, each);
  }
  Store(args.out, index, x);
}

template <int kWidth>
__global__ void ConvertKernel(const __grid_constant__ Convert args) {
  const int64_t index = ThreadIndex() * kWidth;
  if (index >= args.count) return;
  Store(args.out, index, LoadAny<kWidth>(args.x, index));
}

template <int kWidth>
__global__ void LookUpKernel(const __grid_constant__ LookUp args) {
  const int64_t index = ThreadIndex() * kWidth;
  if (index >= args.count) return;
  const Pack<uint8_t, kWidth> bytes = PackAt<uint8_t, kWidth>(args.bytes, index);
  int64_t channel = index % args.channels;
  Floats<kWidth> values;
  for (int i = 0; i < kWidth; ++i) {
    values.at[i] = Load<1>(args.table, channel * 256 + bytes.at[i]).at[0];
    if (++channel == args.channels) channel = 0;
  }
  Store(args.out, index, values);
}

__device__ __noinline__ float Join(op::BinaryKind kind, float a, float b) {
  return op::Evaluate(kind, a, b);
}

template <int kWidth>
__device__ __forceinline__ Floats<kWidth> LoadOrRepeat(const Array& array, int64_t index,
                                                       int64_t stride) {
  if (kWidth > 1 && stride == 0) return Repeat<kWidth>(Load<1>(array, index).at[0]);
  return Load<kWidth>(array, index);
}

template <int kWidth>
__global__ void CombineKernel(const __grid_constant__ Combine args) {
  const int64_t index = ThreadIndex() * kWidth;
  const Offsets at = Locate(args.walk, index);
  if (!at.inside) return;
  const int last = args.walk.axes - 1;
  Floats<kWidth> a = LoadOrRepeat<kWidth>(args.a, at.a, args.walk.a[last]);
  const Floats<kWidth> b = LoadOrRepeat<kWidth>(args.b, at.b, args.walk.b[last]);
  if (args.kind == op::BinaryKind::kAdd) {
    AddTo(a, b);
  } else if (args.kind == op::BinaryKind::kMul) {
    for (int i = 0; i < kWidth; ++i) a.at[i] *= b.at[i];
  } else {
    for (int i = 0; i < kWidth; ++i) a.at[i] = Join(args.kind, a.at[i], b.at[i]);
  }
  Store(args.out, index, a);
}

}  // namespace

cudaError_t Launch(const Apply& args, cudaStream_t stream) {
  const bool wide = IsWide({args.x, args.out, args.bias, args.residual},
                           {args.count, args.bias.data != nullptr ? args.channels : 0});
  return StartEach(ApplyKernel<kWide>, ApplyKernel<1>, wide, args.count, args, stream);
}

cudaError_t Launch(const Convert& args, cudaStream_t stream) {
  const bool wide = IsWide({args.x, args.out}, {args.count});
  return StartEach(ConvertKernel<kWide>, ConvertKernel<1>, wide, args.count, args, stream);
}

cudaError_t Launch(const LookUp& args, cudaStream_t stream) {
  const bool wide = IsWide({args.bytes, args.out}, {args.count});
  return StartEach(LookUpKernel<kWide>, LookUpKernel<1>, wide, args.count, args, stream);
}

cudaError_t Launch(const Combine& args, cudaStream_t stream) {
  const Walk& walk = args.walk;
  const bool wide = IsWide({args.a, args.b, args.out}, {}) && IsWide(walk, walk.a, true) &&
                    IsWide(walk, walk.b, true);
  return StartEach(CombineKernel<kWide>, CombineKernel<1>, wide, Count(walk), args, stream);
}

}  // namespace layertap::cuda
