// Telling the files that Layertap wrote into a result folder from those of the user.
#ifndef LAYERTAP_JOB_STORE_WRITTEN_FILES_H_
#define LAYERTAP_JOB_STORE_WRITTEN_FILES_H_

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/stamp.h"
#include "layertap/job/plan/plan.h"

namespace layertap {

// A file is known by its hash. The stamp under which it was last hashed is kept in a small file, so
// that an unchanged one is not read again. Losing that file costs only time.
class WrittenFiles {
 public:
  // An error from `may_go_on` ends the reading of a file.
  WrittenFiles(std::string folder, std::string stamps_path,
               std::function<absl::Status()> may_go_on);

  // Whether the file is there, and has the size that was written, though it may have been edited.
  bool IsPresent(const WrittenFile& file) const;
  // Fails, with the remedy, unless there is no file of this name or it is as `written` describes
  // it.
  absl::Status CheckReplaceable(const std::string& name, const std::vector<WrittenFile>& written);

  // Of a file that has just been written at `path`. It reads all of it only if `content` is
  // unknown.
  absl::StatusOr<WrittenFile> Describe(const std::string& path, Digest content) const;
  // Notes that the file has this stamp while it has its content.
  void Remember(const WrittenFile& file, const Stamp& stamp);
  // Stores the stamps that are known for these files, if it can.
  void SaveStamps(const std::vector<WrittenFile>& files) const;

 private:
  std::string ReadStamps() const;

  std::string folder_;
  std::string stamps_path_;
  std::function<absl::Status()> may_go_on_;
  // Each stands for a content together with a stamp.
  std::set<std::string> proofs_;
};

// The errors for a file of the user's that has the name of one of the result's.
absl::Status InTheWay(const std::string& path);
absl::Status Edited(const std::string& path);

}  // namespace layertap

#endif  // LAYERTAP_JOB_STORE_WRITTEN_FILES_H_
