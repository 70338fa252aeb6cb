// NCCL, for one thread that drives all ranks through non-blocking communicators.
#include <nccl.h>

#include <cstring>

#include "layertap/tests/cuda/sim/machine.h"

using layertap::sim::CurrentGpu;
using layertap::sim::Lock;
using layertap::sim::Point;
using layertap::sim::TheMachine;

struct ncclComm {
  int gpu;
  int rank;
  int ranks;
  // It is in progress for this many more polls. Only then is `pending` done.
  int64_t polls = 0;
  std::shared_ptr<std::function<void()>> pending;
  ncclResult_t error = ncclSuccess;
  std::shared_ptr<bool> stalled;
  cudaStream_t stream = nullptr;
};

namespace {

struct Part {
  ncclComm_t comm;
  // Null for joining.
  const void* send = nullptr;
  void* receive = nullptr;
  size_t bytes = 0;
  int root = 0;
};

struct Group {
  bool open = false;
  std::vector<Part> parts;
};

Group& TheGroup() {
  thread_local Group group;
  return group;
}

ncclResult_t RefuseCollective(const std::string& what) {
  return TheMachine().Violation("NCCL: " + what, ncclInvalidUsage);
}

// No rank gets its copy before all have arrived, and none goes on before all have their copy.
void EnqueueBroadcast(const std::vector<Part>& parts) {
  auto& machine = TheMachine();
  const auto ends = [&] {
    std::vector<Point> points;
    points.reserve(parts.size());
    for (const Part& part : parts) points.push_back(part.comm->stream->end());
    return points;
  };
  const auto stalled = std::make_shared<bool>(machine.setup.faults.stall_broadcast);
  const std::vector<Point> arrivals = ends();
  for (const Part& part : parts) {
    const Part& root = parts[part.root];
    part.comm->stalled = stalled;
    const auto copy = [part, send = root.send, from = root.comm->gpu, to = part.comm->gpu] {
      const std::byte* source = TheMachine().Resolve(send, part.bytes, from);
      std::byte* target = TheMachine().Resolve(part.receive, part.bytes, to);
      if (source != nullptr && target != nullptr) std::memmove(target, source, part.bytes);
    };
    machine.Enqueue(part.comm->stream, {copy, arrivals, stalled});
  }
  const std::vector<Point> copies = ends();
  for (const Part& part : parts) machine.Enqueue(part.comm->stream, {.after = copies});
  ++machine.counts.broadcasts;
  machine.Advance();
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): NVIDIA's names are not ours.

const char* ncclGetErrorString(ncclResult_t) { return "simulated error"; }

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  return Lock()->setup.faults.no_network ? ncclSystemError : ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  const Lock machine;
  return std::exchange(TheGroup().open, true) ? RefuseCollective("a group was left open")
                                              : ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  const Lock machine;
  const std::vector<Part> parts = std::exchange(TheGroup(), {}).parts;
  if (parts.empty()) return ncclSuccess;
  const bool joins = parts[0].send == nullptr;
  const layertap::sim::Faults& faults = machine->setup.faults;
  const auto pending = std::make_shared<std::function<void()>>();
  std::set<int> gpus;
  for (int rank = 0; rank < std::ssize(parts); ++rank) {
    ncclComm& comm = *parts[rank].comm;
    if (comm.rank != rank || comm.ranks != std::ssize(parts))
      return RefuseCollective("a rank is missing");
    if (!gpus.insert(comm.gpu).second) return RefuseCollective("a GPU is listed twice");
    if (parts[rank].bytes != parts[0].bytes || parts[rank].root != parts[0].root)
      return RefuseCollective("ranks disagree");
    comm.polls = joins && faults.stall_connection ? INT64_MAX : 1;
    comm.pending = pending;
  }
  if (!joins && faults.fail_broadcast) {
    parts.back().comm->error = ncclSystemError;
  } else if (!joins) {
    *pending = [parts] { EnqueueBroadcast(parts); };
  }
  return ncclInProgress;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId, int rank,
                                    ncclConfig_t* config) {
  const Lock machine;
  if (!TheGroup().open) return RefuseCollective("one thread joins several ranks outside a group");
  if (config->magic != 0xcafebeef || config->blocking != 0)
    return RefuseCollective("a bad configuration");
  *comm = new ncclComm{CurrentGpu(), rank, ranks};
  TheGroup().parts.push_back({*comm});
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  const Lock machine;
  *state = comm->polls > 0 ? ncclInProgress : comm->error;
  if (comm->polls > 0) {
    --comm->polls;
  } else if (*comm->pending) {
    std::exchange(*comm->pending, nullptr)();
  }
  return ncclSuccess;
}

ncclResult_t ncclBroadcast(const void* send, void* receive, size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream) {
  const Lock machine;
  if (!TheGroup().open) return RefuseCollective("one thread drives several ranks outside a group");
  if (comm->polls > 0 || comm->error != ncclSuccess)
    return RefuseCollective("a communicator is not ready");
  if (type != ncclUint8 || root >= comm->ranks || stream->gpu != comm->gpu)
    return RefuseCollective("a bad broadcast");
  if (machine->Admit(stream) != cudaSuccess) return ncclUnhandledCudaError;
  if (machine->Resolve(receive, count, comm->gpu) == nullptr) return ncclInvalidArgument;
  comm->stream = stream;
  TheGroup().parts.push_back({comm, send, receive, count, root});
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  const Lock machine;
  if (comm->pending != nullptr) *comm->pending = nullptr;
  if (comm->stalled != nullptr) {
    *comm->stalled = false;
    for (layertap::sim::Work& work : comm->stream->queue) work.run = nullptr;
  }
  delete comm;
  return ncclSuccess;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
