// The formats that torch.save wrote before PyTorch 1.6. In both, a storage is the number of its
// elements, in 8 bytes, and then the elements.
#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/models/checkpoint/torch.h"
#include "layertap/models/checkpoint/torch_pickle.h"

namespace layertap::models {
namespace {

using Kind = PickleValue::Kind;

// The number that the first pickle holds, as protocols from 2 on write it.
constexpr std::string_view kMagic = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
constexpr size_t kTarBlock = 512;

bool IsTar(std::string_view file) {
  return file.size() >= kTarBlock && file.substr(257).starts_with("ustar");
}

absl::StatusOr<std::string_view> TakeStorage(ByteReader& input, std::string_view type) {
  LAYERTAP_ASSIGN_OR_RETURN(const int64_t width, StorageElementSize(type));
  const uint64_t count = input.Number(8);
  if (input.overrun() || count > input.rest().size() / width) {
    return DataLoss("the file is cut off within its storages");
  }
  return input.Take(count * width);
}

// Pickles of the magic number, a version, the machine, the checkpoint itself and the keys of its
// storages. The storages follow in that order.
absl::StatusOr<Contents> ParseRun(std::string_view file,
                                  const std::shared_ptr<TorchStorages>& storages) {
  if (!absl::StrContains(file.substr(0, 32), kMagic)) {
    if (file.size() < 32) return DataLoss("the file is cut off: it has ", file.size(), " bytes");
    return InvalidArgument("this is a plain pickle: write the weights with torch.save instead");
  }
  ByteReader input(file);
  for (int i = 0; i < 3; ++i) LAYERTAP_RETURN_IF_ERROR(ParsePickle(input).status());
  LAYERTAP_ASSIGN_OR_RETURN(const Pickle pickle, ParsePickle(input));
  LAYERTAP_ASSIGN_OR_RETURN(const Pickle keys, ParsePickle(input));

  // Only the references tell a storage's type, and those inside opaque objects count too.
  std::map<std::string_view, std::string_view> types;
  for (const PickleValue& value : pickle.values) {
    if (value.kind != Kind::kPersistent) continue;
    const PickleValue& id = *value.arguments;
    if (id[0].text == "storage" && id[2].text.size() <= kMaxKeyBytes) {
      types.emplace(id[2].text, id[1].text);
    }
  }
  for (const PickleValue* key : keys.root->items) {
    const auto type = types.find(key->text);
    if (type == types.end()) return DataLoss("nothing refers to the storage ", Quote(key->text));
    LAYERTAP_ASSIGN_OR_RETURN(const std::string_view bytes, TakeStorage(input, type->second));
    storages->Add(key->text, bytes);
  }
  return ListPickledTensors(*pickle.root, storages);
}

// A member in place, for the reason that zip.h gives.
absl::StatusOr<ByteReader> TarMember(std::string_view file, std::string_view name) {
  for (ByteReader input(file); IsTar(input.rest());) {
    const std::string_view header = input.Take(kTarBlock);
    uint64_t size = 0;
    for (const char digit : header.substr(124, 12)) {
      if (digit >= '0' && digit <= '7') size = size * 8 + (digit - '0');
    }
    const std::string_view bytes = input.Take(size);
    if (input.overrun()) return DataLoss("the file is cut off within a tar member");
    if (header.substr(0, header.find('\0')) == name) return ByteReader(bytes);
    input.Take((kTarBlock - size % kTarBlock) % kTarBlock);
  }
  return InvalidArgument(
      "this tar file has no ", Quote(name),
      ", so it is cut off or not from torch.save. If it is an archive, unpack it");
}

// Each storage as a view without axes, by its number. The member holds a count, then for each
// storage (number, device, type) and its data, and at last a list of parts of these storages:
// (number, whole, offset, size).
using TarStorages = std::map<int64_t, absl::StatusOr<TorchView>>;

absl::StatusOr<TarStorages> ReadTarStorages(ByteReader input, TorchStorages& storages) {
  TarStorages views;
  LAYERTAP_ASSIGN_OR_RETURN(const Pickle count, ParsePickle(input));
  for (int64_t i = 0; i < count.root->integer; ++i) {
    LAYERTAP_ASSIGN_OR_RETURN(const Pickle header, ParsePickle(input));
    const int64_t number = (*header.root)[0].integer;
    const std::string_view type = (*header.root)[2].text;
    LAYERTAP_ASSIGN_OR_RETURN(const std::string_view bytes, TakeStorage(input, type));
    storages.Add(absl::StrCat(number), bytes);
    if (const absl::StatusOr<DType> dtype = StorageDType(type); dtype.ok()) {
      views.emplace(number, TorchView{absl::StrCat(number), *dtype});
    } else {
      views.emplace(number, dtype.status());
    }
  }
  LAYERTAP_ASSIGN_OR_RETURN(const Pickle parts, ParsePickle(input));
  for (const PickleValue* part : parts.root->items) {
    const auto whole = views.find((*part)[1].integer);
    const int64_t offset = (*part)[2].integer;
    if (whole == views.end() || offset < 0 || offset > kMaxElements) {
      return DataLoss("a part of a storage is damaged");
    }
    absl::StatusOr<TorchView> view = whole->second;
    if (view.ok()) view->offset += offset;
    views.emplace((*part)[0].integer, std::move(view));
  }
  return views;
}

// The member holds a count, then for each tensor (number, storage, type), and in 8 bytes each its
// rank, sizes, strides and offset.
absl::StatusOr<OutsideTensors> ReadTarTensors(ByteReader input, const TarStorages& storages) {
  OutsideTensors tensors;
  LAYERTAP_ASSIGN_OR_RETURN(const Pickle count, ParsePickle(input));
  for (int64_t i = 0; i < count.root->integer; ++i) {
    LAYERTAP_ASSIGN_OR_RETURN(const Pickle header, ParsePickle(input));
    const uint64_t rank = input.Number(4);
    input.Take(4);
    if (rank > kMaxRank) return DataLoss("a tensor has ", rank, " axes");
    std::vector<int64_t> numbers(2 * rank);
    for (int64_t& number : numbers) number = static_cast<int64_t>(input.Number(8));
    const uint64_t offset = input.Number(8);
    if (input.overrun() || offset > kMaxElements) return DataLoss("a tensor is damaged");
    const auto storage = storages.find((*header.root)[1].integer);
    absl::StatusOr<TorchView> view =
        storage == storages.end() ? DataLoss("it has no storage") : storage->second;
    if (view.ok()) {
      view->offset += static_cast<int64_t>(offset);
      view->shape.assign(numbers.begin(), numbers.begin() + rank);
      view->strides.assign(numbers.begin() + rank, numbers.end());
    }
    tensors.emplace(absl::StrCat((*header.root)[0].integer), std::move(view));
  }
  return tensors;
}

absl::StatusOr<Contents> ParseTar(std::string_view file,
                                  const std::shared_ptr<TorchStorages>& storages) {
  LAYERTAP_ASSIGN_OR_RETURN(ByteReader input, TarMember(file, "storages"));
  LAYERTAP_ASSIGN_OR_RETURN(const TarStorages views, ReadTarStorages(input, *storages));
  LAYERTAP_ASSIGN_OR_RETURN(input, TarMember(file, "tensors"));
  LAYERTAP_ASSIGN_OR_RETURN(const OutsideTensors tensors, ReadTarTensors(input, views));
  LAYERTAP_ASSIGN_OR_RETURN(input, TarMember(file, "pickle"));
  LAYERTAP_ASSIGN_OR_RETURN(const Pickle pickle, ParsePickle(input));
  return ListPickledTensors(*pickle.root, storages, tensors);
}

}  // namespace

bool IsOldTorchFile(std::string_view file) { return file.starts_with('\x80') || IsTar(file); }

absl::StatusOr<Contents> ParseOldTorchFile(std::string_view file,
                                           const std::shared_ptr<const Storage>& storage) {
  const auto storages = std::make_shared<TorchStorages>(storage);
  return file.starts_with('\x80') ? ParseRun(file, storages) : ParseTar(file, storages);
}

}  // namespace layertap::models
