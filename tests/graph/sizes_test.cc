// The expected values come from the same model built for that size alone, and interpreted.
#include "layertap/graph/sizes.h"

#include <gtest/gtest.h>

#include "layertap/extract/extract.h"
#include "layertap/extract/graft.h"
#include "layertap/extract/pixels.h"
#include "layertap/graph/model_file.h"
#include "layertap/graph/size_rules.h"
#include "layertap/parallel/executor.h"
#include "layertap/parallel/variant.h"
#include "layertap/runtime/passes.h"
#include "layertap/tests/support/scratch.h"
#include "layertap/tests/support/small_models.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {
namespace {

Model Decoder(const Shape& size) {
  GraphBuilder b;
  const Scope s = b.root();
  const Value ids = b.Input("ids", DType::kI32, {kBatch, size[0]});
  Value x = Embedding(s / "words", ids, 5, 8) + Slice(s.Param("positions", {64, 8}), 0, 0, size[0]);
  x = x * Unsqueeze(Cos(Range(s, size[0]) / static_cast<double>(size[0])), {1});
  x = AsTokens(x + Attention(x, x, x, {.heads = 2, .causal = true}), {});
  b.Output("y", Linear(s / "out", x, {.out = 3}));
  return Seeded(b);
}

// Its strides round up, and its positions are resized unless the grid is their own.
Model Hybrid(const Shape& size) {
  GraphBuilder b;
  const Scope s = b.root();
  const int height = static_cast<int>(size[0]);
  const int width = static_cast<int>(size[1]);
  Value x = b.ImageInput(
      {.height = height, .width = width, .resize_height = height, .resize_width = width});
  x = Conv2d(s / "stem", x, {.out = 4, .kernel = 3, .stride = 2, .pad = 1});
  x = Conv2d(s / "down", x, {.out = 4, .kernel = 3, .stride = 2, .pad = 1});
  const Size2d grid = {x.size(2), x.size(3)};
  Value positions = s.Param("positions", {1, 4, 4, 4});
  if (grid.height != 4 || grid.width != 4) positions = Resize(positions, {.size = grid});
  x = Concat({Broadcast(s.Param("cls", {1, 1, 4}), {kBatch, 1, 4}), MapToTokens(x + positions)}, 1);
  x = AsTokens(x, {.prefix = 1, .class_token = true, .grid = grid});
  b.Output("y", Linear(s / "out", x + Attention(x, x, x, {}), {.out = 3}));
  return Seeded(b);
}

Model AnyDecoder() { return Must(ForAnySize({{.most = 64}}, {16}, Decoder)); }
Model AnyHybrid() { return Must(ForAnySize({{4, 1024}, {4, 1024}}, {16, 16}, Hybrid)); }

void ExpectSameAt(const Executor& executor, const Model& fixed, int64_t rows = 5) {
  const TensorMap inputs = RandomInputs(fixed, rows);
  EXPECT_TRUE(IsClose(Must(executor.Run(inputs)), Expected(fixed, inputs)))
      << ToString(fixed.inputs()[0].type);
}

TEST(AnySize, OneExecutorTakesEveryLength) {
  for (const char* devices : {"cpu:0,cpu:1", "reference:0,reference:1"}) {
    const Executor executor = Must(Executor::Create(AnyDecoder(), {.devices = devices}));
    for (const int64_t tokens : {1, 2, 16, 7, 63, 64, 7}) ExpectSameAt(executor, Decoder({tokens}));
    EXPECT_TRUE(FailsWith(executor.Run({{"ids", Floats({1, 65}, std::vector<float>(65))}}),
                          {"sizes from 1 to 64, not 65"}));
  }
}

TEST(AnySize, SurvivesPoolsPixelsAndAFile) {
  const auto narrow = [](const Model& model) {
    return Must(WithPixelInput(Must(Extract(model, {"out:map", "out:mean", "down:flat"}))));
  };
  const std::string path = NewFolder() + "/any.ltap";
  Must(SaveModel(narrow(AnyHybrid()), path));
  const Model loaded = Must(LoadModelFile(path));
  EXPECT_EQ(UsualSize(loaded), (Shape{16, 16}));
  EXPECT_EQ(Must(Fingerprint(loaded)), Must(Fingerprint(narrow(AnyHybrid()))));
  const Executor executor = Must(Executor::Create(loaded, {.devices = "cpu:0"}));
  for (const Shape& size : std::vector<Shape>{{16, 16}, {4, 4}, {5, 31}, {33, 6}, {18, 19}}) {
    ExpectSameAt(executor, narrow(Hybrid(size)));
  }
}

TEST(AnySize, SurvivesAGraftAndEndsAtACut) {
  const GraftOptions graft = {.scope = "fc2", .onto = "wide:mean", .under = "head"};
  const auto base = [](const Shape& size) {
    GraphBuilder b;
    const Value x = AsTokens(b.Input("x", DType::kF32, {kBatch, size[0], 2}), {});
    Linear(b.root() / "wide", x, {.out = 9});
    return Seeded(b);
  };
  const Model grafted = Must(Graft(Must(ForAnySize({{.most = 40}}, {8}, base)), SmallMlp(), graft));
  ExpectSameAt(Must(Executor::Create(grafted, {.devices = "cpu:0"})),
               Must(Graft(base({11}), SmallMlp(), graft)));
  EXPECT_TRUE(SizeRanges(Must(Extract(AnyHybrid(), {"down"}, {.inputs = {"stem"}}))).empty());
}

TEST(AnySize, AnUpdateReachesEverySize) {
  Executor executor = Must(Executor::Create(AnyHybrid(), {.devices = "reference:0"}));
  ExpectSameAt(executor, Hybrid({9, 7}));
  const Executor before = Must(executor.Share());
  // Each size has positions of its own, and all share the layer's weight.
  const TensorMap change = {{"positions", RandomTensor({1, 4, 4, 4}, 5)},
                            {"out.weight", RandomTensor({3, 4}, 6)}};
  Must(executor.Update(change));
  for (const Shape& size : std::vector<Shape>{{9, 7}, {21, 8}}) {
    ExpectSameAt(executor, Must(Hybrid(size).WithConstants(change)));
    ExpectSameAt(before, Hybrid(size));
  }
}

TEST(AnySize, AModelIsLoweredOnceForAllSizes) {
  for (const auto& [model, size] : {std::pair(AnyDecoder(), Shape{7}), {AnyHybrid(), {33, 18}}}) {
    const std::optional<LoweredForAnySize> lowered = LoweredForAnySize::Find(model, {});
    ASSERT_TRUE(lowered.has_value());
    const std::optional<Variant> variant = lowered->At(size);
    ASSERT_TRUE(variant.has_value());
    const Model sized = Must(AtSize(model, size));
    const Graph alone = Must(Lower(sized.graph(), true));
    ASSERT_EQ(variant->lowered.size(), alone.size());
    for (NodeId id = 0; id < alone.size(); ++id) {
      EXPECT_EQ(ToString(variant->lowered.nodes[id].op), ToString(alone.nodes[id].op));
      EXPECT_EQ(variant->lowered.nodes[id].type, alone.nodes[id].type);
    }
    EXPECT_EQ(variant->outputs[0].type, sized.outputs()[0].type);
  }
}

TEST(AnySize, MoreSizesThanAreKeptGiveTheSameBytesAgain) {
  const Model model = Must(ForAnySize({{.most = 400}}, {8}, [](const Shape& size) {
    GraphBuilder b;
    b.Output("y", b.Input("x", DType::kF32, {kBatch, size[0]}) + Range(b.root(), size[0]));
    return Seeded(b);
  }));
  const Executor executor = Must(Executor::Create(model, {.devices = "cpu:0"}));
  for (int64_t step = 0; step < 310; ++step) {
    const int64_t size = step % 300 + 1;
    const TensorMap y = Must(executor.Run({{"x", Floats({1, size}, std::vector<float>(size, 2))}}));
    ASSERT_EQ(y.begin()->second.ToFloats().back(), size + 1);
  }
}

TEST(AnySize, AGraphThatFollowsTheSizeByNoRuleIsRefused) {
  const auto with = [](const std::function<Value(const Value&, int64_t)>& body) {
    return ForAnySize({{.most = 2000}}, {8}, [&](const Shape& size) {
      GraphBuilder b;
      b.Output("y", body(b.Input("x", DType::kF32, {kBatch, size[0]}), size[0]));
      return Seeded(b);
    });
  };
  EXPECT_TRUE(FailsWith(with([](const Value& x, int64_t n) { return x * (1.0 / n); }),
                        {"more than whole numbers"}));
  EXPECT_TRUE(FailsWith(with([](const Value& x, int64_t n) { return Slice(x, 1, 0, n / 2); }),
                        {"'stop'", "no earlier size"}));
  EXPECT_TRUE(FailsWith(with([](const Value& x, int64_t n) { return x + RandomTensor({n}, 1); }),
                        {"another constant"}));
  EXPECT_TRUE(FailsWith(with([](const Value& x, int64_t n) { return n % 2 ? Abs(x) : Exp(x); }),
                        {"not the same op"}));
  for (const int64_t limit : {20, 1500}) {
    const auto clamped = [&](const Value& x, int64_t n) {
      return x * static_cast<double>(limit == 20 ? std::min(n, limit) : std::max(n, limit));
    };
    EXPECT_TRUE(FailsWith(with(clamped), {"other ops at the size"}));
  }
  EXPECT_TRUE(FailsWith(ForAnySize({{.most = 8}}, {4}, Decoder), {"at least 16 sizes"}));
}

TEST(AnySize, DamagedRulesAreRefused) {
  const std::vector<std::function<void(SizeRule&)>> damages = {
      [](SizeRule& rule) { rule.node = 1 << 20; },
      [](SizeRule& rule) { rule.attribute = "colour"; },
      [](SizeRule& rule) { rule.factor = INT64_MAX; },
      [](SizeRule& rule) { rule.terms = {{rule.node, 0}}; },
      [](SizeRule& rule) { rule.terms = {{0, 9}}; },
      [](SizeRule& rule) { ++rule.offset; }};
  for (const auto& damage : damages) {
    Graph graph = AnyDecoder().graph();
    SizeRules rules = *graph.sizes;
    damage(rules.rules.back());
    graph.sizes = std::make_shared<SizeRules>(rules);
    EXPECT_FALSE(Model::FromGraph(graph).ok());
  }
}

}  // namespace
}  // namespace layertap::testing
