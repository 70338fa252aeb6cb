// Timing a model on made-up inputs.
#ifndef LAYERTAP_DIAGNOSTICS_BENCHMARK_H_
#define LAYERTAP_DIAGNOSTICS_BENCHMARK_H_

#include <cstdint>
#include <string>
#include <vector>

#include "layertap/parallel/executor.h"

namespace layertap {

struct BenchmarkOptions {
  // In each call of Run.
  int64_t rows = 16;
  // Runs go on for this long, and there is at least one.
  double seconds = 3;
};

// The seconds that each run took, in ascending order, after one run to warm up.
absl::StatusOr<std::vector<double>> TimeRuns(const Executor& executor,
                                             const BenchmarkOptions& options);

// All launches of one op at one size.
struct KernelProfile {
  // "conv(pad=[1,1,1,1], channels_last, relu) [1, 56, 56, 64] [64, 64, 3, 3]"
  std::string kernel;
  // For one row.
  double launches = 0;
  double seconds = 0;
  // By the op's definition, so an algorithm that saves multiplications can pass the peak.
  double flops = 0;
};

struct Profile {
  // Slowest first.
  std::vector<KernelProfile> kernels;
  // Of a loop of nothing but multiply-adds, measured between the runs.
  double peak_flops_per_second = 0;
};

// Times each kernel on one core of the CPU.
absl::StatusOr<Profile> ProfileOnCpu(const Model& model, Precision precision,
                                     const BenchmarkOptions& options);

}  // namespace layertap

#endif  // LAYERTAP_DIAGNOSTICS_BENCHMARK_H_
