// Tensors on a GPU that Layertap shares with another library through DLPack.
//
// An input's producer is given Layertap's shared stream, and makes it wait for the work that writes
// the input. The call waits for that stream first, and holds the input until no GPU reads it.
//
// An output is finished before Python sees it, so any stream may read it. DLPack lets a consumer
// drop it while its own work on it is still queued, so the memory is freed only once that is done.
#ifndef LAYERTAP_PYTHON_GPU_TENSORS_H_
#define LAYERTAP_PYTHON_GPU_TENSORS_H_

#include <nanobind/nanobind.h>

#include "absl/status/status.h"
#include "layertap/core/tensor_map.h"

namespace layertap::python {

namespace nb = nanobind;

// Blocks until those of `inputs` that are on a GPU have been written. It does not need the GIL.
absl::Status AwaitProducers(const TensorMap& inputs);

// A _native.GpuTensor, and back.
nb::object ToGpuTensor(const Tensor& tensor);
Tensor FromGpuTensor(nb::handle tensor);

}  // namespace layertap::python

#endif  // LAYERTAP_PYTHON_GPU_TENSORS_H_
