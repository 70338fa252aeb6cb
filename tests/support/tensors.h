// Making and comparing tensors in tests.
#ifndef LAYERTAP_TESTS_SUPPORT_TENSORS_H_
#define LAYERTAP_TESTS_SUPPORT_TENSORS_H_

#include <gtest/gtest.h>

#include <vector>

#include "layertap/graph/model.h"

namespace layertap::testing {

Tensor Floats(const Shape& shape, const std::vector<float>& values);
// Even over [-2, 2).
Tensor RandomTensor(const Shape& shape, uint64_t seed);
// For each input: RandomTensor, or any bytes for u8, or 0 to 3 for the wider integers.
TensorMap RandomInputs(const Model& model, int64_t rows, uint64_t seed = 1);
// Rows [begin, end) of each tensor.
TensorMap RowsOf(const TensorMap& tensors, int64_t begin, int64_t end);

// What the reference interpreter gives: no passes, no arena, no devices.
TensorMap Expected(const Model& model, const TensorMap& inputs);

// Equal shapes, and a relative L2 error under `tolerance`. A NaN fails.
::testing::AssertionResult IsClose(const Tensor& actual, const Tensor& expected,
                                   double tolerance = 1e-4);
// Also the same names in the same order.
::testing::AssertionResult IsClose(const TensorMap& actual, const TensorMap& expected,
                                   double tolerance = 1e-4);
::testing::AssertionResult HasSameBytes(const TensorMap& actual, const TensorMap& expected);

}  // namespace layertap::testing

#endif  // LAYERTAP_TESTS_SUPPORT_TENSORS_H_
