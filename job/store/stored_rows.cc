#include "layertap/job/store/stored_rows.h"

#include "layertap/core/status_macros.h"

namespace layertap {

absl::StatusOr<bool> StoredRows::Read(const Outcome& outcome, std::string& row) {
  row.resize(plan_.spec.layout.row_bytes());
  const absl::StatusOr<FeatureReader>& reader = ReaderOf(outcome.part);
  const absl::Status status = reader.ok() ? reader->Read(outcome.row, row) : reader.status();
  if (absl::IsDataLoss(status) || absl::IsNotFound(status)) return false;
  LAYERTAP_RETURN_IF_ERROR(status);
  return RowChecksum(row) == outcome.checksum;
}

const absl::StatusOr<FeatureReader>& StoredRows::ReaderOf(int32_t part) {
  if (const auto found = readers_.find(part); found != readers_.end()) return found->second;
  if (readers_.size() >= kMaxOpenParts) readers_.erase(readers_.upper_bound(kFinishedFiles));
  const FeatureLayout& layout = plan_.spec.layout;
  return readers_[part] =
             part == kFinishedFiles
                 ? FeatureReader::Open(layout, folder_.path(), plan_.finished.rows,
                                       folder_.scratch_path())
                 : FeatureReader::OpenRaw(folder_.rows_path(plan_.parts[part]), layout.row_bytes());
}

}  // namespace layertap
