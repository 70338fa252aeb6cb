#include "layertap/core/tensor_map.h"

#include "layertap/core/errors.h"
#include "layertap/core/memory.h"
#include "layertap/core/text.h"

namespace layertap {

TensorMap::TensorMap(std::initializer_list<Entry> entries) {
  for (const auto& [name, tensor] : entries) Set(name, tensor);
}

void TensorMap::Set(std::string_view name, Tensor tensor) {
  const auto [position, added] = positions_.emplace(name, entries_.size());
  if (added) {
    entries_.emplace_back(name, std::move(tensor));
  } else {
    entries_[position->second].second = std::move(tensor);
  }
}

const Tensor* TensorMap::Find(std::string_view name) const {
  const auto position = positions_.find(name);
  return position == positions_.end() ? nullptr : &entries_[position->second].second;
}

absl::StatusOr<Tensor> TensorMap::Get(std::string_view name) const try {
  if (const Tensor* tensor = Find(name)) return *tensor;
  return NotFound("no tensor is named ", Quote(name), SuggestNames(name, names()));
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

std::vector<std::string> TensorMap::names() const {
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const Entry& entry : entries_) names.push_back(entry.first);
  return names;
}

}  // namespace layertap
