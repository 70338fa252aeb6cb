#include <cstdlib>

#include "layertap/kernels/cuda/library.h"
#include "layertap/tests/cuda/sim/sim.h"

layertap::Backend* LayertapCudaV1(const char* interface_id) {
  namespace sim = layertap::sim;
  if (layertap::CudaInterfaceId() != interface_id) return nullptr;
  sim::Configure({.cards = std::vector<sim::Card>(2),
                  .schedule = std::getenv("SIMULATE_LAZY") != nullptr ? sim::Schedule::kLazy
                                                                      : sim::Schedule::kRandom,
                  .faults = {.wrong_gpu = std::getenv("SIMULATE_WRONG_GPU") != nullptr ? 0 : -1}});
  return layertap::cuda::NewCudaBackend(sim::BackendOptions()).release();
}
