#include "layertap/models/families/inverted_residual.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"

namespace layertap::models {
namespace {

using Net = InvertedResidualNet;
using Kind = MobileBlock::Kind;
using Names = Net::Names;

// The module paths of a convolution with its norm and activation.
struct Unit {
  std::string conv;
  std::string norm;
  std::string activation;
  // The module that ends with the activation, or with the norm if there is none.
  std::string whole;
};

// timm's norm holds the activation.
Unit TimmUnit(std::string_view conv, int number) {
  const std::string norm = absl::StrCat("bn", number);
  return {std::string(conv), norm, norm + ".act", norm};
}

Unit SequentialUnit(const std::string& path) {
  return {path + ".0", path + ".1", path + ".2", path};
}

// Names the layers of one block, in the order in which they are asked for.
class BlockLayers {
 public:
  explicit BlockLayers(Names names) : names_(names) {}

  Unit Next(std::string_view timm_name) {
    return names_ == Names::kTimm ? TimmUnit(timm_name, ++count_) : SequentialUnit(NextPlace());
  }
  // The last one, which has no activation.
  Unit Projection(std::string_view timm_name) {
    if (names_ != Names::kTorchvisionV2) return Next(timm_name);
    const std::string conv = NextPlace();
    return {.conv = conv, .norm = NextPlace()};
  }
  std::string Excitation() { return names_ == Names::kTimm ? "se" : NextPlace(); }

 private:
  std::string NextPlace() {
    return absl::StrCat(names_ == Names::kTorchvisionV2 ? "conv." : "block.", count_++);
  }

  Names names_;
  int count_ = 0;
};

// Pads so that a map shrinks by the stride, rounded up.
Conv2dOptions Padded(const Net& net, const Value& x, Conv2dOptions conv) {
  const int64_t reach = (conv.kernel.height - 1) * conv.dilation.height;
  conv.pad = reach / 2;
  if (!net.same_padding) return conv;
  const auto total = [&](int axis) {
    return std::max<int64_t>(0, reach - (x.size(axis) - 1) % conv.stride.height);
  };
  conv.pad = {total(2) / 2, total(3) / 2};
  conv.pad_after = {total(2) - conv.pad.height, total(3) - conv.pad.width};
  return conv;
}

// `activation` may be null.
Value ConvNormAct(const Net& net, const Scope& s, const Unit& unit, Value x,
                  const Conv2dOptions& conv, Activation activation) {
  x = BatchNorm(s / unit.norm, Conv2d(s / unit.conv, x, Padded(net, x, conv)), {net.epsilon});
  if (activation == nullptr) return s.Enter(x);
  x = Module(s, unit.activation, activation((s / unit.whole).Enter(x)));
  return Module(s, unit.whole, x);
}

Value SqueezeAndExcite(const Net& net, const Scope& s, const Value& x, int64_t width,
                       Activation activation) {
  using Paths = std::array<std::string_view, 5>;
  const auto [pool, reduce, hidden, expand, gate] =
      net.names == Names::kTimm ? Paths{"", "conv_reduce", "act1", "conv_expand", "gate"}
                                : Paths{"avgpool", "fc1", "activation", "fc2", "scale_activation"};
  if (net.squeeze_activation != nullptr) activation = net.squeeze_activation;
  Value y = Module(s, pool, Mean(s.Enter(x), {.axes = {2, 3}, .keep_axes = true}));
  y = Module(s, hidden, activation(Conv2d(s / reduce, y, {.out = width, .bias = true})));
  y = Module(s, gate, net.gate(Conv2d(s / expand, y, {.out = x.size(1), .bias = true})));
  return s.Output(x * y);
}

// `window` is the block's one convolution that may be larger than 1×1, without its width.
Value Branch(const Net& net, const Scope& s, const MobileBlock& block, Value x,
             Conv2dOptions window) {
  const Activation activation = block.relu ? kRelu : net.activation;
  BlockLayers layers(net.names);
  if (block.kind == Kind::kPlain) {
    window.out = block.width;
    // In torchvision's MobileNetV3, such a block is that layer itself.
    const Unit unit =
        net.names == Names::kTorchvisionV3 ? Unit{"0", "1", "2"} : layers.Next("conv");
    return ConvNormAct(net, s, unit, x, window, activation);
  }
  if (block.kind == Kind::kInverted) {
    x = ConvNormAct(net, s, layers.Next("conv_pw"), x, {.out = block.inner_width}, activation);
  }
  const bool fused = block.kind == Kind::kFused;
  window.out = block.inner_width;
  window.groups = fused ? 1 : block.inner_width;
  x = ConvNormAct(net, s, layers.Next(fused ? "conv_exp" : "conv_dw"), x, window, activation);
  if (block.squeezed_width > 0) {
    x = SqueezeAndExcite(net, s / layers.Excitation(), x, block.squeezed_width, activation);
  }
  const Unit last = layers.Projection(block.kind == Kind::kSeparable ? "conv_pw" : "conv_pwl");
  return ConvNormAct(net, s, last, x, {.out = block.width}, nullptr);
}

// `number` counts the blocks through all stages.
std::string BlockPath(Names names, int stage, int index, int number) {
  if (names == Names::kTimm) return absl::StrCat("blocks.", stage, ".", index);
  if (names != Names::kTorchvisionEfficientNet) return absl::StrCat("features.", number + 1);
  return absl::StrCat("features.", stage + 1, ".", index);
}

Unit StemUnit(Names names) {
  return names == Names::kTimm ? TimmUnit("conv_stem", 1) : SequentialUnit("features.0");
}

std::string_view ClassifierName(Names names) {
  if (names == Names::kTimm) return "classifier";
  return names == Names::kTorchvisionV3 ? "classifier.3" : "classifier.1";
}

Value Embedding(const Net& net, const Scope& root, Value x, int blocks) {
  const bool timm = net.names == Names::kTimm;
  if (!net.head_after_pool) {
    const int64_t last = net.names == Names::kTorchvisionV2 ? blocks : std::ssize(net.stages);
    const Unit unit =
        timm ? TimmUnit("conv_head", 2) : SequentialUnit(absl::StrCat("features.", last + 1));
    x = ConvNormAct(net, root, unit, x, {.out = net.head_width}, net.activation);
  }
  x = net.pool(root.Enter(x), {.axes = {2, 3}, .keep_axes = !timm || net.head_after_pool});
  x = Module(root, timm ? "global_pool" : "avgpool", x);
  if (timm && !net.head_after_pool) return x;
  if (timm) {
    x = Conv2d(root / "conv_head", x, {.out = net.head_width, .bias = net.head_bias});
    x = Module(root, "act2", net.activation(x));
  }
  x = Module(root, "flatten", Flatten(x));
  if (timm || !net.head_after_pool || net.head_width == 0) return x;
  return Module(root, "classifier.1",
                net.activation(Linear(root / "classifier.0", x, {.out = net.head_width})));
}

}  // namespace

void Net::Define(const Architecture& architecture, GraphBuilder& builder) const {
  const Scope root = builder.root();
  Value x = ConvNormAct(*this, root, StemUnit(names), Images(architecture, builder),
                        {.out = stem_width, .kernel = 3, .stride = 2}, activation);
  builder.Name("@stem", x);

  int blocks = 0;
  int64_t reduction = 2;
  int64_t dilation = 1;
  for (int stage = 0; stage < std::ssize(stages); ++stage) {
    for (int i = 0; i < std::ssize(stages[stage]); ++i) {
      const MobileBlock& block = stages[stage][i];
      const Scope s = root / BlockPath(names, stage, i, blocks);
      const int64_t stride = reduction * block.stride > output_stride ? 1 : block.stride;
      Value y = Branch(*this, s, block, x,
                       {.kernel = block.kernel, .stride = stride, .dilation = dilation});
      if (block.shortcut && stride == 1 && x.size(1) == block.width) y = y + s.Enter(x);
      x = s.Output(y);
      reduction *= stride;
      dilation *= block.stride / stride;
      builder.Name(absl::StrCat("@block.", blocks++), x);
    }
    builder.Name(absl::StrCat("@stage.", stage + 1), x);
  }
  AddClassifier(builder, ClassifierName(names), Embedding(*this, root, x, blocks), classes);
}

WeightLayout Net::Layout(const Architecture& /*architecture*/) const {
  return {.heads = {ClassifierName(names)}, .foreign = {"norm_head."}};
}

absl::Status Net::Adapt(Evidence& evidence) {
  evidence.TakeChannels(StemUnit(names).conv);
  // There the hidden layer is part of the classifier, which training often replaces as a whole.
  if (names == Names::kTorchvisionV3 &&
      evidence.SizeOf("classifier.0.weight", 2, 0) != head_width) {
    head_width = 0;
    evidence.taken.emplace_back("no hidden layer before the classifier");
  }
  return absl::OkStatus();
}

// TensorFlow's padding differs between odd and even maps, so those before a stride must be even.
absl::StatusOr<SideRange> Net::Sides(const Architecture& /*architecture*/) const {
  return same_padding ? SideRange{.least = output_stride, .multiple = output_stride} : SideRange();
}

void Net::ReadTimmArguments(Config& arguments, const Architecture& /*architecture*/) {
  activation = ReadActivation(arguments, "act_layer", activation);
  epsilon = static_cast<float>(arguments.Real("bn_eps", epsilon));
  same_padding = arguments.Choice("pad_type", same_padding, {{"", false}, {"same", true}});
  pool = ReadMapPool(arguments);
  if (!head_after_pool) output_stride = ReadOutputStride(arguments);
  // Only training uses it.
  arguments.Has("bn_momentum");
  arguments.Require("norm_layer", {"'batchnorm'", "'batchnorm2d'"});
  arguments.Require("aa_layer", {});
}

}  // namespace layertap::models
