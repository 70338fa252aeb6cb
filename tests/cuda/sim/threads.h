// What a .cu file needs in order to compile with g++ and run on the simulation.
#ifndef LAYERTAP_TESTS_CUDA_SIM_THREADS_H_
#define LAYERTAP_TESTS_CUDA_SIM_THREADS_H_

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <source_location>

// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names.

// One block runs at a time.
#undef __shared__
#define __shared__ static
#undef __grid_constant__
#define __grid_constant__
#define __noinline__

extern uint3 threadIdx;
extern uint3 blockIdx;

void __syncthreads(std::source_location where = std::source_location::current());
float __shfl_xor_sync(unsigned mask, float value, int distance);

// NOLINTEND(bugprone-reserved-identifier)

namespace layertap::sim {

// Where the running kernel finds these bytes. For a bad access it is a dummy, and the GPU is lost.
void* Access(const void* address, size_t bytes, size_t alignment);
cudaError_t StartKernel(std::function<void()> thread, unsigned blocks, unsigned threads,
                        bool cooperative, cudaStream_t stream);

}  // namespace layertap::sim

// See kernels/cuda/device/device_code.h.
namespace layertap::cuda {

template <typename T>
T& Global(T* address) {
  return *static_cast<T*>(sim::Access(address, sizeof(T), alignof(T)));
}

template <typename Args>
cudaError_t Start(void (*kernel)(Args), unsigned blocks, unsigned threads, bool cooperative,
                  const Args& args, cudaStream_t stream) {
  static_assert(sizeof(Args) <= 4096, "a kernel's arguments are too large");
  return sim::StartKernel([=] { kernel(args); }, blocks, threads, cooperative, stream);
}

}  // namespace layertap::cuda

#endif  // LAYERTAP_TESTS_CUDA_SIM_THREADS_H_
