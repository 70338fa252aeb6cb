#include "layertap/tests/cuda/sim/machine.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

namespace layertap::sim {

// Addresses are never used twice, so a stale pointer is always caught.
// NOLINTNEXTLINE(bugprone-random-generator-seed): a schedule must be repeatable.
Machine::Machine()
    : next_address(
          static_cast<std::byte*>(mmap(nullptr, int64_t{1} << 36, PROT_NONE,
                                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {}

Machine& TheMachine() {
  static auto* const machine = new Machine;
  return *machine;
}

int& CurrentGpu() {
  thread_local int gpu = 0;
  return gpu;
}

std::map<const std::byte*, Allocation>::iterator Machine::Find(const void* address, int64_t bytes) {
  const auto* first = static_cast<const std::byte*>(address);
  auto found = memory.upper_bound(first);
  if (found == memory.begin()) return memory.end();
  --found;
  return first - found->first + bytes <= std::ssize(found->second.bytes) ? found : memory.end();
}

std::byte* Machine::Resolve(const void* address, int64_t bytes, int gpu, int64_t alignment) {
  const auto found = Find(address, bytes);
  if (found == memory.end()) {
    return Violation(gpu == kPinned ? "a copy uses host memory that is not pinned"
                                    : "work leaves its allocation, or uses freed memory",
                     nullptr);
  }
  if (found->second.gpu != gpu) return Violation("work uses another device's memory", nullptr);
  if (reinterpret_cast<uintptr_t>(address) % alignment != 0) {
    return Violation("an address is misaligned", nullptr);
  }
  return found->second.bytes.data() + (static_cast<const std::byte*>(address) - found->first);
}

cudaError_t Machine::Admit(cudaStream_t stream) {
  if (stream == nullptr) return Violation("the default stream is used");
  if (stream->destroyed) return Violation("a destroyed stream is used");
  if (stream->gpu != CurrentGpu()) return Violation("a stream is not the current device's");
  return lost.contains(stream->gpu) ? cudaErrorIllegalAddress : cudaSuccess;
}

void Machine::Enqueue(cudaStream_t stream, Work work) {
  if (std::ranges::count(busy, stream) == 0) busy.push_back(stream);
  stream->queue.push_back(std::move(work));
}

void Machine::EnqueueKernel(cudaStream_t stream, std::function<void()> run) {
  const Faults& faults = setup.faults;
  if (stream->gpu == faults.sticky_gpu && ++kernels_on_sticky_gpu == faults.sticky_kernel) {
    run = [this, gpu = stream->gpu] { lost.insert(gpu); };
  }
  stream->milliseconds += 1;
  Enqueue(stream, {std::move(run)});
  Advance();
}

void Machine::EnqueueProduct(cudaStream_t stream, bool fastest, std::function<void()> run) {
  Point& latest = latest_product[stream->gpu];
  const auto waits = [&](const Work& work) {
    return std::ranges::any_of(work.after, [&](const Point& point) {
      return point.stream == latest.stream && point.position >= latest.position;
    });
  };
  if (setup.cards[stream->gpu].capability / 20 == 5 && latest.stream != nullptr &&
      latest.stream != stream && latest.stream->done < latest.position &&
      std::ranges::none_of(stream->queue, waits)) {
    Violation("two kernels that use tensor memory may run side by side");
  }
  counts.fastest_runs += fastest ? 1 : 0;
  stream->milliseconds += fastest ? 0 : 1;
  EnqueueKernel(stream, std::move(run));
  latest = stream->end();
}

bool Machine::RunUntil(Point point) {
  for (cudaStream_t stream = point.stream; stream->done < point.position; ++stream->done) {
    const Work& work = stream->queue.front();
    if (work.stalled != nullptr && *work.stalled) return false;
    for (const Point& before : work.after) {
      if (!RunUntil(before)) return false;
    }
    if (work.run && !lost.contains(stream->gpu)) work.run();
    stream->queue.pop_front();
  }
  return true;
}

void Machine::Advance() {
  std::erase_if(busy, [](cudaStream_t stream) { return stream->queue.empty(); });
  if (setup.schedule == Schedule::kEager) {
    for (cudaStream_t stream : busy) RunUntil(stream->end());
  } else if (setup.schedule == Schedule::kRandom && !busy.empty() && random() % 4 == 0) {
    cudaStream_t stream = busy[random() % busy.size()];
    RunUntil({stream, stream->done + 1 + static_cast<int64_t>(random() % stream->queue.size())});
  }
}

bool Span::Overlaps(const Span& other) const {
  const auto* own = static_cast<const std::byte*>(address);
  const auto* theirs = static_cast<const std::byte*>(other.address);
  return theirs != nullptr && own < theirs + other.bytes() && theirs < own + bytes();
}

std::vector<float> Span::Read(int gpu) const {
  const void* host = TheMachine().Resolve(address, bytes(), gpu);
  std::vector<float> values(host == nullptr ? 0 : count);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = type == CUDA_R_32F   ? static_cast<const float*>(host)[i]
                : type == CUDA_R_16F ? __half2float(static_cast<const __half*>(host)[i])
                                     : __bfloat162float(static_cast<const __nv_bfloat16*>(host)[i]);
  }
  return values;
}

void Span::Write(int gpu, const std::vector<float>& values) const {
  void* host = TheMachine().Resolve(address, bytes(), gpu);
  for (size_t i = 0; host != nullptr && i < values.size(); ++i) {
    if (type == CUDA_R_32F) {
      static_cast<float*>(host)[i] = values[i];
    } else if (type == CUDA_R_16F) {
      static_cast<__half*>(host)[i] = __float2half_rn(values[i]);
    } else {
      static_cast<__nv_bfloat16*>(host)[i] = __float2bfloat16_rn(values[i]);
    }
  }
}

void RoundToTf32(std::vector<float>& values) {
  for (float& value : values) {
    if (std::isfinite(value)) {
      value = std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000U) & ~0x1fffU);
    }
  }
}

void Scribble(const void* workspace, int64_t bytes, int gpu) {
  if (std::byte* host = TheMachine().Resolve(workspace, bytes, gpu)) std::memset(host, 0xff, bytes);
}

void Configure(const Setup& setup) {
  const Lock machine;
  machine->setup = setup;
  machine->counts = {};
  machine->lost.clear();
  machine->kernels_on_sticky_gpu = 0;
}

void SetSchedule(Schedule schedule) { Lock()->setup.schedule = schedule; }
Counts ReadCounts() { return Lock()->counts; }
void ClearCounts() { Lock()->counts = {}; }
std::vector<std::string> TakeViolations() { return std::exchange(Lock()->violations, {}); }

int64_t AllocatedBytes() {
  const Lock machine;
  int64_t bytes = 0;
  for (const auto& [address, allocation] : machine->memory) {
    if (allocation.gpu != kPinned) bytes += std::ssize(allocation.bytes);
  }
  return bytes;
}

cuda::CudaOptions BackendOptions() {
  const cuda::Nccl nccl = {ncclGetVersion,         ncclGetErrorString,    ncclGetUniqueId,
                           ncclCommInitRankConfig, ncclCommGetAsyncError, ncclCommAbort,
                           ncclGroupStart,         ncclGroupEnd,          ncclBroadcast};
  return {.load_nccl = [nccl] { return nccl; },
          .load_cudnn = [] { return absl::OkStatus(); },
          .spare_bytes = 1 << 10,
          .max_batch_size = 4,
          .min_free_bytes = 4 << 10,
          .cache_folder = "off"};
}

}  // namespace layertap::sim
