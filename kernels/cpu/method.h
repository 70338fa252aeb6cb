// Chooses how the CPU computes a product. docs/cpu-kernels.md has the same rules in words.
#ifndef LAYERTAP_KERNELS_CPU_METHOD_H_
#define LAYERTAP_KERNELS_CPU_METHOD_H_

#include "layertap/kernels/cpu/kernel.h"

namespace layertap::cpu {

// All but the first four are for convolutions, and have their code in conv/.
enum class Algorithm {
  kGemm,
  kStrassen,
  kInt8,
  kDirect,
  kDepthwise,
  kInt8Winograd,
  kRoundedWindows,
  kStrips,
  kWinograd,
  kCompactWinograd
};

struct Method {
  Algorithm algorithm;
  const NumberFormat& format;
};

// For a Conv, Linear or MatMul. The number of rows or threads has no say, so that a row's bytes do
// not depend on its batch.
Method ChooseMethod(const KernelSpec& spec, const Context& context);

}  // namespace layertap::cpu

#endif  // LAYERTAP_KERNELS_CPU_METHOD_H_
