// One process's share of a job, and of its machine.
#ifndef LAYERTAP_JOB_SHARD_H_
#define LAYERTAP_JOB_SHARD_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "layertap/job/launchers.h"
#include "layertap/job/options.h"

namespace layertap {

// `text` is "K/N" with K from 0, or "auto" under a launcher or in a Slurm array.
absl::StatusOr<Shard> ParseShard(std::string_view text, const Environment& environment);

// The shard's run of [0, total). The runs of all shards tile it, and differ in length by at most 1.
std::pair<int64_t, int64_t> ShardRange(const Shard& shard, int64_t total);

struct Machine {
  int gpus = 0;
  // Those that this process may use, and those that the job's processes here have together.
  int usable_cores = 1;
  int shared_cores = 1;
  // Whether the launcher has divided the GPUs already, so that `gpus` are this process's own.
  bool own_gpus = false;
};

// What this process finds around it. `gpus` is the number that it sees.
Machine DescribeMachine(const Shard& shard, int gpus, const Environment& environment);

struct MachineShare {
  std::string devices;
  // 0 leaves the choice to the executor.
  int threads = 0;
};

// Narrows "auto", "cuda" and a thread count of 0 so that the processes on one machine do not
// compete. What the user or the launcher has chosen is left alone.
MachineShare ShareMachine(const Shard& shard, const Machine& machine, MachineShare wanted);

}  // namespace layertap

#endif  // LAYERTAP_JOB_SHARD_H_
