#include "layertap/job/pipeline.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <optional>
#include <set>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/memory.h"
#include "layertap/core/text.h"
#include "layertap/job/stopwatch.h"
#include "layertap/parallel/self_check.h"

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

class Pipeline {
 public:
  Pipeline(const Plan& plan, std::span<const int32_t> todo, const Executor& executor,
           const PipelineOptions& options, PartWriter& part, const JobObserver& observer)
      : plan_(plan),
        total_(todo.size()),
        executor_(executor),
        options_(options),
        part_(part),
        observer_(observer),
        loader_(plan.items, todo, options.loading) {}

  absl::StatusOr<JobTotals> Run() {
    while (true) {
      LAYERTAP_RETURN_IF_ERROR(observer_.Report(
          {JobProgress::Phase::kExtracting, totals_.rows + totals_.skipped + outdated_, total_}));
      if (loader_.exhausted() && flying_.empty()) break;
      LAYERTAP_RETURN_IF_ERROR(Step());
      const Stopwatch committing;
      LAYERTAP_RETURN_IF_ERROR(part_.CommitIfDue());
      totals_.waits.writing += committing.seconds();
    }
    const double loading = std::max(loader_.reading_seconds() + loader_.decoding_seconds(), 1e-9);
    totals_.waits.reading = starved_seconds_ * loader_.reading_seconds() / loading;
    totals_.waits.decoding = starved_seconds_ * loader_.decoding_seconds() / loading;
    return totals_;
  }

 private:
  struct Flight {
    std::vector<ItemResult> results;
    // Absent if every item was skipped.
    std::optional<PendingRun> run;
  };

  // Submits a batch if one is ready and there is room, and else finishes the oldest.
  absl::Status Step() {
    const Stopwatch waiting;
    const bool hungry = !loader_.exhausted() && flying_.size() < kBatchesInFlight;
    if (hungry && loader_.AwaitNext(std::chrono::milliseconds(flying_.empty() ? 100 : 0))) {
      starved_seconds_ += waiting.seconds();
      return SubmitNext();
    }
    absl::StatusOr<TensorMap> features = TensorMap();
    if (!flying_.empty() && flying_.front().run) features = flying_.front().run->Wait();
    (hungry ? starved_seconds_ : totals_.waits.inference) += waiting.seconds();
    LAYERTAP_RETURN_IF_ERROR(features.status());
    if (flying_.empty()) return absl::OkStatus();
    const Stopwatch writing;
    LAYERTAP_RETURN_IF_ERROR(Write(std::move(flying_.front().results), *features));
    flying_.pop_front();
    totals_.waits.writing += writing.seconds();
    return absl::OkStatus();
  }

  absl::Status SubmitNext() {
    LAYERTAP_ASSIGN_OR_RETURN(LoadedBatch batch, loader_.TakeNext());
    Flight& flight = flying_.emplace_back(Flight{std::move(batch.results)});
    if (batch.rows > 0) {
      LAYERTAP_ASSIGN_OR_RETURN(flight.run, executor_.Submit(batch.inputs));
      if (!std::exchange(checked_, true))
        return CheckFirstBatch(executor_, batch.inputs, *flight.run);
    }
    return absl::OkStatus();
  }

  absl::Status Write(std::vector<ItemResult> results, const TensorMap& features) {
    const int64_t row_bytes = plan_.settings.layout.row_bytes();
    rows_.resize(results.size() * row_bytes);
    int64_t row = 0;
    absl::Status stop;
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].outcome.done()) {
        StoreRow(features, row, &rows_[row * row_bytes], results[i]);
        ++row;
      } else if (results[i].outcome.outdated()) {
        ++outdated_;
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

  void StoreRow(const TensorMap& features, int64_t row, char* target, ItemResult& result) {
    for (const Column& column : plan_.settings.layout.columns) {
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
                         ? " overflows f16 and is stored as infinity: use --output-dtype f32"
                         : " holds NaN or infinity"));
  }

  std::string PathOf(const ItemResult& result) const {
    return Quote(plan_.items.ShownPath(plan_.items[result.item]));
  }

  const Plan& plan_;
  const int64_t total_;
  const Executor& executor_;
  const PipelineOptions& options_;
  PartWriter& part_;
  const JobObserver& observer_;
  Loader loader_;
  std::deque<Flight> flying_;
  std::string rows_;
  std::set<std::string> warned_;
  bool checked_ = false;
  JobTotals totals_;
  int64_t outdated_ = 0;
  // The time during which the executor had room for a batch that was not ready.
  double starved_seconds_ = 0;
};

}  // namespace

absl::StatusOr<JobTotals> RunPipeline(const Plan& plan, std::span<const int32_t> todo,
                                      const Executor& executor, const PipelineOptions& options,
                                      PartWriter& part, const JobObserver& observer) {
  absl::StatusOr<JobTotals> totals = CatchOutOfMemory(
      [&] { return Pipeline(plan, todo, executor, options, part, observer).Run(); });
  absl::Status committed = part.Commit();
  // A failed commit matters more than an interruption, which promises that the work is saved.
  if (!committed.ok() && (totals.ok() || absl::IsCancelled(totals.status()))) return committed;
  return totals;
}

}  // namespace layertap
