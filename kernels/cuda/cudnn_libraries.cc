#include "layertap/kernels/cuda/cudnn_libraries.h"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>
#include <mutex>
#include <string>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap::cuda {
namespace {

// Opens `name` from the folder of the open library `neighbour`, if it is there, or else from where
// the backend's own libraries are looked for.
void* OpenBeside(void* neighbour, const std::string& name) {
  constexpr int kFlags = RTLD_LAZY | RTLD_LOCAL;
  const link_map* map = nullptr;
  if (neighbour != nullptr && dlinfo(neighbour, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0) {
    const auto path = std::filesystem::path(map->l_name).replace_filename(name);
    if (std::error_code error; std::filesystem::exists(path, error)) {
      return dlopen(path.c_str(), kFlags);
    }
  }
  return dlopen(name.c_str(), kFlags);
}

void* Cudnn() { return dlopen("libcudnn.so.9", RTLD_LAZY | RTLD_NOLOAD); }

}  // namespace

absl::Status LoadCudnnParts() {
  for (const char* part :
       {"graph", "engines_precompiled", "engines_runtime_compiled", "heuristic"}) {
    if (OpenBeside(Cudnn(), absl::StrCat("libcudnn_", part, ".so.9")) == nullptr) {
      return FailedPrecondition("cuDNN is incomplete (", Printable(dlerror()),
                                "): install it again");
    }
  }
  return absl::OkStatus();
}

void LoadCompiler() {
  static std::once_flag once;
  std::call_once(once, [] {
    // By its bare name, so that this is the copy that PyTorch has loaded, if it has.
    void* nvrtc = dlopen("libnvrtc.so.13", RTLD_LAZY | RTLD_LOCAL);
    using Version = int (*)(int*, int*);
    const auto version =
        nvrtc != nullptr ? reinterpret_cast<Version>(dlsym(nvrtc, "nvrtcVersion")) : nullptr;
    if (int major = 0, minor = 0; version != nullptr && version(&major, &minor) == 0) {
      OpenBeside(nvrtc, absl::StrCat("libnvrtc-builtins.so.", major, ".", minor));
    }
  });
}

}  // namespace layertap::cuda
