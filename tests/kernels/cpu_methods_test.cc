// The CPU's ways of multiplying, whichever of them this processor would choose.
#include <bit>
#include <cmath>

#include "hwy/targets.h"
#include "layertap/kernels/cpu/cpu_backend.h"
#include "layertap/kernels/cpu/simd.h"
#include "layertap/parallel/executor.h"
#include "layertap/tests/kernels/cases.h"
#include "layertap/tests/support/small_models.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {
namespace {

using Element = std::function<float(float noise, int64_t row, int64_t column)>;

float Unchanged(float noise, int64_t, int64_t) { return noise; }

Tensor Matrix(int64_t rows, int64_t columns, const Element& element) {
  std::vector<float> values = RandomTensor({rows, columns}, rows).ToFloats();
  for (int64_t i = 0; i < rows * columns; ++i) {
    values[i] = element(values[i], i / columns, i % columns);
  }
  return Floats({rows, columns}, values);
}

// From "x" to "y".
Model Product(const Tensor& weight) {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kF32, {kBatch, weight.shape()[1]});
  b.Output("y", LinearWith(b.root() / "fc", x, b.root().Constant("weight", weight)));
  return Seeded(b);
}

TensorMap RunWith(const Model& model, const TensorMap& inputs, const ExecutorOptions& options) {
  const Executor executor = Must(Executor::Create(model, options));
  EXPECT_EQ(executor.precision(), options.precision);
  return Must(executor.Run(inputs));
}

void ExpectRepeatableBytes(const Model& model, const TensorMap& inputs, ExecutorOptions options) {
  const TensorMap all = RunWith(model, inputs, options);
  options.threads = 3;
  for (const int64_t rows : {1, 2, 3, 13}) {
    EXPECT_TRUE(HasSameBytes(RunWith(model, RowsOf(inputs, 1, 1 + rows), options),
                             RowsOf(all, 1, 1 + rows)));
  }
}

class WithInstructionSet : public ::testing::Test {
 protected:
  void Use(int64_t target) {
    if ((hwy::SupportedTargets() & target) == 0) GTEST_SKIP() << "this processor lacks it";
    hwy::SetSupportedTargetsForTest(target);
  }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

class Paired : public WithInstructionSet {
 protected:
  void SetUp() override { Use(HWY_AVX2); }

  static ExecutorOptions Options(bool pair = true) {
    return {.devices = "cpu:0", .backends = {NewCpuBackend({.pair = pair})}};
  }

  // Checks each row alone, so that a large one cannot hide a small one. Returns whether the bytes
  // differ from the plain product's.
  static bool CheckRows(const Tensor& x, const Tensor& weight) {
    const Model model = Product(weight);
    const TensorMap actual = RunWith(model, {{"x", x}}, Options());
    const TensorMap expected = Expected(model, {{"x", x}});
    for (int64_t row = 0; row < x.shape()[0]; ++row) {
      EXPECT_TRUE(IsClose(RowsOf(actual, row, row + 1), RowsOf(expected, row, row + 1), 2e-6))
          << "row " << row;
    }
    return !HasSameBytes(actual, RunWith(model, {{"x", x}}, Options(false)));
  }
};

TEST_F(Paired, EachCaseMatchesTheReferenceWithAndWithoutPairs) {
  for (const auto& [name, model] : ConformanceCases()) {
    if (name.find("conv") == std::string::npos && name.find("linear") == std::string::npos)
      continue;
    const TensorMap inputs = RandomInputs(model, 1);
    const TensorMap expected = Expected(model, inputs);
    for (const bool pair : {false, true}) {
      EXPECT_TRUE(IsClose(RunWith(model, inputs, Options(pair)), expected, 2e-6)) << name;
    }
  }
}

TEST_F(Paired, OddSizesAreRight) {
  for (const int64_t depth : {128, 288, 300}) {
    EXPECT_TRUE(CheckRows(Matrix(7, depth, Unchanged), Matrix(depth / 2 + 67, depth, Unchanged)));
  }
}

TEST_F(Paired, RowsAndFeaturesMayBeOfAnySize) {
  const auto size = [](int64_t i) { return std::pow(10.0F, static_cast<float>(i % 7 * 2 - 6)); };
  const Tensor x = Matrix(7, 128, [&](float noise, int64_t row, int64_t k) {
    return noise * size(k) * std::pow(size(row), 4.0F);
  });
  EXPECT_TRUE(CheckRows(x, Matrix(128, 128, [&](float noise, int64_t n, int64_t k) {
                          return noise * size(n) / size(k);
                        })));
}

TEST_F(Paired, OutliersAndOneSidedValuesAreRight) {
  const Tensor x = Matrix(8, 256, [](float noise, int64_t row, int64_t k) {
    return row % 2 == 0 ? std::abs(noise) + 1 : k == row || k == row + 8 ? 1e4F : noise;
  });
  EXPECT_TRUE(CheckRows(x, Matrix(128, 256, Unchanged)));
}

TEST_F(Paired, SparseOrPatternedWeightsStayPlain) {
  const Tensor x = Matrix(3, 128, Unchanged);
  EXPECT_FALSE(CheckRows(x, Matrix(128, 128, [](float noise, int64_t n, int64_t k) {
                           return n / 64 == k / 64 ? noise : 0;
                         })));
  EXPECT_FALSE(CheckRows(x, Matrix(128, 128, [](float noise, int64_t n, int64_t k) {
                           return k == n || k == (n ^ 8) ? 1000 : noise;
                         })));
}

TEST_F(Paired, ZerosStayExactAndANaNStaysInItsRow) {
  const Tensor x = Matrix(3, 128, [](float noise, int64_t row, int64_t k) {
    return row == 0 ? 0 : row == 1 && k == 5 ? NAN : noise;
  });
  const Model model = Product(Matrix(
      128, 128, [](float noise, int64_t n, int64_t k) { return n == 9 || k == 5 ? 0 : noise; }));
  const std::vector<float> y = Must(RunWith(model, {{"x", x}}, Options()).Get("y")).ToFloats();
  for (size_t n = 0; n < 128; ++n) {
    EXPECT_EQ(y[n], 0);
    EXPECT_TRUE(std::isnan(y[128 + n]));
    EXPECT_EQ(std::abs(y[256 + n]) > 0, n != 9);
  }
}

TEST_F(Paired, AWeightThatIsNotFiniteSpoilsOnlyItsColumn) {
  for (const float bad : {NAN, INFINITY}) {
    const Model model = Product(Matrix(128, 128, [&](float noise, int64_t n, int64_t k) {
      return n == 9 && k == 5 ? bad : noise;
    }));
    const std::vector<float> y =
        Must(RunWith(model, RandomInputs(model, 1), Options()).Get("y")).ToFloats();
    for (size_t n = 0; n < y.size(); ++n) EXPECT_EQ(std::isfinite(y[n]), n != 9) << n;
  }
}

TEST_F(Paired, ARowsBytesNeverVary) {
  ExpectRepeatableBytes(Product(Matrix(200, 288, Unchanged)), {{"x", Matrix(30, 288, Unchanged)}},
                        Options());
}

// AVX-512 has the instruction, and the others imitate it.
class BF16 : public WithInstructionSet, public ::testing::WithParamInterface<int64_t> {
 protected:
  void SetUp() override {
    if (GetParam() == HWY_AVX3 && !cpu::HasBF16()) GTEST_SKIP() << "this processor lacks it";
    Use(GetParam());
  }

  const ExecutorOptions options_ = {.devices = "cpu:0",
                                    .precision = Precision::kBF16,
                                    .backends = {NewCpuBackend({.imitate_bf16 = true})}};
};

TEST_P(BF16, EachCaseIsWithinRounding) {
  for (const auto& [name, model] : ConformanceCases()) {
    const TensorMap inputs = RandomInputs(model, 1);
    EXPECT_TRUE(IsClose(RunWith(model, inputs, options_), Expected(model, inputs), 1e-2)) << name;
  }
}

TEST_P(BF16, OnlyTheOperandsAreRounded) {
  const auto rounded = [](float noise, int64_t, int64_t) {
    const float unit = std::ldexp(1.0F, std::ilogb(noise) - 7);
    return noise == 0 ? 0 : std::nearbyint(noise / unit) * unit;
  };
  for (const int64_t depth : {128, 147, 257, 543}) {
    EXPECT_TRUE(IsClose(
        RunWith(Product(Matrix(131, depth, Unchanged)), {{"x", Matrix(14, depth, Unchanged)}},
                options_),
        Expected(Product(Matrix(131, depth, rounded)), {{"x", Matrix(14, depth, rounded)}}), 2e-6))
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

TEST_P(BF16, ARowsBytesNeverVary) {
  ExpectRepeatableBytes(Product(Matrix(200, 301, Unchanged)), {{"x", Matrix(30, 301, Unchanged)}},
                        options_);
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
                {"f32 or bf16, not f16"}));
}

}  // namespace
}  // namespace layertap::testing
