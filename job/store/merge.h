// The last step of a job: from parts to finished files.
#ifndef LAYERTAP_JOB_STORE_MERGE_H_
#define LAYERTAP_JOB_STORE_MERGE_H_

#include "absl/status/status.h"
#include "layertap/job/observer.h"
#include "layertap/job/plan/plan.h"
#include "layertap/job/store/folder.h"

namespace layertap {

// Builds the finished files beside the parts, and commits. `plan` must have no pending item, and
// becomes the complete plan. The caller holds the folder's lock. After a failure or a kill, nothing
// is lost and the merge can start again. Rows that fail their checksums are stored as pending, and
// the merge fails with kDataLoss. A plan without rows fails too. Up to `threads` helpers read,
// check and encode the rows.
absl::Status Merge(const ResultFolder& folder, Plan& plan, int threads,
                   const JobObserver& observer);

}  // namespace layertap

#endif  // LAYERTAP_JOB_STORE_MERGE_H_
