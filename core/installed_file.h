// Finds the files that are installed along with Layertap, such as the libraries loaded on demand.
#ifndef LAYERTAP_CORE_INSTALLED_FILE_H_
#define LAYERTAP_CORE_INSTALLED_FILE_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace layertap {

// The path of the file `name`. It is looked for beside the program or shared library that holds
// this code, then in lib and ../lib from there, and last where Bazel puts the outputs of `package`.
// The NotFound error is a clause that names those folders. Any thread may call this.
absl::StatusOr<std::string> FindInstalledFile(std::string_view name, std::string_view package);

}  // namespace layertap

#endif  // LAYERTAP_CORE_INSTALLED_FILE_H_
