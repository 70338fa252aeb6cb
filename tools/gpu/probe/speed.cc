#include <algorithm>
#include <deque>

#include "layertap/core/errors.h"
#include "layertap/parallel/executor.h"
#include "layertap/stream/stopwatch.h"
#include "layertap/tools/gpu/probe/machine.h"
#include "layertap/tools/gpu/probe/record.h"
#include "layertap/tools/gpu/probe/subject.h"

namespace layertap::probe {
namespace {

// Three runs are under way at a time, so that copies overlap kernels.
absl::Status RecordRate(const std::string& what, const Executor& executor, const Tensor& pixels,
                        double seconds) {
  const TensorMap inputs = {{"pixels", pixels}};
  LAYERTAP_RETURN_IF_ERROR(executor.Run(inputs).status());
  const Stopwatch stopwatch;
  std::deque<PendingRun> runs;
  int64_t images = 0;
  do {
    while (runs.size() < 3 && (images == 0 || stopwatch.seconds() < seconds)) {
      LAYERTAP_ASSIGN_OR_RETURN(PendingRun run, executor.Submit(inputs));
      runs.push_back(std::move(run));
    }
    LAYERTAP_RETURN_IF_ERROR(runs.front().Wait().status());
    runs.pop_front();
    images += pixels.shape()[0];
  } while (!runs.empty());
  Record("rate", {{"what", what}, {"per_second", images / stopwatch.seconds()}});
  return absl::OkStatus();
}

// A copy on the current device, which is the first GPU.
absl::StatusOr<Buffer> Upload(std::span<const std::byte> bytes) {
  LAYERTAP_ASSIGN_OR_RETURN(const Buffer pinned, cuda::AllocatePinned(0, std::ssize(bytes)));
  LAYERTAP_ASSIGN_OR_RETURN(Buffer copy, cuda::AllocateOnGpu(0, std::ssize(bytes)));
  LAYERTAP_ASSIGN_OR_RETURN(const auto stream, cuda::GpuStream::Create(0));
  std::ranges::copy(bytes, pinned.get());
  LAYERTAP_RETURN_IF_ERROR(stream->Upload(pinned.get(), copy.get(), std::ssize(bytes)));
  LAYERTAP_RETURN_IF_ERROR(stream->Synchronize());
  return copy;
}

}  // namespace

absl::Status Speed(const Arguments& arguments) {
  Stopwatch stopwatch;
  const auto phase = [&](const char* name) {
    Record("phase", {{"phase", name}, {"seconds", std::exchange(stopwatch, {}).seconds()}});
  };
  LAYERTAP_ASSIGN_OR_RETURN(const Subject subject, Subject::Load(arguments));
  LAYERTAP_ASSIGN_OR_RETURN(const Tensor pixels, subject.Batch(arguments.batch));
  phase("load the model");
  const std::shared_ptr<Backend> backend = cuda::NewCudaBackend(MachineOptions());
  LAYERTAP_RETURN_IF_ERROR(cuda::Check(cudaSetDevice(0), "use the GPU"));
  phase("start CUDA");
  LAYERTAP_ASSIGN_OR_RETURN(const Executor executor,
                            Executor::Create(subject.model, {.devices = arguments.devices,
                                                             .batch_size = arguments.batch,
                                                             .precision = arguments.precision,
                                                             .backends = {backend}}));
  phase("create the executor");
  LAYERTAP_ASSIGN_OR_RETURN(const TensorMap outputs, executor.Run({{"pixels", pixels}}));
  phase("first batch");
  LAYERTAP_RETURN_IF_ERROR(executor.Run({{"pixels", pixels}}).status());
  phase("second batch");
  for (const std::string& note : executor.notes()) Record("note", {{"text", note}});

  LAYERTAP_RETURN_IF_ERROR(RecordRate("from the host", executor, pixels, arguments.seconds));
  LAYERTAP_ASSIGN_OR_RETURN(const Buffer copy, Upload(pixels.bytes()));
  LAYERTAP_ASSIGN_OR_RETURN(const Tensor resident, Tensor::OnDevice(DType::kU8, pixels.shape(),
                                                                    "cuda:0", copy.get(), nullptr));
  LAYERTAP_RETURN_IF_ERROR(RecordRate("from the GPU", executor, resident, arguments.seconds));

  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<float> expected, subject.Expected());
  return CheckError(
      std::ranges::max(subject.RowErrors(outputs.begin()->second.ToFloats(), expected)),
      arguments.precision);
}

}  // namespace layertap::probe
