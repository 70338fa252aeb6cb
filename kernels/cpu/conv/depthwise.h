// Depthwise convolutions, alone or with their neighbours in a block of a mobile network.
#ifndef LAYERTAP_KERNELS_CPU_CONV_DEPTHWISE_H_
#define LAYERTAP_KERNELS_CPU_CONV_DEPTHWISE_H_

#include <vector>

#include "layertap/kernels/cpu/kernel.h"

namespace layertap::cpu {

// The kernel of a Chain.
struct ChainKernel {
  // Gets the arguments of each link. All have the chain's scratch, and those whose results are
  // stored have their places.
  std::function<void(std::span<const KernelArgs> links)> run;
  int64_t scratch_words = 0;
  // For each link's second operand, which must then be a constant.
  std::vector<std::optional<Packing>> weight_packings;
  bool may_overwrite_last = false;
};

// The links of a block, in order. Only `depthwise` is required.
struct DepthwiseBlock {
  // A dense convolution without a residual, whose activation fits in a tile.
  const KernelSpec* expansion = nullptr;
  // Unless it is alone, the same holds for its epilogue.
  const KernelSpec* depthwise = nullptr;
  // At most one of these: the mean of each channel, for which the map is kept too, or a layer for
  // which IsPointwise holds.
  bool mean = false;
  const KernelSpec* projection = nullptr;
};

// The bands of lines into which each image of this depthwise convolution is cut.
int64_t DepthwiseBands(const KernelSpec& spec);

ChainKernel MakeDepthwiseBlock(const DepthwiseBlock& block, Context context);
CpuKernel MakeDepthwiseConv(const KernelSpec& spec, Context context);

}  // namespace layertap::cpu

#endif  // LAYERTAP_KERNELS_CPU_CONV_DEPTHWISE_H_
