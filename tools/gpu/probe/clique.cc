#include <algorithm>
#include <numeric>

#include "layertap/core/errors.h"
#include "layertap/stream/stopwatch.h"
#include "layertap/tools/gpu/probe/machine.h"
#include "layertap/tools/gpu/probe/probes.h"
#include "layertap/tools/gpu/probe/record.h"

namespace layertap::probe {
namespace {

constexpr int64_t kBytes = 1 << 20;

std::byte Pattern(int64_t position) { return static_cast<std::byte>(position % 251); }

absl::Status Broadcast(const cuda::Nccl& nccl, int ranks) {
  std::vector<int> gpus(ranks);
  std::iota(gpus.begin(), gpus.end(), 0);
  LAYERTAP_ASSIGN_OR_RETURN(const Buffer host, cuda::AllocatePinned(0, kBytes));
  std::vector<Buffer> copies;
  std::vector<std::unique_ptr<cuda::GpuStream>> owners;
  std::vector<cuda::GpuStream*> streams;
  for (const int gpu : gpus) {
    LAYERTAP_RETURN_IF_ERROR(cuda::Check(cudaSetDevice(gpu), "use the GPU"));
    LAYERTAP_ASSIGN_OR_RETURN(copies.emplace_back(), cuda::AllocateOnGpu(gpu, kBytes));
    LAYERTAP_ASSIGN_OR_RETURN(owners.emplace_back(), cuda::GpuStream::Create(gpu));
    streams.push_back(owners.back().get());
    for (int64_t i = 0; i < kBytes; ++i) host.get()[i] = gpu == 0 ? Pattern(i) : std::byte{0};
    LAYERTAP_RETURN_IF_ERROR(streams[gpu]->Upload(host.get(), copies[gpu].get(), kBytes));
    LAYERTAP_RETURN_IF_ERROR(streams[gpu]->Synchronize());
  }

  const Stopwatch stopwatch;
  LAYERTAP_ASSIGN_OR_RETURN(auto clique,
                            cuda::Clique::Create(nccl, gpus, std::chrono::seconds(25)));
  const double connected = stopwatch.seconds();
  LAYERTAP_RETURN_IF_ERROR(clique->Broadcast(copies, kBytes, streams));
  const double sent = stopwatch.seconds();
  clique.reset();
  Record("clique", {{"ranks", ranks},
                    {"connect_seconds", connected},
                    {"broadcast_seconds", sent - connected},
                    {"end_seconds", stopwatch.seconds() - sent}});

  for (const int gpu : gpus) {
    LAYERTAP_RETURN_IF_ERROR(cuda::Check(cudaSetDevice(gpu), "use the GPU"));
    std::fill_n(host.get(), kBytes, std::byte{0});
    LAYERTAP_RETURN_IF_ERROR(streams[gpu]->Download(copies[gpu].get(), host.get(), kBytes));
    LAYERTAP_RETURN_IF_ERROR(streams[gpu]->Synchronize());
    for (int64_t i = 0; i < kBytes; ++i) {
      if (host.get()[i] != Pattern(i)) return DataLoss("byte ", i, " is wrong on cuda:", gpu);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Clique(const Arguments& /*arguments*/) {
  LAYERTAP_ASSIGN_OR_RETURN(const cuda::Nccl nccl, MachineOptions().load_nccl());
  int count = 0;
  LAYERTAP_RETURN_IF_ERROR(cuda::Check(cudaGetDeviceCount(&count), "count the GPUs"));
  LAYERTAP_RETURN_IF_ERROR(Broadcast(nccl, 1));
  return count > 1 ? Broadcast(nccl, count) : absl::OkStatus();
}

}  // namespace layertap::probe
