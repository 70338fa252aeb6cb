#include "layertap/kernels/cuda/device/device_code.h"

namespace layertap::cuda {
namespace {

// Each thread finds its element's place by counting those of the other run that come before it.
__global__ void MergeKernel(const __grid_constant__ MergeRuns args) {
  const int64_t line = ThreadIndex() / args.inner;
  if (line >= args.outer * args.length) return;
  const int64_t own = line % args.length;
  const int64_t first = ThreadIndex() - own * args.inner;
  const auto position = [&](int64_t i) {
    return args.run == 1 ? static_cast<float>(i) : Load<1>(args.from, first + i * args.inner).at[0];
  };
  const auto key = [&](int64_t i) {
    return Load<1>(args.x, first + static_cast<int64_t>(position(i)) * args.inner).at[0];
  };
  const float mine = key(own);
  const int64_t other = (own / args.run ^ 1) * args.run;
  int64_t low = other;
  int64_t high = other + args.run < args.length ? other + args.run : args.length;
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    const float theirs = key(middle);
    const bool ties = theirs == mine || (std::isnan(theirs) && std::isnan(mine));
    if (ties ? other < own : (theirs < mine || std::isnan(mine)) != args.descending) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  const int64_t place = own - (other < own ? args.run : 0) + low - other;
  Store<1>(args.to, first + place * args.inner, {position(own)});
}

}  // namespace

cudaError_t Launch(const MergeRuns& args, cudaStream_t stream) {
  return StartThreads(MergeKernel, args.outer * args.length * args.inner, false, args, stream);
}

}  // namespace layertap::cuda
