// Own kernels that serve the products of NVIDIA's libraries (helpers.cu). They follow the rules of
// launchers.h.
#ifndef LAYERTAP_KERNELS_CUDA_DEVICE_HELPERS_H_
#define LAYERTAP_KERNELS_CUDA_DEVICE_HELPERS_H_

#include "layertap/kernels/cuda/device/launchers.h"

namespace layertap::cuda {

// The words of AlarmBytes (kernels/backend.h).
struct Alarms {
  uint32_t* words;
  int64_t rows;
};

// Raises the alarm of each row that has a value which is not finite.
struct Scan {
  static constexpr int kMaxParts = 4;
  struct Part {
    Array x;
    int64_t count;
    // As in ArraySpec. It counts elements, and not the gaps.
    int64_t row_stride;
    // If the pitch is not 0, each `width` elements start that far after those before.
    int64_t width, pitch;
  };
  // Those without data are left out.
  Part parts[kMaxParts];
  Alarms alarms;
};
cudaError_t Launch(const Scan& args, cudaStream_t stream);

// Fills the rows that have an alarm with NaN.
struct SpoilRows {
  Array out;
  int64_t count, row_stride;
  Alarms alarms;
};
cudaError_t Launch(const SpoilRows& args, cudaStream_t stream);

// Repeatable numbers between -scale and scale.
struct FillWithNoise {
  Array out;
  int64_t count;
  float scale;
  int seed;
};
cudaError_t Launch(const FillWithNoise& args, cudaStream_t stream);

// As PadMaps for up to 4 channels, and then makes one pixel of each square of 2 × 2. The pixel at
// (y, x) of a square has the channels from 8y + 4x on, so `to` has 16.
struct FoldMaps {
  Array x, out;
  int64_t maps;
  MapSize from, to;
  int64_t top, left;
};
cudaError_t Launch(const FoldMaps& args, cudaStream_t stream);

// Writes attention's bias out for the fused kernel. An axis of `to` repeats that of `from`, and the
// last one is filled up with zeros.
struct SpreadBias {
  // Without `x`, the bias is 0.
  Array x, out;
  int64_t from[4], to[4];
  // Query q sees the keys from q + begin to before q + end. The others get minus infinity.
  int64_t begin, end;
};
cudaError_t Launch(const SpreadBias& args, cudaStream_t stream);

// What GemmShape describes, with one thread for each result. It is the last resort.
struct PlainProduct {
  Array a, b, residual, bias, out;
  int64_t batch, m, n, k;
  int64_t a_pitch, out_pitch;
  bool b_transposed;
  float scale;
};
cudaError_t Launch(const PlainProduct& args, cudaStream_t stream);

}  // namespace layertap::cuda

#endif  // LAYERTAP_KERNELS_CUDA_DEVICE_HELPERS_H_
