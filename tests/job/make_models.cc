// Writes the tiny models that the end-to-end tests run into the folder that it is given. Each does
// so little that a test can work out its features with NumPy.
#include <cmath>
#include <iostream>
#include <string>
#include <vector>

#include "layertap/core/errors.h"
#include "layertap/graph/layers.h"
#include "layertap/graph/model_file.h"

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
