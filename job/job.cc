#include "layertap/job/job.h"

#include <algorithm>
#include <optional>
#include <random>
#include <thread>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/memory.h"
#include "layertap/core/text.h"
#include "layertap/data/paths.h"
#include "layertap/job/compute.h"
#include "layertap/job/opening.h"
#include "layertap/job/plan/update.h"
#include "layertap/job/precision_check.h"
#include "layertap/job/sample.h"
#include "layertap/job/space.h"
#include "layertap/job/start.h"
#include "layertap/job/store/folder.h"
#include "layertap/job/store/locks.h"
#include "layertap/job/store/merge.h"
#include "layertap/job/store/records.h"
#include "layertap/stream/stopwatch.h"

namespace layertap {
namespace {

// How often a job lists inputs anew that have changed under it.
constexpr int kMaxRelistings = 3;

class Job {
 public:
  explicit Job(const Assignment& assignment)
      : assignment_(assignment),
        options_(assignment.options),
        observer_(options_.observer),
        folder_(options_.output, [this] {
          LAYERTAP_RETURN_IF_ERROR(observer_.CheckStop());
          return locks_ ? locks_->CheckClaim() : absl::OkStatus();
        }) {
    report_ = {.layout = assignment.spec.layout, .working_bytes = assignment.stream.QueueBytes()};
    for (const DeviceStats& device : assignment.stream.executor().stats()) {
      report_.weight_bytes = std::max(report_.weight_bytes, device.constant_bytes);
      report_.working_bytes += device.arena_bytes;
    }
  }

  absl::StatusOr<JobReport> DryRun() {
    LAYERTAP_ASSIGN_OR_RETURN(const Opening opening,
                              OpenJob(folder_, {folder_.ReadState()}, assignment_));
    LAYERTAP_RETURN_IF_ERROR(Note(opening));
    return report_;
  }

  absl::StatusOr<JobReport> Run() {
    LAYERTAP_ASSIGN_OR_RETURN(Opening opening, Begin());
    absl::Status status = CatchOutOfMemory([&] { return Work(std::move(opening)); });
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

  absl::Status LockFolder() {
    // Processes that stepped back for each other must not try again at the same moment.
    std::minstd_rand random(std::random_device{}());
    for (int tries = 0;; ++tries) {
      LAYERTAP_ASSIGN_OR_RETURN(const bool locked, locks_->TryLockFolder());
      if (locked) return absl::OkStatus();
      LAYERTAP_RETURN_IF_ERROR(observer_.CheckStop());
      if (tries == 100)
        observer_.on_message("waiting while another shard lists the inputs or merges");
      std::this_thread::sleep_for(std::chrono::milliseconds(random() % (tries < 100 ? 40 : 500)));
    }
  }

  absl::Status Note(const Opening& opening) {
    LAYERTAP_ASSIGN_OR_RETURN(const PendingRows pending, EstimatePendingRows(assignment_, opening));
    LAYERTAP_ASSIGN_OR_RETURN(report_.disk, MeasureSpace(folder_, opening, pending));
    report_.preprocessing = Describe(*RecipeOf(opening.plan.spec));
    report_.texts = std::holds_alternative<TextPreprocessing>(opening.plan.spec.recipe);
    report_.assigned += opening.todo.size();
    report_.pruned += opening.pruned;
    report_.passed_over = opening.plan.passed_over;
    Note(opening.plan);
    return absl::OkStatus();
  }

  void Note(const Plan& plan) {
    report_.counts = Count(plan);
    report_.complete = plan.complete;
  }

  absl::Status CheckCanRun(const Plan& plan) const {
    LAYERTAP_RETURN_IF_ERROR(CheckSpace(report_.disk, folder_.path()));
    if (!plan.complete) LAYERTAP_RETURN_IF_ERROR(CheckOpenFiles(plan));
    if (!options_.fail_on_error || plan.reasons.empty()) return absl::OkStatus();
    const auto& [item, reason] = *plan.reasons.begin();
    return InvalidArgument(Quote(plan.items.ShownPath(plan.items[item])), ": ", Printable(reason));
  }

  absl::StatusOr<Opening> Begin() {
    FolderState state;
    // A mistake in the inputs should leave no folder behind. Of several shards, only one lists.
    if (options_.shard.count == 1 && !Exists(folder_.lock_path())) {
      LAYERTAP_ASSIGN_OR_RETURN(state.listing, ListInputs(assignment_));
    }
    LAYERTAP_RETURN_IF_ERROR(LockShard());
    LAYERTAP_RETURN_IF_ERROR(LockFolder());
    state.stored = folder_.ReadState();
    if (state.stored.ok() && *state.stored)
      LAYERTAP_RETURN_IF_ERROR(folder_.Settle(**state.stored));
    LAYERTAP_ASSIGN_OR_RETURN(state.others_running, locks_->OthersHaveJoined());
    LAYERTAP_ASSIGN_OR_RETURN(Opening opening, OpenJob(folder_, std::move(state), assignment_));
    LAYERTAP_RETURN_IF_ERROR(Follow(opening));
    return opening;
  }

  // Stores the plan if it is new, and unlocks the folder.
  absl::Status Follow(const Opening& opening) {
    LAYERTAP_RETURN_IF_ERROR(Note(opening));
    LAYERTAP_RETURN_IF_ERROR(CheckCanRun(opening.plan));
    if (opening.files_to_remove) {
      // Once for a result, so that no later row can keep it from being finished.
      LAYERTAP_RETURN_IF_ERROR(CheckPrecision(assignment_, opening.plan.items));
      LAYERTAP_RETURN_IF_ERROR(folder_.Clear(*opening.files_to_remove));
    }
    if (opening.is_new) LAYERTAP_RETURN_IF_ERROR(folder_.Store(opening.plan));
    folder_.SaveStamps(opening.plan);
    if (!opening.plan.complete) LAYERTAP_RETURN_IF_ERROR(locks_->Join());
    return locks_->UnlockFolder();
  }

  // The last shard to finish finds nothing pending. It merges, unless inputs have changed
  // meanwhile.
  absl::Status Work(Opening opening) {
    Plan& plan = opening.plan;
    for (int relistings = 0; !plan.complete; ++relistings) {
      const bool just_checked =
          opening.is_new && std::ranges::all_of(plan.outcomes, [](const Outcome& each) {
            return each.done() || each.skipped();
          });
      LAYERTAP_RETURN_IF_ERROR(Compute(plan, opening.todo));
      LAYERTAP_RETURN_IF_ERROR(LockFolder());
      LAYERTAP_RETURN_IF_ERROR(CatchUp(opening));
      if (plan.complete || Count(plan).pending > 0) break;
      // A plan of format 1 is listed again in any case.
      const bool of_format_1 = plan.format_version != kFolderFormatVersion;
      LAYERTAP_ASSIGN_OR_RETURN(const std::optional<std::string> changed,
                                just_checked || of_format_1 ? std::nullopt : FindChangedInput(plan, observer_));
      if (!changed && !of_format_1) {
        DropReplacedRows(plan);
        LAYERTAP_RETURN_IF_ERROR(Merge(folder_, plan, assignment_.stream.threads(), observer_));
        folder_.SaveStamps(plan);
        break;
      }
      if (relistings == kMaxRelistings) {
        return FailedPrecondition(
            Quote(*changed), " keeps changing while the job reads it. The work ",
            "so far is saved: run the same command once the inputs are at rest");
      }
      if (changed) {
        observer_.on_message(Quote(*changed) +
                             " has changed under the job, which lists its inputs again");
      }
      LAYERTAP_ASSIGN_OR_RETURN(opening, ReopenJob(folder_, std::exchange(plan, {}), assignment_));
      LAYERTAP_RETURN_IF_ERROR(Follow(opening));
    }
    Note(plan);
    return absl::OkStatus();
  }

  absl::Status Compute(const Plan& plan, const std::vector<int32_t>& todo) {
    if (todo.empty()) return absl::OkStatus();
    if (report_.counts.rows > 0) {
      observer_.on_message(absl::StrCat("rows already done: ", report_.counts.rows,
                                        "; inputs to do: ", todo.size()));
    }
    const Stopwatch stopwatch;
    LAYERTAP_ASSIGN_OR_RETURN(
        const std::unique_ptr<PartWriter> part,
        PartWriter::Create(folder_, plan.id, assignment_.stream.executor().backend()));
    const absl::Status computed = ComputeRows(
        assignment_, plan, InReadingOrder(assignment_, plan.items, todo), *part, report_.totals);
    for (const std::vector<std::string>& notes = assignment_.stream.executor().notes();
         notes_said_ < notes.size(); ++notes_said_) {
      observer_.on_message(notes[notes_said_]);
    }
    LAYERTAP_RETURN_IF_ERROR(computed);
    report_.seconds += stopwatch.seconds();
    return absl::OkStatus();
  }

  // Brings the plan up to what all processes have stored. Fails unless this one's work is in that,
  // so that shards cannot all succeed and leave the job unfinished.
  absl::Status CatchUp(Opening& opening) const {
    Plan& plan = opening.plan;
    const auto displaced = [&] {
      return FailedPrecondition("another job has changed ", Quote(folder_.path()),
                                " under this one: let it end, and run the same command again");
    };
    LAYERTAP_ASSIGN_OR_RETURN(const Plan stored,
                              ReadPlan(folder_.state_path(), /*with_items=*/false));
    const bool same = stored.id == plan.id;
    const bool same_job =
        stored.request == plan.request && Differences(stored.spec, plan.spec).empty();
    if (!same_job || !(same || stored.complete || stored.follows == plan.id)) return displaced();
    if (stored.complete || !same) {
      // Another shard has got here first, and may have been killed before it had settled.
      plan = {};
      LAYERTAP_ASSIGN_OR_RETURN(plan, ReadPlan(folder_.state_path()));
      LAYERTAP_RETURN_IF_ERROR(folder_.Settle(plan));
    }
    LAYERTAP_RETURN_IF_ERROR(folder_.ApplyJournals(plan));
    const auto is_pending = [&](int32_t item) { return plan.outcomes[item].pending(); };
    return same && std::ranges::any_of(opening.todo, is_pending) ? displaced() : absl::OkStatus();
  }

  const Assignment& assignment_;
  const JobOptions& options_;
  const JobObserver& observer_;
  ResultFolder folder_;
  std::optional<FolderLocks> locks_;
  JobReport report_;
  // The executor adds notes while it runs.
  size_t notes_said_ = assignment_.stream.executor().notes().size();
};

}  // namespace

absl::StatusOr<JobReport> RunJob(const Extractor& extractor, const JobOptions& options) try {
  if (options.output.empty()) return InvalidArgument("the output folder has no name");
  if (Exists(options.output) && !Exists(options.output + "/")) {
    return InvalidArgument("the output ", Quote(options.output), " is not a folder");
  }
  LAYERTAP_ASSIGN_OR_RETURN(const Assignment assignment, StartAssignment(extractor, options));
  Job job(assignment);
  return options.dry_run ? job.DryRun() : job.Run();
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

}  // namespace layertap
