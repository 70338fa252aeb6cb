// What only the CPU promises: every instruction set is right, and a row's bytes never vary.
#include "hwy/targets.h"
#include "layertap/parallel/executor.h"
#include "layertap/tests/kernels/cases.h"
#include "layertap/tests/support/small_models.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {
namespace {

class InstructionSet : public ::testing::TestWithParam<int64_t> {
 protected:
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

TEST_P(InstructionSet, EachCaseMatchesTheReference) {
  if ((hwy::SupportedTargets() & GetParam()) == 0) GTEST_SKIP() << "this processor lacks it";
  hwy::SetSupportedTargetsForTest(GetParam());
  for (const auto& [name, model] : ConformanceCases()) {
    const TensorMap inputs = RandomInputs(model, 1);
    const Executor executor = Must(Executor::Create(model, {.devices = "cpu:0", .batch_size = 1}));
    EXPECT_TRUE(IsClose(Must(executor.Run(inputs)), Expected(model, inputs), 2e-6)) << name;
  }
}

INSTANTIATE_TEST_SUITE_P(X86, InstructionSet, ::testing::Values(HWY_SSE2, HWY_AVX2, HWY_AVX3),
                         [](const auto& test) { return hwy::TargetName(test.param); });

// Runs 7 rows together, and then the last two alone in other ways.
void ExpectRepeatableBytes(const Model& model) {
  const TensorMap inputs = RandomInputs(model, 7);
  const TensorMap all = Must(Must(Executor::Create(model, {.devices = "cpu:0"})).Run(inputs));
  const int64_t factor = all.begin()->second.shape()[0] / 7;
  for (const ExecutorOptions& options :
       {ExecutorOptions{.devices = "cpu:0", .threads = 3, .batch_size = 2},
        ExecutorOptions{.devices = "cpu:0,cpu:1", .batch_size = 1}}) {
    const TensorMap some = Must(Must(Executor::Create(model, options)).Run(RowsOf(inputs, 5, 7)));
    EXPECT_TRUE(HasSameBytes(some, RowsOf(all, 5 * factor, 7 * factor)));
  }
}

TEST(RepeatableBytes, InEachCase) {
  for (const auto& [name, model] : ConformanceCases()) {
    SCOPED_TRACE(name);
    ExpectRepeatableBytes(model);
  }
}

TEST(RepeatableBytes, WhenOpsAreLargeEnoughToBeSplitOverThreads) {
  GraphBuilder b;
  const Scope s = b.root();
  Value x = b.Input("x", DType::kF32, {kBatch, 3, 37, 31});
  x = Conv2d(s / "first", x, {.out = 32, .kernel = 5, .pad = 2});
  x = Relu(x + Conv2d(s / "dense", x, {.out = 32, .kernel = 3, .pad = 1}));
  x = Gelu(Conv2d(s / "grouped", x, {.out = 64, .kernel = 3, .pad = 1, .groups = 2}) * 0.5);
  x = MapToTokens(MaxPool2d(x, {.kernel = 3}));
  x = LayerNorm(s / "norm", Gelu(Linear(s / "wide", x, {.out = 330})));
  b.Output("y", Softmax(Attention(x, x, x, {.heads = 5}), 1));
  ExpectRepeatableBytes(Seeded(b));
}

TEST(Arena, ASumTakesThePlaceOfAResidualThatNothingElseReads) {
  constexpr int64_t kValueBytes = 1000 * 64 * 4;
  const auto arena_bytes = [](bool read_later) {
    GraphBuilder b;
    const Value x = b.Input("x", DType::kF32, {kBatch, 1000, 64});
    const Value residual = Abs(x);
    b.Output("y", Abs(residual + Linear(b.root() / "fc", x, {.out = 64})));
    if (read_later) b.Output("z", Exp(residual));
    const Executor executor =
        Must(Executor::Create(Seeded(b), {.devices = "cpu:0", .batch_size = 1}));
    return executor.stats()[0].arena_bytes;
  };
  EXPECT_EQ(arena_bytes(true) - arena_bytes(false), kValueBytes);
}

TEST(Arena, ScratchDoesNotGrowWithAConvolutionsWindows) {
  const auto arena_bytes = [](int64_t width) {
    GraphBuilder b;
    const Value x = b.Input("x", DType::kF32, {kBatch, 4, 2000, 1});
    b.Output("y",
             Conv2d(b.root() / "conv", x, {.out = 1, .kernel = {5, width}, .pad = {0, width / 2}}));
    return Must(Executor::Create(Seeded(b), {.devices = "cpu:0"})).stats()[0].arena_bytes;
  };
  EXPECT_EQ(arena_bytes(4097), arena_bytes(9));
}

}  // namespace
}  // namespace layertap::testing
