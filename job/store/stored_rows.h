// Reading rows back from the parts, and from the files of the last finished run.
#ifndef LAYERTAP_JOB_STORE_STORED_ROWS_H_
#define LAYERTAP_JOB_STORE_STORED_ROWS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/features/feature_files.h"
#include "layertap/job/plan/plan.h"
#include "layertap/job/store/folder.h"

namespace layertap {

// The caller holds the folder's lock. The folder and the plan must outlive it. Any thread may read.
class StoredRows {
 public:
  // One more may be open while as many threads read.
  static constexpr size_t kMaxOpenParts = 8;

  // `threads` is as for OpenFeatureFiles.
  StoredRows(const ResultFolder& folder, const Plan& plan, int threads = 1)
      : folder_(folder), plan_(plan), threads_(threads) {}

  // False if the row is lost or damaged. An error means that a later try might succeed.
  absl::StatusOr<bool> Read(const Outcome& outcome, std::string& row);
  // The same for many rows, with one read for those that lie side by side. Returns the positions in
  // `outcomes` of the ones that are lost or damaged.
  absl::StatusOr<std::vector<int64_t>> Read(std::span<const Outcome* const> outcomes,
                                            std::string& rows);

 private:
  using Part = absl::StatusOr<std::unique_ptr<FeatureReader>>;

  std::shared_ptr<const Part> Open(int32_t part);

  const ResultFolder& folder_;
  const Plan& plan_;
  const int threads_;
  std::mutex mutex_;
  std::map<int32_t, std::shared_ptr<const Part>> open_;
};

}  // namespace layertap

#endif  // LAYERTAP_JOB_STORE_STORED_ROWS_H_
