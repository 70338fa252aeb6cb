#include "layertap/data/listing.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <deque>
#include <set>
#include <span>
#include <system_error>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/text.h"
#include "layertap/data/decode.h"
#include "layertap/data/path_list.h"
#include "layertap/data/paths.h"
#include "layertap/data/tar.h"

namespace layertap {
namespace {

bool IsPathListName(std::string_view path) {
  const std::string extension = Extension(path);
  return extension == "txt" || extension == "lst";
}

// A file that cannot be opened counts as an image, so that it is reported.
bool MayBeImage(const std::string& path) {
  if (HasImageName(path)) return true;
  const absl::StatusOr<Descriptor> file = OpenRegularFile(path);
  if (!file.ok()) return true;
  std::array<char, kSignatureBytes> head{};
  const ssize_t count = read(file->get(), head.data(), head.size());
  return count < 0 || LooksLikeImage({head.data(), static_cast<size_t>(count)});
}

// The folder that holds all of `paths`, with its closing slash.
std::string_view CommonFolder(std::span<const std::string> paths) {
  std::string_view folder = FolderOf(paths.front());
  for (const std::string& path : paths) {
    while (!path.starts_with(folder)) folder = FolderOf(folder.substr(0, folder.size() - 1));
  }
  return folder;
}

class Lister {
 public:
  explicit Lister(const ListingOptions& options) : options_(options) {}

  absl::StatusOr<Listing> List(const std::vector<std::string>& inputs) && {
    std::vector<std::string> files;
    for (const std::string& input : inputs) {
      struct stat status{};
      if (stat(input.c_str(), &status) != 0) return FileError("find the input", input);
      const bool folder = S_ISDIR(status.st_mode);
      if (!folder && !IsPathListName(input)) {
        files.push_back(input);
        continue;
      }
      LAYERTAP_RETURN_IF_ERROR(AddFiles(std::exchange(files, {})));
      LAYERTAP_RETURN_IF_ERROR(folder ? AddFolder(input) : AddPathList(input));
    }
    LAYERTAP_RETURN_IF_ERROR(AddFiles(files));
    return std::move(listing_);
  }

 private:
  // One folder's walk. Keys are sorted afterwards, so the order of the visits is free.
  struct Walk {
    std::string root;
    ItemList found;
    std::set<std::pair<dev_t, ino_t>> visited;
    // Folders behind links come last, so that a file is found under its own path if it has one.
    std::deque<std::string> folders = {""};
  };

  int AddSource(Source::Kind kind, const std::string& root) {
    return listing_.items.AddSource({kind, AbsolutePath(root), root});
  }

  absl::Status AddPathList(const std::string& path) {
    LAYERTAP_ASSIGN_OR_RETURN(const std::vector<std::string> paths, ReadPathList(path));
    return AddFiles(paths);
  }

  absl::Status AddFiles(std::span<const std::string> paths) {
    while (!paths.empty()) {
      const size_t plain = std::ranges::find_if(paths, IsTarName) - paths.begin();
      LAYERTAP_RETURN_IF_ERROR(plain > 0 ? AddPlainFiles(paths.first(plain)) : AddTar(paths[0]));
      paths = paths.subspan(std::max<size_t>(plain, 1));
    }
    return absl::OkStatus();
  }

  absl::Status AddTar(const std::string& path) {
    return ListTar(AddSource(Source::Kind::kTar, path), options_, listing_);
  }

  absl::Status AddPlainFiles(std::span<const std::string> paths) {
    const std::string root(CommonFolder(paths));
    const int source = AddSource(Source::Kind::kFiles, root);
    for (const std::string& path : paths) {
      LAYERTAP_RETURN_IF_ERROR(options_.on_file(listing_.items.size()));
      struct stat status{};
      const int error = stat(path.c_str(), &status) == 0 ? 0 : errno;
      AddFile(path, {.source = source, .key = std::string_view(path).substr(root.size())}, status,
              error, listing_.items);
    }
    return absl::OkStatus();
  }

  void AddFile(const std::string& path, Item item, const struct stat& status, int error,
               ItemList& items) {
    if (error != 0) {
      const std::string problem = "cannot find the file: " + std::generic_category().message(error);
      item.problem = problem;
      items.Add(item);
    } else if (S_ISREG(status.st_mode) && MayBeImage(path)) {
      item.size = status.st_size;
      item.modified_ns = ModifiedNs(status);
      items.Add(item);
    } else {
      ++listing_.passed_over;
      if (IsTarName(path)) ++listing_.archives_passed_over;
    }
  }

  absl::Status AddFolder(const std::string& root) {
    Walk walk = {.root = root};
    while (!walk.folders.empty()) {
      const std::string folder = std::move(walk.folders.front());
      walk.folders.pop_front();
      LAYERTAP_RETURN_IF_ERROR(Visit(folder, walk));
    }
    std::vector<std::pair<std::string_view, int64_t>> order(walk.found.size());
    for (int64_t i = 0; i < walk.found.size(); ++i) order[i] = {walk.found[i].key, i};
    std::ranges::sort(order);
    const int source = AddSource(Source::Kind::kFiles, root);
    for (const auto& [key, index] : order) {
      Item item = walk.found[index];
      item.source = source;
      listing_.items.Add(item);
    }
    return absl::OkStatus();
  }

  bool IsExcluded(const struct stat& folder) const {
    struct stat excluded{};
    return stat(options_.excluded_folder.c_str(), &excluded) == 0 &&
           excluded.st_dev == folder.st_dev && excluded.st_ino == folder.st_ino;
  }

  absl::Status Visit(const std::string& folder, Walk& walk) {
    const std::string path = PathIn(walk.root, folder);
    struct stat status{};
    if (stat(path.c_str(), &status) == 0) {
      if (!folder.empty() && IsExcluded(status)) return absl::OkStatus();
      if (!walk.visited.emplace(status.st_dev, status.st_ino).second) {
        ++listing_.passed_over;
        return absl::OkStatus();
      }
    }
    const absl::StatusOr<std::vector<std::string>> names = ListFolder(path);
    if (!names.ok()) {
      if (folder.empty()) return names.status();
      walk.found.Add({.key = folder, .problem = names.status().message()});
      return absl::OkStatus();
    }
    for (const std::string& name : *names) {
      LAYERTAP_RETURN_IF_ERROR(options_.on_file(listing_.items.size() + walk.found.size()));
      VisitEntry(PathIn(folder, name), walk);
    }
    return absl::OkStatus();
  }

  void VisitEntry(const std::string& key, Walk& walk) {
    const std::string path = PathIn(walk.root, key);
    struct stat status{};
    int error = lstat(path.c_str(), &status) == 0 ? 0 : errno;
    const bool link = error == 0 && S_ISLNK(status.st_mode);
    if (link && stat(path.c_str(), &status) != 0) error = errno;
    if (error == ELOOP && !HasImageName(key)) {
      ++listing_.passed_over;
    } else if (error != 0 || !S_ISDIR(status.st_mode)) {
      AddFile(path, {.key = key}, status, error, walk.found);
    } else if (link) {
      walk.folders.push_back(key);
    } else if (BaseName(key) != ".layertap") {
      walk.folders.push_front(key);
    }
  }

  const ListingOptions& options_;
  Listing listing_;
};

}  // namespace

absl::StatusOr<Listing> ListImages(const std::vector<std::string>& inputs,
                                   const ListingOptions& options) {
  return Lister(options).List(inputs);
}

}  // namespace layertap
