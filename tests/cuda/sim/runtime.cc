// The CUDA runtime.
#include <cstring>

#include "layertap/tests/cuda/sim/machine.h"

using layertap::sim::CurrentGpu;
using layertap::sim::kPinned;
using layertap::sim::Lock;
using layertap::sim::Point;
using layertap::sim::TheMachine;

struct CUevent_st {
  int gpu;
  bool timed;
  Point point;
  float milliseconds = 0;
};

namespace {

cudaError_t& LastError() {
  thread_local cudaError_t error = cudaSuccess;
  return error;
}

cudaError_t Sticky(int gpu) {
  return TheMachine().lost.contains(gpu) ? cudaErrorIllegalAddress : cudaSuccess;
}

int64_t FreeBytes() {
  int64_t free = TheMachine().setup.cards[CurrentGpu()].memory;
  for (const auto& [address, allocation] : TheMachine().memory) {
    if (allocation.gpu == CurrentGpu()) free -= std::ssize(allocation.bytes);
  }
  return std::max<int64_t>(free, 0);
}

// New memory is NaN in every floating-point type.
cudaError_t Allocate(void** address, size_t bytes, int gpu) {
  const Lock machine;
  if (const cudaError_t error = Sticky(CurrentGpu())) return error;
  if (LastError() != cudaSuccess) return machine->Violation("an earlier error was not cleared");
  if (++machine->counts.allocations == machine->setup.faults.failed_allocation ||
      (gpu != kPinned && static_cast<int64_t>(bytes) > FreeBytes())) {
    return LastError() = cudaErrorMemoryAllocation;
  }
  std::vector<std::byte> poison(bytes);
  std::memset(poison.data(), 0xff, bytes);
  std::byte* start = gpu == kPinned ? poison.data() : machine->next_address;
  machine->next_address += (bytes / 256 + 2) * 256;
  machine->memory[start] = {gpu, std::move(poison)};
  *address = start;
  return cudaSuccess;
}

// Work that is still queued finds the memory gone, and fails.
cudaError_t Free(void* address, bool pinned) {
  const Lock machine;
  const auto found = machine->memory.find(static_cast<std::byte*>(address));
  if (found == machine->memory.end() || (found->second.gpu == kPinned) != pinned) {
    return machine->Violation("memory is freed that was not allocated that way");
  }
  machine->memory.erase(found);
  return cudaSuccess;
}

// The memory is checked now, and checked again and read when the copy runs.
cudaError_t Copy(void* to, int to_gpu, const void* from, int from_gpu, size_t bytes,
                 cudaStream_t stream) {
  const auto resolve = [=] {
    return std::pair(TheMachine().Resolve(to, bytes, to_gpu),
                     TheMachine().Resolve(from, bytes, from_gpu));
  };
  if (const auto [target, source] = resolve(); target == nullptr || source == nullptr) {
    return cudaErrorInvalidValue;
  }
  TheMachine().Enqueue(stream, {[=] {
                         const auto [target, source] = resolve();
                         if (target != nullptr && source != nullptr)
                           std::memcpy(target, source, bytes);
                       }});
  TheMachine().Advance();
  return cudaSuccess;
}

cudaError_t WaitFor(Point point) {
  if (!TheMachine().RunUntil(point)) return TheMachine().Violation("a wait would never end");
  return Sticky(point.stream->gpu);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): NVIDIA's names are not ours.

cudaError_t cudaGetLastError() { return std::exchange(LastError(), cudaSuccess); }

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory"
         : error == cudaErrorDevicesUnavailable
             ? "CUDA-capable device(s) is/are busy or unavailable"
         : error == cudaErrorIllegalAddress ? "an illegal memory access was encountered"
                                            : "simulated error";
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }

cudaError_t cudaGetDeviceCount(int* count) {
  const Lock machine;
  if (machine->setup.faults.start != cudaSuccess) return LastError() = machine->setup.faults.start;
  *count = static_cast<int>(machine->setup.cards.size());
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int gpu) {
  const Lock machine;
  const layertap::sim::Card& card = machine->setup.cards.at(gpu);
  *properties = {.name = "Simulated GPU"};
  properties->major = card.capability / 10;
  properties->minor = card.capability % 10;
  properties->totalGlobalMem = card.memory;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int gpu) {
  const Lock machine;
  if (gpu < 0 || gpu >= std::ssize(machine->setup.cards)) return machine->Violation("no such GPU");
  if (const cudaError_t error = machine->setup.cards[gpu].entry) return LastError() = error;
  if (!machine->setup.faults.drop_set_device) CurrentGpu() = gpu;
  return cudaSuccess;
}

// No GPU has a direct path to another.
cudaError_t cudaDeviceEnablePeerAccess(int, unsigned) {
  return LastError() = cudaErrorInvalidDevice;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const Lock machine;
  *free = FreeBytes();
  *total = machine->setup.cards[CurrentGpu()].memory;
  return Sticky(CurrentGpu());
}

cudaError_t cudaMalloc(void** address, size_t bytes) {
  return Allocate(address, bytes, CurrentGpu());
}
cudaError_t cudaFree(void* address) { return Free(address, false); }
cudaError_t cudaFreeHost(void* address) { return Free(address, true); }

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned flags) {
  if (flags != cudaHostAllocPortable) return Lock()->Violation("pinned memory is not portable");
  return Allocate(address, bytes, kPinned);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  const Lock machine;
  const auto found = machine->Find(address, 1);
  *attributes = {cudaMemoryTypeUnregistered};
  if (found == machine->memory.end()) return cudaSuccess;
  attributes->device = found->second.gpu;
  attributes->type = found->second.gpu == kPinned ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const Lock machine;
  if (const cudaError_t error = machine->Admit(stream)) return error;
  const bool up = kind == cudaMemcpyHostToDevice;
  const bool down = kind == cudaMemcpyDeviceToHost;
  if (up) machine->counts.uploaded_bytes += bytes;
  if (down) machine->counts.downloaded_bytes += bytes;
  return Copy(to, down ? kPinned : stream->gpu, from, up ? kPinned : stream->gpu, bytes, stream);
}

cudaError_t cudaMemcpyPeerAsync(void* to, int to_gpu, const void* from, int from_gpu, size_t bytes,
                                cudaStream_t stream) {
  const Lock machine;
  if (const cudaError_t error = machine->Admit(stream)) return error;
  if (LastError() != cudaSuccess) return machine->Violation("an earlier error was not cleared");
  ++machine->counts.peer_copies;
  return Copy(to, to_gpu, from, from_gpu, bytes, stream);
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  const Lock machine;
  if (const cudaError_t error = machine->Admit(stream)) return error;
  machine->Enqueue(stream, {[=] {
                     std::byte* target = TheMachine().Resolve(to, bytes, stream->gpu);
                     if (target != nullptr) std::memset(target, value, bytes);
                   }});
  machine->Advance();
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  const Lock machine;
  if (flags != cudaStreamNonBlocking)
    return machine->Violation("a stream joins the default stream");
  if (const cudaError_t error = Sticky(CurrentGpu())) return error;
  *stream = &machine->streams.emplace_back(CUstream_st{CurrentGpu()});
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const Lock machine;
  stream->destroyed = true;
  return WaitFor(stream->end());
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const Lock machine;
  return WaitFor(stream->end());
}

cudaError_t cudaDeviceSynchronize() {
  const Lock machine;
  for (CUstream_st& stream : machine->streams) {
    if (stream.gpu != CurrentGpu()) continue;
    if (const cudaError_t error = WaitFor(stream.end())) return error;
  }
  return Sticky(CurrentGpu());
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  const Lock machine;
  if (const cudaError_t error = machine->Admit(stream)) return error;
  if (stream->queue.empty()) return cudaSuccess;
  const bool done = ++stream->queries % 3 == 0 && machine->RunUntil(stream->end());
  return done ? Sticky(stream->gpu) : cudaErrorNotReady;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  *event = new CUevent_st{CurrentGpu(), (flags & cudaEventDisableTiming) == 0};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const Lock machine;
  if (const cudaError_t error = machine->Admit(stream)) return error;
  if (event->gpu != stream->gpu) return machine->Violation("an event is another device's");
  event->point = stream->end();
  event->milliseconds = stream->milliseconds;
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const Lock machine;
  for (cudaEvent_t event : {start, end}) {
    const auto [stream, position] = event->point;
    if (!event->timed || stream == nullptr || stream->done < position) {
      return machine->Violation("an event has no time");
    }
  }
  ++machine->counts.timings;
  *milliseconds = end->milliseconds - start->milliseconds;
  return cudaSuccess;
}

// The real runtime takes an event that was never recorded as done, which hides the mistake.
cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const Lock machine;
  if (event->point.stream == nullptr) return machine->Violation("an event was never recorded");
  return WaitFor(event->point);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  const Lock machine;
  if (const cudaError_t error = machine->Admit(stream)) return error;
  if (event->point.stream == nullptr) return machine->Violation("an event was never recorded");
  if (!machine->setup.faults.drop_stream_waits) machine->Enqueue(stream, {.after = {event->point}});
  return cudaSuccess;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
