#include "layertap/job/store/claim.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <optional>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "layertap/core/errors.h"
#include "layertap/core/memory.h"
#include "layertap/core/text.h"
#include "layertap/data/digest.h"
#include "layertap/data/file_io.h"
#include "layertap/data/paths.h"
#include "layertap/job/plan/plan.h"

namespace layertap {
namespace {

// Equal for processes that see each other under the same process ids.
std::string MachineName() {
  utsname system{};
  uname(&system);
  const std::string boot = ReadFile("/proc/sys/kernel/random/boot_id", 100).value_or(RandomName());
  struct stat space{};
  stat("/proc/self/ns/pid", &space);
  return DigestOf(absl::StrCat(system.nodename, boot, space.st_ino)).ToHex();
}

// By the file system's clock. Opening the file makes NFS ask its server.
std::optional<int64_t> SecondTouched(const std::string& path) {
  const absl::StatusOr<File> file = File::Open(path);
  const absl::StatusOr<struct stat> status = file.ok() ? file->Stat() : file.status();
  return status.ok() ? std::optional(status->st_mtime) : std::nullopt;
}

// `own` is the path of this process's file. Removes those that have lapsed.
absl::StatusOr<bool> HasRival(const std::string& own, const std::string& machine) {
  const std::string folder(FolderOf(own));
  const int64_t now = SecondTouched(own).value_or(0);
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(folder));
  for (const std::string& name : names) {
    const std::vector<std::string_view> fields = absl::StrSplit(name, '-');
    const std::string path = folder + name;
    pid_t pid = 0;
    if (fields.size() != 4 || fields[0] != "claim" || !absl::SimpleAtoi(fields[2], &pid) ||
        path == own)
      continue;
    const bool dead = fields[1] == machine && kill(pid, 0) != 0 && errno == ESRCH;
    if (!dead && now - SecondTouched(path).value_or(now) < Claim::kSecondsToLapse) return true;
    if (std::remove(path.c_str()) != 0 && errno != ENOENT) return FileError("remove", path);
  }
  return false;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Claim>> Claim::Try(const std::string& folder) {
  const std::string machine = MachineName();
  const std::string path =
      PathIn(folder, absl::StrCat("claim-", machine, "-", getpid(), "-", RandomName()));
  auto claim = std::make_unique<Claim>(path);
  LAYERTAP_RETURN_IF_ERROR(File::Create(path).status());
  LAYERTAP_ASSIGN_OR_RETURN(const bool has_rival, HasRival(path, machine));
  if (has_rival) return nullptr;
  LAYERTAP_ASSIGN_OR_RETURN(
      claim->toucher_, StartThread([path, released = claim->released_.get_future().share()] {
        while (released.wait_for(std::chrono::seconds(1)) == std::future_status::timeout) {
          utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
        }
      }));
  return claim;
}

Claim::~Claim() {
  released_.set_value();
  if (toucher_.joinable()) toucher_.join();
  std::remove(path_.c_str());
}

absl::Status Claim::Check() const {
  if (Exists(path_)) return absl::OkStatus();
  return FailedPrecondition("another process has taken over ", Quote(FolderOf(path_)),
                            " while this one stood still: run the same command again");
}

}  // namespace layertap
