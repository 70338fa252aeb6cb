#ifndef LAYERTAP_CORE_PRECISION_H_
#define LAYERTAP_CORE_PRECISION_H_

#include <string_view>

namespace layertap {

// The type in which a device multiplies. Sums, inputs and outputs are f32 in all of them.
enum class Precision { kF32, kBF16, kF16 };

constexpr std::string_view PrecisionName(Precision precision) {
  return precision == Precision::kF32 ? "f32" : precision == Precision::kBF16 ? "bf16" : "f16";
}

}  // namespace layertap

#endif  // LAYERTAP_CORE_PRECISION_H_
