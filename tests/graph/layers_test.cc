// Models written with layers.h, against the results that tools/references/builder.py wrote.
#include "layertap/graph/layers.h"

#include "layertap/graph/model_file.h"
#include "layertap/models/checkpoint/checkpoint.h"
#include "layertap/parallel/executor.h"
#include "layertap/tests/support/small_models.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {
namespace {

absl::StatusOr<TensorMap> RunOn(const std::string& device, const Model& model,
                                const TensorMap& inputs) {
  return Must(Executor::Create(model, {.devices = device})).Run(inputs);
}

Tensor Integers(const Shape& shape, const std::vector<int64_t>& values) {
  return Must(Tensor::FromVector(shape, values));
}

// The stored file has the weights, the inputs, and each output as "=NAME".
void ExpectPyTorchsResults(GraphBuilder& b) {
  const TensorMap stored = Must(ReadCheckpoint("tests/graph/data/pytorch.safetensors")).tensors;
  const Model model = Must(std::move(b).Build(stored));
  TensorMap inputs;
  for (const Port& port : model.inputs()) inputs.Set(port.name, Must(stored.Get(port.name)));
  for (const std::string device : {"cpu:0", "reference:0"}) {
    const TensorMap outputs = Must(RunOn(device, model, inputs));
    for (const Port& port : model.outputs()) {
      EXPECT_TRUE(IsClose(Must(outputs.Get(port.name)), Must(stored.Get("=" + port.name)), 1e-5))
          << port.name << " on " << device;
    }
  }
}

Value AddAndNorm(const Scope& s, const Value& x, const Value& residual) {
  const Value y = Linear(s / "dense", x, {.out = residual.size(-1)});
  return s.Output(LayerNorm(s / "LayerNorm", y + residual, {.epsilon = 1e-12F}));
}

Value BertLayer(const Scope& s, const Value& x, const Value& real) {
  const auto heads = [&](std::string_view name, const std::vector<int>& order) {
    const Value y = Linear(s / "attention.self" / name, x, {.out = 8});
    return Transpose(Reshape(y, {kBatch, 5, 2, 4}), order);
  };
  const Value scores = MatMul(heads("query", {0, 2, 1, 3}), heads("key", {0, 2, 3, 1})) / 2;
  const Value mixed = MatMul(Softmax(IfElse(real, scores, -1e9), -1), heads("value", {0, 2, 1, 3}));
  const Value y =
      AddAndNorm(s / "attention.output", Reshape(Transpose(mixed, {0, 2, 1, 3}), x.dims()), x);
  return s.Output(
      AddAndNorm(s / "output", Gelu(Linear(s / "intermediate.dense", y, {.out = 12})), y));
}

TEST(Layers, ABertWithPaddingMatchesTransformers) {
  GraphBuilder b;
  const Scope s = b.root() / "bert";
  const Scope e = s / "embeddings";
  const auto input = [&](std::string_view name) { return b.Input(name, DType::kI64, {kBatch, 5}); };
  Value x = Embedding(e / "word_embeddings", input("input_ids"), 11, 8);
  x = x + Embedding(e / "token_type_embeddings", input("token_type_ids"), 2, 8);
  x = x + Slice(e.Param("position_embeddings.weight", {6, 8}), 0, 0, 5);
  x = LayerNorm(e / "LayerNorm", x, {.epsilon = 1e-12F});
  const Value real = Unsqueeze(input("attention_mask"), {1, 2});
  EXPECT_EQ(real.type().dtype, DType::kI64);
  for (int i = 0; i < 2; ++i) x = BertLayer(s / "encoder.layer" / i, x, real);
  b.Output("tokens", x);
  b.Output("pooled", Tanh(Linear(s / "pooler.dense", Select(x, 1, 0), {.out = 8})));
  ExpectPyTorchsResults(b);
}

TEST(Layers, AMobileNetV3BlockMatchesTorchvision) {
  GraphBuilder b;
  const Scope s = b.root() / "mobilenet.block";
  const auto normed = [&](int i, const Value& in, const Conv2dOptions& options) {
    return BatchNorm(s / i / 1, Conv2d(s / i / 0, in, options));
  };
  const Value x = b.Input("x", DType::kF32, {kBatch, 8, 3, 4});
  Value y = HardSwish(normed(0, x, {.out = 16}));
  y = HardSwish(normed(1, y, {.out = 16, .kernel = 3, .pad = 1, .groups = 16}));
  Value gate = Mean(y, {.axes = {2, 3}, .keep_axes = true});
  gate = Relu(Conv2d(s / "2.fc1", gate, {.out = 8, .bias = true}));
  gate = HardSigmoid(Conv2d(s / "2.fc2", gate, {.out = 16, .bias = true}));
  b.Output("mobilenet", x + normed(3, y * gate, {.out = 8}));
  ExpectPyTorchsResults(b);
}

TEST(Layers, NormsActivationsComparisonsAndPaddingMatchPyTorch) {
  GraphBuilder b;
  const Scope s = b.root();
  const Value x = b.Input("x", DType::kF32, {kBatch, 8, 3, 4});
  b.Output("rms", RmsNorm(s / "rms", x, {.epsilon = 0.1F}));
  b.Output("group", GroupNorm(s / "group", x, 2, {.epsilon = 0.1F}));
  b.Output("conv", Conv1d(s / "conv", Reshape(x, {kBatch, 8, -1}),
                          {.out = 4,
                           .kernel = 3,
                           .stride = 2,
                           .pad = 1,
                           .dilation = 2,
                           .groups = 2,
                           .bias = true}));
  const Value line = Select(x, 1, 0);
  b.Output("relu6", Relu6(line));
  b.Output("hard_swish", HardSwish(line));
  b.Output("hard_sigmoid", HardSigmoid(line));
  b.Output("leaky_relu", LeakyRelu(line));
  b.Output("elu", Elu(line, 0.5));
  b.Output("softplus", Softplus(line));
  b.Output("mish", Mish(line));
  b.Output("floor", Floor(line));
  b.Output("clamp", Clamp(line, -1, 2));
  b.Output("log_softmax", LogSoftmax(line, 1));
  b.Output("equal", Equal(Floor(line), 1));
  b.Output("less", Less(Floor(line), 1));
  b.Output("less_or_equal", LessOrEqual(Floor(line), 1));
  b.Output("greater", Greater(Floor(line), 1));
  b.Output("greater_or_equal", GreaterOrEqual(Floor(line), 1));
  b.Output("if_else", IfElse(Greater(line, 0), Sqrt(line), 7));
  b.Output("gather", Gather(line, -1, s.Constant("indices", Integers({3}, {3, 0, -1}))));
  b.Output("constant", Pad(line, -1, {.before = 2, .after = -1, .value = 5}));
  b.Output("reflect", Pad(line, -1, {3, 2, PadMode::kReflect}));
  b.Output("replicate", Pad(line, -1, {3, 2, PadMode::kEdge}));
  b.Output("circular", Pad(line, -1, {3, 2, PadMode::kWrap}));
  ExpectPyTorchsResults(b);
}

TEST(Layers, AMistakeIsNamedWithTheCallersLine) {
  const auto build = [](Value (*layer)(const Scope&, const Value&)) {
    GraphBuilder b;
    b.Output("y", layer(b.root() / "s", b.Input("x", DType::kF32, {kBatch, 6, 4})));
    return std::move(b).Build();
  };
  EXPECT_TRUE(FailsWith(build([](const Scope& s, const Value& x) { return GroupNorm(s, x, 4); }),
                        {"layers_test.cc", "do not form 4 groups"}));
  EXPECT_TRUE(FailsWith(build([](const Scope&, const Value& x) { return Squeeze(x, {1}); }),
                        {"layers_test.cc", "is not 1"}));
  EXPECT_TRUE(FailsWith(build([](const Scope&, const Value& x) { return Unsqueeze(x, {1, 1}); }),
                        {"layers_test.cc", "cannot add axis 1"}));
  EXPECT_TRUE(FailsWith(
      build([](const Scope&, const Value& x) { return Pad(x, 1, {-1, 0, PadMode::kEdge}); }),
      {"layers_test.cc", "the padding must be"}));
}

TEST(Integers, AComparisonRefusesThoseThatF32WouldRound) {
  GraphBuilder b;
  b.Output("y", Equal(b.Input("ids", DType::kI64, {kBatch}), 1 << 24));
  const Model model = Seeded(b);
  EXPECT_TRUE(HasSameBytes(Must(RunOn("cpu:0", model, {{"ids", Integers({2}, {3, 1 << 24})}})),
                           {{"y", Floats({2}, {0, 1})}}));
  EXPECT_TRUE(FailsWith(RunOn("cpu:0", model, {{"ids", Integers({1}, {(1 << 24) + 1})}}),
                        {"holds 16777217"}));
}

TEST(Integers, AReshapedIndexOutOfRangeFailsItsBatch) {
  GraphBuilder b;
  b.Output("y", Embedding(b.root() / "words", Unsqueeze(b.Input("ids", DType::kI64, {kBatch}), {1}),
                          3, 2));
  EXPECT_TRUE(FailsWith(RunOn("cpu:0", Seeded(b), {{"ids", Integers({1}, {3})}}),
                        {"input 'ids' holds the index 3", "'words'"}));
}

TEST(Integers, AMixtureOfTypesOrAPaddingThatTheTypeLacksIsRefused) {
  const auto build = [](DType dtype, Value (*layer)(const Value&)) {
    GraphBuilder b;
    b.Output("y", layer(b.Input("x", dtype, {kBatch, 2})));
    return std::move(b).Build();
  };
  EXPECT_TRUE(
      FailsWith(build(DType::kI64, [](const Value& x) { return Concat({x, ToFloat(x)}, 1); }),
                {"layers_test.cc", "one type"}));
  EXPECT_TRUE(FailsWith(build(DType::kBool, [](const Value& x) { return Gather(x, 1, x); }),
                        {"layers_test.cc", "not bool"}));
  EXPECT_TRUE(FailsWith(
      build(DType::kU8, [](const Value& x) { return Pad(x, 1, {.after = 1, .value = -1}); }),
      {"layers_test.cc", "cannot give -1 exactly as u8"}));
  EXPECT_TRUE(FailsWith(
      build(DType::kI64, [](const Value& x) { return Pad(x, 1, {.after = 1, .value = 16777217}); }),
      {"layers_test.cc", "exactly as i64"}));
}

// The first release exported this file, in which the indices are f32. From "ids" [batch, 2, 2] it
// computes table[:, expand(unsqueeze(transpose(ids, [0, 2, 1]), 3), [1, 2, 2, 2])] for the table
// [[10, 11, 12]], and drops the table's first axis.
TEST(Integers, StoredIndicesOfF32AreStillCheckedInTheInput) {
  const Model model = Must(LoadModelFile("tests/graph/data/f32_indices.ltap"));
  for (const std::string device : {"cpu:0", "reference:0"}) {
    EXPECT_TRUE(
        HasSameBytes(Must(RunOn(device, model, {{"ids", Integers({1, 2, 2}, {0, 1, -1, 0})}})),
                     {{"y", Floats({1, 2, 2, 2}, {10, 10, 12, 12, 11, 11, 10, 10})}}));
    EXPECT_TRUE(FailsWith(RunOn(device, model, {{"ids", Integers({1, 2, 2}, {0, 1, 3, 0})}}),
                          {"input 'ids' holds the index 3"}));
  }
}

}  // namespace
}  // namespace layertap::testing
