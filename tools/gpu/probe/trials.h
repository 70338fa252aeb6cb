#ifndef LAYERTAP_TOOLS_GPU_PROBE_TRIALS_H_
#define LAYERTAP_TOOLS_GPU_PROBE_TRIALS_H_

#include <memory>

#include "layertap/tools/gpu/probe/rig.h"
#include "layertap/tools/gpu/probe/subject.h"

namespace layertap::probe {

// A rig on the first GPU. It records each engine and algorithm that the backend tries, along with
// the first kernel that it is tried for. With `try_all`, that is every one which a library offers.
absl::StatusOr<std::unique_ptr<Rig>> RecordingRig(const Subject& subject, Precision precision,
                                                  bool try_all = false);

}  // namespace layertap::probe

#endif  // LAYERTAP_TOOLS_GPU_PROBE_TRIALS_H_
