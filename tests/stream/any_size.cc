#include "layertap/tests/stream/any_size.h"

#include <random>

#include "layertap/extract/extract.h"
#include "layertap/graph/sizes.h"
#include "layertap/tests/support/small_models.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {
namespace {

constexpr char kTokenizer[] = R"({
  "version": "1.0", "added_tokens": [], "normalizer": null, "post_processor": null,
  "pre_tokenizer": {"type": "BertPreTokenizer"},
  "model": {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {"[UNK]": 0, "a": 1, "b": 2, "c": 3, "d": 4, "e": 5, "f": 6}}})";

Tensor RowOf(const Tensor& rows, int64_t row) {
  return Must(
      Must(rows.Rows(row, row + 1)).Reshaped({rows.shape().begin() + 1, rows.shape().end()}));
}

}  // namespace

Model Encoder(int64_t tokens, const std::vector<std::string>& taps) {
  GraphBuilder b;
  const Scope s = b.root();
  const Value ids = b.Input("input_ids", DType::kI32, {kBatch, tokens});
  const Value real = Minimum(ToFloat(ids) + 1, 1);
  const Value bias = Reshape((real - 1) * 1e4, {kBatch, 1, 1, tokens});
  Value x = Embedding(s / "words", ids, 7, 8) +
            Slice(s.Param("positions", {kLongestText, 8}), 0, 0, tokens);
  x = Linear(s / "out", x + Attention(x, x, x, {.heads = 2, .bias = bias}), {.out = 8});
  const Value weights = Unsqueeze(real, {2});
  const Value across = Transpose(x, {0, 2, 1});
  for (const std::string& tap : taps) {
    if (tap == "mean") b.Output(tap, Sum(x * weights, {.axes = {1}}) / Sum(weights, {.axes = {1}}));
    if (tap == "states") b.Output(tap, x);
    if (tap == "scores") b.Output(tap, MatMul(x, across));
    if (tap == "flat") b.Output(tap, Reshape(across, {kBatch, 8 * tokens}));
  }
  return Seeded(b);
}

Model AnyEncoder(const std::vector<std::string>& taps) {
  const auto build = [&](const Shape& size) { return Encoder(size[0], taps); };
  return Must(Must(ForAnySize({{.most = kLongestText}}, {12}, build))
                  .WithTextPreprocessing({.tokenizer = std::make_shared<std::string>(kTokenizer),
                                          .max_tokens = kLongestText}));
}

Model Convolver(int64_t height, int64_t width) {
  GraphBuilder b;
  const Scope s = b.root();
  Value x = b.ImageInput({.height = static_cast<int>(height),
                          .width = static_cast<int>(width),
                          .fit = Preprocessing::Fit::kNative,
                          .max_side = 40,
                          .min_side = 4,
                          .side_multiple = 2});
  x = Conv2d(s / "stem", x, {.out = 4, .kernel = 3, .stride = 2, .pad = 1});
  x = x + Resize(s.Param("positions", {1, 4, 3, 3}), {.size = Size2d{x.size(2), x.size(3)}});
  b.Output("mean", Mean(x, {.axes = {2, 3}}));
  b.Output("map", x);
  return Seeded(b);
}

Model AnyConvolver() {
  return Must(ForAnySize({{4, 512, 2}, {4, 512, 2}}, {16, 16},
                         [](const Shape& size) { return Convolver(size[0], size[1]); }));
}

std::vector<Tensor> RandomTexts(int count, int longest) {
  std::mt19937 random(count);
  std::vector<Tensor> texts;
  for (int i = 0; i < count; ++i) {
    std::vector<int32_t> ids(1 + random() % longest);
    for (int32_t& id : ids) id = static_cast<int32_t>(random() % 7);
    texts.push_back(Must(Tensor::FromVector({std::ssize(ids)}, ids)));
  }
  return texts;
}

TensorMap ExpectedRow(const Model& model, const Tensor& row) {
  Shape shape = row.shape();
  shape.insert(shape.begin(), 1);
  TensorMap expected;
  for (const auto& [name, rows] :
       Expected(model, {{model.inputs()[0].name, Must(row.Reshaped(shape))}})) {
    expected.Set(name, RowOf(rows, 0));
  }
  return expected;
}

std::vector<absl::StatusOr<TensorMap>> RunAll(const FeatureStream& stream,
                                              const std::vector<Tensor>& items) {
  std::vector<absl::StatusOr<TensorMap>> results;
  const auto on_batch = [&](const StreamedBatch& batch) {
    int64_t row = 0;
    for (const StreamedItem& item : batch.items) {
      EXPECT_EQ(item.number, std::ssize(results));
      if (!item.status.ok()) {
        results.emplace_back(item.status);
        continue;
      }
      TensorMap values;
      for (const auto& [name, rows] : batch.features) values.Set(name, RowOf(rows, row));
      for (const auto& [name, own] : item.ragged) values.Set(name, own);
      results.emplace_back(values);
      ++row;
    }
    return absl::OkStatus();
  };
  TensorReader reader(items);
  Must(stream.Run(reader, {.on_batch = on_batch}));
  EXPECT_EQ(results.size(), items.size());
  return results;
}

FeatureStream ArrayStream(const Model& model, const ExecutorOptions& options) {
  return Must(FeatureStream::Start(model, {MakeRecipe(ReadyArrays(), {})}, options));
}

}  // namespace layertap::testing
