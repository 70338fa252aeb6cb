#include "layertap/diagnostics/doctor.h"

#include <random>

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

// A few times what rounding does to one op. TF32 would fail it.
double OpTolerance(Precision precision) {
  return precision == Precision::kF32 ? 2e-5 : precision == Precision::kF16 ? 4e-3 : 3e-2;
}

absl::StatusOr<Tensor> Noise(const ValueType& type, std::mt19937& random) {
  const Shape shape = Resolve(type.dims, kRows);
  std::vector<uint8_t> bytes(ElementCount(shape));
  for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(random());
  if (type.dtype == DType::kU8) return Tensor::FromVector(shape, bytes);
  std::vector<float> floats(bytes.size());
  for (float& value : floats) value = static_cast<float>(random() >> 8) * 0x1p-22F - 2;
  return Tensor::FromVector(shape, floats);
}

absl::Status Try(const DoctorCase& each, const ExecutorOptions& options) {
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): it must be repeatable.
  TensorMap inputs;
  for (const auto& [name, type] : each.model.inputs()) {
    LAYERTAP_ASSIGN_OR_RETURN(Tensor noise, Noise(type, random));
    inputs.Set(name, std::move(noise));
  }
  LAYERTAP_ASSIGN_OR_RETURN(const Executor executor, Executor::Create(each.model, options));
  LAYERTAP_ASSIGN_OR_RETURN(const TensorMap outputs, executor.Run(inputs));
  return CompareWithCpu(
      each.model, inputs, outputs, kRows,
      each.deep ? ModelTolerance(options.precision) : OpTolerance(options.precision));
}

// The number of cases that fail.
absl::StatusOr<int> TryAll(std::span<const DoctorCase> cases, const ExecutorOptions& options,
                           const Print& print) {
  const std::string_view precision = PrecisionName(options.precision);
  if (const absl::Status opened = Open(options).status(); !opened.ok()) {
    LAYERTAP_RETURN_IF_ERROR(
        print(absl::StrCat("  ", precision, ": not checked, since ", opened.message())));
    return 0;
  }
  int failures = 0;
  for (const DoctorCase& each : cases) {
    const absl::Status status = Try(each, options);
    if (status.ok()) continue;
    ++failures;
    LAYERTAP_RETURN_IF_ERROR(
        print(absl::StrCat("  ", precision, ": FAILED ", each.name, ": ", status.message())));
  }
  LAYERTAP_RETURN_IF_ERROR(print(absl::StrCat("  ", precision, ": ", std::ssize(cases) - failures,
                                              " of ", cases.size(), " checks agree with the CPU")));
  return failures;
}

absl::Status CheckGpus(const OpenDevices& gpus, ExecutorOptions options, const Print& print) {
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<DoctorCase> cases, DoctorCases());
  options.batch_size = 2;
  int failures = 0;
  for (const auto& [backend, device] : gpus.entries) {
    options.devices = device->info().name;
    LAYERTAP_RETURN_IF_ERROR(
        print(absl::StrCat(options.devices, ": ", device->info().description)));
    for (const Precision precision : {Precision::kF32, Precision::kF16, Precision::kBF16}) {
      options.precision = precision;
      LAYERTAP_ASSIGN_OR_RETURN(const int failed, TryAll(cases, options, print));
      failures += failed;
    }
  }
  if (gpus.entries.size() > 1) {
    LAYERTAP_RETURN_IF_ERROR(print("all GPUs together:"));
    options.devices = "cuda";
    options.precision = Precision::kF32;
    LAYERTAP_ASSIGN_OR_RETURN(const int failed, TryAll(std::span(cases).last(1), options, print));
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
  const absl::StatusOr<OpenDevices> gpus = Open(options);
  if (gpus.ok()) return CheckGpus(*gpus, options, print);
  return print(absl::StrCat("cuda: no GPU is usable, since ", gpus.status().message()));
}

}  // namespace layertap
