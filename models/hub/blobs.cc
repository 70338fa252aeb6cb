#include "layertap/models/hub/blobs.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <memory>
#include <random>
#include <vector>

#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/models/hub/checksum.h"

namespace layertap::models {
namespace {

// Longer than any pause of a download that is still running.
constexpr std::time_t kAbandonedSeconds = 15 * 60;
// A partial file is named ETAG.layertap-RANDOM.incomplete. `hf cache prune` knows the ending.
constexpr std::string_view kOwnMark = ".layertap-";
constexpr std::string_view kPartialEnding = ".incomplete";

// Holds an exclusive lock until the descriptor closes. It is -1 if there is no lock to be had: the
// file system has none, or the lock's file is another user's.
Descriptor Lock(const std::string& path, const RemoteFile& file, const HubOptions& options) {
  MakeCacheFolders(path).IgnoreError();
  while (true) {
    Descriptor lock(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    if (lock.get() < 0) return Descriptor();
    if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK) return Descriptor();
      options.Tell(file.name + ": waiting for another process to download it");
      while (flock(lock.get(), LOCK_EX) != 0) {
        if (errno != EINTR) return Descriptor();
      }
    }
    // Python's filelock may remove the file as it lets go, and a lock on that guards nothing.
    struct stat status{};
    if (fstat(lock.get(), &status) != 0 || status.st_nlink > 0) return lock;
  }
}

// What another download of a blob has written so far. It may still be running.
struct Partial {
  std::string path;
  int64_t size;
  bool from_layertap;
  bool abandoned;
};

std::vector<Partial> PartialsOf(const std::string& blob) {
  const std::string folder = blob.substr(0, blob.rfind('/') + 1);
  const auto close = [](DIR* listing) { closedir(listing); };
  const std::unique_ptr<DIR, decltype(close)> listing(opendir(folder.c_str()));
  std::vector<Partial> partials;
  while (const dirent* entry = listing != nullptr ? readdir(listing.get()) : nullptr) {
    const std::string path = folder + entry->d_name;
    struct stat status{};
    if (!path.starts_with(blob + ".") || !path.ends_with(kPartialEnding) ||
        lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) {
      continue;
    }
    partials.push_back({.path = path,
                        .size = status.st_size,
                        .from_layertap = path.starts_with(absl::StrCat(blob, kOwnMark)),
                        .abandoned = std::time(nullptr) - status.st_mtime > kAbandonedSeconds});
  }
  return partials;
}

// Starts `own` as a copy of the longest partial file. Taking that file over would be cheaper, but
// nothing tells whether its writer has ended. Only the checksum shows that its bytes are right.
void Resume(const RemoteFile& file, const std::string& blob, const std::string& own) {
  std::vector<Partial> partials = PartialsOf(blob);
  std::ranges::sort(partials, std::greater(), &Partial::size);
  bool wanted = !ChecksumKind(file.etag).empty();
  for (const Partial& partial : partials) {
    if (wanted && partial.size <= file.size) {
      std::error_code error;
      wanted = !std::filesystem::copy_file(partial.path, own, error);
      if (wanted) unlink(own.c_str());
    }
    if (partial.abandoned) unlink(partial.path.c_str());
  }
}

// A blob that is already there stays, since on NFS replacing it would pull it from under the
// machines that have it mapped. That is why the file is linked, wherever links exist.
absl::Status Publish(const std::string& own, const std::string& blob) {
  if (link(own.c_str(), blob.c_str()) != 0 && !Exists(blob) &&
      std::rename(own.c_str(), blob.c_str()) != 0) {
    return FileError("create", blob);
  }
  return SyncParentFolder(blob);
}

}  // namespace

absl::Status MakeCacheFolders(const std::string& path) {
  for (size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
    const std::string folder = path.substr(0, end);
    if (!Exists(folder) && mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) {
      return FailedPrecondition(FileError("create", folder).message(),
                                " (HF_HOME or HF_HUB_CACHE moves the cache)");
    }
  }
  return absl::OkStatus();
}

absl::Status StoreBlob(const RemoteFile& file, const std::string& blob,
                       const std::string& lock_path, const HubOptions& options) {
  if (Exists(blob)) return absl::OkStatus();
  LAYERTAP_RETURN_IF_ERROR(MakeCacheFolders(blob));
  const Descriptor lock = Lock(lock_path, file, options);
  if (Exists(blob)) return absl::OkStatus();

  std::random_device random;
  const std::string own =
      absl::StrCat(blob, kOwnMark, absl::Hex(random()), absl::Hex(random()), kPartialEnding);
  Resume(file, blob, own);
  absl::Status status = Download(file, own, options);
  if (status.ok()) status = Publish(own, blob);
  if (!Exists(blob)) {
    struct stat left{};
    if (stat(own.c_str(), &left) == 0 && left.st_size == 0) unlink(own.c_str());
    return status;
  }
  // A Layertap that loses its partial file here fails to verify it, and then finds the blob above.
  // huggingface_hub would not look, so its files stay while it may be running.
  for (const Partial& partial : PartialsOf(blob)) {
    if (partial.from_layertap || partial.abandoned) unlink(partial.path.c_str());
  }
  return absl::OkStatus();
}

}  // namespace layertap::models
