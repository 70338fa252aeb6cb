// Finding the items of an earlier run among today's inputs.
#ifndef LAYERTAP_JOB_MATCHING_H_
#define LAYERTAP_JOB_MATCHING_H_

#include <cstdint>
#include <vector>

#include "layertap/data/item_list.h"

namespace layertap {

inline constexpr int32_t kNoMatch = -1;

struct Matching {
  // For each old item, the new item that stands for the same file, or kNoMatch. None is used twice.
  std::vector<int32_t> items;
  // For each old source, the new source that has its root, perhaps moved, or kNoMatch.
  std::vector<int32_t> sources;
};

// Items match by absolute path. A root of which nothing is found that way has moved to a new root
// if most of the keys that they share have the same size and time. For a root that is gone and
// kept its name, the sizes are enough, since copying often resets times.
Matching MatchItems(const ItemList& old_items, const ItemList& new_items);

}  // namespace layertap

#endif  // LAYERTAP_JOB_MATCHING_H_
