// Loads the libraries that cuDNN would otherwise look for in the middle of a call.
#ifndef LAYERTAP_KERNELS_CUDA_CUDNN_LIBRARIES_H_
#define LAYERTAP_KERNELS_CUDA_CUDNN_LIBRARIES_H_

#include "absl/status/status.h"

namespace layertap::cuda {

// libcudnn.so.9 only passes calls on, and ends the process if a part is missing. So no function of
// cuDNN may be called unless this has succeeded. The parts are never unloaded.
absl::Status LoadCudnnParts();

// NVRTC opens its library of built-in functions by a bare name, and has no search path. Where pip
// has installed it, nothing would compile unless that library is open already. If NVRTC is missing,
// cuDNN says so when it builds a plan.
void LoadCompiler();

}  // namespace layertap::cuda

#endif  // LAYERTAP_KERNELS_CUDA_CUDNN_LIBRARIES_H_
