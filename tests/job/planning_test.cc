#include "layertap/job/planning.h"

#include <map>
#include <random>
#include <set>

#include "layertap/job/shard.h"
#include "layertap/tests/support/status.h"

namespace layertap {
namespace {

using testing::FailsWith;
using testing::Must;

absl::StatusOr<Shard> Auto(const std::map<std::string, const char*>& variables) {
  return ParseShard("auto", [&](const char* name) {
    return variables.contains(name) ? variables.at(name) : nullptr;
  });
}

TEST(Shard, RangesTileTheListEvenly) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int trial = 0; trial < 200; ++trial) {
    const int count = 1 + random() % 300;
    const int64_t total = random() % (trial % 2 == 0 ? 500 : ItemList::kMaxItems);
    int64_t next = 0;
    for (int index = 0; index < count; ++index) {
      const auto [begin, end] = ShardRange({index, count}, total);
      ASSERT_EQ(std::exchange(next, end), begin);
      ASSERT_TRUE(end - begin == total / count || end - begin == total / count + 1);
    }
    ASSERT_EQ(next, total);
  }
}

TEST(Shard, TheInnermostLauncherWins) {
  const Shard shard = Must(Auto({{"SLURM_PROCID", "1"},
                                 {"SLURM_STEP_NUM_TASKS", "2"},
                                 {"RANK", "5"},
                                 {"WORLD_SIZE", "8"},
                                 {"LOCAL_RANK", "1"},
                                 {"LOCAL_WORLD_SIZE", "4"}}));
  EXPECT_EQ(std::vector({shard.index, shard.count, shard.local_index, shard.local_count}),
            std::vector({5, 8, 1, 4}));
}

TEST(Shard, SlurmsTaskCountsAreReadForThisNode) {
  for (const auto& [node, tasks] : {std::pair("0", 4), {"1", 4}, {"2", 3}}) {
    EXPECT_EQ(Must(Auto({{"SLURM_PROCID", "0"},
                         {"SLURM_STEP_NUM_TASKS", "11"},
                         {"SLURM_NODEID", node},
                         {"SLURM_STEP_TASKS_PER_NODE", "4(x2),3"}}))
                  .local_count,
              tasks);
  }
}

TEST(Shard, AutoNeverGuesses) {
  EXPECT_TRUE(FailsWith(Auto({}), {"no rank"}));
  EXPECT_TRUE(FailsWith(Auto({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "8"}}), {"srun"}));
  EXPECT_TRUE(FailsWith(Auto({{"SLURM_ARRAY_TASK_COUNT", "8"}}), {"job array"}));
  EXPECT_TRUE(FailsWith(Auto({{"RANK", "2"}, {"WORLD_SIZE", "2"}}), {"RANK/WORLD_SIZE", "'2/2'"}));
}

TEST(Shard, ProcessesOnOneMachineDivideItsGpusAndCores) {
  const auto share = [](int index, int count, Machine machine, MachineShare wanted = {"auto"}) {
    const MachineShare got = ShareMachine({0, 99, index, count}, machine, std::move(wanted));
    return got.devices + " " + std::to_string(got.threads);
  };
  EXPECT_EQ(share(0, 1, {4, 32, 32}), "auto 0");
  EXPECT_EQ(share(3, 4, {4, 32, 32}), "cuda:3 8");
  EXPECT_EQ(share(1, 2, {4, 32, 32}), "cuda:2,cuda:3 16");
  EXPECT_EQ(share(5, 8, {4, 32, 32}), "cuda:2 4");
  EXPECT_EQ(share(3, 4, {1, 2, 32}), "cuda:0 2") << "the launcher has bound a GPU and two cores";
  EXPECT_EQ(share(0, 3, {0, 2, 2}), "auto 1");
  EXPECT_EQ(share(3, 4, {4, 32, 32}, {"cuda:1", 5}), "cuda:1 5");
}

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
