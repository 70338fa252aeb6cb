// Paths as bytes. The functions from AbsolutePath on touch the disk.
#ifndef LAYERTAP_DATA_PATHS_H_
#define LAYERTAP_DATA_PATHS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace layertap {

// What follows the last slash.
std::string_view BaseName(std::string_view path);
// What comes before BaseName, with its closing slash. Empty if there is no slash.
std::string_view FolderOf(std::string_view path);
// What follows the base name's last dot, in lower case.
std::string Extension(std::string_view path);
// `name` alone if it is absolute or `folder` is empty.
std::string PathIn(std::string_view folder, std::string_view name);

// Without links, "." or "..", as far as the path exists.
std::string AbsolutePath(const std::string& path);
// True for a dangling link too.
bool Exists(const std::string& path);
// Whether both exist and lead to one file, by links or otherwise.
bool IsSameFile(const std::string& a, const std::string& b);
// The names in a folder, sorted by their bytes.
absl::StatusOr<std::vector<std::string>> ListFolder(const std::string& path);
// Creates the folder and those above it.
absl::Status MakeFolders(const std::string& path);

}  // namespace layertap

#endif  // LAYERTAP_DATA_PATHS_H_
