#ifndef LAYERTAP_CORE_PRECISION_H_
#define LAYERTAP_CORE_PRECISION_H_

#include <string_view>

namespace layertap {

// How far a device may round to gain speed. A model's inputs and outputs keep their types. In 16
// bits, a GPU also stores the values around its products so. The CPU stores all values in f32, and
// chooses each product's number format, which may be f32 or integers: see docs/cpu-kernels.md.
enum class Precision { kF32, kBF16, kF16 };

constexpr std::string_view PrecisionName(Precision precision) {
  return precision == Precision::kF32 ? "f32" : precision == Precision::kBF16 ? "bf16" : "f16";
}

}  // namespace layertap

#endif  // LAYERTAP_CORE_PRECISION_H_
