// Which ops the CPU runs as one kernel. docs/cpu-kernels.md has the same rules in words.
#ifndef LAYERTAP_KERNELS_CPU_CHAINS_H_
#define LAYERTAP_KERNELS_CPU_CHAINS_H_

#include "layertap/kernels/cpu/kernel.h"

namespace layertap::cpu {

// As Device::LinksToFuse and Device::CompileChain.
int LinksToFuse(Chain chain, const Context& context);
absl::StatusOr<std::unique_ptr<Kernel>> CompileChain(Chain chain, const Context& context);

}  // namespace layertap::cpu

#endif  // LAYERTAP_KERNELS_CPU_CHAINS_H_
