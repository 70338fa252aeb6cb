// Plans and journals as files of checksummed records. See proto/manifest.proto.
#ifndef LAYERTAP_JOB_STORE_RECORDS_H_
#define LAYERTAP_JOB_STORE_RECORDS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/job/plan/plan.h"

namespace layertap {

// Replaces the file atomically.
absl::Status WritePlan(const Plan& plan, const std::string& path);

// DataLoss if the file is damaged. Without `with_items`, the plan's lists stay empty.
absl::StatusOr<Plan> ReadPlan(const std::string& path, bool with_items = true);

// One record, to be appended to a journal.
std::string EncodeJournalEntry(const std::string& plan_id, const std::string& backend,
                               const std::vector<ItemResult>& results);

// Gives pending items the outcomes that the journal of `part` has for this plan. It stops quietly
// at a torn record, which is what a killed process leaves.
absl::Status ApplyJournal(const std::string& path, const std::string& part, Plan& plan);

}  // namespace layertap

#endif  // LAYERTAP_JOB_STORE_RECORDS_H_
