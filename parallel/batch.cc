#include "layertap/parallel/batch.h"

#include <algorithm>

#include "layertap/core/errors.h"
#include "layertap/core/memory.h"
#include "layertap/core/text.h"
#include "layertap/graph/graph.h"

namespace layertap {
namespace {

absl::Status CheckNames(const std::vector<Port>& ports, const TensorMap& inputs) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const Port& port : ports) names.push_back(port.name);
  for (const auto& entry : inputs) {
    if (std::ranges::find(names, entry.first) != names.end()) continue;
    return InvalidArgument("the model has no input ", Quote(entry.first),
                           SuggestNames(entry.first, names));
  }
  for (const Port& port : ports) {
    if (inputs.Find(port.name) != nullptr) continue;
    return InvalidArgument("input ", Quote(port.name), " (", ToString(port.type), ") is missing");
  }
  return absl::OkStatus();
}

// The number of rows. A model without a batch axis runs once.
absl::StatusOr<int64_t> CheckShapes(const std::vector<Port>& ports, const TensorMap& inputs) {
  const Port* first = nullptr;
  int64_t rows = 1;
  for (const Port& port : ports) {
    const Tensor& tensor = *inputs.Find(port.name);
    const bool has_rows = BatchAxis(port.type.dims) == 0 && !tensor.shape().empty();
    const int64_t own_rows = has_rows ? tensor.shape()[0] : 1;
    if (tensor.dtype() != port.type.dtype || tensor.shape() != Resolve(port.type.dims, own_rows)) {
      return InvalidArgument("input ", Quote(port.name), " must be ", ToString(port.type),
                             ", but is ", DTypeName(tensor.dtype()), ToString(tensor.shape()));
    }
    if (!has_rows) continue;
    if (first != nullptr && own_rows != rows) {
      return InvalidArgument("input ", Quote(first->name), " has ", rows, " rows, but ",
                             Quote(port.name), " has ", own_rows);
    }
    first = &port;
    rows = own_rows;
  }
  return rows;
}

absl::Status CheckPlace(const Port& port, const Tensor& input, const std::string& kind) {
  if (input.device().empty()) return input.Check();
  if (input.device().starts_with(kind + ":")) return absl::OkStatus();
  return InvalidArgument("input ", Quote(port.name), " is on ", Quote(input.device()),
                         ", but the executor runs on ", kind);
}

absl::StatusOr<Tensor> NewOutput(const ArraySpec& array, Device* device) {
  if (device == nullptr) {
    LAYERTAP_ASSIGN_OR_RETURN(TensorBuffer buffer,
                              TensorBuffer::Allocate(array.dtype, array.shape));
    return std::move(buffer).Freeze();
  }
  struct Owner final : Storage {
    Buffer buffer;
  };
  LAYERTAP_RETURN_IF_ERROR(CheckShape(array.shape));
  absl::StatusOr<Buffer> buffer = device->Allocate(array.bytes());
  if (!buffer.ok()) return WithContext(buffer.status(), device->info().name);
  auto owner = std::make_shared<Owner>();
  owner->buffer = *buffer;
  return Tensor::OnDevice(array.dtype, array.shape, device->info().name, buffer->get(), owner);
}

}  // namespace

absl::StatusOr<std::shared_ptr<Batch>> Batch::Create(std::shared_ptr<const Snapshot> snapshot,
                                                     std::shared_ptr<const Variant> variant,
                                                     const TensorMap& inputs,
                                                     const BatchMemory& memory) {
  const std::vector<Port>& ports = variant->inputs;
  auto batch = std::make_shared<Batch>();
  LAYERTAP_RETURN_IF_ERROR(CheckNames(ports, inputs));
  LAYERTAP_ASSIGN_OR_RETURN(batch->rows_, CheckShapes(ports, inputs));
  for (const Port& port : ports) {
    LAYERTAP_RETURN_IF_ERROR(
        CheckPlace(port, batch->inputs_.emplace_back(*inputs.Find(port.name)), memory.kind));
  }
  LAYERTAP_RETURN_IF_ERROR(variant->checks.CheckInputs(inputs));
  for (const Port& port : variant->outputs) {
    LAYERTAP_ASSIGN_OR_RETURN(
        batch->outputs_.emplace_back(),
        NewOutput({port.type.dtype, Resolve(port.type.dims, batch->rows_)}, memory.outputs));
  }
  for (const Dims& dims : variant->checks.outputs()) {
    LAYERTAP_ASSIGN_OR_RETURN(batch->outputs_.emplace_back(),
                              NewOutput({DType::kF32, Resolve(dims, batch->rows_)}, nullptr));
  }
  batch->snapshot_ = std::move(snapshot);
  batch->variant_ = std::move(variant);
  return batch;
}

std::optional<RowRange> Batch::Claim(const std::function<int64_t(int64_t)>& how_many) {
  const std::scoped_lock lock(mutex_);
  if (all_claimed_ || !status_.ok()) return std::nullopt;
  const RowRange range = {next_row_, rows_ == 0 ? 0 : how_many(rows_ - next_row_)};
  next_row_ += range.count;
  all_claimed_ = next_row_ == rows_;
  ++open_claims_;
  return range;
}

void Batch::Release(const absl::Status& status) {
  std::unique_lock lock(mutex_);
  --open_claims_;
  status_.Update(status);
  EndIfIdle(std::move(lock));
}

void Batch::Cancel() {
  // Destructors call this, so it must not throw.
  Fail(CatchOutOfMemory([] { return absl::CancelledError("the batch was cancelled"); }));
}

void Batch::Fail(const absl::Status& status) {
  std::unique_lock lock(mutex_);
  status_.Update(status);
  EndIfIdle(std::move(lock));
}

void Batch::EndIfIdle(std::unique_lock<std::mutex> lock) {
  if (result_ || open_claims_ > 0 || (status_.ok() && !all_claimed_)) return;
  result_ = CatchOutOfMemory([&]() -> absl::StatusOr<TensorMap> {
    LAYERTAP_RETURN_IF_ERROR(status_);
    const std::vector<Port>& ports = variant_->outputs;
    LAYERTAP_RETURN_IF_ERROR(
        variant_->checks.CheckOutputs(std::span(outputs_).subspan(ports.size())));
    TensorMap outputs;
    for (size_t i = 0; i < ports.size(); ++i) outputs.Set(ports[i].name, outputs_[i]);
    return outputs;
  });
  // A finished batch must not keep old constants or the caller's inputs alive.
  snapshot_.reset();
  inputs_.clear();
  outputs_.clear();
  lock.unlock();
  has_ended_.notify_all();
  if (on_end_) on_end_();
}

bool Batch::ended() const {
  const std::scoped_lock lock(mutex_);
  return result_.has_value();
}

absl::StatusOr<TensorMap> Batch::Wait() const {
  std::unique_lock lock(mutex_);
  has_ended_.wait(lock, [&] { return result_.has_value(); });
  return CatchOutOfMemory([&] { return *result_; });
}

}  // namespace layertap
