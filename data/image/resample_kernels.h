// The inner loops of the resize, compiled for each instruction set and chosen at run time.
#ifndef LAYERTAP_DATA_IMAGE_RESAMPLE_KERNELS_H_
#define LAYERTAP_DATA_IMAGE_RESAMPLE_KERNELS_H_

#include <cstdint>
#include <span>
#include <vector>

namespace layertap {

// Weights are fixed-point numbers with this many fractional bits.
inline constexpr int kWeightBits = 22;

// Output line i is the weighted sum of `spans[i].count` input lines, from `spans[i].first` on.
struct LineFilter {
  struct Span {
    int64_t first;
    int64_t count;
  };
  std::vector<Span> spans;
  // The weights of every span, one after another.
  std::vector<int32_t> weights;
};

// Applies the filter to lines of `length` bytes. The strides are the distances between lines.
void FilterLines(const LineFilter& filter, const uint8_t* source, int64_t source_stride,
                 int64_t length, uint8_t* target, int64_t target_stride);

// The weighted sum of lines that are `stride` bytes apart, one for each weight.
void SumLinesUnrounded(const uint8_t* source, int64_t stride, std::span<const int32_t> weights,
                       std::span<float> target);

// target[column][row] = source[row][column]
void TransposeBytes(const uint8_t* source, int64_t source_stride, int64_t rows, int64_t columns,
                    uint8_t* target, int64_t target_stride);

}  // namespace layertap

#endif  // LAYERTAP_DATA_IMAGE_RESAMPLE_KERNELS_H_
