#include "layertap/tools/gpu/probe/trials.h"

#include "layertap/core/status_macros.h"
#include "layertap/tools/gpu/probe/machine.h"
#include "layertap/tools/gpu/probe/record.h"

namespace layertap::probe {

absl::StatusOr<std::unique_ptr<Rig>> RecordingRig(const Subject& subject, Precision precision,
                                                  bool try_all) {
  // The backend has to exist before the rig does.
  const auto made = std::make_shared<const Rig*>();
  cuda::CudaOptions options = MachineOptions();
  options.try_all = try_all;
  // What an unfit or a rare candidate wins must not reach other steps.
  if (try_all) options.cache_folder = "off";
  options.on_trial = [made](const cuda::Trial& trial) {
    Record("trial", {{"kernel", (*made)->compiling()},
                     {"problem", trial.problem},
                     {"candidate", trial.candidate},
                     {"notes", trial.notes},
                     {"unfit", trial.unfit},
                     {"refusal", std::string(trial.status.message().substr(0, 300))},
                     {"workspace_bytes", trial.workspace_bytes},
                     {"seconds", trial.seconds},
                     {"error", trial.error},
                     {"keeps_nan", trial.keeps_nan},
                     {"chosen", trial.chosen}});
  };
  LAYERTAP_ASSIGN_OR_RETURN(std::unique_ptr<Rig> rig,
                            Rig::Create(cuda::NewCudaBackend(options), subject.model, precision));
  *made = rig.get();
  return rig;
}

absl::Status Candidates(const Arguments& arguments) {
  LAYERTAP_ASSIGN_OR_RETURN(const Subject subject, Subject::Load(arguments));
  LAYERTAP_ASSIGN_OR_RETURN(const auto rig,
                            RecordingRig(subject, arguments.precision, /*try_all=*/true));
  LAYERTAP_ASSIGN_OR_RETURN(const Tensor pixels, subject.Batch(arguments.batch));
  return rig->Load(pixels);
}

}  // namespace layertap::probe
