// The .index.json that spreads a checkpoint over several files.
#ifndef LAYERTAP_MODELS_CHECKPOINT_SHARDS_H_
#define LAYERTAP_MODELS_CHECKPOINT_SHARDS_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace layertap::models {

// The names of the tensors in each shard. The shards lie in the index's own folder.
using ShardIndex = std::map<std::string, std::vector<std::string>>;

absl::StatusOr<ShardIndex> ReadShardIndex(const std::string& path);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_CHECKPOINT_SHARDS_H_
