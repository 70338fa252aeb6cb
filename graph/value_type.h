// What is known about a value before anything runs.
#ifndef LAYERTAP_GRAPH_VALUE_TYPE_H_
#define LAYERTAP_GRAPH_VALUE_TYPE_H_

#include <cstdint>
#include <string>

#include "layertap/core/dtype.h"
#include "layertap/core/shape.h"

namespace layertap {

// What the axes of a value mean. Pools need this and never guess it. A convolution's result is a
// map, tokens are declared with AsTokens, and most ops pass their operand's roles on.
struct Roles {
  // Files store these numbers: add new kinds at the end.
  enum class Kind {
    kNone,
    kMap,              // [batch, channels, height, width]
    kMapChannelsLast,  // [batch, height, width, channels]
    kTokens,           // [batch, tokens, channels]
  };

  bool operator==(const Roles&) const = default;

  Kind kind = Kind::kNone;
  // The rest describes tokens. Class, distillation and register tokens come before the patches.
  int64_t prefix_tokens = 0;
  // Whether the first token is a class token. That of a text is no prefix, so pools cover it too.
  bool class_token = false;
  // The patches in row-major order, or 0 × 0 if they form no grid.
  int64_t grid_height = 0;
  int64_t grid_width = 0;
};

struct ValueType {
  bool operator==(const ValueType&) const = default;

  DType dtype = DType::kF32;
  Dims dims;
  Roles roles;
};

// "f32[batch, 64, 56, 56]"
std::string ToString(const ValueType& type);
// "", "map", "map(channels last)" or "tokens(prefix=1, class, grid=14x14)"
std::string ToString(const Roles& roles);

// Fails beyond the limits on shapes, for an empty axis, and for roles that the shape contradicts.
absl::Status CheckType(const ValueType& type);

}  // namespace layertap

#endif  // LAYERTAP_GRAPH_VALUE_TYPE_H_
