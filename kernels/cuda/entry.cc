#include "layertap/kernels/cuda/cuda_backend.h"
#include "layertap/kernels/cuda/library.h"

layertap::Backend* LayertapCudaV1(const char* interface_id) {
  if (layertap::CudaInterfaceId() != interface_id) return nullptr;
  return layertap::cuda::NewCudaBackend().release();
}
