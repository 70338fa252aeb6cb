// What mpirun, torchrun and Slurm tell a process about its place in a job.
#ifndef LAYERTAP_JOB_LAUNCHERS_H_
#define LAYERTAP_JOB_LAUNCHERS_H_

#include <functional>
#include <optional>

#include "absl/status/statusor.h"
#include "layertap/job/options.h"

namespace layertap {

inline constexpr int kMaxShards = 1 << 20;

// Gives a variable's value, or null, as getenv does.
using Environment = std::function<const char*(const char*)>;

// The process's rank under its launcher, within the part of the job that its task of a Slurm array
// has. The shards of all processes tile the job. Fails where the variables do not promise that.
absl::StatusOr<Shard> LaunchedShard(const Environment& environment);

// Whether srun gave this process GPUs of its own. `visible_gpus` is how many it sees.
bool HasOwnGpus(int visible_gpus, const Environment& environment);

// The cores that the launcher has for all of its processes on this machine, if that can be told.
// A process may be bound to fewer.
std::optional<int> LauncherCores(int local_count, const Environment& environment);

}  // namespace layertap

#endif  // LAYERTAP_JOB_LAUNCHERS_H_
