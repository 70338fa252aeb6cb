#include "layertap/core/dtype.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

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
  const uint32_t sign = static_cast<uint32_t>(bits & 0x8000U) << 16;
  const uint32_t exponent = (bits >> 10) & 0x1fU;
  const uint32_t mantissa = bits & 0x3ffU;
  if (exponent == 0) {
    const float subnormal = static_cast<float>(mantissa) * 0x1p-24F;
    return sign != 0 ? -subnormal : subnormal;
  }
  const uint32_t wide_exponent = exponent == 0x1f ? 0xff : exponent + 112;
  return std::bit_cast<float>(sign | wide_exponent << 23 | mantissa << 13);
}

float BF16ToFloat(uint16_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }

uint16_t FloatToF16(float value) {
  const uint32_t sign = (std::bit_cast<uint32_t>(value) >> 16) & 0x8000U;
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return sign | 0x7e00U;
  if (magnitude >= 65520.0F) return sign | 0x7c00U;
  if (magnitude < 0x1p-14F) return sign | static_cast<uint32_t>(std::lrint(magnitude * 0x1p24F));
  const uint32_t bits = std::bit_cast<uint32_t>(magnitude) - (112U << 23);
  return sign | (bits + 0xfffU + ((bits >> 13) & 1U)) >> 13;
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
