#include "layertap/parallel/station.h"

#include <algorithm>

#include "layertap/core/errors.h"

namespace layertap {
namespace {

// Zeros are also valid indices.
absl::StatusOr<TensorMap> Zeros(const Model& model, int64_t rows) {
  TensorMap inputs;
  for (const auto& [name, type] : model.inputs()) {
    LAYERTAP_ASSIGN_OR_RETURN(TensorBuffer buffer,
                              TensorBuffer::Allocate(type.dtype, Resolve(type.dims, rows)));
    std::ranges::fill(buffer.bytes(), std::byte{0});
    inputs.Set(name, std::move(buffer).Freeze());
  }
  return inputs;
}

}  // namespace

Station::Station(Backend& backend, Device& device, Shared& shared)
    : backend_(backend),
      shared_(shared),
      checks_(shared.workload.check_gpus && backend.name() == "cuda"),
      pipeline_(device, shared.workload),
      check_(pipeline_, shared.workload.precision, shared.answer) {}

absl::Status Station::Allocate(const std::shared_ptr<const Snapshot>& snapshot,
                               Pipeline::Constants constants) {
  return pipeline_.Allocate([&]() -> absl::Status {
    for (const int64_t rows : checks_ ? pipeline_.sizes() : std::vector<int64_t>()) {
      LAYERTAP_ASSIGN_OR_RETURN(const TensorMap inputs, Zeros(snapshot->model, rows));
      LAYERTAP_ASSIGN_OR_RETURN(const std::shared_ptr<Batch> batch,
                                Batch::Create(snapshot, shared_.workload.checks, inputs, {}));
      LAYERTAP_RETURN_IF_ERROR(pipeline_.Run({batch, {0, rows}}, constants));
    }
    return absl::OkStatus();
  });
}

std::vector<RowRange> Station::Runs(const Chunk& chunk, bool overflowed) const {
  const auto [begin, count] = chunk.rows;
  std::vector<RowRange> runs;
  for (int64_t row = begin; row < begin + count; ++row) {
    if (chunk.batch->Overflowed(row) != overflowed) continue;
    if (runs.empty() || runs.back().begin + runs.back().count < row) runs.push_back({row, 0});
    ++runs.back().count;
  }
  return runs;
}

bool Station::NeedsInspection(const Chunk& chunk) const {
  if (!checks_ && shared_.workload.precision != Precision::kF16) return false;
  if (!Runs(chunk, true).empty()) return true;
  return checks_ && check_.Wants(*chunk.batch, chunk.rows);
}

absl::Status Station::ComputeInF32(const Chunk& chunk) {
  if (fallback_ == nullptr) {
    LAYERTAP_ASSIGN_OR_RETURN(fallback_,
                              F32Fallback::Open(backend_, pipeline_.device(), shared_.workload));
  }
  return fallback_->Run(chunk);
}

absl::StatusOr<int64_t> Station::Inspect(const Chunk& chunk, Pipeline::Constants constants) {
  const std::vector<RowRange> sound = Runs(chunk, false);
  if (checks_ && !sound.empty() && check_.Wants(*chunk.batch, sound[0])) {
    LAYERTAP_RETURN_IF_ERROR(check_.Run(*chunk.batch, sound[0], constants));
  }
  int64_t again = 0;
  for (const RowRange rows : Runs(chunk, true)) {
    absl::Status status = ComputeInF32({chunk.batch, rows});
    while (absl::IsResourceExhausted(status) && pipeline_.Shrink(status)) {
      LAYERTAP_RETURN_IF_ERROR(pipeline_.Allocate());
      status = ComputeInF32({chunk.batch, rows});
    }
    LAYERTAP_RETURN_IF_ERROR(WithContext(status, "a row overflowed in f16, and f32 failed"));
    again += rows.count;
  }
  if (again > 0) {
    shared_.notes.Add(
        {"some rows were not finite in f16, and were computed again in f32. If many "
         "are, options.precision=bf16 is faster"});
  }
  return again;
}

void Station::CollectNotes() {
  shared_.notes.Add(pipeline_.device().TakeNotes());
  if (fallback_ != nullptr) shared_.notes.Add(fallback_->device().TakeNotes());
  shared_.notes.Add(pipeline_.TakeNotes());
}

}  // namespace layertap
