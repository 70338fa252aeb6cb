#include "layertap/core/cpu_count.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <sstream>

#include "layertap/core/file.h"

namespace layertap {
namespace {

std::string ReadOrEmpty(const std::string& path) { return ReadFile(path, 1 << 20).value_or(""); }

// `text` is "QUOTA PERIOD". No limit is written as "max" in v2, and as -1 in v1.
void Tighten(const std::string& text, std::optional<int>& cores) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::istringstream(text) >> quota >> period) || quota <= 0 || period <= 0) return;
  const int64_t limit = (quota - 1) / period + 1;
  cores = static_cast<int>(std::min<int64_t>(limit, cores.value_or(1 << 20)));
}

}  // namespace

std::optional<int> CgroupCoreQuota(const std::string& root) {
  std::optional<int> cores;
  std::istringstream lines(ReadOrEmpty(root + "/proc/self/cgroup"));
  // Each line is "ID:CONTROLLERS:PATH". Version 2 lists no controllers.
  for (std::string id, controllers, group; std::getline(lines, id, ':') &&
                                           std::getline(lines, controllers, ':') &&
                                           std::getline(lines, group);) {
    const bool v2 = controllers.empty();
    if (!v2 && (',' + controllers + ',').find(",cpu,") == std::string::npos) continue;
    const std::string mount = root + (v2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    while (true) {
      const std::string folder = mount + group;
      Tighten(v2 ? ReadOrEmpty(folder + "/cpu.max")
                 : ReadOrEmpty(folder + "/cpu.cfs_quota_us") + " " +
                       ReadOrEmpty(folder + "/cpu.cfs_period_us"),
              cores);
      const size_t slash = group.rfind('/');
      if (slash == std::string::npos) break;
      group.resize(slash);
    }
  }
  return cores;
}

int UsableCores() {
  std::array<cpu_set_t, 8> mask{};  // One set holds only 1024 cores.
  const bool known = sched_getaffinity(0, sizeof(mask), mask.data()) == 0;
  const int cores = known ? std::max(1, CPU_COUNT_S(sizeof(mask), mask.data())) : 1;
  return std::min(cores, CgroupCoreQuota("").value_or(cores));
}

}  // namespace layertap
