#include "layertap/core/file.h"

#include <sched.h>
#include <sys/stat.h>

#include <filesystem>

#include "layertap/core/cpu_count.h"
#include "layertap/tests/support/scratch.h"
#include "layertap/tests/support/status.h"

namespace layertap::testing {
namespace {

TEST(AtomicFile, LeavesNothingWithoutCommit) {
  const std::string folder = NewFolder();
  {
    AtomicFile file = Must(AtomicFile::Create(folder + "/a"));
    Must(file.Append("half"));
    EXPECT_FALSE(std::filesystem::exists(folder + "/a"));
  }
  EXPECT_TRUE(std::filesystem::is_empty(folder));
}

TEST(ReadFile, RefusesLargeFilesAndPipes) {
  const std::string folder = NewFolder();
  Must(WriteFileAtomically(folder + "/a", "12345"));
  EXPECT_EQ(Must(ReadFile(folder + "/a", 5)), "12345");
  EXPECT_TRUE(FailsWith(ReadFile(folder + "/a", 4), {"limit of 4 B"}));
  ASSERT_EQ(mkfifo((folder + "/pipe").c_str(), 0600), 0);
  EXPECT_TRUE(FailsWith(ReadFile(folder + "/pipe", 4), {"not a regular file"}));
}

TEST(MappedFile, NoticesAWriteButNotAReplacement) {
  const std::string path = WriteFile(NewFolder() + "/a", "first");
  const auto replaced = Must(MappedFile::Open(path));
  Must(WriteFileAtomically(path, "second"));
  replaced->Evict(replaced->bytes());
  EXPECT_TRUE(IsOk(replaced->Check({})));
  EXPECT_EQ(replaced->bytes()[0], std::byte{'f'});

  const auto written = Must(MappedFile::Open(path));
  WriteFile(path, "3");
  EXPECT_TRUE(FailsWith(written->Check({}), {"changed on disk"}));
}

TEST(CpuCount, TakesTheTightestQuotaOfAnyAncestor) {
  const std::string v2 = NewFolder();
  WriteFile(v2 + "/proc/self/cgroup", "0::/pod/box\n");
  WriteFile(v2 + "/sys/fs/cgroup/pod/box/cpu.max", "max 100000\n");
  EXPECT_EQ(CgroupCoreQuota(v2), std::nullopt);
  WriteFile(v2 + "/sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  EXPECT_EQ(CgroupCoreQuota(v2), 3);

  const std::string v1 = NewFolder();
  WriteFile(v1 + "/proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/abc\n");
  WriteFile(v1 + "/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  WriteFile(v1 + "/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(CgroupCoreQuota(v1), 1);
}

TEST(CpuCount, FollowsTheAffinityMask) {
  cpu_set_t before;
  ASSERT_EQ(sched_getaffinity(0, sizeof(before), &before), 0);
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
  EXPECT_EQ(UsableCores(), 1);
  sched_setaffinity(0, sizeof(before), &before);
}

}  // namespace
}  // namespace layertap::testing
