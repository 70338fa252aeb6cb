// For tools/gpu_check. `gpu_bench doctor` is `layertap doctor`. `gpu_bench MODEL DEVICES PRECISION
// BATCH SECONDS` prints images per second, from uint8 pixels on the host to embeddings on the host.
#include <chrono>
#include <deque>
#include <iostream>

#include "layertap/diagnostics/doctor.h"
#include "layertap/parallel/self_check.h"
#include "layertap/tests/cuda/full_size.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {
namespace {

double ImagesPerSecond(const Model& model, const ExecutorOptions& options, double seconds) {
  const Executor executor = Must(Executor::Create(model, options));
  const int64_t rows = options.batch_size * std::ssize(executor.stats());
  const TensorMap inputs = RandomInputs(model, rows);
  // This also warms up. A wrong result has no speed.
  Must(CheckFirstBatch(executor, inputs, Must(executor.Submit(inputs))));
  const auto start = std::chrono::steady_clock::now();
  const auto elapsed = [&] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  std::deque<PendingRun> runs;
  int64_t images = 0;
  do {
    while (runs.size() < 3 && (images == 0 || elapsed() < seconds))
      runs.push_back(Must(executor.Submit(inputs)));
    Must(runs.front().Wait());
    runs.pop_front();
    images += rows;
  } while (!runs.empty());
  return static_cast<double>(images) / elapsed();
}

int Main(const std::vector<std::string>& words) {
  if (words == std::vector<std::string>{"doctor"}) {
    Must(Diagnose([](std::string_view line) {
      std::cout << line << '\n' << std::flush;
      return absl::OkStatus();
    }));
    return 0;
  }
  if (words.size() != 5 || (words[0] != "resnet50" && words[0] != "vit_b_16") ||
      (words[2] != "f32" && words[2] != "f16")) {
    std::cerr << "usage: gpu_bench doctor | resnet50|vit_b_16 DEVICES f32|f16 BATCH SECONDS\n";
    return 2;
  }
  const ExecutorOptions options = {
      .devices = words[1],
      .batch_size = std::stoll(words[3]),
      .precision = words[2] == "f16" ? Precision::kF16 : Precision::kF32};
  std::cout << "images/s: "
            << ImagesPerSecond(words[0] == "resnet50" ? ResNet50() : VitB16(), options,
                               std::stod(words[4]))
            << '\n';
  return 0;
}

}  // namespace
}  // namespace layertap::testing

int main(int argc, char** argv) {
  try {
    return layertap::testing::Main({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << "gpu_bench: " << error.what() << '\n';
    return 1;
  }
}
