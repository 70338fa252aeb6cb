#include "layertap/models/families/variants.h"

namespace layertap::models {

// Each statement makes at most one branch, since the order of nodes must not be the compiler's.
Value Activate(Activation activation, const Value& x) {
  switch (activation) {
    case Activation::kRelu:
      break;
    case Activation::kRelu6:
      return Minimum(Relu(x), 6);
    case Activation::kLeakyRelu:
      return Maximum(x, x * 0.01);
    case Activation::kElu:
      return Maximum(x, Exp(Minimum(x, 0)) - 1);
    case Activation::kGelu:
      return Gelu(x);
    case Activation::kGeluTanh:
      return GeluTanh(x);
    case Activation::kQuickGelu:
      return QuickGelu(x);
    case Activation::kSilu:
      return Silu(x);
    case Activation::kHardSwish:
      return x * (Minimum(Relu(x + 3), 6) / 6);
    case Activation::kMish:
      // From 20 on, the tanh is 1 in f32, and the exponential would only overflow.
      return x * Tanh(Log(Exp(Minimum(x, 20)) + 1));
  }
  return Relu(x);
}

Value PoolGlobally(GlobalPool pool, const Value& x, const ReduceOptions& over) {
  switch (pool) {
    case GlobalPool::kMean:
      break;
    case GlobalPool::kMax:
      return Max(x, over);
    case GlobalPool::kHalfOfEach: {
      const Value mean = Mean(x, over);
      return (mean + Max(x, over)) * 0.5;
    }
    case GlobalPool::kBoth:
      return Concat({Mean(x, over), Max(x, over)}, 1);
  }
  return Mean(x, over);
}

}  // namespace layertap::models
