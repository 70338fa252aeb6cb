#include "layertap/job/compute.h"

#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/memory.h"
#include "layertap/data/image/decode.h"
#include "layertap/job/row_writer.h"
#include "layertap/stream/columns.h"

namespace layertap {
namespace {

absl::StatusOr<std::vector<ItemResult>> ResultsOf(const StreamedBatch& batch, const Recipe& recipe,
                                                  const ItemList& items,
                                                  std::span<const int32_t> positions) {
  std::vector<ItemResult> results;
  for (const StreamedItem& item : batch.items) {
    const absl::Status& status = item.status;
    ItemResult& result = results.emplace_back(ItemResult{positions[item.number],
                                                         {.state = Outcome::State::kDone,
                                                          .cut = item.size.cut,
                                                          .width = item.size.width,
                                                          .height = item.size.height,
                                                          .tokens = item.size.tokens,
                                                          .content = item.content}});
    if (status.ok()) continue;
    if (absl::IsAborted(status)) {
      result.outcome.state = Outcome::State::kOutdated;
      continue;
    }
    if (!recipe.may_skip()) return status;
    result.outcome.state = Outcome::State::kSkipped;
    result.outcome.unreadable =
        absl::IsUnavailable(status) ||
        (!item.content.known() && items[result.item].stamp.size <= kMaxImageFileBytes);
    result.reason = status.message();
  }
  return results;
}

}  // namespace

absl::Status ComputeRows(const Assignment& assignment, const Plan& plan,
                         std::span<const int32_t> todo, PartWriter& part, JobTotals& totals) {
  const FeatureStream stream = StreamFor(assignment, plan.spec);
  ListReader reader(plan.items, todo, ArrayPorts(assignment.model));
  RowWriter writer(plan, assignment.options, stream.threads(), part, totals);
  const StreamPass pass = {.on_batch = [&](const StreamedBatch& batch) -> absl::Status {
                             LAYERTAP_ASSIGN_OR_RETURN(
                                 auto results,
                                 ResultsOf(batch, *stream.recipes()[0], plan.items, todo));
                             return writer.Write(std::move(results), batch.features, batch.items);
                           },
                           .on_progress = [&](int64_t done) -> absl::Status {
                             LAYERTAP_RETURN_IF_ERROR(part.CommitIfDue());
                             return assignment.options.observer.Report(
                                 {JobProgress::Phase::kExtracting, done, reader.size()});
                           }};
  const absl::StatusOr<StreamWaits> waits =
      CatchOutOfMemory([&] { return stream.Run(reader, pass); });
  absl::Status committed = part.Commit();
  // A failed commit matters more than an interruption, which promises that the work is saved.
  if (!committed.ok() && (waits.ok() || absl::IsCancelled(waits.status()))) return committed;
  LAYERTAP_RETURN_IF_ERROR(waits.status());
  totals.waits.reading += waits->reading;
  totals.waits.decoding += waits->preparing;
  totals.waits.inference += waits->inference;
  totals.waits.writing += waits->callbacks;
  return absl::OkStatus();
}

absl::Status CheckItems(
    const Assignment& assignment, const FeatureSpec& spec, const ItemList& items,
    std::span<const int32_t> positions, std::function<bool(std::string_view)> only_prepare,
    const std::function<absl::Status(const StreamedBatch&, std::vector<ItemResult>)>& use) {
  const FeatureStream stream = StreamFor(assignment, spec);
  ListReader reader(items, positions, ArrayPorts(assignment.model));
  const StreamPass pass = {.on_batch = [&](const StreamedBatch& batch) -> absl::Status {
                             LAYERTAP_ASSIGN_OR_RETURN(
                                 auto results,
                                 ResultsOf(batch, *stream.recipes()[0], items, positions));
                             return use(batch, std::move(results));
                           },
                           .on_progress =
                               [&](int64_t done) {
                                 return assignment.options.observer.Report(
                                     {JobProgress::Phase::kChecking, done, reader.size()});
                               },
                           .only_prepare = std::move(only_prepare)};
  return stream.Run(reader, pass).status();
}

}  // namespace layertap
