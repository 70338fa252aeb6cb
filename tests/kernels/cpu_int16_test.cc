// The product in 16-bit integers, which narrow layers use in bf16.
#include <cmath>

#include "layertap/tests/kernels/cpu_methods.h"

namespace layertap::testing {
namespace {

// A tenth of bf16's error.
constexpr double kInt16Tolerance = 2e-4;

std::vector<ConvCase> ConvCases() {
  return {{{64, 13, 12}, {.out = 256, .bias = true}},
          {{300, 5, 4}, {.out = 40, .stride = 2}},
          {{33, 9, 8}, {.out = 64, .kernel = 3, .stride = 2, .pad = 1}},
          // Pictures, however wide the layer: in strips and in patches.
          {{4, 26, 3}, {.out = 128, .kernel = 7, .pad = 3}},
          {{3, 28, 42}, {.out = 130, .kernel = 14, .stride = 14}},
          // By Winograd's method.
          {{64, 23, 22}, {.out = 64, .kernel = 3, .pad = 1, .bias = true}},
          {{272, 7, 7}, {.out = 32, .kernel = 3, .pad = 1}}};
}

class Int16 : public InBF16 {
 protected:
  std::vector<float> Multiply(const Tensor& x, const Tensor& weight) const {
    return Must(RunWith(Product(weight), {{"x", x}}, options_).Get("y")).ToFloats();
  }

  // Returns whether the product was rounded.
  bool CheckElements(const Tensor& x, const Tensor& weight) const {
    const std::vector<float> y = Multiply(x, weight);
    ExpectElements(y, x, weight, kInt16Tolerance);
    const ExecutorOptions plain = {.devices = "cpu:0"};
    return y != Must(RunWith(Product(weight), {{"x", x}}, plain).Get("y")).ToFloats();
  }
};

TEST_P(Int16, OddSizesAreRight) {
  for (const int64_t depth : {32, 47, 64, 147, 256, 257, 543}) {
    EXPECT_TRUE(CheckElements(Matrix(29, depth, Unchanged), Matrix(67, depth, Unchanged)));
  }
}

TEST_P(Int16, RowsAndFeaturesMayBeOfAnySize) {
  const auto size = [](int64_t i) { return std::pow(10.0F, static_cast<float>(i % 7 * 2 - 6)); };
  const Tensor x = Matrix(
      7, 64, [&](float noise, int64_t row, int64_t k) { return noise * size(k) * size(row); });
  EXPECT_TRUE(CheckElements(x, Matrix(128, 64, [&](float noise, int64_t n, int64_t k) {
                              return noise * size(n) / size(k);
                            })));
}

TEST_P(Int16, TheLargestSumsAndIntegersDoNotOverflow) {
  const auto sign = [](float, int64_t row, int64_t) { return row % 2 == 0 ? 1 : -1; };
  const auto spike = [](float noise, int64_t row, int64_t k) {
    return k == row ? 100 : std::copysign(1.0F, noise);
  };
  // Here all roundings can go one way, and add their full 8 to both lengths.
  constexpr double kWorst = 8.0 / 32700 + 8.0 / 65400;
  for (const int64_t depth : {32, 200, 256}) {
    for (const Element& element : {Element(sign), Element(spike)}) {
      const Model model = Product(Matrix(32, depth, element));
      const TensorMap inputs = {{"x", Matrix(32, depth, element)}};
      EXPECT_TRUE(IsClose(RunWith(model, inputs, options_), Expected(model, inputs), kWorst));
    }
  }
}

TEST_P(Int16, AnInputThatOnlyEmptiedColumnsUseDoesNotDrownTheRest) {
  const Tensor x =
      Matrix(7, 64, [](float noise, int64_t, int64_t k) { return k == 5 ? 1e3F : noise; });
  const Tensor weight = Matrix(64, 64, [](float noise, int64_t n, int64_t k) {
    return n < 32 || k == 5 ? noise * 1e-8F : noise;
  });
  const TensorMap inputs = {{"x", x}};
  EXPECT_TRUE(IsClose(RunWith(Product(weight), inputs, options_), Expected(Product(weight), inputs),
                      kInt16Tolerance));
}

TEST_P(Int16, NoColumnIsSpoiledByTheOthersSizes) {
  const Tensor x = Matrix(7, 64, Unchanged);
  for (const float large : {1e2F, 1e4F, 1e6F}) {
    for (const int64_t used : {1, 8, 56}) {
      SCOPED_TRACE(::testing::Message() << large << " on " << used << " inputs");
      // One column is far larger than the others in some rows.
      const Tensor weight = Matrix(64, 64, [&](float noise, int64_t n, int64_t k) {
        return n == 0 && k < used ? noise * large : noise;
      });
      // The limit is bf16's error.
      ExpectElements(Multiply(x, weight), x, weight, 10 * kInt16Tolerance);
    }
  }
  // Training has all but emptied some rows, and one column everywhere.
  CheckElements(x, Matrix(64, 64, [](float noise, int64_t n, int64_t k) {
                  return n == 3 ? noise * 1e-7F : k < 12 ? noise * 1e-9F : noise;
                }));
}

TEST_P(Int16, SparseOrTinyLayersStayPlain) {
  const Tensor x =
      Matrix(3, 64, [](float noise, int64_t, int64_t k) { return k == 5 ? noise * 1e6F : noise; });
  const Element kinds[] = {
      [](float noise, int64_t n, int64_t k) { return n / 32 == k / 32 ? noise : noise * 1e-6F; },
      [](float noise, int64_t n, int64_t k) { return n == 9 && k == 5 ? 0 : noise; },
      [](float noise, int64_t, int64_t k) { return noise * (k < 8 ? 1e-19F : 5e-21F); }};
  for (const Element& kind : kinds) EXPECT_FALSE(CheckElements(x, Matrix(64, 64, kind)));
  EXPECT_FALSE(CheckElements(x, Matrix(31, 64, Unchanged)));
}

TEST_P(Int16, ZerosStayExactAndWhatIsOutOfRangeSpoilsItsRow) {
  const Tensor weight = Matrix(
      64, 64, [](float noise, int64_t n, int64_t k) { return n == 9 || k == 5 ? 0 : noise; });
  for (const auto& [at, bad] : {std::pair{5, NAN}, {5, INFINITY}, {6, -INFINITY}, {6, 1e25F}}) {
    const Tensor x = Matrix(3, 64, [at = at, bad = bad](float noise, int64_t row, int64_t k) {
      return row == 0 ? 0 : row == 1 && k == at ? bad : noise;
    });
    const std::vector<float> y = Multiply(x, weight);
    for (size_t n = 0; n < 64; ++n) {
      EXPECT_EQ(y[n], 0);
      EXPECT_FALSE(std::isfinite(y[64 + n]));
      EXPECT_EQ(std::abs(y[128 + n]) > 0, n != 9);
    }
  }
}

TEST_P(Int16, AWeightThatIsNotFiniteSpoilsOnlyItsColumn) {
  for (const float bad : {NAN, INFINITY}) {
    const Tensor weight = Matrix(
        64, 64, [&](float noise, int64_t n, int64_t k) { return n == 9 && k == 5 ? bad : noise; });
    const std::vector<float> y = Multiply(Matrix(1, 64, Unchanged), weight);
    for (size_t n = 0; n < y.size(); ++n) EXPECT_EQ(std::isfinite(y[n]), n != 9) << n;
  }
}

TEST_P(Int16, ConvolutionsAreRoundedFarLessThanInBF16) {
  for (const ConvCase& conv : ConvCases()) {
    for (const bool residual : {false, true}) {
      SCOPED_TRACE(::testing::PrintToString(conv.shape));
      const Model model = Convolution(conv, residual);
      const TensorMap inputs = RandomInputs(model, 2);
      const TensorMap actual = RunWith(model, inputs, options_);
      const TensorMap exact = RunWith(model, inputs, {.devices = "cpu:0"});
      // Winograd's method magnifies the error about four times.
      EXPECT_TRUE(IsClose(actual, exact, 4 * kInt16Tolerance));
      EXPECT_FALSE(IsClose(actual, exact, 1e-5));
    }
  }
}

TEST_P(Int16, BytesNeverVary) {
  ExpectRepeatableBytes(77, options_);
  for (const ConvCase& conv : ConvCases()) ExpectRepeatableImages(conv, options_);
}

INSTANTIATE_TEST_SUITE_P(X86, Int16, ::testing::Values(HWY_SSE2, HWY_AVX2, HWY_AVX3),
                         [](const auto& test) { return hwy::TargetName(test.param); });

}  // namespace
}  // namespace layertap::testing
