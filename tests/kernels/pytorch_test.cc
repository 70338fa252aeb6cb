// The reference loops and the pools against PyTorch's results, which tools/references/ops.py wrote.
#include <cmath>

#include "layertap/extract/extract.h"
#include "layertap/graph/layers.h"
#include "layertap/models/checkpoint/checkpoint.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {
namespace {

void AddResizes(const Scope& s, const Value& x, Size2d size) {
  using enum ResizeMode;
  (s / "nearest").Output(Resize(x, {size, kNearest}));
  (s / "area").Output(Resize(x, {size, kArea}));
  for (const auto& [name, mode] : {std::pair("bilinear", kBilinear), {"bicubic", kBicubic}}) {
    (s / name).Output(Resize(x, {size, mode}));
    (s / name / "corners").Output(Resize(x, {.size = size, .mode = mode, .align_corners = true}));
    (s / name / "antialias").Output(Resize(x, {.size = size, .mode = mode, .antialias = true}));
  }
}

Model EveryLayer(const TensorMap& weights) {
  GraphBuilder b;
  const Scope s = b.root();
  const Value x = b.Input("x", DType::kF32, {kBatch, 4, 5, 7}, {Roles::Kind::kMap});
  AddResizes(s / "up", x, {8, 17});
  AddResizes(s / "down", x, {3, 2});
  Conv2d(s / "conv", x,
         {.out = 6,
          .kernel = {3, 2},
          .stride = {2, 1},
          .pad = {1, 2},
          .dilation = {1, 2},
          .groups = 2,
          .bias = true});
  Linear(s / "linear", x, {.out = 3});
  BatchNorm(s / "bn", x, {.epsilon = 0.1F});
  LayerNorm(s / "ln", x, {.epsilon = 0.1F});
  (s / "max_pool").Output(MaxPool2d(x, {.kernel = 3, .stride = 2, .pad = 1}));
  (s / "avg_pool").Output(AvgPool2d(x, {.kernel = 3, .stride = 2, .pad = 1}));
  (s / "avg_pool.inside")
      .Output(AvgPool2d(x, {.kernel = {3, 2}, .stride = 1, .pad = 1, .count_padding = false}));
  for (const auto activation : {Gelu, GeluTanh, QuickGelu, Silu}) activation(x, Where::current());
  Softmax(x, 2);
  MatMul(x, Transpose(x, {0, 1, 3, 2}));
  const Value tokens = MapToTokens(x);
  b.NameAttentionMap("@map", Attention(tokens, Tanh(tokens), -tokens, {.heads = 2}));
  const Value likeness = MatMul(tokens, Transpose((s / "biased").Enter(-tokens), {0, 2, 1}));
  const Value hidden = Mask(-HUGE_VAL, Greater(Unsqueeze(likeness, {1}), 1));
  const Value biased =
      Attention(tokens, Tanh(tokens), -tokens,
                {.heads = 2, .bias = (s / "biased").Enter(hidden + s.Param("bias", {2, 35, 35}))});
  b.NameAttentionMap("@biased_map", (s / "biased").Output(biased));
  const Value twice = Concat({tokens, Tanh(tokens)}, 2);
  for (const bool causal : {false, true}) {
    const Scope own = s / (causal ? "causal" : "window");
    const Value late = Slice(own.Enter(twice), 1, 28, 35);
    const Value mixed =
        Attention(late, tokens, -tokens, {.heads = 4, .causal = causal, .window = 3});
    b.NameAttentionMap("@" + own.path(), own.Output(mixed));
  }
  (s / "range").Output(Select(Select(x, 1, 0), 1, 0) + Range(s / "range", 7));
  for (const auto function : {Sin, Cos, Round}) function(x, Where::current());
  (s / "cum_sum").Output(CumSum(x, -1));
  const Value keys = Floor(Log(x + 3));
  (s / "rising").Output(ArgSort(keys, 2, false));
  const Value falling = (s / "falling").Output(ArgSort(keys, 3, true));
  (s / "taken").Output(TakeAlongAxis(x, 3, Slice(falling, 2, 1, 4)));
  (s / "last").Output(Transpose(x, {0, 2, 3, 1}));
  const Value seq =
      (s / "seq").Output(AsTokens(tokens, {.prefix = 5, .class_token = true, .grid = {5, 6}}));
  b.Name("@norm", LayerNorm(s / "final", -seq));
  return Must(std::move(b).Build(weights));
}

TEST(PyTorch, GivesTheSameForEachLayerAndPool) {
  const TensorMap stored = Must(ReadCheckpoint("tests/kernels/data/pytorch.safetensors")).tensors;
  const Model model = EveryLayer(stored);
  int compared = 0;
  for (const auto& [key, expected] : stored) {
    if (!key.starts_with('=')) continue;
    const Model extractor = Must(Extract(model, {"y" + key}));
    EXPECT_TRUE(IsClose(Expected(extractor, stored), {{"y", expected}}, 2e-6)) << key;
    ++compared;
  }
  EXPECT_EQ(compared, 63);
}

}  // namespace
}  // namespace layertap::testing
