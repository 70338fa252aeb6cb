// The CPU in bf16.
#include <bit>
#include <cmath>

#include "layertap/tests/kernels/cpu_methods.h"

namespace layertap::testing {
namespace {

// The nearest bf16.
float Rounded(float value, int64_t, int64_t) {
  if (value == 0) return 0;
  const float unit = std::ldexp(1.0F, std::ilogb(value) - 7);
  return std::nearbyint(value / unit) * unit;
}

// Some need several passes or blocks, end inside a vector, or are rounded by several threads.
std::vector<ConvCase> DirectCases() {
  return {{{128, 6, 7}, {.out = 128, .kernel = 3, .pad = 1}},
          {{64, 24, 23}, {.out = 128, .kernel = 3, .stride = 2}},
          {{30, 9, 11}, {.out = 131, .kernel = 3, .stride = 2, .pad = 1}},
          {{14, 7, 9}, {.out = 128, .kernel = {5, 3}, .pad = {4, 1}, .dilation = 2}},
          // These are rounded as they are read: odd channels, and windows that are apart.
          {{15, 6, 5}, {.out = 128, .kernel = 3, .pad = 1}},
          {{1101, 5, 4}, {.out = 128, .stride = 2}}};
}
std::vector<ConvCase> WinogradCases() {
  return {{{128, 14, 17}, {.out = 128, .kernel = 3, .pad = 1, .bias = true}},
          {{256, 7, 7}, {.out = 128, .kernel = 3, .pad = 1}},
          {{272, 16, 17}, {.out = 144, .kernel = 3}},
          {{128, 33, 30}, {.out = 128, .kernel = 3, .pad = 1}}};
}
std::vector<ConvCase> AllConvCases() {
  std::vector<ConvCase> all = DirectCases();
  for (const ConvCase& conv : WinogradCases()) all.push_back(conv);
  return all;
}

using BF16 = InBF16;

TEST_P(BF16, EachCaseIsWithinRounding) {
  for (const auto& [name, model] : ConformanceCases()) {
    const TensorMap inputs = RandomInputs(model, 1);
    EXPECT_TRUE(IsClose(RunWith(model, inputs, options_), Expected(model, inputs), 1e-2)) << name;
  }
}

TEST_P(BF16, OnlyTheOperandsAreRounded) {
  for (const int64_t depth : {128, 147, 257, 543, 1024, 2101}) {
    EXPECT_TRUE(IsClose(
        RunWith(Product(Matrix(131, depth, Unchanged)), {{"x", Matrix(14, depth, Unchanged)}},
                options_),
        Expected(Product(Matrix(131, depth, Rounded)), {{"x", Matrix(14, depth, Rounded)}}), 2e-6))
        << depth;
  }
}

TEST_P(BF16, TiesGoToEvenAndEveryNaNStaysOne) {
  const float firsts[] = {257, 259, -INFINITY, std::bit_cast<float>(0xFFFFFFFF)};
  const Tensor x =
      Matrix(4, 128, [&](float, int64_t row, int64_t k) { return k == 0 ? firsts[row] : 0; });
  const Model sum = Product(Matrix(128, 128, [](float, int64_t, int64_t) { return 1; }));
  const std::vector<float> y = Must(RunWith(sum, {{"x", x}}, options_).Get("y")).ToFloats();
  EXPECT_EQ((std::vector{y[0], y[128], y[256]}), (std::vector<float>{256, 260, -INFINITY}));
  EXPECT_TRUE(std::isnan(y.back()));
}

TEST_P(BF16, ARowsBytesNeverVary) { ExpectRepeatableBytes(1101, options_); }

TEST_P(BF16, ConvolutionsAreRoundedAndWithinRounding) {
  for (const ConvCase& conv : AllConvCases()) {
    for (const bool residual : {false, true}) {
      SCOPED_TRACE(::testing::PrintToString(conv.shape));
      const Model model = Convolution(conv, residual);
      const TensorMap inputs = RandomInputs(model, 2);
      const TensorMap actual = RunWith(model, inputs, options_);
      const TensorMap exact = RunWith(model, inputs, {.devices = "cpu:0"});
      EXPECT_TRUE(IsClose(actual, exact, 1e-2));
      EXPECT_FALSE(IsClose(actual, exact, 1e-4));
    }
  }
}

TEST_P(BF16, ADirectConvolutionRoundsOnlyItsOperands) {
  for (const auto& [shape, options] : DirectCases()) {
    SCOPED_TRACE(::testing::PrintToString(shape));
    const auto run = [&](const Element& element, const ExecutorOptions& how) {
      const auto values = [&](const Shape& sizes) {
        return Floats(sizes, Matrix(sizes[0], ElementCount(sizes) / sizes[0], element).ToFloats());
      };
      GraphBuilder b;
      const Value x = b.Input("x", DType::kF32, {kBatch, shape[0], shape[1], shape[2]});
      b.Output("y", Conv2d(b.root() / "conv", x, options));
      TensorMap weights;
      for (const auto& [name, sizes] : b.parameters()) weights.Set(name, values(sizes));
      return RunWith(Must(std::move(b).Build(weights)),
                     {{"x", values({2, shape[0], shape[1], shape[2]})}}, how);
    };
    EXPECT_TRUE(IsClose(run(Unchanged, options_), run(Rounded, {.devices = "cpu:0"}), 2e-6));
  }
}

TEST_P(BF16, AnImagesBytesNeverVary) {
  for (const ConvCase& conv : AllConvCases()) ExpectRepeatableImages(conv, options_);
}

TEST_P(BF16, AttentionStaysF32) {
  for (const auto& [keys, size] : {std::pair{32, 32}, {83, 45}}) {
    SCOPED_TRACE(keys);
    GraphBuilder b;
    const Value q = b.Input("q", DType::kF32, {kBatch, 50, 2 * size});
    const Value k = b.Input("k", DType::kF32, {kBatch, keys, 2 * size});
    const Value v = b.Input("v", DType::kF32, {kBatch, keys, 2 * size});
    b.Output("y", Attention(q, k, v, {.heads = 2}));
    const Model model = Seeded(b);
    const TensorMap inputs = RandomInputs(model, 2);
    const TensorMap actual = RunWith(model, inputs, options_);
    const TensorMap exact = RunWith(model, inputs, {.devices = "cpu:0"});
    EXPECT_TRUE(HasSameBytes(actual, exact));
  }
}

INSTANTIATE_TEST_SUITE_P(X86, BF16, ::testing::Values(HWY_SSE2, HWY_AVX2, HWY_AVX3),
                         [](const auto& test) { return hwy::TargetName(test.param); });

using MissingPrecision = WithInstructionSet;

TEST_F(MissingPrecision, BF16BecomesF32AndSaysSo) {
  Use(HWY_SSE2);
  const Model model = SmallMlp();
  const Executor executor =
      Must(Executor::Create(model, {.devices = "cpu:0", .precision = Precision::kBF16}));
  EXPECT_EQ(executor.precision(), Precision::kF32);
  EXPECT_EQ(executor.notes(),
            std::vector<std::string>{
                "running in f32, since this processor has no bf16 instructions (AVX-512 BF16)"});
  const TensorMap inputs = RandomInputs(model, 2);
  EXPECT_TRUE(
      HasSameBytes(Must(executor.Run(inputs)), RunWith(model, inputs, {.devices = "cpu:0"})));
}

TEST_F(MissingPrecision, F16IsRefused) {
  EXPECT_TRUE(
      FailsWith(Executor::Create(SmallMlp(), {.devices = "cpu", .precision = Precision::kF16}),
                {"f32, bf16 or int8, not f16"}));
}

}  // namespace
}  // namespace layertap::testing
