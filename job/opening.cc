#include "layertap/job/opening.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "layertap/core/errors.h"
#include "layertap/core/hash.h"
#include "layertap/core/text.h"
#include "layertap/data/paths.h"
#include "layertap/job/manifest.h"
#include "layertap/job/planning.h"
#include "layertap/job/shard.h"

namespace layertap {
namespace {

PlanningOptions Planning(const JobOptions& options) {
  std::string request = absl::StrCat(options.prune, " ", options.max_pixels);
  for (const std::string& input : options.inputs) (request += '\0') += AbsolutePath(input);
  return {HexDigest(request), options.max_pixels, options.prune};
}

// Shards divide what was pending when the plan was stored, which is the same for all of them.
std::vector<int32_t> ShareOf(const Plan& stored, const Shard& shard) {
  const auto [begin, end] = ShardRange(shard, Count(stored).pending);
  std::vector<int32_t> todo;
  todo.reserve(end - begin);
  for (int32_t item = 0, pending = 0; pending < end; ++item) {
    if (stored.outcomes[item].pending() && pending++ >= begin) todo.push_back(item);
  }
  return todo;
}

class Opener {
 public:
  Opener(const ResultFolder& folder, const Settings& settings, const JobOptions& options,
         const std::function<absl::StatusOr<Listing>()>& list)
      : folder_(folder),
        settings_(settings),
        options_(options),
        list_(list),
        planning_(Planning(options)) {}

  absl::StatusOr<Opening> Open(FolderState state) const {
    if (absl::IsDataLoss(state.stored.status()))
      return OpenWithoutState(state.stored.status().message());
    LAYERTAP_ASSIGN_OR_RETURN(std::optional<Plan> stored, std::move(state.stored));
    if (!stored) {
      if (folder_.OwnFiles(nullptr).empty()) return StartAfresh({});
      return OpenWithoutState(absl::StrCat(Quote(folder_.state_path()), " is missing"));
    }
    Plan& plan = *stored;
    std::vector<int32_t> share = ShareOf(plan, options_.shard);
    LAYERTAP_RETURN_IF_ERROR(folder_.ApplyJournals(plan));
    const std::string differences = absl::StrJoin(Differences(plan.settings, settings_), "; ");
    const bool same_job = differences.empty() && plan.request == planning_.request;
    if (same_job && !plan.complete && options_.shard.count > 1) {
      std::erase_if(share, [&](int32_t item) { return !plan.outcomes[item].pending(); });
      return Opening{.plan = std::move(plan), .is_new = false, .todo = std::move(share)};
    }
    if (state.others_running && !plan.complete) {
      return FailedPrecondition(
          "another job is writing ", Quote(folder_.path()), ", and ",
          differences.empty() ? "its inputs, --prune or --max-pixels differ" : differences);
    }
    if (IsSameCommandOnAnotherProcessor(plan)) {
      return FailedPrecondition(
          "the job in ", Quote(folder_.path()), " cannot go on here: ", differences,
          ", and bf16 becomes f32 on a processor that lacks it. Continue with --precision ",
          plan.settings.precision, " on a processor that has that, or choose another folder");
    }
    // A shard that starts late must not take the finished work of its fellows for an old result.
    const bool replace =
        options_.overwrite && (!same_job || (plan.complete && options_.shard.count == 1));
    const bool nothing_to_lose = Count(plan).rows == 0 && plan.finished_rows == 0;
    if (replace || nothing_to_lose) return StartAfresh(WrittenFiles(plan));
    if (!differences.empty()) {
      return FailedPrecondition(Quote(folder_.path()),
                                " holds a result with other settings: ", differences,
                                ". Choose another folder, or add --overwrite to replace it");
    }
    return Continue(std::move(plan));
  }

 private:
  // Such a job would be resumed on its first processor, so --overwrite must not discard it here.
  bool IsSameCommandOnAnotherProcessor(const Plan& plan) const {
    Settings as_before = settings_;
    as_before.precision = plan.settings.precision;
    return options_.executor.precision == Precision::kBF16 && plan.settings.precision != "f16" &&
           plan.settings.precision != settings_.precision && plan.request == planning_.request &&
           Differences(plan.settings, as_before).empty() && Count(plan).rows > 0 &&
           (!plan.complete || options_.shard.count > 1);
  }

  absl::StatusOr<Opening> OpenWithoutState(std::string_view why) const {
    if (options_.overwrite) return StartAfresh(folder_.OwnFiles(nullptr));
    return FailedPrecondition("the result in ", Quote(folder_.path()),
                              " cannot be continued, since ", why,
                              ". Choose another folder, or add --overwrite to replace it");
  }

  // Until a job has merged once, a file with the name of one of its taps is someone else's.
  std::vector<std::string> WrittenFiles(const Plan& plan) const {
    if (!plan.finished_file_bytes.empty()) return folder_.OwnFiles(&plan);
    return {std::string(kManifestFile), std::string(kSkippedFile)};
  }

  absl::StatusOr<Opening> StartAfresh(std::vector<std::string> own_files) const {
    const Plan empty = {.settings = settings_};
    for (const std::string& name : folder_.OwnFiles(&empty)) {
      const std::string path = PathIn(folder_.path(), name);
      if (Exists(path) && std::ranges::find(own_files, name) == own_files.end()) {
        return FailedPrecondition(
            Quote(path),
            " is in the way, and Layertap did not write it: move it, or choose another folder");
      }
    }
    LAYERTAP_ASSIGN_OR_RETURN(Listing listing, list_());
    Opening opening = {.plan = FirstPlan(std::move(listing), settings_, planning_),
                       .files_to_remove = std::move(own_files)};
    opening.todo = ShareOf(opening.plan, options_.shard);
    return opening;
  }

  absl::Status ForgetLostFeatures(Plan& plan, const Listing& listing) const {
    if (plan.finished_rows == 0 || folder_.HasFinishedFeatures(plan)) return absl::OkStatus();
    // Such rows could not be computed again, and the other taps' files still have them.
    int64_t pruned = 0;
    if (const int64_t gone =
            Count(NextPlan(plan, listing, settings_, planning_, pruned)).vanished) {
      return FailedPrecondition("a feature file in ", Quote(folder_.path()),
                                " is missing or has another size, and ", gone,
                                " of its inputs have vanished: put either back, or add --prune");
    }
    options_.observer.on_message(
        absl::StrCat("a feature file in ", Quote(folder_.path()),
                     " is missing or has another size, so its rows are computed again"));
    for (Outcome& outcome : plan.outcomes) {
      if (outcome.done() && outcome.part == kFinishedFiles) outcome = {};
    }
    plan.finished_rows = 0;
    plan.complete = false;
    return absl::OkStatus();
  }

  absl::StatusOr<Opening> Continue(Plan previous) const {
    LAYERTAP_ASSIGN_OR_RETURN(const Listing listing, list_());
    LAYERTAP_RETURN_IF_ERROR(ForgetLostFeatures(previous, listing));
    Opening opening;
    opening.plan = NextPlan(previous, listing, settings_, planning_, opening.pruned);
    if (previous.complete && SameResult(previous, opening.plan) && folder_.HasItemFiles()) {
      previous.passed_over = listing.passed_over;
      return Opening{.plan = std::move(previous), .is_new = false};
    }
    const JobCounts counts = Count(opening.plan);
    if (counts.rows + counts.pending == 0) {
      return FailedPrecondition("none of the inputs can be read, so the result in ",
                                Quote(folder_.path()), " is left as it is");
    }
    opening.todo = ShareOf(opening.plan, options_.shard);
    return opening;
  }

  const ResultFolder& folder_;
  const Settings& settings_;
  const JobOptions& options_;
  const std::function<absl::StatusOr<Listing>()>& list_;
  PlanningOptions planning_;
};

}  // namespace

absl::StatusOr<Opening> OpenJob(const ResultFolder& folder, FolderState state,
                                const Settings& settings, const JobOptions& options,
                                const std::function<absl::StatusOr<Listing>()>& list) {
  return Opener(folder, settings, options, list).Open(std::move(state));
}

}  // namespace layertap
