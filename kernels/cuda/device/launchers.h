// The backend's own kernels. Each struct is the arguments of one, and Launch queues it.
//
// They compute in f32, and read and write f32, f16 and bf16 in any mixture. A thread moves 16 bytes
// at a time where sizes and addresses allow it. nvcc compiles this header, so it has no Abseil.
#ifndef LAYERTAP_KERNELS_CUDA_DEVICE_LAUNCHERS_H_
#define LAYERTAP_KERNELS_CUDA_DEVICE_LAUNCHERS_H_

#include <cuda_runtime_api.h>

#include <cstdint>

#include "layertap/core/dtype.h"
#include "layertap/graph/binary_kinds.h"

namespace layertap::cuda {

// Elements in device memory. An optional one that is absent has no data.
struct Array {
  void* data = nullptr;
  DType dtype = DType::kF32;
};

// The positions of a shape in row-major order, and where each lies in two arrays.
struct Walk {
  static constexpr int kMaxAxes = 8;

  int axes = 0;
  int64_t size[kMaxAxes] = {};
  // Strides, in elements.
  int64_t a[kMaxAxes] = {};
  int64_t b[kMaxAxes] = {};
};

// The sizes of a channels-last map.
struct MapSize {
  int64_t height, width, channels;
};

// Element by element (elementwise.cu)

// out = x + bias + residual, and then its function `kind` if `activates`. `out` may be `x`.
struct Apply {
  Array x, out;
  int64_t count;
  bool activates = false;
  op::UnaryKind kind = {};
  // Both are optional. The bias repeats after `channels` elements.
  Array bias, residual;
  int64_t channels = 0;
  // Whether an infinite sum becomes NaN, before the function can make it finite.
  bool strict = false;
};
cudaError_t Launch(const Apply& args, cudaStream_t stream);

// From f64, an integer type or bool.
struct Convert {
  Array x, out;
  int64_t count;
};
cudaError_t Launch(const Convert& args, cudaStream_t stream);

// Each byte's entry in its channel's row of `table`.
struct LookUp {
  Array bytes, table, out;
  int64_t count, channels;
};
cudaError_t Launch(const LookUp& args, cudaStream_t stream);

// `out` is dense.
struct Combine {
  Array a, b, out;
  Walk walk;
  op::BinaryKind kind;
};
cudaError_t Launch(const Combine& args, cudaStream_t stream);

// Moving elements, and windows of maps (movement.cu). Move and Pick also copy the other types.

struct Move {
  // With the walk's strides `a` and `b`.
  Array from, to;
  Walk walk;
};
cudaError_t Launch(const Move& args, cudaStream_t stream);

// Takes `count` positions of the middle axis of [outer, length, inner]. A negative index counts
// from the end, and one out of range gives NaN.
struct Pick {
  Array x, indices, out;
  int64_t outer, length, inner, count;
  // Whether each element of `out` has an index of its own, and not each of the `count` positions.
  bool each = false;
};
cudaError_t Launch(const Pick& args, cudaStream_t stream);

// Puts each map at (top, left) of a larger one of zeros, which may also have more channels.
struct PadMaps {
  Array x, out;
  int64_t maps;
  MapSize from, to;
  int64_t top, left;
};
cudaError_t Launch(const PadMaps& args, cudaStream_t stream);

struct PoolMaps {
  Array x, out;
  int64_t maps;
  MapSize from, to;
  // Vertical, then horizontal.
  int64_t kernel[2], stride[2], pad[2];
  bool average, count_padding;
};
cudaError_t Launch(const PoolMaps& args, cudaStream_t stream);

struct ResizeMaps {
  struct Tap {
    // Negative in the entries that fill up a short list.
    int64_t index;
    float weight;
  };
  Array x, out;
  int64_t maps;
  MapSize from, to;
  // In device memory: `taps_each` entries for each row of the result, and then for each column.
  const Tap* taps;
  int64_t taps_each;
};
cudaError_t Launch(const ResizeMaps& args, cudaStream_t stream);

// Along lines (lines.cu)

// With a residual, writes x + residual to `sum`, and normalises that.
struct NormaliseLines {
  Array x, scale, bias, out;
  int64_t lines, length;
  float epsilon;
  Array residual, sum;
  // Whether a line that fits is held in registers, and so is read only once.
  bool holds = false;
};
cudaError_t Launch(const NormaliseLines& args, cudaStream_t stream);

// Along the middle axis of [outer, pitch, inner], whose first `length` positions are in use.
struct SoftmaxLines {
  Array x, out;
  int64_t outer, length, inner, pitch;
};
cudaError_t Launch(const SoftmaxLines& args, cudaStream_t stream);

// Along the middle axis of [outer, length, inner].
struct ReduceLines {
  enum class Kind { kSum, kMean, kMax };
  Array x, out;
  int64_t outer, length, inner;
  Kind kind;
};
cudaError_t Launch(const ReduceLines& args, cudaStream_t stream);

// Sorting (sorting.cu)

// One step of a stable merge sort along the middle axis of [outer, length, inner]. `from` has the
// positions of `x` in sorted runs of `run`, and is not read for runs of 1. `to` gets twice as long
// runs.
struct MergeRuns {
  Array x, from, to;
  int64_t outer, length, inner, run;
  bool descending;
};
cudaError_t Launch(const MergeRuns& args, cudaStream_t stream);

}  // namespace layertap::cuda

#endif  // LAYERTAP_KERNELS_CUDA_DEVICE_LAUNCHERS_H_
