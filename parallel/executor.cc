#include "layertap/parallel/executor.h"

#include <algorithm>
#include <mutex>

#include "absl/strings/match.h"
#include "layertap/core/cpu_count.h"
#include "layertap/core/device_name.h"
#include "layertap/core/errors.h"
#include "layertap/core/memory.h"
#include "layertap/core/text.h"
#include "layertap/graph/sizes.h"
#include "layertap/parallel/crew.h"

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

absl::StatusOr<BatchMemory> FindBatchMemory(const Crew& crew, const std::string& kinds,
                                            const std::string& output_device) {
  if (output_device.empty()) return BatchMemory{kinds};
  for (const auto& worker : crew.workers()) {
    const DeviceInfo& info = worker->device().info();
    if (info.name == output_device && info.discrete && worker->request().backend->name() == kinds) {
      return BatchMemory{kinds, &worker->device()};
    }
  }
  return InvalidArgument("outputs cannot be gathered on ", Quote(output_device),
                         ": it must be one of the devices in use, and all of them must be GPUs");
}

std::string DescribeGpus(const Crew& crew) {
  std::string names;
  for (const auto& worker : crew.workers()) {
    const DeviceInfo& info = worker->device().info();
    absl::StrAppend(&names, names.empty() ? "" : ", ", info.name, " (", info.description, ")");
  }
  return absl::StrCat("using every usable GPU: ", names);
}

// The devices at work: all of an executor but its current constants.
class Team {
 public:
  ~Team() {
    if (queue_ != nullptr) queue_->Close();
  }

  absl::StatusOr<std::shared_ptr<const Snapshot>> Start(const Model& model,
                                                        const ExecutorOptions& options,
                                                        OpenDevices devices) {
    obstacle_ = SplitObstacle(model);
    workload_.splits_rows = obstacle_.empty();
    workload_.batch_size = HasBatch(model.inputs()) ? options.batch_size : 1;
    workload_.precision = devices.precision;
    workload_.check_gpus = options.check_gpus;
    workload_.threads = options.threads > 0 ? options.threads : UsableCores();
    using Overflow = ValueChecks::Overflow;
    const bool on_gpus = absl::StrContains(devices.kinds, "cuda");
    const bool rounds = on_gpus && devices.precision != Precision::kF32;
    const Overflow overflow = !rounds                 ? Overflow::kIgnored
                              : workload_.splits_rows ? Overflow::kByRow
                                                      : Overflow::kByBatch;
    variant_options_ = {overflow, on_gpus, options.optimize, workload_.batch_size};
    LAYERTAP_ASSIGN_OR_RETURN(
        workload_.usual,
        Variant::Make(model, UsualSize(model), variant_options_, *devices.entries[0].device));

    output_device_ = options.output_device;
    const std::string kinds = devices.kinds;
    const bool chose_gpus = devices.every_gpu && options.devices == "auto";
    shared_.notes.Add(devices.notes);
    LAYERTAP_ASSIGN_OR_RETURN(auto snapshot, crew_.Start(std::move(devices), model));
    LAYERTAP_ASSIGN_OR_RETURN(memory_, FindBatchMemory(crew_, kinds, options.output_device));
    if (chose_gpus) shared_.notes.Add({DescribeGpus(crew_)});
    if (!obstacle_.empty()) {
      shared_.notes.Add({absl::StrCat("each batch runs whole on one device, since ", obstacle_)});
    }
    const auto& workers = crew_.workers();
    queue_ = std::make_shared<WorkQueue>(workers.size(), options.max_pending);
    for (size_t i = 0; i < workers.size(); ++i) workers[i]->Serve(*queue_, i);
    return snapshot;
  }

  absl::StatusOr<std::shared_ptr<const Variant>> VariantFor(const Model& model,
                                                            const Shape& size) const {
    if (size == workload_.usual->size) return workload_.usual;
    return variants_.Get(model, size, variant_options_, crew_.workers()[0]->device());
  }

  absl::StatusOr<std::shared_ptr<Batch>> Submit(const std::shared_ptr<const Snapshot>& snapshot,
                                                const TensorMap& inputs,
                                                std::function<void()> on_end) const {
    LAYERTAP_ASSIGN_OR_RETURN(const std::shared_ptr<const Variant> variant,
                              VariantFor(snapshot->model, SizeOf(snapshot->model, inputs)));
    LAYERTAP_ASSIGN_OR_RETURN(std::shared_ptr<Batch> batch,
                              Batch::Create(snapshot, variant, inputs, memory_));
    const int64_t limit = workload_.batch_size;
    if (!obstacle_.empty() && batch->rows() == 0) {
      return InvalidArgument("the batch is empty, but ", obstacle_);
    }
    if (!obstacle_.empty() && limit > 0 && batch->rows() > limit) {
      return InvalidArgument("cannot split ", batch->rows(), " rows into batches of ", limit,
                             ", since ", obstacle_);
    }
    LAYERTAP_RETURN_IF_ERROR(queue_->Push(batch, std::move(on_end)));
    return batch;
  }

  absl::StatusOr<Buffer> AllocateInput(int64_t bytes) {
    if (bytes < 1) return InvalidArgument("cannot allocate ", bytes, " bytes");
    const ReplicaRequest first = crew_.workers()[0]->request();
    // One backend's staging memory is of no use to another.
    if (!first.device->info().discrete || first.backend->name() != backend()) {
      return AllocateHost(bytes);
    }
    absl::StatusOr<Buffer> pinned = workload_.pinned->Allocate(crew_.workers()[0]->device(), bytes);
    if (!absl::IsResourceExhausted(pinned.status())) return pinned;
    shared_.notes.Add({"inputs are copied once more, since no more memory can be pinned"});
    return AllocateHost(bytes);
  }

  Crew& crew() { return crew_; }
  const std::vector<std::string>& notes() const { return shared_.notes.all(); }
  const std::string& backend() const { return memory_.kind; }
  const std::string& output_device() const { return output_device_; }
  Precision precision() const { return workload_.precision; }
  double planning_seconds() const { return variants_.seconds(); }

 private:
  Shared shared_;
  Workload& workload_ = shared_.workload;
  Variant::Options variant_options_;
  mutable RecentVariants variants_;
  BatchMemory memory_;
  std::string output_device_;
  std::string obstacle_;
  std::shared_ptr<WorkQueue> queue_;
  // After what its workers use, so that they end first.
  Crew crew_{shared_};
};

}  // namespace

class Executor::State {
 public:
  State(std::shared_ptr<Team> team, std::shared_ptr<const Snapshot> snapshot)
      : team(std::move(team)), snapshot_(std::move(snapshot)) {}

  absl::Status Update(const TensorMap& constants) {
    const std::scoped_lock one_at_a_time(update_mutex_);
    LAYERTAP_ASSIGN_OR_RETURN(const Model model, snapshot()->model.WithConstants(constants));
    LAYERTAP_ASSIGN_OR_RETURN(std::shared_ptr<const Snapshot> next, team->crew().Replicate(model));
    const std::scoped_lock lock(mutex_);
    snapshot_.swap(next);
    return absl::OkStatus();
  }

  std::shared_ptr<const Snapshot> snapshot() const {
    const std::scoped_lock lock(mutex_);
    return snapshot_;
  }

  const std::shared_ptr<Team> team;

 private:
  std::mutex update_mutex_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Snapshot> snapshot_;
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
  LAYERTAP_ASSIGN_OR_RETURN(OpenDevices devices, Open(options));
  const bool may_use_cpu = devices.every_gpu && options.devices == "auto";
  auto team = std::make_shared<Team>();
  auto snapshot = team->Start(model, options, std::move(devices));
  if (may_use_cpu && absl::IsResourceExhausted(snapshot.status())) {
    team = std::make_shared<Team>();
    LAYERTAP_ASSIGN_OR_RETURN(devices, OpenCpuInstead(options, snapshot.status()));
    snapshot = team->Start(model, options, std::move(devices));
  }
  LAYERTAP_RETURN_IF_ERROR(snapshot.status());
  return Executor(std::make_unique<State>(std::move(team), *std::move(snapshot)));
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::StatusOr<Executor> Executor::Share() const try {
  return Executor(std::make_unique<State>(state_->team, state_->snapshot()));
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::StatusOr<TensorMap> Executor::Run(const TensorMap& inputs) const {
  LAYERTAP_ASSIGN_OR_RETURN(const PendingRun run, Submit(inputs));
  return run.Wait();
}

absl::StatusOr<PendingRun> Executor::Submit(const TensorMap& inputs,
                                            std::function<void()> on_end) const try {
  LAYERTAP_ASSIGN_OR_RETURN(std::shared_ptr<Batch> batch,
                            state_->team->Submit(state_->snapshot(), inputs, std::move(on_end)));
  return PendingRun(std::move(batch));
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::StatusOr<SizePlan> Executor::PlanFor(const Shape& size) const try {
  LAYERTAP_ASSIGN_OR_RETURN(const std::shared_ptr<const Variant> variant,
                            state_->team->VariantFor(model(), size));
  return SizePlan{variant->outputs, variant->row_counts};
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::StatusOr<std::shared_ptr<std::byte>> Executor::AllocateInput(int64_t bytes) const try {
  return state_->team->AllocateInput(bytes);
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::Status Executor::Update(const TensorMap& constants) try {
  return state_->Update(constants);
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}
Model Executor::model() const { return state_->snapshot()->model; }

std::vector<DeviceStats> Executor::stats() const {
  const std::shared_ptr<const Snapshot> snapshot = state_->snapshot();
  std::vector<DeviceStats> all;
  for (const auto& worker : state_->team->crew().workers()) {
    const int64_t bytes = snapshot->devices[all.size()].bytes;
    all.emplace_back(worker->stats()).constant_bytes = bytes;
  }
  all[0].planning_seconds += state_->team->planning_seconds();
  return all;
}

const std::vector<std::string>& Executor::notes() const { return state_->team->notes(); }
const std::string& Executor::backend() const { return state_->team->backend(); }
const std::string& Executor::output_device() const { return state_->team->output_device(); }
Precision Executor::precision() const { return state_->team->precision(); }

int CountGpus() {
  const absl::StatusOr<std::shared_ptr<Backend>> cuda = FindBackend("cuda", {});
  if (!cuda.ok()) return 0;
  // Asking which are free would take memory on each.
  const auto gpus = (*cuda)->Open({.only_free = false});
  (*cuda)->TakeNotes();
  return gpus.ok() ? static_cast<int>(gpus->size()) : 0;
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
