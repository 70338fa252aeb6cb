#include "layertap/kernels/cuda/broadcast.h"

#include <algorithm>

#include "layertap/core/errors.h"

namespace layertap::cuda {
namespace {

constexpr size_t kStagingBytes = 4 << 20;

}  // namespace

Broadcaster::~Broadcaster() {
  if (streams_.empty()) return;
  OnGpu(streams_.begin()->first, [&] {
    cliques_.clear();
    streams_.clear();
    return absl::OkStatus();
  }).IgnoreError();
}

const absl::StatusOr<Nccl>& Broadcaster::nccl() {
  if (!nccl_) nccl_ = options_.load_nccl();
  return *nccl_;
}

std::string Broadcaster::DescribeNccl() {
  const std::scoped_lock lock(mutex_);
  if (!nccl().ok()) {
    return absl::StrCat("no NCCL, so constants are spread by plain copies (",
                        nccl().status().message(), ")");
  }
  int version = 0;
  nccl()->get_version(&version);
  return absl::StrCat("NCCL ", version / 10000, ".", version / 100 % 100, ".", version % 100);
}

absl::StatusOr<GpuStream*> Broadcaster::Use(int gpu) {
  LAYERTAP_RETURN_IF_ERROR(Check(cudaSetDevice(gpu), "use the GPU"));
  std::unique_ptr<GpuStream>& stream = streams_[gpu];
  if (stream == nullptr) {
    LAYERTAP_ASSIGN_OR_RETURN(stream, GpuStream::Create(gpu));
  }
  return stream.get();
}

absl::Status Broadcaster::Upload(std::span<const std::byte> host, int gpu, std::byte* to) {
  LAYERTAP_ASSIGN_OR_RETURN(GpuStream* stream, Use(gpu));
  if (staging_ == nullptr) {
    LAYERTAP_ASSIGN_OR_RETURN(staging_, AllocatePinned(gpu, kStagingBytes));
  }
  for (size_t done = 0; done < host.size(); done += kStagingBytes) {
    const size_t bytes = std::min(kStagingBytes, host.size() - done);
    std::ranges::copy(host.subspan(done, bytes), staging_.get());
    LAYERTAP_RETURN_IF_ERROR(stream->Upload(staging_.get(), to + done, bytes));
    LAYERTAP_RETURN_IF_ERROR(stream->Synchronize());
  }
  return absl::OkStatus();
}

absl::Status Broadcaster::CopyPlainly(const std::vector<int>& gpus, std::span<const Buffer> copies,
                                      int64_t bytes) {
  const auto copy = [&](size_t i) -> absl::Status {
    LAYERTAP_ASSIGN_OR_RETURN(GpuStream* stream, Use(gpus[i]));
    LAYERTAP_RETURN_IF_ERROR(stream->Copy(copies[0].get(), copies[i].get(), bytes));
    return stream->Synchronize();
  };
  for (size_t i = 1; i < gpus.size(); ++i) {
    LAYERTAP_RETURN_IF_ERROR(WithContext(copy(i), "cuda:", gpus[i]));
  }
  return absl::OkStatus();
}

absl::Status Broadcaster::Broadcast(const std::vector<int>& gpus, std::span<const Buffer> copies,
                                    int64_t bytes) {
  std::vector<GpuStream*> streams;
  for (const int gpu : gpus) {
    LAYERTAP_ASSIGN_OR_RETURN(streams.emplace_back(), Use(gpu));
  }
  std::unique_ptr<Clique>& clique = cliques_[gpus];
  if (clique == nullptr) {
    LAYERTAP_ASSIGN_OR_RETURN(clique, Clique::Create(*nccl(), gpus, options_.collective_timeout));
  }
  return clique->Broadcast(copies, bytes, streams);
}

absl::Status Broadcaster::PassOn(const std::vector<int>& gpus, std::span<const Buffer> copies,
                                 int64_t bytes) {
  if (nccl().ok()) {
    absl::Status status = Broadcast(gpus, copies, bytes);
    if (status.ok()) return status;
    cliques_.clear();
    cudaGetLastError();
    // This finds a lost GPU, which NCCL reports as a failure of its own.
    for (const int gpu : gpus) {
      LAYERTAP_ASSIGN_OR_RETURN(GpuStream* stream, Use(gpu));
      LAYERTAP_RETURN_IF_ERROR(WithContext(stream->Synchronize(), "cuda:", gpu));
    }
    // Trying again for every constant could stall each time.
    nccl_ = absl::StatusOr<Nccl>(status);
  }
  failure_ = nccl().status().message();
  return CopyPlainly(gpus, copies, bytes);
}

std::string Broadcaster::TakeFailure() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(failure_, "");
}

absl::StatusOr<std::vector<Buffer>> Broadcaster::Spread(std::span<const std::byte> host,
                                                        const std::vector<int>& gpus) {
  const std::scoped_lock lock(mutex_);
  const int64_t bytes = std::ssize(host);
  std::vector<Buffer> copies;
  const auto allocate = [&](int gpu) -> absl::Status {
    LAYERTAP_RETURN_IF_ERROR(Use(gpu).status());
    LAYERTAP_ASSIGN_OR_RETURN(copies.emplace_back(),
                              AllocateOnGpu(gpu, bytes, options_.spare_bytes));
    return absl::OkStatus();
  };
  LAYERTAP_RETURN_IF_ERROR(OnGpu(gpus[0], [&] {
    for (const int gpu : gpus) LAYERTAP_RETURN_IF_ERROR(WithContext(allocate(gpu), "cuda:", gpu));
    LAYERTAP_RETURN_IF_ERROR(WithContext(Upload(host, gpus[0], copies[0].get()), "cuda:", gpus[0]));
    return gpus.size() > 1 ? PassOn(gpus, copies, bytes) : absl::OkStatus();
  }));
  return copies;
}

}  // namespace layertap::cuda
