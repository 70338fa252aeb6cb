#include <string>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/models/checkpoint/torch.h"
#include "layertap/models/checkpoint/torch_pickle.h"

namespace layertap::models {
namespace {

absl::StatusOr<std::string_view> BytesOf(std::string_view name, const ZipMember& member) {
  if (!member.compressed) return member.bytes;
  return Unimplemented("the zip member ", Quote(name),
                       " is compressed: use the file as torch.save wrote it");
}

}  // namespace

absl::StatusOr<Contents> ParseTorchMembers(const ZipMembers& members,
                                           const std::shared_ptr<const Storage>& storage) {
  // All members lie under one top folder.
  const std::string_view first = members.empty() ? "" : members.begin()->first;
  const std::string_view folder = first.substr(0, first.find('/') + 1);
  const auto find = [&](std::string_view name) -> absl::StatusOr<std::string_view> {
    const auto found = members.find(absl::StrCat(folder, name));
    if (found == members.end()) return NotFound("the zip file has no ", Quote(name));
    return BytesOf(name, found->second);
  };
  if (!absl::IsNotFound(find("constants.pkl").status())) {
    return Unimplemented("this is a TorchScript program: save its state_dict() instead");
  }
  if (find("byteorder").value_or("little") != "little") {
    return Unimplemented("the checkpoint is big-endian");
  }
  LAYERTAP_ASSIGN_OR_RETURN(const std::string_view bytes, find("data.pkl"));
  ByteReader input(bytes);
  LAYERTAP_ASSIGN_OR_RETURN(const Pickle pickle, ParsePickle(input));

  const auto storages = std::make_shared<TorchStorages>(storage);
  const std::string data = absl::StrCat(folder, "data/");
  for (const auto& [name, member] : members) {
    if (name.starts_with(data)) storages->Add(name.substr(data.size()), BytesOf(name, member));
  }
  return ListPickledTensors(*pickle.root, storages);
}

absl::StatusOr<Contents> ParseTorchZip(std::string_view file,
                                       const std::shared_ptr<const Storage>& storage) {
  LAYERTAP_ASSIGN_OR_RETURN(const ZipMembers members, ListZip(file));
  return ParseTorchMembers(members, storage);
}

}  // namespace layertap::models
