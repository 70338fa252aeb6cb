#include "layertap/diagnostics/doctor.h"

#include <random>
#include <set>

#include "layertap/core/cpu_count.h"
#include "layertap/core/errors.h"
#include "layertap/core/version.h"
#include "layertap/parallel/devices.h"
#include "layertap/parallel/self_check.h"

namespace layertap {
namespace {

using Print = std::function<absl::Status(std::string_view)>;

// With a batch size of 2, one batch is full and one is not.
constexpr int64_t kRows = 3;

// A few times what rounding does to one op. TF32 has the digits of f16, and would fail f32's.
double OpTolerance(Precision precision) {
  return precision == Precision::kF32 ? 2e-5 : precision == Precision::kBF16 ? 3e-2 : 4e-3;
}

absl::StatusOr<Tensor> Noise(const ValueType& type, int64_t rows, std::mt19937& random) {
  const Shape shape = Resolve(type.dims, rows);
  std::vector<uint8_t> bytes(ElementCount(shape));
  for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(random());
  if (type.dtype == DType::kU8) return Tensor::FromVector(shape, bytes);
  std::vector<float> floats(bytes.size());
  for (float& value : floats) value = static_cast<float>(random() >> 8) * 0x1p-22F - 2;
  return Tensor::FromVector(shape, floats);
}

absl::Status Try(const DoctorCase& each, const ExecutorOptions& options, int64_t rows,
                 std::set<std::string>& notes) {
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): it must be repeatable.
  TensorMap inputs;
  for (const auto& [name, type] : each.model.inputs()) {
    LAYERTAP_ASSIGN_OR_RETURN(Tensor noise, Noise(type, rows, random));
    inputs.Set(name, std::move(noise));
  }
  LAYERTAP_ASSIGN_OR_RETURN(const Executor executor, Executor::Create(each.model, options));
  LAYERTAP_ASSIGN_OR_RETURN(const TensorMap outputs, executor.Run(inputs));
  // Two calls may give two lists.
  const std::vector<std::string>& said = executor.notes();
  notes.insert(said.begin(), said.end());
  for (const DeviceStats& device : executor.stats()) {
    // Nothing here overflows, and a row that is computed again would hide the fault.
    if (device.rows_in_f32 > 0) return DataLoss("the GPU gave values that are not finite");
  }
  return CompareWithCpu(
      each.model, inputs, outputs, rows,
      each.deep ? ModelTolerance(options.precision) : OpTolerance(options.precision));
}

// The number of cases that fail. `label` starts each line.
absl::StatusOr<int> TryAll(std::span<const DoctorCase> cases, ExecutorOptions options, int64_t rows,
                           std::string_view label, const Print& print) {
  options.batch_size = rows == kRows ? kRows - 1 : rows;
  const auto say = [&](const auto&... pieces) {
    return print(absl::StrCat("  ", label, ": ", pieces...));
  };
  std::set<std::string> notes;
  int failures = 0;
  for (const DoctorCase& each : cases) {
    const absl::Status status = Try(each, options, rows, notes);
    if (status.ok()) continue;
    ++failures;
    LAYERTAP_RETURN_IF_ERROR(say("FAILED ", each.name, ": ", status.message()));
  }
  for (const std::string& note : notes) LAYERTAP_RETURN_IF_ERROR(say("note: ", note));
  LAYERTAP_RETURN_IF_ERROR(
      say(std::ssize(cases) - failures, " of ", cases.size(), " checks agree with the CPU"));
  return failures;
}

// The number of cases that fail on one GPU, in all precisions.
absl::StatusOr<int> CheckGpu(const Device& gpu, std::span<const DoctorCase> cases,
                             ExecutorOptions options, const Print& print) {
  options.devices = gpu.info().name;
  LAYERTAP_RETURN_IF_ERROR(print(absl::StrCat(options.devices, ": ", gpu.info().description)));
  // Jobs on a device that takes only small batches never get the kernels for large ones.
  std::vector<DoctorCase> large;
  if (gpu.BatchSizes(1, 0).back() >= kJobSizedRows) {
    LAYERTAP_ASSIGN_OR_RETURN(large, JobSizedCases());
  }
  int failures = 0;
  for (const Precision precision :
       {Precision::kF32, Precision::kTF32, Precision::kF16, Precision::kBF16}) {
    options.precision = precision;
    const std::string_view name = PrecisionName(precision);
    if (const absl::Status opened = Open(options).status(); !opened.ok()) {
      LAYERTAP_RETURN_IF_ERROR(
          print(absl::StrCat("  ", name, ": not checked, since ", opened.message())));
      continue;
    }
    LAYERTAP_ASSIGN_OR_RETURN(int failed, TryAll(cases, options, kRows, name, print));
    failures += failed;
    if (large.empty()) continue;
    const std::string label = absl::StrCat(name, " with ", kJobSizedRows, " rows");
    LAYERTAP_ASSIGN_OR_RETURN(failed, TryAll(large, options, kJobSizedRows, label, print));
    failures += failed;
  }
  return failures;
}

absl::Status CheckGpus(const OpenDevices& gpus, ExecutorOptions options, const Print& print) {
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<DoctorCase> cases, DoctorCases());
  for (const std::string& note : gpus.notes) LAYERTAP_RETURN_IF_ERROR(print("cuda: " + note));
  int failures = 0;
  std::string all;
  for (const auto& [backend, device] : gpus.entries) {
    LAYERTAP_ASSIGN_OR_RETURN(const int failed, CheckGpu(*device, cases, options, print));
    failures += failed;
    absl::StrAppend(&all, all.empty() ? "" : ",", device->info().name);
  }
  if (gpus.entries.size() > 1) {
    LAYERTAP_RETURN_IF_ERROR(print("all GPUs together:"));
    options.devices = all;
    LAYERTAP_ASSIGN_OR_RETURN(const int failed,
                              TryAll(std::span(cases).last(1), options, kRows, "f32", print));
    failures += failed;
  }
  return failures == 0 ? absl::OkStatus() : DataLoss("failed checks: ", failures);
}

}  // namespace

absl::Status Diagnose(const Print& print, const std::vector<std::shared_ptr<Backend>>& backends) {
  const ExecutorOptions options = {.devices = "cuda", .backends = backends, .check_gpus = false};
  LAYERTAP_RETURN_IF_ERROR(print(absl::StrCat("layertap ", kVersion)));
  for (const std::string kind : {"cpu", "cuda"}) {
    const absl::StatusOr<std::shared_ptr<Backend>> backend = FindBackend(kind, options);
    if (!backend.ok()) continue;
    for (const std::string& library : (*backend)->Libraries()) {
      LAYERTAP_RETURN_IF_ERROR(print(absl::StrCat("library: ", library)));
    }
  }
  LAYERTAP_RETURN_IF_ERROR(print(absl::StrCat("cpu: usable cores: ", UsableCores())));
  std::string precisions = "cpu: precisions: f32";
  for (const Precision precision : {Precision::kBF16, Precision::kInt8}) {
    const absl::StatusOr<OpenDevices> cpu =
        Open({.devices = "cpu:0", .precision = precision, .backends = backends});
    if (cpu.ok() && cpu->precision == precision) {
      absl::StrAppend(&precisions, ", ", PrecisionName(precision));
    }
  }
  LAYERTAP_RETURN_IF_ERROR(print(precisions));
  const absl::StatusOr<OpenDevices> gpus = Open(options);
  if (gpus.ok()) return CheckGpus(*gpus, options, print);
  return print(absl::StrCat("cuda: no GPU is usable, since ", gpus.status().message()));
}

}  // namespace layertap
