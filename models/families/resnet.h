// ResNet, Wide ResNet and ResNeXt.
#ifndef LAYERTAP_MODELS_FAMILIES_RESNET_H_
#define LAYERTAP_MODELS_FAMILIES_RESNET_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "layertap/graph/builder.h"
#include "layertap/models/families/variants.h"

namespace layertap::models {

// A library's module paths. The defaults are torchvision's, and "" means that it has no module.
struct ResNetNames {
  struct Layer {
    std::string_view conv;
    std::string_view norm;
    std::string_view activation;
  };

  Layer stem = {"conv1", "bn1"};
  std::string_view stem_pool = "maxpool";
  std::string_view whole_stem;
  std::string_view stage = "layer";  // Followed by the stage's number.
  int first_stage = 1;
  std::string_view blocks;  // Between a stage and its blocks' numbers.
  std::array<Layer, 3> layers = {{{"conv1", "bn1"}, {"conv2", "bn2"}, {"conv3", "bn3"}}};
  // The activation after the shortcut. If "", it takes the name of the last layer's.
  std::string_view block_activation;
  Layer shortcut = {"downsample.0", "downsample.1"};
  std::string_view pool = "avgpool";
  bool pool_flattens = false;
  std::string_view head = "fc";
};

struct ResNetConfig {
  ResNetNames names;
  std::vector<int64_t> depths = {3, 4, 6, 3};
  // Each stage's output channels.
  std::vector<int64_t> widths = {256, 512, 1024, 2048};
  bool bottleneck = true;
  // A bottleneck's inner width is width / 4 × group_width / 64 × groups.
  int64_t groups = 1;
  int64_t group_width = 64;
  // One 7×7 convolution, or timm's three 3×3 ones.
  std::vector<int64_t> stem_widths = {64};
  // Whether a shortcut shrinks by average pooling (ResNet-D), and not by a stride.
  bool pooled_shortcut = false;
  bool stride_in_first_stage = false;
  // Whether a bottleneck strides in its first 1×1 convolution, and not in its 3×3 one.
  bool stride_first = false;
  // Once the maps are this much smaller than the input, later stages dilate in place of a stride.
  std::optional<int64_t> output_stride;
  // Of the stem and after each shortcut, and between the layers of a block.
  Activation activation = Activation::kRelu;
  Activation inner_activation = Activation::kRelu;
  GlobalPool pool = GlobalPool::kMean;
  int64_t classes = 0;
};

void Define(const ResNetConfig& config, GraphBuilder& builder, const Value& images);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_FAMILIES_RESNET_H_
