// Defines a small residual network, taps it, runs it on several devices, and changes a constant.
//
//   ./bazelw run //examples:custom_model                    two CPU workers
//   ./bazelw run //examples:custom_model -- cuda:0,cuda:1   two GPUs
#include <algorithm>
#include <cmath>
#include <iostream>
#include <string>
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
  // A tensor of your own needs no registration: every device gets a replica.
  x = x * root.Constant("gain", Tensor::Scalar(1));
  x = Relu(Conv2d(root / "stem", x, {.out = 16, .kernel = 4, .stride = 4}));
  for (int i = 0; i < 3; ++i) x = Block(root / "blocks" / i, x);
  b.Output("logits", Linear(root / "head", Mean(x, {.axes = {2, 3}}), {.out = 10}));

  // A trained model would take its weights from ReadCheckpoint instead.
  LAYERTAP_ASSIGN_OR_RETURN(const TensorMap weights, SeededWeights(b.parameters(), /*seed=*/1));
  return std::move(b).Build(weights);
}

absl::StatusOr<Tensor> MakeImages(int64_t rows, float gain) {
  std::vector<float> values(rows * 3 * 32 * 32);
  for (size_t i = 0; i < values.size(); ++i) values[i] = gain * std::sin(static_cast<float>(i));
  return Tensor::FromVector({rows, 3, 32, 32}, values);
}

// The largest difference between two runs of one model.
float Difference(const TensorMap& a, const TensorMap& b) {
  float largest = 0;
  for (const auto& [name, tensor] : a) {
    const auto ours = tensor.values<float>();
    const auto theirs = b.Find(name)->values<float>();
    for (size_t i = 0; i < ours.size(); ++i)
      largest = std::max(largest, std::abs(ours[i] - theirs[i]));
  }
  return largest;
}

absl::Status Main(const std::string& devices) {
  LAYERTAP_ASSIGN_OR_RETURN(const Model model, DefineModel());
  LAYERTAP_ASSIGN_OR_RETURN(const Model extractor,
                            Extract(model, {"early=blocks.0.bn1", "blocks.1:mean"}));
  std::cout << extractor.constants().size() << " of " << model.constants().size()
            << " constants kept\n";

  // The devices take two rows at a time, and the rows come back in their order.
  LAYERTAP_ASSIGN_OR_RETURN(Executor several,
                            Executor::Create(extractor, {.devices = devices, .batch_size = 2}));
  LAYERTAP_ASSIGN_OR_RETURN(const Tensor images, MakeImages(7, 1));
  LAYERTAP_ASSIGN_OR_RETURN(const TensorMap features, several.Run({{"images", images}}));
  for (const auto& [name, tensor] : features) {
    std::cout << name << " " << ToString(tensor.shape()) << "\n";
  }
  for (const DeviceStats& stats : several.stats()) {
    std::cout << stats.device << " took " << stats.rows << " rows\n";
  }

  LAYERTAP_ASSIGN_OR_RETURN(const Executor one, Executor::Create(extractor, {.devices = "cpu:0"}));
  LAYERTAP_ASSIGN_OR_RETURN(const TensorMap alone, one.Run({{"images", images}}));
  std::cout << "difference from one device: " << Difference(features, alone) << "\n";

  // One call changes the constant on all devices. The other executor keeps its gain of 1.
  LAYERTAP_RETURN_IF_ERROR(several.Update({{"gain", Tensor::Scalar(2)}}));
  LAYERTAP_ASSIGN_OR_RETURN(const TensorMap updated, several.Run({{"images", images}}));
  LAYERTAP_ASSIGN_OR_RETURN(const Tensor doubled, MakeImages(7, 2));
  LAYERTAP_ASSIGN_OR_RETURN(const TensorMap expected, one.Run({{"images", doubled}}));
  std::cout << "change from a gain of 2: " << Difference(updated, features) << "\n";
  std::cout << "difference from doubled images: " << Difference(updated, expected) << "\n";
  return absl::OkStatus();
}

}  // namespace
}  // namespace layertap

int main(int argc, char** argv) {
  const absl::Status status = layertap::Main(argc > 1 ? argv[1] : "cpu:0,cpu:1");
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
