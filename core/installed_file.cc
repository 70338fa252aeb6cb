#include "layertap/core/installed_file.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap {
namespace {

// The real path of the program or shared library that holds this code, or empty if it is not known.
std::string ModulePath() {
  Dl_info info;
  void* module = nullptr;
  if (dladdr1(reinterpret_cast<void*>(&ModulePath), &info, &module, RTLD_DL_LINKMAP) == 0) {
    return "";
  }
  // The loader has no name for the program itself.
  const char* name = static_cast<const link_map*>(module)->l_name;
  std::array<char, PATH_MAX> path{};
  return realpath(*name != '\0' ? name : "/proc/self/exe", path.data()) ? path.data() : "";
}

// Found at load time, since the loader's name may be relative to a folder that the program leaves.
const std::string* const kModule = new std::string(ModulePath());

}  // namespace

absl::StatusOr<std::string> FindInstalledFile(std::string_view name, std::string_view package) {
  const std::string module = kModule != nullptr ? *kModule : ModulePath();
  if (module.empty()) return NotFound(name, " cannot be looked for without /proc");
  const std::string folder = module.substr(0, module.rfind('/') + 1);
  for (const std::string& place :
       {folder, folder + "lib/", folder + "../lib/", absl::StrCat(folder, "../", package, "/"),
        absl::StrCat(module, ".runfiles/layertap/", package, "/")}) {
    std::string path = absl::StrCat(place, name);
    if (access(path.c_str(), F_OK) == 0) return path;
  }
  return NotFound(name, " is neither in ", Quote(folder), " nor in lib or ../lib from there");
}

}  // namespace layertap
