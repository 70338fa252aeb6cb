#include <functional>
#include <set>

#include "layertap/extract/extract.h"
#include "layertap/graph/graph.h"
#include "layertap/graph/summary.h"
#include "layertap/tests/support/small_models.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {
namespace {

Value Vectors(GraphBuilder& b) { return b.Input("x", DType::kF32, {kBatch, 4}); }

// Builds a model of one input [batch, 4, 6, 6].
absl::StatusOr<Model> Try(const std::function<Value(const Scope&, const Value&)>& body) {
  GraphBuilder b;
  b.Output("y", body(b.root() / "layer", b.Input("x", DType::kF32, {kBatch, 4, 6, 6})));
  const TensorMap weights = Must(SeededWeights(b.parameters(), 1));
  return std::move(b).Build(weights);
}

TEST(Builder, NamesLayersByScopeAndOtherOpsByTheirOperands) {
  GraphBuilder b;
  const Scope s = b.root() / "block" / 0;
  const Value x = Vectors(b);
  const Value y = Relu(Linear(s / "fc", x, {.out = 4, .bias = false}));
  b.Output("y", Softmax(s.Output(Relu(x + y * 0.5)), -1));
  EXPECT_EQ(ToString(Seeded(b)), R"(x = input : f32[batch, 4]
block.0.fc.weight = constant : f32[4, 4]
block.0.fc = linear x block.0.fc.weight : f32[batch, 4]
block.0.relu = relu block.0.fc : f32[batch, 4]
block.0.literal = literal(value=0.5) : f32[]
block.0.mul = mul block.0.relu block.0.literal : f32[batch, 4]
block.0.add = add x block.0.mul : f32[batch, 4]
block.0.relu#1 = relu block.0.add : f32[batch, 4]
block.softmax = softmax(axis=1) block.0.relu#1 : f32[batch, 4]
output y = block.softmax
)");
}

TEST(Builder, TheOrderOfEvaluationDoesNotShow) {
  const Tensor gain = RandomTensor({4}, 1);
  const auto build = [&](bool left_first) {
    GraphBuilder b;
    const Value x = Vectors(b);
    const auto branch = [&](const Value& in) {
      Exp(in);  // Nothing uses this.
      return Relu(Linear(b.root() / "fc", in * gain, {.out = 4}));
    };
    const Value first = branch(left_first ? x : -x);
    const Value second = branch(left_first ? -x : x);
    b.Output("y", left_first ? first - second : second - first);
    return ToString(Seeded(b));
  };
  EXPECT_EQ(build(true), build(false));
}

TEST(Builder, WithoutOutputsTheUnusedValuesAreTheOutputs) {
  GraphBuilder b;
  const Value x = Vectors(b);
  Tanh(x);
  Abs(Relu(x));
  const std::vector<Port> outputs = Seeded(b).outputs();
  ASSERT_EQ(outputs.size(), 2);
  EXPECT_EQ(outputs[0].name, "abs");
  EXPECT_EQ(outputs[1].name, "tanh");
}

// None of these says what it returns.
Value Mlp(const Scope& s, const Value& x) {
  return Linear(s / "fc2", Relu(Linear(s / "fc1", x, {.out = 4})), {.out = 4});
}
Value AddSkip(const Scope& s, const Value& x, const Value& skip) {
  return x + Linear(s / "fc", skip, {.out = 4});
}

// The node that a tap of "s" selects, once `body` has used that scope.
absl::StatusOr<std::string> TapOfScope(
    const std::function<Value(const Scope&, const Value&)>& body) {
  GraphBuilder b;
  b.Output("y", Linear(b.root() / "head", body(b.root(), Vectors(b)), {.out = 1}));
  // An extractor must give the same answer as its model.
  const Model model = Must(Extract(Seeded(b), {"head"}));
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<ResolvedTap> taps, ResolveTaps(model, {"s"}));
  return taps[0].node;
}

TEST(Builder, AScopeThatMayHaveTakenInItsCallersOpsIsRefusedWithTheCandidates) {
  using S = const Scope&;
  using V = const Value&;
  EXPECT_TRUE(FailsWith(TapOfScope([](S root, V x) { return x + Mlp(root / "s", x); }),
                        {"'s.fc2' or 's.add'", "Scope::Output"}));
  EXPECT_TRUE(FailsWith(TapOfScope([](S root, V x) { return Tanh(Mlp(root / "s" / 0, x) * 2); }),
                        {"'s.0.fc2' or 's.0.mul' or 's.0.tanh'"}));
  EXPECT_TRUE(FailsWith(TapOfScope([](S root, V x) { return Mlp(root / "s", Mlp(root / "s", x)); }),
                        {"'s.fc2' or 's.fc2#1'"}));
  EXPECT_TRUE(FailsWith(TapOfScope([](S root, V x) { return AddSkip(root / "s", Abs(Abs(x)), x); }),
                        {"'s.fc' or 'add'"}));
}

TEST(Builder, AScopeThatClearlyEndsGivesWhatItsFunctionReturned) {
  using S = const Scope&;
  using V = const Value&;
  EXPECT_EQ(Must(TapOfScope([](S root, V x) { return Mlp(root / "s", x); })), "s.fc2");
  EXPECT_EQ(Must(TapOfScope([](S root, V x) { return x + root.Enter(Mlp(root / "s", x)); })),
            "s.fc2");
  EXPECT_EQ(
      Must(TapOfScope([](S root, V x) { return x + (root / "s").Output(Mlp(root / "s", x)); })),
      "s.fc2");
  EXPECT_EQ(Must(TapOfScope(
                [](S root, V x) { return Mlp(root / "s", x) * (root / "s").Param("gain", {4}); })),
            "s.mul");
}

TEST(Builder, KeepsItsFirstErrorWithTheScopeTheShapesAndTheLine) {
  GraphBuilder b;
  const Value x = Vectors(b);
  const Value y = Linear(b.root() / "block" / "fc", x, {.out = 5});
  const std::string line = "builder_test.cc:" + std::to_string(__LINE__ + 1);
  const Value bad = x + y;
  b.Output("y", Conv2d(b.root() / "later", Slice(bad, 3, 0, bad.size(2)), {.out = 1}));
  EXPECT_TRUE(
      FailsWith(std::move(b).Build(), {line, "in 'block'", "add of f32[batch, 4], f32[batch, 5]"}));
}

TEST(Builder, BadArgumentsAreErrorsThatNameTheCause) {
  using S = const Scope&;
  using V = const Value&;
  constexpr int64_t kHuge = int64_t{1} << 62;
  const std::vector<std::pair<std::string, std::function<Value(S, V)>>> cases = {
      {"empty axis", [](S s, V x) { return Conv2d(s, x, {}); }},
      {"in 3 groups", [](S s, V x) { return Conv2d(s, x, {.out = 3, .groups = 3}); }},
      {"in 0 groups", [](S s, V x) { return Conv2d(s, x, {.out = 3, .groups = 0}); }},
      {"stride", [](S s, V x) { return Conv2d(s, x, {.out = 1, .stride = 0}); }},
      {"padding", [](S s, V x) { return Conv2d(s, x, {.out = 1, .pad = kHuge}); }},
      {"7x7 does not fit", [](S s, V x) { return Conv2d(s, x, {.out = 1, .kernel = 7}); }},
      {"limit", [](S s, V x) { return Linear(s, x, {.out = kHuge}); }},
      {"smaller than the kernel", [](S, V x) { return MaxPool2d(x, {.kernel = 2, .pad = 2}); }},
      {"no axis -5", [](S, V x) { return Softmax(x, -5); }},
      {"distinct axes", [](S, V x) { return Sum(x, {.axes = {3, -1}}); }},
      {"number of elements", [](S, V x) { return Reshape(x, {kBatch, 5, -1}); }},
      {"number of elements", [](S, V x) { return Reshape(x, {4, 36}); }},
      {"holds the batch", [](S, V x) { return Slice(x, 0, 0, 1); }},
      {"no positions [6, 7)", [](S, V x) { return Select(x, 2, 6); }},
      {"not an order", [](S, V x) { return Transpose(x, {0, 1, 1, 2}); }},
      {"0 heads",
       [](S, V x) {
         return Attention(MapToTokens(x), MapToTokens(x), MapToTokens(x), {.heads = 0});
       }},
      {"roles", [](S, V x) { return AsTokens(MapToTokens(x), {.prefix = 1, .grid = 6}); }},
      {"channels-last", [](S, V x) { return AvgPool2d(Transpose(AsMap(x), {0, 2, 3, 1}), {}); }},
      {"a value is empty", [](S, V x) { return x + Value(); }},
      {"a value is empty", [](S, V) { return Concat({}, 0); }},
      {"control characters", [](S s, V x) { return LayerNorm(s / "a\nb", x); }},
      {"two different constants",
       [](S s, V x) { return Linear(s, Linear(s, x, {.out = 2}), {.out = 2}); }},
      {"another builder",
       [](S, V x) {
         GraphBuilder other;
         return x + other.Input("x", DType::kF32, {1});
       }},
  };
  for (const auto& [message, body] : cases) EXPECT_TRUE(FailsWith(Try(body), {message}));
}

TEST(Builder, HandlesThatOutliveTheBuildDoNoHarm) {
  GraphBuilder b;
  const Value x = Relu(Vectors(b));
  const Model model = Seeded(b);
  EXPECT_TRUE(Linear(b.root() / "late", x + x, {.out = 1}).dims().empty());
  EXPECT_TRUE(FailsWith(std::move(b).Build(), {"already"}));
  EXPECT_EQ(model.node_names().size(), 2);
}

TEST(Builder, AllMissingAndMisshapenWeightsAreListedTogether) {
  GraphBuilder b;
  Linear(b.root() / "b", Linear(b.root() / "a", Vectors(b), {.out = 2}), {.out = 1});
  const TensorMap weights = {{"a.weight", RandomTensor({4, 2}, 1)},
                             {"b.weight", RandomTensor({1, 2}, 1)},
                             {"b.bias", Must(Tensor::FromVector<int64_t>({1}, {1}))}};
  EXPECT_TRUE(FailsWith(std::move(b).Build(weights),
                        {"3 of the model's 4", "a.weight: expected [2, 4], found [4, 2]",
                         "a.bias: missing", "b.bias: expected floats, found i64"}));
}

TEST(Builder, AScopeNamedModelIsNotMistakenForAWrapper) {
  for (const std::string prefix : {"", "module."}) {
    GraphBuilder b;
    b.Output("y", Vectors(b) * (b.root() / "model").Param("gain", {}));
    const Model model = Must(std::move(b).Build({{prefix + "model.gain", Tensor::Scalar(2)}}));
    EXPECT_EQ(model.notes().size(), prefix.empty() ? 0 : 1);
  }
}

TEST(Builder, ALongChainNeedsNoDeepStack) {
  GraphBuilder b;
  Value x = Vectors(b);
  for (int i = 0; i < 20'000; ++i) x = Abs(x);
  EXPECT_EQ(Seeded(b).outputs()[0].name, "abs#19999");
}

TEST(Verifier, FindsEachKindOfFault) {
  const auto damaged = [](const std::function<void(Graph&)>& damage) {
    Graph graph = SmallMlp().graph();
    damage(graph);
    return Model::FromGraph(graph);
  };
  EXPECT_TRUE(IsOk(damaged([](Graph&) {})));
  EXPECT_TRUE(
      FailsWith(damaged([](Graph& g) { g.nodes[3].operands[0] = 3; }), {"'fc1'", "before"}));
  EXPECT_TRUE(FailsWith(damaged([](Graph& g) { g.nodes[4].type.dims[1] = 2; }), {"recorded as"}));
  EXPECT_TRUE(FailsWith(damaged([](Graph& g) { g.nodes[4].name = "fc1"; }), {"two values"}));
  EXPECT_TRUE(FailsWith(damaged([](Graph& g) { g.outputs[0].node = 99; }), {"'y' has no node"}));
  EXPECT_TRUE(FailsWith(damaged([](Graph& g) { g.aliases["@a"] = {3, true}; }), {"Attention"}));
}

TEST(Rows, MixOnlyWhereAnOpWorksAcrossTheBatch) {
  using S = const Scope&;
  using V = const Value&;
  const auto mixer = [](const std::function<Value(S, V)>& body) -> std::string {
    const Model model = Must(Try(body));
    const NodeId id = FindRowMixer(model.graph());
    return id == kNoNode ? "" : model.graph().nodes[id].name;
  };
  EXPECT_EQ(mixer([](S, V x) { return Softmax(Reshape(x, {kBatch * 4, 36}), 1); }), "");
  EXPECT_EQ(mixer([](S, V x) { return Softmax(Transpose(x, {1, 0, 2, 3}), 0); }), "");
  EXPECT_EQ(mixer([](S, V x) { return Softmax(x, 0); }), "softmax");
  EXPECT_EQ(mixer([](S, V x) { return Reshape(x, {4, kBatch, 36}); }), "reshape");
  EXPECT_EQ(mixer([](S, V x) { return MatMul(Transpose(Flatten(x), {1, 0}), Flatten(x)); }),
            "matmul");
}

TEST(Summary, GivesStridesParametersAndFlops) {
  const ModelSummary summary = Summarize(SmallResNet());
  const auto row = [&](std::string_view name) {
    return *std::ranges::find(summary.nodes, name, &NodeSummary::name);
  };
  EXPECT_EQ(row("conv1").parameters, 4 * 3 * 7 * 7);
  EXPECT_EQ(row("conv1").flops, 2 * (4 * 16 * 16) * (3 * 7 * 7));
  EXPECT_EQ(row("layer3.1.relu#1").stride, 16);
  EXPECT_EQ(row("layer3.1.relu#1").aliases,
            (std::vector<std::string>{"@stage.-2", "@stage.3", "layer3", "layer3.1"}));
  EXPECT_EQ(row("fc").stride, 0);
  EXPECT_EQ(Summarize(SmallMlp()).parameters, 9 * 7 + 3 * 10);
  EXPECT_EQ(Summarize(SmallMlp()).flops, 2 * 6 * 9 + 9 + 2 * 9 * 3);
}

}  // namespace
}  // namespace layertap::testing
