#include "layertap/kernels/cuda/library.h"

#include <dlfcn.h>

#include <cstdlib>

#include "layertap/core/errors.h"
#include "layertap/core/installed_file.h"
#include "layertap/core/text.h"

#ifndef LAYERTAP_CUDA_MISSING
#define LAYERTAP_CUDA_MISSING ""
#endif

namespace layertap {
namespace {

absl::StatusOr<std::shared_ptr<Backend>> FindAndLoad() {
  const char* chosen = std::getenv("LAYERTAP_CUDA_LIBRARY");
  if (chosen != nullptr && *chosen != '\0') return LoadCudaBackendFrom(chosen);
  // Asked first, so that a machine without a GPU never loads NVIDIA's large libraries.
  if (dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) == nullptr) {
    return FailedPrecondition("no NVIDIA driver is installed (libcuda.so.1 cannot be loaded)");
  }
  const absl::StatusOr<std::string> path = FindInstalledFile("liblayertap_cuda.so", "kernels/cuda");
  if (path.ok()) return LoadCudaBackendFrom(*path);
  if (const std::string_view missing = LAYERTAP_CUDA_MISSING; !missing.empty()) {
    return FailedPrecondition("Layertap was built without its CUDA backend (", missing, ")");
  }
  return NotFound(path.status().message(), " (copy it there, or set LAYERTAP_CUDA_LIBRARY)");
}

}  // namespace

absl::StatusOr<std::shared_ptr<Backend>> LoadCudaBackend() {
  // Never destroyed: NVIDIA's libraries may have shut down by the time the process exits.
  static const auto* const backend = new absl::StatusOr<std::shared_ptr<Backend>>(FindAndLoad());
  return *backend;
}

absl::StatusOr<std::shared_ptr<Backend>> LoadCudaBackendFrom(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "LayertapCudaV1") : nullptr;
  if (entry == nullptr) {
    return FailedPrecondition("the CUDA backend cannot be loaded (", Printable(dlerror()), ")");
  }
  Backend* backend = reinterpret_cast<decltype(&LayertapCudaV1)>(entry)(CudaInterfaceId().c_str());
  if (backend == nullptr) {
    return FailedPrecondition(Quote(path), " belongs to another version of Layertap");
  }
  return std::shared_ptr<Backend>(backend);
}

}  // namespace layertap
