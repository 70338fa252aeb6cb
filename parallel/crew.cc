#include "layertap/parallel/crew.h"

#include "layertap/core/errors.h"

namespace layertap {

absl::Status Crew::KeepThoseThatPass(const std::function<absl::Status(const Worker&)>& test) {
  for (size_t i = 0; i < workers_.size();) {
    const absl::Status status = test(*workers_[i]);
    if (status.ok()) {
      ++i;
      continue;
    }
    if (!may_leave_out_ || !absl::IsResourceExhausted(status) || workers_.size() == 1) {
      return status;
    }
    shared_.notes.Add({absl::StrCat("leaving out ", status.message())});
    workers_.erase(workers_.begin() + i);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Snapshot>> Crew::Replicate(const Model& model) {
  std::vector<ReplicaRequest> requests;
  requests.reserve(workers_.size());
  for (const auto& worker : workers_) requests.push_back(worker->request());
  LAYERTAP_ASSIGN_OR_RETURN(std::shared_ptr<const Snapshot> snapshot,
                            layertap::Replicate(model, shared_.workload.usual->lowered, requests,
                                                shared_.workload.threads));
  for (size_t i = 0; i < workers_.size(); ++i) {
    shared_.notes.Add(requests[i].backend->TakeNotes());
    workers_[i]->CountUploads(snapshot->devices[i].uploads);
  }
  return snapshot;
}

absl::StatusOr<std::shared_ptr<const Snapshot>> Crew::Start(OpenDevices devices,
                                                            const Model& model) {
  may_leave_out_ = devices.every_gpu;
  for (auto& [backend, device] : devices.entries) {
    workers_.push_back(std::make_unique<Worker>(backend, std::move(device), shared_));
    workers_.back()->Compile();
  }
  LAYERTAP_RETURN_IF_ERROR(KeepThoseThatPass(&Worker::Wait));

  absl::StatusOr<std::shared_ptr<const Snapshot>> snapshot = Replicate(model);
  if (may_leave_out_ && absl::IsResourceExhausted(snapshot.status())) {
    const TensorMap sources = model.constants();
    const ConstantFolder folder(shared_.workload.usual->lowered, sources);
    LAYERTAP_RETURN_IF_ERROR(KeepThoseThatPass([&](const Worker& worker) {
      int64_t bytes = 0;
      for (const ConstantUse& use : worker.request().constants->uses()) {
        bytes += RoundUp(folder.Bytes(use), kDeviceAlignment);
      }
      return WithContext(worker.device().Allocate(bytes).status(), worker.device().info().name);
    }));
    snapshot = Replicate(model);
  }
  LAYERTAP_RETURN_IF_ERROR(snapshot.status());

  const size_t count = workers_.size();
  for (size_t i = 0; i < count; ++i) workers_[i]->Allocate(*snapshot, i);
  LAYERTAP_RETURN_IF_ERROR(KeepThoseThatPass(&Worker::Wait));
  // The replicas are there already, and only their order changes.
  return workers_.size() == count ? snapshot : Replicate(model);
}

}  // namespace layertap
