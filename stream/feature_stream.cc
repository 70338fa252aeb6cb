#include "layertap/stream/feature_stream.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>

#include "layertap/core/cpu_count.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/graph/graph.h"
#include "layertap/stream/columns.h"
#include "layertap/stream/input_ring.h"
#include "layertap/stream/loader.h"
#include "layertap/stream/size_window.h"
#include "layertap/stream/stopwatch.h"

namespace layertap {
namespace {

WindowLimits LimitsFor(int64_t most_items) {
  WindowLimits limits;
  limits.items = std::min(limits.items / kBatchesInFlight, most_items) * kBatchesInFlight;
  return limits;
}

struct Flight {
  StreamedBatch batch;
  // Absent if the batch has no row, or the pass runs no model.
  std::optional<PendingRun> run;
};

}  // namespace

absl::Status CheckOneRowEach(const Model& model) {
  for (const bool inputs : {false, true}) {
    for (const Port& port : inputs ? model.inputs() : model.outputs()) {
      const Dims& dims = port.type.dims;
      if (!dims.empty() && dims[0] == kBatch && std::ranges::count(dims, true, &Dim::batched) == 1)
        continue;
      return InvalidArgument(inputs ? "the input " : "the tap ", Quote(port.name), " is ",
                             ToString(port.type), ", and each item needs one row: [batch, ...]");
    }
  }
  if (const NodeId mixer = FindRowMixer(model.graph()); mixer != kNoNode) {
    return InvalidArgument(
        "node ", Quote(model.graph().nodes[mixer].name),
        " mixes the rows of a batch, so an item's features would depend on its neighbours");
  }
  return absl::OkStatus();
}

absl::StatusOr<TensorMap> Await(const PendingRun& run, const std::stop_token& stop) {
  const std::stop_callback cancel(stop, [&] { run.Cancel(); });
  return run.Wait();
}

absl::StatusOr<FeatureStream> FeatureStream::Start(const Model& model, Recipes recipes,
                                                   ExecutorOptions options) {
  LAYERTAP_RETURN_IF_ERROR(CheckOneRowEach(model));
  Model adapted = model;
  for (const auto& recipe : recipes) {
    LAYERTAP_ASSIGN_OR_RETURN(adapted, recipe->Adapt(adapted));
  }
  // Each pass bounds its own batches.
  options.max_pending = 1 << 16;
  LAYERTAP_ASSIGN_OR_RETURN(Executor executor, Executor::Create(adapted, options));
  return FeatureStream(std::make_shared<const Executor>(std::move(executor)), std::move(recipes),
                       options.threads);
}

FeatureStream::FeatureStream(std::shared_ptr<const Executor> executor, Recipes recipes, int threads)
    : executor_(std::move(executor)),
      recipes_(std::move(recipes)),
      threads_(threads > 0 ? threads : UsableCores()) {
  for (const DeviceStats& device : executor_->stats()) batch_items_ += device.batch_size;
  ring_ = std::make_shared<InputRing>(
      [executor = executor_.get()](int64_t bytes) { return executor->AllocateInput(bytes); },
      BatchesAhead(batch_items_, threads_) + kBatchesInFlight);
  FindGrouping();
}

void FeatureStream::FindGrouping() {
  grouping_ = nullptr;
  if (!SizesVary(executor_->model(), recipes_)) return;
  grouping_ = std::make_shared<absl::StatusOr<Grouping>>(Grouping::Find(*executor_, recipes_));
}

absl::StatusOr<std::vector<Column>> FeatureStream::columns() const {
  if (grouping_ == nullptr) return ColumnsOf(executor_->model(), recipes_);
  LAYERTAP_RETURN_IF_ERROR(grouping_->status());
  return (*grouping_)->columns;
}

FeatureStream FeatureStream::WithRecipes(Recipes recipes) const {
  FeatureStream stream = *this;
  stream.recipes_ = std::move(recipes);
  stream.FindGrouping();
  return stream;
}

FeatureStream FeatureStream::WithBatchesOfAtMost(int64_t items) const {
  FeatureStream stream = *this;
  stream.batch_items_ = std::clamp<int64_t>(items, 1, batch_items_);
  stream.most_items_ = std::clamp<int64_t>(items, 1, most_items_);
  return stream;
}

int64_t FeatureStream::QueueBytes() const {
  const Model model = executor_->model();
  if (grouping_ != nullptr) {
    const WindowLimits limits = LimitsFor(most_items_);
    return std::min(limits.input_bytes, limits.items * RowBytes(model.inputs())) +
           std::min(limits.output_bytes, limits.items * RowBytes(model.outputs()));
  }
  return batch_items_ *
         ((BatchesAhead(batch_items_, threads_) + kBatchesInFlight) * RowBytes(model.inputs()) +
          (kBatchesInFlight + 1) * RowBytes(model.outputs()));
}

absl::StatusOr<StreamWaits> FeatureStream::Run(Reader& reader, const StreamPass& pass) const {
  if (grouping_ != nullptr) {
    LAYERTAP_RETURN_IF_ERROR(grouping_->status());
    return RunInWindow(*executor_, **grouping_, threads_, LimitsFor(most_items_), reader, pass);
  }
  Loader loader(reader, {executor_->model().inputs(), recipes_, batch_items_, threads_,
                         pass.only_prepare, ring_});
  std::deque<Flight> flying;
  StreamWaits waits;
  // The time during which the executor had room for a batch that was not ready.
  double starved = 0;
  for (int64_t done = 0;;) {
    if (pass.stop.stop_requested()) return absl::CancelledError("the call was stopped");
    const Stopwatch reporting;
    LAYERTAP_RETURN_IF_ERROR(pass.on_progress(done));
    waits.callbacks += reporting.seconds();
    if (loader.exhausted() && flying.empty()) break;

    // Submits a batch if one is ready and there is room, and else finishes the oldest.
    const Stopwatch waiting;
    const bool hungry = !loader.exhausted() && flying.size() < kBatchesInFlight;
    if (hungry && loader.AwaitNext(std::chrono::milliseconds(flying.empty() ? 100 : 0))) {
      starved += waiting.seconds();
      auto& [batch, run] = flying.emplace_back();
      LAYERTAP_ASSIGN_OR_RETURN(batch, loader.TakeNext());
      if (batch.inputs.empty()) continue;
      LAYERTAP_ASSIGN_OR_RETURN(run, executor_->Submit(batch.inputs));
      continue;
    }
    if (!flying.empty() && flying.front().run) {
      LAYERTAP_ASSIGN_OR_RETURN(flying.front().batch.features,
                                Await(*flying.front().run, pass.stop));
    }
    (hungry ? starved : waits.inference) += waiting.seconds();
    if (flying.empty()) continue;
    const Stopwatch using_it;
    LAYERTAP_RETURN_IF_ERROR(pass.on_batch(flying.front().batch));
    waits.callbacks += using_it.seconds();
    done += std::ssize(flying.front().batch.items);
    flying.pop_front();
  }
  loader.ShareOut(starved, waits);
  return waits;
}

}  // namespace layertap
