#include "layertap/job/store/merge.h"

#include <algorithm>
#include <memory>

#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/text.h"
#include "layertap/data/features/feature_files.h"
#include "layertap/data/json.h"
#include "layertap/data/paths.h"
#include "layertap/job/store/manifest.h"
#include "layertap/job/store/stored_rows.h"

namespace layertap {
namespace {

// Returns how many rows were damaged. Those are pending again.
absl::StatusOr<int64_t> StageFeatures(const ResultFolder& folder, Plan& plan, int64_t rows,
                                      const JobObserver& observer) {
  const FeatureLayout& layout = plan.spec.layout;
  LAYERTAP_ASSIGN_OR_RETURN(const std::unique_ptr<FeatureWriter> writer,
                            CreateFeatureWriter(layout, folder.stage_path(), rows));
  StoredRows stored(folder, plan);
  std::string row;
  int64_t done = 0;
  int64_t damaged = 0;
  for (int64_t i = 0; i < plan.items.size(); ++i) {
    Outcome& outcome = plan.outcomes[i];
    if (!outcome.done()) continue;
    const std::string path = plan.items.ShownPath(plan.items[i]);
    LAYERTAP_ASSIGN_OR_RETURN(const bool whole, stored.Read(outcome, row));
    if (!whole && outcome.vanished) {
      return DataLoss(
          "the row of ", Quote(path), " in ", Quote(folder.path()),
          " has changed on disk, and that input has vanished: put it back, or add options.prune");
    }
    if (!whole) {
      outcome = {};
      ++damaged;
    } else if (damaged == 0) {
      LAYERTAP_RETURN_IF_ERROR(writer->Append({AsUtf8(path), outcome.vanished}, row));
    }
    LAYERTAP_RETURN_IF_ERROR(observer.Report({JobProgress::Phase::kMerging, ++done, rows}));
  }
  if (damaged == 0) LAYERTAP_RETURN_IF_ERROR(writer->Finish());
  return damaged;
}

absl::Status AddStaged(const ResultFolder& folder, std::string_view name, FinishedFiles& finished) {
  LAYERTAP_ASSIGN_OR_RETURN(WrittenFile file, folder.DescribeStaged(name));
  std::erase_if(finished.files, [&](const WrittenFile& old) { return old.name == name; });
  finished.files.push_back(std::move(file));
  return absl::OkStatus();
}

absl::Status ReplaceFeatures(const ResultFolder& folder, Plan& plan, const JobObserver& observer) {
  FinishedFiles next = {.rows = Count(plan).rows};
  LAYERTAP_ASSIGN_OR_RETURN(const int64_t damaged,
                            StageFeatures(folder, plan, next.rows, observer));
  if (damaged > 0) {
    plan.follows = std::exchange(plan.id, RandomName());
    LAYERTAP_RETURN_IF_ERROR(folder.Store(plan));
    return DataLoss(
        damaged, " rows in ", Quote(folder.path()),
        " have changed on disk since they were written: run the job again to compute them anew");
  }
  int32_t row = 0;
  for (Outcome& outcome : plan.outcomes) {
    if (!outcome.done()) continue;
    outcome.part = kFinishedFiles;
    outcome.row = row++;
  }
  for (const std::string& name : plan.spec.layout.files())
    LAYERTAP_RETURN_IF_ERROR(AddStaged(folder, name, next));
  plan.finished = std::move(next);
  return absl::OkStatus();
}

absl::Status Stage(const ResultFolder& folder, Plan& plan, const JobObserver& observer) {
  if (!FeaturesAreCurrent(plan) || !folder.HasFinishedFeatures(plan)) {
    LAYERTAP_RETURN_IF_ERROR(ReplaceFeatures(folder, plan, observer));
  }
  const std::string items = PathIn(folder.stage_path(), kItemsFile);
  LAYERTAP_RETURN_IF_ERROR(WriteItems(plan, items));
  LAYERTAP_RETURN_IF_ERROR(WriteSkipped(plan, PathIn(folder.stage_path(), kSkippedFile)));
  for (const std::string_view name : {kItemsFile, kSkippedFile})
    LAYERTAP_RETURN_IF_ERROR(AddStaged(folder, name, plan.finished));
  return SyncParentFolder(items);
}

absl::Status RefuseEmptyResult(const ResultFolder& folder, const Plan& plan) {
  std::string where;
  // The files of an earlier result stay as they are.
  if (plan.finished.files.empty()) {
    LAYERTAP_RETURN_IF_ERROR(WriteSkipped(plan, PathIn(folder.stage_path(), kSkippedFile)));
    LAYERTAP_RETURN_IF_ERROR(folder.Publish(WrittenBy(plan), {}));
    where = ", see " + Quote(PathIn(folder.path(), kSkippedFile));
  }
  if (plan.reasons.empty()) return NotFound("there is no image");
  const auto& [first, reason] = *plan.reasons.begin();
  return InvalidArgument("no image could be decoded (", plan.reasons.size(), " skipped", where,
                         "); the first is ", Quote(plan.items.ShownPath(plan.items[first])), ": ",
                         Printable(reason));
}

}  // namespace

absl::Status Merge(const ResultFolder& folder, Plan& plan, const JobObserver& observer) {
  LAYERTAP_RETURN_IF_ERROR(folder.CheckRoomFor(plan));
  LAYERTAP_RETURN_IF_ERROR(folder.ResetStage());
  std::vector<WrittenFile> replaced = WrittenBy(plan);
  absl::Status staged =
      Count(plan).rows == 0 ? RefuseEmptyResult(folder, plan) : Stage(folder, plan, observer);
  if (!staged.ok()) {
    folder.RemoveStage().IgnoreError();
    return staged;
  }
  plan.replaced = std::move(replaced);
  plan.parts.clear();
  plan.complete = true;
  return folder.Store(plan);
}

}  // namespace layertap
