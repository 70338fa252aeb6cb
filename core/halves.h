#ifndef LAYERTAP_CORE_HALVES_H_
#define LAYERTAP_CORE_HALVES_H_

#include <span>

namespace layertap {

// FloatToF16 of each value, with the processor's own instructions. `target` need not be aligned.
void ConvertToF16(std::span<const float> values, void* target);

}  // namespace layertap

#endif  // LAYERTAP_CORE_HALVES_H_
