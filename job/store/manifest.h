// The text files of a result: manifest.json, items.jsonl and skipped.jsonl.
#ifndef LAYERTAP_JOB_STORE_MANIFEST_H_
#define LAYERTAP_JOB_STORE_MANIFEST_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "layertap/job/plan/plan.h"

namespace layertap {

// The counts of rows appear only once the plan is complete.
// Fields that the user has added to the `present` manifest are kept.
std::string ManifestText(const Plan& plan, std::string_view present);

// The other files of the result that a manifest names, or nothing if Layertap did not write it.
std::optional<std::vector<WrittenFile>> FilesIn(std::string_view manifest);

// For format 1, which recorded no hash: whether the items.jsonl at `path` has been edited.
bool ItemsWereEdited(const Plan& plan, const std::string& path);

// Each writes a new file, and returns when it is on the disk.
absl::Status WriteItems(const Plan& plan, const std::string& path, int threads);
absl::Status WriteSkipped(const Plan& plan, const std::string& path);

}  // namespace layertap

#endif  // LAYERTAP_JOB_STORE_MANIFEST_H_
