// Finding the items of an earlier run among today's inputs: by their stamps, or else by content.
#ifndef LAYERTAP_JOB_PLAN_MATCHING_H_
#define LAYERTAP_JOB_PLAN_MATCHING_H_

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/job/plan/plan.h"

namespace layertap {

inline constexpr int32_t kNoMatch = -1;

struct Matching {
  // For each listed item, the earlier item whose outcome it takes, or kNoMatch. Several may take
  // one.
  std::vector<int32_t> origins;
  // The listed items that had to be hashed and could not be read, by position.
  std::map<int32_t, ItemResult> unread;
};

// Matches the items that have the same path and stamp as before. It reads none, but does open a
// file that could not be read before. With `retry_skipped`, only rows are matched.
Matching MatchUnchanged(const Plan& previous, const ItemList& listed, bool retry_skipped);

// Reads the listed items at these positions, and passes on a result for each.
using Hasher = std::function<absl::Status(std::span<const int32_t> positions,
                                          const std::function<void(ItemResult)>& on_result)>;

// Matches further items by their hashes. It reads only those that have the size of an earlier item
// which is still missing, so new files cost nothing as long as the old ones are all in place.
absl::Status MatchByContent(const Plan& previous, const ItemList& listed, bool retry_skipped,
                            const Hasher& hash, Matching& matching);

}  // namespace layertap

#endif  // LAYERTAP_JOB_PLAN_MATCHING_H_
