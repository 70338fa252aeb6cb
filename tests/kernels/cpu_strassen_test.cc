// The CPU's products with Strassen's algorithm, which wide layers of pictures take.
#include "layertap/tests/kernels/cpu_methods.h"

namespace layertap::testing {
namespace {

// Wide enough for every instruction set. The terms are two passes, and leave part of a vector.
constexpr int64_t kTerms = 517;
constexpr int64_t kOutputs = 509;
// An odd number, so that each image's last position has no partner.
constexpr int64_t kPositions = 129;

class Strassen : public WithInstructionSet, public ::testing::WithParamInterface<int64_t> {
 protected:
  void SetUp() override { Use(GetParam()); }

  // `x` is one row's [kPositions, kTerms]. With four axes the model takes it for a picture.
  static std::vector<float> Multiply(const Tensor& x, const Tensor& weight, const Shape& shape) {
    GraphBuilder b;
    Dims dims = ToDims(shape);
    dims[0] = kBatch;
    const Value input = b.Input("x", DType::kF32, dims);
    b.Output("y", LinearWith(b.root() / "fc", input, b.root().Constant("weight", weight)));
    const TensorMap y = RunWith(Seeded(b), {{"x", Must(x.Reshaped(shape))}}, {.devices = "cpu:0"});
    return y.Find("y")->ToFloats();
  }

  const Shape picture_ = {1, 3, kPositions / 3, kTerms};
};

TEST_P(Strassen, NoRowTermOrColumnSwampsItsPartner) {
  const auto scale = [](int64_t i, int64_t period) { return i % period == 0 ? 1e5F : 1.0F; };
  const Tensor x = Matrix(kPositions, kTerms, [&](float noise, int64_t row, int64_t k) {
    return row == 7 ? 0 : noise * scale(row, 5) * scale(k, 3);
  });
  const Tensor weight = Matrix(kOutputs, kTerms, [&](float noise, int64_t n, int64_t k) {
    return n == 9 ? 0 : noise * scale(n, 7) / scale(k, 3);
  });
  ExpectElements(Multiply(x, weight, picture_), x, weight, 3e-7);
}

TEST_P(Strassen, OnlyInPicturesDoesAPositionRoundWithItsNeighbour) {
  const Tensor weight = Matrix(kOutputs, kTerms, Unchanged);
  const auto first_position = [&](float change, const Shape& shape) {
    const Tensor x = Matrix(kPositions, kTerms, [&](float noise, int64_t row, int64_t k) {
      return row == 1 && k % 2 == 0 ? noise + change : noise;
    });
    std::vector<float> y = Multiply(x, weight, shape);
    y.resize(kOutputs);
    return y;
  };
  EXPECT_NE(first_position(0, picture_), first_position(1, picture_));
  const Shape text = {1, kPositions, kTerms};
  EXPECT_EQ(first_position(0, text), first_position(1, text));
}

TEST_P(Strassen, ANumberThatIsNotFiniteSpoilsOnlyItsOwnPosition) {
  const Tensor x = Matrix(kPositions, kTerms, [](float noise, int64_t row, int64_t k) {
    return row == 2 && k == 0 ? NAN : row == 5 && k == kTerms - 1 ? INFINITY : noise;
  });
  const std::vector<float> y = Multiply(x, Matrix(kOutputs, kTerms, Unchanged), picture_);
  int64_t wrong = 0;
  for (int64_t i = 0; i < std::ssize(y); ++i) {
    wrong += std::isfinite(y[i]) == (i / kOutputs == 2 || i / kOutputs == 5);
  }
  EXPECT_EQ(wrong, 0);
}

TEST_P(Strassen, PositionsOfTwoPicturesAreNeverPaired) {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kF32, {kBatch, 1, kPositions, 384});
  const Value interleaved = Reshape(Transpose(x, {2, 1, 0, 3}), {kBatch * kPositions, 384});
  const Value y = Linear(b.root() / "fc", interleaved, {.out = 384});
  b.Output("y", Transpose(Reshape(y, {kPositions, kBatch, 384}), {1, 0, 2}));
  const Model model = Seeded(b);
  const TensorMap inputs = RandomInputs(model, 2);
  EXPECT_TRUE(HasSameBytes(RowsOf(RunWith(model, inputs, {.devices = "cpu:0"}), 0, 1),
                           RunWith(model, RowsOf(inputs, 0, 1), {.devices = "cpu:0"})));
}

// Windows, a bias, a residual, both kinds of activation, and a gate.
TEST_P(Strassen, LayersMatchTheBlockedProductAndKeepTheirBytes) {
  const int64_t width = GetParam() == HWY_AVX3 ? 384 : 128;
  const auto build = [&](bool of_pictures) {
    GraphBuilder b;
    const Scope s = b.root();
    const Dims image = {kBatch, 100, 26, 22};
    const Value input =
        b.Input("x", DType::kF32, of_pictures ? image : Dims{kBatch, 100 * 26 * 22});
    Value x = Reshape(input, image);
    x = Gelu(Conv2d(s / "windows", x, {.out = width, .kernel = 3, .stride = 2, .pad = 1}));
    x = Relu(Abs(x) + Conv2d(s / "residual", x, {.out = width, .bias = true}));
    const Value gate = Sigmoid(Mean(x, {.axes = {2, 3}, .keep_axes = true}));
    b.Output("y", Conv2d(s / "gated", x * gate, {.out = 3 * width}));
    return Seeded(b);
  };
  const Model model = build(true);
  const TensorMap inputs = RandomInputs(model, 3);
  const TensorMap all = RunWith(model, inputs, {.devices = "cpu:0", .threads = 1});
  const TensorMap one = RowsOf(inputs, 1, 2);
  const TensorMap blocked =
      RunWith(build(false), {{"x", Must(one.Find("x")->Reshaped({1, 100 * 26 * 22}))}},
              {.devices = "cpu:0"});
  EXPECT_TRUE(IsClose(RowsOf(all, 1, 2), blocked, 2e-6));
  EXPECT_FALSE(HasSameBytes(RowsOf(all, 1, 2), blocked));
  const Executor threaded = Must(Executor::Create(model, {.devices = "cpu:0", .threads = 5}));
  for (const int64_t first : {1, 2}) {
    EXPECT_TRUE(HasSameBytes(Must(threaded.Run(RowsOf(inputs, first, 3))), RowsOf(all, first, 3)));
  }
}

INSTANTIATE_TEST_SUITE_P(X86, Strassen, ::testing::Values(HWY_SSE2, HWY_AVX2, HWY_AVX3),
                         [](const auto& test) { return hwy::TargetName(test.param); });

}  // namespace
}  // namespace layertap::testing
