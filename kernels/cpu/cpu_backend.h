// The CPU as devices. Each is one thread, and all share the host's memory and one pool of helpers.
#ifndef LAYERTAP_KERNELS_CPU_CPU_BACKEND_H_
#define LAYERTAP_KERNELS_CPU_CPU_BACKEND_H_

#include <memory>

#include "layertap/kernels/backend.h"

namespace layertap {

// Told on a device's thread how much processor time that thread spent in each launch.
using KernelObserver = std::function<void(const KernelSpec&, double seconds)>;

// Its streams do their work before they return.
std::shared_ptr<Backend> NewCpuBackend(KernelObserver observer = nullptr);

// The f32 operations a second of this thread in a loop of multiply-adds. It takes about 10 ms.
double MeasurePeakFlops();

// Runs one op on this thread, on plain arrays in host memory.
absl::Status ComputeOnHost(const KernelSpec& spec, std::span<const std::byte* const> operands,
                           std::byte* result);

}  // namespace layertap

#endif  // LAYERTAP_KERNELS_CPU_CPU_BACKEND_H_
