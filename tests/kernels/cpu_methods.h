// For tests of the CPU's ways of multiplying, whichever of them this processor would choose.
#ifndef LAYERTAP_TESTS_KERNELS_CPU_METHODS_H_
#define LAYERTAP_TESTS_KERNELS_CPU_METHODS_H_

#include "hwy/targets.h"
#include "layertap/kernels/cpu/cpu_backend.h"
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

class WithInstructionSet : public ::testing::Test {
 protected:
  void Use(int64_t target) {
    if ((hwy::SupportedTargets() & target) == 0) GTEST_SKIP() << "this processor lacks it";
    hwy::SetSupportedTargetsForTest(target);
  }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

}  // namespace layertap::testing

#endif  // LAYERTAP_TESTS_KERNELS_CPU_METHODS_H_
