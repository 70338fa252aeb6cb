// Each pass as text, including what it must leave alone, and the memory plan.
#include <functional>
#include <random>

#include "layertap/extract/extract.h"
#include "layertap/graph/draft.h"
#include "layertap/runtime/memory_plan.h"
#include "layertap/runtime/passes.h"
#include "layertap/runtime/placement.h"
#include "layertap/tests/support/small_models.h"
#include "layertap/tests/support/status.h"

namespace layertap::testing {
namespace {

// The ops that run for each batch, one on each line, with their results' shapes.
std::string Steps(const Graph& graph) {
  const std::vector<bool> invariant = graph.Invariant();
  std::string text = "\n";
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (invariant[id] || node.operands.empty()) continue;
    text += ToString(node.op) + " " + ToString(node.type.dims) + "\n";
  }
  return text;
}

std::string After(absl::StatusOr<Graph> (*pass)(const Graph&), const Model& model,
                  const std::vector<std::string>& taps) {
  return Steps(Must(Prune(Must(pass(Must(Extract(model, taps)).graph())))));
}

absl::StatusOr<Graph> Optimize(const Graph& graph) { return Lower(graph, true); }

Model Block() {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kF32, {kBatch, 2, 3, 4});
  Mean(Relu(x + BatchNorm(b.root() / "bn", Conv2d(b.root() / "conv", x, {.out = 2}))), {{2, 3}});
  return Seeded(b);
}

TEST(Passes, ABlockBecomesOneChannelsLastKernel) {
  EXPECT_EQ(After(Optimize, Block(), {"reshape"}), R"(
transpose(order=[0,2,3,1]) [batch, 3, 4, 2]
conv(channels_last, residual, relu) [batch, 3, 4, 2]
reduce_mean(first_axis=1, last_axis=2) [batch, 1, 1, 2]
reshape(dims=[batch,2,1,1]) [batch, 2, 1, 1]
reshape(dims=[batch,2]) [batch, 2]
)");
}

TEST(Passes, ATappedConvolutionIsNotFolded) {
  EXPECT_EQ(After(FoldBatchNorms, Block(), {"bn"}), "\nconv [batch, 2, 3, 4]\n");
  EXPECT_EQ(After(FoldBatchNorms, Block(), {"conv", "bn"}), R"(
conv [batch, 2, 3, 4]
batch_norm [batch, 2, 3, 4]
)");
}

TEST(Passes, ATapEndsAFusedChain) {
  EXPECT_EQ(After(Optimize, Block(), {"add", "relu"}), R"(
transpose(order=[0,2,3,1]) [batch, 3, 4, 2]
conv(channels_last, residual) [batch, 3, 4, 2]
relu [batch, 3, 4, 2]
transpose(order=[0,3,1,2]) [batch, 2, 3, 4]
transpose(order=[0,3,1,2]) [batch, 2, 3, 4]
)");
}

TEST(Passes, ASumAfterAnActivationOrWithBroadcastingIsNotFused) {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kF32, {kBatch, 2});
  const Value y = x + Relu(Linear(b.root() / "a", x, {.out = 2}));
  b.Output("y", x + Linear(b.root() / "b", y, {.out = 1}));
  EXPECT_EQ(After(FuseEpilogues, Seeded(b), {"y"}), R"(
linear(relu) [batch, 2]
add [batch, 2]
linear [batch, 1]
add [batch, 2]
)");
}

TEST(Passes, ALastBlockRunsForTheClassTokenAlone) {
  const Model block = Must(Extract(SmallVit(), {"blocks.1"}, {.inputs = {"blocks.0"}}));
  EXPECT_EQ(After(Optimize, block, {"blocks.1:cls"}), R"(
layer_norm [batch, 5, 16]
linear [batch, 5, 48]
slice(axis=1, stop=1) [batch, 1, 48]
slice(axis=2, stop=16) [batch, 1, 16]
slice(axis=2, start=16, stop=32) [batch, 5, 16]
slice(axis=2, start=32, stop=48) [batch, 5, 16]
attention(heads=2, scale=0.35355338) [batch, 1, 16]
slice(axis=1, stop=1) [batch, 1, 16]
linear(residual) [batch, 1, 16]
layer_norm [batch, 1, 16]
linear(gelu) [batch, 1, 40]
linear(residual) [batch, 1, 16]
reshape(dims=[batch,16]) [batch, 16]
)");
  // With the patches tapped too, every token is needed.
  EXPECT_EQ(After(NarrowToSlices, block, {"blocks.1:cls", "blocks.1:mean"}),
            After(Prune, block, {"blocks.1:cls", "blocks.1:mean"}));
}

TEST(Passes, ASliceOfTheQueriesTakesItsPartOfTheBias) {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kF32, {kBatch, 5, 4});
  const Value bias = b.Input("bias", DType::kF32, {kBatch, 1, 5, 5});
  b.Output("y", Slice(Attention(x, x, x, {.scale = 1, .bias = bias}), 1, 4, 5));
  EXPECT_EQ(After(NarrowToSlices, Seeded(b), {"y"}), R"(
slice(axis=1, start=4, stop=5) [batch, 1, 4]
slice(axis=2, start=4, stop=5) [batch, 1, 1, 5]
attention [batch, 1, 4]
)");
}

// Attention on three slices, `width` wide, of an input with `spare` further channels before them.
Graph AttentionOnSlices(int64_t width, int64_t spare, bool tap_keys) {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kF32, {kBatch, 2, spare + 3 * width});
  const auto part = [&](int i) { return Slice(x, 2, spare + i * width, spare + (i + 1) * width); };
  const std::vector<Value> qkv = {part(0), part(1), part(2)};
  b.Output("y", Attention(qkv[0], qkv[1], qkv[2], {.scale = 1}));
  if (tap_keys) b.Output("keys", qkv[1]);
  return Seeded(b).graph();
}

TEST(Passes, AttentionReadsASliceInPlaceUnlessItIsTapped) {
  EXPECT_EQ(Steps(SliceAttentionInPlace(AttentionOnSlices(8, 0, true))), R"(
slice(axis=2, stop=8, in_place) [batch, 2, 8]
slice(axis=2, start=8, stop=16) [batch, 2, 8]
slice(axis=2, start=16, stop=24, in_place) [batch, 2, 8]
attention [batch, 2, 8]
)");
}

TEST(Passes, ASliceWhoseRowsAreNotAlignedIsCopied) {
  EXPECT_EQ(Steps(SliceAttentionInPlace(AttentionOnSlices(4, 4, false))), R"(
slice(axis=2, start=4, stop=8) [batch, 2, 4]
slice(axis=2, start=8, stop=12, in_place) [batch, 2, 4]
slice(axis=2, start=12, stop=16) [batch, 2, 4]
attention [batch, 2, 4]
)");
  const Graph uneven = AttentionOnSlices(4, 0, false);
  EXPECT_EQ(Steps(SliceAttentionInPlace(uneven)), Steps(uneven));
}

TEST(Passes, ALayerNormComputesOnlyAPlainSumThatComesRightBeforeIt) {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kF32, {kBatch, 4});
  const Value fused = LayerNorm(b.root() / "a", x + x);
  const Value broadcast = LayerNorm(b.root() / "b", fused + 1);
  const Value early = broadcast + x;
  b.Output("between", Relu(early));
  b.Output("y", LayerNorm(b.root() / "c", early));
  EXPECT_EQ(Steps(FuseResidualNorms(Seeded(b).graph())), R"(
add [batch, 4]
layer_norm(computes_sum) [batch, 4]
add [batch, 4]
layer_norm [batch, 4]
add [batch, 4]
relu [batch, 4]
layer_norm [batch, 4]
)");
}

TEST(Placement, FollowsWhatThePassesHaveSet) {
  const Graph sliced = SliceAttentionInPlace(AttentionOnSlices(8, 0, false));
  const NodeId keys = sliced.nodes[sliced.outputs[0].node].operands[1];
  const Placement place = PlaceValues(sliced, {})[keys];
  EXPECT_EQ(place.owner, sliced.Inputs()[0]);
  EXPECT_EQ(place.start, 8);
  EXPECT_EQ(place.pitch, 24);

  GraphBuilder b;
  const Value x = b.Input("x", DType::kF32, {kBatch, 4});
  b.Output("y", LayerNorm(b.root() / "norm", x + x));
  const Graph plain = Seeded(b).graph();
  const NodeId norm = plain.outputs[0].node;
  const NodeId sum = plain.nodes[norm].operands[0];
  EXPECT_EQ(PlaceValues(plain, {})[sum].written_by, sum);
  EXPECT_EQ(PlaceValues(FuseResidualNorms(plain), {})[sum].written_by, norm);
}

TEST(Placement, AnIndexStaysF32EvenIfAProductReadsIt) {
  const auto stored = [](bool is_index) {
    GraphBuilder b;
    const Value x = ToFloat(b.Input("ids", DType::kI64, {kBatch, 2}));
    b.Output("x", Linear(b.root() / "fc", x, {.out = 1}));
    if (is_index) b.Output("y", Embedding(b.root() / "words", x + 1, 9, 4));
    const Graph graph = Seeded(b).graph();
    const NodeId cast = graph.nodes[graph.outputs[0].node].operands[0];
    return PlaceValues(graph, {.storage = DType::kF16})[cast].dtype;
  };
  EXPECT_EQ(stored(false), DType::kF16);
  EXPECT_EQ(stored(true), DType::kF32);
}

TEST(MemoryPlan, ReusesWhatIsFree) {
  const MemoryPlan plan = PlanMemory({{1000, 0, 1}, {1000, 1, 2}, {500, 2, 3}, {1, 2, 3}});
  EXPECT_EQ(plan.offsets, (std::vector<int64_t>{0, 1024, 0, 512}));
  EXPECT_EQ(plan.bytes, 2048);
}

TEST(MemoryPlan, NeverOverlapsValuesThatLiveAtOnce) {
  for (int seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    std::vector<Lifetime> all;
    all.reserve(40);
    for (int step = 0; step < 40; ++step) {
      all.push_back(
          {static_cast<int64_t>(1 + random() % 5000), step, step + static_cast<int>(random() % 9)});
    }
    const MemoryPlan plan = PlanMemory(all);
    for (size_t i = 0; i < all.size(); ++i) {
      const int64_t end = plan.offsets[i] + all[i].bytes;
      ASSERT_TRUE(plan.offsets[i] % 256 == 0 && end <= plan.bytes);
      for (size_t j = i + 1; j < all.size() && all[j].first <= all[i].last; ++j) {
        ASSERT_TRUE(end <= plan.offsets[j] || plan.offsets[j] + all[j].bytes <= plan.offsets[i]);
      }
    }
  }
}

}  // namespace
}  // namespace layertap::testing
