// Times a model on one core and on two, and prints the images a second of each pair of batches.
//
//   one_and_two 60 timm/resnet50.a1_in1k layer3:mean layer4:mean
//
// The two take turns in one process, since a shared host changes its speed within seconds.
#include <iostream>

#include "absl/strings/numbers.h"
#include "layertap/core/status_macros.h"
#include "layertap/diagnostics/benchmark.h"
#include "layertap/extract/extract.h"
#include "layertap/models/load.h"

namespace layertap {
namespace {

absl::StatusOr<double> Rate(const Executor& executor) {
  const BenchmarkOptions one_run = {.seconds = 0};
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<double> times, TimeRuns(executor, one_run));
  return static_cast<double>(one_run.rows) / times[0];
}

absl::Status Compare(const std::vector<std::string>& arguments) {
  int pairs = 0;
  if (arguments.size() < 3 || !absl::SimpleAtoi(arguments[0], &pairs)) {
    return absl::InvalidArgumentError("usage: PAIRS MODEL TAP...");
  }
  const std::vector<std::string> taps(arguments.begin() + 2, arguments.end());
  LAYERTAP_ASSIGN_OR_RETURN(Model model, LoadModel(arguments[1]));
  LAYERTAP_ASSIGN_OR_RETURN(model, Extract(model, taps));
  LAYERTAP_ASSIGN_OR_RETURN(const Executor one, Executor::Create(model, {.devices = "cpu:0"}));
  LAYERTAP_ASSIGN_OR_RETURN(const Executor two,
                            Executor::Create(model, {.devices = "cpu:0,cpu:1"}));
  for (int pair = 0; pair < pairs; ++pair) {
    LAYERTAP_ASSIGN_OR_RETURN(const double alone, Rate(one));
    LAYERTAP_ASSIGN_OR_RETURN(const double together, Rate(two));
    std::cout << alone << " " << together << "\n";
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace layertap

int main(int argc, char** argv) {
  const absl::Status status = layertap::Compare({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
