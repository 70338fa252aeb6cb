#include "layertap/parallel/devices.h"

#include "layertap/core/device_name.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/kernels/cpu/cpu_backend.h"
#include "layertap/kernels/cuda/library.h"
#include "layertap/kernels/reference/reference_backend.h"

namespace layertap {
namespace {

absl::StatusOr<OpenDevices> OpenList(std::string_view list, const ExecutorOptions& options) {
  LAYERTAP_ASSIGN_OR_RETURN(const auto groups, ParseDevices(list));
  OpenDevices open{.precision = options.precision};
  for (const auto& [kind, ordinals] : groups) {
    LAYERTAP_ASSIGN_OR_RETURN(const std::shared_ptr<Backend> backend, FindBackend(kind, options));
    auto opened = backend->Open({ordinals, options.threads, options.precision});
    if (kind == "cpu" && options.precision != Precision::kF32 &&
        options.precision != Precision::kF16 && absl::IsUnimplemented(opened.status())) {
      ExecutorOptions in_f32 = options;
      in_f32.precision = Precision::kF32;
      LAYERTAP_ASSIGN_OR_RETURN(open, OpenList(list, in_f32));
      open.notes.push_back(absl::StrCat("running in f32, since ", opened.status().message()));
      return open;
    }
    for (std::string& note : backend->TakeNotes()) open.notes.push_back(std::move(note));
    LAYERTAP_ASSIGN_OR_RETURN(auto devices, std::move(opened));
    open.every_gpu = groups.size() == 1 && kind == "cuda" && ordinals.empty();
    for (auto& device : devices) open.entries.push_back({backend, std::move(device)});
    absl::StrAppend(&open.kinds, open.kinds.empty() ? "" : "+", kind);
  }
  return open;
}

}  // namespace

absl::StatusOr<std::shared_ptr<Backend>> FindBackend(const std::string& kind,
                                                     const ExecutorOptions& options) {
  // One of each for the process, so that "reference:0" is the same memory in every executor.
  static const auto* const built_in = new std::vector{NewCpuBackend(), NewReferenceBackend()};
  for (const auto* backends : {&options.backends, built_in}) {
    for (const std::shared_ptr<Backend>& backend : *backends) {
      if (backend != nullptr && backend->name() == kind) return backend;
    }
  }
  if (kind == "cuda") return LoadCudaBackend();
  return InvalidArgument("there is no kind of device ", Quote(kind), ": use auto, cpu or cuda");
}

absl::StatusOr<OpenDevices> Open(const ExecutorOptions& options) {
  if (options.devices != "auto") return OpenList(options.devices, options);
  absl::StatusOr<OpenDevices> gpus = OpenList("cuda", options);
  return gpus.ok() ? std::move(gpus) : OpenCpuInstead(options, gpus.status());
}

absl::StatusOr<OpenDevices> OpenCpuInstead(const ExecutorOptions& options,
                                           const absl::Status& no_gpu) {
  absl::StatusOr<OpenDevices> cpu = OpenList("cpu", options);
  if (!cpu.ok()) {
    return absl::Status(
        cpu.status().code(),
        absl::StrCat(cpu.status().message(), ", and no GPU is usable, since ", no_gpu.message()));
  }
  const size_t threads = cpu->entries.size();
  cpu->notes.push_back(absl::StrCat("using the CPU with ", threads, " thread",
                                    threads == 1 ? "" : "s", ", since ", no_gpu.message()));
  return cpu;
}

}  // namespace layertap
