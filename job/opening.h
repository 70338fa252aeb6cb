// Deciding what a job does with what it finds in its result folder. Nothing here changes the
// result.
#ifndef LAYERTAP_JOB_OPENING_H_
#define LAYERTAP_JOB_OPENING_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/sources/listing.h"
#include "layertap/job/options.h"
#include "layertap/job/plan/plan.h"
#include "layertap/job/start.h"
#include "layertap/job/store/folder.h"

namespace layertap {

struct Opening {
  // With all that is committed so far.
  Plan plan;
  // Whether the plan has yet to be stored.
  bool is_new = true;
  // If present, the folder starts afresh, and these files go first.
  std::optional<std::vector<std::string>> files_to_remove;
  // The positions of the items that this shard has to compute.
  std::vector<int32_t> todo;
  int64_t pruned = 0;
};

struct FolderState {
  // What ResultFolder::ReadState gave.
  absl::StatusOr<std::optional<Plan>> stored;
  // Whether other processes are following the stored plan.
  bool others_running = false;
  // Of the inputs, if they have been listed already.
  std::optional<Listing> listing;
};

// A shard joins an unfinished plan that was made from the same inputs. Otherwise the inputs are
// listed, and a new plan keeps what it can of the old one. Fails for other settings, and where the
// job would replace a file that Layertap did not write, an input or the model.
absl::StatusOr<Opening> OpenJob(const ResultFolder& folder, FolderState state,
                                const Assignment& assignment);

// Lists the inputs anew after some have changed under `plan`. All the work goes to this shard,
// since the others have ended.
absl::StatusOr<Opening> ReopenJob(const ResultFolder& folder, Plan plan,
                                  const Assignment& assignment);

}  // namespace layertap

#endif  // LAYERTAP_JOB_OPENING_H_
