// A job's frozen list of items, and what has become of each.
#ifndef LAYERTAP_JOB_PLAN_H_
#define LAYERTAP_JOB_PLAN_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "layertap/data/item_list.h"
#include "layertap/job/report.h"
#include "layertap/job/settings.h"

namespace layertap {

// In Outcome::part: the row lies in the finished feature files.
inline constexpr int kFinishedFiles = -1;

struct Outcome {
  // Files store these numbers.
  enum class State : uint8_t { kPending, kDone, kSkipped };

  bool operator==(const Outcome&) const = default;
  bool pending() const { return state == State::kPending; }
  bool done() const { return state == State::kDone; }
  bool skipped() const { return state == State::kSkipped; }

  State state = State::kPending;
  // The row holds a NaN or an infinity.
  bool non_finite = false;
  // The row is kept, though its file is no longer among the inputs.
  bool vanished = false;
  // Skipped because it could not be read, so a later run may have better luck.
  bool unreadable = false;
  // Where the row lies: an index into Plan::parts, or kFinishedFiles.
  int32_t part = 0;
  int32_t row = 0;
  uint32_t checksum = 0;
  // Of the upright picture.
  int32_t width = 0;
  int32_t height = 0;
};

uint32_t RowChecksum(std::string_view row);

// proto/manifest.proto explains the fields that it stores.
struct Plan {
  Settings settings;
  std::string id;
  std::string request;
  bool complete = false;

  ItemList items;
  // One for each item.
  std::vector<Outcome> outcomes;
  // Why an item was skipped, by its position.
  std::map<int64_t, std::string> reasons;

  std::vector<std::string> parts;
  int64_t finished_rows = 0;
  std::vector<int64_t> finished_file_bytes;
  std::string build;
  int64_t max_pixels = 0;
  int64_t passed_over = 0;
  std::set<std::string> backends;
  std::set<std::string> builds;
};

JobCounts Count(const Plan& plan);

// Whether the finished feature files already hold exactly the plan's rows, in its order.
bool FeaturesAreCurrent(const Plan& plan);

// 16 hexadecimal digits that no other process will choose.
std::string RandomName();

}  // namespace layertap

#endif  // LAYERTAP_JOB_PLAN_H_
