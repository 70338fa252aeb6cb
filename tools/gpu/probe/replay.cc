#include "layertap/core/errors.h"
#include "layertap/tools/gpu/probe/machine.h"
#include "layertap/tools/gpu/probe/record.h"
#include "layertap/tools/gpu/probe/rig.h"
#include "layertap/tools/gpu/probe/subject.h"
#include "layertap/tools/gpu/probe/timeline.h"

namespace layertap::probe {
namespace {

using Replayable = cuda::Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

// The program must have run once, since nothing may be planned or loaded during a capture.
absl::StatusOr<Replayable> Capture(Rig& rig, cudaStream_t stream) {
  constexpr std::string_view kAction = "capture a graph";
  LAYERTAP_RETURN_IF_ERROR(
      cuda::Check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), kAction));
  absl::Status status = rig.Launch();
  // A capture has to be ended after a failure too.
  cudaGraph_t graph = nullptr;
  status.Update(cuda::Check(cudaStreamEndCapture(stream, &graph), kAction));
  const cuda::Owned<cudaGraph_t, cudaGraphDestroy> owner(graph);
  LAYERTAP_RETURN_IF_ERROR(status);
  cudaGraphExec_t replayable = nullptr;
  LAYERTAP_RETURN_IF_ERROR(cuda::Check(cudaGraphInstantiate(&replayable, graph, 0), kAction));
  return Replayable(replayable);
}

absl::Status CompareAt(int64_t rows, const Subject& subject, Rig& rig, const Arguments& arguments) {
  LAYERTAP_ASSIGN_OR_RETURN(const Tensor pixels, subject.Batch(rows));
  LAYERTAP_RETURN_IF_ERROR(rig.Load(pixels));
  Timeline timeline(rig.stream());
  const double seconds = arguments.seconds / 4;
  LAYERTAP_ASSIGN_OR_RETURN(const double one_by_one,
                            timeline.Time([&] { return rig.Launch(); }, seconds));
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<float> expected, rig.Output());

  cudaStream_t stream = static_cast<cuda::GpuStream&>(rig.stream()).get();
  LAYERTAP_ASSIGN_OR_RETURN(const Replayable graph, Capture(rig, stream));
  LAYERTAP_RETURN_IF_ERROR(rig.SpoilOutput());
  const auto replay = [&] {
    return cuda::Check(cudaGraphLaunch(graph.get(), stream), "replay a graph");
  };
  LAYERTAP_ASSIGN_OR_RETURN(const double replayed, timeline.Time(replay, seconds));
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<float> actual, rig.Output());
  const double error = ErrorOf(actual, expected);
  Record("replay", {{"rows", rows},
                    {"one_by_one_seconds", one_by_one},
                    {"replayed_seconds", replayed},
                    {"error", error}});
  return CheckError(error, arguments.precision);
}

}  // namespace

absl::Status Replay(const Arguments& arguments) {
  LAYERTAP_ASSIGN_OR_RETURN(const Subject subject, Subject::Load(arguments));
  LAYERTAP_ASSIGN_OR_RETURN(const auto rig, Rig::Create(cuda::NewCudaBackend(MachineOptions()),
                                                        subject.model, arguments.precision));
  LAYERTAP_RETURN_IF_ERROR(CompareAt(1, subject, *rig, arguments));
  return CompareAt(arguments.batch, subject, *rig, arguments);
}

}  // namespace layertap::probe
