// A job's frozen list of items, and what has become of each.
#ifndef LAYERTAP_JOB_PLAN_PLAN_H_
#define LAYERTAP_JOB_PLAN_PLAN_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "layertap/data/digest.h"
#include "layertap/data/features/feature_files.h"
#include "layertap/data/sources/item_list.h"
#include "layertap/job/plan/feature_spec.h"
#include "layertap/job/report.h"

namespace layertap {

// Of the result folder as a whole.
inline constexpr int kFolderFormatVersion = 2;

inline constexpr std::string_view kManifestFile = "manifest.json";
inline constexpr std::string_view kItemsFile = "items.jsonl";
inline constexpr std::string_view kSkippedFile = "skipped.jsonl";

// In Outcome::part: the row lies in the finished feature files.
inline constexpr int kFinishedFiles = -1;

struct Outcome {
  // Files store these numbers.
  enum class State : uint8_t {
    kPending,
    kDone,
    kSkipped,
    // Its file has changed since the listing, so it waits for the next one.
    kOutdated,
  };

  bool operator==(const Outcome&) const = default;
  bool pending() const { return state == State::kPending; }
  bool done() const { return state == State::kDone; }
  bool skipped() const { return state == State::kSkipped; }
  bool outdated() const { return state == State::kOutdated; }

  State state = State::kPending;
  // The row holds a NaN or an infinity.
  bool non_finite = false;
  // The row is kept, though its content is no longer among the inputs.
  bool vanished = false;
  // A vanished row whose path has new content. It goes once the item before it has a row.
  bool superseded = false;
  // Skipped because it could not be read, or for want of a library, so a later run may have better
  // luck.
  bool unreadable = false;
  // The text had more tokens than the limit.
  bool cut = false;
  // Where the row lies: an index into Plan::parts, or kFinishedFiles.
  int32_t part = 0;
  int32_t row = 0;
  uint32_t checksum = 0;
  // Of the upright picture.
  int32_t width = 0;
  int32_t height = 0;
  // Of the text, as the model saw it.
  int32_t tokens = 0;
  // The row's, in Plan::shapes.
  int32_t shape = 0;
  // The byte at which a row starts in its part, if rows vary in size.
  int64_t offset = 0;
  // Of the bytes that were read. Unknown if none were, and for a row of format 1.
  Digest content;
};

// What became of one item.
struct ItemResult {
  int64_t item = 0;
  Outcome outcome;
  std::string reason;
  // In place of Outcome::shape, since a result belongs to no plan yet.
  Lengths lengths;
};

// A file that Layertap put into the result folder. Format 1 recorded no hash, and no size of a
// list.
struct WrittenFile {
  std::string name;
  int64_t bytes = -1;
  Digest content;
  // A checksum of blocks spread over it, which a reader can afford to compare.
  uint32_t sample = 0;
};

// What the last merge wrote.
struct FinishedFiles {
  // No rows, once a feature file is known to be lost.
  FeatureExtent extent;
  // The feature files, items.jsonl and skipped.jsonl.
  std::vector<WrittenFile> files;
};

uint32_t RowChecksum(std::string_view row);

// proto/manifest.proto explains the fields that it stores.
struct Plan {
  FeatureSpec spec;
  std::string id;
  std::string follows;
  std::string request;
  bool complete = false;

  ItemList items;
  // One for each item.
  std::vector<Outcome> outcomes;
  // Why an item was skipped, by its position.
  std::map<int64_t, std::string> reasons;
  // Those of the rows that are done.
  RowShapes shapes;

  std::vector<std::string> parts;
  FinishedFiles finished;
  std::vector<WrittenFile> replaced;
  int format_version = kFolderFormatVersion;
  std::string build;
  int64_t max_pixels = 0;
  int64_t passed_over = 0;
  std::vector<uint64_t> other_files;
  std::set<std::string> backends;
  std::set<std::string> builds;
};

JobCounts Count(const Plan& plan);
// Of the rows that Count counts.
FeatureExtent ExtentOf(const Plan& plan);

// The files beside .layertap that the plan's jobs have written, but for the manifest.
std::vector<WrittenFile> WrittenBy(const Plan& plan);

// Whether a merge would write the same feature files again.
bool FeaturesAreCurrent(const Plan& plan);

// 16 hexadecimal digits that no other process will choose.
std::string RandomName();

}  // namespace layertap

#endif  // LAYERTAP_JOB_PLAN_PLAN_H_
