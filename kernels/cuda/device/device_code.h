// What the .cu files share.
//
// g++ compiles the same files for the simulation, which supplies its own Global and Start. So they
// have no inline PTX, start kernels only through Start, and reach device memory only through
// Global.
#ifndef LAYERTAP_KERNELS_CUDA_DEVICE_DEVICE_CODE_H_
#define LAYERTAP_KERNELS_CUDA_DEVICE_DEVICE_CODE_H_

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>
#include <cstring>
#include <initializer_list>

#include "layertap/kernels/cuda/device/launchers.h"

namespace layertap::cuda {

constexpr int kWarp = 32;
constexpr int kBlock = 256;
// The elements that a thread takes at once where it can: 16 bytes of f16.
constexpr int kWide = 8;

#ifdef __CUDACC__

template <typename T>
__device__ __forceinline__ T& Global(T* address) {
  return *address;
}

// `cooperative` says whether the kernel has barriers or shuffles.
template <typename Args>
cudaError_t Start(void (*kernel)(Args), unsigned blocks, unsigned threads, bool /*cooperative*/,
                  Args args, cudaStream_t stream) {
  void* pointers[] = {&args};
  return cudaLaunchKernel(reinterpret_cast<const void*>(kernel), blocks, threads, pointers, 0,
                          stream);
}

#endif

__host__ __device__ constexpr int64_t Parts(int64_t size, int64_t part) {
  return (size + part - 1) / part;
}

template <typename Args>
cudaError_t StartThreads(void (*kernel)(Args), int64_t threads, bool cooperative, const Args& args,
                         cudaStream_t stream) {
  const int64_t blocks = Parts(threads, kBlock);
  if (blocks > INT32_MAX) return cudaErrorInvalidConfiguration;
  return Start(kernel, static_cast<unsigned>(blocks), kBlock, cooperative, args, stream);
}

// For a kernel whose threads each take kWide of `count` elements, or else one.
template <typename Args>
cudaError_t StartEach(void (*wide)(Args), void (*narrow)(Args), bool is_wide, int64_t count,
                      const Args& args, cudaStream_t stream) {
  return StartThreads(is_wide ? wide : narrow, is_wide ? count / kWide : count, false, args,
                      stream);
}

// Whether the arrays and sizes allow kWide elements at a time.
inline bool IsWide(std::initializer_list<Array> arrays, std::initializer_list<int64_t> sizes) {
  bool wide = true;
  for (const Array& array : arrays) wide &= reinterpret_cast<uintptr_t>(array.data) % 16 == 0;
  for (const int64_t size : sizes) wide &= size % kWide == 0;
  return wide;
}

// Whether kWide neighbours of a walk are neighbours in an array, or with `may_repeat` one element.
inline bool IsWide(const Walk& walk, const int64_t* strides, bool may_repeat) {
  const int last = walk.axes - 1;
  if (walk.size[last] % kWide != 0) return false;
  if (strides[last] != 1) return may_repeat && strides[last] == 0;
  bool wide = true;
  for (int axis = 0; axis < last; ++axis) wide &= strides[axis] % kWide == 0;
  return wide;
}

inline int64_t Count(const Walk& walk) {
  int64_t count = 1;
  for (int axis = 0; axis < walk.axes; ++axis) count *= walk.size[axis];
  return count;
}

__device__ __forceinline__ int64_t ThreadIndex() {
  return static_cast<int64_t>(blockIdx.x) * kBlock + threadIdx.x;
}

// Where a position of a walk lies in its two arrays. Past the walk's end, `inside` is false.
struct Offsets {
  int64_t a, b;
  bool inside;
};

__device__ __forceinline__ Offsets Locate(const Walk& walk, int64_t position) {
  Offsets at = {0, 0, false};
#pragma unroll 1
  for (int axis = walk.axes - 1; axis > 0; --axis) {
    const int64_t rest = position / walk.size[axis];
    const int64_t index = position - rest * walk.size[axis];
    at.a += index * walk.a[axis];
    at.b += index * walk.b[axis];
    position = rest;
  }
  return {at.a + position * walk.a[0], at.b + position * walk.b[0], position < walk.size[0]};
}

template <typename T, int kWidth>
struct alignas(sizeof(T) * kWidth < 16 ? sizeof(T) * kWidth : 16) Pack {
  T at[kWidth];
};

template <int kWidth>
using Floats = Pack<float, kWidth>;

template <typename T, int kWidth>
__device__ __forceinline__ Pack<T, kWidth>& PackAt(const Array& array, int64_t index) {
  return Global(reinterpret_cast<Pack<T, kWidth>*>(static_cast<T*>(array.data) + index));
}

template <int kWidth>
__device__ __forceinline__ Floats<kWidth> Repeat(float value) {
  Floats<kWidth> values;
  for (float& each : values.at) each = value;
  return values;
}

// The type is the same in all threads, so these branches cost next to nothing, and they save a
// kernel for each mixture of types.
template <int kWidth>
__device__ __forceinline__ Floats<kWidth> Load(const Array& array, int64_t index) {
  if (array.dtype == DType::kF32) return PackAt<float, kWidth>(array, index);
  const Pack<uint16_t, kWidth> bits = PackAt<uint16_t, kWidth>(array, index);
  Floats<kWidth> values;
  if (array.dtype == DType::kF16) {
    for (int i = 0; i < kWidth; ++i) values.at[i] = __half2float(__ushort_as_half(bits.at[i]));
  } else {
    for (int i = 0; i < kWidth; ++i) {
      values.at[i] = __bfloat162float(__ushort_as_bfloat16(bits.at[i]));
    }
  }
  return values;
}

template <typename T, int kWidth>
__device__ __forceinline__ Floats<kWidth> LoadAs(const Array& array, int64_t index) {
  const Pack<T, kWidth> stored = PackAt<T, kWidth>(array, index);
  Floats<kWidth> values;
  for (int i = 0; i < kWidth; ++i) values.at[i] = static_cast<float>(stored.at[i]);
  return values;
}

// As Load, for an input, which may have any type.
template <int kWidth>
__device__ __forceinline__ Floats<kWidth> LoadAny(const Array& array, int64_t index) {
  const DType dtype = array.dtype;
  if (dtype == DType::kU8 || dtype == DType::kBool) return LoadAs<uint8_t, kWidth>(array, index);
  return dtype == DType::kF64   ? LoadAs<double, kWidth>(array, index)
         : dtype == DType::kI64 ? LoadAs<int64_t, kWidth>(array, index)
         : dtype == DType::kI32 ? LoadAs<int32_t, kWidth>(array, index)
                                : Load<kWidth>(array, index);
}

// nvcc may store a Pack one element at a time, as it did in the layer norm. It cannot split the
// intrinsic. tests/cuda/ptx_test.py looks at what it makes.
template <typename T, int kWidth>
__device__ __forceinline__ void StorePack(const Array& array, int64_t index,
                                          const Pack<T, kWidth>& pack) {
#ifdef __CUDACC__
  if constexpr (sizeof(pack) % sizeof(uint4) == 0) {
    uint4 vectors[sizeof(pack) / sizeof(uint4)];
    memcpy(vectors, &pack, sizeof(pack));
    auto* to = reinterpret_cast<uint4*>(static_cast<T*>(array.data) + index);
    for (const uint4& vector : vectors) __stwb(to++, vector);
  } else
#endif
    PackAt<T, kWidth>(array, index) = pack;
}

template <int kWidth>
__device__ __forceinline__ void Store(const Array& array, int64_t index,
                                      const Floats<kWidth>& values) {
  if (array.dtype == DType::kF32) {
    StorePack(array, index, values);
    return;
  }
  Pack<uint16_t, kWidth> bits;
  if (array.dtype == DType::kF16) {
    for (int i = 0; i < kWidth; ++i) bits.at[i] = __half_as_ushort(__float2half_rn(values.at[i]));
  } else {
    for (int i = 0; i < kWidth; ++i) {
      bits.at[i] = __bfloat16_as_ushort(__float2bfloat16_rn(values.at[i]));
    }
  }
  StorePack(array, index, bits);
}

template <int kWidth>
__device__ __forceinline__ void AddTo(Floats<kWidth>& sum, const Floats<kWidth>& more) {
  for (int i = 0; i < kWidth; ++i) sum.at[i] += more.at[i];
}

// NaN wins, as in PyTorch.
__device__ __forceinline__ float Larger(float a, float b) { return a > b || a != a ? a : b; }

}  // namespace layertap::cuda

#endif  // LAYERTAP_KERNELS_CUDA_DEVICE_DEVICE_CODE_H_
