#include "layertap/job/precision_check.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/data/number_text.h"
#include "layertap/graph/marks.h"
#include "layertap/stream/columns.h"

namespace layertap {
namespace {

constexpr int32_t kCheckedRows = 8;

// The taps of each item that has a row, by the item's position.
using Rows = std::map<int32_t, TensorMap>;

absl::Status AddRows(const Assignment& assignment, const FeatureStream& stream,
                     const ItemList& items, std::span<const int32_t> positions, Rows& rows) {
  ListReader reader(items, positions, ArrayPorts(assignment.model));
  const auto keep = [&](const StreamedBatch& batch) -> absl::Status {
    int64_t row = 0;
    for (const StreamedItem& item : batch.items) {
      // The job itself says what is wrong with an item.
      if (!item.status.ok() || std::ssize(rows) == kCheckedRows) continue;
      TensorMap& taps = rows[positions[item.number]] = item.ragged;
      for (const auto& [name, values] : batch.features) {
        LAYERTAP_ASSIGN_OR_RETURN(Tensor own, values.Rows(row, row + 1));
        taps.Set(name, std::move(own));
      }
      ++row;
    }
    return absl::OkStatus();
  };
  const auto go_on = [&](int64_t) { return assignment.options.observer.CheckStop(); };
  return stream.Run(reader, {.on_batch = keep, .on_progress = go_on}).status();
}

// Of the first items that can be read.
absl::StatusOr<Rows> FirstRows(const Assignment& assignment, const ItemList& items) {
  Rows rows;
  // Each pass reads a compressed archive from its start, so passes that find nothing grow.
  int64_t count = kCheckedRows;
  for (int64_t tried = 0; tried < items.size() && rows.empty(); tried += count, count *= 2) {
    std::vector<int32_t> positions(std::min<int64_t>(items.size() - tried, count));
    std::iota(positions.begin(), positions.end(), tried);
    LAYERTAP_RETURN_IF_ERROR(AddRows(assignment, assignment.stream, items, positions, rows));
  }
  return rows;
}

// Nothing for one number or for whole numbers: zeros have no direction, and rounding decides the
// near ties behind indices. But NaN whenever only `reduced` has values that are not finite.
std::optional<double> Cosine(const Tensor& reduced, const Tensor& exact) {
  if (exact.dtype() != DType::kF32 && exact.dtype() != DType::kF16) return std::nullopt;
  const std::vector<float> a = reduced.ToFloats();
  const std::vector<float> b = exact.ToFloats();
  if (a.size() != b.size()) return std::nullopt;
  // What is not finite in f32 may spread further when it is rounded.
  const bool is_finite = std::ranges::all_of(b, [](float x) { return std::isfinite(x); });
  double ab = 0, aa = 0, bb = 0;
  bool is_whole = true;
  for (size_t i = 0; i < b.size(); ++i) {
    if (!is_finite && !(std::isfinite(a[i]) && std::isfinite(b[i]))) continue;
    ab += double{a[i]} * b[i];
    aa += double{a[i]} * a[i];
    bb += double{b[i]} * b[i];
    is_whole = is_whole && std::abs(b[i]) <= kMaxExactInteger && b[i] == std::floor(b[i]);
  }
  if ((is_whole || b.size() < 2) && std::isfinite(aa)) return std::nullopt;
  return aa == 0 ? 0 : ab / std::sqrt(aa * bb);
}

struct Lowest {
  // Cut and not rounded, so that a cosine below the limit never reads as the limit.
  std::string Text() const {
    return std::isnan(cosine) ? "not finite"
                              : absl::StrFormat("%.5f", std::floor(cosine * 1e5 + 1e-6) / 1e5);
  }

  double cosine;
  int32_t item;
};

std::optional<Lowest> LowestCosine(const std::string& tap, const Rows& reduced, const Rows& exact) {
  std::optional<Lowest> lowest;
  for (const auto& [item, taps] : exact) {
    const Tensor* ours = reduced.at(item).Find(tap);
    const Tensor* theirs = taps.Find(tap);
    if (ours == nullptr || theirs == nullptr) continue;
    const std::optional<double> cosine = Cosine(*ours, *theirs);
    if (cosine && (!lowest || std::isnan(*cosine) || *cosine < lowest->cosine)) {
      lowest = {*cosine, item};
    }
  }
  return lowest;
}

// One row at a time, which all threads share, so that it needs little memory beside its weights.
absl::StatusOr<Rows> InF32(const Assignment& assignment, const ItemList& items, const Rows& rows) {
  const FeatureStream& own = assignment.stream;
  const ExecutorOptions options = {.devices = "cpu:0",
                                   .threads = own.threads(),
                                   .batch_size = 1,
                                   .backends = assignment.options.executor.backends};
  LAYERTAP_ASSIGN_OR_RETURN(const FeatureStream stream,
                            FeatureStream::Start(assignment.model, own.recipes(), options));
  std::vector<int32_t> positions;
  positions.reserve(rows.size());
  for (const auto& [item, taps] : rows) positions.push_back(item);
  Rows exact;
  LAYERTAP_RETURN_IF_ERROR(AddRows(assignment, stream, items, positions, exact));
  return exact;
}

// What rounds less, and runs on the same devices.
std::string_view Finer(const Executor& executor) {
  if (executor.backend() != "cuda") return "f32";
  return executor.precision() == Precision::kBF16  ? "f16"
         : executor.precision() == Precision::kF16 ? "tf32"
                                                   : "f32";
}

}  // namespace

absl::Status CheckPrecision(const Assignment& assignment, const ItemList& items) {
  const JobOptions& options = assignment.options;
  const Executor& executor = assignment.stream.executor();
  if (!(options.min_cosine >= 0 && options.min_cosine <= 1)) {
    return InvalidArgument("options.min_cosine must be from 0 to 1, not ", options.min_cosine);
  }
  if (executor.precision() == Precision::kF32 || options.min_cosine == 0) return absl::OkStatus();
  LAYERTAP_ASSIGN_OR_RETURN(const Rows reduced, FirstRows(assignment, items));
  if (reduced.empty()) return absl::OkStatus();
  const absl::StatusOr<Rows> exact = InF32(assignment, items, reduced);
  if (absl::IsResourceExhausted(exact.status())) {
    return absl::ResourceExhaustedError(absl::StrCat(exact.status().message(),
                                                     ", while comparing the first rows with f32. ",
                                                     "options.min_cosine=0 leaves that out"));
  }
  LAYERTAP_RETURN_IF_ERROR(exact.status());

  std::vector<std::string> figures;
  std::string failure;
  for (const auto& [tap, type] : assignment.model.outputs()) {
    const std::optional<Lowest> lowest = LowestCosine(tap, reduced, *exact);
    figures.push_back(absl::StrCat(Quote(tap), " ", lowest ? lowest->Text() : "not compared"));
    if (!lowest || lowest->cosine >= options.min_cosine || !failure.empty()) continue;
    failure = absl::StrCat("the cosine of the tap ", Quote(tap), " to f32 is ", lowest->Text(),
                           " for ", Quote(items.ShownPath(items[lowest->item])));
  }
  const std::string_view precision = PrecisionName(executor.precision());
  options.observer.on_message(absl::StrCat("lowest cosine of ", precision, " to f32 in ",
                                           Counted(std::ssize(*exact), "row"), ": ",
                                           absl::StrJoin(figures, ", ")));
  if (failure.empty()) return absl::OkStatus();
  return FailedPrecondition(precision, " changes the features too much: ", failure,
                            ", and the limit is ", options.min_cosine,
                            ". Nothing was stored. Use options.precision=", Finer(executor),
                            ", or accept this with a lower options.min_cosine");
}

}  // namespace layertap
