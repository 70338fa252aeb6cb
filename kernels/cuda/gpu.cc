#include "layertap/kernels/cuda/gpu.h"

#include <algorithm>
#include <thread>

#include "layertap/core/errors.h"
#include "layertap/core/memory.h"
#include "layertap/core/text.h"

namespace layertap::cuda {
namespace {

// After these, driver_types.h says to restart the process.
constexpr cudaError_t kSticky[] = {
    cudaErrorECCUncorrectable,    cudaErrorNvlinkUncorrectable, cudaErrorContained,
    cudaErrorIllegalAddress,      cudaErrorLaunchTimeout,       cudaErrorAssert,
    cudaErrorHardwareStackError,  cudaErrorIllegalInstruction,  cudaErrorMisalignedAddress,
    cudaErrorInvalidAddressSpace, cudaErrorInvalidPc,           cudaErrorLaunchFailure,
    cudaErrorTensorMemoryLeak,    cudaErrorMpsClientTerminated, cudaErrorExternalDevice,
};

struct GpuEvent final : Event {
  absl::Status Synchronize() override {
    return Check(cudaEventSynchronize(event.get()), "finish a batch");
  }

  Owned<cudaEvent_t, cudaEventDestroy> event;
};

Buffer Own(int gpu, void* memory, cudaError_t (*release)(void*)) {
  return {static_cast<std::byte*>(memory), [gpu, release](std::byte* address) {
            OnGpu(gpu, [&] { return Check(release(address), "free memory"); }).IgnoreError();
          }};
}

}  // namespace

absl::Status Check(cudaError_t error, std::string_view action) {
  if (error == cudaSuccess) return absl::OkStatus();
  cudaGetLastError();
  const std::string message = absl::StrCat("cannot ", action, ": ", cudaGetErrorString(error),
                                           " (CUDA error ", static_cast<int>(error), ")");
  if (error == cudaErrorMemoryAllocation) return absl::ResourceExhaustedError(message);
  if (std::ranges::find(kSticky, error) == std::end(kSticky)) return absl::InternalError(message);
  return absl::AbortedError(message + "; the GPU is lost until the process restarts");
}

absl::Status OnGpu(int gpu, const std::function<absl::Status()>& work) try {
  absl::Status status;
  const auto on_gpu = [&] {
    LAYERTAP_RETURN_IF_ERROR(Check(cudaSetDevice(gpu), "use the GPU"));
    return work();
  };
  LAYERTAP_ASSIGN_OR_RETURN(std::thread thread,
                            StartThread([&] { status = CatchOutOfMemory(on_gpu); }));
  thread.join();
  return status;
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::StatusOr<Buffer> AllocateOnGpu(int gpu, int64_t bytes, int64_t spare) {
  const std::string action = "allocate " + FormatBytes(bytes);
  if (spare > 0) {
    size_t free = 0;
    size_t total = 0;
    LAYERTAP_RETURN_IF_ERROR(Check(cudaMemGetInfo(&free, &total), action));
    if (static_cast<size_t>(bytes + spare) > free) {
      return absl::ResourceExhaustedError(
          absl::StrCat("cannot ", action, ": out of memory, with ", FormatBytes(free), " free"));
    }
  }
  void* memory = nullptr;
  LAYERTAP_RETURN_IF_ERROR(Check(cudaMalloc(&memory, std::max<int64_t>(bytes, 1)), action));
  return Own(gpu, memory, cudaFree);
}

absl::StatusOr<Buffer> AllocatePinned(int gpu, int64_t bytes) {
  void* memory = nullptr;
  LAYERTAP_RETURN_IF_ERROR(
      Check(cudaHostAlloc(&memory, std::max<int64_t>(bytes, 1), cudaHostAllocPortable),
            "pin " + FormatBytes(bytes) + " of host memory"));
  return Own(gpu, memory, cudaFreeHost);
}

absl::StatusOr<std::unique_ptr<Event>> NewGpuEvent() {
  cudaEvent_t event = nullptr;
  // A worker that waits sleeps, and leaves its core to the image decoders.
  LAYERTAP_RETURN_IF_ERROR(
      Check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming | cudaEventBlockingSync),
            "create an event"));
  auto owned = std::make_unique<GpuEvent>();
  owned->event.reset(event);
  return owned;
}

absl::StatusOr<std::unique_ptr<GpuStream>> GpuStream::Create(int gpu, std::shared_ptr<void> owner) {
  cudaStream_t stream = nullptr;
  LAYERTAP_RETURN_IF_ERROR(
      Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream"));
  auto owned = std::make_unique<GpuStream>();
  owned->gpu_ = gpu;
  owned->stream_.reset(stream, cudaStreamDestroy);
  owned->owner_ = std::move(owner);
  return owned;
}

absl::Status GpuStream::Upload(const std::byte* host, std::byte* device, int64_t bytes) {
  return Check(cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice, get()), "upload");
}

absl::Status GpuStream::Download(const std::byte* device, std::byte* host, int64_t bytes) {
  return Check(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, get()), "download");
}

absl::StatusOr<int> GpuStream::Reach(const std::byte* address) {
  cudaPointerAttributes where{};
  LAYERTAP_RETURN_IF_ERROR(Check(cudaPointerGetAttributes(&where, address), "locate a tensor"));
  if (where.type != cudaMemoryTypeDevice) {
    return InvalidArgument("a tensor is said to be on a GPU, but its address is not");
  }
  if (where.device != gpu_ && reached_.insert(where.device).second) {
    // This fails if the path is open already or does not exist. Copies work either way.
    Check(cudaDeviceEnablePeerAccess(where.device, 0), "").IgnoreError();
  }
  return where.device;
}

absl::Status GpuStream::Copy(const std::byte* from, std::byte* to, int64_t bytes) {
  LAYERTAP_ASSIGN_OR_RETURN(const int source, Reach(from));
  LAYERTAP_ASSIGN_OR_RETURN(const int target, Reach(to));
  return Check(source == target ? cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, get())
                                : cudaMemcpyPeerAsync(to, target, from, source, bytes, get()),
               "copy a tensor");
}

absl::Status GpuStream::Record(Event& event) {
  return Check(cudaEventRecord(static_cast<GpuEvent&>(event).event.get(), get()),
               "record an event");
}

absl::Status GpuStream::Wait(Event& event) {
  return Check(cudaStreamWaitEvent(get(), static_cast<GpuEvent&>(event).event.get(), 0),
               "wait for an event");
}

absl::Status GpuStream::Synchronize() {
  return Check(cudaStreamSynchronize(get()), "finish the queued work");
}

}  // namespace layertap::cuda
