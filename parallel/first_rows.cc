#include "layertap/parallel/first_rows.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/parallel/jumps.h"
#include "layertap/parallel/self_check.h"

namespace layertap {
namespace {

// An output with fewer numbers in a row may be near 0 by chance, where any rounding looks large.
// So may any output of inputs that do not vary. Its error is measured against a length of at
// least 1.
constexpr size_t kFewNumbers = 8;

bool HasRows(const Port& port) { return BatchAxis(port.type.dims) == 0; }

bool AllFinite(const TensorMap& tensors) {
  return std::ranges::all_of(tensors, [](const TensorMap::Entry& entry) {
    return std::ranges::all_of(entry.second.ToFloats(), [](float x) { return std::isfinite(x); });
  });
}

// The host cannot look into an input on a GPU, and takes it to vary.
bool IsTelling(const Batch& batch, RowRange rows) {
  const std::vector<Port>& ports = batch.variant()->inputs;
  for (size_t i = 0; i < ports.size(); ++i) {
    const Tensor& input = batch.input(i);
    if (!input.device().empty()) return true;
    std::span<const std::byte> row = input.bytes();
    if (HasRows(ports[i])) {
      const size_t size = row.size() / batch.rows();
      row = row.subspan(rows.begin * size, size);
    }
    const size_t element = ByteSize(input.dtype());
    if (row.size() == element || !std::equal(row.begin() + element, row.end(), row.begin())) {
      return true;
    }
  }
  return ports.empty();
}

absl::StatusOr<TensorMap> Repeat(const Variant& variant, const CpuAnswer& answer, int64_t rows) {
  TensorMap inputs = answer.inputs;
  for (const Port& port : variant.inputs) {
    if (!HasRows(port) || rows == answer.rows) continue;
    const std::span<const std::byte> from = answer.inputs.Find(port.name)->bytes();
    LAYERTAP_ASSIGN_OR_RETURN(
        TensorBuffer buffer,
        TensorBuffer::Allocate(port.type.dtype, Resolve(port.type.dims, rows)));
    for (std::span<std::byte> to = buffer.bytes(); !to.empty();) {
      const size_t size = std::min(to.size(), from.size());
      std::memcpy(to.data(), from.data(), size);
      to = to.subspan(size);
    }
    inputs.Set(port.name, std::move(buffer).Freeze());
  }
  return inputs;
}

}  // namespace

bool FirstRowsCheck::Wants(const Batch& batch, RowRange rows, int64_t chunk_rows) const {
  if (rows.count == 0) return false;
  const Variant& variant = *batch.variant();
  // Photos may each have a size of their own, and the CPU must not hold the GPU back for good.
  const auto allowed = std::chrono::seconds(30) + (std::chrono::steady_clock::now() - start_) / 20;
  const bool is_new = (variant.size.empty() || spent_ < allowed) &&
                      !passed_.contains({variant.size, pipeline_.Padded(variant, chunk_rows)});
  return is_new || (!told_ && IsTelling(batch, rows));
}

absl::StatusOr<TensorMap> FirstRowsCheck::AskCpu(const Batch& batch, const TensorMap& inputs) {
  if (!shared_.cpu || shared_.cpu_constants.lock() != batch.snapshot()) {
    LAYERTAP_ASSIGN_OR_RETURN(
        shared_.cpu,
        Executor::Create(batch.snapshot()->model,
                         {.devices = "cpu:0", .threads = pipeline_.workload().threads}));
    shared_.cpu_constants = batch.snapshot();
  }
  absl::StatusOr<TensorMap> outputs = shared_.cpu->Run(inputs);
  if (batch.variant()->size.empty()) shared_.cpu.reset();
  return outputs;
}

absl::StatusOr<Tensor> FirstRowsCheck::Sample(const Tensor& input,
                                              const std::vector<RowRange>& parts) {
  std::vector<Tensor> pieces;
  Shape shape = input.shape();
  if (parts.empty()) {
    pieces.push_back(input);
  } else {
    shape[0] = 0;
  }
  for (const auto [begin, count] : parts) {
    LAYERTAP_ASSIGN_OR_RETURN(pieces.emplace_back(), input.Rows(begin, begin + count));
    shape[0] += count;
  }
  LAYERTAP_ASSIGN_OR_RETURN(TensorBuffer buffer, TensorBuffer::Allocate(input.dtype(), shape));
  const size_t size = buffer.bytes().size() / pieces.size();
  for (size_t i = 0; i < pieces.size(); ++i) {
    LAYERTAP_RETURN_IF_ERROR(pipeline_.Fetch(pieces[i], buffer.bytes().subspan(i * size, size)));
  }
  return std::move(buffer).Freeze();
}

absl::StatusOr<std::shared_ptr<const CpuAnswer>> FirstRowsCheck::Answer(const Batch& batch,
                                                                        RowRange rows) {
  const Workload& workload = pipeline_.workload();
  const bool telling = IsTelling(batch, rows);
  const std::scoped_lock lock(shared_.mutex);
  if (const auto& known = shared_.answer;
      known != nullptr && known->size == batch.variant()->size && (known->telling || !telling) &&
      known->constants.lock() == batch.snapshot()) {
    return known;
  }
  std::vector<RowRange> parts = {rows};
  if (workload.splits_rows && rows.count > 2) {
    parts = {{rows.begin, 1}, {rows.begin + rows.count - 1, 1}};
  }
  CpuAnswer answer = {.size = batch.variant()->size,
                      .rows = parts[0].count * std::ssize(parts),
                      .telling = telling,
                      .constants = batch.snapshot()};
  const std::vector<Port>& ports = batch.variant()->inputs;
  for (size_t i = 0; i < ports.size(); ++i) {
    LAYERTAP_ASSIGN_OR_RETURN(
        Tensor sample, Sample(batch.input(i), HasRows(ports[i]) ? parts : std::vector<RowRange>()));
    answer.inputs.Set(ports[i].name, std::move(sample));
  }
  LAYERTAP_ASSIGN_OR_RETURN(answer.outputs, AskCpu(batch, answer.inputs));
  auto made = std::make_shared<const CpuAnswer>(std::move(answer));
  if (workload.splits_rows) shared_.answer = made;
  return made;
}

absl::Status FirstRowsCheck::Compare(const Batch& repeated, const CpuAnswer& answer) {
  const std::vector<Jump> jumps = JumpsOfOutputs(repeated.snapshot()->model.graph());
  // A GPU may spread a NaN further than the CPU does.
  const bool finite = AllFinite(answer.inputs) && AllFinite(answer.outputs);
  const std::vector<Port>& ports = repeated.variant()->outputs;
  for (size_t i = 0; i < ports.size(); ++i) {
    const bool by_row = pipeline_.workload().splits_rows && HasRows(ports[i]);
    const std::vector<float> expected = answer.outputs.Find(ports[i].name)->ToFloats();
    const std::vector<float> actual = repeated.output(i).ToFloats();
    const size_t size = expected.size() / (by_row ? answer.rows : 1);
    const double tolerance =
        ModelTolerance(jumps[i] == Jump::kStep ? Precision::kBF16 : precision_);
    const double least_length = size < kFewNumbers || !answer.telling ? 1.0 : 0.0;
    for (int64_t row = 0; row < (by_row ? repeated.rows() : 1); ++row) {
      // Such a row would be computed again.
      if (precision_ != Precision::kF32 && repeated.Overflowed(row)) continue;
      const double error =
          RelativeError(std::span(actual).subspan(row * size, size),
                        std::span(expected).subspan(row % answer.rows * size, size),
                        {.least_length = least_length, .skip_not_finite = !finite});
      if (error <= tolerance) continue;
      if (jumps[i] == Jump::kChoice) {
        notes_.push_back(absl::StrCat(
            Quote(ports[i].name), " on ", pipeline_.device().info().name,
            " differs from the CPU's. It follows a sort or a search for the largest value, where "
            "rounding decides a near tie. To check the GPU, tap a layer before that"));
        break;
      }
      return DataLoss(Quote(ports[i].name), " differs from the CPU's in row ", row,
                      " of a batch of ", repeated.rows(), ", with a relative L2 error of ", error,
                      " where ", tolerance, " is allowed");
    }
  }
  return absl::OkStatus();
}

absl::Status FirstRowsCheck::Run(const Batch& batch, RowRange rows, int64_t chunk_rows) {
  const auto started = std::chrono::steady_clock::now();
  const Variant& variant = *batch.variant();
  LAYERTAP_ASSIGN_OR_RETURN(const auto answer, Answer(batch, rows));
  const std::vector<int64_t> sizes = pipeline_.IsCompiledAhead(variant)
                                         ? pipeline_.sizes()
                                         : std::vector{pipeline_.Padded(variant, chunk_rows)};
  for (const int64_t size : sizes) {
    LAYERTAP_ASSIGN_OR_RETURN(const TensorMap inputs, Repeat(variant, *answer, size));
    LAYERTAP_ASSIGN_OR_RETURN(const std::shared_ptr<Batch> repeated,
                              Batch::Create(batch.snapshot(), batch.variant(), inputs, {}));
    LAYERTAP_RETURN_IF_ERROR(pipeline_.Run({repeated, {0, size}}));
    if (const absl::Status same = Compare(*repeated, *answer); !same.ok()) {
      return DataLoss(
          "the GPU computes wrong rows: ", same.message(), ". Run `layertap doctor`, or use ",
          precision_ == Precision::kF32 ? "options.devices=cpu" : "options.precision=f32");
    }
  }
  for (const int64_t size : sizes) passed_.emplace(variant.size, size);
  spent_ += std::chrono::steady_clock::now() - started;
  told_ = told_ || answer->telling;
  return absl::OkStatus();
}

}  // namespace layertap
