// Simulated GPUs, for tests only: the CUDA runtime, cuBLASLt, cuDNN and NCCL behind NVIDIA's own
// headers. Only what the backend calls is defined, so a new call fails to link. docs/gpu.md lists
// what is enforced, and what no simulation can show.
#ifndef LAYERTAP_TESTS_CUDA_SIM_SIM_H_
#define LAYERTAP_TESTS_CUDA_SIM_SIM_H_

#include <cstdint>
#include <string>
#include <vector>

#include "layertap/kernels/cuda/cuda_backend.h"

namespace layertap::sim {

// When queued work runs.
enum class Schedule {
  kLazy,    // Only when something waits for it.
  kEager,   // At once.
  kRandom,  // Streams run ahead of each other by chance.
};

struct Card {
  int capability = 90;
  int64_t memory = 1 << 30;
  // What making it the current device gives. A card that another process holds alone gives 46.
  cudaError_t entry = cudaSuccess;
};

struct Faults {
  // As if the backend's source lacked these calls.
  bool drop_stream_waits = false;
  bool drop_barriers = false;
  bool drop_set_device = false;

  // What counting the devices gives.
  cudaError_t start = cudaSuccess;
  // If not 0, the allocation with this number fails.
  int64_t failed_allocation = 0;
  // If not 0, the kernel with this number on `sticky_gpu` leaves that GPU with a sticky error.
  int64_t sticky_kernel = 0;
  int sticky_gpu = 0;
  // The heuristics offer nothing for a bias or a fused graph, or nothing at all.
  bool no_fused_kernels = false;
  bool no_kernels = false;
  // The first fit candidate refuses when it is run.
  bool late_refusal = false;
  // cuBLASLt has only algorithms that split k.
  bool only_splits = false;
  // NVRTC cannot compile.
  bool no_compiler = false;
  // cuDNN's fused ReLU gives 0 for NaN, whatever it was asked. NVIDIA promises nothing else.
  bool relu_loses_nan = false;
  // This GPU's products are 30% too large.
  int wrong_gpu = -1;
  bool no_network = false;
  bool stall_connection = false;
  bool stall_broadcast = false;
  bool fail_broadcast = false;
};

struct Setup {
  std::vector<Card> cards = std::vector<Card>(8);
  Schedule schedule = Schedule::kLazy;
  Faults faults;
};

// Since the last Configure or ClearCounts.
struct Counts {
  int64_t allocations = 0;
  int64_t uploaded_bytes = 0;
  int64_t downloaded_bytes = 0;
  int64_t broadcasts = 0;
  int64_t peer_copies = 0;
  int64_t own_kernels = 0;
  int64_t fused_convolutions = 0;
  int64_t fused_attentions = 0;
  int64_t fused_activations = 0;
  int64_t plans = 0;
  // Each library's last candidate is its fastest. These are its runs.
  int64_t fastest_runs = 0;
  int64_t timings = 0;
};

// Also clears sticky errors and the counts. Memory, streams and handles stay.
void Configure(const Setup& setup);
void SetSchedule(Schedule schedule);
Counts ReadCounts();
void ClearCounts();
// On all GPUs.
int64_t AllocatedBytes();
// The rules that were broken since the last call.
std::vector<std::string> TakeViolations();

// Options for a backend on the simulation: its libraries, small batches, and no files.
cuda::CudaOptions BackendOptions();

}  // namespace layertap::sim

#endif  // LAYERTAP_TESTS_CUDA_SIM_SIM_H_
