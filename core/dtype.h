// Element types, and conversions of the 16-bit floats.
#ifndef LAYERTAP_CORE_DTYPE_H_
#define LAYERTAP_CORE_DTYPE_H_

#include <cstdint>
#include <string_view>

namespace layertap {

// Files store these numbers: add new types at the end.
enum class DType { kF32, kF16, kBF16, kF64, kU8, kI32, kI64, kBool };

// "f32", "f16", "bf16", "f64", "u8", "i32", "i64" or "bool".
std::string_view DTypeName(DType dtype);
int64_t ByteSize(DType dtype);
bool IsFloat(DType dtype);

float F16ToFloat(uint16_t bits);
float BF16ToFloat(uint16_t bits);
// Rounds to nearest even. Values beyond ±65504 become infinite.
uint16_t FloatToF16(float value);

// Converts `count` elements of any type. `source` need not be aligned.
void ConvertToFloat(DType dtype, const void* source, int64_t count, float* target);

template <typename T>
struct DTypeOf;
template <>
struct DTypeOf<float> {
  static constexpr DType kValue = DType::kF32;
};
template <>
struct DTypeOf<double> {
  static constexpr DType kValue = DType::kF64;
};
template <>
struct DTypeOf<uint8_t> {
  static constexpr DType kValue = DType::kU8;
};
template <>
struct DTypeOf<int32_t> {
  static constexpr DType kValue = DType::kI32;
};
template <>
struct DTypeOf<int64_t> {
  static constexpr DType kValue = DType::kI64;
};

}  // namespace layertap

#endif  // LAYERTAP_CORE_DTYPE_H_
