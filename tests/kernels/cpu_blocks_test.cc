// The CPU's depthwise and direct kernels, and the chains of ops that it runs as one kernel.
#include <map>

#include "absl/strings/str_cat.h"
#include "layertap/tests/kernels/cpu_methods.h"

namespace layertap::testing {
namespace {

using Function = Value (*)(const Value&, Where);

// For a few layers in a row.
constexpr double kTolerance = 2e-6;

Value Apply(Function function, const Value& x) {
  return function != nullptr ? function(x, Where::current()) : x;
}

Value Image(GraphBuilder& b, const Shape& shape) {
  return b.Input("x", DType::kF32, {kBatch, shape[0], shape[1], shape[2]});
}

struct Block {
  // Of one image: channels, height and width.
  Shape shape;
  Conv2dOptions expansion;
  // Its channels and groups are filled in.
  Conv2dOptions depthwise;
  Function activation = Silu;
  bool excites = true;
  // If this is the input's channels, the block has a residual.
  int64_t out = 0;
};

// From "x" to "y", and to any values inside the block that `taps` names.
Model MobileBlock(Block block, const std::vector<std::string>& taps = {}) {
  GraphBuilder b;
  const Scope s = b.root();
  const Value input = Image(b, block.shape);
  std::map<std::string, Value> values;
  const auto name = [&](const char* text, const Value& x) {
    return values.emplace(text, x).first->second;
  };
  // A residual that no link reads, so that the result may take its place.
  const Value shortcut = Abs(input);
  Value x = input;
  int64_t channels = block.shape[0];
  if (block.expansion.out > 0) {
    channels = block.expansion.out;
    x = name("expanded", Apply(block.activation, Conv2d(s / "expand", x, block.expansion)));
  }
  block.depthwise.out = block.depthwise.groups = channels;
  x = BatchNorm(s / "norm", Conv2d(s / "depthwise", x, block.depthwise));
  x = name("filtered", Apply(block.activation, x));
  if (block.excites) {
    Value gate = name("mean", Mean(x, {.axes = {2, 3}, .keep_axes = true}));
    gate = Relu(Conv2d(s / "squeeze", gate, {.out = 5, .bias = true}));
    gate = Sigmoid(Conv2d(s / "excite", gate, {.out = channels, .bias = true}));
    x = name("gated", channels % 2 == 0 ? x * gate : gate * x);
  }
  x = Conv2d(s / "project", x, {.out = block.out, .bias = true});
  b.Output("y", block.out == block.shape[0] ? shortcut + x : x);
  for (const std::string& tap : taps) b.Output(tap, values.at(tap));
  return Seeded(b);
}

// Tall maps have several bands, and 130 channels on both sides make a wide layer.
const std::vector<Block>& Blocks() {
  static const std::vector<Block> blocks = {
      {{6, 7, 7}, {.out = 56}, {.kernel = 5, .pad = 2}, Silu, true, 6},
      {{5, 37, 30}, {.out = 27, .bias = true}, {.kernel = 3, .pad = 1}, HardSwish, true, 5},
      {{3, 41, 57},
       {.out = 18},
       {.kernel = 5, .stride = 2, .pad = 1, .pad_after = 2},
       Silu,
       true,
       9},
      {{4, 34, 60}, {.out = 25}, {.kernel = 3, .stride = 2, .pad_after = 1}, Relu6, false, 17},
      {{9, 29, 56}, {}, {.kernel = 3, .pad = 1}, Relu, false, 9},
      {{3, 23, 119},
       {.out = 11, .kernel = 3, .stride = 2, .pad = 1},
       {.kernel = 3, .pad = 1},
       Gelu,
       true,
       8},
      {{2, 20, 100}, {.out = 9}, {.kernel = 3, .pad = {9, 2}, .dilation = 2}, nullptr, true, 3},
      {{2, 30, 100}, {.out = 9}, {.kernel = 2, .stride = 3}, Silu, true, 3},
      {{130, 3, 4}, {.out = 288}, {.kernel = 3, .pad = 1}, Silu, true, 130},
      {{8, 6, 6}, {.out = 300}, {.kernel = 3, .pad = 1}, Relu, true, 8},
      {{8, 6, 6}, {.out = 20}, {.kernel = 3, .pad = 1}, Tanh, true, 8},
  };
  return blocks;
}

// A block of ConvNeXt.
Model WideMlp(int64_t channels, int64_t hidden, Function activation, bool scales) {
  GraphBuilder b;
  const Scope s = b.root();
  const Value input = b.Input("x", DType::kF32, {kBatch, 53, channels});
  const Value shortcut = Abs(input);
  Value x = Apply(activation, Linear(s / "fc1", LayerNorm(s / "norm", input), {.out = hidden}));
  x = Linear(s / "fc2", x, {.out = channels});
  b.Output("y", shortcut + (scales ? s.Constant("scale", RandomTensor({channels}, 2)) * x : x));
  return Seeded(b);
}

// The ops of each kernel that runs several.
std::vector<std::string> ChainsOf(const Model& model) {
  std::vector<std::string> chains;
  const auto record = [&](Chain chain, double) {
    if (chain.size() == 1) return;
    chains.emplace_back();
    for (const KernelSpec& link : chain) {
      absl::StrAppend(&chains.back(), chains.back().empty() ? "" : " ", OpLabel(link.op));
    }
  };
  RunWith(model, RandomInputs(model, 1),
          {.devices = "cpu:0", .batch_size = 1, .backends = {NewCpuBackend({.observer = record})}});
  return chains;
}

class MobileKernels : public WithInstructionSet, public ::testing::WithParamInterface<int64_t> {
 protected:
  void SetUp() override { Use(GetParam()); }

  // Also checks that a row has the same bytes alone, on several threads.
  static void ExpectRight(const Model& model) {
    SCOPED_TRACE(ToString(model));
    const TensorMap inputs = RandomInputs(model, 3);
    const TensorMap all = RunWith(model, inputs, {.devices = "cpu:0", .threads = 1});
    EXPECT_TRUE(IsClose(RowsOf(all, 1, 2), Expected(model, RowsOf(inputs, 1, 2)), kTolerance));
    const Executor threaded = Must(Executor::Create(model, {.devices = "cpu:0", .threads = 5}));
    for (const int64_t first : {1, 2}) {
      EXPECT_TRUE(
          HasSameBytes(Must(threaded.Run(RowsOf(inputs, first, 3))), RowsOf(all, first, 3)));
    }
  }
};

TEST_P(MobileKernels, DepthwiseConvolutionsOfAnyWindowAndWidth) {
  int64_t turn = 0;
  for (const int64_t kernel : {1, 2, 3, 5, 7, 9}) {
    for (const int64_t stride : {1, 2, 3}) {
      GraphBuilder b;
      const int64_t channels = 2 + 7 * turn++ % 37;
      const Value x = Image(b, {channels, 9, 30});
      for (const int64_t width : {1, 7, 8, 13, 30}) {
        const std::string name = std::to_string(width);
        b.Output("y" + name, Conv2d(b.root() / name, Slice(x, 3, 0, width),
                                    {.out = channels,
                                     .kernel = {width == 8 ? 3 : kernel, kernel},
                                     .stride = {width == 7 ? 1 : stride, stride},
                                     .pad = kernel / 2,
                                     .groups = channels,
                                     .bias = width % 2 == 0}));
      }
      ExpectRight(Seeded(b));
    }
  }
}

TEST_P(MobileKernels, GroupedAndNarrowConvolutionsWithAResidual) {
  const std::vector<ConvCase> cases = {
      {{24, 19, 17}, {.out = 24, .kernel = 3, .pad = 1, .groups = 6, .bias = true}},
      {{14, 9, 8}, {.out = 21, .kernel = 3, .stride = 2, .groups = 7, .pad_after = 1}},
      {{80, 4, 5}, {.out = 52, .kernel = 3, .pad = 1, .groups = 2, .bias = true}},
      {{12, 5, 6}, {.out = 30, .stride = 2, .groups = 3}},
      {{5, 8, 9}, {.out = 10, .kernel = 3, .pad = 3, .dilation = 3, .groups = 5}},
      {{6, 9, 9}, {.out = 4, .kernel = 2, .stride = 4, .pad = 2, .groups = 2}},
      {{9, 3, 2}, {.out = 9, .kernel = 3, .pad = 900, .dilation = 900, .groups = 9}},
      {{9, 12, 50}, {.out = 9, .kernel = 3, .pad = 4, .dilation = 4, .groups = 9}},
      {{3, 33, 31}, {.out = 40, .kernel = 3, .stride = 2, .pad = 1, .bias = true}},
      {{3, 18, 21}, {.out = 33, .kernel = 4, .stride = 4}},
      {{2, 9, 7}, {.out = 5, .kernel = {3, 1}, .dilation = 2}},
      {{300, 17, 17}, {.out = 7, .bias = true}},
  };
  for (const ConvCase& conv : cases) ExpectRight(Convolution(conv, true));
}

TEST_P(MobileKernels, EachActivationAfterEachKindOfLayer) {
  for (const Function function : {Relu, Relu6, HardSwish, Silu, Gelu, GeluTanh, Sigmoid}) {
    GraphBuilder b;
    const Scope s = b.root();
    const Value x = Image(b, {18, 5, 9}) * 3;
    const auto add = [&](const char* name, const Conv2dOptions& options) {
      b.Output(std::string(name) + "_out", Apply(function, Conv2d(s / name, x, options)));
    };
    add("depthwise", {.out = 18, .kernel = 3, .pad = 1, .groups = 18});
    add("grouped", {.out = 22, .kernel = 3, .groups = 2});
    add("pointwise", {.out = 43});
    ExpectRight(Seeded(b));
  }
}

TEST_P(MobileKernels, Blocks) {
  for (const Block& block : Blocks()) ExpectRight(MobileBlock(block));
  ExpectRight(WideMlp(19, 70, Gelu, true));
  ExpectRight(WideMlp(24, 300, QuickGelu, false));
  ExpectRight(WideMlp(130, 132, Gelu, true));
}

TEST_P(MobileKernels, ATapInsideABlockIsRight) {
  for (const char* tap : {"expanded", "filtered", "mean", "gated"}) {
    ExpectRight(MobileBlock(Blocks()[0], {tap}));
  }
  ExpectRight(MobileBlock(Blocks()[4], {"filtered"}));
}

TEST_P(MobileKernels, ANaNReachesTheWindowsThatHoldItAndNoOtherRow) {
  for (const Function function : {Relu, Relu6, HardSwish, Silu, Gelu}) {
    for (const float poison : {NAN, -NAN}) {
      const Model model =
          MobileBlock({{3, 40, 40}, {.out = 9}, {.kernel = 3, .pad = 1}, function, false, 1});
      std::vector<float> x = RandomTensor({2, 3, 40, 40}, 1).ToFloats();
      x[10 * 40 + 39] = poison;
      const TensorMap outputs =
          RunWith(model, {{"x", Floats({2, 3, 40, 40}, x)}}, {.devices = "cpu:0"});
      const std::vector<float> y = Must(outputs.Get("y")).ToFloats();
      int64_t wrong = 0;
      for (int64_t i = 0; i < std::ssize(y); ++i) {
        wrong += std::isnan(y[i]) != (i / 40 >= 9 && i / 40 <= 11 && i % 40 >= 38) ? 1 : 0;
      }
      EXPECT_EQ(wrong, 0);
    }
  }
}

TEST_P(MobileKernels, SmoothActivationsHoldOverTheWholeRange) {
  std::vector<float> x;
  for (int i = -6000; i <= 6000; ++i) x.push_back(static_cast<float>(i) / 61);
  for (int power = -30; power <= 127; ++power) {
    x.insert(x.end(), {std::ldexp(1.9F, power), std::ldexp(-1.9F, power)});
  }
  const Tensor input = Floats({1, std::ssize(x)}, x);
  for (const Function function : {Silu, Sigmoid, QuickGelu, Gelu, GeluTanh, HardSwish}) {
    GraphBuilder b;
    b.Output("y", Apply(function, b.Input("x", DType::kF32, {kBatch, std::ssize(x)})));
    const Model model = Seeded(b);
    const std::vector<float> y =
        Must(RunWith(model, {{"x", input}}, {.devices = "cpu:0"}).Get("y")).ToFloats();
    const std::vector<float> expected = Must(Expected(model, {{"x", input}}).Get("y")).ToFloats();
    int64_t wrong = 0;
    for (size_t i = 0; i < x.size(); ++i) {
      const double allowed = 1e-6 * std::abs(expected[i]) + 2e-7 * std::min(std::abs(x[i]), 1.0F);
      wrong += std::abs(y[i] - expected[i]) <= allowed ? 0 : 1;
    }
    EXPECT_EQ(wrong, 0) << ToString(model);
  }
}

INSTANTIATE_TEST_SUITE_P(X86, MobileKernels, ::testing::Values(HWY_SSE2, HWY_AVX2, HWY_AVX3),
                         [](const auto& test) { return hwy::TargetName(test.param); });

TEST(Chains, ABlockRunsAsFewKernelsAndATapEndsOne) {
  using Texts = std::vector<std::string>;
  const Texts both = {"conv conv reduce_mean", "mul conv"};
  for (const int block : {0, 1, 5, 8}) EXPECT_EQ(ChainsOf(MobileBlock(Blocks()[block])), both);
  EXPECT_EQ(ChainsOf(MobileBlock(Blocks()[3])), Texts{"conv conv conv"});
  EXPECT_EQ(ChainsOf(MobileBlock(Blocks()[0], {"filtered", "mean"})), both);
  EXPECT_EQ(ChainsOf(MobileBlock(Blocks()[0], {"expanded", "gated"})), Texts{"conv reduce_mean"});
  EXPECT_EQ(ChainsOf(WideMlp(19, 70, Gelu, true)), Texts{"layer_norm linear linear mul add"});
  EXPECT_EQ(ChainsOf(WideMlp(130, 132, Gelu, true)), Texts{"mul add"});
}

}  // namespace
}  // namespace layertap::testing
