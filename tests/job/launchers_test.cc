// A process's share of a job and of its machine, from the variables that launchers set.
#include <sched.h>
#include <sys/prctl.h>

#include <cstdlib>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "layertap/core/cpu_count.h"
#include "layertap/job/shard.h"
#include "layertap/tests/support/status.h"

namespace layertap {
namespace {

using testing::FailsWith;
using testing::Must;

// `text` is "NAME=VALUE NAME=VALUE".
Environment Variables(const std::string& text) {
  std::map<std::string, std::string> values;
  for (const std::string_view pair : absl::StrSplit(text, ' ', absl::SkipEmpty())) {
    values.insert(absl::StrSplit(pair, absl::MaxSplits('=', 1)));
  }
  return [values](const char* name) {
    return values.contains(name) ? values.at(name).c_str() : nullptr;
  };
}

absl::StatusOr<Shard> Auto(const std::string& text) { return ParseShard("auto", Variables(text)); }

// "K/N k/n": in the job, and on the machine.
std::string Place(const std::string& text) {
  const Shard shard = Must(Auto(text));
  return absl::StrCat(shard.index, "/", shard.count, " ", shard.local_index, "/",
                      shard.local_count);
}

// Each gives the variables of one process. Torchrun, OpenMpi and Mpich have four on each machine.
std::string Torchrun(int rank, int count) {
  return absl::StrCat(" RANK=", rank, " WORLD_SIZE=", count, " LOCAL_RANK=", rank % 4,
                      " LOCAL_WORLD_SIZE=4");
}
std::string OpenMpi(int rank, int count) {
  return absl::StrCat(" OMPI_COMM_WORLD_RANK=", rank, " OMPI_COMM_WORLD_SIZE=", count,
                      " OMPI_COMM_WORLD_LOCAL_RANK=", rank % 4, " OMPI_COMM_WORLD_LOCAL_SIZE=4");
}
std::string Mpich(int rank, int count) {
  return absl::StrCat(" PMI_RANK=", rank, " PMI_SIZE=", count, " MPI_LOCALRANKID=", rank % 4,
                      " MPI_LOCALNRANKS=4");
}
std::string Srun(int rank, int count) {
  return absl::StrCat(" SLURM_PROCID=", rank, " SLURM_STEP_NUM_TASKS=", count,
                      " SLURM_NODEID=0 SLURM_LOCALID=", rank, " SLURM_STEP_TASKS_PER_NODE=", count);
}
std::string ArrayTask(int id, const std::vector<int>& ids, int step) {
  return absl::StrCat(" SLURM_ARRAY_TASK_ID=", id, " SLURM_ARRAY_TASK_COUNT=", ids.size(),
                      " SLURM_ARRAY_TASK_MIN=", ids.front(), " SLURM_ARRAY_TASK_MAX=", ids.back(),
                      " SLURM_ARRAY_TASK_STEP=", step);
}
constexpr char kBatchScript[] = " SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NODEID=0 SLURM_NTASKS=8";

TEST(Shard, RangesTileTheListEvenly) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int trial = 0; trial < 200; ++trial) {
    const int count = 1 + random() % 300;
    const int64_t total = random() % (trial % 2 == 0 ? 500 : INT32_MAX);
    int64_t next = 0;
    for (int index = 0; index < count; ++index) {
      const auto [begin, end] = ShardRange({index, count}, total);
      ASSERT_EQ(std::exchange(next, end), begin);
      ASSERT_TRUE(end - begin == total / count || end - begin == total / count + 1);
    }
    ASSERT_EQ(next, total);
  }
}

TEST(Launchers, EachWinsOverTheSlurmJobThatStartedIt) {
  for (const auto launcher : {Torchrun, OpenMpi, Mpich}) {
    for (const std::string& outer : {std::string(), std::string(kBatchScript), Srun(1, 2),
                                     Srun(0, 16), Srun(1, 2) + " SLURM_GPUS_PER_TASK=4"}) {
      EXPECT_EQ(Place(launcher(5, 8) + outer), "5/8 1/4") << outer;
    }
  }
  EXPECT_EQ(Place(Torchrun(5, 8) + OpenMpi(1, 2)), "5/8 1/4");
}

TEST(Launchers, ARankThatNoLauncherSetYieldsToOneThatHasAsManyProcesses) {
  EXPECT_EQ(Place("PMI_RANK=2 PMI_SIZE=3" + Srun(2, 3)), "2/3 2/3") << "srun --mpi=pmi2";
  EXPECT_EQ(Place("RANK=0 WORLD_SIZE=3" + Srun(2, 3)), "2/3 2/3") << "exported before srun";
  EXPECT_EQ(Place("RANK=0 WORLD_SIZE=1" + Mpich(5, 8)), "5/8 1/4");
  EXPECT_EQ(Place("RANK=5 WORLD_SIZE=8" + Srun(0, 1)), "5/8 0/1");
  EXPECT_EQ(Place("PMI_RANK=1 PMI_SIZE=2"), "1/2 0/1");
}

TEST(Launchers, SlurmsTaskCountsAreReadForThisNode) {
  const std::string step =
      "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=11 SLURM_STEP_TASKS_PER_NODE=4(x2),3 SLURM_NODEID=";
  EXPECT_EQ(Place(step + "0"), "0/11 0/4");
  EXPECT_EQ(Place(step + "1"), "0/11 0/4");
  EXPECT_EQ(Place(step + "2"), "0/11 0/3");
}

TEST(Launchers, AutoNeverGuesses) {
  EXPECT_TRUE(FailsWith(Auto(""), {"no rank"}));
  EXPECT_TRUE(FailsWith(Auto("RANK= WORLD_SIZE="), {"no rank"}));
  EXPECT_TRUE(FailsWith(Auto(kBatchScript), {"put srun before"}));
  EXPECT_TRUE(FailsWith(Auto("RANK=2 WORLD_SIZE=2"), {"RANK/WORLD_SIZE", "'2/2'"}));
  EXPECT_TRUE(FailsWith(Auto("PMI_RANK=x PMI_SIZE=2"), {"PMI_RANK/PMI_SIZE", "'x/2'"}));
  EXPECT_TRUE(FailsWith(Auto("SLURM_ARRAY_TASK_COUNT=8"), {"job array", "SLURM_ARRAY_TASK_ID"}));
  EXPECT_TRUE(FailsWith(Auto("SLURM_ARRAY_TASK_ID=3" + Srun(0, 2)), {"SLURM_ARRAY_TASK_COUNT"}));
  EXPECT_TRUE(FailsWith(Auto(ArrayTask(0, {0, 1}, 1) + Mpich(0, kMaxShards)), {"limit"}));
}

TEST(SlurmArray, ItsProcessesComputeEveryItemOnce) {
  constexpr int kItems = 1009;
  const std::vector<std::pair<std::vector<int>, int>> arrays = {
      {{0, 1, 2}, 1}, {{1, 2, 3, 4}, 1}, {{5, 15, 25}, 10}, {{3, 7}, 1}, {{3, 7}, 4}, {{6}, 1}};
  for (const auto& [ids, step] : arrays) {
    for (const auto launcher : {Srun, Torchrun, OpenMpi, Mpich}) {
      std::vector<int> times(kItems);
      for (const int id : ids) {
        // With no processes the batch script runs the command itself.
        const int processes = id % 4 * 3;
        for (int rank = 0; rank < std::max(processes, 1); ++rank) {
          const std::string inner = processes == 0 ? kBatchScript : launcher(rank, processes);
          const auto [begin, end] =
              ShardRange(Must(Auto(ArrayTask(id, ids, step) + inner)), kItems);
          for (int64_t item = begin; item < end; ++item) ++times[item];
        }
      }
      EXPECT_EQ(times, std::vector<int>(kItems, 1)) << ArrayTask(ids[0], ids, step);
    }
  }
}

TEST(SlurmArray, OnlyATasksOwnProcessesShareItsMachine) {
  EXPECT_EQ(Place(ArrayTask(2, {1, 2, 3}, 1) + Srun(1, 2)), "3/6 1/2");
  EXPECT_EQ(Place(ArrayTask(2, {1, 2, 3}, 1) + kBatchScript), "1/3 0/1");
}

TEST(SlurmArray, EveryTaskOfOneWithGapsRefuses) {
  for (const std::vector<int>& ids : {std::vector{0, 1, 4}, {1, 2, 3, 10}}) {
    for (const int id : ids) {
      EXPECT_TRUE(FailsWith(Auto(ArrayTask(id, ids, 1)), {"not a range", "--array=0-"}));
    }
  }
}

std::string Share(int index, int count, const Machine& machine, MachineShare wanted = {"auto"}) {
  const MachineShare got = ShareMachine({0, 99, index, count}, machine, std::move(wanted));
  return absl::StrCat(got.devices, " ", got.threads);
}

TEST(Machine, ItsProcessesDivideItsGpusAndCores) {
  EXPECT_EQ(Share(0, 1, {4, 32, 32}), "auto 0");
  EXPECT_EQ(Share(3, 4, {4, 32, 32}), "cuda:3 8");
  EXPECT_EQ(Share(1, 2, {4, 32, 32}), "cuda:2,cuda:3 16");
  EXPECT_EQ(Share(5, 8, {4, 32, 32}), "cuda:2 4");
  EXPECT_EQ(Share(3, 4, {1, 2, 32}), "cuda:0 2") << "the launcher has bound two cores";
  EXPECT_EQ(Share(1, 2, {2, 16, 32, true}), "auto 16");
  EXPECT_EQ(Share(0, 3, {0, 2, 2}), "auto 1");
  EXPECT_EQ(Share(3, 4, {4, 32, 32}, {"cuda:1", 5}), "cuda:1 5");
}

TEST(Machine, GpusThatSrunBoundToATaskAreNotDividedAgain) {
  const auto devices = [](const std::string& text) {
    const Shard shard = Must(Auto(text));
    return ShareMachine(shard, DescribeMachine(shard, 4, Variables(text)), {"auto"}).devices;
  };
  for (const char* bound :
       {"SLURM_GPUS_PER_TASK=4", "SLURM_GPUS_PER_TASK=a100:4", "SLURM_GPU_BIND=closest",
        "SLURM_TRES_PER_TASK=cpu=8,gres/gpu=4", "SLURM_TRES_BIND=gres/gpu:per_task:4",
        "SLURM_NTASKS_PER_GPU=1", "SLURM_GPUS_ON_NODE=8"}) {
    EXPECT_EQ(devices(bound + Srun(1, 2)), "auto") << bound;
    EXPECT_EQ(devices(bound + Srun(1, 2) + Torchrun(6, 8)), "cuda:2") << bound;
  }
  for (const char* shared :
       {"", "SLURM_GPUS_ON_NODE=4", "SLURM_TRES_PER_TASK=cpu=8", "SLURM_TRES_BIND=gres/nic:closest",
        "SLURM_GPUS_PER_TASK=2 SLURM_GPU_BIND=none",
        "SLURM_GPUS_PER_TASK=2 SLURM_TRES_BIND=gres/gpu:none"}) {
    EXPECT_EQ(devices(shared + Srun(1, 2)), "cuda:2,cuda:3") << shared;
  }
}

TEST(Machine, TheSharedCoresAreThoseOfSlurmsStepOrElseTheAllowedOnes) {
  const auto cores = [](const std::string& text) {
    return DescribeMachine(Must(Auto(text)), 0, Variables(text)).shared_cores;
  };
  const auto within_quota = [](int n) { return std::min(n, CgroupCoreQuota("").value_or(n)); };
  EXPECT_EQ(cores("SLURM_CPUS_ON_NODE=48" + Srun(0, 4)), within_quota(48));
  EXPECT_EQ(cores("SLURM_CPUS_PER_TASK=6" + Srun(0, 4)), within_quota(24));
  EXPECT_EQ(cores(Srun(0, 4)), UsableCores());
  EXPECT_EQ(cores("SLURM_CPUS_ON_NODE=480" + Srun(0, 2) + Torchrun(0, 8)), UsableCores());
}

// This process plays the launcher, and the death test's child is bound to one core.
TEST(MachineDeathTest, CoresThatMpirunBoundToAProcessAreNotDividedAgain) {
  const int cores = UsableCores();
  if (cores < 2) GTEST_SKIP() << "it takes two cores to bind a process to fewer";
  const auto exit_with_shared_cores = [] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof(one), &one);
    const Machine machine = DescribeMachine({0, 8, 0, 4}, 0, Variables(Mpich(0, 8)));
    std::_Exit(std::min(machine.shared_cores, 255));
  };
  prctl(PR_SET_NAME, "hydra_pmi_proxy");
  EXPECT_EXIT(exit_with_shared_cores(), ::testing::ExitedWithCode(std::min(cores, 255)), "");
  prctl(PR_SET_NAME, "a (b) script");
  EXPECT_EXIT(exit_with_shared_cores(), ::testing::ExitedWithCode(1), "");
}

}  // namespace
}  // namespace layertap
