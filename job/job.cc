#include "layertap/job/job.h"

#include <algorithm>
#include <optional>
#include <thread>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/data/paths.h"
#include "layertap/job/engine.h"
#include "layertap/job/folder.h"
#include "layertap/job/locks.h"
#include "layertap/job/merge.h"
#include "layertap/job/opening.h"
#include "layertap/job/pipeline.h"
#include "layertap/job/records.h"
#include "layertap/job/space.h"
#include "layertap/job/stopwatch.h"

namespace layertap {
namespace {

int64_t Saturate(double bytes) { return static_cast<int64_t>(std::min(bytes, 9e18)); }

// The state, the journals and items.jsonl, roughly.
double BookkeepingBytes(const Plan& plan) {
  constexpr int kBytesForEachItem = 200;
  double bytes = 0;
  for (int64_t i = 0; i < plan.items.size(); ++i) {
    const Item item = plan.items[i];
    bytes += kBytesForEachItem + plan.items.sources()[item.source].shown_root.size() +
             2 * (item.key.size() + item.txt.value_or("").size());
  }
  return bytes;
}

absl::StatusOr<DiskSpace> MeasureSpace(const ResultFolder& folder, const Opening& opening) {
  const Plan& plan = opening.plan;
  const JobCounts counts = Count(plan);
  const auto row_bytes = static_cast<double>(plan.settings.layout.row_bytes());
  const double features = (counts.rows + counts.pending) * row_bytes;
  const double bookkeeping = BookkeepingBytes(plan);
  const bool parquet = plan.settings.layout.format == FeatureFormat::kParquet;
  double needed = counts.pending * row_bytes + 2 * bookkeeping;
  if (parquet || !FeaturesAreCurrent(plan)) needed += features;
  if (parquet) needed += plan.finished_rows * row_bytes;
  DiskSpace disk = {Saturate(features + bookkeeping), plan.complete ? 0 : Saturate(needed)};
  LAYERTAP_ASSIGN_OR_RETURN(disk.free, folder.FreeBytes());
  if (opening.files_to_remove) disk.free += folder.BytesIn(*opening.files_to_remove);
  return disk;
}

class Job {
 public:
  Job(Engine engine, const JobOptions& options)
      : engine_(std::move(engine)),
        options_(options),
        observer_(options.observer),
        folder_(options.output) {
    report_ = {.layout = engine_.settings.layout,
               .preprocessing = DescribePreprocessing(engine_.settings),
               .weight_bytes = engine_.weight_bytes,
               .working_bytes = engine_.working_bytes};
  }

  absl::StatusOr<JobReport> DryRun() {
    LAYERTAP_RETURN_IF_ERROR(Open({folder_.ReadState()}).status());
    return report_;
  }

  absl::StatusOr<JobReport> Run() {
    // A mistake in the inputs should leave no folder behind. Of several shards, only one lists.
    if (options_.shard.count == 1 && !Exists(folder_.lock_path())) {
      LAYERTAP_ASSIGN_OR_RETURN(early_listing_, ListInputs(engine_, options_));
    }
    LAYERTAP_RETURN_IF_ERROR(LockShard());
    LAYERTAP_ASSIGN_OR_RETURN(Opening opening, Begin());
    if (opening.plan.complete) return report_;
    absl::Status status = Compute(opening.plan, opening.todo);
    if (status.ok()) status = End(opening.plan);
    if (status.ok()) return report_;
    if (!absl::IsResourceExhausted(status)) return status;
    return absl::ResourceExhaustedError(
        absl::StrCat(status.message(), "; once there is room, the same command resumes the job"));
  }

 private:
  absl::Status LockShard() {
    LAYERTAP_RETURN_IF_ERROR(folder_.Create());
    LAYERTAP_ASSIGN_OR_RETURN(locks_, FolderLocks::Open(folder_.lock_path()));
    LAYERTAP_ASSIGN_OR_RETURN(const bool locked, locks_->TryLockShard(options_.shard));
    if (locked) return absl::OkStatus();
    const Shard& shard = options_.shard;
    return FailedPrecondition(
        "another job is writing ",
        shard.count > 1 ? absl::StrCat("shard ", shard.index, "/", shard.count, " of ") : "",
        Quote(folder_.path()), ": wait for it, or stop it");
  }

  absl::Status LockFolder() const {
    for (int tries = 0;; ++tries) {
      LAYERTAP_ASSIGN_OR_RETURN(const bool locked, locks_->TryLockFolder());
      if (locked) return absl::OkStatus();
      LAYERTAP_RETURN_IF_ERROR(observer_.CheckStop());
      if (tries == 100)
        observer_.on_message("waiting while another shard lists the inputs or merges");
      std::this_thread::sleep_for(std::chrono::milliseconds(tries < 100 ? 20 : 250));
    }
  }

  absl::StatusOr<Listing> List() {
    if (early_listing_) return *std::exchange(early_listing_, std::nullopt);
    return ListInputs(engine_, options_);
  }

  absl::StatusOr<Opening> Open(FolderState state) {
    LAYERTAP_ASSIGN_OR_RETURN(
        Opening opening,
        OpenJob(folder_, std::move(state), engine_.settings, options_, [&] { return List(); }));
    LAYERTAP_ASSIGN_OR_RETURN(report_.disk, MeasureSpace(folder_, opening));
    report_.assigned = opening.todo.size();
    report_.pruned = opening.pruned;
    report_.passed_over = opening.plan.passed_over;
    Note(opening.plan);
    return opening;
  }

  void Note(const Plan& plan) {
    report_.counts = Count(plan);
    report_.complete = plan.complete;
  }

  absl::Status CheckCanRun(const Plan& plan) const {
    LAYERTAP_RETURN_IF_ERROR(CheckSpace(report_.disk, folder_.path()));
    if (!options_.fail_on_error || plan.reasons.empty()) return absl::OkStatus();
    const auto& [item, reason] = *plan.reasons.begin();
    return InvalidArgument(Quote(plan.items.ShownPath(plan.items[item])), ": ", Printable(reason));
  }

  absl::StatusOr<Opening> Begin() {
    LAYERTAP_RETURN_IF_ERROR(LockFolder());
    FolderState state = {folder_.ReadState()};
    if (state.stored.ok() && *state.stored)
      LAYERTAP_RETURN_IF_ERROR(folder_.Settle(**state.stored));
    LAYERTAP_ASSIGN_OR_RETURN(state.others_running, locks_->OthersHaveJoined());
    LAYERTAP_ASSIGN_OR_RETURN(Opening opening, Open(std::move(state)));
    LAYERTAP_RETURN_IF_ERROR(CheckCanRun(opening.plan));
    if (opening.files_to_remove) LAYERTAP_RETURN_IF_ERROR(folder_.Clear(*opening.files_to_remove));
    if (opening.is_new) LAYERTAP_RETURN_IF_ERROR(folder_.Store(opening.plan));
    if (!opening.plan.complete) LAYERTAP_RETURN_IF_ERROR(locks_->Join());
    LAYERTAP_RETURN_IF_ERROR(locks_->UnlockFolder());
    return opening;
  }

  absl::Status Compute(const Plan& plan, const std::vector<int32_t>& todo) {
    if (todo.empty()) return absl::OkStatus();
    if (report_.counts.rows > 0) {
      observer_.on_message(absl::StrCat("rows already done: ", report_.counts.rows,
                                        "; inputs to do: ", todo.size()));
    }
    const Stopwatch stopwatch;
    LAYERTAP_ASSIGN_OR_RETURN(const std::unique_ptr<PartWriter> part,
                              PartWriter::Create(folder_, plan.id, engine_.executor.backend()));
    LAYERTAP_ASSIGN_OR_RETURN(
        report_.totals, RunPipeline(plan, todo, engine_.executor,
                                    {engine_.loading, options_.fail_on_error}, *part, observer_));
    report_.seconds = stopwatch.seconds();
    return absl::OkStatus();
  }

  // The last shard to get here finds nothing pending, and merges.
  absl::Status End(Plan& plan) {
    LAYERTAP_RETURN_IF_ERROR(LockFolder());
    LAYERTAP_ASSIGN_OR_RETURN(const Plan stored,
                              ReadPlan(folder_.state_path(), /*with_items=*/false));
    if (stored.complete || stored.id != plan.id) {
      // Another shard has got here first, and may have been killed before it had settled.
      plan = {};
      LAYERTAP_ASSIGN_OR_RETURN(plan, ReadPlan(folder_.state_path()));
      LAYERTAP_RETURN_IF_ERROR(folder_.Settle(plan));
    }
    LAYERTAP_RETURN_IF_ERROR(folder_.ApplyJournals(plan));
    if (!plan.complete && Count(plan).pending == 0)
      LAYERTAP_RETURN_IF_ERROR(Merge(folder_, plan, observer_));
    Note(plan);
    return absl::OkStatus();
  }

  Engine engine_;
  const JobOptions& options_;
  const JobObserver& observer_;
  ResultFolder folder_;
  std::optional<FolderLocks> locks_;
  std::optional<Listing> early_listing_;
  JobReport report_;
};

}  // namespace

absl::Status CheckSpace(const DiskSpace& disk, const std::string& folder) {
  if (disk.needed <= disk.free) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the job needs ", FormatBytes(disk.needed), " in ", Quote(folder),
                   ", merge space included, and only ", FormatBytes(disk.free),
                   " is free: make room, pool the taps, or use --output-dtype f16"));
}

absl::StatusOr<JobReport> RunJob(const Extractor& extractor, const JobOptions& options) {
  if (options.output.empty()) return InvalidArgument("the output folder has no name");
  if (Exists(options.output) && !Exists(options.output + "/")) {
    return InvalidArgument("the output ", Quote(options.output), " is not a folder");
  }
  LAYERTAP_ASSIGN_OR_RETURN(Engine engine, StartEngine(extractor, options));
  Job job(std::move(engine), options);
  return options.dry_run ? job.DryRun() : job.Run();
}

}  // namespace layertap
