#include "layertap/job/compute.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/memory.h"
#include "layertap/core/text.h"
#include "layertap/data/image/decode.h"

namespace layertap {
namespace {

constexpr int64_t kSkipsToShow = 5;

enum class Fault { kNone, kNotFinite, kOverflow };

// `target` need not be aligned.
Fault StoreFloats(std::span<const float> values, DType dtype, char* target) {
  // Halfway between the largest f16 and the next power of two: from here on, values round up.
  constexpr uint32_t kOverflowBits = std::bit_cast<uint32_t>(65520.0F);
  constexpr uint32_t kInfinityBits = 0x7f800000;
  uint32_t largest = 0;
  for (const float value : values)
    largest = std::max(largest, std::bit_cast<uint32_t>(value) & 0x7fffffff);
  if (dtype == DType::kF32) {
    std::memcpy(target, values.data(), values.size_bytes());
  } else {
    for (size_t i = 0; i < values.size(); ++i) {
      const uint16_t half = FloatToF16(values[i]);
      std::memcpy(target + 2 * i, &half, 2);
    }
  }
  if (largest >= kInfinityBits) return Fault::kNotFinite;
  return dtype == DType::kF16 && largest >= kOverflowBits ? Fault::kOverflow : Fault::kNone;
}

absl::StatusOr<std::vector<ItemResult>> ResultsOf(const StreamedBatch& batch, const Recipe& recipe,
                                                  const ItemList& items,
                                                  std::span<const int32_t> positions) {
  std::vector<ItemResult> results;
  for (const auto& [number, status, content, size] : batch.items) {
    ItemResult& result = results.emplace_back(ItemResult{positions[number],
                                                         {.state = Outcome::State::kDone,
                                                          .width = size.width,
                                                          .height = size.height,
                                                          .content = content}});
    if (status.ok()) continue;
    if (absl::IsAborted(status)) {
      result.outcome.state = Outcome::State::kOutdated;
      continue;
    }
    if (!recipe.may_skip()) return status;
    result.outcome.state = Outcome::State::kSkipped;
    result.outcome.unreadable =
        absl::IsUnavailable(status) ||
        (!content.known() && items[result.item].stamp.size <= kMaxImageFileBytes);
    result.reason = status.message();
  }
  return results;
}

// Turns batches of features into the rows of a part.
class RowWriter {
 public:
  RowWriter(const Plan& plan, const JobOptions& options, PartWriter& part, JobTotals& totals)
      : plan_(plan), options_(options), observer_(options.observer), part_(part), totals_(totals) {}

  absl::Status Write(std::vector<ItemResult> results, const TensorMap& features) {
    const int64_t row_bytes = plan_.spec.layout.row_bytes();
    rows_.resize(results.size() * row_bytes);
    int64_t row = 0;
    absl::Status stop;
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].outcome.done()) {
        StoreRow(features, row, &rows_[row * row_bytes], results[i]);
        ++row;
      } else if (results[i].outcome.outdated()) {
        continue;
      } else if (options_.fail_on_error) {
        stop = InvalidArgument(PathOf(results[i]), ": ", Printable(results[i].reason));
        results.resize(i);
      } else if (++totals_.skipped <= kSkipsToShow) {
        observer_.on_message(
            absl::StrCat("skipped ", PathOf(results[i]), ": ", Printable(results[i].reason)));
      }
    }
    totals_.rows += row;
    LAYERTAP_RETURN_IF_ERROR(part_.Append(
        std::move(results), std::string_view(rows_).substr(0, row * row_bytes), row_bytes));
    return stop;
  }

 private:
  void StoreRow(const TensorMap& features, int64_t row, char* target, ItemResult& result) {
    for (const Column& column : plan_.spec.layout.columns) {
      const Tensor& tensor = *features.Find(column.name);
      const int64_t count = ElementCount(column.shape);
      if (tensor.dtype() != DType::kF32) {
        std::memcpy(target, &tensor.bytes()[row * column.row_bytes()], column.row_bytes());
      } else if (const Fault fault = StoreFloats(tensor.values<float>().subspan(row * count, count),
                                                 column.dtype, target);
                 fault != Fault::kNone) {
        result.outcome.non_finite = true;
        Warn(column, fault, result);
      }
      target += column.row_bytes();
    }
  }

  // Once for each tap.
  void Warn(const Column& column, Fault fault, const ItemResult& result) {
    if (!warned_.insert(column.name).second) return;
    observer_.on_message(
        absl::StrCat("warning: ", Quote(column.name), " of ", PathOf(result),
                     fault == Fault::kOverflow
                         ? " overflows f16 and is stored as infinity: use options.output_dtype=f32"
                         : " holds NaN or infinity"));
  }

  std::string PathOf(const ItemResult& result) const {
    return Quote(plan_.items.ShownPath(plan_.items[result.item]));
  }

  const Plan& plan_;
  const JobOptions& options_;
  const JobObserver& observer_;
  PartWriter& part_;
  JobTotals& totals_;
  std::string rows_;
  std::set<std::string> warned_;
};

}  // namespace

absl::Status ComputeRows(const Assignment& assignment, const Plan& plan,
                         std::span<const int32_t> todo, PartWriter& part, JobTotals& totals) {
  const FeatureStream stream = StreamFor(assignment, plan.spec);
  ListReader reader(plan.items, todo, assignment.model.inputs());
  RowWriter writer(plan, assignment.options, part, totals);
  const StreamPass pass = {.on_batch = [&](const StreamedBatch& batch) -> absl::Status {
                             LAYERTAP_ASSIGN_OR_RETURN(
                                 auto results,
                                 ResultsOf(batch, *stream.recipes()[0], plan.items, todo));
                             return writer.Write(std::move(results), batch.features);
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
  ListReader reader(items, positions, assignment.model.inputs());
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
