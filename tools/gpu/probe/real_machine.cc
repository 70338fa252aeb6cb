#include "layertap/tools/gpu/probe/machine.h"

namespace layertap::probe {

cuda::CudaOptions MachineOptions() { return {}; }
int64_t LargeCopyBytes() { return 512 << 20; }
absl::Status CheckMachine() { return absl::OkStatus(); }

}  // namespace layertap::probe
