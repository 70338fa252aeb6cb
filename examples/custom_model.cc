// Defines a small residual network, taps it, and runs it on two devices.
//
//   ./bazelw run //examples:custom_model
#include <iostream>
#include <vector>

#include "layertap/extract/extract.h"
#include "layertap/graph/layers.h"
#include "layertap/parallel/executor.h"

namespace layertap {
namespace {

// A scope's path is both the prefix of its weights and the name that a tap selects.
Value Block(const Scope& s, const Value& x) {
  const Conv2dOptions same = {.out = x.size(1), .kernel = 3, .pad = 1};
  Value y = Relu(BatchNorm(s / "bn1", Conv2d(s / "conv1", x, same)));
  y = BatchNorm(s / "bn2", Conv2d(s / "conv2", y, same));
  return s.Output(Relu(x + y));
}

absl::StatusOr<Model> DefineModel() {
  GraphBuilder b;
  const Scope root = b.root();
  Value x = b.Input("images", DType::kF32, {kBatch, 3, 32, 32});
  x = Relu(Conv2d(root / "stem", x, {.out = 16, .kernel = 4, .stride = 4}));
  for (int i = 0; i < 3; ++i) x = Block(root / "blocks" / i, x);
  b.Output("logits", Linear(root / "head", Mean(x, {.axes = {2, 3}}), {.out = 10}));

  // A trained model would take its weights from ReadCheckpoint instead.
  LAYERTAP_ASSIGN_OR_RETURN(const TensorMap weights, SeededWeights(b.parameters(), /*seed=*/1));
  return std::move(b).Build(weights);
}

absl::Status Main() {
  LAYERTAP_ASSIGN_OR_RETURN(const Model model, DefineModel());
  LAYERTAP_ASSIGN_OR_RETURN(const Model extractor,
                            Extract(model, {"early=blocks.0.bn1", "blocks.1:mean"}));
  LAYERTAP_ASSIGN_OR_RETURN(const Executor executor,
                            Executor::Create(extractor, {.devices = "cpu:0,cpu:1"}));

  LAYERTAP_ASSIGN_OR_RETURN(
      const Tensor images,
      Tensor::FromVector({5, 3, 32, 32}, std::vector<float>(5 * 3 * 32 * 32, 0.5F)));
  LAYERTAP_ASSIGN_OR_RETURN(const TensorMap features, executor.Run({{"images", images}}));

  for (const auto& [name, tensor] : features) {
    std::cout << name << " " << ToString(tensor.shape()) << "\n";
  }
  std::cout << extractor.constants().size() << " of " << model.constants().size()
            << " constants kept\n";
  return absl::OkStatus();
}

}  // namespace
}  // namespace layertap

int main() {
  const absl::Status status = layertap::Main();
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
