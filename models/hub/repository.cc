#include "layertap/models/hub/repository.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/text.h"
#include "layertap/models/hub/blobs.h"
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
absl::Status WriteSmallFile(const std::string& path, std::string_view content) {
  LAYERTAP_RETURN_IF_ERROR(MakeCacheFolders(path));
  return WriteFileAtomically(path, content);
}

absl::Status LinkToBlob(const std::string& link_path, std::string_view name,
                        const std::string& blob, std::string_view etag) {
  LAYERTAP_RETURN_IF_ERROR(MakeCacheFolders(link_path));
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
  const auto slashes = std::ranges::count(id, '/');
  const size_t dot = id.rfind('.');
  const bool has_ending = dot < id.size() - 1 && absl::ascii_isalpha(id[dot + 1]);
  return IsPlainPath(id) && (slashes == 1 || (slashes == 0 && !has_ending)) &&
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

  repository.commit_ =
      IsCommit(repository.revision_) ? repository.revision_ : repository.PinnedCommit();
  return repository;
}

absl::StatusOr<std::string> HubRepository::Fetch(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (!IsPlainPath(name)) return InvalidArgument(Quote(name), " is not a plain file name");
    if (!commit_.empty() && Exists(PathIn("snapshots", name))) return PathIn("snapshots", name);
  }
  std::string list;
  std::string answer;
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
    answer = path.status().message();
  }
  if (commit_.empty()) {
    return NotFound("found no model ", Quote(id_), " with a ", list, answer.empty() ? "" : ": ",
                    answer);
  }
  if (commit_ != PinnedCommit()) return NotFound("the model ", Quote(id_), " has no ", list);
  return NotFound("the model ", Quote(id_), " has no ", list, " in its cached commit ",
                  commit_.substr(0, 7), " (`hf download ", id_, "` fetches the newest)");
}

void HubRepository::LookFor(const std::vector<std::string>& names) const {
  HubRepository hasty = *this;
  hasty.options_.attempts = 1;
  hasty.options_.timeout_seconds = std::min(options_.timeout_seconds, 5);
  for (const std::string& name : names) {
    const absl::Status status = hasty.Fetch({name}).status();
    if (!status.ok() && !absl::IsNotFound(status)) return;
  }
}

void HubRepository::Pin() const {
  if (commit_.empty() || IsCommit(revision_) || !PinnedCommit().empty()) return;
  const absl::Status status = WriteSmallFile(Folder() + "/refs/" + revision_, commit_);
  if (status.ok()) return;
  options_.Tell(absl::StrCat(id_, ": the next load will ask the hub again: ", status.message()));
}

std::string HubRepository::Folder() const { return options_.cache + "/" + folder_name_; }

std::string HubRepository::PinnedCommit() const {
  std::string commit = ReadFile(Folder() + "/refs/" + revision_, 1024).value_or("");
  absl::StripAsciiWhitespace(&commit);
  return IsCommit(commit) ? commit : "";
}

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
    if (IsCommit(file.commit)) LAYERTAP_RETURN_IF_ERROR(KeepToCommit(file.commit));
    // The mark only saves a request later, so a cache that cannot take it is no error.
    if (!commit_.empty()) WriteSmallFile(PathIn(".no_exist", name), "").IgnoreError();
    return NotFound("");
  }
  if (!IsPlainName(file.etag)) {
    return FailedPrecondition("the server's ETag ", Quote(file.etag), " is not that of a hub");
  }
  LAYERTAP_RETURN_IF_ERROR(KeepToCommit(file.commit));
  file.url = Url(name);
  const std::string blob = absl::StrCat(Folder(), "/blobs/", file.etag);
  const std::string lock =
      absl::StrCat(options_.cache, "/.locks/", folder_name_, "/", file.etag, ".lock");
  if (const absl::Status status = StoreBlob(file, blob, lock, options_); !status.ok()) {
    return absl::IsNotFound(status) ? FailedPrecondition(status.message()) : status;
  }
  LAYERTAP_RETURN_IF_ERROR(LinkToBlob(PathIn("snapshots", name), name, blob, file.etag));
  return PathIn("snapshots", name);
}

absl::Status HubRepository::KeepToCommit(const std::string& commit) {
  if (commit_.empty()) {
    if (!IsCommit(commit)) {
      return FailedPrecondition("the server's X-Repo-Commit ", Quote(commit),
                                " is not that of a hub");
    }
    commit_ = commit;
  }
  if (!IsCommit(commit) || absl::EqualsIgnoreCase(commit, commit_)) return absl::OkStatus();
  return FailedPrecondition("the server offers the commit ", commit, " in place of ", commit_);
}

}  // namespace layertap::models
