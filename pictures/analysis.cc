#include "layertap/pictures/analysis.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <random>

namespace layertap::pictures {
namespace {

using Vector = std::vector<double>;
using Matrix = std::vector<Vector>;

// The leading eigenvalues settle in far fewer steps, unless they are as good as equal.
constexpr int64_t kLanczosSteps = 48;
// Below this part of the sum of squares there is only the rounding of floats.
constexpr double kNegligible = 1e-12;

template <typename A, typename B>
double Dot(const A* a, const B* b, int64_t size) {
  return std::transform_reduce(a, a + size, b, 0.0, std::plus(),
                               [](double x, double y) { return x * y; });
}

double Dot(const Vector& a, const Vector& b) { return Dot(a.data(), b.data(), std::ssize(a)); }

void AddMultiple(double factor, const Vector& x, Vector& sum) {
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += factor * x[i];
}

class CentredRows {
 public:
  CentredRows(std::span<const float> rows, int64_t channels) : rows_(rows), mean_(channels) {
    for (size_t start = 0; start < rows.size(); start += channels) {
      for (int64_t c = 0; c < channels; ++c) mean_[c] += rows[start + c];
    }
    const int64_t count = std::ssize(rows) / channels;
    for (double& sum : mean_) sum /= count;
  }

  const Vector& mean() const { return mean_; }

  template <typename Visit>
  void ForEach(const Visit& visit) const {
    Vector row(mean_.size());
    for (size_t start = 0; start < rows_.size(); start += row.size()) {
      for (size_t c = 0; c < row.size(); ++c) row[c] = rows_[start + c] - mean_[c];
      visit(row);
    }
  }

 private:
  std::span<const float> rows_;
  Vector mean_;
};

// Jacobi's rotations. Leaves the eigenvalues on the diagonal, and returns one eigenvector a row.
Matrix Diagonalise(Matrix& a) {
  const size_t size = a.size();
  Matrix vectors(size, Vector(size));
  for (size_t i = 0; i < size; ++i) vectors[i][i] = 1;
  for (int sweep = 0; sweep < 16; ++sweep) {
    for (size_t p = 0; p < size; ++p) {
      for (size_t q = p + 1; q < size; ++q) {
        if (std::abs(a[p][q]) <= 1e-17 * (std::abs(a[p][p]) + std::abs(a[q][q]))) continue;
        const double angle = std::atan(2 * a[p][q] / (a[p][p] - a[q][q])) / 2;
        const auto rotate = [c = std::cos(angle), s = std::sin(angle)](double& x, double& y) {
          const double old_x = x;
          x = c * x + s * y;
          y = c * y - s * old_x;
        };
        for (size_t k = 0; k < size; ++k) rotate(a[p][k], a[q][k]);
        for (size_t k = 0; k < size; ++k) rotate(a[k][p], a[k][q]);
        for (size_t k = 0; k < size; ++k) rotate(vectors[p][k], vectors[q][k]);
      }
    }
  }
  return vectors;
}

// Lanczos's method: an orthonormal basis that holds the leading axes, and the rows' scatter matrix
// in that basis. The whole scatter matrix would cost a pass over the rows for every channel.
std::pair<Matrix, Matrix> Reduce(const CentredRows& rows, int64_t channels, double total) {
  std::minstd_rand random(channels);
  Vector next(channels);
  for (double& entry : next) entry = static_cast<double>(random() % 2001) - 1000.5;
  Matrix basis;
  Matrix scatter;
  while (std::ssize(basis) < std::min(channels, kLanczosSteps)) {
    const double length = std::sqrt(Dot(next, next));
    if (!basis.empty() && length <= kNegligible * total) break;
    for (double& entry : next) entry /= length;
    const Vector& axis = basis.emplace_back(next);
    next.assign(channels, 0);
    rows.ForEach([&](const Vector& row) { AddMultiple(Dot(row, axis), row, next); });
    scatter.emplace_back();
    for (size_t i = 0; i < basis.size(); ++i) {
      scatter.back().push_back(Dot(basis[i], next));
      if (i + 1 < basis.size()) scatter[i].push_back(scatter.back()[i]);
    }
    // Once is not enough where nearly all of it cancels.
    for (int pass = 0; pass < 2; ++pass) {
      for (const Vector& earlier : basis) AddMultiple(-Dot(earlier, next), earlier, next);
    }
  }
  return {std::move(basis), std::move(scatter)};
}

}  // namespace

Components PrincipalComponents(std::span<const float> rows, int64_t channels) {
  if (rows.empty()) return {};
  const CentredRows centred(rows, channels);
  double total = 0;
  centred.ForEach([&](const Vector& row) { total += Dot(row, row); });
  auto [basis, scatter] = Reduce(centred, channels, total);
  const Matrix vectors = Diagonalise(scatter);
  std::vector<std::pair<double, size_t>> ranked;
  ranked.reserve(basis.size());
  for (size_t i = 0; i < basis.size(); ++i) ranked.emplace_back(scatter[i][i], i);
  std::ranges::sort(ranked, std::greater());

  const double rounding = kNegligible * Dot(rows.data(), rows.data(), std::ssize(rows));
  Components components;
  for (size_t k = 0; k < components.scores.size(); ++k) {
    Vector axis(channels);
    if (k < ranked.size() && ranked[k].first > rounding) {
      components.share += ranked[k].first / total;
      for (size_t i = 0; i < basis.size(); ++i)
        AddMultiple(vectors[ranked[k].second][i], basis[i], axis);
    }
    const auto [least, most] = std::ranges::minmax(axis);
    const double sign = most >= -least ? 1 : -1;
    centred.ForEach(
        [&](const Vector& row) { components.scores[k].push_back(sign * Dot(row, axis)); });
  }
  return components;
}

std::vector<float> Lengths(std::span<const float> rows, int64_t channels) {
  std::vector<float> lengths;
  for (size_t start = 0; start < rows.size(); start += channels) {
    lengths.push_back(std::sqrt(Dot(&rows[start], &rows[start], channels)));
  }
  return lengths;
}

std::vector<float> Directions(std::span<const float> rows, int64_t channels) {
  const std::vector<float> lengths = Lengths(rows, channels);
  std::vector<float> directions(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    if (const float length = lengths[i / channels]; length > 0) directions[i] = rows[i] / length;
  }
  return directions;
}

std::vector<float> MeanRow(std::span<const float> rows, int64_t channels) {
  if (rows.empty()) return std::vector<float>(channels);
  const CentredRows centred(rows, channels);
  return {centred.mean().begin(), centred.mean().end()};
}

float Quantile(std::vector<float> values, double fraction) {
  std::ranges::sort(values);
  const double position = fraction * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(position);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)],
                   static_cast<float>(position - below));
}

std::vector<std::vector<Neighbour>> NearestNeighbours(std::span<const float> rows, int64_t channels,
                                                      int64_t count) {
  const std::vector<float> lengths = Lengths(rows, channels);
  std::vector<std::vector<Neighbour>> all(lengths.size());
  for (int64_t a = 0; a < std::ssize(all); ++a) {
    for (int64_t b = 0; b < a; ++b) {
      const double scale = static_cast<double>(lengths[a]) * lengths[b];
      const double cosine =
          scale > 0 ? Dot(&rows[a * channels], &rows[b * channels], channels) / scale : 0;
      all[a].push_back({b, cosine});
      all[b].push_back({a, cosine});
    }
  }
  for (std::vector<Neighbour>& others : all) {
    std::ranges::stable_sort(others, std::greater(), &Neighbour::cosine);
    others.resize(std::min(std::ssize(others), count));
  }
  return all;
}

}  // namespace layertap::pictures
