#include "layertap/diagnostics/benchmark.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <map>
#include <random>

#include "layertap/core/errors.h"
#include "layertap/kernels/cpu/cpu_backend.h"

namespace layertap {
namespace {

// Floats are normally distributed, like normalised pixels. Integers are 0, which is a valid index.
absl::StatusOr<TensorMap> MakeInputs(const Model& model, int64_t rows) {
  std::mt19937 random(rows);
  std::normal_distribution<float> normal;
  TensorMap inputs;
  for (const auto& [name, type] : model.inputs()) {
    LAYERTAP_ASSIGN_OR_RETURN(TensorBuffer buffer,
                              TensorBuffer::Allocate(type.dtype, Resolve(type.dims, rows)));
    if (type.dtype == DType::kF32) {
      std::generate_n(buffer.data<float>(), ElementCount(buffer.shape()),
                      [&] { return normal(random); });
    } else {
      std::ranges::fill(buffer.bytes(), std::byte{0});
    }
    inputs.Set(name, std::move(buffer).Freeze());
  }
  return inputs;
}

absl::StatusOr<std::vector<double>> Repeat(const Executor& executor,
                                           const BenchmarkOptions& options,
                                           const std::function<void(size_t run)>& before_run) {
  if (options.rows < 1 || options.rows > 1 << 16 || !(options.seconds <= 3600)) {
    return InvalidArgument("a benchmark takes 1 to 65536 rows, for at most 3600 seconds");
  }
  LAYERTAP_ASSIGN_OR_RETURN(const TensorMap inputs, MakeInputs(executor.model(), options.rows));
  LAYERTAP_RETURN_IF_ERROR(executor.Run(inputs).status());
  std::vector<double> times;
  double total = 0;
  while (total < options.seconds || times.empty()) {
    before_run(times.size());
    const auto start = std::chrono::steady_clock::now();
    LAYERTAP_RETURN_IF_ERROR(executor.Run(inputs).status());
    times.push_back(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    total += times.back();
  }
  std::ranges::sort(times);
  return times;
}

std::string Describe(Chain chain) {
  std::string text;
  for (const KernelSpec& link : chain) {
    const size_t first = text.empty() ? 0 : 1;
    absl::StrAppend(&text, text.empty() ? "" : " > ", ToString(link.op));
    for (size_t i = first; i < std::min<size_t>(2, link.operands.size()); ++i) {
      absl::StrAppend(&text, " ", ToString(link.operands[i].shape));
    }
  }
  return text;
}

double FlopsOf(const KernelSpec& spec) {
  Types in;
  for (const ArraySpec& operand : spec.operands) in.push_back({.dims = ToDims(operand.shape)});
  return Flops(spec.op, in, {.dims = ToDims(spec.result.shape)});
}

}  // namespace

absl::StatusOr<std::vector<double>> TimeRuns(const Executor& executor,
                                             const BenchmarkOptions& options) {
  return Repeat(executor, options, [](size_t) {});
}

absl::StatusOr<Profile> ProfileOnCpu(const Model& model, Precision precision,
                                     const BenchmarkOptions& options) {
  std::map<std::string, KernelProfile> totals;
  const auto record = [&](Chain chain, double seconds) {
    KernelProfile& total = totals[Describe(chain)];
    total.launches += 1;
    total.seconds += seconds;
    for (const KernelSpec& link : chain) total.flops += FlopsOf(link);
  };
  LAYERTAP_ASSIGN_OR_RETURN(
      const Executor executor,
      Executor::Create(model, {.devices = "cpu:0",
                               .precision = precision,
                               .backends = {NewCpuBackend({.observer = record})}}));
  std::vector<double> peaks;
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<double> times,
                            Repeat(
                                executor, options,
                                [&](size_t run) {
                                  if (run == 0) totals.clear();
                                  if (run < 100) peaks.push_back(MeasurePeakFlops(precision));
                                }));
  // A busy host can only lower a sample.
  Profile profile{.peak_flops_per_second = std::ranges::max(peaks)};
  const auto rows = static_cast<double>(options.rows * std::ssize(times));
  for (const auto& [kernel, total] : totals) {
    profile.kernels.push_back(
        {kernel, total.launches / rows, total.seconds / rows, total.flops / rows});
  }
  std::ranges::sort(profile.kernels, std::greater(), &KernelProfile::seconds);
  return profile;
}

}  // namespace layertap
