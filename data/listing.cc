#include "layertap/data/listing.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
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
  // One folder's walk.
  struct Walk {
    int source;
    std::string root;
    // Absolute, with its closing slash.
    std::string real_root;
    std::set<std::pair<dev_t, ino_t>> visited;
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
              error, /*is_image=*/Extension(path).empty());
    }
    return absl::OkStatus();
  }

  // `is_image` spares the test of name and content, so that a bad file is reported.
  void AddFile(const std::string& path, Item item, const struct stat& status, int error,
               bool is_image = false) {
    if (error != 0) {
      const std::string problem = "cannot find the file: " + std::generic_category().message(error);
      item.problem = problem;
      listing_.items.Add(item);
    } else if (S_ISREG(status.st_mode) && (is_image || MayBeImage(path))) {
      item.size = status.st_size;
      item.modified_ns = ModifiedNs(status);
      listing_.items.Add(item);
    } else {
      ++listing_.passed_over;
      if (IsTarName(path)) ++listing_.archives_passed_over;
    }
  }

  absl::Status AddFolder(const std::string& root) {
    Walk walk = {AddSource(Source::Kind::kFiles, root), root, PathIn(AbsolutePath(root), "")};
    return Visit("", walk);
  }

  bool IsExcluded(const struct stat& folder) const {
    struct stat excluded{};
    return stat(options_.excluded_folder.c_str(), &excluded) == 0 &&
           excluded.st_dev == folder.st_dev && excluded.st_ino == folder.st_ino;
  }

  // A folder within the root is read under its own path, and never through a link.
  bool ShouldEnter(const std::string& folder, Walk& walk) {
    const std::string path = PathIn(walk.root, folder);
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) return true;
    if (!folder.empty() && IsExcluded(status)) return false;
    const std::string real = PathIn(AbsolutePath(path), "");
    const bool has_own_path = real.starts_with(walk.real_root) && real != walk.real_root + folder;
    if (!has_own_path && walk.visited.emplace(status.st_dev, status.st_ino).second) return true;
    ++listing_.passed_over;
    return false;
  }

  // `folder` is empty, or ends with a slash.
  absl::Status Visit(const std::string& folder, Walk& walk) {
    if (!ShouldEnter(folder, walk)) return absl::OkStatus();
    const absl::StatusOr<std::vector<std::string>> names = ListFolder(PathIn(walk.root, folder));
    if (!names.ok()) {
      if (folder.empty()) return names.status();
      listing_.items.Add(
          {.source = walk.source, .key = folder, .problem = names.status().message()});
      return absl::OkStatus();
    }
    // "a/" sorts after "a.png", so a folder waits until the names before it have passed.
    std::vector<std::string> waiting;
    for (const std::string& name : *names) {
      const std::string key = folder + name;
      for (; !waiting.empty() && waiting.back() < key; waiting.pop_back()) {
        LAYERTAP_RETURN_IF_ERROR(Visit(waiting.back(), walk));
      }
      LAYERTAP_RETURN_IF_ERROR(options_.on_file(listing_.items.size()));
      const std::string path = PathIn(walk.root, key);
      struct stat status{};
      const int error = stat(path.c_str(), &status) == 0 ? 0 : errno;
      if (error == 0 && S_ISDIR(status.st_mode)) {
        waiting.push_back(key + "/");
      } else if (error == ELOOP && !HasImageName(key)) {
        ++listing_.passed_over;
      } else {
        AddFile(path, {.source = walk.source, .key = key}, status, error);
      }
    }
    for (; !waiting.empty(); waiting.pop_back())
      LAYERTAP_RETURN_IF_ERROR(Visit(waiting.back(), walk));
    return absl::OkStatus();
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
