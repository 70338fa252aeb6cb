#include "layertap/kernels/cuda/library.h"
#include "layertap/tests/cuda/gpus.h"

namespace layertap::testing {
namespace {

// One by one, since GoogleTest counts the tests of a skipped environment as passed.
class NeedsAGpu final : public ::testing::EmptyTestEventListener {
  void OnTestStart(const ::testing::TestInfo&) override {
    const absl::StatusOr<std::shared_ptr<Backend>> backend = LoadCudaBackend();
    const absl::Status status = backend.ok() ? (*backend)->Open({}).status() : backend.status();
    if (!status.ok()) GTEST_SKIP() << "no GPU is usable, since " << status.message();
  }
};

[[maybe_unused]] const bool kListening = [] {
  ::testing::UnitTest::GetInstance()->listeners().Append(new NeedsAGpu);
  return true;
}();

}  // namespace

// Where a test asks for more GPUs than there are, some get several workers.
std::vector<TestBackend> TestBackends() {
  const int gpus = CountGpus();
  // Real kernels sum in other orders, and some by Winograd's method.
  TestBackend real = {.name = "cuda",
                      .kind = "cuda",
                      .separate_memories = gpus > 2,
                      .op_tolerance = Tolerance(Precision::kF32)};
  real.base.check_gpus = false;
  const auto wrap = [gpus](OpenOptions& options) {
    for (int& ordinal : options.ordinals) ordinal %= gpus;
  };
  if (gpus > 0) real.base.backends = {std::make_shared<HookedBackend>(*LoadCudaBackend(), wrap)};
  return {real};
}

}  // namespace layertap::testing
