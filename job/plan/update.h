// From today's listing and the folder's earlier plan to the plan that this job follows.
#ifndef LAYERTAP_JOB_PLAN_UPDATE_H_
#define LAYERTAP_JOB_PLAN_UPDATE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/sources/listing.h"
#include "layertap/job/observer.h"
#include "layertap/job/plan/matching.h"
#include "layertap/job/plan/plan.h"

namespace layertap {

struct PlanningOptions {
  std::string request;
  int64_t max_pixels = 0;
  // Whether to drop the rows of vanished inputs.
  bool prune = false;
};

// Every item is pending, unless the listing could not reach it.
Plan FirstPlan(Listing listing, const FeatureSpec& spec, const PlanningOptions& options);

// Matched items keep their outcomes. An earlier row has vanished if its content is found nowhere
// and no other content has taken its path. It then keeps its place after the item that it followed,
// or is dropped and counted in `pruned`.
Plan NextPlan(const Plan& previous, const Listing& listing, const Matching& matching,
              const FeatureSpec& spec, const PlanningOptions& options, int64_t& pruned);

// For a plan without pending items: drops the vanished rows that have a successor by now.
void DropReplacedRows(Plan& plan);
void EraseItems(Plan& plan, const std::vector<bool>& erased);

// Whether the two plans give the same result folder.
bool SameResult(const Plan& a, const Plan& b);

// The path of an input whose outcome may no longer hold, since it has changed after the listing.
absl::StatusOr<std::optional<std::string>> FindChangedInput(const Plan& plan,
                                                            const JobObserver& observer);

}  // namespace layertap

#endif  // LAYERTAP_JOB_PLAN_UPDATE_H_
