#include "layertap/job/shard.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "layertap/core/cpu_count.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap {

absl::StatusOr<Shard> ParseShard(std::string_view text, const Environment& environment) {
  if (text == "auto") return LaunchedShard(environment);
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

std::pair<int64_t, int64_t> ShardRange(const Shard& shard, int64_t total) {
  return {total * shard.index / shard.count, total * (shard.index + 1) / shard.count};
}

Machine DescribeMachine(const Shard& shard, int gpus, const Environment& environment) {
  const int usable = UsableCores();
  // Unless a launcher says more, all processes are taken to have the same cores as this one. A
  // quota is a container's, and so counts for all of them together.
  const int cores = LauncherCores(shard.local_count, environment).value_or(usable);
  return {.gpus = gpus,
          .usable_cores = usable,
          .shared_cores = std::min(cores, CgroupCoreQuota("").value_or(cores)),
          .own_gpus = HasOwnGpus(gpus, environment)};
}

MachineShare ShareMachine(const Shard& shard, const Machine& machine, MachineShare wanted) {
  if (shard.local_count == 1) return wanted;
  const Shard local = {shard.local_index, shard.local_count};
  if (machine.gpus > 0 && !machine.own_gpus &&
      (wanted.devices == "auto" || wanted.devices == "cuda")) {
    const auto [first, last] = ShardRange(local, machine.gpus);
    wanted.devices = absl::StrCat("cuda:", first);
    for (int64_t gpu = first + 1; gpu < last; ++gpu)
      absl::StrAppend(&wanted.devices, ",cuda:", gpu);
  }
  if (wanted.threads == 0 && !wanted.devices.starts_with("cpu:")) {
    const auto [first, last] = ShardRange(local, machine.shared_cores);
    wanted.threads = std::clamp<int>(last - first, 1, machine.usable_cores);
  }
  return wanted;
}

}  // namespace layertap
