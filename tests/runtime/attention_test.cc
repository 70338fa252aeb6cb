// Masked attention as models and exporters write it: what it lowers to, and what it then computes.
#include <cmath>
#include <functional>

#include "layertap/extract/extract.h"
#include "layertap/graph/layers.h"
#include "layertap/models/checkpoint/checkpoint.h"
#include "layertap/models/onnx/import.h"
#include "layertap/parallel/executor.h"
#include "layertap/runtime/passes.h"
#include "layertap/tests/support/small_models.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {
namespace {

// The products and softmaxes that run, in order. The details are transposes and the shapes of
// biases.
std::string Kernels(const Model& model, bool details = true) {
  const Graph graph = Must(Lower(model.graph(), true));
  const std::vector<bool> invariant = graph.Invariant();
  std::string text;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    const bool is_attention = node.As<op::Attention>() != nullptr;
    const bool counts = is_attention || node.As<op::MatMul>() || node.As<op::Softmax>() ||
                        (details && node.As<op::Transpose>());
    if (invariant[id] || !counts) continue;
    text += (text.empty() ? "" : " ") + std::string(OpLabel(node.op));
    if (details && is_attention && node.operands.size() == 4) {
      text += ToString(graph.nodes[node.operands[3]].type.dims);
    }
  }
  return text;
}

Tensor Compute(const Model& model, const TensorMap& all) {
  TensorMap inputs;
  for (const Port& port : model.inputs()) inputs.Set(port.name, Must(all.Get(port.name)));
  return Must(Must(Must(Executor::Create(model, {.devices = "cpu:0"})).Run(inputs)).Get("y"));
}

// Each element, and NaN just where `expected` has it.
void ExpectSame(const Tensor& actual, const Tensor& expected) {
  ASSERT_EQ(actual.shape(), expected.shape());
  const std::vector<float> got = actual.ToFloats();
  const std::vector<float> wanted = expected.ToFloats();
  for (size_t i = 0; i < got.size(); ++i) {
    ASSERT_EQ(std::isnan(got[i]), std::isnan(wanted[i])) << i;
    if (!std::isnan(got[i])) {
      ASSERT_NEAR(got[i], wanted[i], 2e-5) << i;
    }
  }
}

// tools/references/attention.py wrote the files, and ONNX Runtime's results.
TEST(MaskedAttention, OfExportsRunsFusedAndGivesWhatOnnxRuntimeGives) {
  const std::string folder = "tests/runtime/data/";
  const TensorMap stored = Must(ReadCheckpoint(folder + "attention.safetensors")).tensors;
  const std::vector<std::pair<std::string, std::string>> exports = {
      {"bert_sdpa", "attention"},
      {"bert_eager", "attention"},
      {"llama_sdpa", "attention"},
      {"llama_eager", "attention"},
      {"detr", "attention attention"},
      {"swin", "attention"},
      // It multiplies the scores by a weight for each head.
      {"swin_v2_traced", "matmul softmax matmul"},
      {"beit_traced", "attention"},
      {"multi_head", "attention"},
      {"multi_head_weights", "attention"},
      {"multi_head_traced", "attention"},
      {"sdpa", "attention"},
      {"sdpa_traced", "attention"},
      {"sdpa_causal", "attention"},
      {"filled_1e4", "attention"},
      {"filled_inf", "attention"},
  };
  for (const auto& [name, kernels] : exports) {
    SCOPED_TRACE(name);
    const absl::StatusOr<Model> model = Extract(Must(onnx::Import(folder + name + ".onnx")), {"y"});
    EXPECT_TRUE(IsOk(model));
    if (!model.ok()) continue;
    EXPECT_EQ(Kernels(*model, false), kernels);
    ExpectSame(Compute(*model, stored), Must(stored.Get(name)));
  }
}

using Weigh = std::function<Value(const Value& scores, const Value& real)>;

// Two heads over four tokens. `real` is [batch, 1, 1, keys].
Model ByHand(const Weigh& weigh) {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kF32, {kBatch, 4, 6});
  const Value real = Unsqueeze(b.Input("mask", DType::kI64, {kBatch, 4}), {1, 2});
  const auto heads = [&](std::string_view name, const std::vector<int>& order) {
    return Transpose(Reshape(Linear(b.root() / name, x, {.out = 6}), {kBatch, 4, 2, 3}), order);
  };
  const Value scores =
      (b.root() / "scores").Output(MatMul(heads("q", {0, 2, 1, 3}), heads("k", {0, 2, 3, 1})));
  const Value weights = (b.root() / "weights").Output(weigh(scores, real));
  b.Output("y",
           Reshape(Transpose(MatMul(weights, heads("v", {0, 2, 1, 3})), {0, 2, 1, 3}), x.dims()));
  return Seeded(b);
}

// Also compares it with the graph as it was written, on rows with no, some and only padding.
std::string Lowered(const Weigh& weigh) {
  const Model model = ByHand(weigh);
  const TensorMap inputs = {
      {"x", RandomTensor({3, 4, 6}, 1)},
      {"mask", Must(Tensor::FromVector<int64_t>({3, 4}, {1, 1, 1, 1, 1, 0, 1, 0, 0, 0, 0, 0}))}};
  ExpectSame(Compute(model, inputs), Must(Expected(model, inputs).Get("y")));
  return Kernels(model);
}

Value Guarded(const Value& weights) { return IfElse(Not(Equal(weights, weights)), 0, weights); }

TEST(MaskedAttention, GathersEveryStepIntoOneBias) {
  EXPECT_EQ(Lowered([](const Value& s, const Value& real) {
              return Softmax(IfElse(real, s / 2, -1e9), -1);
            }),
            "attention[batch, 1, 1, 4]");
  EXPECT_EQ(Lowered([](const Value& s, const Value& real) {
              return Softmax((RandomTensor({2, 4, 1}, 2) + s - Not(real) * 3) * 0.7, -1);
            }),
            "attention[batch, 2, 4, 4]");
  // What was added before a key is hidden leaves no trace in a row that is all padding.
  EXPECT_EQ(Lowered([](const Value& s, const Value& real) {
              return Softmax(IfElse(real, s - Relu(RandomTensor({4}, 3) + Not(real)) * 1e37, -3e38),
                             -1);
            }),
            "attention[batch, 1, 1, 4]");
  // Heads and queries on one axis, and the keys as a grid.
  EXPECT_EQ(Lowered([](const Value& s, const Value&) {
              return Softmax(
                  Reshape(Reshape(s, {kBatch, 8, 2, 2}) + RandomTensor({2, 1}, 4), s.dims()), -1);
            }),
            "attention[1, 2, 4, 4]");
}

TEST(MaskedAttention, AGuardGivesZerosWhereNoKeyIsSeen) {
  EXPECT_EQ(Lowered([](const Value& s, const Value& real) {
              return Guarded(Softmax(s + IfElse(real, 0, -HUGE_VAL), -1));
            }),
            "attention[batch, 1, 1, 4]");
  EXPECT_EQ(Lowered([](const Value& s, const Value&) { return Guarded(Softmax(s, -1)); }),
            "attention");
}

TEST(MaskedAttention, IsLeftAloneWhereABiasWouldComputeSomethingElse) {
  const std::vector<Weigh> others = {
      [](const Value& s, const Value& real) { return Softmax(IfElse(real, s, -3), -1); },
      [](const Value& s, const Value& real) { return Softmax(IfElse(real, s, -1e4) * 1e-4, -1); },
      [](const Value& s, const Value& real) {
        return Softmax(Mask(s, real) + Mask(-1e9, real), -1);
      },
      [](const Value& s, const Value& real) { return Softmax(Not(real) - s, -1); },
      [](const Value& s, const Value& real) { return Softmax(s + Not(real), -2); },
      [](const Value& s, const Value& real) { return Softmax(s + Tanh(s) * Not(real), -1); },
      [](const Value& s, const Value& real) { return Mask(Softmax(s + Not(real), -1), real); },
  };
  for (const Weigh& weigh : others) EXPECT_EQ(Lowered(weigh).find("attention"), std::string::npos);
}

TEST(MaskedAttention, IsLeftAloneIfItsScoresOrWeightsAreTapped) {
  const Model model =
      ByHand([](const Value& s, const Value& real) { return Softmax(s - Not(real), -1); });
  EXPECT_EQ(Kernels(model), "attention[batch, 1, 1, 4]");
  for (const std::string tap : {"scores", "weights"}) {
    EXPECT_EQ(Kernels(Must(Extract(model, {"y", tap}))).find("attention"), std::string::npos)
        << tap;
  }
}

TEST(RotaryAngles, AreNoProductThatADeviceCouldRound) {
  GraphBuilder b;
  const Value positions = b.Input("x", DType::kF32, {kBatch, 1, 2});
  b.Output("y", MatMul(b.root().Constant("rates", Floats({2, 1}, {1, 0.5})), positions));
  const Model model = Seeded(b);
  EXPECT_EQ(Kernels(model), "");
  ExpectSame(Compute(model, {{"x", Floats({1, 1, 2}, {3, 4097})}}),
             Floats({1, 2, 2}, {3, 4097, 1.5, 2048.5}));
}

}  // namespace
}  // namespace layertap::testing
