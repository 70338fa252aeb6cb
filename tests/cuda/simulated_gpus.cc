#include "layertap/tests/cuda/gpus.h"
#include "layertap/tests/cuda/sim/sim.h"

namespace layertap::testing {
namespace {

// Every test starts on eight sound GPUs, breaks none of their rules, and frees what it allocates.
class Inspector final : public ::testing::EmptyTestEventListener {
  void OnTestStart(const ::testing::TestInfo&) override { sim::Configure({}); }
  void OnTestEnd(const ::testing::TestInfo&) override {
    EXPECT_EQ(sim::TakeViolations(), std::vector<std::string>());
    EXPECT_EQ(sim::AllocatedBytes(), 0);
  }
};

[[maybe_unused]] const bool kInspecting = [] {
  ::testing::UnitTest::GetInstance()->listeners().Append(new Inspector);
  return true;
}();

}  // namespace

std::vector<TestBackend> TestBackends() {
  const std::shared_ptr<Backend> gpus = cuda::NewCudaBackend(sim::BackendOptions());
  const auto under = [&](const char* name, sim::Schedule schedule) {
    const auto hook = [schedule](OpenOptions&) { sim::SetSchedule(schedule); };
    return TestBackend{
        .name = name,
        .kind = "cuda",
        .separate_memories = true,
        .base = {.backends = {std::make_shared<HookedBackend>(gpus, hook)}, .check_gpus = false}};
  };
  return {under("lazy", sim::Schedule::kLazy), under("eager", sim::Schedule::kEager),
          under("random", sim::Schedule::kRandom)};
}

}  // namespace layertap::testing
