// The files of a result folder, and the order in which they may change.
//
// `.layertap/state` is the one truth: replacing it starts a job and commits one. Everything else
// is either ignored until it refers to it, or is brought in line with it by Settle.
#ifndef LAYERTAP_JOB_FOLDER_H_
#define LAYERTAP_JOB_FOLDER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/job/plan.h"

namespace layertap {

// A method that writes needs the folder's lock.
class ResultFolder {
 public:
  explicit ResultFolder(std::string path);

  const std::string& path() const { return path_; }
  std::string lock_path() const { return hidden_ + "/lock"; }
  std::string state_path() const { return hidden_ + "/state"; }
  std::string parts_path() const { return hidden_ + "/parts"; }
  std::string rows_path(const std::string& part) const {
    return parts_path() + "/" + part + ".rows";
  }
  std::string journal_path(const std::string& part) const {
    return parts_path() + "/" + part + ".journal";
  }
  // Where the finished files are built.
  std::string stage_path() const { return hidden_ + "/stage"; }

  absl::Status Create() const;
  absl::StatusOr<int64_t> FreeBytes() const;

  // The stored plan without its journals, or nothing if no job has started here.
  absl::StatusOr<std::optional<Plan>> ReadState() const;
  // Adds what all processes have committed since the plan was stored.
  absl::Status ApplyJournals(Plan& plan) const;

  // The files beside .layertap that Layertap wrote or may write, by `plan` if there is one, and by
  // manifest.json. The manifest comes first.
  std::vector<std::string> OwnFiles(const Plan* plan) const;
  // Whether the finished feature files are there, with the sizes that the plan recorded.
  bool HasFinishedFeatures(const Plan& plan) const;
  bool HasItemFiles() const;

  // What Clear would free.
  int64_t BytesIn(const std::vector<std::string>& own_files) const;

  // Removes these files, the plan and all parts.
  absl::Status Clear(const std::vector<std::string>& own_files) const;
  // Stores the plan, then settles.
  absl::Status Store(const Plan& plan) const;
  // Finishes or undoes what a killed process left. For a complete plan the staged files take their
  // places and the parts go. The manifest changes last.
  absl::Status Settle(const Plan& plan) const;
  // Leaves an empty stage.
  absl::Status ResetStage() const;
  absl::Status RemoveStage() const;

 private:
  absl::Status Publish() const;
  absl::Status UpdateManifest(const Plan& plan) const;
  // A file's staged version counts, since Settle will publish it.
  std::optional<int64_t> SizeOf(const std::string& name, bool staged) const;

  std::string path_;
  std::string hidden_;
};

}  // namespace layertap

#endif  // LAYERTAP_JOB_FOLDER_H_
