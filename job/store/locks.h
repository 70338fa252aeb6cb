// How the processes that share a result folder stay out of each other's way.
#ifndef LAYERTAP_JOB_STORE_LOCKS_H_
#define LAYERTAP_JOB_STORE_LOCKS_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "layertap/core/file.h"
#include "layertap/job/shard.h"
#include "layertap/job/store/claim.h"

namespace layertap {

// Locks on ranges of one file, which NFS honours too. They end with this object or its process,
// so a killed job leaves none behind. Nothing here waits.
class FolderLocks {
 public:
  static absl::StatusOr<FolderLocks> Open(const std::string& path);

  // False if another process holds a shard that overlaps this one, whatever its count of shards.
  absl::StatusOr<bool> TryLockShard(const Shard& shard) const;

  // Whoever reads or changes the plan or the finished files holds this. No result depends on the
  // other locks, so only this one takes a Claim too, in case other machines do not see the lock.
  absl::StatusOr<bool> TryLockFolder();
  absl::Status UnlockFolder();
  // Fails if the folder was locked, and another process has taken over.
  absl::Status CheckClaim() const { return claim_ == nullptr ? absl::OkStatus() : claim_->Check(); }

  // Tells others that this process follows the stored plan. Call these with the folder locked.
  absl::Status Join() const;
  absl::StatusOr<bool> OthersHaveJoined() const;

 private:
  FolderLocks(std::string path, Descriptor file) : path_(std::move(path)), file_(std::move(file)) {}

  absl::StatusOr<bool> Try(int type, int64_t start, int64_t length) const;

  std::string path_;
  Descriptor file_;
  std::unique_ptr<Claim> claim_;
};

}  // namespace layertap

#endif  // LAYERTAP_JOB_STORE_LOCKS_H_
