#include "layertap/job/launchers.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "layertap/core/cpu_count.h"
#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/text.h"

namespace layertap {
namespace {

// The names of a launcher's variables.
struct Launcher {
  const char* index;
  const char* count;
  const char* local_index;
  const char* local_count;
};

// The innermost first: torchrun and mpirun are often started by Slurm. A batch script has
// SLURM_PROCID and SLURM_NTASKS too, but only what srun starts has the step's variables.
constexpr std::array<Launcher, 4> kLaunchers = {{
    {"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"},
}};
constexpr const Launcher* kSrun = &kLaunchers.back();

// The programs of Open MPI, MPICH and torchrun that start the processes on one machine, by the
// first 15 letters of their names, which is what Linux keeps.
constexpr std::array<std::string_view, 9> kStarters = {"mpirun",          "mpiexec",  "prterun",
                                                       "prted",           "orted",    "pmi_proxy",
                                                       "hydra_pmi_proxy", "torchrun", "pt_elastic"};

std::string_view Text(const Environment& environment, const char* name) {
  const char* text = environment(name);
  return text == nullptr ? "" : text;
}

// Nothing unless `text` is a whole number from 0 on.
std::optional<int64_t> Number(std::string_view text) {
  int32_t number = 0;
  if (!absl::SimpleAtoi(text, &number) || number < 0) return std::nullopt;
  return number;
}

// The launcher that started this process, or null.
const Launcher* FindLauncher(const Environment& environment) {
  const auto count = [&](const Launcher& launcher) {
    return Number(Text(environment, launcher.count)).value_or(0);
  };
  const Launcher* found = nullptr;
  for (const Launcher& launcher : kLaunchers) {
    if (Text(environment, launcher.index).empty() || Text(environment, launcher.count).empty()) {
      continue;
    }
    if (found == nullptr || count(launcher) >= count(*found)) found = &launcher;
    // A rank without a local count is not from that launcher. `srun --mpi=pmi2` sets PMI_RANK, and
    // a script that exports RANK before srun gives all tasks the same. So look further out.
    if (!Text(environment, found->local_count).empty()) break;
  }
  return found;
}

// `counts` is one number, or Slurm's list for all nodes: "4(x2),3" stands for 4, 4 and 3.
int64_t TasksOnNode(std::string_view counts, int64_t node) {
  int64_t tasks = 0;
  for (const std::string_view group : absl::StrSplit(counts, ',')) {
    const std::pair<std::string_view, std::string_view> sides = absl::StrSplit(group, "(x");
    tasks = Number(sides.first).value_or(0);
    node -= Number(absl::StripSuffix(sides.second, ")")).value_or(1);
    if (node < 0) break;
  }
  return tasks;
}

absl::StatusOr<Shard> RankUnder(const Launcher& launcher, const Environment& environment) {
  const std::string_view index_text = Text(environment, launcher.index);
  const std::string_view count_text = Text(environment, launcher.count);
  const int64_t index = Number(index_text).value_or(kMaxShards);
  const int64_t count = Number(count_text).value_or(0);
  if (index >= count || count > kMaxShards) {
    return InvalidArgument(launcher.index, "/", launcher.count,
                           " must be K/N with K from 0 to N-1 and N up to ", kMaxShards, ", not ",
                           Quote(absl::StrCat(index_text, "/", count_text)));
  }
  const int64_t local_index =
      std::min(Number(Text(environment, launcher.local_index)).value_or(0), count - 1);
  const int64_t local_count = TasksOnNode(Text(environment, launcher.local_count),
                                          Number(Text(environment, "SLURM_NODEID")).value_or(0));
  return Shard{static_cast<int>(index), static_cast<int>(count), static_cast<int>(local_index),
               static_cast<int>(std::clamp(local_count, local_index + 1, count))};
}

// The position of this task among those of its Slurm array.
absl::StatusOr<Shard> PlaceInArray(const Environment& environment) {
  const auto number = [&](const char* name) { return Number(Text(environment, name)); };
  const int64_t count = number("SLURM_ARRAY_TASK_COUNT").value_or(0);
  if (count == 1) return Shard();
  const std::optional<int64_t> id = number("SLURM_ARRAY_TASK_ID");
  if (!id || count == 0 || count > kMaxShards) {
    return InvalidArgument(
        "in a Slurm job array, options.shard=auto needs SLURM_ARRAY_TASK_ID and a "
        "SLURM_ARRAY_TASK_COUNT of up to ",
        kMaxShards, ": pass them on, or write options.shard=K/N");
  }
  const int64_t first = number("SLURM_ARRAY_TASK_MIN").value_or(0);
  int64_t step = number("SLURM_ARRAY_TASK_STEP").value_or(1);
  const int64_t last = number("SLURM_ARRAY_TASK_MAX").value_or(first + (count - 1) * step);
  // Slurm may state a step of 1 for a list such as 3,7.
  if (count == 2) step = last - first;
  if (step <= 0 || last - first != (count - 1) * step || *id < first || *id > last ||
      (*id - first) % step != 0) {
    return InvalidArgument("the ", count, " tasks of this Slurm job array are not a range (", first,
                           " to ", last, " in steps of ", step, "), so task ", *id,
                           " cannot tell which part is its own: submit --array=0-", count - 1,
                           ", or write options.shard=K/N");
  }
  return Shard{static_cast<int>((*id - first) / step), static_cast<int>(count)};
}

// The cores of the nearest ancestor that is one of kStarters. Scripts may stand in between.
std::optional<int> StarterCores() {
  for (pid_t process = getppid(); process > 0;) {
    // "PID (NAME) STATE PARENT ...", where NAME may hold any character.
    const std::string stat = ReadFile(absl::StrCat("/proc/", process, "/stat"), 4096).value_or("");
    const size_t end = stat.rfind(')');
    if (end == std::string::npos) break;
    const size_t begin = stat.find('(') + 1;
    if (std::ranges::count(kStarters, stat.substr(begin, end - begin)) > 0) {
      std::array<cpu_set_t, 8> mask{};  // One set holds only 1024 cores.
      if (sched_getaffinity(process, sizeof(mask), mask.data()) != 0) break;
      // Slurm may have bound the starter to fewer cores than it gives its processes.
      return std::max(CPU_COUNT_S(sizeof(mask), mask.data()), UsableCores());
    }
    char state = 0;
    if (!(std::istringstream(stat.substr(end + 1)) >> state >> process)) break;
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<Shard> LaunchedShard(const Environment& environment) {
  const Launcher* launcher = FindLauncher(environment);
  const bool in_array = !Text(environment, "SLURM_ARRAY_TASK_ID").empty() ||
                        !Text(environment, "SLURM_ARRAY_TASK_COUNT").empty();
  if (launcher == nullptr && !in_array) {
    return InvalidArgument(
        "options.shard=auto found no rank in the environment: start it with mpirun, srun or "
        "torchrun, or "
        "write options.shard=K/N",
        Text(environment, "SLURM_PROCID").empty()
            ? ""
            : ". A Slurm batch script is one process, whatever --ntasks says: put srun before "
              "layertap");
  }
  Shard shard;
  if (launcher != nullptr) {
    LAYERTAP_ASSIGN_OR_RETURN(shard, RankUnder(*launcher, environment));
  }
  if (!in_array) return shard;
  LAYERTAP_ASSIGN_OR_RETURN(const Shard task, PlaceInArray(environment));
  if (int64_t{task.count} * shard.count > kMaxShards) {
    return InvalidArgument("a Slurm job array of ", task.count, " tasks with ", shard.count,
                           " processes each is over the limit of ", kMaxShards, " shards");
  }
  // A task's part has the same ends for any number of processes, so tasks may differ in that.
  shard.index += task.index * shard.count;
  shard.count *= task.count;
  return shard;
}

bool HasOwnGpus(int visible_gpus, const Environment& environment) {
  // A launcher inside a task shares out that task's GPUs.
  if (FindLauncher(environment) != kSrun) return false;
  // "closest" or "verbose,none", and "gres/gpu:per_task:1+gres/nic:closest".
  std::string_view binding = Text(environment, "SLURM_GPU_BIND");
  for (const std::string_view part : absl::StrSplit(Text(environment, "SLURM_TRES_BIND"), '+')) {
    if (binding.empty() && absl::StrContains(part, "gpu:")) binding = part;
  }
  if (absl::StrContains(binding, "none")) return false;
  return (!binding.empty() && binding != "verbose") ||
         Number(Text(environment, "SLURM_GPUS_ON_NODE")).value_or(0) > visible_gpus ||
         !Text(environment, "SLURM_GPUS_PER_TASK").empty() ||
         !Text(environment, "SLURM_NTASKS_PER_GPU").empty() ||
         absl::StrContains(Text(environment, "SLURM_TRES_PER_TASK"), "gpu");
}

std::optional<int> LauncherCores(int local_count, const Environment& environment) {
  if (FindLauncher(environment) != kSrun) return StarterCores();
  // slurmstepd is not bound to the step's cores, so only the variables tell.
  int64_t cores = Number(Text(environment, "SLURM_CPUS_ON_NODE")).value_or(0);
  if (cores == 0) {
    cores = Number(Text(environment, "SLURM_CPUS_PER_TASK")).value_or(0) * local_count;
  }
  if (cores == 0) return std::nullopt;
  return static_cast<int>(std::min<int64_t>(cores, 1 << 20));
}

}  // namespace layertap
