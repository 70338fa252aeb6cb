// The files of a result folder, and the order in which they may change.
//
// `.layertap/state` is the one truth: replacing it starts a job and commits one. Everything else
// is either ignored until it refers to it, or is brought in line with it by Settle.
#ifndef LAYERTAP_JOB_STORE_FOLDER_H_
#define LAYERTAP_JOB_STORE_FOLDER_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/job/plan/plan.h"
#include "layertap/job/store/written_files.h"

namespace layertap {

// A method that writes needs the folder's lock.
class ResultFolder {
 public:
  // `may_go_on` is asked before each commit, and while a large file is read.
  ResultFolder(std::string path, std::function<absl::Status()> may_go_on);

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
  std::string scratch_path() const { return hidden_ + "/scratch.tmp"; }

  absl::Status Create() const;
  absl::StatusOr<int64_t> FreeBytes() const;

  // The stored plan without its journals, or nothing if no job has started here.
  absl::StatusOr<std::optional<Plan>> ReadState() const;
  // Adds what all processes have committed since the plan was stored.
  absl::Status ApplyJournals(Plan& plan) const;

  // What manifest.json names, or nothing unless Layertap wrote that.
  std::optional<std::vector<WrittenFile>> FilesInManifest() const;
  // Whether these are there, with the sizes that the plan recorded.
  bool HasFinishedFeatures(const Plan& plan) const;
  bool HasItemFiles(const Plan& plan) const;
  // Fails if a merge would replace a file that Layertap did not write, or that was edited since.
  absl::Status CheckRoomFor(const Plan& plan) const;
  // The manifest and those of `written` that are there, unedited. Fails if a new result with this
  // layout would replace any other file.
  absl::StatusOr<std::vector<std::string>> FilesToClear(const std::vector<WrittenFile>& written,
                                                        const FeatureLayout& layout) const;

  // What Clear would free.
  int64_t BytesIn(const std::vector<std::string>& own_files) const;

  // Removes these files, the plan and all parts.
  absl::Status Clear(const std::vector<std::string>& own_files) const;
  // Stores the plan, then settles.
  absl::Status Store(const Plan& plan) const;
  // Finishes or undoes what a killed process left. For a complete plan the staged files take their
  // places and the parts go. The manifest changes last.
  absl::Status Settle(const Plan& plan) const;
  // Lets later jobs see, without reading them, that the files which this one checked are unchanged.
  void SaveStamps(const Plan& plan) const { written_.SaveStamps(plan.finished.files); }

  // Leaves an empty stage.
  absl::Status ResetStage() const;
  absl::Status RemoveStage() const;
  absl::StatusOr<WrittenFile> DescribeStaged(std::string_view name, const Digest& content) const;
  // Moves the staged files up. Fails, and keeps them, if any but `replaced` are in their places.
  absl::Status Publish(const std::vector<WrittenFile>& replaced,
                       const std::vector<WrittenFile>& staged) const;

 private:
  absl::Status UpdateManifest(const Plan& plan) const;
  absl::Status CheckManifestIsOurs() const;
  absl::Status RemoveParts() const;
  // A file's staged version counts, since Settle will publish it.
  bool IsStaged(const Plan& plan, const std::string& name) const;
  bool Has(const Plan& plan, const std::vector<std::string>& names) const;

  std::string path_;
  std::string hidden_;
  std::function<absl::Status()> may_go_on_;
  // It only remembers what it has read.
  mutable WrittenFiles written_;
};

}  // namespace layertap

#endif  // LAYERTAP_JOB_STORE_FOLDER_H_
