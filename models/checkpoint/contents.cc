#include "layertap/models/checkpoint/contents.h"

#include <map>
#include <string_view>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/text.h"
#include "layertap/models/checkpoint/bytes.h"
#include "layertap/models/checkpoint/safetensors.h"
#include "layertap/models/checkpoint/shards.h"
#include "layertap/models/checkpoint/torch.h"

namespace layertap::models {
namespace {

absl::StatusOr<Contents> Parse(const std::shared_ptr<const MappedFile>& file) {
  const std::string_view bytes = AsText(file->bytes());
  if (bytes.starts_with("PK\3\4")) return ParseTorchZip(bytes, file);
  if (bytes.size() > 8 && bytes[8] == '{') return ParseSafetensors(file->bytes(), file);
  if (bytes.size() <= 8) return DataLoss("the file is cut off: it has ", bytes.size(), " bytes");
  if (bytes.starts_with("version https://git-lfs")) {
    return InvalidArgument("this is a Git LFS pointer, and not the weights: run `git lfs pull`");
  }
  if (IsOldTorchFile(bytes)) return ParseOldTorchFile(bytes, file);
  return InvalidArgument("this is neither a safetensors file nor a file from torch.save");
}

absl::StatusOr<Contents> ReadOneFile(const std::string& path) {
  LAYERTAP_ASSIGN_OR_RETURN(const auto file, MappedFile::Open(path));
  absl::StatusOr<Contents> contents = Parse(file);
  if (contents.ok() && contents->tensors.empty()) {
    contents = InvalidArgument("it holds no state dict", AdviceOnModules(*contents));
  }
  LAYERTAP_RETURN_IF_ERROR(
      WithContext(contents.status(), "cannot read weights from ", Quote(path)));
  return contents;
}

absl::StatusOr<Contents> ReadShards(const std::string& index_path) {
  LAYERTAP_ASSIGN_OR_RETURN(const ShardIndex index, ReadShardIndex(index_path));
  const std::string folder = index_path.substr(0, index_path.rfind('/') + 1);
  Contents whole;
  for (const auto& [shard_name, names] : index) {
    LAYERTAP_ASSIGN_OR_RETURN(const Contents shard, ReadOneFile(folder + shard_name));
    std::map<std::string_view, const StoredTensor*> by_name;
    for (const StoredTensor& tensor : shard.tensors) by_name.emplace(tensor.name, &tensor);
    for (const std::string& name : names) {
      const auto found = by_name.find(name);
      if (found == by_name.end()) {
        return DataLoss(Quote(index_path), " puts ", Quote(name), " in ", Quote(shard_name),
                        ", which does not have it");
      }
      whole.tensors.emplace_back(*found->second).container.clear();
    }
  }
  if (whole.tensors.empty()) return InvalidArgument(Quote(index_path), " names no tensors");
  return whole;
}

}  // namespace

absl::StatusOr<Tensor> StoredTensor::Read() const {
  absl::StatusOr<Tensor> tensor = dtype.ok() ? reader() : dtype.status();
  LAYERTAP_RETURN_IF_ERROR(WithContext(tensor.status(), "the tensor ", Quote(name)));
  return tensor;
}

absl::StatusOr<Contents> ReadContents(const std::string& path) {
  return path.ends_with(".json") ? ReadShards(path) : ReadOneFile(path);
}

Contents ContentsOf(const TensorMap& tensors) {
  Contents contents;
  for (const TensorMap::Entry& entry : tensors) {
    contents.tensors.push_back({.name = entry.first,
                                .dtype = entry.second.dtype(),
                                .shape = entry.second.shape(),
                                .reader = [tensor = entry.second] { return tensor; }});
  }
  return contents;
}

std::string AdviceOnModules(const Contents& contents) {
  if (contents.modules.empty()) return "";
  const std::string& key = contents.modules[0];
  return absl::StrCat(". ", key.empty() ? "The file" : Quote(key),
                      " is a whole pickled module, which is never run or looked into: save its "
                      "state_dict() instead");
}

}  // namespace layertap::models
