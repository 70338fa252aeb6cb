#include "layertap/models/checkpoint/zip.h"

#include <algorithm>
#include <cstdint>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/models/checkpoint/bytes.h"

namespace layertap::models {
namespace {

// A field with this value has its real one in the member's Zip64 record.
constexpr uint64_t kSeeZip64 = 0xFFFFFFFF;

ByteReader At(std::string_view file, uint64_t offset) {
  ByteReader reader(file);
  reader.Take(offset);
  return reader;
}

struct Directory {
  uint64_t members;
  uint64_t offset;
};

absl::StatusOr<Directory> FindDirectory(std::string_view file) {
  // The end record is 22 bytes, and a comment of up to 65535 may follow it.
  const size_t tail = file.size() - std::min<size_t>(file.size(), 22 + 65535);
  const size_t found = file.substr(tail).rfind("PK\5\6");
  if (found == std::string_view::npos || file.size() - (tail + found) < 22) {
    return DataLoss("the file is cut off: its zip directory is missing");
  }
  const size_t end = tail + found;
  ByteReader record = At(file, end + 10);
  Directory directory{.members = record.Number(2)};
  record.Take(4);
  directory.offset = record.Number(4);
  if (end >= 20 && file.substr(end - 20, 4) == "PK\6\7") {
    record = At(file, At(file, end - 12).Number(8));
    if (record.Take(4) != "PK\6\6") return DataLoss("the Zip64 directory is damaged");
    record.Take(28);
    directory.members = record.Number(8);
    record.Take(8);
    directory.offset = record.Number(8);
  }
  if (record.overrun()) return DataLoss("the file is cut off within its zip directory");
  return directory;
}

std::string_view Zip64Record(std::string_view extras) {
  for (ByteReader reader(extras); !reader.rest().empty();) {
    const uint64_t id = reader.Number(2);
    const std::string_view record = reader.Take(reader.Number(2));
    if (id == 1) return record;
  }
  return {};
}

absl::Status ReadMember(std::string_view file, ByteReader& directory, ZipMembers& members) {
  if (directory.Take(4) != "PK\1\2") return DataLoss("the zip directory is damaged");
  directory.Take(6);
  const uint64_t method = directory.Number(2);
  directory.Take(8);
  uint64_t stored_size = directory.Number(4);
  uint64_t full_size = directory.Number(4);
  const uint64_t name_length = directory.Number(2);
  const uint64_t extras_length = directory.Number(2);
  const uint64_t comment_length = directory.Number(2);
  directory.Take(8);
  uint64_t offset = directory.Number(4);
  const std::string_view name = directory.Take(name_length);
  ByteReader zip64(Zip64Record(directory.Take(extras_length)));
  directory.Take(comment_length);
  for (uint64_t* field : {&full_size, &stored_size, &offset}) {
    if (*field == kSeeZip64) *field = zip64.Number(8);
  }

  ByteReader local = At(file, offset);
  const bool signed_well = local.Take(4) == "PK\3\4";
  local.Take(22);
  const uint64_t local_name_length = local.Number(2);
  local.Take(local_name_length + local.Number(2));
  const ZipMember member{.bytes = local.Take(stored_size), .compressed = method != 0};
  if (!signed_well || directory.overrun() || zip64.overrun() || local.overrun()) {
    return DataLoss("the zip member ", Quote(name), " is damaged");
  }
  if (!members.emplace(name, member).second) {
    return DataLoss("two zip members are named ", Quote(name));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ZipMembers> ListZip(std::string_view file) {
  LAYERTAP_ASSIGN_OR_RETURN(const Directory directory, FindDirectory(file));
  ByteReader reader = At(file, directory.offset);
  ZipMembers members;
  for (uint64_t i = 0; i < directory.members; ++i) {
    LAYERTAP_RETURN_IF_ERROR(ReadMember(file, reader, members));
  }
  size_t total = 0;
  for (const auto& [name, member] : members) total += member.bytes.size();
  if (total > file.size()) return DataLoss("the zip members overlap");
  return members;
}

}  // namespace layertap::models
