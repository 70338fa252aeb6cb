// What one run of one process appends to a result folder: a file of rows, and a journal.
#ifndef LAYERTAP_JOB_STORE_PART_WRITER_H_
#define LAYERTAP_JOB_STORE_PART_WRITER_H_

#include <chrono>
#include <cstdint>
#include <future>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/file_io.h"
#include "layertap/job/store/folder.h"
#include "layertap/job/store/records.h"

namespace layertap {

// Results are committed about once a second, in the background: the rows are synced first, and
// then a journal entry names them. Use it from one thread.
class PartWriter {
 public:
  static absl::StatusOr<std::unique_ptr<PartWriter>> Create(const ResultFolder& folder,
                                                            std::string plan_id,
                                                            std::string backend);
  PartWriter(File rows, File journal, std::string plan_id, std::string backend);

  // `rows` holds one row for each result that is done, and those have their checksums. Those with
  // lengths have their offsets in `rows` too. The results are moved from.
  absl::Status Append(std::span<ItemResult> results, std::string_view rows);
  // Starts a commit if one is due and the one before has ended, whose failure it reports. It waits
  // for that only when a million results are uncommitted.
  absl::Status CommitIfDue();
  // Returns when everything that was appended is safe.
  absl::Status Commit();

 private:
  absl::Status AwaitCommit();
  absl::Status WriteEntry(const std::vector<ItemResult>& results);

  File rows_;
  File journal_;
  std::string plan_id_;
  std::string backend_;
  int32_t row_count_ = 0;
  int64_t rows_bytes_ = 0;
  int64_t journal_bytes_ = 0;
  std::vector<ItemResult> uncommitted_;
  std::chrono::steady_clock::time_point last_commit_ = std::chrono::steady_clock::now();
  // After a failed sync nothing is known about the rows, so no later entry may be written.
  absl::Status failure_;
  // Last, since its destructor waits for a task that uses the other members.
  std::future<absl::Status> commit_;
};

}  // namespace layertap

#endif  // LAYERTAP_JOB_STORE_PART_WRITER_H_
