// Taking from a network's weights which variant of an architecture it is.
#ifndef LAYERTAP_MODELS_ADAPT_H_
#define LAYERTAP_MODELS_ADAPT_H_

#include "absl/status/status.h"
#include "layertap/models/libraries/architecture.h"
#include "layertap/models/network.h"

namespace layertap::models {

enum class WeightSource {
  // They came with the config, and must have the head and the options that it describes.
  kWithConfig,
  // The user chose them. They may lack the head, or be of another variant.
  kSeparate,
};

// Changes only what the names and shapes show and no option says otherwise, and adds notes on it.
// Fails if they show two variants equally well.
absl::Status AdaptToWeights(const Network& network, WeightSource source,
                            Architecture& architecture);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_ADAPT_H_
