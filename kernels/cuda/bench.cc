#include "layertap/kernels/cuda/bench.h"

#include <algorithm>
#include <cmath>

#include "layertap/core/errors.h"
#include "layertap/kernels/cuda/device/helpers.h"

namespace layertap::cuda {
namespace {

// Small enough that no sum of products leaves the range of f16.
constexpr float kNoise = 0.25;

}  // namespace

absl::Status Bench::Fill(int place, float scale) {
  const auto [dtype, count] = problem_.arrays[place];
  if (count == 0) return absl::OkStatus();
  return Check(
      Launch(FillWithNoise{{args_.arrays[place], dtype}, count, scale, place}, stream_.get()),
      "start a kernel");
}

absl::Status Bench::Finish(const absl::Status& queued) {
  // A library may leave its error there.
  if (!queued.ok()) cudaGetLastError();
  absl::Status finished = stream_.Synchronize();
  return finished.ok() ? queued : finished;
}

absl::Status Bench::Prepare(const Plan& plan) {
  if (workspace_ == nullptr || plan.workspace_bytes() > workspace_bytes_) {
    workspace_ = nullptr;
    workspace_bytes_ = plan.workspace_bytes();
    LAYERTAP_ASSIGN_OR_RETURN(workspace_, AllocateOnGpu(card_.ordinal(), workspace_bytes_));
    args_.workspace = workspace_.get();
  }
  if (arrays_ != nullptr) return absl::OkStatus();
  std::array<int64_t, kPlaces + 1> offsets{};
  for (int i = 0; i < kPlaces; ++i) {
    const auto [dtype, count] = problem_.arrays[i];
    offsets[i + 1] = offsets[i] + RoundUp(count * ByteSize(dtype), kDeviceAlignment);
  }
  LAYERTAP_ASSIGN_OR_RETURN(arrays_, AllocateOnGpu(card_.ordinal(), offsets.back()));
  for (int i = 0; i < kPlaces; ++i) {
    if (problem_.arrays[i].count > 0) args_.arrays[i] = arrays_.get() + offsets[i];
  }
  for (const int place : {kWeight, kResidual, kBias}) LAYERTAP_RETURN_IF_ERROR(Fill(place, kNoise));
  return absl::OkStatus();
}

absl::StatusOr<bool> Bench::KeepsNan(Plan& plan) {
  const auto queue = [&] {
    LAYERTAP_RETURN_IF_ERROR(Prepare(plan));
    LAYERTAP_RETURN_IF_ERROR(Fill(kX, NAN));
    return card_.Run(plan, args_, stream_.get());
  };
  LAYERTAP_RETURN_IF_ERROR(Finish(queue()));
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<float> result, Sample());
  return std::ranges::all_of(result, [](float value) { return std::isnan(value); });
}

absl::StatusOr<double> Bench::Time(Plan& plan) {
  constexpr int kRuns = 3;
  constexpr std::string_view kAction = "time a kernel";
  std::array<Owned<cudaEvent_t, cudaEventDestroy>, 2> marks;
  for (auto& mark : marks) {
    cudaEvent_t event = nullptr;
    LAYERTAP_RETURN_IF_ERROR(Check(cudaEventCreateWithFlags(&event, cudaEventDefault), kAction));
    mark.reset(event);
  }
  const auto queue = [&] {
    LAYERTAP_RETURN_IF_ERROR(Prepare(plan));
    LAYERTAP_RETURN_IF_ERROR(Fill(kX, kNoise));
    // The GPU is busy with one run that does not count, while the host queues the others.
    for (int run = 0; run <= kRuns; ++run) {
      LAYERTAP_RETURN_IF_ERROR(card_.Run(plan, args_, stream_.get()));
      if (run == 0) {
        LAYERTAP_RETURN_IF_ERROR(Check(cudaEventRecord(marks[0].get(), stream_.get()), kAction));
      }
    }
    return Check(cudaEventRecord(marks[1].get(), stream_.get()), kAction);
  };
  LAYERTAP_RETURN_IF_ERROR(Finish(queue()));
  float milliseconds = 0;
  LAYERTAP_RETURN_IF_ERROR(
      Check(cudaEventElapsedTime(&milliseconds, marks[0].get(), marks[1].get()), kAction));
  return milliseconds / 1e3 / kRuns;
}

absl::StatusOr<std::vector<float>> Bench::Sample() {
  const DType dtype = problem_.arrays[kResult].dtype;
  std::vector<float> values(std::min(problem_.dense_results, kSampleBytes / ByteSize(dtype)));
  LAYERTAP_RETURN_IF_ERROR(Finish(stream_.Download(static_cast<std::byte*>(args_.arrays[kResult]),
                                                   sample_, std::ssize(values) * ByteSize(dtype))));
  ConvertToFloat(dtype, sample_, std::ssize(values), values.data());
  return values;
}

}  // namespace layertap::cuda
