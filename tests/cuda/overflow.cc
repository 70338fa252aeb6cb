// Rows that overflow in f16 are computed again in f32.
#include <gmock/gmock.h>

#include "layertap/parallel/executor.h"
#include "layertap/tests/cuda/gpus.h"
#include "layertap/tests/cuda/sim/sim.h"
#include "layertap/tests/support/small_models.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

ExecutorOptions InF16(std::string devices) {
  return {.devices = std::move(devices),
          .precision = Precision::kF16,
          .backends = {cuda::NewCudaBackend(sim::BackendOptions())}};
}

// Rows of SmallMlp's input, of which `large` are beyond f16.
TensorMap Inputs(int64_t rows, const std::vector<int64_t>& large) {
  std::vector<float> values = RandomTensor({rows, 6}, 1).ToFloats();
  for (const int64_t row : large) {
    for (int64_t i = 0; i < 6; ++i) values[row * 6 + i] *= 1e6F;
  }
  return {{"x", Floats({rows, 6}, values)}};
}

int64_t RowsInF32(const Executor& executor) {
  int64_t rows = 0;
  for (const DeviceStats& device : executor.stats()) rows += device.rows_in_f32;
  return rows;
}

void ExpectEachRowRight(const TensorMap& outputs, const Model& model, const TensorMap& inputs,
                        const std::vector<int64_t>& large) {
  const TensorMap expected = Expected(model, inputs);
  for (int64_t row = 0; row < inputs.begin()->second.shape()[0]; ++row) {
    const Precision precision =
        std::ranges::count(large, row) > 0 ? Precision::kF32 : Precision::kF16;
    EXPECT_TRUE(IsClose(RowsOf(outputs, row, row + 1), RowsOf(expected, row, row + 1),
                        Tolerance(precision)))
        << row;
  }
}

TEST(Overflow, OnlyThoseRowsAreComputedAgainWithTheirBatchsWeights) {
  Executor executor = Must(Executor::Create(SmallMlp(), InF16("cuda:0,cuda:1")));
  Must(executor.Run(Inputs(9, {})));
  EXPECT_EQ(RowsInF32(executor), 0);
  EXPECT_TRUE(executor.notes().empty());

  const std::vector<int64_t> large = {0, 3, 4, 5, 18};
  const TensorMap inputs = Inputs(19, large);
  const Model before = executor.model();
  const PendingRun run = Must(executor.Submit(inputs));
  Must(executor.Update(SmallMlp(2).constants()));
  ExpectEachRowRight(Must(run.Wait()), before, inputs, large);
  ExpectEachRowRight(Must(executor.Run(inputs)), executor.model(), inputs, large);
  EXPECT_EQ(RowsInF32(executor), 10);
  EXPECT_THAT(executor.notes(), Contains(HasSubstr("computed again in f32")));
}

TEST(Overflow, InEveryRowOfTheFirstBatchIsNoFaultOfTheCard) {
  const Executor executor = Must(Executor::Create(SmallMlp(), InF16("cuda:0")));
  const TensorMap inputs = Inputs(3, {0, 1, 2});
  ExpectEachRowRight(Must(executor.Run(inputs)), executor.model(), inputs, {0, 1, 2});
}

TEST(Overflow, IsFoundWhenInputsAndOutputsStayOnAGpu) {
  GraphBuilder up;
  up.Output("x", -(-up.Input("x", DType::kF32, {kBatch, 6})));
  GraphBuilder down;
  down.Output("y", -(-down.Input("y", DType::kF32, {kBatch, 3})));
  ExecutorOptions options = InF16("cuda:0,cuda:1");
  ExecutorOptions moving = {.devices = "cuda:1", .backends = options.backends};
  const Executor download = Must(Executor::Create(Seeded(down), moving));
  moving.output_device = options.output_device = "cuda:1";
  const Executor upload = Must(Executor::Create(Seeded(up), moving));
  const Executor executor = Must(Executor::Create(SmallMlp(), options));
  const TensorMap inputs = Inputs(7, {2, 6});
  const TensorMap outputs = Must(download.Run(Must(executor.Run(Must(upload.Run(inputs))))));
  ExpectEachRowRight(outputs, executor.model(), inputs, {2, 6});
}

TEST(Overflow, TakesTheWholeBatchOfAModelThatMixesRows) {
  GraphBuilder b;
  const Value y = Linear(b.root() / "fc", b.Input("x", DType::kF32, {kBatch, 6}), {.out = 3});
  b.Output("y", y + Mean(y, {.axes = {0}}));
  const Executor executor = Must(Executor::Create(Seeded(b), InF16("cuda:0")));
  const TensorMap inputs = Inputs(3, {1});
  ExpectEachRowRight(Must(executor.Run(inputs)), executor.model(), inputs, {0, 1, 2});
}

}  // namespace
}  // namespace layertap::testing
