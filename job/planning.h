// From today's listing and the folder's earlier plan to the plan that this job follows.
#ifndef LAYERTAP_JOB_PLANNING_H_
#define LAYERTAP_JOB_PLANNING_H_

#include <cstdint>
#include <string>

#include "layertap/data/listing.h"
#include "layertap/job/plan.h"

namespace layertap {

struct PlanningOptions {
  std::string request;
  int64_t max_pixels = 0;
  // Whether to drop the rows of files that are no longer among the inputs.
  bool prune = false;
};

// Every item is pending, unless the listing could not reach it.
Plan FirstPlan(Listing listing, const Settings& settings, const PlanningOptions& options);

// Items that have not changed keep their outcomes. The row of a vanished file keeps its place after
// the item that it followed. Adds the number of dropped rows to `pruned`.
Plan NextPlan(const Plan& previous, const Listing& listing, const Settings& settings,
              const PlanningOptions& options, int64_t& pruned);

// Whether the two plans give the same result folder.
bool SameResult(const Plan& a, const Plan& b);

}  // namespace layertap

#endif  // LAYERTAP_JOB_PLANNING_H_
