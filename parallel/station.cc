#include "layertap/parallel/station.h"

#include <algorithm>

#include "layertap/core/device_name.h"
#include "layertap/core/errors.h"

namespace layertap {
namespace {

// Rows that overflow are usually few, and the card's memory is already in use.
constexpr int64_t kMostRowsInF32 = 16;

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

Station::InF32::InF32(Backend& backend, std::unique_ptr<Device> opened, const Workload& workload)
    : device(std::move(opened)),
      pipeline(backend, *device, workload, kMostRowsInF32),
      check(pipeline, Precision::kF32, answer) {}

Station::Station(Backend& backend, Device& device, Shared& shared)
    : backend_(backend),
      shared_(shared),
      checks_(shared.workload.check_gpus && backend.name() == "cuda"),
      pipeline_(backend, device, shared.workload, shared.workload.batch_size),
      check_(pipeline_, shared.workload.precision, shared.answer) {}

absl::Status Station::Allocate(const std::shared_ptr<const Snapshot>& snapshot) {
  return pipeline_.Allocate([&]() -> absl::Status {
    for (const int64_t rows : checks_ ? pipeline_.sizes() : std::vector<int64_t>()) {
      LAYERTAP_ASSIGN_OR_RETURN(const TensorMap inputs, Zeros(snapshot->model, rows));
      LAYERTAP_ASSIGN_OR_RETURN(const std::shared_ptr<Batch> batch,
                                Batch::Create(snapshot, shared_.workload.usual, inputs, {}));
      LAYERTAP_RETURN_IF_ERROR(pipeline_.Run({batch, {0, rows}}));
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
  if (backend_.name() != "cuda") return false;
  if (!Runs(chunk, true).empty()) return true;
  return checks_ && check_.Wants(*chunk.batch, chunk.rows, chunk.rows.count);
}

absl::Status Station::ComputeInF32(const Chunk& chunk) {
  if (in_f32_ == nullptr) {
    LAYERTAP_ASSIGN_OR_RETURN(const auto named, ParseDevices(pipeline_.device().info().name));
    LAYERTAP_ASSIGN_OR_RETURN(auto devices, backend_.Open({.ordinals = named[0].ordinals}));
    auto opened = std::make_unique<InF32>(backend_, std::move(devices[0]), shared_.workload);
    LAYERTAP_RETURN_IF_ERROR(opened->pipeline.Open());
    in_f32_ = std::move(opened);
  }
  auto& [device, pipeline, answer, check] = *in_f32_;
  for (RowRange left = chunk.rows; left.count > 0;) {
    const RowRange rows = {left.begin,
                           pipeline.ChunkSize(*chunk.batch->variant(), left.count, left.count)};
    LAYERTAP_RETURN_IF_ERROR(pipeline.Run({chunk.batch, rows}));
    if (checks_ && check.Wants(*chunk.batch, rows, rows.count)) {
      LAYERTAP_RETURN_IF_ERROR(check.Run(*chunk.batch, rows, rows.count));
    }
    left = {rows.begin + rows.count, left.count - rows.count};
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> Station::Inspect(const Chunk& chunk) {
  const std::vector<RowRange> sound = Runs(chunk, false);
  if (checks_ && !sound.empty() && check_.Wants(*chunk.batch, sound[0], chunk.rows.count)) {
    LAYERTAP_RETURN_IF_ERROR(check_.Run(*chunk.batch, sound[0], chunk.rows.count));
  }
  int64_t again = 0;
  for (const RowRange rows : Runs(chunk, true)) {
    absl::Status status = ComputeInF32({chunk.batch, rows});
    bool has_shrunk = false;
    while (absl::IsResourceExhausted(status) && pipeline_.Shrink(status)) {
      has_shrunk = true;
      status = ComputeInF32({chunk.batch, rows});
    }
    // Shrinking freed all of the pipeline's memory, and it must now fit into what f32 has left.
    if (has_shrunk) status.Update(pipeline_.Allocate([] { return absl::OkStatus(); }));
    LAYERTAP_RETURN_IF_ERROR(WithContext(status, "cannot compute a row again in f32"));
    again += rows.count;
  }
  if (again > 0) {
    const Precision precision = shared_.workload.precision;
    shared_.notes.Add({absl::StrCat(
        "some rows were not finite in ", PrecisionName(precision),
        ", and were computed again in f32",
        precision == Precision::kF16 ? ". If many are, options.precision=bf16 is faster" : "")});
  }
  return again;
}

void Station::CollectNotes() {
  shared_.notes.Add(pipeline_.device().TakeNotes());
  shared_.notes.Add(check_.TakeNotes());
  if (in_f32_ != nullptr) {
    shared_.notes.Add(in_f32_->device->TakeNotes());
    shared_.notes.Add(in_f32_->check.TakeNotes());
  }
  shared_.notes.Add(pipeline_.TakeNotes());
}

}  // namespace layertap
