#include "layertap/job/merge.h"

#include <map>
#include <memory>

#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/text.h"
#include "layertap/data/feature_files.h"
#include "layertap/data/json_text.h"
#include "layertap/data/paths.h"
#include "layertap/job/manifest.h"

namespace layertap {
namespace {

// Reads rows from the parts and from the files of the last finished run.
class StoredRows {
 public:
  StoredRows(const ResultFolder& folder, const Plan& plan) : folder_(folder), plan_(plan) {}

  // False if the row is lost or damaged. An error means that a later try might succeed.
  absl::StatusOr<bool> Read(const Outcome& outcome, std::string& row) {
    const absl::StatusOr<FeatureReader>& reader = ReaderOf(outcome.part);
    const absl::Status status = reader.ok() ? reader->Read(outcome.row, row) : reader.status();
    if (absl::IsDataLoss(status) || absl::IsNotFound(status)) return false;
    LAYERTAP_RETURN_IF_ERROR(status);
    return RowChecksum(row) == outcome.checksum;
  }

 private:
  const absl::StatusOr<FeatureReader>& ReaderOf(int32_t part) {
    constexpr size_t kMaxOpenParts = 64;
    if (const auto found = readers_.find(part); found != readers_.end()) return found->second;
    if (readers_.size() > kMaxOpenParts) readers_.erase(readers_.upper_bound(kFinishedFiles));
    const FeatureLayout& layout = plan_.settings.layout;
    return readers_[part] = part == kFinishedFiles
                                ? FeatureReader::Open(layout, folder_.path(), plan_.finished_rows,
                                                      PathIn(folder_.stage_path(), ".unpacked"))
                                : FeatureReader::OpenRaw(folder_.rows_path(plan_.parts[part]),
                                                         layout.row_bytes());
  }

  const ResultFolder& folder_;
  const Plan& plan_;
  std::map<int32_t, absl::StatusOr<FeatureReader>> readers_;
};

// Returns how many rows were damaged. Those are pending again.
absl::StatusOr<int64_t> StageFeatures(const ResultFolder& folder, Plan& plan,
                                      const JobObserver& observer) {
  const int64_t rows = Count(plan).rows;
  const FeatureLayout& layout = plan.settings.layout;
  LAYERTAP_ASSIGN_OR_RETURN(const std::unique_ptr<FeatureWriter> writer,
                            CreateFeatureWriter(layout, folder.stage_path(), rows));
  StoredRows stored(folder, plan);
  std::string row(layout.row_bytes(), '\0');
  int64_t done = 0;
  int64_t damaged = 0;
  for (int64_t i = 0; i < plan.items.size(); ++i) {
    if (!plan.outcomes[i].done()) continue;
    LAYERTAP_ASSIGN_OR_RETURN(const bool whole, stored.Read(plan.outcomes[i], row));
    if (!whole) {
      plan.outcomes[i] = {};
      ++damaged;
    } else if (damaged == 0) {
      LAYERTAP_RETURN_IF_ERROR(writer->Append(AsUtf8(plan.items.ShownPath(plan.items[i])), row));
    }
    LAYERTAP_RETURN_IF_ERROR(observer.Report({JobProgress::Phase::kMerging, ++done, rows}));
  }
  if (damaged == 0) LAYERTAP_RETURN_IF_ERROR(writer->Finish());
  return damaged;
}

absl::Status ReplaceFeatures(const ResultFolder& folder, Plan& plan, const JobObserver& observer) {
  LAYERTAP_ASSIGN_OR_RETURN(const int64_t damaged, StageFeatures(folder, plan, observer));
  if (damaged > 0) {
    plan.id = RandomName();
    LAYERTAP_RETURN_IF_ERROR(folder.Store(plan));
    return DataLoss(
        damaged, " rows in ", Quote(folder.path()),
        " have changed on disk since they were written: run the job again to compute them anew");
  }
  plan.finished_rows = 0;
  for (Outcome& outcome : plan.outcomes) {
    if (!outcome.done()) continue;
    outcome.part = kFinishedFiles;
    outcome.row = plan.finished_rows++;
  }
  plan.finished_file_bytes.clear();
  for (const std::string& name : plan.settings.layout.files()) {
    LAYERTAP_ASSIGN_OR_RETURN(const File file, File::Open(PathIn(folder.stage_path(), name)));
    LAYERTAP_ASSIGN_OR_RETURN(const struct stat status, file.Stat());
    plan.finished_file_bytes.push_back(status.st_size);
  }
  return absl::OkStatus();
}

absl::Status Stage(const ResultFolder& folder, Plan& plan, const JobObserver& observer) {
  // Parquet holds the paths too, which may have changed where the features have not.
  if (!FeaturesAreCurrent(plan) || plan.settings.layout.format == FeatureFormat::kParquet) {
    LAYERTAP_RETURN_IF_ERROR(ReplaceFeatures(folder, plan, observer));
  }
  const std::string items = PathIn(folder.stage_path(), kItemsFile);
  LAYERTAP_RETURN_IF_ERROR(WriteItems(plan, items));
  LAYERTAP_RETURN_IF_ERROR(WriteSkipped(plan, PathIn(folder.stage_path(), kSkippedFile)));
  return SyncParentFolder(items);
}

absl::Status RefuseEmptyResult(const ResultFolder& folder, const Plan& plan) {
  const std::string skipped = PathIn(folder.path(), kSkippedFile);
  const std::string staged = PathIn(folder.stage_path(), kSkippedFile);
  LAYERTAP_RETURN_IF_ERROR(WriteSkipped(plan, staged));
  if (std::rename(staged.c_str(), skipped.c_str()) != 0) return FileError("replace", skipped);
  if (plan.reasons.empty()) return NotFound("there is no image");
  const auto& [first, reason] = *plan.reasons.begin();
  return InvalidArgument("no image could be decoded (", plan.reasons.size(), " skipped, see ",
                         Quote(skipped), "); the first is ",
                         Quote(plan.items.ShownPath(plan.items[first])), ": ", Printable(reason));
}

}  // namespace

absl::Status Merge(const ResultFolder& folder, Plan& plan, const JobObserver& observer) {
  LAYERTAP_RETURN_IF_ERROR(folder.ResetStage());
  absl::Status staged =
      Count(plan).rows == 0 ? RefuseEmptyResult(folder, plan) : Stage(folder, plan, observer);
  if (!staged.ok()) {
    folder.RemoveStage().IgnoreError();
    return staged;
  }
  plan.parts.clear();
  plan.complete = true;
  return folder.Store(plan);
}

}  // namespace layertap
