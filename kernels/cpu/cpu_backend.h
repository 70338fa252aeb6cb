// The CPU as devices. Each is one thread, and all share the host's memory and one pool of helpers.
#ifndef LAYERTAP_KERNELS_CPU_CPU_BACKEND_H_
#define LAYERTAP_KERNELS_CPU_CPU_BACKEND_H_

#include <memory>
#include <optional>

#include "layertap/kernels/backend.h"

namespace layertap {

// Told on a device's thread how much processor time that thread spent in each launch. A kernel
// of one op is a chain of one link.
using KernelObserver = std::function<void(Chain, double seconds)>;

struct CpuOptions {
  KernelObserver observer;
  // For tests: whether bf16 is imitated where the instruction set is not AVX-512.
  bool imitate_bf16 = false;
  // If set, int8 runs on any processor and without VNNI: true in VNNI's loops with a stand-in for
  // its instruction, and false in the loops for processors that lack it.
  std::optional<bool> imitate_vnni;
};

// Its streams do their work before they return. In bf16 and int8 it rounds the operands of
// products, and keeps all values in f32. A precision that the processor lacks gives kUnimplemented.
std::shared_ptr<Backend> NewCpuBackend(CpuOptions options = {});

// The operations a second of this thread in a loop of multiply-adds, in f32 unless the precision is
// bf16 or int8 and the processor has it. It takes about 10 ms.
double MeasurePeakFlops(Precision precision);

// Runs one op on this thread, on plain arrays in host memory.
absl::Status ComputeOnHost(const KernelSpec& spec, std::span<const std::byte* const> operands,
                           std::byte* result);

}  // namespace layertap

#endif  // LAYERTAP_KERNELS_CPU_CPU_BACKEND_H_
