#include "layertap/kernels/cuda/nccl.h"

#include <dlfcn.h>

#include <cstdlib>
#include <thread>

#include "absl/strings/str_join.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap::cuda {

absl::StatusOr<Nccl> Nccl::Load() {
  const char* chosen = std::getenv("LAYERTAP_NCCL_LIBRARY");
  const std::string path = chosen != nullptr && *chosen != '\0' ? chosen : "libnccl.so.2";
  if (path == "off") return NotFound("LAYERTAP_NCCL_LIBRARY is off");
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  const auto find = [&]<typename Function>(const char* name, Function& function) {
    return (function = reinterpret_cast<Function>(dlsym(library, name))) != nullptr;
  };
  Nccl nccl{};
  if (library != nullptr && find("ncclGetVersion", nccl.get_version) &&
      find("ncclGetErrorString", nccl.get_error_string) &&
      find("ncclGetUniqueId", nccl.get_unique_id) &&
      find("ncclCommInitRankConfig", nccl.init_rank) &&
      find("ncclCommGetAsyncError", nccl.get_async_error) && find("ncclCommAbort", nccl.abort) &&
      find("ncclGroupStart", nccl.group_start) && find("ncclGroupEnd", nccl.group_end) &&
      find("ncclBroadcast", nccl.broadcast)) {
    return nccl;
  }
  return NotFound(Printable(dlerror()));
}

absl::StatusOr<std::unique_ptr<Clique>> Clique::Create(const Nccl& nccl, std::vector<int> gpus,
                                                       std::chrono::milliseconds timeout) {
  std::unique_ptr<Clique> clique(new Clique(nccl, std::move(gpus), timeout));
  constexpr std::string_view kAction = "connect the GPUs";
  ncclUniqueId id;
  LAYERTAP_RETURN_IF_ERROR(clique->Check(nccl.get_unique_id(&id), kAction));
  const auto join = [&](int rank) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    return nccl.init_rank(&clique->ranks_[rank], static_cast<int>(clique->ranks_.size()), id, rank,
                          &config);
  };
  LAYERTAP_RETURN_IF_ERROR(clique->RunGroup(kAction, join, {}));
  return clique;
}

Clique::~Clique() {
  // In a group, since ending one rank may wait for the others.
  nccl_.group_start();
  for (ncclComm_t rank : ranks_) {
    if (rank != nullptr) nccl_.abort(rank);
  }
  nccl_.group_end();
}

absl::Status Clique::Broadcast(std::span<const Buffer> buffers, int64_t bytes,
                               std::span<GpuStream* const> streams) {
  const auto take_part = [&](int rank) {
    return nccl_.broadcast(buffers[rank].get(), buffers[rank].get(), bytes, ncclUint8, /*root=*/0,
                           ranks_[rank], streams[rank]->get());
  };
  return RunGroup("broadcast a constant", take_part, streams);
}

absl::Status Clique::Check(ncclResult_t result, std::string_view action) const {
  if (result == ncclSuccess || result == ncclInProgress) return absl::OkStatus();
  return Internal("NCCL cannot ", action, " (cuda:", absl::StrJoin(gpus_, ", cuda:"),
                  "): ", nccl_.get_error_string(result));
}

absl::Status Clique::RunGroup(std::string_view action, const std::function<ncclResult_t(int)>& call,
                              std::span<GpuStream* const> streams) {
  LAYERTAP_RETURN_IF_ERROR(Check(nccl_.group_start(), action));
  absl::Status status;
  for (int rank = 0; rank < std::ssize(gpus_) && status.ok(); ++rank) {
    status = WithContext(cuda::Check(cudaSetDevice(gpus_[rank]), action), "cuda:", gpus_[rank]);
    if (status.ok()) status = Check(call(rank), action);
  }
  status.Update(Check(nccl_.group_end(), action));
  LAYERTAP_RETURN_IF_ERROR(status);
  const auto deadline = std::chrono::steady_clock::now() + timeout_;
  while (true) {
    // Read first, so that a process which was suspended looks once more before it gives up.
    const bool late = std::chrono::steady_clock::now() > deadline;
    LAYERTAP_ASSIGN_OR_RETURN(const bool done, IsDone(action, streams));
    if (done) return absl::OkStatus();
    if (late) break;
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
  return absl::DeadlineExceededError(
      absl::StrCat("NCCL did not ", action, " (cuda:", absl::StrJoin(gpus_, ", cuda:"), ") within ",
                   std::chrono::duration<double>(timeout_).count(), " s"));
}

absl::StatusOr<bool> Clique::IsDone(std::string_view action, std::span<GpuStream* const> streams) {
  bool done = true;
  for (ncclComm_t rank : ranks_) {
    ncclResult_t state = ncclSuccess;
    LAYERTAP_RETURN_IF_ERROR(Check(nccl_.get_async_error(rank, &state), action));
    LAYERTAP_RETURN_IF_ERROR(Check(state, action));
    done &= state == ncclSuccess;
  }
  // While NCCL is in progress, a stream may be idle only because its work is not queued yet.
  if (!done) return false;
  for (size_t rank = 0; rank < streams.size(); ++rank) {
    cudaError_t state = cudaSetDevice(gpus_[rank]);
    if (state == cudaSuccess) state = cudaStreamQuery(streams[rank]->get());
    done &= state == cudaSuccess;
    if (state == cudaErrorNotReady) continue;
    LAYERTAP_RETURN_IF_ERROR(WithContext(cuda::Check(state, action), "cuda:", gpus_[rank]));
  }
  return done;
}

}  // namespace layertap::cuda
