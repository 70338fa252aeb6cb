#include "layertap/job/shard.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap {
namespace {

struct Launcher {
  const char* index;
  const char* count;
  const char* local_index;
  const char* local_count;
};

// The innermost first: torchrun and mpirun are often started by Slurm. A batch script has
// SLURM_PROCID and SLURM_NTASKS too, but only what srun starts has the step's variables.
constexpr std::array<Launcher, 3> kLaunchers = {{
    {"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"},
}};

// The number that `text` starts with, or 0.
int LeadingNumber(const char* text) {
  return text == nullptr ? 0 : std::clamp<int64_t>(std::strtol(text, nullptr, 10), 0, kMaxShards);
}

// `counts` is one number, or Slurm's list for all nodes: "4(x2),3" stands for 4, 4 and 3.
int TasksOnNode(std::string_view counts, int node) {
  int tasks = 0;
  for (const std::string& group : std::vector<std::string>(absl::StrSplit(counts, ','))) {
    const size_t times = group.find("(x");
    tasks = LeadingNumber(group.c_str());
    node -= times == std::string::npos ? 1 : LeadingNumber(group.c_str() + times + 2);
    if (node < 0) break;
  }
  return tasks;
}

absl::StatusOr<Shard> FromText(std::string_view text) {
  const std::vector<std::string_view> numbers = absl::StrSplit(text, '/');
  Shard shard;
  if (numbers.size() != 2 || !absl::SimpleAtoi(numbers[0], &shard.index) ||
      !absl::SimpleAtoi(numbers[1], &shard.count) || shard.index < 0 ||
      shard.index >= shard.count || shard.count > kMaxShards) {
    return InvalidArgument("a shard is 'auto', or K/N with K from 0 to N-1 and N up to ",
                           kMaxShards, ", not ", Quote(text));
  }
  return shard;
}

absl::StatusOr<Shard> FromLauncher(const Environment& environment) {
  for (const Launcher& launcher : kLaunchers) {
    const char* index = environment(launcher.index);
    const char* count = environment(launcher.count);
    if (index == nullptr || count == nullptr) continue;
    absl::StatusOr<Shard> shard = FromText(absl::StrCat(index, "/", count));
    if (!shard.ok()) return WithContext(shard.status(), launcher.index, "/", launcher.count);
    const char* counts = environment(launcher.local_count);
    shard->local_index = LeadingNumber(environment(launcher.local_index));
    shard->local_count = std::max(
        shard->local_index + 1,
        TasksOnNode(counts != nullptr ? counts : "", LeadingNumber(environment("SLURM_NODEID"))));
    return shard;
  }
  return InvalidArgument(
      "--shard auto found no rank in the environment: start it with mpirun, srun or torchrun, or "
      "write --shard K/N");
}

}  // namespace

absl::StatusOr<Shard> ParseShard(std::string_view text, const Environment& environment) {
  if (text != "auto") return FromText(text);
  absl::StatusOr<Shard> shard = FromLauncher(environment);
  // Each task of the array would take itself for the whole job.
  if (shard.value_or(Shard()).count == 1 &&
      LeadingNumber(environment("SLURM_ARRAY_TASK_COUNT")) > 1) {
    return InvalidArgument("in a Slurm job array, write --shard $SLURM_ARRAY_TASK_ID/N");
  }
  return shard;
}

std::pair<int64_t, int64_t> ShardRange(const Shard& shard, int64_t total) {
  return {total * shard.index / shard.count, total * (shard.index + 1) / shard.count};
}

MachineShare ShareMachine(const Shard& shard, const Machine& machine, MachineShare wanted) {
  if (shard.local_count == 1) return wanted;
  const Shard local = {shard.local_index, shard.local_count};
  if (machine.gpus > 0 && (wanted.devices == "auto" || wanted.devices == "cuda")) {
    const auto [first, last] = ShardRange(local, machine.gpus);
    wanted.devices = absl::StrCat("cuda:", first);
    for (int64_t gpu = first + 1; gpu < last; ++gpu)
      absl::StrAppend(&wanted.devices, ",cuda:", gpu);
  }
  if (wanted.threads == 0 && !wanted.devices.starts_with("cpu:")) {
    const auto [first, last] = ShardRange(local, machine.cores);
    wanted.threads = std::clamp<int>(last - first, 1, machine.usable_cores);
  }
  return wanted;
}

}  // namespace layertap
