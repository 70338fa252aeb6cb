// One function for each of a convolution's algorithms on the blocked product. Only conv.cc calls
// them, and it finishes their kernels.
#ifndef LAYERTAP_KERNELS_CPU_CONV_CONV_H_
#define LAYERTAP_KERNELS_CPU_CONV_CONV_H_

#include "layertap/kernels/cpu/gemm/gemm.h"
#include "layertap/kernels/cpu/gemm/strassen.h"

namespace layertap::cpu {

// These read filters in the order [ky, kx, channel], and leave their packing to the caller.
CpuKernel MakeWindowConv(const op::Conv& op, const KernelSpec& spec, const GemmLayout& layout,
                         Context context);
CpuKernel MakeStrassenConv(const op::Conv& op, const KernelSpec& spec, const StrassenLayer& layer,
                           Context context);
CpuKernel MakeRoundedWindowConv(const op::Conv& op, const KernelSpec& spec,
                                const GemmLayout& layout, Context context);
CpuKernel MakeStripConv(const op::Conv& op, const KernelSpec& spec, const GemmLayout& layout,
                        Context context);

CpuKernel MakeInt8Conv(const op::Conv& op, const KernelSpec& spec, Context context);

// These end in Simd::winograd_out, which may write over the residual, and applies only ReLU.
CpuKernel MakeWinogradConv(const op::Conv& op, const KernelSpec& spec, const NumberFormat& format,
                           Context context);
CpuKernel MakeInt8WinogradConv(const op::Conv& op, const KernelSpec& spec, Context context);
CpuKernel MakeCompactWinogradConv(const op::Conv& op, const KernelSpec& spec, Context context);

}  // namespace layertap::cpu

#endif  // LAYERTAP_KERNELS_CPU_CONV_CONV_H_
