#ifndef LAYERTAP_CORE_TENSOR_MAP_H_
#define LAYERTAP_CORE_TENSOR_MAP_H_

#include <functional>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/core/tensor.h"

namespace layertap {

// Tensors by name, in the order in which they were added: weights, inputs or features.
class TensorMap {
 public:
  using Entry = std::pair<std::string, Tensor>;

  TensorMap() = default;
  TensorMap(std::initializer_list<Entry> entries);

  // Adds the tensor at the end, or replaces the one that has this name.
  void Set(std::string_view name, Tensor tensor);

  // Null if there is none.
  const Tensor* Find(std::string_view name) const;
  // Fails with the nearest names if there is none.
  absl::StatusOr<Tensor> Get(std::string_view name) const;

  std::vector<std::string> names() const;
  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  std::vector<Entry> entries_;
  std::map<std::string, size_t, std::less<>> positions_;
};

}  // namespace layertap

#endif  // LAYERTAP_CORE_TENSOR_MAP_H_
