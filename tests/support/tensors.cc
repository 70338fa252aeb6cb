#include "layertap/tests/support/tensors.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "layertap/kernels/reference/compute.h"
#include "layertap/tests/support/status.h"

namespace layertap::testing {
namespace {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

template <typename T, typename Convert>
Tensor Random(const Shape& shape, uint64_t seed, Convert convert) {
  std::mt19937_64 random(seed);
  std::vector<T> values(ElementCount(shape));
  for (T& value : values) value = convert(random() >> 40);
  return Must(Tensor::FromVector(shape, values));
}

template <typename Compare>
AssertionResult EachPair(const TensorMap& actual, const TensorMap& expected, Compare compare) {
  if (actual.names() != expected.names() || actual.empty()) {
    return AssertionFailure() << "the names are " << ::testing::PrintToString(actual.names())
                              << ", not " << ::testing::PrintToString(expected.names());
  }
  for (const auto& [name, tensor] : actual) {
    AssertionResult result = compare(tensor, *expected.Find(name));
    if (!result) return result << " in " << name;
  }
  return AssertionSuccess();
}

}  // namespace

Tensor Floats(const Shape& shape, const std::vector<float>& values) {
  return Must(Tensor::FromVector(shape, values));
}

Tensor RandomTensor(const Shape& shape, uint64_t seed) {
  return Random<float>(shape, seed,
                       [](uint64_t bits) { return static_cast<float>(bits) * 0x1p-22F - 2; });
}

TensorMap RandomInputs(const Model& model, int64_t rows, uint64_t seed) {
  const auto small = [](uint64_t bits) { return bits % 4; };
  TensorMap inputs;
  for (const auto& [name, type] : model.inputs()) {
    const Shape shape = Resolve(type.dims, rows);
    seed = seed * 31 + 7;
    inputs.Set(name, type.dtype == DType::kU8    ? Random<uint8_t>(shape, seed, std::identity())
                     : type.dtype == DType::kI32 ? Random<int32_t>(shape, seed, small)
                     : type.dtype == DType::kI64 ? Random<int64_t>(shape, seed, small)
                                                 : RandomTensor(shape, seed));
  }
  return inputs;
}

TensorMap RowsOf(const TensorMap& tensors, int64_t begin, int64_t end) {
  TensorMap rows;
  for (const auto& [name, tensor] : tensors) rows.Set(name, Must(tensor.Rows(begin, end)));
  return rows;
}

TensorMap Expected(const Model& model, const TensorMap& inputs) {
  return Must(reference::Interpret(model.graph(), inputs));
}

AssertionResult IsClose(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.shape() != expected.shape() || actual.dtype() != expected.dtype()) {
    return AssertionFailure() << "the shape is " << ToString(actual.shape()) << ", not "
                              << ToString(expected.shape());
  }
  const std::vector<float> got = actual.ToFloats();
  const std::vector<float> wanted = expected.ToFloats();
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    const double difference = static_cast<double>(got[i]) - wanted[i];
    error += difference * difference;
    norm += static_cast<double>(wanted[i]) * wanted[i];
  }
  if (std::isfinite(norm) && error <= tolerance * tolerance * norm) return AssertionSuccess();
  return AssertionFailure() << "the relative L2 error is " << std::sqrt(error / norm);
}

AssertionResult IsClose(const TensorMap& actual, const TensorMap& expected, double tolerance) {
  return EachPair(actual, expected,
                  [&](const Tensor& a, const Tensor& b) { return IsClose(a, b, tolerance); });
}

AssertionResult HasSameBytes(const TensorMap& actual, const TensorMap& expected) {
  return EachPair(actual, expected, [](const Tensor& a, const Tensor& b) {
    if (a.shape() == b.shape() && std::ranges::equal(a.bytes(), b.bytes())) {
      return AssertionSuccess();
    }
    return AssertionFailure() << "the bytes differ";
  });
}

}  // namespace layertap::testing
