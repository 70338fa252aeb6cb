// The arithmetic behind the pictures of features. `rows` holds vectors of `channels` finite
// numbers, one after another.
#ifndef LAYERTAP_PICTURES_ANALYSIS_H_
#define LAYERTAP_PICTURES_ANALYSIS_H_

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace layertap::pictures {

// Each row's coordinate on the three axes along which the rows vary most, with their mean at 0. An
// axis points the way of its largest entry. Where there are fewer axes, the rest give zeros.
struct Components {
  std::array<std::vector<float>, 3> scores;
  // The part of all variance that the three hold.
  double share = 0;
};
Components PrincipalComponents(std::span<const float> rows, int64_t channels);

// Each row's Euclidean length.
std::vector<float> Lengths(std::span<const float> rows, int64_t channels);

// Each row at a length of 1. A row of zeros stays as it is.
std::vector<float> Directions(std::span<const float> rows, int64_t channels);

// The mean of the rows, or zeros if there are none.
std::vector<float> MeanRow(std::span<const float> rows, int64_t channels);

// The value that `fraction` of them lie below, interpolated as NumPy does. There is at least one.
float Quantile(std::vector<float> values, double fraction);

struct Neighbour {
  int64_t row;
  double cosine;
};
// For each row, at most `count` others, the most similar first. A row of zeros has a cosine of 0.
std::vector<std::vector<Neighbour>> NearestNeighbours(std::span<const float> rows, int64_t channels,
                                                      int64_t count);

}  // namespace layertap::pictures

#endif  // LAYERTAP_PICTURES_ANALYSIS_H_
