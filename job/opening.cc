#include "layertap/job/opening.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "layertap/core/errors.h"
#include "layertap/core/hash.h"
#include "layertap/core/text.h"
#include "layertap/core/version.h"
#include "layertap/data/number_text.h"
#include "layertap/data/paths.h"
#include "layertap/data/sources/boxes.h"
#include "layertap/job/compute.h"
#include "layertap/job/format_1.h"
#include "layertap/job/plan/update.h"
#include "layertap/job/shard.h"

namespace layertap {
namespace {

PlanningOptions Planning(const JobOptions& options) {
  std::string request = absl::StrCat(options.prune, " ", options.max_pixels);
  if (!options.member.empty()) absl::StrAppend(&request, " ", options.member);
  if (!options.column.empty())
    absl::StrAppend(&request, "\n", options.column, "\n", absl::StrJoin(options.box, "\n"));
  for (const std::string& input : options.inputs) (request += '\0') += AbsolutePath(input);
  return {HexDigest(request), options.max_pixels, options.prune};
}

// Shards divide what was pending when the plan was stored, which is the same for all of them.
std::vector<int32_t> ShareOf(const Plan& stored, const Shard& shard) {
  std::vector<int32_t> pending;
  pending.reserve(Count(stored).pending);
  for (int32_t item = 0; item < stored.items.size(); ++item) {
    if (stored.outcomes[item].pending()) pending.push_back(item);
  }
  if (shard.count == 1) return pending;
  // The boxes of one photo stay in one shard, except where two shards meet.
  pending = PhotoByPhoto(stored.items, std::move(pending), 1);
  const auto [begin, end] = ShardRange(shard, std::ssize(pending));
  return {pending.begin() + begin, pending.begin() + end};
}

class Opener {
 public:
  Opener(const ResultFolder& folder, const Assignment& assignment)
      : folder_(folder),
        assignment_(assignment),
        options_(assignment.options),
        planning_(Planning(options_)) {}

  absl::StatusOr<Opening> Open(FolderState state) {
    listing_ = std::move(state.listing);
    if (absl::IsDataLoss(state.stored.status()))
      return OpenWithoutState(state.stored.status().message());
    LAYERTAP_ASSIGN_OR_RETURN(std::optional<Plan> stored, std::move(state.stored));
    if (!stored) {
      if (!folder_.FilesInManifest()) return StartAfresh({});
      return OpenWithoutState(absl::StrCat(Quote(folder_.state_path()), " is missing"));
    }
    Plan& plan = *stored;
    std::vector<int32_t> share = ShareOf(plan, options_.shard);
    LAYERTAP_RETURN_IF_ERROR(folder_.ApplyJournals(plan));
    LAYERTAP_ASSIGN_OR_RETURN(const FeatureSpec spec, SpecToContinue(assignment_, plan.spec));
    const std::string differences = absl::StrJoin(Differences(plan.spec, spec), "; ");
    const bool same_job = differences.empty() && plan.request == planning_.request;
    if (same_job && !plan.complete && options_.shard.count > 1) {
      LAYERTAP_RETURN_IF_ERROR(folder_.CheckRoomFor(plan));
      if (!state.others_running) WarnOfIdleOverwrite(plan);
      std::erase_if(share, [&](int32_t item) { return !plan.outcomes[item].pending(); });
      return Opening{.plan = std::move(plan), .is_new = false, .todo = std::move(share)};
    }
    if (state.others_running && !plan.complete) {
      return FailedPrecondition("another job is writing ", Quote(folder_.path()), ", and ",
                                differences.empty()
                                    ? "its inputs, options.member, options.column, options.box, "
                                      "options.prune or options.max_pixels differ"
                                    : differences);
    }
    if (IsSameCommandOnAnotherProcessor(plan, spec)) {
      return FailedPrecondition(
          "the job in ", Quote(folder_.path()), " cannot go on here: ", differences, ", and ",
          PrecisionName(options_.executor.precision),
          " becomes f32 on a processor that lacks it. Continue with options.precision ",
          plan.spec.precision, " on a processor that has that, or choose another folder");
    }
    // A shard that starts late must not take the finished work of its fellows for an old result.
    const bool replace =
        options_.overwrite && (!same_job || (plan.complete && options_.shard.count == 1));
    const bool nothing_to_lose = Count(plan).rows == 0 && plan.finished.files.empty();
    if (replace || nothing_to_lose) return StartAfresh(WrittenBy(plan));
    if (!differences.empty()) {
      return FailedPrecondition(Quote(folder_.path()),
                                " holds a result with other settings: ", differences,
                                ". Choose another folder, or add options.overwrite to replace it");
    }
    WarnOfIdleOverwrite(plan);
    return Continue(std::move(plan), spec, options_.shard);
  }

  absl::StatusOr<Opening> Continue(Plan previous, const FeatureSpec& spec, const Shard& shard) {
    LAYERTAP_RETURN_IF_ERROR(folder_.CheckRoomFor(previous));
    LAYERTAP_ASSIGN_OR_RETURN(const Listing listing,
                              List(previous.build == kVersion ? &previous : nullptr));
    std::vector<std::string> written = spec.layout.files();
    written.insert(written.end(), {std::string(kItemsFile), std::string(kSkippedFile)});
    LAYERTAP_RETURN_IF_ERROR(CheckNotRead(written, listing.items));
    LAYERTAP_ASSIGN_OR_RETURN(const Matching matching, Match(previous, listing.items));
    Opening opening;
    opening.plan = NextPlan(previous, listing, matching, spec, planning_, opening.pruned);
    if (!folder_.HasFinishedFeatures(previous))
      LAYERTAP_RETURN_IF_ERROR(ForgetLostFeatures(opening.plan));
    if (previous.complete && SameResult(previous, opening.plan) && folder_.HasItemFiles(previous)) {
      previous.passed_over = listing.passed_over;
      return Opening{.plan = std::move(previous), .is_new = false};
    }
    if (std::ranges::all_of(opening.plan.outcomes, &Outcome::skipped)) {
      return FailedPrecondition("none of the inputs can be read, so the result in ",
                                Quote(folder_.path()), " is left as it is");
    }
    opening.todo = ShareOf(opening.plan, shard);
    return opening;
  }

 private:
  absl::StatusOr<Listing> List(const Plan* earlier) {
    if (listing_) return *std::exchange(listing_, std::nullopt);
    return ListInputs(assignment_, earlier);
  }

  absl::StatusOr<Matching> Match(Plan& previous, const ItemList& listed) const {
    const bool retry_skipped = previous.format_version != kFolderFormatVersion ||
                               previous.build != kVersion ||
                               previous.max_pixels != options_.max_pixels;
    Matching matching = MatchUnchanged(previous, listed, retry_skipped);
    const Hasher hash = [&](std::span<const int32_t> positions, const auto& on_result) {
      return CheckItems(
          assignment_, previous.spec, listed, InReadingOrder(assignment_, listed, positions),
          [](std::string_view) { return false; },
          [&](const StreamedBatch&, std::vector<ItemResult> results) {
            for (ItemResult& result : results) on_result(std::move(result));
            return absl::OkStatus();
          });
    };
    LAYERTAP_RETURN_IF_ERROR(MatchRowsOfFormat1(folder_, assignment_, previous, listed, matching));
    LAYERTAP_RETURN_IF_ERROR(MatchByContent(previous, listed, retry_skipped, hash, matching));
    return matching;
  }

  // Such a job would be resumed on its first processor, so --overwrite must not discard it here.
  bool IsSameCommandOnAnotherProcessor(const Plan& plan, const FeatureSpec& spec) const {
    FeatureSpec as_before = spec;
    as_before.precision = plan.spec.precision;
    const Precision asked = options_.executor.precision;
    return asked != Precision::kF32 && asked != Precision::kF16 &&
           (plan.spec.precision == "f32" || plan.spec.precision == PrecisionName(asked)) &&
           plan.spec.precision != spec.precision && plan.request == planning_.request &&
           Differences(plan.spec, as_before).empty() && Count(plan).rows > 0 &&
           (!plan.complete || options_.shard.count > 1);
  }

  void WarnOfIdleOverwrite(const Plan& kept) const {
    const int64_t rows = Count(kept).rows;
    if (!options_.overwrite || rows == 0) return;
    options_.observer.on_warning(absl::StrCat(
        "options.overwrite has no effect, and keeps ", Counted(rows, "row"), ": ",
        Quote(folder_.path()),
        kept.complete ? " holds this very job, which other shards may just have finished"
                      : " holds this very job, unfinished",
        ". To compute them again, ", kept.complete ? "run it without options.shard, or " : "",
        "choose another folder"));
  }

  absl::StatusOr<Opening> OpenWithoutState(std::string_view why) {
    if (options_.overwrite)
      return StartAfresh(folder_.FilesInManifest().value_or(std::vector<WrittenFile>()));
    return FailedPrecondition("the result in ", Quote(folder_.path()),
                              " cannot be continued, since ", why,
                              ". Choose another folder, or add options.overwrite to replace it");
  }

  // Fails if one of these files of the folder is an input, or a part of the model.
  absl::Status CheckNotRead(const std::vector<std::string>& names, const ItemList& items) const {
    std::vector<std::string> read = options_.model_files;
    for (const Source& source : items.sources()) {
      read.insert(read.end(), source.arrays.begin(), source.arrays.end());
      if (source.table) read.push_back(source.table->path);
    }
    for (const std::string& name : names) {
      const std::string path = PathIn(folder_.path(), name);
      const auto is_it = [&](const std::string& file) { return IsSameFile(file, path); };
      if (!Exists(path) || std::ranges::none_of(read, is_it)) continue;
      return FailedPrecondition("this job reads ", Quote(path),
                                ", and would replace or remove it: choose another folder");
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Opening> StartAfresh(const std::vector<WrittenFile>& written) {
    const FeatureSpec& spec = assignment_.spec;
    LAYERTAP_ASSIGN_OR_RETURN(std::vector<std::string> own,
                              folder_.FilesToClear(written, spec.layout));
    LAYERTAP_ASSIGN_OR_RETURN(Listing listing, List(nullptr));
    LAYERTAP_RETURN_IF_ERROR(CheckNotRead(own, listing.items));
    Opening opening = {.plan = FirstPlan(std::move(listing), spec, planning_),
                       .files_to_remove = std::move(own)};
    opening.todo = ShareOf(opening.plan, options_.shard);
    return opening;
  }

  absl::Status ForgetLostFeatures(Plan& plan) const {
    const auto is_lost = [](const Outcome& row) {
      return row.done() && row.part == kFinishedFiles;
    };
    std::vector<bool> superseded(plan.outcomes.size());
    std::transform(plan.outcomes.begin(), plan.outcomes.end(), superseded.begin(),
                   [&](const Outcome& row) { return row.superseded && is_lost(row); });
    EraseItems(plan, superseded);
    // Such rows could not be computed again, and the other taps' files still have them.
    if (const int64_t gone = std::ranges::count_if(
            plan.outcomes, [&](const Outcome& row) { return row.vanished && is_lost(row); })) {
      return FailedPrecondition(
          "a feature file in ", Quote(folder_.path()), " is missing, and ", gone,
          " of its inputs have vanished: put either back, or add options.prune");
    }
    if (plan.finished.extent.rows > 0) {
      options_.observer.on_message(absl::StrCat("a feature file in ", Quote(folder_.path()),
                                                " is missing, so its rows are computed again"));
    }
    std::ranges::replace_if(plan.outcomes, is_lost, Outcome());
    plan.finished.extent = {};
    return absl::OkStatus();
  }

  const ResultFolder& folder_;
  const Assignment& assignment_;
  const JobOptions& options_;
  PlanningOptions planning_;
  std::optional<Listing> listing_;
};

}  // namespace

absl::StatusOr<Opening> OpenJob(const ResultFolder& folder, FolderState state,
                                const Assignment& assignment) {
  return Opener(folder, assignment).Open(std::move(state));
}

absl::StatusOr<Opening> ReopenJob(const ResultFolder& folder, Plan plan,
                                  const Assignment& assignment) {
  const FeatureSpec spec = plan.spec;
  return Opener(folder, assignment).Continue(std::move(plan), spec, Shard());
}

}  // namespace layertap
