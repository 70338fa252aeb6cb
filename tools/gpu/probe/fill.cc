#include <iostream>
#include <limits>

#include "layertap/core/errors.h"
#include "layertap/kernels/cuda/gpu.h"
#include "layertap/tools/gpu/probe/machine.h"
#include "layertap/tools/gpu/probe/probes.h"
#include "layertap/tools/gpu/probe/record.h"

namespace layertap::probe {

absl::Status Fill(const Arguments& arguments) {
  LAYERTAP_RETURN_IF_ERROR(cuda::Check(cudaSetDevice(0), "use the GPU"));
  std::vector<Buffer> held;
  size_t free = 0;
  size_t total = 0;
  // In pieces that shrink, since not all free memory can be had at once.
  for (int64_t piece = 8 * LargeCopyBytes(); piece >= 2 << 20;) {
    LAYERTAP_RETURN_IF_ERROR(cuda::Check(cudaMemGetInfo(&free, &total), "read the free memory"));
    absl::StatusOr<Buffer> more = absl::ResourceExhaustedError("");
    if (static_cast<int64_t>(free) - piece >= arguments.bytes) more = cuda::AllocateOnGpu(0, piece);
    if (more.ok()) {
      held.push_back(*std::move(more));
    } else if (absl::IsResourceExhausted(more.status())) {
      piece /= 2;
    } else {
      return more.status();
    }
  }
  Record("filled", {{"free", static_cast<int64_t>(free)}, {"total", static_cast<int64_t>(total)}});
  std::cin.ignore(std::numeric_limits<std::streamsize>::max());
  return absl::OkStatus();
}

}  // namespace layertap::probe
