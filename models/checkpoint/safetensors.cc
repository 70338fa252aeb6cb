#include "layertap/models/checkpoint/safetensors.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/models/checkpoint/bytes.h"
#include "layertap/models/checkpoint/json.h"

namespace layertap::models {
namespace {

struct Entry {
  std::string_view name;
  absl::StatusOr<DType> dtype;
  Shape shape;
  int64_t begin;
  int64_t end;
};

absl::StatusOr<DType> ParseDType(const Json& name) {
  constexpr std::pair<std::string_view, DType> kTypes[] = {
      {"F32", DType::kF32}, {"F16", DType::kF16}, {"BF16", DType::kBF16}, {"F64", DType::kF64},
      {"U8", DType::kU8},   {"I32", DType::kI32}, {"I64", DType::kI64},   {"BOOL", DType::kBool}};
  if (name.is_null()) return DataLoss("it has no dtype");
  for (const auto& [known, dtype] : kTypes) {
    if (name.is_string() && name.get_ref<const std::string&>() == known) return dtype;
  }
  return Unimplemented("the dtype ", Describe(name),
                       " is not supported: save the weights as F32, F16 or BF16");
}

absl::StatusOr<std::vector<int64_t>> ParseSizes(const Json& entry, std::string_view key) {
  const Json& list = Member(entry, key);
  if (!list.is_array()) return DataLoss("it has no ", key);
  std::vector<int64_t> sizes;
  for (const Json& item : list) {
    if (!item.is_number_integer() || item.get<int64_t>() < 0) {
      return DataLoss(key, " is ", Describe(list));
    }
    sizes.push_back(item.get<int64_t>());
  }
  return sizes;
}

absl::StatusOr<Entry> ParseEntry(std::string_view name, const Json& entry) {
  absl::StatusOr<DType> dtype = ParseDType(Member(entry, "dtype"));
  if (absl::IsDataLoss(dtype.status())) return dtype.status();
  LAYERTAP_ASSIGN_OR_RETURN(Shape shape, ParseSizes(entry, "shape"));
  LAYERTAP_ASSIGN_OR_RETURN(const auto offsets, ParseSizes(entry, "data_offsets"));
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    return DataLoss("data_offsets is not a range");
  }
  if (shape.size() > kMaxRank) dtype = Unimplemented("it has over ", kMaxRank, " axes");
  if (!dtype.ok()) shape.clear();
  LAYERTAP_RETURN_IF_ERROR(CheckShape(shape));
  return Entry{name, std::move(dtype), std::move(shape), offsets[0], offsets[1]};
}

// Sorts the entries by position, and checks that they cover `size` bytes with no gap or overlap.
absl::Status CheckLayout(std::vector<Entry>& entries, int64_t size) {
  std::ranges::stable_sort(entries, {}, [](const Entry& e) { return std::pair(e.begin, e.end); });
  int64_t covered = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != covered) {
      return DataLoss("the tensor ", Quote(entry.name), " starts at byte ", entry.begin,
                      ", but the one before it ends at ", covered);
    }
    covered = entry.end;
  }
  if (covered > size) {
    return DataLoss("the file is cut off: its tensors take ", covered, " bytes, and it has ", size);
  }
  if (covered < size) return DataLoss("the file has ", size - covered, " bytes after its tensors");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Contents> ParseSafetensors(std::span<const std::byte> file,
                                          const std::shared_ptr<const Storage>& storage) {
  ByteReader reader(AsText(file));
  const std::string_view text = reader.Take(reader.Number(8));
  if (reader.overrun()) return DataLoss("the file is cut off within its header");
  std::vector<std::string> keys;
  const auto header = ParseJsonObject(text, &keys);
  LAYERTAP_RETURN_IF_ERROR(WithContext(header.status(), "the safetensors header"));

  std::vector<Entry> entries;
  std::set<std::string_view> names;
  for (const std::string& name : keys) {
    if (name == "__metadata__") continue;
    if (!names.insert(name).second) return DataLoss("two tensors are named ", Quote(name));
    absl::StatusOr<Entry> entry = ParseEntry(name, Member(**header, name));
    if (!entry.ok()) return WithContext(entry.status(), "the tensor ", Quote(name));
    entries.push_back(*std::move(entry));
  }
  const std::span<const std::byte> data = file.last(reader.rest().size());
  LAYERTAP_RETURN_IF_ERROR(CheckLayout(entries, std::ssize(data)));

  Contents contents;
  for (const Entry& entry : entries) {
    const auto bytes = data.subspan(entry.begin, entry.end - entry.begin);
    contents.tensors.push_back(
        {.name = std::string(entry.name),
         .dtype = entry.dtype,
         .shape = entry.shape,
         .reader = [dtype = entry.dtype, shape = entry.shape, bytes, storage] {
           return Tensor::View(*dtype, shape, bytes, storage);
         }});
  }
  return contents;
}

}  // namespace layertap::models
