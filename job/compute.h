// A job's use of the stream: from a plan's items to committed rows, or only to their hashes.
#ifndef LAYERTAP_JOB_COMPUTE_H_
#define LAYERTAP_JOB_COMPUTE_H_

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/job/plan/plan.h"
#include "layertap/job/start.h"
#include "layertap/job/store/part_writer.h"

namespace layertap {

// Computes the plan's items at the positions `todo`, and adds to `totals`. What was computed is
// committed to `part` even when the stream fails or is stopped.
absl::Status ComputeRows(const Assignment& assignment, const Plan& plan,
                         std::span<const int32_t> todo, PartWriter& part, JobTotals& totals);

// Streams the items at these positions without storing anything, and reports that as checking.
// `only_prepare` is as in StreamPass. `use` gets each batch with a result for each of its items.
absl::Status CheckItems(
    const Assignment& assignment, const FeatureSpec& spec, const ItemList& items,
    std::span<const int32_t> positions, std::function<bool(std::string_view)> only_prepare,
    const std::function<absl::Status(const StreamedBatch&, std::vector<ItemResult>)>& use);

}  // namespace layertap

#endif  // LAYERTAP_JOB_COMPUTE_H_
