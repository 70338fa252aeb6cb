// The product in 8-bit integers.
#include <bit>
#include <cmath>

#include "layertap/kernels/cpu/simd/int8.h"
#include "layertap/tests/kernels/cpu_methods.h"

namespace layertap::testing {
namespace {

// Of a whole result. Rounding numbers of size 21 and 42 gives 0.015.
constexpr double kInt8Tolerance = 0.02;

std::vector<ConvCase> DirectInt8Cases() {
  return {{{128, 5, 7}, {.out = 72, .bias = true}},
          {{130, 5, 6}, {.out = 33, .stride = 2}},
          {{128, 4, 3}, {.out = 32, .stride = 3, .pad = 2}},
          {{136, 9, 8}, {.out = 40, .kernel = 3, .stride = 2, .pad = 1, .bias = true}},
          {{128, 5, 6}, {.out = 32, .kernel = 3, .pad = 2, .dilation = 2}},
          {{128, 5, 7}, {.out = 32, .kernel = 2, .stride = 2}}};
}

std::vector<ConvCase> WinogradInt8Cases() {
  return {{{128, 14, 13}, {.out = 32, .kernel = 3, .pad = 1, .bias = true}},
          {{144, 11, 9}, {.out = 80, .kernel = 3}}};
}

ExecutorOptions InInt8(std::optional<bool> imitate_vnni) {
  return {.devices = "cpu:0",
          .precision = Precision::kInt8,
          .backends = {NewCpuBackend({.imitate_vnni = imitate_vnni})}};
}

class Int8 : public WithInstructionSet, public ::testing::WithParamInterface<int64_t> {
 protected:
  void SetUp() override { Use(GetParam()); }

  // Also expects the same bytes from each way of multiplying that this processor has or imitates.
  TensorMap Run(const Model& model, const TensorMap& inputs) const {
    TensorMap result = RunWith(model, inputs, options_);
    EXPECT_TRUE(HasSameBytes(RunWith(model, inputs, InInt8(true)), result));
    if (cpu::HasAvx2() && cpu::BestByteProducts() == cpu::ByteProducts::kQuads) {
      EXPECT_TRUE(HasSameBytes(RunWith(model, inputs, InInt8(std::nullopt)), result));
    }
    return result;
  }

  std::vector<float> Multiply(const Tensor& x, const Tensor& weight) const {
    return Must(RunWith(Product(weight), {{"x", x}}, options_).Get("y")).ToFloats();
  }

  void ExpectRounded(const Model& model, const TensorMap& inputs, double tolerance) const {
    const TensorMap actual = Run(model, inputs);
    const TensorMap exact = RunWith(model, inputs, {.devices = "cpu:0"});
    EXPECT_TRUE(IsClose(actual, exact, tolerance));
    EXPECT_FALSE(IsClose(actual, exact, 1e-4));
  }

  const ExecutorOptions options_ = InInt8(false);
};

TEST_P(Int8, OddSizesAreRight) {
  for (const auto& [rows, depth, columns] :
       {std::tuple{1, 128, 320}, {3, 129, 131}, {11, 191, 130}, {16, 1100, 150}}) {
    SCOPED_TRACE(depth);
    ExpectRounded(Product(Matrix(columns, depth, Unchanged)),
                  {{"x", Matrix(rows, depth, Unchanged)}}, kInt8Tolerance);
  }
}

TEST_P(Int8, BiasResidualAndActivationAreApplied) {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kF32, {kBatch, 7, 130});
  b.Output("y", Gelu(Abs(x) + Linear(b.root() / "fc", x, {.out = 130})));
  const Model model = Seeded(b);
  ExpectRounded(model, RandomInputs(model, 2), kInt8Tolerance);
}

TEST_P(Int8, RowsAndColumnsMayBeOfAnySize) {
  const auto sized = [](float noise, int64_t i, int64_t) {
    return noise * std::pow(10.0F, static_cast<float>(i % 7 * 3 - 9));
  };
  const Tensor x = Matrix(7, 256, sized);
  const Tensor weight = Matrix(70, 256, sized);
  ExpectElements(Multiply(x, weight), x, weight, kInt8Tolerance / 2);
}

TEST_P(Int8, AnOutlierBlursOnlyTheColumnsThatUseItsGroup) {
  const Tensor x =
      Matrix(5, 256, [](float noise, int64_t, int64_t k) { return k == 70 ? 1e6F : noise; });
  const Tensor weight = Matrix(
      64, 256, [](float noise, int64_t n, int64_t k) { return n > 0 && k / 64 == 1 ? 0 : noise; });
  const std::vector<float> y = Multiply(x, weight);
  ExpectElements(y, x, weight, 0.5);
  const Tensor calm =
      Matrix(5, 256, [](float noise, int64_t, int64_t k) { return k == 70 ? 0 : noise; });
  const std::vector<float> without = Multiply(calm, weight);
  for (size_t i = 0; i < y.size(); ++i) EXPECT_EQ(y[i] == without[i], i % 64 > 0) << i;
}

// Each pair of these groups is multiplied by the loops themselves. They are given as they will be
// after the rotation, where they make the largest sums of a half, of a pair and of one number.
TEST_P(Int8, TheLargestSumsNeitherOverflowNorSaturate) {
  const std::function<float(int)> shapes[] = {
      [](int) { return 1; },
      [](int i) { return i < 32 ? 1 : -1; },
      [](int i) { return i % 32 < 31; },
      [](int i) { return i % 32 < 5; },
      [](int i) { return i % 16 == 0; },
      [](int i) { return i % 16 == 0 ? 1 - i % 32 / 8 : 0; },
      [](int i) { return i % 32 == 0    ? 1
                         : i % 32 == 16 ? 0.4F
                                        : 0; },
      [](int i) { return i == 0; }};
  std::vector<std::vector<float>> groups;
  for (const auto& shape : shapes) {
    for (const float sign : {1.0F, -1.0F}) {
      std::vector<float>& group = groups.emplace_back(64);
      for (unsigned i = 0; i < 64 * 64; ++i) {
        group[i / 64] += shape(i % 64) * (std::popcount(i / 64 & i % 64) % 2 == 0 ? sign : -sign);
      }
    }
  }
  const std::vector<float> factors(64, 0.125F);
  const int64_t offset = 0;
  for (const auto way :
       {cpu::ByteProducts::kPairs, cpu::ByteProducts::kImitatedQuads, cpu::BestByteProducts()}) {
    const cpu::Int8Loops& loops = cpu::Int8LoopsFor(way);
    for (const std::vector<float>& a : groups) {
      for (const std::vector<float>& b : groups) {
        cpu::Word row[cpu::kInputGroupWords];
        cpu::Word panel[cpu::kWeightGroupRows * cpu::kMaxPanelColumns] = {};
        loops.round_rows({cpu::AsWords(a.data()), 64}, 1, 64, factors.data(), row);
        loops.round_column(b.data(), 64, factors.data(), panel);
        float result = 0;
        loops.multiply({.a = {row},
                        .rows = 1,
                        .offsets = &offset,
                        .groups = 1,
                        .b = panel,
                        .columns = 1,
                        .ahead = panel,
                        .shares = 1,
                        .c = &result});
        double ab = 0, aa = 0, bb = 0;
        for (int i = 0; i < 64; ++i) {
          ab += a[i] * b[i];
          aa += a[i] * a[i];
          bb += b[i] * b[i];
        }
        // Here all roundings can go one way, and add their full 2.83 to both lengths.
        EXPECT_NEAR(result, ab, (2.83 / 127 + 2.83 / 249) * std::sqrt(aa * bb));
      }
    }
  }
}

TEST_P(Int8, ZerosStayExactAndWhatIsOutOfRangeSpoilsItsRow) {
  const Tensor weight = Matrix(
      64, 130, [](float noise, int64_t n, int64_t k) { return n == 9 || k == 5 ? 0 : noise; });
  for (const auto& [at, bad] : {std::pair{5, NAN}, {5, INFINITY}, {129, -INFINITY}, {70, 1e25F}}) {
    const Tensor x = Matrix(3, 130, [at = at, bad = bad](float noise, int64_t row, int64_t k) {
      return row == 0 ? 0 : row == 1 && k == at ? bad : noise;
    });
    const std::vector<float> y = Multiply(x, weight);
    for (size_t n = 0; n < 64; ++n) {
      EXPECT_EQ(y[n], 0);
      EXPECT_TRUE(std::isnan(y[64 + n]));
      EXPECT_EQ(std::abs(y[128 + n]) > 0, n != 9);
    }
  }
}

TEST_P(Int8, AWeightThatIsNotFiniteSpoilsOnlyItsColumn) {
  for (const float bad : {NAN, INFINITY}) {
    const Tensor weight = Matrix(
        64, 128, [&](float noise, int64_t n, int64_t k) { return n == 9 && k == 5 ? bad : noise; });
    const std::vector<float> y = Multiply(Matrix(1, 128, Unchanged), weight);
    for (size_t n = 0; n < y.size(); ++n) EXPECT_EQ(std::isfinite(y[n]), n != 9) << n;
  }
}

TEST_P(Int8, NarrowAndGroupedLayersAreNotRoundedToBytes) {
  for (const ConvCase& conv : {ConvCase{{127, 3, 3}, {.out = 128}},
                               {{128, 3, 3}, {.out = 31}},
                               {{64, 8, 8}, {.out = 64, .kernel = 3, .stride = 2}},
                               {{256, 3, 3}, {.out = 64, .groups = 2}}}) {
    const Model model = Convolution(conv);
    const TensorMap inputs = RandomInputs(model, 1);
    EXPECT_TRUE(IsClose(RunWith(model, inputs, options_), Expected(model, inputs), 2e-4));
  }
}

TEST_P(Int8, ConvolutionsAreRight) {
  // Winograd's method magnifies the error of noise about four times.
  for (const auto& [cases, growth] : {std::pair{DirectInt8Cases(), 1}, {WinogradInt8Cases(), 4}}) {
    for (const ConvCase& conv : cases) {
      for (const bool residual : {false, true}) {
        SCOPED_TRACE(::testing::PrintToString(conv.shape));
        const Model model = Convolution(conv, residual);
        ExpectRounded(model, RandomInputs(model, 2), growth * kInt8Tolerance);
      }
    }
  }
}

TEST_P(Int8, BytesNeverVary) {
  ExpectRepeatableBytes(150, options_);
  for (const ConvCase& conv :
       {DirectInt8Cases()[1], DirectInt8Cases()[3], WinogradInt8Cases()[0]}) {
    ExpectRepeatableImages(conv, options_);
  }
}

INSTANTIATE_TEST_SUITE_P(X86, Int8, ::testing::Values(HWY_SSE2, HWY_AVX2, HWY_AVX3),
                         [](const auto& test) { return hwy::TargetName(test.param); });

using Int8WithoutAvx2 = WithInstructionSet;

TEST_F(Int8WithoutAvx2, RunsInF32AndSaysSo) {
  Use(HWY_SSE2);
  if (IsSkipped()) return;
  const Executor executor =
      Must(Executor::Create(Product(Matrix(32, 128, Unchanged)), InInt8(std::nullopt)));
  EXPECT_EQ(executor.precision(), Precision::kF32);
  EXPECT_EQ(executor.notes().at(0),
            "running in f32, since this processor lacks the instructions for int8 (AVX2)");
}

}  // namespace
}  // namespace layertap::testing
