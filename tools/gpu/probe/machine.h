// What differs between the probes for a real card and those for the simulation.
#ifndef LAYERTAP_TOOLS_GPU_PROBE_MACHINE_H_
#define LAYERTAP_TOOLS_GPU_PROBE_MACHINE_H_

#include "layertap/kernels/cuda/cuda_backend.h"

namespace layertap::probe {

// Those that the backend's library would take.
cuda::CudaOptions MachineOptions();
// The size of a copy that shows a steady rate.
int64_t LargeCopyBytes();
// Fails if a probe has broken one of the simulation's rules.
absl::Status CheckMachine();

}  // namespace layertap::probe

#endif  // LAYERTAP_TOOLS_GPU_PROBE_MACHINE_H_
