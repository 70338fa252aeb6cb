// The state behind the four simulated libraries.
#ifndef LAYERTAP_TESTS_CUDA_SIM_MACHINE_H_
#define LAYERTAP_TESTS_CUDA_SIM_MACHINE_H_

#include <deque>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <random>
#include <set>
#include <thread>

#include "layertap/tests/cuda/sim/sim.h"

namespace layertap::sim {

// Reached when `stream` has done this many pieces of work.
struct Point {
  cudaStream_t stream = nullptr;
  int64_t position = 0;
};

struct Work {
  std::function<void()> run;
  std::vector<Point> after;
  // It cannot run while this is true.
  std::shared_ptr<bool> stalled;
};

}  // namespace layertap::sim

struct CUstream_st {
  layertap::sim::Point end() { return {this, done + std::ssize(queue)}; }

  int gpu = 0;
  bool destroyed = false;
  int64_t done = 0;
  int queries = 0;
  // The made-up time that the kernels queued so far take.
  float milliseconds = 0;
  std::list<layertap::sim::Work> queue;
};

namespace layertap::sim {

struct Allocation {
  // kPinned for host memory.
  int gpu;
  std::vector<std::byte> bytes;
};
inline constexpr int kPinned = -1;

// Everything in it is guarded by the lock that Lock holds, and work runs under that lock too.
//
// A device address points into pages that nobody may touch, so the host faults if it reads one.
// Only Resolve leads from there to the bytes, and it checks the owner and the range.
struct Machine {
  Machine();

  // Records a broken rule. Gives `result`, for the caller to return.
  template <typename Result = cudaError_t>
  Result Violation(const std::string& what, Result result = cudaErrorInvalidValue) {
    if (violations.size() < 16) violations.push_back(what);
    return result;
  }

  // The allocation that holds all of the range, or the end of `memory`.
  std::map<const std::byte*, Allocation>::iterator Find(const void* address, int64_t bytes);
  // Null, with a violation, unless the range lies in one live allocation of `gpu` and is aligned.
  std::byte* Resolve(const void* address, int64_t bytes, int gpu, int64_t alignment = 1);

  // Whether work may be queued on `stream` from this thread. Gives the GPU's sticky error, if any.
  cudaError_t Admit(cudaStream_t stream);
  void Enqueue(cudaStream_t stream, Work work);
  // As Enqueue, for work that may hit the injected sticky error.
  void EnqueueKernel(cudaStream_t stream, std::function<void()> run);
  // As EnqueueKernel, for cuBLASLt and cuDNN, whose kernels use tensor memory where a GPU has it.
  void EnqueueProduct(cudaStream_t stream, bool fastest, std::function<void()> run);
  // Runs what `point` needs, and nothing else. False if that is stalled.
  bool RunUntil(Point point);
  // Runs what the schedule allows after new work was queued.
  void Advance();

  std::mutex mutex;
  Setup setup;
  Counts counts;
  std::vector<std::string> violations;
  std::mt19937 random;
  std::set<int> lost;
  int64_t kernels_on_sticky_gpu = 0;
  std::byte* next_address;
  std::map<const std::byte*, Allocation> memory;
  std::deque<CUstream_st> streams;
  std::vector<cudaStream_t> busy;
  // For each GPU, the end of the latest EnqueueProduct.
  std::map<int, Point> latest_product;
};

Machine& TheMachine();

class Lock {
 public:
  Machine* operator->() const { return &TheMachine(); }

 private:
  std::scoped_lock<std::mutex> lock_{TheMachine().mutex};
};

// The calling thread's current device.
int& CurrentGpu();

// A library's handle belongs to the thread and the device that made it.
struct Home {
  bool IsHere() const { return thread == std::this_thread::get_id() && gpu == CurrentGpu(); }

  std::thread::id thread = std::this_thread::get_id();
  int gpu = CurrentGpu();
};

// An operand of a library, which sees the elements as floats.
struct Span {
  int64_t bytes() const { return count * (type == CUDA_R_32F ? 4 : 2); }
  bool Overlaps(const Span& other) const;
  // Empty if the range is not the GPU's.
  std::vector<float> Read(int gpu) const;
  // Rounds to the type.
  void Write(int gpu, const std::vector<float>& values) const;

  const void* address = nullptr;
  cudaDataType_t type = CUDA_R_32F;
  int64_t count = 0;
};

// Rounds to the 11 bits that tensor cores read of an f32.
void RoundToTf32(std::vector<float>& values);

// Fills a workspace with NaN, as a kernel that uses it might.
void Scribble(const void* workspace, int64_t bytes, int gpu);

}  // namespace layertap::sim

#endif  // LAYERTAP_TESTS_CUDA_SIM_MACHINE_H_
