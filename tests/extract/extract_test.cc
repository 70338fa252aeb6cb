#include "layertap/extract/extract.h"

#include "layertap/extract/graft.h"
#include "layertap/extract/pixels.h"
#include "layertap/tests/extract/every_node.h"
#include "layertap/tests/support/small_models.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {
namespace {

using Names = std::vector<std::string>;

// "OUTPUT <- NODE" for each output.
Names Resolved(const Model& model, const Names& taps) {
  Names lines;
  for (const ResolvedTap& tap : Must(ResolveTaps(model, taps))) {
    lines.push_back(tap.name + " <- " + tap.node);
  }
  return lines;
}

Tensor Tap(const Model& model, const std::string& tap, const TensorMap& inputs) {
  return Expected(Must(Extract(model, {tap})), inputs).begin()->second;
}

TEST(Taps, SelectNodesScopesAndAtNamesInTheOrderAsked) {
  EXPECT_EQ(Resolved(SmallResNet(), {"layer2", "first=layer2.0.conv1", "layer2.0.relu",
                                     "layer2.0.downsample", "@stage.-1:mean", "@logits", "images"}),
            (Names{"layer2 <- layer2.1.relu#1", "first <- layer2.0.conv1",
                   "layer2.0.relu <- layer2.0.relu", "layer2.0.downsample <- layer2.0.downsample.1",
                   "@stage.-1:mean <- layer4.1.relu#1", "@logits <- fc", "images <- images"}));
}

TEST(Taps, AStarStaysWithinOneComponent) {
  const Model vit = SmallVit();
  EXPECT_EQ(Resolved(vit, {"blocks.*.mlp:cls", "m=blocks.*"}),
            (Names{"blocks.0.mlp:cls <- blocks.0.mlp.fc2", "blocks.1.mlp:cls <- blocks.1.mlp.fc2",
                   "m.blocks.0 <- blocks.0.add#1", "m.blocks.1 <- blocks.1.add#1"}));
  EXPECT_EQ(Resolved(vit, {"@block.*"}),
            (Names{"@block.0 <- blocks.0.add#1", "@block.1 <- blocks.1.add#1"}));
  EXPECT_EQ(Resolved(vit, {"*s.1.n*m*"}),
            (Names{"blocks.1.norm1 <- blocks.1.norm1", "blocks.1.norm2 <- blocks.1.norm2"}));
  EXPECT_TRUE(FailsWith(Extract(vit, {"*.mlp"}), {"nothing in the model is named '*.mlp'"}));
}

TEST(Taps, NamesMayHoldColonsAndEqualsSigns) {
  GraphBuilder b;
  Value x = b.Input("in:0", DType::kF32, {kBatch, 2, 2, 2}, {Roles::Kind::kMap});
  x = (b.root() / "/a/Add:mean").Output(x + 1);
  (b.root() / "k=3").Output(-x);
  const Model model = Seeded(b);
  EXPECT_EQ(Resolved(model, {"in:0:mean", "/a/Add:mean", "k=3:max", "v=k=3"}),
            (Names{"in:0:mean <- in:0", "/a/Add:mean <- add", "k=3:max <- neg", "v <- neg"}));
  EXPECT_TRUE(Must(ResolveTaps(model, {"/a/Add:mean"}))[0].pools.empty());
}

TEST(Taps, MistakesAreNamed) {
  const Model resnet = SmallResNet();
  for (const auto& [tap, message] : std::vector<std::pair<std::string, std::string>>{
           {"layer5:mean", "'layer5'; the nearest names are 'layer1', 'layer2'"},
           {"layer", "nothing in the model"},
           {"", "nothing in the model"},
           {"@embeding", "'@embedding'"},
           {"layer1:avg", "no pool 'avg'; the pools are mean, max"},
           {"layer1:", "no pool ''"},
           {"layer1:grid0", "no pool 'grid0'"},
           {"layer1:cls", "needs a class token, but the value is f32[batch, 4, 8, 8] map"},
           {"fc:mean", "f32[batch, 5] with no axis roles"},
           {"layer1:norm", "no final layer norm"},
           {"=layer1", "a name is 1 to"},
           {std::string(5000, 'x'), "at most 4096 bytes"}}) {
    EXPECT_TRUE(FailsWith(Extract(resnet, {tap}), {message}));
  }
  EXPECT_TRUE(FailsWith(Extract(resnet, {"a=layer1", "a=layer2"}), {"two taps are named 'a'"}));
  EXPECT_TRUE(FailsWith(Extract(resnet, {}), {"at least one"}));
  EXPECT_TRUE(FailsWith(Extract(SmallVit(), {"blocks.0.mlp.fc1:norm"}), {"16 channels", "40"}));
}

TEST(Pools, SayWhyAnExtractorHasNoFinalNorm) {
  const Model early = Must(Extract(SmallVit(), {"blocks.0"}));
  EXPECT_TRUE(FailsWith(Extract(early, {"blocks.0:norm"}), {"An extractor", "the whole model"}));
}

TEST(Pools, TakeStatedRolesOnAnAttentionMap) {
  const Model vit = SmallVit(8);
  const TensorMap inputs = RandomInputs(vit, 1);
  // Each query's probabilities for the 5 tokens sum to 1.
  const Tensor fifths = Floats({1, 2}, {0.2, 0.2});
  for (const char* roles : {"nchw", "@block.0.attention:nchw"}) {
    const Model pooled = Must(Extract(vit, {"@block.0.attention:mean"}, {.roles = {roles}}));
    EXPECT_TRUE(IsClose(Expected(pooled, inputs).begin()->second, fifths));
  }
  EXPECT_TRUE(
      FailsWith(Extract(vit, {"@block.0.attention:mean"}, {.roles = {"@block.0.attention:tokens"}}),
                {"tokens"}));
  // The result of the same node keeps its own roles.
  EXPECT_TRUE(
      Extract(vit, {"blocks.0.attn.attention:cls"}, {.roles = {"@block.0.attention:nchw"}}).ok());
}

// Attention over `tokens`, under the bias that `flags` [batch, tokens] give if the model is
// `padded`.
Model SelfAttention(int64_t tokens, bool padded) {
  GraphBuilder b;
  const Value x = AsTokens(b.Input("x", DType::kF32, {kBatch, tokens, 4}), {});
  AttentionOptions options = {.heads = 2};
  if (padded) {
    const Value flags = b.Input("flags", DType::kF32, {kBatch, tokens});
    options.bias = IfElse(Unsqueeze(flags, {1, 2}), 0, -3.4e38);
  }
  b.NameAttentionMap("@map", (b.root() / "mixed").Output(Attention(x, x, x, options)));
  return Seeded(b);
}

TEST(Pools, LeaveOutThePaddingThatTheBiasOfFusedAttentionHides) {
  const Tensor x = RandomTensor({1, 5, 4}, 1);
  std::vector<float> real = x.ToFloats();
  real.resize(12);
  for (const std::string tap : {"mixed:mean", "@map:mean", "@map:max"}) {
    const auto pooled = [&](const Model& model, const TensorMap& inputs) {
      return Expected(Must(Extract(model, {tap}, {.roles = {"@map:nchw"}})), inputs);
    };
    EXPECT_TRUE(IsClose(
        pooled(SelfAttention(5, true), {{"x", x}, {"flags", Floats({1, 5}, {1, 1, 1, 0, 0})}}),
        pooled(SelfAttention(3, false), {{"x", Floats({1, 3, 4}, real)}}), 1e-6))
        << tap;
  }
}

TEST(Extract, AnAttentionMapGivesEachWindowItsOwnBias) {
  GraphBuilder b;
  const Value x = Reshape(b.Input("x", DType::kF32, {kBatch, 4}), {kBatch * 2, 2, 1});
  const Value bias = b.root().Constant("bias", Floats({2, 1, 1, 2}, {0, -1e9, -1e9, 0}));
  b.NameAttentionMap("@map", Attention(x, x, x, {.bias = bias}));
  EXPECT_EQ(Tap(Seeded(b), "@map", {{"x", RandomTensor({2, 4}, 1)}}).ToFloats(),
            (std::vector<float>{1, 0, 1, 0, 0, 1, 0, 1, 1, 0, 1, 0, 0, 1, 0, 1}));
}

TEST(Extract, KeepsOnlyWhatTheTapsNeed) {
  EXPECT_EQ(Must(Extract(SmallResNet(), {"conv1"})).node_names(),
            (Names{"images", "conv1.weight", "conv1"}));
}

TEST(Extract, AnExtractorKeepsItsNamesAndNeverGivesOneANewMeaning) {
  const Model model = SmallResNet();
  const Model first = Must(Extract(model, {"mid=layer3.0", "layer1:mean"}));
  const TensorMap inputs = RandomInputs(model, 2);
  EXPECT_TRUE(IsClose(Tap(first, "mid:max", inputs), Tap(model, "layer3.0:max", inputs), 0));
  EXPECT_TRUE(IsClose(Tap(first, "@stage.-3", inputs), Tap(model, "layer2", inputs), 0));
  EXPECT_TRUE(
      IsClose(Tap(first, "layer1:mean:l2", inputs), Tap(model, "layer1:mean:l2", inputs), 0));
  const Model renamed = Must(Extract(model, {"layer2=layer2:grid2", "layer1=layer3"}));
  for (const char* tap : {"layer2:max", "layer1"}) {
    EXPECT_TRUE(IsClose(Tap(renamed, tap, inputs), Tap(model, tap, inputs), 0));
  }
  for (const char* pruned : {"layer3", "@stage.-1", "@embedding"}) {
    EXPECT_TRUE(FailsWith(Extract(first, {pruned}), {"nothing in the model"}));
  }
}

TEST(Extract, RunsTheRestOfAModelOnStoredFeatures) {
  const Model model = SmallResNet();
  const TensorMap inputs = RandomInputs(model, 2);
  const Model rest = Must(Extract(model, {"fc"}, {.inputs = {"layer2"}}));
  ASSERT_EQ(rest.inputs().size(), 1);
  EXPECT_EQ(rest.constants().Find("layer2.1.conv1.weight"), nullptr);
  EXPECT_FALSE(rest.preprocessing().has_value());
  const Tensor stored = Tap(model, "layer2", inputs);
  EXPECT_TRUE(IsClose(Must(Must(Executor::Create(rest)).Run({{"layer2", stored}})),
                      {{"fc", Tap(model, "fc", inputs)}}));
  EXPECT_TRUE(IsOk(Extract(rest, {"layer2:mean", "@stage.2:max", "layer3"})));

  EXPECT_EQ(Must(Extract(model, {"fc"}, {{"z=@embedding"}})).inputs()[0].name, "z");
  EXPECT_TRUE(FailsWith(Extract(model, {"layer1"}, {{"layer2"}}), {"no tap depends on 'layer2'"}));
  EXPECT_TRUE(FailsWith(Extract(model, {"fc"}, {{"layer2:mean"}}), {"without a pool"}));
}

TEST(Extract, ATapThatNeedsNoPixelsStillHasOneRowForEach) {
  const Model model = Must(Extract(SmallVit(), {"broadcast"}));
  const TensorMap outputs = Must(Must(Executor::Create(model)).Run(RandomInputs(model, 3)));
  EXPECT_EQ(outputs.begin()->second.shape(), (Shape{3, 1, 16}));
}

TEST(Extract, APatchCoreDescriptorIsAFewLinesOnAnExtractor) {
  const Model extractor = Must(Extract(SmallResNet(), {"layer2", "layer3"}));
  GraphBuilder b;
  const ValueList taps = b.Import(extractor);
  const auto smooth = [](const Value& x) {
    return AvgPool2d(x, {.kernel = 3, .stride = 1, .pad = 1});
  };
  const Value fine = smooth(taps.Get("layer2"));
  const Value coarse = Resize(smooth(taps.Get("layer3")), {.size = {fine.size(2), fine.size(3)}});
  b.Output("descriptor", Concat({fine, coarse}, 1));
  const Model model = Must(std::move(b).Build());

  const TensorMap inputs = RandomInputs(model, 1);
  const Tensor descriptor = Must(Must(Must(Executor::Create(model)).Run(inputs)).Get("descriptor"));
  ASSERT_EQ(descriptor.shape(), (Shape{1, 8 + 16, 4, 4}));
  // Each 3 × 3 window covers all of layer3's 2 × 2 positions.
  EXPECT_NEAR(descriptor.values<float>()[8 * 16 + 5],
              Tap(extractor, "layer3:mean", inputs).values<float>()[0] * 4 / 9, 1e-5);
  EXPECT_EQ(model.preprocessing(), extractor.preprocessing());
  EXPECT_TRUE(IsOk(Extract(model, {"descriptor:mean", "layer2"})));
}

TEST(Extract, EveryNodeIsTheSameAloneWithOthersAndOnTheReference) {
  ExpectEveryNodeAgrees(SmallResNet());
  ExpectEveryNodeAgrees(SmallVit());
}

TEST(Graft, TakesAScopeWithManyLayersAndKeepsNamesApart) {
  const Model base = SmallResNet(1);
  const Model donor = SmallResNet(2);
  const TensorMap inputs = RandomInputs(base, 1);
  const Model stage = Must(ExtractScope(donor, "layer3"));
  const Model grafted = Must(Graft(base, donor, {.scope = "layer3", .onto = "layer2"}));
  EXPECT_TRUE(IsClose(Expected(grafted, inputs),
                      Expected(stage, {{"input", Tap(base, "layer2", inputs)}}), 0));

  GraftOptions again = {.scope = "layer1", .onto = "layer1"};
  EXPECT_TRUE(FailsWith(Graft(base, donor, again), {"both models have", "options.under"}));
  again.under = "extra";
  EXPECT_EQ(Must(Graft(base, donor, again)).outputs()[0].name, "extra.layer1");
  EXPECT_TRUE(FailsWith(ExtractScope(donor, "layer1.0.add"), {"reads 2", "'layer1.0.bn2'"}));
}

TEST(Graft, TakesAnAtNameAsTheScopeThatLeadsToIt) {
  const auto nodes = [](const Model& model, const std::string& scope) {
    return Must(ExtractScope(model, scope)).node_names();
  };
  const Model resnet = SmallResNet();
  EXPECT_EQ(nodes(resnet, "@stage.3"), nodes(resnet, "layer3"));
  EXPECT_EQ(nodes(SmallVit(), "@block.-1"), nodes(SmallVit(), "blocks.1"));
  const Model probe = Must(Graft(SmallResNet(2), resnet, {.scope = "@logits"}));
  EXPECT_EQ(probe.outputs()[0].name, "@logits");
  EXPECT_EQ(probe.constants().Find("fc.weight")->identity(),
            resnet.constants().Find("fc.weight")->identity());
}

TEST(Graft, RefusesANameThatWouldGiveOnlyAPieceOfAScope) {
  // Nothing says where the first stage begins, since this model has no @stem.
  EXPECT_TRUE(FailsWith(ExtractScope(SmallResNet(), "@stage.1"), {"cannot tell which nodes"}));
  EXPECT_TRUE(FailsWith(ExtractScope(SmallVit(), "@embedding"), {"cannot tell which nodes"}));
  GraphBuilder b;
  const Scope s = b.root() / "head";
  const Value x = Linear(s / "a", b.Input("x", DType::kF32, {kBatch, 2}), {.out = 2});
  s.Output(Linear(s / "b", Relu(b.root().Enter(x)), {.out = 2}));
  EXPECT_TRUE(FailsWith(ExtractScope(Seeded(b), "head"), {"because of 'head.a'"}));
}

TEST(Apply, KeepsTheAtNamesOfTwoModelsApart) {
  const Model student = SmallVit(8, 2);
  GraphBuilder b;
  const Value images = b.ImageInput({.height = 8, .width = 8});
  Apply(b.root() / "teacher", SmallVit(8, 1), {images});
  Apply(b.root() / "student", student, {images});
  const Model both = Seeded(b);
  const TensorMap inputs = RandomInputs(both, 1);
  EXPECT_TRUE(IsClose(Tap(both, "student.@block.-1", inputs), Tap(student, "blocks.1", inputs), 0));
  EXPECT_TRUE(FailsWith(Extract(both, {"@embedding"}), {"nothing in the model"}));
  EXPECT_TRUE(FailsWith(Extract(both, {"student.blocks.0:norm"}), {"no final layer norm"}));
}

TEST(Pixels, AreNormalisedOnTheDevice) {
  const Model model = Must(WithPixelInput(Must(Extract(SmallVit(), {"images"}))));
  const TensorMap inputs = RandomInputs(model, 2);
  const Tensor images = Must(Must(Must(Executor::Create(model)).Run(inputs)).Get("images"));
  // Row 1, green, y = 2, x = 5.
  const float byte = Must(inputs.Get("pixels")).values<uint8_t>()[((8 + 2) * 8 + 5) * 3 + 1];
  EXPECT_EQ(images.values<float>()[((3 + 1) * 8 + 2) * 8 + 5], (byte / 255 - 0.456F) / 0.224F);
  EXPECT_TRUE(FailsWith(WithPixelInput(SmallMlp()), {"no preprocessing"}));
}

TEST(Pixels, MayLieBetweenTheLevelsUnlessTheInputTakesWholeNumbers) {
  const auto taking = [](DType dtype) {
    GraphBuilder b;
    b.Output("y", b.Input("x", dtype, {kBatch, 3, 1, 1}));
    return Must(Seeded(b).WithPreprocessing({.height = 1, .width = 1}));
  };
  const Model model = Must(WithPixelInput(taking(DType::kF32), DType::kF32));
  const TensorMap inputs = {{"pixels", Floats({1, 1, 1, 3}, {0, 127.5F, 255})}};
  const Tensor y = Must(Must(Must(Executor::Create(model)).Run(inputs)).Get("y"));
  EXPECT_NEAR(y.values<float>()[1], (0.5 - 0.456) / 0.224, 1e-6);
  EXPECT_TRUE(FailsWith(WithPixelInput(taking(DType::kU8), DType::kF32), {"whole numbers"}));
  using enum Preprocessing::ResizeOrder;
  EXPECT_EQ(AdaptToPort({.resize_order = kUnrounded}, {.dtype = DType::kU8}).resize_order,
            kPillow13);
  EXPECT_EQ(AdaptToPort({.resize_order = kUnrounded}, {}).resize_order, kUnrounded);
}

TEST(Pixels, InColourReachAnInputOfOneChannelAsTheirGrey) {
  GraphBuilder b;
  b.Output("y", b.Input("x", DType::kF32, {kBatch, 1, 1, 1}));
  const Model model = Must(WithPixelInput(Must(Seeded(b).WithPreprocessing(
      {.height = 1, .width = 1, .mean = {0, 0, 0}, .std = {1, 1, 1}}))));
  const Tensor pixel = Must(Tensor::FromVector({1, 1, 1, 3}, std::vector<uint8_t>{255, 0, 255}));
  const TensorMap outputs = Must(Must(Executor::Create(model)).Run({{"pixels", pixel}}));
  EXPECT_NEAR(Must(outputs.Get("y")).values<float>()[0], 0.299 + 0.114, 1e-6);
}

TEST(Pixels, OfOneChannelTakeTheAverageOfThreeMeans) {
  const Preprocessing grey = AdaptToPort({}, {.channels = 1});
  EXPECT_EQ(grey.channels, Preprocessing::Channels::kGrey);
  EXPECT_FLOAT_EQ(grey.mean[2], 0.449F);
  EXPECT_FLOAT_EQ(grey.std[0], 0.226F);
}

TEST(MatchNodes, ListsAScopeWithItsWeights) {
  EXPECT_EQ(Must(MatchNodes(SmallMlp(), "fc2")), (Names{"fc2.weight", "fc2.bias", "fc2"}));
  EXPECT_TRUE(FailsWith(MatchNodes(SmallMlp(), "fc"), {"nearest", "'fc1'"}));
}

}  // namespace
}  // namespace layertap::testing
