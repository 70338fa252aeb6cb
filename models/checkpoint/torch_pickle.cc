#include "layertap/models/checkpoint/torch_pickle.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap::models {
namespace {

using Kind = PickleValue::Kind;

constexpr int kMaxDepth = 16;
// A container may lie under several keys. Paths through shared ones can double at each level, so
// only this many of the shortest are followed.
constexpr int kMaxVisits = 4;
constexpr size_t kMaxListedModules = 64;

// The tensor inside a parameter, or else `value` itself.
const PickleValue* Unwrap(const PickleValue* value) {
  if (value->kind != Kind::kCall || !value->module.starts_with("torch")) return value;
  const PickleValue* holder = value->arguments;
  if (value->text == "Parameter" || value->text == "Variable") {
    // Before PyTorch 0.4, the tensor was the first part of the state.
    if (value->state != nullptr && value->state->kind == Kind::kSequence) holder = value->state;
  } else if (!value->text.starts_with("_rebuild_parameter") &&
             value->text != "_rebuild_device_tensor_from_cpu_tensor") {
    return value;
  }
  return &(*holder)[0];
}

// The arguments are a storage, offset, sizes and strides, and later also requires_grad, hooks and
// metadata. A storage is ("storage", type, key, device, size), and in the old format may end with
// (key, offset, size) if it is a part of that storage.
absl::StatusOr<TorchView> ParseView(std::string_view function, const PickleValue& arguments) {
  if (function == "_rebuild_tensor_v3") return StorageDType(arguments[6].text).status();
  if (function != "_rebuild_tensor" && function != "_rebuild_tensor_v2") {
    return Unimplemented("it is made by ", Quote(function),
                         ", which is not supported: save the weights as dense float tensors");
  }
  if (arguments[0].kind != Kind::kPersistent) return DataLoss("it has no storage");
  const PickleValue& storage = *arguments[0].arguments;
  if (storage[2].text.size() > kMaxKeyBytes) return DataLoss("it has no storage");
  if (!arguments[6].items.empty())
    return Unimplemented("it is a lazily negated or conjugated view");

  // What is no size becomes -1, which TorchStorages refuses.
  const auto size = [](const PickleValue& value) {
    return value.kind == Kind::kInteger && value.integer <= kMaxElements ? value.integer : -1;
  };
  TorchView view = {.storage_key = std::string(storage[2].text), .offset = size(arguments[1])};
  if (storage[5].kind == Kind::kSequence && view.offset >= 0) {
    const int64_t start = size(storage[5][1]);
    view.offset = start < 0 ? -1 : start + view.offset;
  }
  for (const auto& [pickled, sizes] :
       {std::pair(&arguments[2], &view.shape), std::pair(&arguments[3], &view.strides)}) {
    const PickleValue& tuple = pickled->text == "Size" && pickled->kind == Kind::kCall
                                   ? (*pickled->arguments)[0]
                                   : *pickled;
    if (tuple.kind != Kind::kSequence) return DataLoss("its sizes and strides are not tuples");
    if (tuple.items.size() > kMaxRank) return Unimplemented("it has over ", kMaxRank, " axes");
    for (const PickleValue* item : tuple.items) sizes->push_back(size(*item));
  }
  LAYERTAP_ASSIGN_OR_RETURN(view.dtype, StorageDType(storage[1].text));
  return view;
}

// Nothing if `pickled` is no tensor.
std::optional<absl::StatusOr<TorchView>> AsView(const PickleValue& pickled,
                                                const OutsideTensors& outside) {
  const PickleValue& value = *Unwrap(Unwrap(&pickled));
  if (value.kind == Kind::kPersistent) {
    const auto found = outside.find(value.arguments->text);
    if (found != outside.end()) return found->second;
  }
  if (value.kind != Kind::kCall || !value.module.starts_with("torch") ||
      !value.text.starts_with("_rebuild_")) {
    return std::nullopt;
  }
  const PickleValue& arguments = *value.arguments;
  // A subclass, or a tensor with attributes: (function, type, arguments, state).
  if (value.text.starts_with("_rebuild_from_type"))
    return ParseView(arguments[0].text, arguments[2]);
  return ParseView(value.text, arguments);
}

bool IsModule(const PickleValue& value) {
  // A module's own attributes come first, so a few of them are enough to look at.
  constexpr size_t kItems = 64;
  if (value.state == nullptr) return false;
  for (size_t i = 0; i < std::min(kItems, value.state->items.size()); i += 2) {
    if ((*value.state)[i].text == "_modules") return true;
  }
  return false;
}

// Walks breadth first, so that the shortest keys are found first and nothing recurses.
class Walk {
 public:
  Walk(TorchStorages& storages, const OutsideTensors& outside)
      : storages_(storages), outside_(outside) {}

  absl::StatusOr<Contents> Run(const PickleValue& root) && {
    if (IsModule(root)) contents_.modules.emplace_back();
    places_.push_back({.container = &root});
    for (size_t place = 0; place < places_.size(); ++place) {
      const PickleValue& container = *places_[place].container;
      const bool keyed = container.kind != Kind::kSequence;
      for (size_t i = keyed ? 1 : 0; i < container.items.size(); i += keyed ? 2 : 1) {
        Key key = {.number = static_cast<int64_t>(i)};
        if (keyed) {
          const PickleValue& own = container[i - 1];
          if (own.kind != Kind::kString && own.kind != Kind::kInteger) continue;
          key = {own.text.empty() ? nullptr : &own, own.integer};
        }
        LAYERTAP_RETURN_IF_ERROR(Visit(place, key, container[i]));
      }
    }
    return std::move(contents_);
  }

 private:
  // A string, or else the number.
  struct Key {
    const PickleValue* string = nullptr;
    int64_t number = 0;
  };
  // A container as it was reached by one path. The first is the root.
  struct Place {
    const PickleValue* container;
    size_t parent = 0;
    Key key;
  };

  absl::Status Visit(size_t place, Key key, const PickleValue& value) {
    if (auto view = AsView(value, outside_)) {
      if (contents_.tensors.size() == kMaxTensors) {
        return InvalidArgument("it holds more than ", kMaxTensors, " tensors");
      }
      StoredTensor& tensor = contents_.tensors.emplace_back(storages_.Describe(*std::move(view)));
      tensor.container = PathOf(place);
      tensor.name = Spell(key);
      if (tensor.container.size() + tensor.name.size() > kMaxKeyBytes) {
        return InvalidArgument("a tensor's name is longer than ", kMaxKeyBytes, " bytes");
      }
    } else if (IsModule(value)) {
      if (contents_.modules.size() < kMaxListedModules) {
        contents_.modules.push_back(PathOf(place) + Spell(key));
      }
    } else if (!value.items.empty() && MayEnter(place, value) && ++visits_[&value] <= kMaxVisits) {
      places_.push_back({&value, place, key});
    }
    return absl::OkStatus();
  }

  // Not if it is too deep, or lies within itself.
  bool MayEnter(size_t place, const PickleValue& value) const {
    for (int depth = 1; depth < kMaxDepth && places_[place].container != &value; ++depth) {
      if (place == 0) return true;
      place = places_[place].parent;
    }
    return false;
  }

  static std::string Spell(Key key) {
    return key.string == nullptr ? absl::StrCat(key.number)
                                 : std::string(key.string->text.substr(0, kMaxKeyBytes + 1));
  }

  std::string PathOf(size_t place) const {
    std::string path;
    for (; place != 0; place = places_[place].parent) {
      path.insert(0, Spell(places_[place].key) + ".");
    }
    return path;
  }

  TorchStorages& storages_;
  const OutsideTensors& outside_;
  std::vector<Place> places_;
  std::unordered_map<const PickleValue*, int> visits_;
  Contents contents_;
};

}  // namespace

absl::StatusOr<Contents> ListPickledTensors(const PickleValue& root,
                                            const std::shared_ptr<TorchStorages>& storages,
                                            const OutsideTensors& outside) {
  return Walk(*storages, outside).Run(root);
}

}  // namespace layertap::models
