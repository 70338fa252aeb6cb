// For tests of the CPU's ways of multiplying, whichever of them this processor would choose.
#ifndef LAYERTAP_TESTS_KERNELS_CPU_METHODS_H_
#define LAYERTAP_TESTS_KERNELS_CPU_METHODS_H_

#include <cmath>

#include "hwy/targets.h"
#include "layertap/kernels/cpu/cpu_backend.h"
#include "layertap/kernels/cpu/simd/simd.h"
#include "layertap/parallel/executor.h"
#include "layertap/tests/kernels/cases.h"
#include "layertap/tests/support/small_models.h"
#include "layertap/tests/support/status.h"
#include "layertap/tests/support/tensors.h"

namespace layertap::testing {

using Element = std::function<float(float noise, int64_t row, int64_t column)>;

inline float Unchanged(float noise, int64_t, int64_t) { return noise; }

inline Tensor Matrix(int64_t rows, int64_t columns, const Element& element) {
  std::vector<float> values = RandomTensor({rows, columns}, rows).ToFloats();
  for (int64_t i = 0; i < rows * columns; ++i) {
    values[i] = element(values[i], i / columns, i % columns);
  }
  return Floats({rows, columns}, values);
}

// From "x" to "y".
inline Model Product(const Tensor& weight) {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kF32, {kBatch, weight.shape()[1]});
  b.Output("y", LinearWith(b.root() / "fc", x, b.root().Constant("weight", weight)));
  return Seeded(b);
}

// Checks each element of that product beside the size of its own terms, so that a large one cannot
// hide a small one.
inline void ExpectElements(const std::vector<float>& y, const Tensor& x, const Tensor& weight,
                           double tolerance) {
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
    wrong += std::abs(y[i] - sum) <= tolerance * size ? 0 : 1;
  }
  EXPECT_EQ(wrong, 0) << "at a depth of " << depth;
}

inline TensorMap RunWith(const Model& model, const TensorMap& inputs,
                         const ExecutorOptions& options) {
  const Executor executor = Must(Executor::Create(model, options));
  EXPECT_EQ(executor.precision(), options.precision);
  return Must(executor.Run(inputs));
}

// A chunk of rows is several blocks, and threads split it by rows or by columns.
inline void ExpectRepeatableBytes(int64_t depth, ExecutorOptions options) {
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

struct ConvCase {
  // Of one image: channels, height and width.
  Shape shape;
  Conv2dOptions options;
};

// From "x" to "y". With `residual`, to a second convolution's sum with the first, after ReLU.
inline Model Convolution(const ConvCase& conv, bool residual = false) {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kF32, {kBatch, conv.shape[0], conv.shape[1], conv.shape[2]});
  const Value y = Conv2d(b.root() / "first", x, conv.options);
  b.Output("y", residual ? Relu(Abs(y) + Conv2d(b.root() / "second", x, conv.options)) : y);
  return Seeded(b);
}

inline void ExpectRepeatableImages(const ConvCase& conv, ExecutorOptions options) {
  SCOPED_TRACE(::testing::PrintToString(conv.shape));
  const Model model = Convolution(conv, true);
  const TensorMap inputs = RandomInputs(model, 4);
  options.threads = 1;
  const TensorMap all = RunWith(model, inputs, options);
  options.threads = 3;
  for (const int64_t end : {2, 4}) {
    EXPECT_TRUE(HasSameBytes(RunWith(model, RowsOf(inputs, 1, end), options), RowsOf(all, 1, end)));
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

// AVX-512 has the instructions, and the others imitate them.
class InBF16 : public WithInstructionSet, public ::testing::WithParamInterface<int64_t> {
 protected:
  void SetUp() override {
    if (GetParam() == HWY_AVX3 && !cpu::HasBF16()) GTEST_SKIP() << "this processor lacks it";
    Use(GetParam());
  }

  const ExecutorOptions options_ = {.devices = "cpu:0",
                                    .precision = Precision::kBF16,
                                    .backends = {NewCpuBackend({.imitate_bf16 = true})}};
};

}  // namespace layertap::testing

#endif  // LAYERTAP_TESTS_KERNELS_CPU_METHODS_H_
