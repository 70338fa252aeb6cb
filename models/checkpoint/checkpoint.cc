#include "layertap/models/checkpoint/checkpoint.h"

#include <map>
#include <string_view>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/memory.h"
#include "layertap/core/text.h"
#include "layertap/models/checkpoint/bytes.h"
#include "layertap/models/checkpoint/json.h"
#include "layertap/models/checkpoint/safetensors.h"
#include "layertap/models/checkpoint/torch.h"

namespace layertap {
namespace {

using models::Json;

// The names of the tensors in each shard.
using Index = std::map<std::string, std::vector<std::string>>;

absl::StatusOr<Index> ReadIndex(const std::string& path) {
  LAYERTAP_ASSIGN_OR_RETURN(const Json json, models::ReadJsonObject(path));
  const Json* map = json.Find("weight_map");
  if (map == nullptr || map->kind != Json::Kind::kObject) {
    return InvalidArgument(Quote(path), " is not an index of shards: it has no weight_map");
  }
  Index index;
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

absl::StatusOr<Checkpoint> Parse(const std::shared_ptr<const MappedFile>& file) {
  const std::string_view bytes = models::AsText(file->bytes());
  if (bytes.starts_with("PK\3\4")) return models::ParseTorchZip(bytes, file);
  if (bytes.size() > 8 && bytes[8] == '{') {
    LAYERTAP_ASSIGN_OR_RETURN(TensorMap tensors, models::ParseSafetensors(file->bytes(), file));
    return Checkpoint{.tensors = std::move(tensors)};
  }
  if (bytes.size() <= 8) return DataLoss("the file is cut off: it has ", bytes.size(), " bytes");
  if (bytes.starts_with("version https://git-lfs")) {
    return InvalidArgument("this is a Git LFS pointer, and not the weights: run `git lfs pull`");
  }
  if (bytes.starts_with('\x80')) {
    return Unimplemented(
        "this is a bare pickle, as PyTorch wrote before 1.6: load it there and save it again");
  }
  return InvalidArgument("this is neither a safetensors file nor a zip file from torch.save");
}

absl::StatusOr<Checkpoint> ReadOneFile(const std::string& path) {
  LAYERTAP_ASSIGN_OR_RETURN(const auto file, MappedFile::Open(path));
  absl::StatusOr<Checkpoint> checkpoint = Parse(file);
  LAYERTAP_RETURN_IF_ERROR(
      WithContext(checkpoint.status(), "cannot read weights from ", Quote(path)));
  return checkpoint;
}

absl::StatusOr<Checkpoint> ReadShards(const std::string& index_path) {
  LAYERTAP_ASSIGN_OR_RETURN(const Index index, ReadIndex(index_path));
  const std::string folder = index_path.substr(0, index_path.rfind('/') + 1);
  Checkpoint whole;
  for (const auto& [shard_name, names] : index) {
    LAYERTAP_ASSIGN_OR_RETURN(const Checkpoint shard, ReadOneFile(folder + shard_name));
    for (const std::string& name : names) {
      const Tensor* tensor = shard.tensors.Find(name);
      if (tensor == nullptr) {
        return DataLoss(Quote(index_path), " puts ", Quote(name), " in ", Quote(shard_name),
                        ", which does not have it");
      }
      whole.tensors.Set(name, *tensor);
    }
  }
  return whole;
}

}  // namespace

absl::StatusOr<Checkpoint> ReadCheckpoint(const std::string& path) try {
  return path.ends_with(".json") ? ReadShards(path) : ReadOneFile(path);
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::StatusOr<std::vector<std::string>> ShardNames(const std::string& index_path) try {
  LAYERTAP_ASSIGN_OR_RETURN(const Index index, ReadIndex(index_path));
  std::vector<std::string> names;
  for (const auto& [name, tensors] : index) names.push_back(name);
  return names;
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

}  // namespace layertap
