#include <map>
#include <random>
#include <set>

#include "layertap/job/plan/update.h"
#include "layertap/tests/support/status.h"

namespace layertap {
namespace {

TEST(FeatureSpec, AnotherPrecisionIsNamed) {
  EXPECT_EQ(Differences({.precision = "f32"}, {.precision = "bf16"}),
            std::vector<std::string>{"the precision was f32 and is now bf16"});
}

// Each file's content, which is a number, and its change time.
struct FakeFile {
  uint64_t content;
  int64_t changed_ns;
};
using Disk = std::map<std::string, FakeFile>;

Listing ListingOf(const Disk& disk) {
  Listing listing;
  listing.items.AddSource({Source::Kind::kFiles, "/absent", "/absent"});
  for (const auto& [name, file] : disk) {
    const auto size = static_cast<int64_t>(file.content % 3);
    listing.items.Add({.key = name, .stamp = {.size = size, .changed_ns = file.changed_ns}});
  }
  return listing;
}

// A row's checksum stands for the content that it came from.
Outcome Computed(const Disk& disk, const Item& item) {
  const uint64_t content = disk.at(std::string(item.key)).content;
  return {.state = Outcome::State::kDone,
          .checksum = static_cast<uint32_t>(content),
          .content = {1, content}};
}

// Returns the contents that were pending.
std::set<uint64_t> Finish(const Disk& disk, Plan& plan) {
  std::set<uint64_t> computed;
  for (int64_t i = 0; i < plan.items.size(); ++i) {
    if (!plan.outcomes[i].pending()) continue;
    plan.outcomes[i] = Computed(disk, plan.items[i]);
    computed.insert(plan.outcomes[i].checksum);
  }
  DropReplacedRows(plan);
  return computed;
}

Plan Replan(const Plan& previous, const Disk& disk, bool prune, int64_t& hashed) {
  const Listing listing = ListingOf(disk);
  Matching matching = MatchUnchanged(previous, listing.items, false);
  const Hasher hash = [&](std::span<const int32_t> positions, const auto& on_result) {
    for (const int32_t i : positions) on_result({i, Computed(disk, listing.items[i])});
    hashed += positions.size();
    return absl::OkStatus();
  };
  testing::Must(MatchByContent(previous, listing.items, false, hash, matching));
  int64_t pruned = 0;
  return NextPlan(previous, listing, matching, previous.spec, {.prune = prune}, pruned);
}

TEST(Planning, SeededHistoriesComputeOnlyNewContentAndLoseNothing) {
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed)
  Disk disk;
  Plan plan = {.spec = {.recipe = Preprocessing()}};
  // The name that each content had when it was last seen.
  std::map<uint64_t, std::string> rows;
  for (int64_t round = 1, made = 0; round < 300; ++round) {
    for (int edit = 0; edit < 4; ++edit) {
      const std::string name = std::to_string(random() % 60);
      const auto other = disk.extract(std::to_string(random() % 60));
      if (random() % 4 == 0) continue;
      disk[name] = {other && random() % 2 == 0 ? other.mapped().content : ++made, round};
    }
    std::set<uint64_t> fresh;
    const bool prune = round % 7 == 0;
    for (const auto& [name, file] : disk) {
      if (!rows.contains(file.content)) fresh.insert(file.content);
    }
    std::erase_if(rows, [&](const auto& row) { return prune || disk.contains(row.second); });
    for (const auto& [name, file] : disk) rows[file.content] = name;

    int64_t hashed = 0;
    plan = Replan(plan, disk, prune, hashed);
    ASSERT_EQ(Finish(disk, plan), fresh) << round;
    ASSERT_EQ(plan.items.size(), rows.size()) << round;
    for (int64_t i = 0; i < plan.items.size(); ++i) {
      const std::string name(plan.items[i].key);
      ASSERT_EQ(rows.at(plan.outcomes[i].checksum), name);
      ASSERT_EQ(plan.outcomes[i].vanished, !disk.contains(name));
    }
    hashed = 0;
    ASSERT_TRUE(SameResult(plan, Replan(plan, disk, false, hashed))) << round;
    ASSERT_EQ(hashed, 0);
  }
}

}  // namespace
}  // namespace layertap
