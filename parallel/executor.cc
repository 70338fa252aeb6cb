#include "layertap/parallel/executor.h"

#include <algorithm>
#include <mutex>

#include "layertap/core/cpu_count.h"
#include "layertap/core/device_name.h"
#include "layertap/core/errors.h"
#include "layertap/core/memory.h"
#include "layertap/core/text.h"
#include "layertap/parallel/devices.h"
#include "layertap/parallel/worker.h"
#include "layertap/runtime/passes.h"

namespace layertap {
namespace {

constexpr int64_t kMaxBatchSize = 1 << 16;

absl::Status CheckRange(std::string_view what, int64_t value, int64_t least, int64_t most) {
  if (value >= least && value <= most) return absl::OkStatus();
  return InvalidArgument(what, " must be from ", least, " to ", most, ", not ", value);
}

absl::Status CheckOptions(const ExecutorOptions& options) {
  LAYERTAP_RETURN_IF_ERROR(CheckRange("the number of threads", options.threads, 0, kMaxDevices));
  LAYERTAP_RETURN_IF_ERROR(CheckRange("the batch size", options.batch_size, 0, kMaxBatchSize));
  return CheckRange("max_pending", options.max_pending, 1, 1 << 16);
}

bool HasBatch(const std::vector<Port>& ports) {
  return std::ranges::any_of(ports,
                             [](const Port& port) { return BatchAxis(port.type.dims) >= 0; });
}

// Why the rows of a batch cannot go to separate devices, or "".
std::string SplitObstacle(const Model& model) {
  const Graph& graph = model.graph();
  if (const NodeId mixer = FindRowMixer(graph); mixer != kNoNode) {
    return absl::StrCat("node ", Quote(graph.nodes[mixer].name), " mixes rows");
  }
  for (const Port& port : model.outputs()) {
    if (BatchAxis(port.type.dims) > 0) {
      return absl::StrCat("output ", Quote(port.name),
                          " does not have the batch as its first axis");
    }
  }
  return "";
}

absl::StatusOr<BatchMemory> FindBatchMemory(const OpenDevices& devices, const std::string& kinds,
                                            const std::string& output_device) {
  if (output_device.empty()) return BatchMemory{kinds};
  for (const auto& [backend, device] : devices.entries) {
    if (device->info().name == output_device && device->info().discrete &&
        backend->name() == kinds) {
      return BatchMemory{kinds, device.get()};
    }
  }
  return InvalidArgument("outputs cannot be gathered on ", Quote(output_device),
                         ": it must be one of the devices in use, and all of them must be GPUs");
}

}  // namespace

class Executor::State {
 public:
  ~State() {
    if (queue_ != nullptr) queue_->Close();
  }

  absl::Status Start(const Model& model, const ExecutorOptions& options) {
    LAYERTAP_ASSIGN_OR_RETURN(OpenDevices devices, Open(options));
    Model checked = model;
    LAYERTAP_ASSIGN_OR_RETURN(ValueChecks checks, ValueChecks::AddTo(checked));
    checks_ = std::make_shared<const ValueChecks>(std::move(checks));
    LAYERTAP_ASSIGN_OR_RETURN(workload_.lowered, Lower(checked.graph(), options.optimize));
    obstacle_ = SplitObstacle(model);
    workload_.splits_rows = obstacle_.empty();
    workload_.batch_size = HasBatch(model.inputs()) ? options.batch_size : 1;
    threads_ = options.threads > 0 ? options.threads : UsableCores();
    precision = devices.precision;
    backend = std::move(devices.kinds);
    notes = std::move(devices.notes);
    if (!obstacle_.empty()) {
      notes.push_back(absl::StrCat("each batch runs whole on one device, since ", obstacle_));
    }
    queue_ = std::make_shared<WorkQueue>(devices.entries.size(), options.max_pending);
    LAYERTAP_ASSIGN_OR_RETURN(memory_, FindBatchMemory(devices, backend, options.output_device));
    // A worker that was dropped here would wait for a queue that is still open.
    workers_.reserve(devices.entries.size());
    for (auto& [owner, device] : devices.entries) {
      workers_.push_back(
          std::make_unique<Worker>(owner, std::move(device), workers_.size(), workload_, *queue_));
    }
    absl::Status prepared;
    for (const auto& worker : workers_) prepared.Update(worker->WaitUntilPrepared());
    LAYERTAP_RETURN_IF_ERROR(prepared);
    uploads_.resize(workers_.size());
    return Bind(model);
  }

  // After Start ran out of memory: a batch size that needs less of it, or 0.
  int64_t SmallerBatchSize() const {
    int64_t largest = 0;
    for (const auto& worker : workers_) {
      if (!worker->request().device->info().discrete) continue;
      largest = std::max(largest, worker->stats().batch_size);
    }
    return workload_.splits_rows ? largest / 2 : 0;
  }

  absl::StatusOr<std::shared_ptr<Batch>> Submit(const TensorMap& inputs) const {
    LAYERTAP_ASSIGN_OR_RETURN(std::shared_ptr<Batch> batch,
                              Batch::Create(snapshot(), checks_, inputs, memory_));
    LAYERTAP_RETURN_IF_ERROR(CheckIndices(workload_.lowered, inputs));
    const int64_t limit = workload_.batch_size;
    if (!obstacle_.empty() && batch->rows() == 0) {
      return InvalidArgument("the batch is empty, but ", obstacle_);
    }
    if (!obstacle_.empty() && limit > 0 && batch->rows() > limit) {
      return InvalidArgument("cannot split ", batch->rows(), " rows into batches of ", limit,
                             ", since ", obstacle_);
    }
    LAYERTAP_RETURN_IF_ERROR(queue_->Push(batch));
    return batch;
  }

  absl::Status Update(const TensorMap& constants) {
    const std::scoped_lock one_at_a_time(update_mutex_);
    LAYERTAP_ASSIGN_OR_RETURN(const Model model, snapshot()->model.WithConstants(constants));
    return Bind(model);
  }

  std::shared_ptr<const Snapshot> snapshot() const {
    const std::scoped_lock lock(mutex_);
    return snapshot_;
  }

  std::vector<DeviceStats> Stats() const {
    const std::scoped_lock lock(mutex_);
    std::vector<DeviceStats> all;
    for (size_t i = 0; i < workers_.size(); ++i) {
      DeviceStats& stats = all.emplace_back(workers_[i]->stats());
      stats.constant_bytes = snapshot_->devices[i].bytes;
      stats.constant_uploads = uploads_[i];
    }
    return all;
  }

  // Set by Start, and constant afterwards.
  std::vector<std::string> notes;
  std::string backend;
  Precision precision = Precision::kF32;

 private:
  // Makes `model` current, once all of its constants are on all devices.
  absl::Status Bind(const Model& model) {
    std::vector<ReplicaRequest> requests;
    requests.reserve(workers_.size());
    for (const auto& worker : workers_) requests.push_back(worker->request());
    LAYERTAP_ASSIGN_OR_RETURN(auto next, Replicate(model, workload_.lowered, requests, threads_));
    const std::scoped_lock lock(mutex_);
    for (size_t i = 0; i < workers_.size(); ++i) uploads_[i] += next->devices[i].uploads;
    snapshot_.swap(next);
    return absl::OkStatus();
  }

  Workload workload_;
  std::shared_ptr<const ValueChecks> checks_;
  BatchMemory memory_;
  std::string obstacle_;
  int threads_ = 1;
  std::shared_ptr<WorkQueue> queue_;
  // After what they use, so that they end first.
  std::vector<std::unique_ptr<Worker>> workers_;

  std::mutex update_mutex_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Snapshot> snapshot_;
  std::vector<int64_t> uploads_;
};

Executor::Executor(std::unique_ptr<State> state) : state_(std::move(state)) {}
Executor::Executor(Executor&&) noexcept = default;
Executor& Executor::operator=(Executor&&) noexcept = default;
Executor::~Executor() = default;

absl::StatusOr<Executor> Executor::Create(const Model& model, const ExecutorOptions& options) try {
  LAYERTAP_RETURN_IF_ERROR(CheckOptions(options));
  const auto has_batch = [](const Node& node) { return BatchAxis(node.type.dims) >= 0; };
  if (!HasBatch(model.inputs()) && std::ranges::any_of(model.graph().nodes, has_batch)) {
    return InvalidArgument("the model uses the batch size, but no input has a batch axis");
  }
  ExecutorOptions attempt = options;
  std::string lowered;
  while (true) {
    auto state = std::make_unique<State>();
    absl::Status status = state->Start(model, attempt);
    if (status.ok()) {
      if (!lowered.empty()) state->notes.push_back(lowered);
      return Executor(std::move(state));
    }
    attempt.batch_size = absl::IsResourceExhausted(status) ? state->SmallerBatchSize() : 0;
    if (attempt.batch_size == 0) return status;
    lowered =
        absl::StrCat("lowered the batch size to ", attempt.batch_size, " (", status.message(), ")");
  }
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::StatusOr<TensorMap> Executor::Run(const TensorMap& inputs) const {
  LAYERTAP_ASSIGN_OR_RETURN(const PendingRun run, Submit(inputs));
  return run.Wait();
}

absl::StatusOr<PendingRun> Executor::Submit(const TensorMap& inputs) const try {
  LAYERTAP_ASSIGN_OR_RETURN(std::shared_ptr<Batch> batch, state_->Submit(inputs));
  return PendingRun(std::move(batch));
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::Status Executor::Update(const TensorMap& constants) try {
  return state_->Update(constants);
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}
Model Executor::model() const { return state_->snapshot()->model; }
std::vector<DeviceStats> Executor::stats() const { return state_->Stats(); }
const std::vector<std::string>& Executor::notes() const { return state_->notes; }
const std::string& Executor::backend() const { return state_->backend; }
Precision Executor::precision() const { return state_->precision; }

int CountGpus() {
  const absl::StatusOr<OpenDevices> gpus = Open({.devices = "cuda"});
  return gpus.ok() ? static_cast<int>(gpus->entries.size()) : 0;
}

PendingRun& PendingRun::operator=(PendingRun&& other) noexcept {
  const PendingRun replaced(std::exchange(batch_, std::move(other.batch_)));
  return *this;
}

PendingRun::~PendingRun() {
  if (batch_ == nullptr || batch_->ended()) return;
  Cancel();
  Wait().IgnoreError();
}

absl::StatusOr<TensorMap> PendingRun::Wait() const { return batch_->Wait(); }
bool PendingRun::done() const { return batch_->ended(); }
void PendingRun::Cancel() const { batch_->Cancel(); }

}  // namespace layertap
