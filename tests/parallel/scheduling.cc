// Any batch on any number of devices, on every backend.
#include <thread>

#include "layertap/extract/extract.h"
#include "layertap/tests/parallel/random_graph.h"
#include "layertap/tests/support/backends.h"
#include "layertap/tests/support/small_models.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {
namespace {

class Scheduling : public BackendTest {
 protected:
  static Executor On(int devices, const Model& model, int64_t batch_size = 4) {
    ExecutorOptions options = GetParam().Options(devices);
    options.batch_size = batch_size;
    return Must(Executor::Create(model, options));
  }
};

TEST_P(Scheduling, AnyNumberOfRowsComesBackInOrder) {
  const Model model = SmallMlp();
  for (const int devices : {1, 2, 4}) {
    const Executor executor = On(devices, model);
    int64_t total = 0;
    for (const int64_t rows : {0, 1, 3, 9, 70}) {
      const TensorMap inputs = RandomInputs(model, rows, rows);
      EXPECT_TRUE(IsClose(Must(executor.Run(inputs)), Expected(model, inputs)))
          << rows << " rows on " << devices;
      total += rows;
    }
    for (const DeviceStats& stats : executor.stats()) total -= stats.rows;
    EXPECT_EQ(total, 0) << "a row ran twice or not at all";
  }
}

TEST_P(Scheduling, InputsAndOutputsNeedNoBatchAxis) {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kF32, {kBatch, 2});
  const Value scale = b.Input("scale", DType::kF32, {2});
  const Value counts = b.Input("counts", DType::kI64, {kBatch, 1});
  b.Output("y", x * scale + ToFloat(counts));
  b.Output("doubled", scale * 2);
  b.Output("fixed", Exp(b.root().Param("p", {3})));
  b.Output("counts", counts);
  b.Output("halves", Reshape(x, {kBatch * 2}));
  const Model model = Seeded(b);
  const Executor executor = On(3, model);
  for (const int64_t rows : {0, 1, 11}) {
    const TensorMap inputs = RandomInputs(model, rows, rows);
    EXPECT_TRUE(IsClose(Must(executor.Run(inputs)), Expected(model, inputs))) << rows;
  }
}

TEST_P(Scheduling, ABatchIsNotSplitWhereANodeMixesRows) {
  GraphBuilder b;
  const Value x = Linear(b.root() / "fc", b.Input("x", DType::kF32, {kBatch, 2}), {.out = 3});
  b.Output("y", x - Mean((b.root() / "centre").Enter(x), {.axes = {0}}));
  const Model model = Seeded(b);
  const Executor executor = On(2, model, 8);
  EXPECT_EQ(executor.notes().back(),
            "each batch runs whole on one device, since node 'centre.reduce_mean' mixes rows");
  for (const int64_t rows : {7, 2, 8}) {
    const TensorMap inputs = RandomInputs(model, rows);
    EXPECT_TRUE(IsClose(Must(executor.Run(inputs)), Expected(model, inputs)));
  }
  EXPECT_TRUE(FailsWith(executor.Run(RandomInputs(model, 9)),
                        {"cannot split 9 rows", "'centre.reduce_mean' mixes rows"}));
  EXPECT_TRUE(FailsWith(executor.Run(RandomInputs(model, 0)), {"empty"}));
}

TEST_P(Scheduling, ManyThreadsMayRunAtOnce) {
  const Model model = SmallMlp();
  const Executor executor = On(2, model);
  std::vector<std::jthread> callers;
  callers.reserve(12);
  for (int caller = 0; caller < 12; ++caller) {
    callers.emplace_back([&, caller] {
      for (int i = 0; i < 10; ++i) {
        const TensorMap inputs = RandomInputs(model, 1 + caller, 100 * caller + i);
        EXPECT_TRUE(IsClose(Must(executor.Run(inputs)), Expected(model, inputs)));
      }
    });
  }
}

TEST_P(Scheduling, RandomGraphsMatchTheUnoptimisedReference) {
  for (uint64_t seed = 0; seed < 150; ++seed) {
    const RandomJob job = MakeRandomJob(seed);
    const Model extractor = Must(Extract(job.model, job.taps));
    SCOPED_TRACE("seed " + std::to_string(seed) + "\n" + ToString(extractor));
    const TensorMap inputs = RandomInputs(extractor, job.rows, seed);
    const Executor executor = On(job.devices, extractor, job.batch_size);
    EXPECT_TRUE(IsClose(Must(executor.Run(inputs)), ValuesOf(job.model, job.taps, inputs)));
  }
}

LAYERTAP_TEST_ON_EVERY_BACKEND(Scheduling);

}  // namespace
}  // namespace layertap::testing
