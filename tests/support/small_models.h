// Small models with seeded weights.
#ifndef LAYERTAP_TESTS_SUPPORT_SMALL_MODELS_H_
#define LAYERTAP_TESTS_SUPPORT_SMALL_MODELS_H_

#include "layertap/graph/layers.h"

namespace layertap::testing {

// Builds with SeededWeights.
Model Seeded(GraphBuilder& builder, uint64_t seed = 1);

// "x" [batch, 6] through fc1, relu and fc2 to "y" [batch, 3].
Model SmallMlp(uint64_t seed = 1);

// ResNet-18's layers and names, with 4 to 32 channels, for "images" of 32 × 32.
Model SmallResNet(uint64_t seed = 1);

// Two blocks of 16 channels and 2 heads, with patches of 4 × 4 pixels and timm's names. "cls_token"
// is a constant of the root scope. Positions are stored for 8 × 8 pixels and interpolated.
Model SmallVit(int image_size = 8, uint64_t seed = 1);

}  // namespace layertap::testing

#endif  // LAYERTAP_TESTS_SUPPORT_SMALL_MODELS_H_
