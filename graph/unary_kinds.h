// The activations and the other functions of one number: their kinds, names and definitions.
//
// nvcc compiles this header, so it has no Abseil.
#ifndef LAYERTAP_GRAPH_UNARY_KINDS_H_
#define LAYERTAP_GRAPH_UNARY_KINDS_H_

#include <cmath>

// Each row has the kind, its name in listings and in proto/graph.proto, and its value for an `x` of
// the type T. Each keeps a NaN, as PyTorch does.
// clang-format off
#define LAYERTAP_UNARY_KINDS(ROW)                                                                 \
  ROW(kRelu,      "relu",       x <= 0 ? T(0) : x)                                                \
  ROW(kGelu,      "gelu",       T(0.5) * x * (1 + std::erf(T(0.7071067811865476) * x)))           \
  ROW(kGeluTanh,  "gelu_tanh",  T(0.5) * x * (1 + std::tanh(T(0.7978845608028654) *               \
                                                            (x + T(0.044715) * x * x * x))))      \
  ROW(kQuickGelu, "quick_gelu", x * Evaluate<UnaryKind::kSigmoid>(T(1.702) * x))                  \
  ROW(kSilu,      "silu",       x * Evaluate<UnaryKind::kSigmoid>(x))                             \
  ROW(kSigmoid,   "sigmoid",    1 / (1 + std::exp(-x)))                                           \
  ROW(kTanh,      "tanh",       std::tanh(x))                                                     \
  ROW(kErf,       "erf",        std::erf(x))                                                      \
  ROW(kExp,       "exp",        std::exp(x))                                                      \
  ROW(kLog,       "log",        std::log(x))                                                      \
  ROW(kSqrt,      "sqrt",       std::sqrt(x))                                                     \
  ROW(kNeg,       "neg",        -x)                                                               \
  ROW(kAbs,       "abs",        std::fabs(x))                                                     \
  ROW(kHardSwish, "hard_swish", x * Evaluate<UnaryKind::kRelu6>(x + 3) / 6)                       \
  ROW(kRelu6,     "relu6",      x > 6 ? T(6) : Evaluate<UnaryKind::kRelu>(x))                     \
  ROW(kFloor,     "floor",      std::floor(x))                                                    \
  ROW(kRound,     "round",      std::rint(x))                                                     \
  ROW(kSin,       "sin",        std::sin(x))                                                      \
  ROW(kCos,       "cos",        std::cos(x))
// clang-format on

#ifdef __CUDACC__
#define LAYERTAP_HOST_DEVICE __host__ __device__
#else
#define LAYERTAP_HOST_DEVICE
#endif

namespace layertap::op {

#define LAYERTAP_ROW(kind, name, value) kind,
enum class UnaryKind { LAYERTAP_UNARY_KINDS(LAYERTAP_ROW) };
#undef LAYERTAP_ROW

#define LAYERTAP_ROW(kind, name, value) UnaryKind::kind,
inline constexpr UnaryKind kUnaryKinds[] = {LAYERTAP_UNARY_KINDS(LAYERTAP_ROW)};
#undef LAYERTAP_ROW

template <UnaryKind kKind, typename T>
LAYERTAP_HOST_DEVICE T Evaluate(T x) {
#define LAYERTAP_ROW(kind, name, value) \
  if constexpr (kKind == UnaryKind::kind) return value;
  LAYERTAP_UNARY_KINDS(LAYERTAP_ROW)
#undef LAYERTAP_ROW
}

// The reference backend calls this in double, and a GPU in float.
template <typename T>
LAYERTAP_HOST_DEVICE T Evaluate(UnaryKind which, T x) {
#define LAYERTAP_ROW(kind, name, value) \
  case UnaryKind::kind:                 \
    return Evaluate<UnaryKind::kind>(x);
  switch (which) { LAYERTAP_UNARY_KINDS(LAYERTAP_ROW) }
#undef LAYERTAP_ROW
  return NAN;
}

}  // namespace layertap::op

#endif  // LAYERTAP_GRAPH_UNARY_KINDS_H_
