// A slow backend that behaves like a strict set of GPUs.
//
// Each device has its own memory, and work that touches any other address fails. New memory is full
// of NaN. A stream does nothing until something waits for it, and then only what that wait needs,
// so a missing wait gives wrong numbers every time.
#ifndef LAYERTAP_KERNELS_REFERENCE_REFERENCE_BACKEND_H_
#define LAYERTAP_KERNELS_REFERENCE_REFERENCE_BACKEND_H_

#include <functional>
#include <memory>

#include "layertap/kernels/backend.h"

namespace layertap {

struct ReferenceOptions {
  // Called on a device's thread before each kernel runs. It may block, and its error is the
  // kernel's.
  std::function<absl::Status(int ordinal)> before_kernel;
  // Called on any thread before each allocation on a device. Its error is the allocation's.
  std::function<absl::Status(int ordinal, int64_t bytes)> before_allocation;
};

// "reference" alone opens one device.
std::shared_ptr<Backend> NewReferenceBackend(ReferenceOptions options = {});

}  // namespace layertap

#endif  // LAYERTAP_KERNELS_REFERENCE_REFERENCE_BACKEND_H_
