// One listing of an op's attributes serves printing, hashing, saving and loading.
#ifndef LAYERTAP_GRAPH_ATTRIBUTES_H_
#define LAYERTAP_GRAPH_ATTRIBUTES_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "layertap/graph/value_type.h"

namespace layertap {

// Reads or writes each attribute. A name is that of the field in proto/graph.proto.
class AttributeVisitor {
 public:
  virtual ~AttributeVisitor() = default;

  virtual void operator()(std::string_view name, bool& value) = 0;
  virtual void operator()(std::string_view name, int64_t& value) = 0;
  virtual void operator()(std::string_view name, float& value) = 0;
  virtual void operator()(std::string_view name, std::vector<int64_t>& values) = 0;
  virtual void operator()(std::string_view name, Dims& dims) = 0;
  virtual void operator()(std::string_view name, Roles& roles) = 0;
  // `choices` names the enum's values in order. The schema has the same names in upper case.
  virtual void Choice(std::string_view name, int& index,
                      std::span<const std::string_view> choices) = 0;
  // Attributes that only the runtime's passes set. They are printed, and never saved.
  virtual void Lowered(std::string_view /*text*/) {}

  template <typename Enum>
  void operator()(std::string_view name, Enum& value, std::span<const std::string_view> choices) {
    int index = static_cast<int>(value);
    Choice(name, index, choices);
    value = static_cast<Enum>(index);
  }
};

}  // namespace layertap

#endif  // LAYERTAP_GRAPH_ATTRIBUTES_H_
