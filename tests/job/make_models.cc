// Writes the tiny models that the end-to-end tests run into the folder that it is given. Each does
// so little that a test can work out its features with NumPy.
#include <cmath>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "layertap/core/errors.h"
#include "layertap/graph/layers.h"
#include "layertap/graph/model_file.h"
#include "layertap/graph/sizes.h"

namespace layertap {
namespace {

// 8×8 pixels from a short side of 10. "pooled" is the mean of "map".
absl::StatusOr<Model> ImageModel(float phase) {
  std::vector<float> weights(4 * 3 * 3 * 3);
  for (size_t i = 0; i < weights.size(); ++i) weights[i] = std::sin(i + phase);
  LAYERTAP_ASSIGN_OR_RETURN(const Tensor weight, Tensor::FromVector({4, 3, 3, 3}, weights));
  GraphBuilder builder;
  const Value images =
      builder.ImageInput({.height = 8, .width = 8, .resize_height = 10, .resize_width = 10});
  const Value map = Conv2d(builder.root() / "conv", images, {.out = 4, .kernel = 3});
  builder.Output("pooled", Mean(map, {.axes = {2, 3}}));
  builder.Output("map", map);
  return std::move(builder).Build({{"conv.weight", weight}});
}

// Pictures at their own size, with even sides. "pooled" is the mean of "map".
absl::StatusOr<Model> NativeModel() {
  std::vector<float> weights(4 * 3 * 2 * 2);
  for (size_t i = 0; i < weights.size(); ++i) weights[i] = std::sin(i);
  LAYERTAP_ASSIGN_OR_RETURN(const Tensor weight, Tensor::FromVector({4, 3, 2, 2}, weights));
  const auto build = [&](const Shape& size) {
    GraphBuilder builder;
    const Value images = builder.Input("images", DType::kF32, {kBatch, 3, size[0], size[1]});
    const Value map =
        Conv2d(builder.root() / "conv", AsMap(images), {.out = 4, .kernel = 2, .stride = 2});
    builder.Output("map", map);
    builder.Output("pooled", Mean(map, {.axes = {2, 3}}));
    return std::move(builder).Build({{"conv.weight", weight}});
  };
  constexpr SizeRange kSide = {.least = 2, .most = 2048, .multiple = 2};
  LAYERTAP_ASSIGN_OR_RETURN(const Model model, ForAnySize({kSide, kSide}, {8, 8}, build));
  return model.WithPreprocessing({.height = 8,
                                  .width = 8,
                                  .fit = Preprocessing::Fit::kNative,
                                  .resize_height = 8,
                                  .resize_width = 8,
                                  .min_side = 2,
                                  .side_multiple = 2});
}

// Each letter from a to z is a token, with the ids 1 to 26. Any other word is 0. There are no
// special tokens, so a blank text has none at all. The models lack "<new>", which is 27.
std::string LetterTokenizer() {
  std::string vocabulary = R"("[UNK]": 0)";
  for (int i = 0; i < 26; ++i)
    absl::StrAppend(&vocabulary, ", \"", std::string(1, 'a' + i), "\": ", i + 1);
  return absl::StrCat(
      R"({"version": "1.0", "added_tokens": [{"id": 27, "content": "<new>"}],)",
      R"( "normalizer": null, "post_processor": null,)",
      R"( "pre_tokenizer": {"type": "BertPreTokenizer"}, "decoder": null, "model": {"type":)",
      R"( "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "",)",
      R"( "max_input_chars_per_word": 100, "vocab": {)", vocabulary, "}}}");
}

// `add_outputs` gets each token's three numbers, with zeros for the padding. Those of y are too
// large for f16, and z has a NaN.
template <typename AddOutputs>
absl::StatusOr<Model> TextModel(int max_tokens, const AddOutputs& add_outputs, int least = 1) {
  std::vector<float> table(27 * 3);
  for (size_t i = 0; i < table.size(); ++i) table[i] = std::sin(i + 1);
  table[25 * 3] = 70000;
  table[26 * 3] = NAN;
  LAYERTAP_ASSIGN_OR_RETURN(const Tensor weight, Tensor::FromVector({27, 3}, table));
  const auto build = [&](const Shape& size) {
    GraphBuilder builder;
    const Value ids = builder.Input("input_ids", DType::kI32, {kBatch, size[0]});
    const Value real = Unsqueeze(GreaterOrEqual(ids, 0), {2});
    add_outputs(builder, Mask(Embedding(builder.root() / "letters", ids, 27, 3), real));
    return std::move(builder).Build({{"letters.weight", weight}});
  };
  const SizeRange tokens = {.least = least, .most = 4096};
  LAYERTAP_ASSIGN_OR_RETURN(const Model model, ForAnySize({tokens}, {8}, build));
  return model.WithTextPreprocessing(
      {.tokenizer = std::make_shared<const std::string>(LetterTokenizer()),
       .max_tokens = max_tokens,
       .prompts = {{"query", "q "}}});
}

void AddSmallOutputs(GraphBuilder& builder, const Value& tokens) {
  builder.Output("tokens", tokens);
  builder.Output("sum", Sum(tokens, {.axes = {1}}));
  const Value first = Slice(tokens, 2, 1, 2);
  builder.Output("pairs", first - Transpose(first, {0, 2, 1}));
}

// A token takes 256 KiB.
void AddLargeOutput(GraphBuilder& builder, const Value& tokens) {
  builder.Output("tokens", Broadcast(Slice(tokens, 2, 1, 2), {kBatch, tokens.size(1), 1 << 16}));
}

template <typename Layer>
absl::StatusOr<Model> ArrayModel(const Dims& dims, const Layer& layer) {
  GraphBuilder builder;
  builder.Output("y", layer(builder.Input("x", DType::kF32, dims)));
  return std::move(builder).Build();
}

absl::StatusOr<Model> PairModel() {
  GraphBuilder builder;
  const Value x = builder.Input("x", DType::kF32, {kBatch, 3});
  const Value ids = builder.Input("ids", DType::kI64, {kBatch, 3});
  builder.Output("y", x + ToFloat(ids));
  builder.Output("same_ids", ids);
  return std::move(builder).Build();
}

absl::StatusOr<Model> TripleModel() {
  GraphBuilder builder;
  const Value a = builder.Input("a", DType::kF32, {kBatch, 1});
  const Value b = builder.Input("b", DType::kF32, {kBatch, 1});
  const Value c = builder.Input("c", DType::kF32, {kBatch, 1});
  builder.Output("y", (a - b) * c);
  return std::move(builder).Build();
}

absl::Status WriteModels(const std::string& folder) {
  const std::pair<std::string, absl::StatusOr<Model>> models[] = {
      {"image", ImageModel(0)},
      {"retrained", ImageModel(1)},
      {"double", ArrayModel({kBatch, 3, 4, 5}, [](const Value& x) { return x * 2; })},
      {"wide",
       ArrayModel({kBatch, 1}, [](const Value& x) { return Broadcast(x, {kBatch, 1 << 22}); })},
      {"mixer", ArrayModel({kBatch, 1}, [](const Value& x) { return Softmax(x, 0); })},
      {"sideways", ArrayModel({kBatch, 1}, [](const Value& x) { return Transpose(x, {1, 0}); })},
      {"native", NativeModel()},
      {"text", TextModel(24, AddSmallOutputs)},
      {"padded_text", TextModel(24, AddSmallOutputs, /*least=*/4)},
      {"wide_text", TextModel(4096, AddLargeOutput)},
      {"pair", PairModel()},
      {"triple", TripleModel()}};
  for (const auto& [name, model] : models) {
    LAYERTAP_RETURN_IF_ERROR(WithContext(model.status(), name));
    LAYERTAP_RETURN_IF_ERROR(SaveModel(*model, absl::StrCat(folder, "/", name, ".ltap")));
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace layertap

int main(int argc, char** argv) {
  const absl::Status status = layertap::WriteModels(argc > 1 ? argv[1] : ".");
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
