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

// A chunk of rows is several blocks, and threads split it by rows or by columns.
void ExpectRepeatableBytes(int64_t depth, ExecutorOptions options) {
  for (const int64_t tokens : {1, 101}) {
    GraphBuilder b;
    const Value x = b.Input("x", DType::kF32, {kBatch, tokens, depth});
    b.Output("y", Linear(b.root() / "fc", x, {.out = 200}));
    const Model model = Seeded(b);
    const Tensor rows = Matrix(7 * tokens, depth, [](float noise, int64_t row, int64_t k) {
      return row % 5 == 0 && k == 3 ? 1e5F : noise;
    });
    const TensorMap inputs = {{"x", Floats({7, tokens, depth}, rows.ToFloats())}};
    options.threads = 1;
    const TensorMap all = RunWith(model, inputs, options);
    options.threads = 3;
    for (const int64_t end : {2, 3, 7}) {
      EXPECT_TRUE(
          HasSameBytes(RunWith(model, RowsOf(inputs, 1, end), options), RowsOf(all, 1, end)));
    }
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

  // Checks each element beside the size of its own terms, so that a large one cannot hide a small
  // one. Returns whether the bytes differ from the plain product's.
  static bool CheckElements(const Tensor& x, const Tensor& weight) {
    const Model model = Product(weight);
    const TensorMap actual = RunWith(model, {{"x", x}}, Options());
    const std::vector<float> y = Must(actual.Get("y")).ToFloats();
    const int64_t columns = weight.shape()[0];
    const int64_t depth = weight.shape()[1];
    int64_t wrong = 0;
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      const float* a = x.values<float>().data() + i / columns * depth;
      const float* b = weight.values<float>().data() + i % columns * depth;
      double sum = 0;
      double size = 0;
      for (int64_t k = 0; k < depth; ++k) {
        sum += double{a[k]} * b[k];
        size += std::abs(double{a[k]} * b[k]);
      }
      wrong += std::abs(y[i] - sum) <= 2e-6 * size ? 0 : 1;
    }
    EXPECT_EQ(wrong, 0);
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
    EXPECT_TRUE(
        CheckElements(Matrix(7, depth, Unchanged), Matrix(depth / 2 + 67, depth, Unchanged)));
  }
}

TEST_F(Paired, RowsAndFeaturesMayBeOfAnySize) {
  const auto size = [](int64_t i) { return std::pow(10.0F, static_cast<float>(i % 7 * 2 - 6)); };
  const Tensor x = Matrix(7, 128, [&](float noise, int64_t row, int64_t k) {
    return noise * size(k) * std::pow(size(row), 4.0F);
  });
  EXPECT_TRUE(CheckElements(x, Matrix(128, 128, [&](float noise, int64_t n, int64_t k) {
                              return noise * size(n) / size(k);
                            })));
}

TEST_F(Paired, OutliersAndOneSidedValuesAreRight) {
  const Tensor x = Matrix(8, 256, [](float noise, int64_t row, int64_t k) {
    return row % 2 == 0 ? std::abs(noise) + 1 : k == row || k == row + 8 ? 1e4F : noise;
  });
  EXPECT_TRUE(CheckElements(x, Matrix(128, 256, Unchanged)));
}

TEST_F(Paired, HugeInputsThatSomeColumnsIgnoreDoNotDrownTheRest) {
  for (const int64_t huge : {1, 5, 7, 8, 40}) {
    for (const int64_t ignoring : {1, 100}) {
      SCOPED_TRACE(::testing::Message() << huge << " inputs, " << ignoring << " columns");
      const Tensor x = Matrix(7, 256, [&](float noise, int64_t row, int64_t k) {
        return k < huge && row != 2 ? noise * 1e6F : noise;
      });
      CheckElements(x, Matrix(128, 256, [&](float noise, int64_t n, int64_t k) {
                      return k < huge && n < ignoring ? noise * 1e-6F : noise;
                    }));
    }
  }
}

TEST_F(Paired, AnInfiniteInputKeepsItsSign) {
  const Tensor weight = Matrix(128, 128, Unchanged);
  const Tensor x =
      Matrix(1, 128, [](float noise, int64_t, int64_t k) { return k == 5 ? INFINITY : noise; });
  const std::vector<float> y =
      Must(RunWith(Product(weight), {{"x", x}}, Options()).Get("y")).ToFloats();
  for (size_t n = 0; n < y.size(); ++n)
    EXPECT_EQ(y[n], weight.values<float>()[n * 128 + 5] * INFINITY);
}

TEST_F(Paired, SparseOrPatternedWeightsStayPlain) {
  const Tensor x = Matrix(3, 128, Unchanged);
  EXPECT_FALSE(CheckElements(x, Matrix(128, 128, [](float noise, int64_t n, int64_t k) {
                               return n / 64 == k / 64 ? noise : 0;
                             })));
  EXPECT_FALSE(CheckElements(x, Matrix(128, 128, [](float noise, int64_t n, int64_t k) {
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

TEST_F(Paired, ARowsBytesNeverVary) { ExpectRepeatableBytes(288, Options()); }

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

TEST_P(BF16, ARowsBytesNeverVary) { ExpectRepeatableBytes(301, options_); }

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
