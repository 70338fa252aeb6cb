// The paired f32 product.
#include <cmath>

#include "layertap/tests/kernels/cpu_methods.h"

namespace layertap::testing {
namespace {

class Paired : public WithInstructionSet {
 protected:
  void SetUp() override { Use(HWY_AVX2); }

  static ExecutorOptions Options(bool pair = true) {
    return {.devices = "cpu:0", .backends = {NewCpuBackend({.pair = pair})}};
  }

  // Returns whether the bytes differ from the plain product's.
  static bool CheckElements(const Tensor& x, const Tensor& weight) {
    const Model model = Product(weight);
    const TensorMap actual = RunWith(model, {{"x", x}}, Options());
    ExpectElements(Must(actual.Get("y")).ToFloats(), x, weight, 2e-6);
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

}  // namespace
}  // namespace layertap::testing
