// Computes a Problem.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "layertap/tests/cuda/sim/cudnn_problem.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace layertap::sim::cudnn {
namespace {

float Convolve(const Problem& problem, int64_t n, int64_t k, int64_t row, int64_t column) {
  const Tensor& x = problem.tensors[0];
  const Tensor& filter = problem.tensors[1];
  const int64_t first = k / (filter.size[0] / (x.size[1] / filter.size[1])) * filter.size[1];
  float sum = 0;
  for (int64_t r = 0; r < filter.size[2]; ++r) {
    for (int64_t s = 0; s < filter.size[3]; ++s) {
      const int64_t h = row * problem.stride[0] - problem.pad[0] + r * problem.dilation[0];
      const int64_t w = column * problem.stride[1] - problem.pad[1] + s * problem.dilation[1];
      if (h < 0 || h >= x.size[2] || w < 0 || w >= x.size[3]) continue;
      const float* pixel = &x.values[x.Offset(n, first, h, w)];
      const float* weight = &filter.values[filter.Offset(k, 0, r, s)];
      for (int64_t c = 0; c < filter.size[1]; ++c)
        sum += pixel[c * x.stride[1]] * weight[c * filter.stride[1]];
    }
  }
  return sum;
}

float Multiply(const Problem& problem, int64_t row, int64_t column) {
  const Tensor& x = problem.tensors[0];
  const Tensor& weight = problem.tensors[1];
  float sum = 0;
  for (int64_t k = 0; k < x.size[3]; ++k) sum += x.At(0, 0, row, k) * weight.At(0, 0, k, column);
  return sum;
}

// Each gives 0 for minus infinity, as a careful kernel would.
float Activate(const Problem& problem, float x) {
  if (!problem.activation) return x;
  if (x == -INFINITY) return 0;
  if (problem.activation == CUDNN_POINTWISE_GELU_FWD) {
    return x / 2 * (1 + std::erf(x / std::numbers::sqrt2_v<float>));
  }
  if (problem.activation == CUDNN_POINTWISE_SWISH_FWD) return x / (1 + std::exp(-problem.beta * x));
  if (problem.activation != CUDNN_POINTWISE_RELU_FWD) Refuse("an unknown activation");
  return x > 0 || (std::isnan(x) && !TheMachine().setup.faults.relu_loses_nan) ? x : 0;
}

float Compute(const Problem& problem, int64_t a, int64_t b, int64_t c, int64_t d) {
  float sum = problem.kind == Problem::Kind::kProduct ? Multiply(problem, c, d)
                                                      : Convolve(problem, a, b, c, d);
  for (size_t i = 2; i + 1 < problem.tensors.size(); ++i) sum += problem.tensors[i].At(a, b, c, d);
  return Activate(problem, sum);
}

// One query's row of the result. As in flash attention, the scores become exponents of 2, and a
// query that sees no key gets zeros.
std::vector<float> Attend(const Problem& problem, int64_t n, int64_t head, int64_t query) {
  const std::vector<Tensor>& t = problem.tensors;
  const int64_t shared = head / (t[0].size[1] / t[1].size[1]);
  const float* asked = &t[0].values[t[0].Offset(n, head, query, 0)];
  std::vector<float> scores(t[1].size[2]);
  for (int64_t key = 0; key < t[1].size[2]; ++key) {
    const float* offered = &t[1].values[t[1].Offset(n, shared, key, 0)];
    float score = 0;
    for (int64_t d = 0; d < t[0].size[3]; ++d) score += asked[d] * offered[d];
    const float bias = t.size() == 6 ? t[4].At(n, head, query, key) : 0;
    scores[key] = (score * t[3].values[0] + bias) * std::numbers::log2e_v<float>;
  }
  std::vector<float> row(t[2].size[3]);
  if (std::ranges::count(scores, -INFINITY) == std::ssize(scores)) return row;
  const float largest = std::ranges::max(scores);
  float total = 0;
  for (float& score : scores) total += score = std::exp2(score - largest);
  for (int64_t key = 0; key < t[1].size[2]; ++key) {
    const float* value = &t[2].values[t[2].Offset(n, shared, key, 0)];
    for (int64_t d = 0; d < t[2].size[3]; ++d) row[d] += scores[key] / total * value[d];
  }
  return row;
}

}  // namespace

void Solve(Problem problem, Engine engine, int gpu) {
  for (Tensor& tensor : problem.tensors) {
    if (tensor.by_value) continue;
    tensor.values = tensor.span.Read(gpu);
    if (tensor.values.empty()) return;
  }
  if (engine == Engine::kTensorCore && problem.tensors[0].span.type == CUDA_R_32F) {
    for (const int i : {0, 1}) RoundToTf32(problem.tensors[i].values);
  }
  const bool attends = problem.kind == Problem::Kind::kAttention;
  const bool wrong =
      engine == Engine::kReducedPrecision || TheMachine().setup.faults.wrong_gpu == gpu;
  Tensor& y = problem.tensors.back();
  for (int64_t i = 0; i < y.size[0] * y.size[1] * y.size[2]; ++i) {
    const int64_t a = i / y.size[2] / y.size[1];
    const int64_t b = i / y.size[2] % y.size[1];
    const int64_t c = i % y.size[2];
    const std::vector<float> row = attends ? Attend(problem, a, b, c) : std::vector<float>();
    for (int64_t d = 0; d < y.size[3]; ++d) {
      y.values[y.Offset(a, b, c, d)] =
          (attends ? row[d] : Compute(problem, a, b, c, d)) * (wrong ? 1.3F : 1);
    }
  }
  y.span.Write(gpu, y.values);
}

}  // namespace layertap::sim::cudnn
