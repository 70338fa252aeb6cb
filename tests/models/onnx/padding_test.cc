// Which mask a pool takes, and what it does with it. cases_test.py has whole transformers.
#include <cmath>

#include "layertap/tests/models/onnx/text_graph.h"

namespace layertap::testing::text_graph {
namespace {

// Four tokens of one channel, as "y".
std::string Tokens(const std::string& input = "x") {
  return Input(input, {0, 4, 1}) + Node("y", "Identity", "'" + input + "'");
}

absl::StatusOr<Model> Tap(const std::string& graph, const std::string& tap,
                          const std::string& roles = "tokens") {
  return Extract(Must(Import(graph)), {"out=" + tap}, {.roles = {roles}});
}

// The first row's padding is not finite, and the second row is all padding.
Tensor Pooled(const std::string& tap, const std::string& roles = "tokens") {
  const Model model = Must(Tap(Tokens() + Input("attention_mask", {0, 4}), tap, roles));
  const TensorMap inputs = {{"x", Floats({2, 4, 1}, {-3, -4, NAN, INFINITY, 1, 2, 3, 4})},
                            {"attention_mask", Floats({2, 4}, {1, 1, 0, 0, 0, 0, 0, 0})}};
  return Must(Must(Must(Executor::Create(model, {.devices = "cpu:0"})).Run(inputs)).Get("out"));
}

// The inputs that the tap needs.
std::string Inputs(const absl::StatusOr<Model>& model) {
  std::string names;
  for (const Port& port : Must(model).inputs())
    absl::StrAppend(&names, names.empty() ? "" : " ", port.name);
  return names;
}

TEST(OnnxPadding, EachPoolThatCombinesPositionsLeavesItOut) {
  EXPECT_TRUE(IsClose(Pooled("y:mean"), Floats({2, 1}, {-3.5, 0})));
  EXPECT_TRUE(IsClose(Pooled("y:max"), Floats({2, 1}, {-3, 0})));
  EXPECT_TRUE(IsClose(Pooled("y:gem"), Floats({2, 1}, {1e-6, 0})));
  EXPECT_TRUE(IsClose(Pooled("y:mean", "tokens,cls"), Floats({2, 1}, {-4, 0})));
  EXPECT_TRUE(IsClose(Pooled("y:flat:l2"), Floats({2, 4}, {-0.6, -0.8, 0, 0, 0, 0, 0, 0})));
  const std::string grid = "tokens,grid=2x2";
  EXPECT_TRUE(IsClose(Pooled("y:map:max", grid), Floats({2, 1}, {-3, 0})));
  EXPECT_TRUE(IsClose(Pooled("y:grid1", grid), Floats({2, 1, 1, 1}, {-3.5, 0})));
  EXPECT_TRUE(IsClose(Pooled("y:grid2:mean", grid), Floats({2, 1}, {-3.5, 0})));
}

TEST(OnnxPadding, OtherTapsDoNotAskForTheMask) {
  for (const char* tap : {"y", "y:cls", "y:l2", "y:flat"}) {
    EXPECT_EQ(Inputs(Tap(Tokens() + Input("attention_mask", {0, 4}), tap, "tokens,cls")), "x");
  }
}

TEST(OnnxPadding, AMaskServesOnlyTheTokensThatItDescribes) {
  const std::string mask = Input("attention_mask", {0, 4, 1});
  const std::string both = mask + Input("decoder_attention_mask", {0, 4});
  EXPECT_EQ(Inputs(Tap(Tokens("decoder_x") + both, "y:mean")), "decoder_x decoder_attention_mask");
  EXPECT_EQ(Inputs(Tap(Tokens("decoder_x") + mask, "y:mean")), "decoder_x");
  // Another tower, whose tokens happen to be as many.
  const std::string towers = Tokens() + mask + Input("words", {0, 4, 1}) +
                             Node("text", "Mul", "'words', 'attention_mask'");
  EXPECT_EQ(Inputs(Tap(towers, "y:mean")), "x");
  EXPECT_EQ(Inputs(Tap(towers, "words:mean")), "attention_mask words");
}

TEST(OnnxPadding, APoolIsRefusedWhereNoMaskTellsThePadding) {
  const std::string mask = Input("attention_mask", {0, 4});
  EXPECT_TRUE(FailsWith(
      Tap(Tokens() + mask + Node("twice", "Concat", "'y', 'y'", Int("axis", 1)), "twice:mean"),
      {"'attention_mask'", "cut, joined or resampled"}));
  EXPECT_TRUE(FailsWith(Tap(Tokens() + Input("padding_mask", {0, 4}), "y:max"),
                        {"whether 0 or 1", "'padding_mask'"}));
  EXPECT_TRUE(FailsWith(Tap(Tokens() + mask + Input("input_mask", {0, 4}), "y:max"), {"both"}));
}

TEST(OnnxPadding, AMaskThatIsSubtractedOrHasFurtherAxesIsFollowed) {
  const Tensor x = Floats({1, 3, 1}, {1, 2, 50});
  const auto mean = [&](const std::string& graph, const std::string& name, const Tensor& mask) {
    const Model model = Must(Tap(Input("x", {0, 3, 1}) + graph, "y:mean"));
    const Executor executor = Must(Executor::Create(model, {.devices = "cpu:0"}));
    return Must(Must(executor.Run({{"x", x}, {name, mask}})).Get("out"));
  };
  const std::string attention =
      Input("input_mask", {0, 1, 3}) +
      Node("keys", "Transpose", "'x'", IntList("perm", {0, 2, 1})) +
      Node("scores", "MatMul", "'x', 'keys'") + Node("masked", "Sub", "'scores', 'input_mask'") +
      Node("weights", "Softmax", "'masked'") + Node("y", "Identity", "'x'");
  EXPECT_TRUE(
      IsClose(mean(attention, "input_mask", Floats({1, 1, 3}, {0, 0, 50})), Floats({1, 1}, {1.5})));
  const std::string spare = Input("attention_mask", {0, 1, 3}) + Node("y", "Identity", "'x'");
  EXPECT_TRUE(
      IsClose(mean(spare, "attention_mask", Floats({1, 1, 3}, {1, 1, 0})), Floats({1, 1}, {1.5})));
}

TEST(OnnxPadding, AnInputThatIsOnlyCalledAMaskIsNotGuessedAt) {
  const std::string inputs = Input("x", {0, 4, 1}) + Input("mask", {0, 4, 1});
  EXPECT_EQ(Inputs(Tap(inputs + Node("y", "Mul", "'x', 'mask'"), "y:mean")), "x mask");
  EXPECT_TRUE(
      FailsWith(Tap(inputs + Node("y", "Sub", "'x', 'mask'"), "y:mean"), {"whether 0 or 1"}));
}

TEST(OnnxPadding, AnExtractorThatHasLostTheMaskRefusesToPool) {
  const Model extractor = Must(Tap(Tokens() + Input("attention_mask", {0, 4}), "y"));
  EXPECT_TRUE(FailsWith(Extract(extractor, {"out:mean"}), {"lost the mask", "the whole model"}));
  EXPECT_TRUE(IsOk(Extract(extractor, {"out:l2"})));
}

TEST(OnnxPadding, AttentionThatIsPooledAsAMapLosesItsPaddedQueriesAndKeys) {
  const std::string attention = Input("x", {0, 1, 3, 1}) + Input("bias", {0, 1, 1, 3}) +
                                Node("keys", "Transpose", "'x'", IntList("perm", {0, 1, 3, 2})) +
                                Node("scores", "MatMul", "'x', 'keys'") +
                                Node("masked", "Add", "'scores', 'bias'") +
                                Node("y", "Softmax", "'masked'");
  const Model model =
      Must(Extract(Must(Import(attention)), {"y:mean", "y:max"}, {.roles = {"nchw"}}));
  const TensorMap inputs = {{"x", Floats({1, 1, 3, 1}, {0, 1, 50})},
                            {"bias", Floats({1, 1, 1, 3}, {0, 0, -1e9})}};
  // The real queries give (0.5, 0.5) and softmax(0, 1), and the padded one would give (0, 1).
  EXPECT_TRUE(IsClose(Must(Must(Executor::Create(model, {.devices = "cpu:0"})).Run(inputs)),
                      {{"y:mean", Floats({1, 1}, {0.5})}, {"y:max", Floats({1, 1}, {0.7310586})}}));
}

}  // namespace
}  // namespace layertap::testing::text_graph
