#include "layertap/data/parquet_library.h"

#include <dlfcn.h>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/data/paths.h"

namespace layertap {

absl::StatusOr<const ParquetLibrary*> LoadParquetLibrary() {
  constexpr std::string_view kName = "liblayertap_parquet.so";
  const std::string folder(FolderOf(AbsolutePath("/proc/self/exe")));
  for (const char* place : {"", "../lib/", "../data/"}) {
    const std::string path = absl::StrCat(folder, place, kName);
    if (!Exists(path)) continue;
    void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
    void* entry = library != nullptr ? dlsym(library, "LayertapParquetV1") : nullptr;
    if (entry == nullptr) return FailedPrecondition("cannot load Parquet support: ", dlerror());
    return reinterpret_cast<const ParquetLibrary* (*)()>(entry)();
  }
  return NotFound("Parquet needs ", kName, " in ", Quote(folder),
                  " or in ../lib: copy it there, or choose --format npy");
}

}  // namespace layertap
