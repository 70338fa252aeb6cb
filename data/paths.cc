#include "layertap/data/paths.h"

#include <dirent.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <memory>

#include "absl/strings/ascii.h"
#include "layertap/core/errors.h"
#include "layertap/core/file.h"

namespace layertap {

std::string_view BaseName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string_view FolderOf(std::string_view path) { return path.substr(0, path.rfind('/') + 1); }

std::string Extension(std::string_view path) {
  const std::string_view name = BaseName(path);
  const size_t dot = name.rfind('.');
  return dot == std::string_view::npos ? "" : absl::AsciiStrToLower(name.substr(dot + 1));
}

std::string PathIn(std::string_view folder, std::string_view name) {
  if (folder.empty() || name.starts_with('/')) return std::string(name);
  return absl::StrCat(folder, folder.ends_with('/') ? "" : "/", name);
}

std::string AbsolutePath(const std::string& path) {
  for (size_t end = path.size();;) {
    const std::string head = end == 0 ? (path.starts_with('/') ? "/" : ".") : path.substr(0, end);
    const std::unique_ptr<char, void (*)(void*)> real(realpath(head.c_str(), nullptr), std::free);
    if (real != nullptr) {
      const size_t tail = path.find_first_not_of('/', end);
      if (tail == std::string::npos) return real.get();
      return PathIn(real.get(), path.substr(tail, path.find_last_not_of('/') + 1 - tail));
    }
    if (end == 0) return path;
    const size_t slash = path.rfind('/', end - 1);
    end = slash == std::string::npos ? 0 : slash;
  }
}

bool Exists(const std::string& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0;
}

bool IsSameFile(const std::string& a, const std::string& b) {
  std::error_code missing;
  return std::filesystem::equivalent(a, b, missing);
}

absl::StatusOr<std::vector<std::string>> ListFolder(const std::string& path) {
  const auto close = [](DIR* open) { closedir(open); };
  const std::unique_ptr<DIR, decltype(close)> folder(opendir(path.c_str()), close);
  if (folder == nullptr) return FileError("list", path);
  std::vector<std::string> names;
  while (true) {
    errno = 0;
    const dirent* entry = readdir(folder.get());
    if (entry == nullptr) break;
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  if (errno != 0) return FileError("list", path);
  std::ranges::sort(names);
  return names;
}

absl::Status MakeFolders(const std::string& path) {
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    const std::string folder = path.substr(0, end);
    if (!Exists(folder) && mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) {
      return FileError("create the folder", folder);
    }
  }
  return absl::OkStatus();
}

}  // namespace layertap
