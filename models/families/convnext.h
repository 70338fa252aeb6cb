// ConvNeXt and ConvNeXt V2, with timm's module paths.
#ifndef LAYERTAP_MODELS_FAMILIES_CONVNEXT_H_
#define LAYERTAP_MODELS_FAMILIES_CONVNEXT_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "layertap/graph/builder.h"
#include "layertap/models/families/variants.h"

namespace layertap::models {

struct ConvNextNames {
  std::string_view head = "head.fc";
};

struct ConvNextConfig {
  enum class Stem {
    kPatches,  // One 4×4 convolution.
    kOverlap,  // Two 3×3 ones.
    kTiered,   // Two 3×3 ones, of which the first is half as wide.
  };

  ConvNextNames names;
  std::vector<int64_t> depths = {3, 3, 9, 3};
  std::vector<int64_t> widths = {96, 192, 384, 768};
  Stem stem = Stem::kPatches;
  // Once the maps are this much smaller than the input, later stages dilate in place of a stride.
  int64_t output_stride = 32;
  Activation activation = Activation::kGelu;
  // Whether a block's MLP is stored as 1×1 convolutions, and its modules give NCHW.
  bool conv_mlp = false;
  bool layer_scale = true;
  // V2's global response normalisation.
  bool response_norm = false;
  float epsilon = 1e-6F;
  GlobalPool pool = GlobalPool::kMean;
  // Whether the final norm comes before the pooling.
  bool norm_before_pool = false;
  // The width of a hidden layer before the classifier, or 0.
  int64_t head_width = 0;
  int64_t classes = 0;
};

void Define(const ConvNextConfig& config, GraphBuilder& builder, const Value& images);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_FAMILIES_CONVNEXT_H_
