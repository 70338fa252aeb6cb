#include "layertap/models/checkpoint/torch.h"

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/models/checkpoint/pickle.h"

namespace layertap::models {
namespace {

using Kind = PickleValue::Kind;

constexpr int kMaxNesting = 4;
constexpr size_t kMaxNameBytes = 1024;
// Strided tensors are copied, and a stride of 0 can make a vast one out of a few bytes. Together,
// the copies may take this much more than twice the stored data.
constexpr int64_t kSpareCopyBytes = 16 << 20;

// Where training scripts put the weights, in order of preference.
constexpr std::string_view kStateDictKeys[] = {"state_dict",  "model",  "model_state_dict",
                                               "model_state", "module", "net"};

// What tensors are made of, and the harmless things that training scripts save beside them.
bool IsAllowed(std::string_view module, std::string_view name) {
  constexpr std::pair<std::string_view, std::string_view> kAllowed[] = {
      {"collections", "OrderedDict"},
      {"torch._utils", "_rebuild_tensor_v2"},
      {"torch._utils", "_rebuild_parameter"},
      {"torch", "Size"},
      {"torch", "device"},
      {"torch", "float16"},
      {"torch", "bfloat16"},
      {"torch", "float32"},
      {"torch.torch_version", "TorchVersion"},
      {"argparse", "Namespace"},
      {"collections", "Counter"},
      {"collections", "defaultdict"},
      {"__builtin__", "dict"},
      {"__builtin__", "list"},
      {"__builtin__", "set"},
      {"builtins", "dict"},
      {"builtins", "list"},
      {"_codecs", "encode"},
      {"pathlib", "PosixPath"},
      {"pathlib._local", "PosixPath"},
      {"numpy", "dtype"},
      {"numpy", "ndarray"},
      {"numpy.core.multiarray", "scalar"},
      {"numpy.core.multiarray", "_reconstruct"},
      {"numpy._core.multiarray", "scalar"},
      {"numpy._core.multiarray", "_reconstruct"},
  };
  return (module == "torch" && name.ends_with("Storage")) ||
         std::ranges::find(kAllowed, std::pair(module, name)) != std::end(kAllowed);
}

// The call that makes the tensor or parameter `value`, or null if it is something else.
const PickleValue* TensorCall(const PickleValue* value) {
  if (value->kind == Kind::kCall && value->text == "_rebuild_parameter" && !value->items.empty()) {
    value = value->items[0];
  }
  return value->kind == Kind::kCall && value->text == "_rebuild_tensor_v2" ? value : nullptr;
}

const PickleValue* FindDict(const PickleValue& dict, std::string_view key) {
  for (size_t i = 0; i < dict.items.size(); i += 2) {
    if (dict.items[i]->text == key && dict.items[i + 1]->kind == Kind::kDict) {
      return dict.items[i + 1];
    }
  }
  return nullptr;
}

// The keys of a dict that hold dicts, as "'a', 'b'".
std::string ListInnerDicts(const PickleValue& dict, const PickleValue* except) {
  std::string list;
  for (size_t i = 0; i < dict.items.size() && list.size() < 200; i += 2) {
    if (dict.items[i + 1]->kind != Kind::kDict || dict.items[i + 1] == except) continue;
    absl::StrAppend(&list, list.empty() ? "" : ", ", Quote(dict.items[i]->text));
  }
  return list;
}

const PickleValue* FindStateDict(const PickleValue* dict, std::vector<std::string>& notes) {
  for (int depth = 0; depth < kMaxNesting; ++depth) {
    const auto* key = std::ranges::find_if(
        kStateDictKeys, [&](std::string_view name) { return FindDict(*dict, name) != nullptr; });
    if (key == std::end(kStateDictKeys)) break;
    const PickleValue* inner = FindDict(*dict, *key);
    const std::string others = ListInnerDicts(*dict, inner);
    notes.push_back(absl::StrCat("the weights are those under ", Quote(*key), " in the checkpoint",
                                 others.empty() ? "" : ", which also has ", others));
    dict = inner;
  }
  return dict;
}

// A strided view of a storage. Offset and strides count elements.
struct View {
  auto operator<=>(const View&) const = default;

  std::string_view storage_key;
  DType dtype;
  int64_t offset;
  Shape shape;
  std::vector<int64_t> strides;
};

absl::StatusOr<DType> StorageDType(std::string_view name) {
  constexpr std::pair<std::string_view, DType> kTypes[] = {
      {"FloatStorage", DType::kF32},     {"HalfStorage", DType::kF16},
      {"BFloat16Storage", DType::kBF16}, {"DoubleStorage", DType::kF64},
      {"ByteStorage", DType::kU8},       {"IntStorage", DType::kI32},
      {"LongStorage", DType::kI64},      {"BoolStorage", DType::kBool}};
  for (const auto& [known, dtype] : kTypes) {
    if (name == known) return dtype;
  }
  return Unimplemented("the type ", Quote(name),
                       " is not supported: save the weights as float32, float16 or bfloat16");
}

absl::StatusOr<int64_t> ParseSize(const PickleValue& value) {
  if (value.kind == Kind::kInteger && value.integer >= 0 && value.integer <= kMaxElements) {
    return value.integer;
  }
  return DataLoss("a size, stride or offset is out of range");
}

absl::StatusOr<std::vector<int64_t>> ParseSizes(const PickleValue& tuple) {
  if (tuple.kind != Kind::kSequence || tuple.items.size() > kMaxRank) {
    return DataLoss("its sizes and strides are not tuples of up to ", kMaxRank, " numbers");
  }
  std::vector<int64_t> sizes;
  for (const PickleValue* item : tuple.items) {
    LAYERTAP_ASSIGN_OR_RETURN(sizes.emplace_back(), ParseSize(*item));
  }
  return sizes;
}

// The arguments are a storage, offset, sizes, strides, requires_grad, hooks and perhaps metadata.
// A storage is ("storage", type, key, device, size).
absl::StatusOr<View> ParseView(const PickleValue& call) {
  const auto& arguments = call.items;
  if (arguments.size() < 4 || arguments[0]->kind != Kind::kPersistent ||
      arguments[0]->items.size() < 3 || arguments[0]->items[2]->text.size() > kMaxNameBytes) {
    return DataLoss("it has no storage");
  }
  if (arguments.size() > 6 && !arguments[6]->items.empty()) {
    return Unimplemented("it is a lazily negated or conjugated view");
  }
  View view{.storage_key = arguments[0]->items[2]->text};
  LAYERTAP_ASSIGN_OR_RETURN(view.dtype, StorageDType(arguments[0]->items[1]->text));
  LAYERTAP_ASSIGN_OR_RETURN(view.offset, ParseSize(*arguments[1]));
  LAYERTAP_ASSIGN_OR_RETURN(view.shape, ParseSizes(*arguments[2]));
  LAYERTAP_ASSIGN_OR_RETURN(view.strides, ParseSizes(*arguments[3]));
  LAYERTAP_RETURN_IF_ERROR(CheckShape(view.shape));
  if (view.strides.size() != view.shape.size()) return DataLoss("its strides do not fit its shape");
  return view;
}

// Whether every element of a view that is not empty lies among the first `count` of its storage.
bool FitsIn(const View& view, int64_t count) {
  int64_t room = count - 1 - view.offset;
  for (size_t axis = 0; axis < view.shape.size() && room >= 0; ++axis) {
    const int64_t steps = view.shape[axis] - 1;
    if (steps > 0 && view.strides[axis] > room / steps) return false;
    room -= steps * view.strides[axis];
  }
  return room >= 0;
}

bool IsDense(const View& view) {
  int64_t expected = 1;
  for (size_t axis = view.shape.size(); axis-- > 0;) {
    if (view.shape[axis] != 1 && view.strides[axis] != expected) return false;
    expected *= view.shape[axis];
  }
  return true;
}

// Copies the axes from `axis` on, and returns the end of what it wrote.
std::byte* Gather(const View& view, size_t axis, const std::byte* source, std::byte* target) {
  const int64_t width = ByteSize(view.dtype);
  if (axis == view.shape.size()) return std::copy_n(source, width, target);
  for (int64_t i = 0; i < view.shape[axis]; ++i) {
    target = Gather(view, axis + 1, source + i * view.strides[axis] * width, target);
  }
  return target;
}

// The members under the archive's one top folder.
class Archive {
 public:
  Archive(const ZipMembers& members, std::string_view folder,
          std::shared_ptr<const Storage> storage)
      : members_(members), folder_(folder), storage_(std::move(storage)) {
    for (const auto& [name, member] : members) copy_budget_ += 2 * std::ssize(member.bytes);
  }

  absl::StatusOr<std::string_view> Member(std::string_view name) const {
    const auto found = members_.find(absl::StrCat(folder_, name));
    if (found == members_.end()) return NotFound("the zip file has no ", Quote(name));
    if (found->second.compressed) {
      return Unimplemented("the zip member ", Quote(name),
                           " is compressed: use the file as torch.save wrote it");
    }
    return found->second.bytes;
  }

  absl::StatusOr<Tensor> Rebuild(const PickleValue& call) {
    LAYERTAP_ASSIGN_OR_RETURN(const View view, ParseView(call));
    if (const auto found = tensors_.find(view); found != tensors_.end()) return found->second;
    LAYERTAP_ASSIGN_OR_RETURN(const Tensor tensor, Materialize(view));
    return tensors_.emplace(view, tensor).first->second;
  }

 private:
  absl::StatusOr<Tensor> Materialize(const View& view) {
    LAYERTAP_ASSIGN_OR_RETURN(const auto member, Member(absl::StrCat("data/", view.storage_key)));
    const int64_t width = ByteSize(view.dtype);
    const int64_t size = ElementCount(view.shape) * width;
    if (size == 0) return Tensor::FromBytes(view.dtype, view.shape, {});
    if (!FitsIn(view, std::ssize(member) / width)) {
      return DataLoss("it reaches past the end of its storage");
    }
    const auto bytes = std::as_bytes(std::span(member)).subspan(view.offset * width);
    if (IsDense(view) && reinterpret_cast<uintptr_t>(bytes.data()) % width == 0) {
      return Tensor::View(view.dtype, view.shape, bytes.first(size), storage_);
    }
    copy_budget_ -= size;
    if (copy_budget_ < 0) {
      return InvalidArgument("strided tensors expand to more than twice the stored data");
    }
    LAYERTAP_ASSIGN_OR_RETURN(TensorBuffer buffer, TensorBuffer::Allocate(view.dtype, view.shape));
    Gather(view, 0, bytes.data(), buffer.bytes().data());
    return std::move(buffer).Freeze();
  }

  const ZipMembers& members_;
  std::string_view folder_;
  std::shared_ptr<const Storage> storage_;
  int64_t copy_budget_ = kSpareCopyBytes;
  std::map<View, Tensor> tensors_;
};

absl::StatusOr<Pickle> ReadPickle(const Archive& archive) {
  if (archive.Member("constants.pkl").status().code() != absl::StatusCode::kNotFound) {
    return Unimplemented("this is a TorchScript program: save its state_dict() instead");
  }
  if (archive.Member("byteorder").value_or("little") != "little") {
    return Unimplemented("the checkpoint is big-endian");
  }
  LAYERTAP_ASSIGN_OR_RETURN(const std::string_view bytes, archive.Member("data.pkl"));
  absl::StatusOr<Pickle> pickle = ParsePickle(bytes, IsAllowed);
  if (absl::IsPermissionDenied(pickle.status())) {
    return InvalidArgument(pickle.status().message(),
                           ". Nothing was executed. Save the weights alone, with "
                           "torch.save(model.state_dict(), FILE)");
  }
  return pickle;
}

}  // namespace

absl::StatusOr<Checkpoint> ParseTorchMembers(const ZipMembers& members,
                                             const std::shared_ptr<const Storage>& storage) {
  const std::string_view first = members.empty() ? "" : members.begin()->first;
  Archive archive(members, first.substr(0, first.find('/') + 1), storage);
  LAYERTAP_ASSIGN_OR_RETURN(const Pickle pickle, ReadPickle(archive));
  if (pickle.root->kind != Kind::kDict) return InvalidArgument("it holds no state dict");

  Checkpoint checkpoint;
  const PickleValue& dict = *FindStateDict(pickle.root, checkpoint.notes);
  for (size_t i = 0; i < dict.items.size(); i += 2) {
    const PickleValue* call = TensorCall(dict.items[i + 1]);
    if (dict.items[i]->kind != Kind::kString || call == nullptr) continue;
    const std::string_view name = dict.items[i]->text;
    if (name.size() > kMaxNameBytes) {
      return InvalidArgument("a tensor's name is longer than ", kMaxNameBytes, " bytes");
    }
    absl::StatusOr<Tensor> tensor = archive.Rebuild(*call);
    if (!tensor.ok()) return WithContext(tensor.status(), "the tensor ", Quote(name));
    checkpoint.tensors.Set(name, *std::move(tensor));
  }
  if (checkpoint.tensors.empty()) {
    const std::string others = ListInnerDicts(dict, nullptr);
    return InvalidArgument("it has no tensors at its top, or under 'state_dict' or 'model'",
                           others.empty() ? "" : ". Save the one that you want of ", others);
  }
  return checkpoint;
}

absl::StatusOr<Checkpoint> ParseTorchZip(std::string_view file,
                                         const std::shared_ptr<const Storage>& storage) {
  LAYERTAP_ASSIGN_OR_RETURN(const ZipMembers members, ListZip(file));
  return ParseTorchMembers(members, storage);
}

}  // namespace layertap::models
