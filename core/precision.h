#ifndef LAYERTAP_CORE_PRECISION_H_
#define LAYERTAP_CORE_PRECISION_H_

#include <string_view>

namespace layertap {

// How far a device may round to gain speed. A model's inputs and outputs keep their types. In 16
// bits, a GPU also stores the values around its products so. The CPU stores all values in f32, and
// chooses each product's number format, which may be f32 or integers: see docs/cpu-kernels.md.
// In kTF32, a GPU stores f32, and rounds the operands of its products to 11 bits. kInt8 is for the
// CPU, where most products then multiply bytes.
enum class Precision { kF32, kBF16, kF16, kTF32, kInt8 };

// In the order of the enum.
inline constexpr std::string_view kPrecisionNames[] = {"f32", "bf16", "f16", "tf32", "int8"};

constexpr std::string_view PrecisionName(Precision precision) {
  return kPrecisionNames[static_cast<int>(precision)];
}

}  // namespace layertap

#endif  // LAYERTAP_CORE_PRECISION_H_
