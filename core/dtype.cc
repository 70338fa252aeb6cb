#include "layertap/core/dtype.h"

#include <array>
#include <cmath>
#include <cstring>

// Or Highway calls the compiler's own conversions of f16, which change a signalling NaN.
#define HWY_HAVE_SCALAR_F16_OPERATORS 0
#include "hwy/base.h"

namespace layertap {
namespace {

struct Description {
  std::string_view name;
  int64_t bytes;
  bool is_float;
};

constexpr std::array<Description, 8> kDescriptions = {{
    {"f32", 4, true},
    {"f16", 2, true},
    {"bf16", 2, true},
    {"f64", 8, true},
    {"u8", 1, false},
    {"i32", 4, false},
    {"i64", 8, false},
    {"bool", 1, false},
}};

template <typename T, typename Convert>
void ConvertEach(const void* source, int64_t count, float* target, Convert convert) {
  for (int64_t i = 0; i < count; ++i) {
    T value;
    std::memcpy(&value, static_cast<const char*>(source) + i * sizeof(T), sizeof(T));
    target[i] = convert(value);
  }
}

}  // namespace

std::string_view DTypeName(DType dtype) { return kDescriptions[static_cast<int>(dtype)].name; }
int64_t ByteSize(DType dtype) { return kDescriptions[static_cast<int>(dtype)].bytes; }
bool IsFloat(DType dtype) { return kDescriptions[static_cast<int>(dtype)].is_float; }

float F16ToFloat(uint16_t bits) {
  return hwy::F32FromF16(hwy::BitCastScalar<hwy::float16_t>(bits));
}

float BF16ToFloat(uint16_t bits) {
  return hwy::F32FromBF16(hwy::BitCastScalar<hwy::bfloat16_t>(bits));
}

uint16_t FloatToF16(float value) {
  const auto bits = hwy::BitCastScalar<uint16_t>(hwy::F16FromF32(value));
  // Highway sets every bit of a NaN's payload. Stored features have only the first.
  return std::isnan(value) ? bits & 0xfe00U : bits;
}

void ConvertToFloat(DType dtype, const void* source, int64_t count, float* target) {
  const auto cast = [](auto value) { return static_cast<float>(value); };
  switch (dtype) {
    case DType::kF32:
      if (count > 0) std::memcpy(target, source, count * sizeof(float));
      return;
    case DType::kF16:
      return ConvertEach<uint16_t>(source, count, target, F16ToFloat);
    case DType::kBF16:
      return ConvertEach<uint16_t>(source, count, target, BF16ToFloat);
    case DType::kF64:
      return ConvertEach<double>(source, count, target, cast);
    case DType::kU8:
    case DType::kBool:
      return ConvertEach<uint8_t>(source, count, target, cast);
    case DType::kI32:
      return ConvertEach<int32_t>(source, count, target, cast);
    case DType::kI64:
      return ConvertEach<int64_t>(source, count, target, cast);
  }
}

}  // namespace layertap
