// Values at the edge of what 16 bits hold. It runs on the simulation and on real GPUs.
#include <cfloat>
#include <cmath>

#include "layertap/graph/draft.h"
#include "layertap/tests/cuda/gpus.h"
#include "layertap/tests/support/small_models.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {
namespace {

class Ranges : public BackendTest {
 protected:
  static Executor Create(const Model& model, Precision precision) {
    ExecutorOptions options = GetParam().Options();
    options.batch_size = 4;
    options.precision = precision;
    return Must(Executor::Create(model, options));
  }
};

Value Filled(const Scope& s, const char* name, const Shape& shape, float value) {
  return s.Constant(name, Floats(shape, std::vector<float>(ElementCount(shape), value)));
}

// weight · x + bias, as a convolution of one channel and as a linear layer.
Value ByConv(const Scope& s, const Value& x, float weight, float bias = 0) {
  return AddLayer(s, op::Conv{},
                  {x, Filled(s, "w", {1, 1, 1, 1}, weight), Filled(s, "b", {1}, bias)},
                  Where::current());
}
Value ByLinear(const Scope& s, const Value& x, float weight, float bias = 0) {
  return LinearWith(s, x, Filled(s, "w", {1, 1}, weight), Filled(s, "b", {1}, bias));
}

constexpr float kTiny = 0x1p-14F;

// In each, an x of 100 overflows, and an infinity in its place gives a finite, wrong result.
const std::vector<std::pair<const char*, Value (*)(const Scope&, const Value&)>> kHiders = {
    {"a fused ReLU",
     [](const Scope& s, const Value& x) {
       return Relu(ByConv(s / "b", Relu(ByConv(s / "a", x, 1024)), -kTiny, 8));
     }},
    {"a residual",
     [](const Scope& s, const Value& x) {
       const Value low = ByConv(s / "a", x, -1024);
       return Relu(ByConv(s / "b", x, 1088) + low);
     }},
    {"an input in f32",
     [](const Scope& s, const Value& x) { return Relu(ByConv(s / "a", x * 1024, -kTiny, 8)); }},
    {"a tapped value",
     [](const Scope& s, const Value& x) {
       const Value large = x * 1024;
       return Relu(ByConv(s / "a", large, -kTiny, 8)) + Less(large, 0);
     }},
    {"a row that a folded stem does not read",
     [](const Scope& s, const Value& x) {
       const Value large = Slice(ByConv(s / "a", x, 1024), 2, 1, 6);
       const op::Conv conv = {.stride = {2, 2}, .pad = {0, 0, 0, 3}};
       const Value weight = Filled(s / "stem", "w", {1, 1, 4, 4}, kTiny);
       const Value stem = Relu(AddLayer(s / "stem", conv, {large, weight}, Where::current()));
       return stem + Relu(ByConv(s / "b", large, -kTiny, 8));
     }},
    {"a linear layer's ReLU",
     [](const Scope& s, const Value& x) { return Relu(ByLinear(s / "b", x * 1024, -kTiny, 8)); }},
    {"a sigmoid",
     [](const Scope& s, const Value& x) { return Sigmoid(ByLinear(s / "a", x, 1024) * 1e-5); }},
    {"a comparison",
     [](const Scope& s, const Value& x) { return Less(ByConv(s / "a", x, 1024), 2e5); }},
    {"a divisor", [](const Scope& s, const Value& x) { return 1 / ByLinear(s / "a", x, 1024); }},
    {"a maximum",
     [](const Scope& s, const Value& x) {
       return MaxPool2d(ByConv(s / "b", ByConv(s / "a", x, 1024), -kTiny, 8) * x,
                        {.kernel = {8, 1}});
     }},
    {"a softmax",
     [](const Scope& s, const Value& x) { return Softmax(ByLinear(s / "a", x, 1024) * -1e-5, 2); }},
    {"a key",
     [](const Scope&, const Value& x) {
       const Value tokens = Broadcast(Reshape(x, {kBatch, 8, 1}), {kBatch, 8, 8});
       return Attention(tokens * 0 - kTiny, tokens * 1024, tokens, {.scale = 0.03125});
     }},
};

TEST_P(Ranges, NoOpHidesAnOverflowOfF16AndOnlyItsRowIsComputedAgain) {
  std::vector<float> values(3 * 8, 1);
  values[8 + 5] = 100;
  const TensorMap inputs = {{"x", Floats({3, 1, 8, 1}, values)}};
  for (const auto& [name, define] : kHiders) {
    SCOPED_TRACE(name);
    GraphBuilder b;
    b.Output("y", define(b.root(), b.Input("x", DType::kF32, {kBatch, 1, 8, 1})));
    const Executor executor = Create(Seeded(b), Precision::kF16);
    EXPECT_TRUE(IsClose(RowsOf(Must(executor.Run(inputs)), 1, 2),
                        RowsOf(Expected(executor.model(), inputs), 1, 2), 1e-4));
    EXPECT_EQ(executor.stats()[0].rows_in_f32, 1);
    Must(executor.Run(RowsOf(inputs, 0, 1)));
    Must(executor.Run({{"x", Floats({3, 1, 8, 1}, std::vector<float>(3 * 8, 1))}}));
    EXPECT_EQ(executor.stats()[0].rows_in_f32, 1) << "an alarm outlasts its batch";
  }
}

TEST_P(Ranges, AnOutputOfIntegersDoesNotHideAnOverflow) {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kF32, {kBatch, 2, 1});
  const Value ids = b.Input("ids", DType::kI32, {kBatch, 2});
  const Value scores = Reshape(ByLinear(b.root() / "a", x, 1024), {kBatch, 2});
  b.Output("y", TakeAlongAxis(ids, 1, ArgSort(scores, 1, true)));
  const Executor executor = Create(Seeded(b), Precision::kF16);
  // Both scores of the second row overflow, and would tie.
  const TensorMap inputs = {{"x", Floats({2, 2, 1}, {1, 2, 100, 200})},
                            {"ids", Must(Tensor::FromVector<int32_t>({2, 2}, {5, 6, 7, 8}))}};
  EXPECT_EQ(Must(Must(executor.Run(inputs)).Get("y")).ToFloats(), (std::vector<float>{6, 5, 8, 7}));
  EXPECT_EQ(executor.stats()[0].rows_in_f32, 1);
}

TEST_P(Ranges, AWeightBeyondF16IsNotHiddenEither) {
  GraphBuilder b;
  b.Output("y",
           Relu(ByConv(b.root() / "a", b.Input("x", DType::kF32, {kBatch, 1, 1, 1}), -1e5, 8)));
  const Executor executor = Create(Seeded(b), Precision::kF16);
  EXPECT_TRUE(IsClose(Must(executor.Run({{"x", Floats({2, 1, 1, 1}, {kTiny, kTiny / 2})}})),
                      {{"y", Floats({2, 1, 1, 1}, {8 - 1e5F * kTiny, 8 - 5e4F * kTiny})}}));
}

TEST_P(Ranges, AResidualStreamKeepsSmallStepsAndLargeValues) {
  GraphBuilder b;
  const Value step = b.Input("step", DType::kF32, {kBatch, 1});
  const Value start = b.Input("start", DType::kF32, {kBatch, 1});
  Value x = start * 2;
  for (int i = 0; i < 4; ++i) x = x + ByLinear(b.root() / "block" / i, step, 1, 0.25);
  b.Output("y", x - start * 2);
  const Executor executor = Create(Seeded(b), Precision::kF16);
  EXPECT_TRUE(HasSameBytes(Must(executor.Run({{"step", Floats({2, 1}, {0.5, 1})},
                                              {"start", Floats({2, 1}, {4096, 1e5})}})),
                           {{"y", Floats({2, 1}, {3, 5})}}));
  EXPECT_EQ(executor.stats()[0].rows_in_f32, 0);
}

TEST_P(Ranges, MasksAreNoOverflow) {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kF32, {kBatch, 5, 16});
  const Value mask = b.Input("mask", DType::kF32, {kBatch, 1, 1, 5});
  b.Output("fused", Attention(x, x, x, {.heads = 2, .bias = mask}));
  b.Output("causal", Attention(x, x, x, {.heads = 2, .bias = mask, .causal = true}));
  b.Output("written_out",
           Softmax(MatMul(x, Transpose(x, {0, 2, 1})) * 0.1 + Reshape(mask, {kBatch, 1, 5}), 2));
  const Model model = Seeded(b);
  constexpr float kLow = -FLT_MAX;
  const TensorMap inputs = {
      {"x", RandomTensor({3, 5, 16}, 1)},
      {"mask", Floats({3, 1, 1, 5}, {0, 0, 0, -INFINITY, -INFINITY, kLow, kLow, 0, 0, 0, kLow, kLow,
                                     kLow, kLow, kLow})}};
  const Executor executor = Create(model, Precision::kF16);
  // In f32, the lowest number swallows every score, so a query that has only those takes the mean.
  const Executor cpu = Must(Executor::Create(model, {.devices = "cpu:0"}));
  EXPECT_TRUE(
      IsClose(Must(executor.Run(inputs)), Must(cpu.Run(inputs)), Tolerance(Precision::kF16)));
  EXPECT_EQ(executor.stats()[0].rows_in_f32, 0);
}

TEST_P(Ranges, LayerNormsOfEveryLengthMatchTheReference) {
  // The limits of the kernels that hold a line in registers.
  for (const int64_t length : {264, 1024, 1032, 2048, 2056}) {
    GraphBuilder b;
    const Value x = b.Input("x", DType::kF32, {kBatch, length});
    b.Output("y", LayerNorm(b.root() / "norm", x + x * x));
    const Model model = Seeded(b);
    const TensorMap inputs = RandomInputs(model, 2);
    EXPECT_TRUE(IsClose(Must(Create(model, Precision::kF32).Run(inputs)), Expected(model, inputs),
                        Tolerance(Precision::kF32)))
        << length;
  }
}

LAYERTAP_TEST_ON_EVERY_BACKEND(Ranges);

}  // namespace
}  // namespace layertap::testing
