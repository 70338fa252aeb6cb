#include "layertap/kernels/cuda/library.h"

#include <dlfcn.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"

#ifndef LAYERTAP_CUDA_MISSING
#define LAYERTAP_CUDA_MISSING ""
#endif

namespace layertap {
namespace {

// With a closing slash, or empty if it is not known.
std::string ProgramFolder() {
  std::string path(PATH_MAX, '\0');
  path.resize(std::max<ssize_t>(0, readlink("/proc/self/exe", path.data(), path.size())));
  return path.substr(0, path.rfind('/') + 1);
}

absl::StatusOr<std::shared_ptr<Backend>> FindAndLoad() {
  const char* chosen = std::getenv("LAYERTAP_CUDA_LIBRARY");
  if (chosen != nullptr && *chosen != '\0') return LoadCudaBackendFrom(chosen);
  // Asked first, so that a machine without a GPU never loads NVIDIA's large libraries.
  if (dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) == nullptr) {
    return FailedPrecondition("no NVIDIA driver is installed (libcuda.so.1 cannot be loaded)");
  }
  constexpr std::string_view kName = "liblayertap_cuda.so";
  const std::string folder = ProgramFolder();
  for (const char* place : {"", "../lib/", "../kernels/cuda/"}) {
    const std::string path = absl::StrCat(folder, place, kName);
    if (!folder.empty() && access(path.c_str(), F_OK) == 0) return LoadCudaBackendFrom(path);
  }
  if (const std::string_view missing = LAYERTAP_CUDA_MISSING; !missing.empty()) {
    return FailedPrecondition("Layertap was built without its CUDA backend (", missing, ")");
  }
  return NotFound(kName, " is neither in ", Quote(folder),
                  " nor in ../lib (copy it there, or set LAYERTAP_CUDA_LIBRARY)");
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
