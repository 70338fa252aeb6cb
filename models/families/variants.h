// The choices of activation and pooling that all families have.
#ifndef LAYERTAP_MODELS_FAMILIES_VARIANTS_H_
#define LAYERTAP_MODELS_FAMILIES_VARIANTS_H_

#include "layertap/graph/layers.h"

namespace layertap::models {

// As in PyTorch, with its default parameters.
enum class Activation {
  kRelu,
  kRelu6,
  kLeakyRelu,
  kElu,
  kGelu,
  kGeluTanh,
  kQuickGelu,
  kSilu,
  kHardSwish,
  kMish,
};
Value Activate(Activation activation, const Value& x);

enum class GlobalPool {
  kMean,
  kMax,
  kHalfOfEach,  // The mean of the two.
  kBoth,        // The mean and the maximum side by side, on axis 1.
};
Value PoolGlobally(GlobalPool pool, const Value& x, const ReduceOptions& over);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_FAMILIES_VARIANTS_H_
