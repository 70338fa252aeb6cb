#ifndef LAYERTAP_RUNTIME_MEMORY_PLAN_H_
#define LAYERTAP_RUNTIME_MEMORY_PLAN_H_

#include <cstdint>
#include <vector>

namespace layertap {

// Bytes that are in use from step `first` to step `last`, both included.
struct Lifetime {
  int64_t bytes;
  int first;
  int last;
};

struct MemoryPlan {
  // One for each lifetime, a multiple of kDeviceAlignment.
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
};

// Gives each lifetime the lowest gap that fits it, which also reuses memory that is still in cache.
// `lifetimes` is sorted by first step.
MemoryPlan PlanMemory(const std::vector<Lifetime>& lifetimes);

}  // namespace layertap

#endif  // LAYERTAP_RUNTIME_MEMORY_PLAN_H_
