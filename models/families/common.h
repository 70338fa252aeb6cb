// What the families share.
#ifndef LAYERTAP_MODELS_FAMILIES_COMMON_H_
#define LAYERTAP_MODELS_FAMILIES_COMMON_H_

#include <cstdint>
#include <string_view>

#include "layertap/graph/builder.h"
#include "layertap/graph/layers.h"

namespace layertap::models {

// Makes `value` the result of the module `name` in `scope`, if the library has one, and carries on
// in `scope`.
inline Value Module(const Scope& scope, std::string_view name, const Value& value) {
  return scope.Enter(name.empty() ? value : (scope / name).Output(value));
}

// Says that the next op on `value` belongs to the module that holds the layer `name` of `scope`,
// which then ends with that op.
inline Value Beside(const Scope& scope, std::string_view name, const Value& value) {
  const size_t dot = name.rfind('.');
  return (scope / name.substr(0, dot == std::string_view::npos ? 0 : dot)).Enter(value);
}

// After a window that was padded by one on all sides, this leaves the result of padding only the
// bottom and the right, which is how timm keeps a map's size under an even window.
inline Value DropFirstRowAndColumn(const Value& map) {
  return Slice(Slice(map, 2, 1, map.size(2)), 3, 1, map.size(3));
}

// Both give the value its @ name and make it an output of the model.
inline void SetEmbedding(GraphBuilder& builder, const Value& embedding) {
  builder.Name("@embedding", embedding);
  builder.Output("embedding", embedding);
}
inline void SetLogits(GraphBuilder& builder, const Value& logits) {
  builder.Name("@logits", logits);
  builder.Output("logits", logits);
}

// The usual end of a model. With 0 classes there is no classifier.
inline void AddClassifier(GraphBuilder& builder, std::string_view name, const Value& embedding,
                          int64_t classes) {
  SetEmbedding(builder, embedding);
  if (classes > 0) SetLogits(builder, Linear(builder.root() / name, embedding, {.out = classes}));
}

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_FAMILIES_COMMON_H_
