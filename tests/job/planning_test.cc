#include "layertap/job/planning.h"

#include <map>
#include <random>
#include <set>

#include "layertap/tests/support/status.h"

namespace layertap {
namespace {

TEST(Settings, AnotherPrecisionIsNamed) {
  EXPECT_EQ(Differences({.precision = "f32"}, {.precision = "bf16"}),
            std::vector<std::string>{"the precision was f32 and is now bf16"});
}

// Each file's name and size.
using Files = std::map<std::string, int64_t>;

Listing ListingOf(const Files& files, const std::string& root) {
  Listing listing;
  listing.items.AddSource({Source::Kind::kFiles, root, root});
  for (const auto& [name, size] : files) listing.items.Add({.key = name, .size = size});
  return listing;
}

// Returns the names that were pending. A row's checksum stands for the content that it came from.
std::set<std::string> Finish(Plan& plan) {
  std::set<std::string> computed;
  for (int64_t i = 0; i < plan.items.size(); ++i) {
    if (!plan.outcomes[i].pending()) continue;
    computed.emplace(plan.items[i].key);
    plan.outcomes[i] = {.state = Outcome::State::kDone,
                        .checksum = static_cast<uint32_t>(plan.items[i].size)};
  }
  return computed;
}

TEST(Planning, SeededHistoriesComputeOnlyWhatChangedAndLoseNothing) {
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed)
  Files disk;
  for (int i = 0; i < 40; ++i) disk[std::to_string(i)] = 1;
  std::string root = "/absent/first";
  Plan plan = FirstPlan(ListingOf(disk, root), {}, {});
  Finish(plan);
  Files rows = disk;
  for (int round = 0; round < 200; ++round) {
    for (int edit = 0; edit < 4; ++edit) {
      const std::string name = std::to_string(random() % 60);
      disk[name] = 1 + random() % 2;
      if (random() % 3 == 0) disk.erase(name);
    }
    if (round % 5 == 0) root = "/absent/" + std::to_string(round);
    const bool prune = round % 7 == 0;
    std::set<std::string> changed;
    for (const auto& [name, size] : disk) {
      if (std::exchange(rows[name], size) != size) changed.insert(name);
    }
    int64_t pruned = 0;
    plan = NextPlan(plan, ListingOf(disk, root), {}, {.prune = prune}, pruned);
    ASSERT_EQ(Finish(plan), changed) << round;
    ASSERT_EQ(pruned, prune ? rows.size() - disk.size() : 0);
    if (prune) rows = disk;
    ASSERT_EQ(plan.items.size(), rows.size());
    for (int64_t i = 0; i < plan.items.size(); ++i) {
      const std::string name(plan.items[i].key);
      ASSERT_EQ(plan.outcomes[i].checksum, rows.at(name));
      ASSERT_EQ(plan.outcomes[i].vanished, !disk.contains(name));
    }
  }
}

}  // namespace
}  // namespace layertap
