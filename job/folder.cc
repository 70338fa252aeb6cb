#include "layertap/job/folder.h"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/data/paths.h"
#include "layertap/job/manifest.h"
#include "layertap/job/records.h"

namespace layertap {
namespace {

constexpr int64_t kMaxManifestBytes = 16 << 20;

absl::Status Remove(const std::string& path) {
  return unlink(path.c_str()) == 0 || errno == ENOENT ? absl::OkStatus()
                                                      : FileError("remove", path);
}

absl::Status Move(const std::string& from, const std::string& to) {
  return std::rename(from.c_str(), to.c_str()) == 0 ? absl::OkStatus() : FileError("replace", to);
}

// None if the folder is not there.
absl::StatusOr<std::vector<std::string>> NamesIn(const std::string& folder) {
  return Exists(folder) ? ListFolder(folder) : std::vector<std::string>();
}

absl::Status RemoveEndingWith(const std::string& folder, std::string_view ending) {
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<std::string> names, NamesIn(folder));
  for (const std::string& name : names) {
    // NFS keeps an open file that was removed under such a name, and refuses to remove that.
    if (!name.ends_with(ending) || name.starts_with(".nfs")) continue;
    LAYERTAP_RETURN_IF_ERROR(Remove(PathIn(folder, name)));
  }
  return absl::OkStatus();
}

}  // namespace

ResultFolder::ResultFolder(std::string path)
    : path_(std::move(path)), hidden_(PathIn(path_, ".layertap")) {}

absl::Status ResultFolder::Create() const { return MakeFolders(parts_path()); }

absl::StatusOr<int64_t> ResultFolder::FreeBytes() const {
  std::string path = AbsolutePath(path_);
  while (!path.empty() && !Exists(path)) path = FolderOf(path.substr(0, path.size() - 1));
  struct statvfs disk{};
  if (statvfs(path.c_str(), &disk) != 0) return FileError("measure the free space of", path_);
  // Some network file systems report no size at all, and others an absurd one.
  constexpr double kPlenty = 4e18;
  const double bytes = static_cast<double>(disk.f_bavail) * static_cast<double>(disk.f_frsize);
  return static_cast<int64_t>(disk.f_blocks == 0 ? kPlenty : std::min(bytes, kPlenty));
}

absl::StatusOr<std::optional<Plan>> ResultFolder::ReadState() const {
  absl::StatusOr<Plan> plan = ReadPlan(state_path());
  if (absl::IsNotFound(plan.status())) return std::nullopt;
  return plan;
}

absl::Status ResultFolder::ApplyJournals(Plan& plan) const {
  constexpr std::string_view kEnding = ".journal";
  if (plan.complete) return absl::OkStatus();
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<std::string> names, NamesIn(parts_path()));
  for (const std::string& name : names) {
    if (!name.ends_with(kEnding)) continue;
    const std::string part = name.substr(0, name.size() - kEnding.size());
    LAYERTAP_RETURN_IF_ERROR(ApplyJournal(journal_path(part), part, plan));
  }
  return absl::OkStatus();
}

std::vector<std::string> ResultFolder::OwnFiles(const Plan* plan) const {
  std::optional<std::vector<std::string>> files;
  if (plan != nullptr) {
    files = plan->settings.layout.files();
  } else if (const auto text = ReadFile(PathIn(path_, kManifestFile), kMaxManifestBytes);
             text.ok()) {
    files = FeatureFilesIn(*text);
  }
  if (!files) return {};
  files->insert(files->begin(),
                {std::string(kManifestFile), std::string(kItemsFile), std::string(kSkippedFile)});
  return *files;
}

std::optional<int64_t> ResultFolder::SizeOf(const std::string& name, bool staged) const {
  struct stat status{};
  const bool found = (staged && stat(PathIn(stage_path(), name).c_str(), &status) == 0) ||
                     stat(PathIn(path_, name).c_str(), &status) == 0;
  return found ? std::optional(status.st_size) : std::nullopt;
}

bool ResultFolder::HasFinishedFeatures(const Plan& plan) const {
  return std::ranges::equal(
      plan.settings.layout.files(), plan.finished_file_bytes,
      [&](const std::string& name, int64_t bytes) { return SizeOf(name, plan.complete) == bytes; });
}

bool ResultFolder::HasItemFiles() const {
  return SizeOf(std::string(kItemsFile), true) && SizeOf(std::string(kSkippedFile), true);
}

int64_t ResultFolder::BytesIn(const std::vector<std::string>& own_files) const {
  int64_t bytes = 0;
  for (const std::string& name : own_files) bytes += SizeOf(name, false).value_or(0);
  for (const std::string& name : NamesIn(parts_path()).value_or(std::vector<std::string>())) {
    bytes += SizeOf(".layertap/parts/" + name, false).value_or(0);
  }
  return bytes;
}

absl::Status ResultFolder::Clear(const std::vector<std::string>& own_files) const {
  for (const std::string& name : own_files) LAYERTAP_RETURN_IF_ERROR(Remove(PathIn(path_, name)));
  LAYERTAP_RETURN_IF_ERROR(RemoveStage());
  LAYERTAP_RETURN_IF_ERROR(Remove(state_path()));
  return RemoveEndingWith(parts_path(), "");
}

absl::Status ResultFolder::Store(const Plan& plan) const {
  LAYERTAP_RETURN_IF_ERROR(WritePlan(plan, state_path()));
  return Settle(plan);
}

absl::Status ResultFolder::Settle(const Plan& plan) const {
  if (plan.complete) {
    LAYERTAP_RETURN_IF_ERROR(Publish());
    LAYERTAP_RETURN_IF_ERROR(RemoveEndingWith(parts_path(), ""));
  }
  LAYERTAP_RETURN_IF_ERROR(RemoveStage());
  LAYERTAP_RETURN_IF_ERROR(RemoveEndingWith(hidden_, ".tmp"));
  return plan.complete && !HasFinishedFeatures(plan) ? absl::OkStatus() : UpdateManifest(plan);
}

// The old files go before any new one comes, so that rows and items are never out of step.
absl::Status ResultFolder::Publish() const {
  LAYERTAP_ASSIGN_OR_RETURN(std::vector<std::string> names, NamesIn(stage_path()));
  std::erase_if(names, [](const std::string& name) { return name.starts_with('.'); });
  if (names.empty()) return absl::OkStatus();
  for (const std::string& name : names) LAYERTAP_RETURN_IF_ERROR(Remove(PathIn(path_, name)));
  for (const std::string& name : names) {
    LAYERTAP_RETURN_IF_ERROR(Move(PathIn(stage_path(), name), PathIn(path_, name)));
  }
  return SyncParentFolder(hidden_);
}

absl::Status ResultFolder::UpdateManifest(const Plan& plan) const {
  const std::string path = PathIn(path_, kManifestFile);
  const std::string text = ManifestText(plan);
  if (ReadFile(path, kMaxManifestBytes).value_or("") == text) return absl::OkStatus();
  // It is written out of sight, so that a kill leaves nothing among the user's files.
  const std::string temporary = hidden_ + "/manifest.tmp";
  LAYERTAP_RETURN_IF_ERROR(WriteFileAtomically(temporary, text));
  LAYERTAP_RETURN_IF_ERROR(Move(temporary, path));
  return SyncParentFolder(path);
}

absl::Status ResultFolder::ResetStage() const {
  LAYERTAP_RETURN_IF_ERROR(RemoveStage());
  return MakeFolders(stage_path());
}

absl::Status ResultFolder::RemoveStage() const {
  LAYERTAP_RETURN_IF_ERROR(RemoveEndingWith(stage_path(), ""));
  // An empty stage that stays does no harm.
  rmdir(stage_path().c_str());
  return absl::OkStatus();
}

}  // namespace layertap
