#include "layertap/models/hub/repository.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <random>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/text.h"
#include "layertap/models/hub/download.h"
#include "layertap/models/hub/http.h"

namespace layertap::models {
namespace {

// Ids, revisions and whatever the server says become paths, so each part must be a plain name.
bool IsPlainName(std::string_view name) {
  return !name.empty() && name.size() <= 200 && name[0] != '.' &&
         std::ranges::all_of(name, [](char c) {
           return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
         });
}

bool IsPlainPath(std::string_view path) {
  const std::vector<std::string_view> parts = absl::StrSplit(path, '/');
  return std::ranges::all_of(parts, IsPlainName);
}

bool IsCommit(std::string_view text) {
  return text.size() == 40 && std::ranges::all_of(text, absl::ascii_isxdigit);
}

// Follows links, so a link to a deleted blob does not count.
bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

absl::Status MakeParents(const std::string& path) {
  for (size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
    const std::string folder = path.substr(0, end);
    if (!Exists(folder) && mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) {
      return FailedPrecondition(FileError("create", folder).message(),
                                " (HF_HOME or HF_HUB_CACHE moves the cache)");
    }
  }
  return absl::OkStatus();
}

absl::Status WriteSmallFile(const std::string& path, std::string_view content) {
  LAYERTAP_RETURN_IF_ERROR(MakeParents(path));
  return WriteFileAtomically(path, content);
}

// Holds an exclusive lock until the descriptor closes. It is -1 if the file system has no locks.
absl::StatusOr<Descriptor> Lock(const std::string& path, const std::function<void()>& on_wait) {
  LAYERTAP_RETURN_IF_ERROR(MakeParents(path));
  while (true) {
    Descriptor lock(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    if (lock.get() < 0) return FileError("create", path);
    if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK) return Descriptor();
      on_wait();
      while (flock(lock.get(), LOCK_EX) != 0) {
        if (errno != EINTR) return FileError("lock", path);
      }
    }
    // Python's filelock may remove the file as it lets go, and a lock on that guards nothing.
    struct stat status{};
    if (fstat(lock.get(), &status) != 0 || status.st_nlink > 0) return lock;
  }
}

absl::Status LinkToBlob(const std::string& link_path, std::string_view name,
                        const std::string& blob, std::string_view etag) {
  LAYERTAP_RETURN_IF_ERROR(MakeParents(link_path));
  std::string target = absl::StrCat("../../blobs/", etag);
  for (auto depth = std::ranges::count(name, '/'); depth > 0; --depth) target.insert(0, "../");
  if (Exists(link_path) || symlink(target.c_str(), link_path.c_str()) == 0) return absl::OkStatus();
  if (errno == EEXIST && Exists(link_path)) return absl::OkStatus();
  // Either a dead link is in the way, or the file system has no links.
  if (std::rename(blob.c_str(), link_path.c_str()) == 0 || Exists(link_path)) {
    return absl::OkStatus();
  }
  return FileError("create", link_path);
}

}  // namespace

bool IsHubId(std::string_view text) {
  const size_t at = text.find('@');
  const std::string_view id = text.substr(0, at);
  return std::ranges::count(id, '/') == 1 && IsPlainPath(id) &&
         id.find("--") == std::string_view::npos &&
         (at == std::string_view::npos || IsPlainPath(text.substr(at + 1)));
}

absl::StatusOr<HubRepository> HubRepository::Open(std::string_view id, HubOptions options) {
  if (!IsHubId(id)) return InvalidArgument(Quote(id), " is not a hub id of the form OWNER/NAME");
  HubRepository repository;
  repository.options_ = std::move(options);
  const size_t at = id.find('@');
  repository.id_ = id.substr(0, at);
  repository.revision_ = at == std::string_view::npos ? "main" : id.substr(at + 1);
  repository.folder_name_ = "models--" + absl::StrReplaceAll(repository.id_, {{"/", "--"}});

  std::string commit = repository.revision_;
  if (!IsCommit(commit)) {
    commit = ReadFile(repository.Folder() + "/refs/" + repository.revision_, 1024).value_or("");
    absl::StripAsciiWhitespace(&commit);
  }
  if (IsCommit(commit)) repository.commit_ = commit;
  return repository;
}

absl::StatusOr<std::string> HubRepository::Fetch(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (!IsPlainPath(name)) return InvalidArgument(Quote(name), " is not a plain file name");
    if (!commit_.empty() && Exists(PathIn("snapshots", name))) return PathIn("snapshots", name);
  }
  std::string list;
  for (const std::string& name : names) {
    absl::StrAppend(&list, list.empty() ? "" : " or ", name);
    if (!commit_.empty() && Exists(PathIn(".no_exist", name))) continue;
    if (options_.offline) {
      return FailedPrecondition(id_, "/", name, " is not in the cache ", Quote(options_.cache),
                                ", and HF_HUB_OFFLINE forbids downloads");
    }
    absl::StatusOr<std::string> path = FetchFromHub(name);
    if (path.ok()) return path;
    if (!absl::IsNotFound(path.status())) {
      return WithContext(path.status(), "cannot download ", id_, "/", name, " from ",
                         Printable(Origin(options_.endpoint)));
    }
  }
  if (commit_.empty()) return NotFound("the hub has no model ", Quote(id_), " with a ", list);
  return NotFound("the model ", Quote(id_), " has no ", list);
}

std::string HubRepository::Folder() const { return options_.cache + "/" + folder_name_; }

std::string HubRepository::PathIn(std::string_view area, std::string_view name) const {
  return absl::StrCat(Folder(), "/", area, "/", commit_, "/", name);
}

std::string HubRepository::Url(std::string_view name) const {
  const std::string revision =
      commit_.empty() ? absl::StrReplaceAll(revision_, {{"/", "%2F"}}) : commit_;
  return absl::StrCat(options_.endpoint, "/", id_, "/resolve/", revision, "/", name);
}

absl::StatusOr<std::string> HubRepository::FetchFromHub(const std::string& name) {
  LAYERTAP_ASSIGN_OR_RETURN(RemoteFile file,
                            Describe(absl::StrCat(id_, "/", name), Url(name), options_));
  if (!file.exists) {
    // The mark only saves a request later, so a cache that cannot take it is no error.
    if (Pin(file.commit).ok()) WriteSmallFile(PathIn(".no_exist", name), "").IgnoreError();
    return NotFound(name);
  }
  if (!IsPlainName(file.etag)) {
    return FailedPrecondition("the server's ETag ", Quote(file.etag), " is not that of a hub");
  }
  LAYERTAP_RETURN_IF_ERROR(Pin(file.commit));
  file.url = Url(name);
  const std::string blob = absl::StrCat(Folder(), "/blobs/", file.etag);
  if (const absl::Status status = StoreBlob(file, blob); !status.ok()) {
    return absl::IsNotFound(status) ? FailedPrecondition(status.message()) : status;
  }
  LAYERTAP_RETURN_IF_ERROR(LinkToBlob(PathIn("snapshots", name), name, blob, file.etag));
  return PathIn("snapshots", name);
}

absl::Status HubRepository::Pin(const std::string& commit) {
  if (!commit_.empty()) return absl::OkStatus();
  if (!IsCommit(commit)) {
    return FailedPrecondition("the server's X-Repo-Commit ", Quote(commit),
                              " is not that of a hub");
  }
  commit_ = commit;
  return WriteSmallFile(Folder() + "/refs/" + revision_, commit);
}

absl::Status HubRepository::StoreBlob(const RemoteFile& file, const std::string& blob) const {
  if (Exists(blob)) return absl::OkStatus();
  const auto on_wait = [&] {
    if (!options_.callbacks.on_message) return;
    options_.callbacks.on_message(file.name + ": waiting for another process to download it");
  };
  LAYERTAP_ASSIGN_OR_RETURN(
      const Descriptor lock,
      Lock(absl::StrCat(options_.cache, "/.locks/", folder_name_, "/", file.etag, ".lock"),
           on_wait));
  if (Exists(blob)) return absl::OkStatus();

  // Without a lock, each process writes a file of its own, which nobody can resume.
  const bool locked = lock.get() >= 0;
  const std::string partial =
      absl::StrCat(blob, locked ? "" : absl::StrCat(".", std::random_device()()), ".incomplete");
  LAYERTAP_RETURN_IF_ERROR(MakeParents(partial));
  if (const absl::Status status = Download(file, partial, options_); !status.ok()) {
    if (!locked) unlink(partial.c_str());
    return status;
  }
  if (std::rename(partial.c_str(), blob.c_str()) != 0) return FileError("create", blob);
  return SyncParentFolder(blob);
}

}  // namespace layertap::models
