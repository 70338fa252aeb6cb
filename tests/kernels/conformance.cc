// Every op on every backend, against the reference interpreter.
#include <cmath>
#include <set>

#include "layertap/graph/draft.h"
#include "layertap/tests/kernels/cases.h"
#include "layertap/tests/support/backends.h"
#include "layertap/tests/support/small_models.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {
namespace {

using Conformance = BackendTest;

TEST(ConformanceTable, CoversEveryOp) {
  std::set<size_t> seen;
  for (const ConformanceCase& each : ConformanceCases()) {
    for (const Node& node : each.model.graph().nodes) seen.insert(node.op.index());
  }
  EXPECT_EQ(seen.size(), std::variant_size_v<Op>);
}

TEST_P(Conformance, EachCaseMatchesTheReference) {
  ExecutorOptions options = GetParam().Options();
  options.batch_size = 2;
  for (const auto& [name, model] : ConformanceCases()) {
    SCOPED_TRACE(name + "\n" + ToString(model));
    const TensorMap inputs = RandomInputs(model, 3);
    EXPECT_TRUE(IsClose(Must(Must(Executor::Create(model, options)).Run(inputs)),
                        Expected(model, inputs), GetParam().op_tolerance));
  }
}

TEST_P(Conformance, AWeightMayBeAnInput) {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kF32, {kBatch, 3, 7});
  b.Output("y", LinearWith(b.root() / "fc", x, b.Input("w", DType::kF32, {19, 7}) * 2));
  const Model model = Seeded(b);
  const Executor executor = Must(Executor::Create(model, GetParam().Options()));
  for (const uint64_t seed : {1, 2}) {
    const TensorMap inputs = RandomInputs(model, 3, seed);
    EXPECT_TRUE(
        IsClose(Must(executor.Run(inputs)), Expected(model, inputs), GetParam().op_tolerance));
  }
}

TEST_P(Conformance, ANaNReachesItsOwnRowAndNoOther) {
  for (const Model& model : {SmallResNet(), SmallVit()}) {
    const Tensor clean = Must(RandomInputs(model, 2).Get("images"));
    std::vector<float> pixels = clean.ToFloats();
    pixels[5] = NAN;
    const Executor executor = Must(Executor::Create(model, GetParam().Options()));
    const TensorMap outputs = Must(executor.Run({{"images", Floats(clean.shape(), pixels)}}));
    const std::vector<float> logits = Must(outputs.Get("logits")).ToFloats();
    for (size_t i = 0; i < logits.size(); ++i) EXPECT_EQ(std::isnan(logits[i]), i < 5) << i;
  }
}

TEST_P(Conformance, AnIndexOutOfRangeIsRefusedInAnInputAndGivesNaNIfComputed) {
  const auto run = [](bool computed, int64_t index) {
    GraphBuilder b;
    const Value ids = ToFloat(b.Input("ids", DType::kI64, {kBatch}));
    const Value table = b.root().Constant("table", Floats({3}, {10, 11, 12}));
    b.Output("y", AddNameless(op::Gather{0}, {table, computed ? ids + 0 : ids}, Where::current()));
    return Must(Executor::Create(Seeded(b), GetParam().Options()))
        .Run({{"ids", Must(Tensor::FromVector<int64_t>({2}, {-3, index}))}});
  };
  for (const int64_t index : {int64_t{3}, int64_t{-4}, INT64_MAX}) {
    EXPECT_TRUE(
        FailsWith(run(false, index), {"input 'ids' holds the index", std::to_string(index)}));
    const std::vector<float> y = Must(Must(run(true, index)).Get("y")).ToFloats();
    EXPECT_EQ(y[0], 10);
    EXPECT_TRUE(std::isnan(y[1]));
  }
}

TEST_P(Conformance, AnIndexJustBelowZeroIsZero) {
  GraphBuilder b;
  const Value table = b.root().Constant("table", Floats({2}, {5, 7}));
  b.Output("y", AddNameless(op::Gather{}, {table, b.Input("i", DType::kF32, {kBatch})},
                            Where::current()));
  const Executor executor = Must(Executor::Create(Seeded(b), GetParam().Options()));
  EXPECT_TRUE(HasSameBytes(Must(executor.Run({{"i", Floats({2}, {-1e-30F, -1})}})),
                           {{"y", Floats({2}, {5, 7})}}));
}

LAYERTAP_TEST_ON_EVERY_BACKEND(Conformance);

}  // namespace
}  // namespace layertap::testing
