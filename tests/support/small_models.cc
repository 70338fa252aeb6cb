#include "layertap/tests/support/small_models.h"

#include "layertap/tests/support/status.h"

namespace layertap::testing {
namespace {

constexpr int kWidth = 16;

Value ResidualBlock(const Scope& s, Value x, int width, int stride) {
  Value y = Conv2d(s / "conv1", x, {.out = width, .kernel = 3, .stride = stride, .pad = 1});
  y = Relu(BatchNorm(s / "bn1", y));
  y = BatchNorm(s / "bn2", Conv2d(s / "conv2", y, {.out = width, .kernel = 3, .pad = 1}));
  if (stride > 1) {
    x = Conv2d(s / "downsample.0", x, {.out = width, .stride = stride});
    x = BatchNorm(s / "downsample.1", x);
  }
  return s.Output(Relu(x + y));
}

Value TransformerBlock(GraphBuilder& b, int index, Value x) {
  const Scope s = b.root() / "blocks" / index;
  const Value qkv = Linear(s / "attn.qkv", LayerNorm(s / "norm1", x), {.out = 3 * kWidth});
  const auto part = [&](int i) { return Slice(qkv, -1, i * kWidth, (i + 1) * kWidth); };
  const Value mixed = Attention(part(0), part(1), part(2), {.heads = 2});
  x = x + (s / "attn").Output(Linear(s / "attn.proj", mixed, {.out = kWidth}));
  const Value hidden = Gelu(Linear(s / "mlp.fc1", LayerNorm(s / "norm2", x), {.out = 40}));
  x = s.Output(x + (s / "mlp").Output(Linear(s / "mlp.fc2", hidden, {.out = kWidth})));
  b.Name("@block." + std::to_string(index), x);
  b.NameAttentionMap("@block." + std::to_string(index) + ".attention", mixed);
  return x;
}

Model Classify(GraphBuilder& b, std::string_view head, const Value& embedding, uint64_t seed) {
  const Value logits = Linear(b.root() / head, embedding, {.out = 5});
  b.Name("@embedding", embedding);
  b.Name("@logits", logits);
  b.Output("logits", logits);
  return Seeded(b, seed);
}

}  // namespace

Model Seeded(GraphBuilder& builder, uint64_t seed) {
  const TensorMap weights = Must(SeededWeights(builder.parameters(), seed));
  return Must(std::move(builder).Build(weights));
}

Model SmallMlp(uint64_t seed) {
  GraphBuilder b;
  const Value x =
      Relu(Linear(b.root() / "fc1", b.Input("x", DType::kF32, {kBatch, 6}), {.out = 9}));
  b.Output("y", Linear(b.root() / "fc2", x, {.out = 3}));
  return Seeded(b, seed);
}

Model SmallResNet(uint64_t seed) {
  GraphBuilder b;
  const Scope root = b.root();
  Value x = b.ImageInput({.height = 32, .width = 32});
  x = Conv2d(root / "conv1", x, {.out = 4, .kernel = 7, .stride = 2, .pad = 3});
  x = MaxPool2d(Relu(BatchNorm(root / "bn1", x)), {.kernel = 3, .stride = 2, .pad = 1});
  for (int stage = 1; stage <= 4; ++stage) {
    const Scope s = root / ("layer" + std::to_string(stage));
    x = ResidualBlock(s / 0, x, 2 << stage, stage == 1 ? 1 : 2);
    x = s.Output(ResidualBlock(s / 1, x, 2 << stage, 1));
    b.Name("@stage." + std::to_string(stage), x);
  }
  return Classify(b, "fc", Mean(x, {.axes = {2, 3}}), seed);
}

Model SmallVit(int image_size, uint64_t seed) {
  GraphBuilder b;
  const Scope root = b.root();
  const int grid = image_size / 4;
  Value x = b.ImageInput({.height = image_size, .width = image_size});
  x = Conv2d(root / "patch_embed.proj", x, {.out = kWidth, .kernel = 4, .stride = 4, .bias = true});
  const Value positions = Resize(root.Param("pos_embed", {1, kWidth, 2, 2}),
                                 {.size = grid, .mode = ResizeMode::kBicubic});
  x = (root / "patch_embed").Output(MapToTokens(x + positions));
  const Value token = Broadcast(root.Param("cls_token", {1, 1, kWidth}), {kBatch, 1, kWidth});
  x = AsTokens(Concat({token, x}, 1), {.prefix = 1, .class_token = true, .grid = grid});
  x = LayerNorm(root / "norm", TransformerBlock(b, 1, TransformerBlock(b, 0, x)));
  b.Name("@norm", x);
  return Classify(b, "head", Select(x, 1, 0), seed);
}

}  // namespace layertap::testing
