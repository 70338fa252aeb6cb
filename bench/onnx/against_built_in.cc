// Compares ONNX exports with the built-in model of their architecture: kernels, and then time.
//
//   against_built_in timm:resnet50 resnet50_torchscript.onnx resnet50_dynamo.onnx
//
// The models take turns on one thread, and the process's CPU time is counted, so that other work on
// the machine weighs on all alike.
#include <algorithm>
#include <ctime>
#include <iostream>
#include <map>

#include "absl/strings/str_format.h"
#include "layertap/core/status_macros.h"
#include "layertap/extract/extract.h"
#include "layertap/models/load.h"
#include "layertap/parallel/executor.h"
#include "layertap/runtime/passes.h"

namespace layertap {
namespace {

constexpr int kRounds = 15;

struct Contender {
  std::string name;
  Executor executor;
  TensorMap inputs;
  std::map<std::string, int> kernels;
  std::vector<double> seconds;
};

// Each kernel as its op, its attributes and the number of elements that it writes.
absl::StatusOr<std::map<std::string, int>> Kernels(const Model& model) {
  LAYERTAP_ASSIGN_OR_RETURN(const Graph graph, Lower(model.graph(), true));
  const std::vector<bool> invariant = graph.Invariant();
  std::map<std::string, int> kernels;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (invariant[id] || node.As<op::Reshape>() || node.As<op::Input>()) continue;
    const bool is_product = node.As<op::Conv>() || node.As<op::Linear>();
    ++kernels[absl::StrFormat("%s of %d",
                              is_product ? ToString(node.op) : std::string(OpLabel(node.op)),
                              ElementCount(Resolve(node.type.dims, 1)))];
  }
  return kernels;
}

absl::StatusOr<Contender> Prepare(const std::string& spec, bool built_in) {
  LoadOptions options;
  if (built_in) options.seed = 1;
  LAYERTAP_ASSIGN_OR_RETURN(Model model, LoadModel(spec, options));
  if (built_in) {
    LAYERTAP_ASSIGN_OR_RETURN(model, Extract(model, {"@logits"}));
  }
  LAYERTAP_ASSIGN_OR_RETURN(auto kernels, Kernels(model));
  LAYERTAP_ASSIGN_OR_RETURN(Executor executor, Executor::Create(model, {.devices = "cpu:0"}));
  const Port input = model.inputs()[0];
  const Shape shape = Resolve(input.type.dims, 1);
  std::vector<float> pixels(ElementCount(shape));
  for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = static_cast<float>(i * 37 % 101) / 50 - 1;
  LAYERTAP_ASSIGN_OR_RETURN(Tensor image, Tensor::FromVector(shape, pixels));
  return Contender{spec, std::move(executor), {{input.name, image}}, std::move(kernels)};
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void Report(const Contender& built_in, const Contender& exported) {
  std::vector<double> ratios(kRounds);
  for (int i = 0; i < kRounds; ++i) ratios[i] = exported.seconds[i] / built_in.seconds[i];
  std::cout << absl::StrFormat("%s: %.1f ms against %.1f ms, median ratio %.3f\n", exported.name,
                               1e3 * Median(exported.seconds), 1e3 * Median(built_in.seconds),
                               Median(ratios));
  std::map<std::string, int> more = exported.kernels;
  for (const auto& [kernel, count] : built_in.kernels) more[kernel] -= count;
  std::erase_if(more, [](const auto& entry) { return entry.second == 0; });
  if (more.empty()) std::cout << "  the same kernels\n";
  for (const auto& [kernel, count] : more)
    std::cout << absl::StrFormat("  %+d %s\n", count, kernel);
}

absl::Status Compare(const std::vector<std::string>& specs) {
  if (specs.size() < 2) return absl::InvalidArgumentError("usage: ARCHITECTURE FILE.onnx...");
  std::vector<Contender> contenders;
  for (const std::string& spec : specs) {
    LAYERTAP_ASSIGN_OR_RETURN(Contender contender, Prepare(spec, contenders.empty()));
    LAYERTAP_RETURN_IF_ERROR(contender.executor.Run(contender.inputs).status());
    contenders.push_back(std::move(contender));
  }
  for (int round = 0; round < kRounds; ++round) {
    for (Contender& each : contenders) {
      const std::clock_t start = std::clock();
      LAYERTAP_RETURN_IF_ERROR(each.executor.Run(each.inputs).status());
      each.seconds.push_back(static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
    }
  }
  for (size_t i = 1; i < contenders.size(); ++i) Report(contenders[0], contenders[i]);
  return absl::OkStatus();
}

}  // namespace
}  // namespace layertap

int main(int argc, char** argv) {
  const absl::Status status = layertap::Compare({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
