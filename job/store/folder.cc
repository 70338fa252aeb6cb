#include "layertap/job/store/folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <map>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/data/paths.h"
#include "layertap/job/store/manifest.h"
#include "layertap/job/store/records.h"

namespace layertap {
namespace {

constexpr int64_t kMaxManifestBytes = 16 << 20;

absl::Status Remove(const std::string& path) {
  return unlink(path.c_str()) == 0 || errno == ENOENT ? absl::OkStatus()
                                                      : FileError("remove", path);
}

// Fails if there is a file at `to`.
absl::Status Move(const std::string& from, const std::string& to) {
  int result = renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE);
  // Network file systems cannot make that one step.
  if (result != 0 && (errno == EINVAL || errno == ENOSYS)) {
    if (Exists(to)) return InTheWay(to);
    result = std::rename(from.c_str(), to.c_str());
  }
  return result == 0 ? absl::OkStatus() : errno == EEXIST ? InTheWay(to) : FileError("create", to);
}

std::vector<std::string> ItemFiles() {
  return {std::string(kItemsFile), std::string(kSkippedFile)};
}

// All but the manifest.
std::vector<std::string> FilesOf(const FeatureLayout& layout) {
  std::vector<std::string> names = layout.files();
  std::ranges::move(ItemFiles(), std::back_inserter(names));
  return names;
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

ResultFolder::ResultFolder(std::string path, std::function<absl::Status()> may_go_on)
    : path_(std::move(path)),
      hidden_(PathIn(path_, ".layertap")),
      may_go_on_(std::move(may_go_on)),
      written_(path_, hidden_ + "/stamps", may_go_on_) {}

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

std::optional<std::vector<WrittenFile>> ResultFolder::FilesInManifest() const {
  const std::string path = PathIn(path_, kManifestFile);
  auto files = FilesIn(ReadFile(path, kMaxManifestBytes).value_or(""));
  if (!files) return std::nullopt;
  // Where there is no hash, all that can be said is that a job writes its manifest last.
  std::erase_if(*files, [&](const WrittenFile& file) {
    return !file.content.known() &&
           StampOf(PathIn(path_, file.name)).modified_ns > StampOf(path).modified_ns;
  });
  return files;
}

bool ResultFolder::IsStaged(const Plan& plan, const std::string& name) const {
  return plan.complete && Exists(PathIn(stage_path(), name));
}

bool ResultFolder::Has(const Plan& plan, const std::vector<std::string>& names) const {
  return std::ranges::all_of(names, [&](const std::string& name) {
    const auto file = std::ranges::find(plan.finished.files, name, &WrittenFile::name);
    return file != plan.finished.files.end() && (IsStaged(plan, name) || written_.IsPresent(*file));
  });
}

bool ResultFolder::HasFinishedFeatures(const Plan& plan) const {
  return Has(plan, plan.spec.layout.files());
}

bool ResultFolder::HasItemFiles(const Plan& plan) const { return Has(plan, ItemFiles()); }

absl::Status ResultFolder::CheckManifestIsOurs() const {
  const std::string path = PathIn(path_, kManifestFile);
  return !Exists(path) || FilesInManifest() ? absl::OkStatus() : InTheWay(path);
}

absl::Status ResultFolder::CheckRoomFor(const Plan& plan) const {
  const std::vector<WrittenFile> written = WrittenBy(plan);
  for (const std::string& name : FilesOf(plan.spec.layout)) {
    LAYERTAP_RETURN_IF_ERROR(
        written_.CheckReplaceable(name, IsStaged(plan, name) ? plan.replaced : written));
  }
  const std::string items = PathIn(path_, kItemsFile);
  if (plan.format_version == 1 && !IsStaged(plan, std::string(kItemsFile)) &&
      ItemsWereEdited(plan, items))
    return Edited(items);
  return CheckManifestIsOurs();
}

absl::StatusOr<std::vector<std::string>> ResultFolder::FilesToClear(
    const std::vector<WrittenFile>& written, const FeatureLayout& layout) const {
  LAYERTAP_RETURN_IF_ERROR(CheckManifestIsOurs());
  std::vector<std::string> own = {std::string(kManifestFile)};
  for (const WrittenFile& file : written) {
    if (!written_.IsPresent(file)) continue;
    absl::Status intact = written_.CheckReplaceable(file.name, written);
    if (intact.ok()) own.push_back(file.name);
    if (!intact.ok() && !absl::IsFailedPrecondition(intact)) return intact;
  }
  for (const std::string& name : FilesOf(layout)) {
    if (std::ranges::count(own, name) == 0)
      LAYERTAP_RETURN_IF_ERROR(written_.CheckReplaceable(name, written));
  }
  return own;
}

int64_t ResultFolder::BytesIn(const std::vector<std::string>& own_files) const {
  int64_t bytes = 0;
  const auto add = [&](const std::string& folder, const std::vector<std::string>& names) {
    struct stat status{};
    for (const std::string& name : names) {
      if (lstat(PathIn(folder, name).c_str(), &status) == 0) bytes += status.st_size;
    }
  };
  add(path_, own_files);
  add(parts_path(), NamesIn(parts_path()).value_or(std::vector<std::string>()));
  return bytes;
}

absl::Status ResultFolder::Clear(const std::vector<std::string>& own_files) const {
  LAYERTAP_RETURN_IF_ERROR(may_go_on_());
  for (const std::string& name : own_files) LAYERTAP_RETURN_IF_ERROR(Remove(PathIn(path_, name)));
  LAYERTAP_RETURN_IF_ERROR(RemoveStage());
  LAYERTAP_RETURN_IF_ERROR(Remove(state_path()));
  return RemoveParts();
}

absl::Status ResultFolder::RemoveParts() const {
  LAYERTAP_RETURN_IF_ERROR(RemoveEndingWith(parts_path(), ".journal"));
  return RemoveEndingWith(parts_path(), ".rows");
}

absl::Status ResultFolder::Store(const Plan& plan) const {
  LAYERTAP_RETURN_IF_ERROR(may_go_on_());
  LAYERTAP_RETURN_IF_ERROR(WritePlan(plan, state_path()));
  return Settle(plan);
}

absl::Status ResultFolder::Settle(const Plan& plan) const {
  if (plan.complete) {
    LAYERTAP_RETURN_IF_ERROR(Publish(plan.replaced, plan.finished.files));
    LAYERTAP_RETURN_IF_ERROR(RemoveParts());
  }
  LAYERTAP_RETURN_IF_ERROR(RemoveStage());
  LAYERTAP_RETURN_IF_ERROR(RemoveEndingWith(hidden_, ".tmp"));
  if (plan.complete && !(HasFinishedFeatures(plan) && HasItemFiles(plan))) return absl::OkStatus();
  return UpdateManifest(plan);
}

// The old files go before any new one comes, so that rows and items are never out of step.
absl::Status ResultFolder::Publish(const std::vector<WrittenFile>& replaced,
                                   const std::vector<WrittenFile>& staged) const {
  LAYERTAP_ASSIGN_OR_RETURN(std::vector<std::string> names, NamesIn(stage_path()));
  std::erase_if(names, [](const std::string& name) { return name.starts_with('.'); });
  if (names.empty()) return absl::OkStatus();
  std::vector<std::string> old;
  for (const std::string& name : names) {
    if (!Exists(PathIn(path_, name))) continue;
    LAYERTAP_RETURN_IF_ERROR(written_.CheckReplaceable(name, replaced));
    old.push_back(PathIn(path_, name));
  }
  for (const std::string& path : old) LAYERTAP_RETURN_IF_ERROR(Remove(path));
  std::map<std::string, int64_t> modified_ns;
  for (const std::string& name : names) {
    modified_ns[name] = StampOf(PathIn(stage_path(), name)).modified_ns;
    LAYERTAP_RETURN_IF_ERROR(Move(PathIn(stage_path(), name), PathIn(path_, name)));
  }
  for (const WrittenFile& file : staged) {
    const Stamp stamp = StampOf(PathIn(path_, file.name));
    if (stamp.modified_ns == modified_ns[file.name]) written_.Remember(file, stamp);
  }
  return SyncParentFolder(hidden_);
}

absl::Status ResultFolder::UpdateManifest(const Plan& plan) const {
  const std::string path = PathIn(path_, kManifestFile);
  const std::string present = ReadFile(path, kMaxManifestBytes).value_or("");
  const std::string text = ManifestText(plan, present);
  if (present == text) return absl::OkStatus();
  // It is written out of sight, so that a kill leaves nothing among the user's files.
  const std::string temporary = hidden_ + "/manifest.tmp";
  LAYERTAP_RETURN_IF_ERROR(WriteFileAtomically(temporary, text));
  if (!FilesInManifest()) {
    LAYERTAP_RETURN_IF_ERROR(Move(temporary, path));
  } else if (std::rename(temporary.c_str(), path.c_str()) != 0) {
    return FileError("replace", path);
  }
  return SyncParentFolder(path);
}

absl::StatusOr<WrittenFile> ResultFolder::DescribeStaged(std::string_view name,
                                                         const Digest& content) const {
  return written_.Describe(PathIn(stage_path(), name), content);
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
