#include "layertap/kernels/cuda/library.h"
#include "layertap/tests/cuda/rehearsal/cards.h"

layertap::Backend* LayertapCudaV1(const char* interface_id) {
  if (layertap::CudaInterfaceId() != interface_id) return nullptr;
  layertap::sim::ConfigureForRehearsal();
  return layertap::cuda::NewCudaBackend(layertap::sim::BackendOptions()).release();
}
