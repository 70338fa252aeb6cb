// Deciding what a job does with what it finds in its result folder. Nothing here writes.
#ifndef LAYERTAP_JOB_OPENING_H_
#define LAYERTAP_JOB_OPENING_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/listing.h"
#include "layertap/job/folder.h"
#include "layertap/job/options.h"
#include "layertap/job/plan.h"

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
};

// A shard joins an unfinished plan that was made from the same inputs. Otherwise `list` is called,
// and a new plan keeps what it can of the old one. Fails for other settings, and where the job
// would replace a file that Layertap did not write.
absl::StatusOr<Opening> OpenJob(const ResultFolder& folder, FolderState state,
                                const Settings& settings, const JobOptions& options,
                                const std::function<absl::StatusOr<Listing>()>& list);

}  // namespace layertap

#endif  // LAYERTAP_JOB_OPENING_H_
