// How many cores this process may really use.
#ifndef LAYERTAP_CORE_CPU_COUNT_H_
#define LAYERTAP_CORE_CPU_COUNT_H_

#include <optional>
#include <string>

namespace layertap {

// The cores in the affinity mask, or the container's CPU quota if that is lower. At least 1.
int UsableCores();

// The tightest CPU quota of this process's control group (v1 or v2) and its ancestors, in cores,
// rounded up. `root` stands for "/", so that tests can supply the files.
std::optional<int> CgroupCoreQuota(const std::string& root);

}  // namespace layertap

#endif  // LAYERTAP_CORE_CPU_COUNT_H_
