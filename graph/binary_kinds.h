// The functions of two numbers, listed as in unary_kinds.h. nvcc compiles this header too.
#ifndef LAYERTAP_GRAPH_BINARY_KINDS_H_
#define LAYERTAP_GRAPH_BINARY_KINDS_H_

#include "layertap/graph/unary_kinds.h"

// clang-format off
#define LAYERTAP_BINARY_KINDS(ROW)                     \
  ROW(kAdd,   "add",   a + b)                          \
  ROW(kSub,   "sub",   a - b)                          \
  ROW(kMul,   "mul",   a * b)                          \
  ROW(kDiv,   "div",   a / b)                          \
  ROW(kMax,   "max",   a > b || std::isnan(a) ? a : b) \
  ROW(kMin,   "min",   a < b || std::isnan(a) ? a : b) \
  ROW(kPow,   "pow",   std::pow(a, b))                 \
  ROW(kEqual, "equal", T(a == b))                      \
  ROW(kLess,  "less",  T(a < b))                       \
  ROW(kMask,  "mask",  b != 0 ? a : T(0))
// clang-format on

namespace layertap::op {

#define LAYERTAP_ROW(kind, name, value) kind,
enum class BinaryKind { LAYERTAP_BINARY_KINDS(LAYERTAP_ROW) };
#undef LAYERTAP_ROW

#define LAYERTAP_ROW(kind, name, value) BinaryKind::kind,
inline constexpr BinaryKind kBinaryKinds[] = {LAYERTAP_BINARY_KINDS(LAYERTAP_ROW)};
#undef LAYERTAP_ROW

template <typename T>
LAYERTAP_HOST_DEVICE T Evaluate(BinaryKind which, T a, T b) {
#define LAYERTAP_ROW(kind, name, value) \
  if (which == BinaryKind::kind) return value;
  LAYERTAP_BINARY_KINDS(LAYERTAP_ROW)
#undef LAYERTAP_ROW
  return NAN;
}

}  // namespace layertap::op

#endif  // LAYERTAP_GRAPH_BINARY_KINDS_H_
