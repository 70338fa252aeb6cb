#include <algorithm>

#include "layertap/core/errors.h"
#include "layertap/stream/stopwatch.h"
#include "layertap/tools/gpu/probe/record.h"
#include "layertap/tools/gpu/probe/rig.h"
#include "layertap/tools/gpu/probe/subject.h"
#include "layertap/tools/gpu/probe/timeline.h"
#include "layertap/tools/gpu/probe/trials.h"

namespace layertap::probe {
namespace {

// One place in the program, over all runs.
struct Samples {
  std::string kernel;
  std::vector<double> seconds, queue_seconds;
};

absl::Status SampleOnce(Rig& rig, Timeline& timeline, std::vector<Samples>& samples) {
  // A run before it keeps the GPU busy while the host queues the timed one.
  LAYERTAP_RETURN_IF_ERROR(rig.Launch());
  LAYERTAP_RETURN_IF_ERROR(timeline.Mark());
  size_t place = 0;
  LAYERTAP_RETURN_IF_ERROR(
      rig.Launch([&](const KernelSpec& spec, Kernel& kernel, const KernelArgs& args) {
        if (place == samples.size()) samples.push_back({Describe(spec)});
        const Stopwatch stopwatch;
        LAYERTAP_RETURN_IF_ERROR(kernel.Launch(rig.stream(), args));
        samples[place++].queue_seconds.push_back(stopwatch.seconds());
        return timeline.Mark();
      }));
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<double> seconds, timeline.Take());
  for (size_t i = 0; i < seconds.size(); ++i) samples[i].seconds.push_back(seconds[i]);
  return absl::OkStatus();
}

}  // namespace

absl::Status Kernels(const Arguments& arguments) {
  LAYERTAP_ASSIGN_OR_RETURN(const Subject subject, Subject::Load(arguments));
  LAYERTAP_ASSIGN_OR_RETURN(const auto rig, RecordingRig(subject, arguments.precision));
  LAYERTAP_ASSIGN_OR_RETURN(const Tensor pixels, subject.Batch(arguments.batch));
  LAYERTAP_RETURN_IF_ERROR(rig->Load(pixels));
  Timeline timeline(rig->stream());
  LAYERTAP_ASSIGN_OR_RETURN(const double whole,
                            timeline.Time([&] { return rig->Launch(); }, arguments.seconds / 2));
  std::vector<Samples> samples;
  const Stopwatch stopwatch;
  do {
    LAYERTAP_RETURN_IF_ERROR(SampleOnce(*rig, timeline, samples));
  } while (stopwatch.seconds() < arguments.seconds / 2);
  double queueing = 0;
  for (const Samples& each : samples) {
    queueing += Median(each.queue_seconds);
    Record("kernel", {{"kernel", each.kernel},
                      {"seconds", Median(each.seconds)},
                      {"queue_seconds", Median(each.queue_seconds)}});
  }

  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<float> actual, rig->Output());
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<float> expected, subject.Expected());
  const double error = std::ranges::max(subject.RowErrors(actual, expected));
  Record("program", {{"rows", arguments.batch},
                     {"seconds", whole},
                     {"queue_seconds", queueing},
                     {"error", error}});
  return CheckError(error, arguments.precision);
}

}  // namespace layertap::probe
