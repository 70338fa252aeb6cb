// Loads the CUDA backend, a shared library of its own, so that one program runs with or without it.
#ifndef LAYERTAP_KERNELS_CUDA_LIBRARY_H_
#define LAYERTAP_KERNELS_CUDA_LIBRARY_H_

#include <memory>
#include <string>
#include <variant>

#include "absl/strings/str_cat.h"
#include "layertap/core/version.h"
#include "layertap/kernels/backend.h"

namespace layertap {

// The process's one CUDA backend, or the reason why there is none, as a clause that can follow
// "since". The library is never unloaded. docs/gpu.md says where it is looked for.
absl::StatusOr<std::shared_ptr<Backend>> LoadCudaBackend();

// A new backend from the library at `path`.
absl::StatusOr<std::shared_ptr<Backend>> LoadCudaBackendFrom(const std::string& path);

// The types of kernels/backend.h cross into the library, so both sides must agree on this.
inline std::string CudaInterfaceId() {
  return absl::StrCat(kVersion, "/", std::variant_size_v<Op>, "/", sizeof(KernelSpec), "/",
                      sizeof(KernelArgs), "/", sizeof(DeviceInfo));
}

}  // namespace layertap

// The library's one export. The caller owns the result, which is null if the ids differ.
extern "C" layertap::Backend* LayertapCudaV1(const char* interface_id);

#endif  // LAYERTAP_KERNELS_CUDA_LIBRARY_H_
