#include "layertap/models/checkpoint/shards.h"

#include <string_view>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/models/checkpoint/json.h"

namespace layertap::models {

absl::StatusOr<ShardIndex> ReadShardIndex(const std::string& path) {
  LAYERTAP_ASSIGN_OR_RETURN(const Json json, ReadJsonObject(path));
  const Json* map = json.Find("weight_map");
  if (map == nullptr || map->kind != Json::Kind::kObject) {
    return InvalidArgument(Quote(path), " is not an index of shards: it has no weight_map");
  }
  ShardIndex index;
  for (const Json& entry : map->items) {
    const std::string& shard = entry.text;
    if (shard.empty() || shard.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
      return InvalidArgument(Quote(path), " names the shard ", entry.Describe(),
                             ", which is not a file in its own folder");
    }
    index[shard].push_back(entry.key);
  }
  return index;
}

}  // namespace layertap::models
