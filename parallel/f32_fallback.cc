#include "layertap/parallel/f32_fallback.h"

#include <algorithm>

#include "layertap/core/device_name.h"
#include "layertap/core/status_macros.h"

namespace layertap {
namespace {

// Such rows are usually few, and the card's memory is already in use.
constexpr int64_t kMostRows = 16;

}  // namespace

absl::StatusOr<std::unique_ptr<F32Fallback>> F32Fallback::Open(Backend& backend, const Device& card,
                                                               const Workload& workload) {
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<DeviceGroup> named, ParseDevices(card.info().name));
  LAYERTAP_ASSIGN_OR_RETURN(auto devices, backend.Open({.ordinals = named[0].ordinals}));
  auto fallback = std::make_unique<F32Fallback>(backend, std::move(devices[0]), workload);
  const int64_t limit = workload.batch_size > 0 ? workload.batch_size : kMostRows;
  LAYERTAP_RETURN_IF_ERROR(
      fallback->pipeline_.Compile(fallback->table_, std::min(limit, kMostRows)));
  return fallback;
}

F32Fallback::F32Fallback(Backend& backend, std::unique_ptr<Device> device, const Workload& workload)
    : backend_(backend),
      device_(std::move(device)),
      pipeline_(*device_, workload),
      check_(pipeline_, Precision::kF32, answer_) {}

absl::Status F32Fallback::Run(const Chunk& chunk) {
  const Workload& workload = pipeline_.workload();
  if (const std::shared_ptr<const Snapshot>& source = chunk.batch->snapshot();
      source_.lock() != source) {
    LAYERTAP_ASSIGN_OR_RETURN(
        auto next, Replicate(source->model, workload.lowered, {{&backend_, device_.get(), &table_}},
                             workload.threads));
    LAYERTAP_RETURN_IF_ERROR(pipeline_.Allocate());
    constants_ = std::move(next);
    source_ = source;
  }
  const Pipeline::Constants constants = constants_->devices[0].addresses;
  for (RowRange left = chunk.rows; left.count > 0;) {
    const RowRange rows = {left.begin, pipeline_.ChunkSize(left.count, left.count)};
    LAYERTAP_RETURN_IF_ERROR(pipeline_.Run({chunk.batch, rows}, constants));
    if (workload.check_gpus && check_.Wants(*chunk.batch, rows)) {
      LAYERTAP_RETURN_IF_ERROR(check_.Run(*chunk.batch, rows, constants));
    }
    left = {rows.begin + rows.count, left.count - rows.count};
  }
  return absl::OkStatus();
}

}  // namespace layertap
