// The CPU as devices. Each is one thread, and all share the host's memory and one pool of helpers.
#ifndef LAYERTAP_KERNELS_CPU_CPU_BACKEND_H_
#define LAYERTAP_KERNELS_CPU_CPU_BACKEND_H_

#include <memory>

#include "layertap/kernels/backend.h"

namespace layertap {

// Its streams do their work before they return.
std::shared_ptr<Backend> NewCpuBackend();

// Runs one op on this thread, on plain arrays in host memory.
absl::Status ComputeOnHost(const KernelSpec& spec, std::span<const std::byte* const> operands,
                           std::byte* result);

}  // namespace layertap

#endif  // LAYERTAP_KERNELS_CPU_CPU_BACKEND_H_
