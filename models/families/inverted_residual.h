// The networks of inverted residual blocks: EfficientNet, EfficientNetV2, MobileNetV2 and V3.
// inverted_residual.cc has their graph, and efficientnet.cc their members.
#ifndef LAYERTAP_MODELS_FAMILIES_INVERTED_RESIDUAL_H_
#define LAYERTAP_MODELS_FAMILIES_INVERTED_RESIDUAL_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "layertap/models/families/common.h"

namespace layertap::models {

struct MobileBlock {
  enum class Kind {
    kPlain,      // One convolution.
    kSeparable,  // A depthwise convolution, and a 1×1 one.
    kInverted,   // A 1×1 convolution that widens, and then as kSeparable.
    kFused,      // A full convolution that widens, and a 1×1 one.
  };

  Kind kind = Kind::kInverted;
  int64_t kernel = 3;
  int64_t stride = 1;
  int64_t inner_width = 0;
  int64_t width = 0;
  // The hidden width of its squeeze and excitation, or 0 for none.
  int64_t squeezed_width = 0;
  // Whether it has ReLU in place of the network's activation.
  bool relu = false;
  // Whether it adds its input, if that has the shape of its result.
  bool shortcut = true;
};

struct InvertedResidualNet final : Design {
  enum class Names { kTimm, kTorchvisionEfficientNet, kTorchvisionV2, kTorchvisionV3 };

  std::shared_ptr<Design> Clone() const override {
    return std::make_shared<InvertedResidualNet>(*this);
  }
  void Define(const Architecture& architecture, GraphBuilder& builder) const override;
  WeightLayout Layout(const Architecture& architecture) const override;
  absl::Status Adapt(Evidence& evidence) override;
  void ReadTimmArguments(Config& arguments, const Architecture& architecture) override;
  absl::StatusOr<SideRange> Sides(const Architecture& architecture) const override;

  Names names = Names::kTimm;
  int64_t stem_width = 32;
  std::vector<std::vector<MobileBlock>> stages;
  // Of the layer between the last block and the classifier, or 0.
  int64_t head_width = 1280;
  // As in MobileNetV3, that layer follows the pooling and has no norm.
  bool head_after_pool = false;
  bool head_bias = true;
  Activation activation = kSilu;
  // Of squeeze and excitation. Without a hidden activation, it has that of its block.
  Activation squeeze_activation = nullptr;
  Activation gate = [](const Value& x) { return Sigmoid(x); };
  // As TensorFlow pads: no more than the last window needs, and the larger half at the end.
  bool same_padding = false;
  float epsilon = 1e-5F;
  // Once the maps are this much smaller than the input, later stages dilate in place of a stride.
  int64_t output_stride = 32;
  GlobalPool pool = MeanPool;
};

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_FAMILIES_INVERTED_RESIDUAL_H_
