#include "layertap/data/features/parquet_library.h"

#include <dlfcn.h>

#include "layertap/core/errors.h"
#include "layertap/core/installed_file.h"
#include "layertap/core/memory.h"

namespace layertap {

absl::StatusOr<const ParquetLibrary*> LoadParquetLibrary() {
  const absl::StatusOr<std::string> path = FindInstalledFile("liblayertap_parquet.so", "data");
  if (!path.ok()) {
    return NotFound("Parquet, CSV and TSV need their library, and ", path.status().message(),
                    ": copy it there, or use options.format=npy and .jsonl tables");
  }
  // Arrow's libraries take about 60 MB, and crash later if they could only just be loaded.
  if (dlopen(path->c_str(), RTLD_LAZY | RTLD_NOLOAD) == nullptr && !HasRoomFor(96 << 20)) {
    return absl::ResourceExhaustedError("out of memory for Parquet's libraries");
  }
  void* library = dlopen(path->c_str(), RTLD_LAZY | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "LayertapParquetV4") : nullptr;
  if (entry == nullptr) return FailedPrecondition("cannot load Parquet support: ", dlerror());
  return reinterpret_cast<const ParquetLibrary* (*)()>(entry)();
}

}  // namespace layertap
