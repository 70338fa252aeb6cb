// Reading rows back from the parts, and from the files of the last finished run.
#ifndef LAYERTAP_JOB_STORE_STORED_ROWS_H_
#define LAYERTAP_JOB_STORE_STORED_ROWS_H_

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "layertap/data/features/feature_files.h"
#include "layertap/job/plan/plan.h"
#include "layertap/job/store/folder.h"

namespace layertap {

// The caller holds the folder's lock. Both arguments must outlive it.
class StoredRows {
 public:
  static constexpr size_t kMaxOpenParts = 8;

  StoredRows(const ResultFolder& folder, const Plan& plan) : folder_(folder), plan_(plan) {}

  // False if the row is lost or damaged. An error means that a later try might succeed.
  absl::StatusOr<bool> Read(const Outcome& outcome, std::string& row);

 private:
  const absl::StatusOr<FeatureReader>& ReaderOf(int32_t part);

  const ResultFolder& folder_;
  const Plan& plan_;
  std::map<int32_t, absl::StatusOr<FeatureReader>> readers_;
};

}  // namespace layertap

#endif  // LAYERTAP_JOB_STORE_STORED_ROWS_H_
