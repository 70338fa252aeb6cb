#include "layertap/parallel/devices.h"

#include "layertap/core/device_name.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/kernels/cpu/cpu_backend.h"
#include "layertap/kernels/reference/reference_backend.h"

namespace layertap {
namespace {

absl::StatusOr<std::shared_ptr<Backend>> FindBackend(const std::string& kind,
                                                     const ExecutorOptions& options) {
  // One of each for the process, so that "reference:0" is the same memory in every executor.
  static const auto* const built_in = new std::vector{NewCpuBackend(), NewReferenceBackend()};
  for (const auto* backends : {&options.backends, built_in}) {
    for (const std::shared_ptr<Backend>& backend : *backends) {
      if (backend != nullptr && backend->name() == kind) return backend;
    }
  }
  if (kind == "cuda") return Unimplemented("this build of Layertap has no CUDA backend");
  return InvalidArgument("there is no kind of device ", Quote(kind), ": use auto or cpu");
}

}  // namespace

int CountGpus() {
  const auto backend = FindBackend("cuda", {});
  if (!backend.ok()) return 0;
  const auto devices = (*backend)->Open({});
  return devices.ok() ? static_cast<int>(devices->size()) : 0;
}

absl::StatusOr<OpenDevices> Open(const ExecutorOptions& options) {
  const bool automatic = options.devices == "auto";
  LAYERTAP_ASSIGN_OR_RETURN(const auto groups, ParseDevices(automatic ? "cpu" : options.devices));
  OpenDevices open;
  for (const auto& [kind, ordinals] : groups) {
    LAYERTAP_ASSIGN_OR_RETURN(const std::shared_ptr<Backend> backend, FindBackend(kind, options));
    LAYERTAP_ASSIGN_OR_RETURN(auto devices,
                              backend->Open({ordinals, options.threads, options.precision}));
    for (auto& device : devices) open.entries.push_back({backend, std::move(device)});
    absl::StrAppend(&open.kinds, open.kinds.empty() ? "" : "+", kind);
  }
  if (automatic) {
    const size_t threads = open.entries.size();
    open.notes.push_back(absl::StrCat("using the CPU with ", threads, " thread",
                                      threads == 1 ? "" : "s",
                                      ", since this build has no GPU backend"));
  }
  return open;
}

}  // namespace layertap
