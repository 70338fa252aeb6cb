#include "layertap/models/checkpoint/shards.h"

#include <nlohmann/json.hpp>
#include <string_view>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/models/checkpoint/json.h"

namespace layertap::models {

absl::StatusOr<ShardIndex> ReadShardIndex(const std::string& path) {
  LAYERTAP_ASSIGN_OR_RETURN(const auto json, ReadJsonObject(path));
  const Json& map = Member(*json, "weight_map");
  if (!map.is_object()) {
    return InvalidArgument(Quote(path), " is not an index of shards: it has no weight_map");
  }
  ShardIndex index;
  for (const auto& [name, file] : map.items()) {
    const std::string shard = file.is_string() ? file.get<std::string>() : "";
    if (shard.empty() || shard.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
      return InvalidArgument(Quote(path), " names the shard ", Describe(file),
                             ", which is not a file in its own folder");
    }
    index[shard].push_back(name);
  }
  return index;
}

}  // namespace layertap::models
