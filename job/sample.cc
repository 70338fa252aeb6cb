#include "layertap/job/sample.h"

#include <algorithm>
#include <utility>

#include "layertap/core/status_macros.h"
#include "layertap/job/compute.h"
#include "layertap/stream/columns.h"

namespace layertap {
namespace {

// The position of the middle one in part `part` of `parts` equal parts.
int64_t MiddleOf(int64_t part, int64_t parts, int64_t count) {
  return (2 * part + 1) * count / (2 * parts);
}

// A longer text and a larger file tend to give a larger row. So the sample is spread evenly over
// the items' sizes, which gives a far better mean than a random one.
std::vector<int32_t> ChooseSample(const Plan& plan) {
  constexpr int64_t kMaxCandidates = 1 << 16;
  const int64_t pending = Count(plan).pending;
  const int64_t wanted = std::min(pending, kMaxCandidates);
  std::vector<std::pair<int64_t, int32_t>> candidates;
  for (int32_t item = 0, seen = 0; std::ssize(candidates) < wanted; ++item) {
    if (plan.outcomes[item].pending() &&
        seen++ == MiddleOf(std::ssize(candidates), wanted, pending))
      candidates.emplace_back(plan.items[item].stamp.size, item);
  }
  std::ranges::sort(candidates);
  std::vector<int32_t> sample(std::min(wanted, kSampleItems));
  for (int64_t i = 0; i < std::ssize(sample); ++i)
    sample[i] = candidates[MiddleOf(i, std::ssize(sample), wanted)].second;
  std::ranges::sort(sample);
  return sample;
}

absl::StatusOr<PendingRows> Sample(const Assignment& assignment, const Plan& plan) {
  const FeatureLayout& layout = plan.spec.layout;
  const std::vector<int32_t> sample = InReadingOrder(assignment, plan.items, ChooseSample(plan));
  PendingRows rows = {std::vector<double>(layout.columns.size()), std::ssize(sample)};
  if (sample.empty()) return rows;
  const auto add = [&](const StreamedBatch& batch, const auto& /*results*/) -> absl::Status {
    for (const StreamedItem& item : batch.items) {
      if (!item.status.ok()) continue;
      const absl::StatusOr<std::vector<Shape>> shapes =
          ShapesOfItem(assignment.model, layout.columns, item.size);
      // The job skips an item whose size the model refuses, or pads it if it is a short text.
      if (absl::IsInvalidArgument(shapes.status())) continue;
      LAYERTAP_RETURN_IF_ERROR(shapes.status());
      for (size_t i = 0; i < shapes->size(); ++i)
        rows.column_bytes[i] += ElementCount((*shapes)[i]) * ByteSize(layout.columns[i].dtype);
    }
    return absl::OkStatus();
  };
  LAYERTAP_RETURN_IF_ERROR(CheckItems(
      assignment, plan.spec, plan.items, sample, [](std::string_view) { return true; }, add));
  for (double& bytes : rows.column_bytes) bytes /= rows.sampled;
  return rows;
}

}  // namespace

absl::StatusOr<PendingRows> EstimatePendingRows(const Assignment& assignment,
                                                const Opening& opening) {
  const Plan& plan = opening.plan;
  const std::vector<Column>& columns = plan.spec.layout.columns;
  // Shards open the folder one at a time, and the one that stored the plan has checked the space.
  if (plan.spec.layout.varies() && (opening.is_new || assignment.options.dry_run))
    return Sample(assignment, plan);
  const FeatureExtent done = ExtentOf(plan);
  PendingRows rows = {std::vector<double>(columns.size())};
  for (size_t i = 0; i < columns.size(); ++i) {
    rows.column_bytes[i] = done.rows == 0 ? columns[i].row_bytes()
                                          : static_cast<double>(done.column_bytes[i]) / done.rows;
  }
  return rows;
}

}  // namespace layertap
