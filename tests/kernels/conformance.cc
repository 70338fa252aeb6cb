// Every op on every backend, against the reference interpreter.
#include <cmath>
#include <map>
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

TEST_P(Conformance, EachUnaryKindGivesKnownValuesAloneAndAfterALayerAndKeepsANaN) {
  // At -1.5, 0.75 and 6.5, from Python's math and statistics modules.
  const std::map<std::string_view, std::vector<double>> known = {
      {"relu", {0, 0.75, 6.5}},
      {"gelu", {-0.100210802, 0.580029486, 6.5}},
      {"gelu_tanh", {-0.100428423, 0.579960555, 6.5}},
      {"quick_gelu", {-0.108337802, 0.586390058, 6.49989807}},
      {"silu", {-0.273638286, 0.509384024, 6.49024232}},
      {"sigmoid", {0.182425524, 0.679178699, 0.998498818}},
      {"tanh", {-0.905148254, 0.635148952, 0.999995479}},
      {"erf", {-0.966105146, 0.711155634, 1}},
      {"exp", {0.22313016, 2.11700002, 665.141633}},
      {"log", {NAN, -0.287682072, 1.87180218}},
      {"sqrt", {NAN, 0.866025404, 2.54950976}},
      {"neg", {1.5, -0.75, -6.5}},
      {"abs", {1.5, 0.75, 6.5}},
      {"hard_swish", {-0.375, 0.46875, 6.5}},
      {"relu6", {0, 0.75, 6}},
      {"floor", {-2, 0, 6}},
      {"round", {-2, 1, 6}},
      {"sin", {-0.997494987, 0.68163876, 0.215119988}},
      {"cos", {0.0707372017, 0.731688869, 0.976587626}},
  };
  for (const op::UnaryKind kind : op::kUnaryKinds) {
    const std::string_view name = op::Unary::KindName(kind);
    SCOPED_TRACE(name);
    ASSERT_TRUE(known.contains(name)) << "add this kind's values";
    GraphBuilder b;
    const Value x = b.Input("x", DType::kF32, {kBatch, 1});
    const Value same =
        LinearWith(b.root() / "fc", x, b.root().Constant("one", Floats({1, 1}, {1})));
    b.Output("alone", AddNameless(op::Unary{kind}, {x}, Where::current()));
    b.Output("after", AddNameless(op::Unary{kind}, {same}, Where::current()));
    const Executor executor = Must(Executor::Create(Seeded(b), GetParam().Options()));
    for (const auto& [output, tensor] :
         Must(executor.Run({{"x", Floats({4, 1}, {-1.5, 0.75, 6.5, NAN})}}))) {
      const std::vector<float> y = tensor.ToFloats();
      for (size_t i = 0; i < y.size(); ++i) {
        const double expected = i < 3 ? known.at(name)[i] : NAN;
        if (std::isnan(expected)) {
          EXPECT_TRUE(std::isnan(y[i])) << output << " " << i;
        } else {
          EXPECT_NEAR(y[i], expected, 2e-6 * std::abs(expected)) << output;
        }
      }
    }
  }
}

TEST_P(Conformance, SineAndCosineHoldForLargeAngles) {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kF32, {kBatch});
  b.Output("sin", Sin(x));
  b.Output("cos", Cos(x));
  const Executor executor = Must(Executor::Create(Seeded(b), GetParam().Options()));
  // From Python's math module.
  EXPECT_TRUE(IsClose(Must(executor.Run({{"x", Floats({3}, {131071, -1000000.5, 0x1p30})}})),
                      {{"sin", Floats({3}, {-0.575241684, -0.141954699, -0.617326415})},
                       {"cos", Floats({3}, {-0.817983499, 0.989873155, 0.786707123})}},
                      1e-6));
}

TEST_P(Conformance, AQueryThatSeesNoKeyGivesTheMeanOfTheValuesOrNaN) {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kF32, {kBatch, 2, 1});
  b.Output("y", Attention(x, x, x, {.bias = b.Input("bias", DType::kF32, {kBatch, 1, 1, 2})}));
  const Executor executor = Must(Executor::Create(Seeded(b), GetParam().Options()));
  const TensorMap inputs = {
      {"x", Floats({3, 2, 1}, {1, 4, 1, 4, 1, 4})},
      {"bias", Floats({3, 1, 1, 2}, {0, -INFINITY, -3.4e38, -3.4e38, -INFINITY, -INFINITY})}};
  const std::vector<float> y = Must(Must(executor.Run(inputs)).Get("y")).ToFloats();
  EXPECT_EQ(std::vector(y.begin(), y.begin() + 4), (std::vector<float>{1, 1, 2.5, 2.5}));
  EXPECT_TRUE(std::isnan(y[4]) && std::isnan(y[5]));
}

TEST_P(Conformance, TakingAlongAnAxisTreatsABadIndexAsGatherDoes) {
  const auto run = [](bool computed) {
    GraphBuilder b;
    const Value x = b.Input("x", DType::kF32, {kBatch, 2});
    const Value at = b.Input("at", DType::kI64, {kBatch, 1});
    b.Output("y", TakeAlongAxis(x, 1, computed ? ToFloat(at) + 0 : at));
    return Must(Executor::Create(Seeded(b), GetParam().Options()))
        .Run({{"x", Floats({2, 2}, {5, 6, 7, 8})},
              {"at", Must(Tensor::FromVector<int64_t>({2, 1}, {-1, 2}))}});
  };
  EXPECT_TRUE(FailsWith(run(false), {"input 'at' holds the index 2"}));
  const std::vector<float> y = Must(Must(run(true)).Get("y")).ToFloats();
  EXPECT_EQ(y[0], 6);
  EXPECT_TRUE(std::isnan(y[1]));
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

TEST_P(Conformance, IntegersThatF32WouldRoundSurviveEveryMove) {
  constexpr int64_t kA = (1 << 24) + 1;
  constexpr int64_t kB = INT64_MAX;
  constexpr int64_t kC = -kA;
  GraphBuilder b;
  const Value ids = b.Input("ids", DType::kI64, {kBatch, 2, 2});
  const Value column = Select(Transpose(ids, {0, 2, 1}), 1, 0);
  const Value padded = Pad(column, 1, {.before = 1, .value = -7});
  const Value joined = Concat({padded, Broadcast(Slice(column, 1, 1, 2), {kBatch, 2})}, 1);
  b.Output("y", Pad(joined, 1, {.before = 1, .mode = PadMode::kReflect}));
  const Executor executor = Must(Executor::Create(Seeded(b), GetParam().Options()));
  const Tensor x = Must(Tensor::FromVector<int64_t>({2, 2, 2}, {kA, 1, kB, 2, kC, 3, kA, 4}));
  const Tensor y =
      Must(Tensor::FromVector<int64_t>({2, 6}, {kA, -7, kA, kB, kB, kB, kC, -7, kC, kA, kA, kA}));
  EXPECT_TRUE(HasSameBytes(Must(executor.Run({{"ids", x}})), {{"y", y}}));
}

TEST_P(Conformance, AnIndexOutOfRangeIsRefusedOnlyInThePartOfAnInputThatIsUsed) {
  GraphBuilder b;
  const Value ids = Select(b.Input("x", DType::kI64, {kBatch, 2}), 1, 0);
  b.Output("y", Gather(b.root().Constant("table", Floats({3}, {10, 11, 12})), 0, ids));
  const Executor executor = Must(Executor::Create(Seeded(b), GetParam().Options()));
  const auto run = [&](int64_t index) {
    return executor.Run({{"x", Must(Tensor::FromVector<int64_t>({2, 2}, {-3, 99, index, 99}))}});
  };
  EXPECT_TRUE(HasSameBytes(Must(run(2)), {{"y", Floats({2}, {10, 12})}}));
  for (const int64_t index : {int64_t{3}, int64_t{-4}, INT64_MAX}) {
    EXPECT_TRUE(FailsWith(run(index), {"an index is out of range", "among 3"}));
  }
}

TEST_P(Conformance, AnIndexOutOfRangeIsRefusedIfItPicksIntegers) {
  GraphBuilder b;
  const Value ids = b.Input("ids", DType::kI64, {kBatch, 2});
  b.Output("y", Gather(ids, 1, b.root().Constant("at", Floats({1}, {2}))));
  const Model model = Seeded(b);
  EXPECT_TRUE(
      FailsWith(Must(Executor::Create(model, GetParam().Options())).Run(RandomInputs(model, 2)),
                {"an index is out of range", "among 2"}));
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
