#include "layertap/runtime/memory_plan.h"

#include <algorithm>
#include <map>

#include "layertap/kernels/backend.h"

namespace layertap {

MemoryPlan PlanMemory(const std::vector<Lifetime>& lifetimes) {
  struct Block {
    int64_t end;
    int last;
  };
  MemoryPlan plan;
  std::map<int64_t, Block> live;
  for (const Lifetime& lifetime : lifetimes) {
    std::erase_if(live, [&](const auto& entry) { return entry.second.last < lifetime.first; });
    const int64_t bytes = RoundUp(std::max<int64_t>(lifetime.bytes, 1), kDeviceAlignment);
    int64_t offset = 0;
    for (const auto& [start, block] : live) {
      if (offset + bytes <= start) break;
      offset = block.end;
    }
    live[offset] = {offset + bytes, lifetime.last};
    plan.offsets.push_back(offset);
    plan.bytes = std::max(plan.bytes, offset + bytes);
  }
  return plan;
}

}  // namespace layertap
