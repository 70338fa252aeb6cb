// cuDNN's graph API, for a convolution or a product with pointwise operations after it, and for
// attention.
#include <cudnn_graph.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <optional>

#include "layertap/tests/cuda/sim/machine.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

using layertap::sim::Lock;
using layertap::sim::Span;
using layertap::sim::TheMachine;

struct cudnnContext : layertap::sim::Home {
  cudaStream_t stream = nullptr;
};

namespace {

using Name = cudnnBackendAttributeName_t;
using Four = std::array<int64_t, 4>;

constexpr int64_t kWorkspace = 131;

struct Rule {
  cudnnBackendDescriptorType_t owner;
  cudnnBackendAttributeType_t type;
  std::vector<Name> names;
};

// All that may be set. It must be, unless IsOptional.
const std::vector<Rule>& Rules() {
  static const auto* const rules = new std::vector<Rule>{
      {CUDNN_BACKEND_TENSOR_DESCRIPTOR, CUDNN_TYPE_DATA_TYPE, {CUDNN_ATTR_TENSOR_DATA_TYPE}},
      {CUDNN_BACKEND_TENSOR_DESCRIPTOR,
       CUDNN_TYPE_INT64,
       {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_ATTR_TENSOR_UNIQUE_ID,
        CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT}},
      {CUDNN_BACKEND_TENSOR_DESCRIPTOR,
       CUDNN_TYPE_BOOLEAN,
       {CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_ATTR_TENSOR_IS_BY_VALUE}},
      {CUDNN_BACKEND_POINTWISE_DESCRIPTOR, CUDNN_TYPE_POINTWISE_MODE, {CUDNN_ATTR_POINTWISE_MODE}},
      {CUDNN_BACKEND_POINTWISE_DESCRIPTOR, CUDNN_TYPE_DATA_TYPE, {CUDNN_ATTR_POINTWISE_MATH_PREC}},
      {CUDNN_BACKEND_POINTWISE_DESCRIPTOR,
       CUDNN_TYPE_NAN_PROPOGATION,
       {CUDNN_ATTR_POINTWISE_NAN_PROPAGATION}},
      {CUDNN_BACKEND_POINTWISE_DESCRIPTOR, CUDNN_TYPE_DOUBLE, {CUDNN_ATTR_POINTWISE_SWISH_BETA}},
      {CUDNN_BACKEND_MATMUL_DESCRIPTOR, CUDNN_TYPE_DATA_TYPE, {CUDNN_ATTR_MATMUL_COMP_TYPE}},
      {CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR,
       CUDNN_TYPE_BACKEND_DESCRIPTOR,
       {CUDNN_ATTR_OPERATION_MATMUL_DESC, CUDNN_ATTR_OPERATION_MATMUL_ADESC,
        CUDNN_ATTR_OPERATION_MATMUL_BDESC, CUDNN_ATTR_OPERATION_MATMUL_CDESC}},
      {CUDNN_BACKEND_REDUCTION_DESCRIPTOR, CUDNN_TYPE_DATA_TYPE, {CUDNN_ATTR_REDUCTION_COMP_TYPE}},
      {CUDNN_BACKEND_REDUCTION_DESCRIPTOR,
       CUDNN_TYPE_REDUCTION_OPERATOR_TYPE,
       {CUDNN_ATTR_REDUCTION_OPERATOR}},
      {CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR,
       CUDNN_TYPE_BACKEND_DESCRIPTOR,
       {CUDNN_ATTR_OPERATION_REDUCTION_DESC, CUDNN_ATTR_OPERATION_REDUCTION_XDESC,
        CUDNN_ATTR_OPERATION_REDUCTION_YDESC}},
      {CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
       CUDNN_TYPE_BACKEND_DESCRIPTOR,
       {CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
        CUDNN_ATTR_OPERATION_POINTWISE_BDESC, CUDNN_ATTR_OPERATION_POINTWISE_YDESC}},
      {CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
       CUDNN_TYPE_DATA_TYPE,
       {CUDNN_ATTR_CONVOLUTION_COMP_TYPE}},
      {CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
       CUDNN_TYPE_CONVOLUTION_MODE,
       {CUDNN_ATTR_CONVOLUTION_CONV_MODE}},
      {CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
       CUDNN_TYPE_INT64,
       {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_ATTR_CONVOLUTION_DILATIONS,
        CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS,
        CUDNN_ATTR_CONVOLUTION_POST_PADDINGS}},
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
       CUDNN_TYPE_BACKEND_DESCRIPTOR,
       {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y}},
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
       CUDNN_TYPE_FLOAT,
       {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA}},
      {CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR,
       CUDNN_TYPE_BACKEND_DESCRIPTOR,
       {CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC,
        CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC,
        CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC}},
      {CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
       CUDNN_TYPE_BACKEND_DESCRIPTOR,
       {CUDNN_ATTR_OPERATIONGRAPH_OPS}},
      {CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
       CUDNN_TYPE_HANDLE,
       {CUDNN_ATTR_OPERATIONGRAPH_HANDLE}},
      {CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
       CUDNN_TYPE_BACKEND_DESCRIPTOR,
       {CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH}},
      {CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, CUDNN_TYPE_HEUR_MODE, {CUDNN_ATTR_ENGINEHEUR_MODE}},
      {CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
       CUDNN_TYPE_BACKEND_DESCRIPTOR,
       {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG}},
      {CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
       CUDNN_TYPE_HANDLE,
       {CUDNN_ATTR_EXECUTION_PLAN_HANDLE}},
      {CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
       CUDNN_TYPE_INT64,
       {CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS}},
      {CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
       CUDNN_TYPE_VOID_PTR,
       {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_ATTR_VARIANT_PACK_WORKSPACE}},
  };
  return *rules;
}

bool IsOptional(Name name) {
  return name == CUDNN_ATTR_POINTWISE_NAN_PROPAGATION || name == CUDNN_ATTR_POINTWISE_SWISH_BETA ||
         name == CUDNN_ATTR_OPERATION_POINTWISE_BDESC;
}

// In the order in which they are offered. A caller has to pass over the first three.
enum class Engine { kReducedPrecision, kUnbuildable, kRefusesToRun, kTensorCore, kPlain, kFastest };

struct Descriptor {
  template <typename T>
  T Get(Name name, size_t index = 0) const {
    T value;
    std::memcpy(static_cast<void*>(&value), &values.at(name).at(index), sizeof(T));
    return value;
  }
  const Descriptor& Link(Name name, size_t index = 0) const {
    return *Get<const Descriptor*>(name, index);
  }

  cudnnBackendDescriptorType_t type;
  bool finalized = false;
  // Each element in the first bytes of a word.
  std::map<Name, std::vector<uint64_t>> values;
  // Of an engine or its configuration.
  const Descriptor* graph = nullptr;
  Engine engine = Engine::kPlain;
};

cudnnStatus_t Refuse(const std::string& what) {
  return TheMachine().Violation("cuDNN: " + what, CUDNN_STATUS_BAD_PARAM);
}

struct Tensor {
  explicit Tensor(const Descriptor& from)
      : id(from.Get<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID)),
        alignment(from.Get<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)),
        is_virtual(from.Get<bool>(CUDNN_ATTR_TENSOR_IS_VIRTUAL)),
        by_value(from.Get<bool>(CUDNN_ATTR_TENSOR_IS_BY_VALUE)) {
    const auto type = from.Get<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE);
    span = {nullptr,
            type == CUDNN_DATA_FLOAT  ? CUDA_R_32F
            : type == CUDNN_DATA_HALF ? CUDA_R_16F
                                      : CUDA_R_16BF,
            1};
    const size_t missing = 4 - from.values.at(CUDNN_ATTR_TENSOR_DIMENSIONS).size();
    for (size_t axis = missing; axis < 4; ++axis) {
      size[axis] = from.Get<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS, axis - missing);
      stride[axis] = from.Get<int64_t>(CUDNN_ATTR_TENSOR_STRIDES, axis - missing);
      span.count += (size[axis] - 1) * stride[axis];
    }
  }

  // An axis of size 1 repeats.
  int64_t Offset(int64_t a, int64_t b, int64_t c, int64_t d) const {
    return a % size[0] * stride[0] + b % size[1] * stride[1] + c % size[2] * stride[2] +
           d % size[3] * stride[3];
  }
  float At(int64_t a, int64_t b, int64_t c, int64_t d) const { return values[Offset(a, b, c, d)]; }

  int64_t id, alignment;
  bool is_virtual, by_value;
  // Plain arrays, since this file is compiled without optimisation.
  int64_t size[4] = {1, 1, 1, 1};
  int64_t stride[4] = {};
  Span span;
  std::vector<float> values;
};

// A graph as plain values, which queued work can keep.
struct Problem {
  enum class Kind { kConvolution, kProduct, kAttention };

  bool compiles() const {
    return kind != Kind::kConvolution || (activation && activation != CUDNN_POINTWISE_RELU_FWD);
  }

  Kind kind = Kind::kConvolution;
  // x, the weight, what is added and the result; or q, k, v, the scale, any bias and the result.
  std::vector<Tensor> tensors;
  int64_t stride[2], pad[2], dilation[2];
  std::optional<cudnnPointwiseMode_t> activation;
  float beta = 1;
};

std::optional<Problem> CheckAttention(const std::vector<Tensor>& tensors) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& tensor = tensors[i];
    const bool is_scale = i == 3;
    const bool is_bias = i == 4 && tensors.size() == 6;
    if (tensor.is_virtual || tensor.by_value != is_scale ||
        (tensor.span.type == CUDA_R_32F) != (is_scale || is_bias))
      return std::nullopt;
    const int64_t multiples =
        (is_bias ? 0 : tensor.size[3]) | tensor.stride[0] | tensor.stride[1] | tensor.stride[2];
    if (!is_scale && (tensor.stride[3] != 1 || multiples % 8 != 0 || tensor.alignment < 16))
      return std::nullopt;
  }
  if (TheMachine().setup.cards[layertap::sim::CurrentGpu()].capability < 80) return std::nullopt;
  return Problem{Problem::Kind::kAttention, tensors};
}

std::optional<Problem> ReadAttention(const Descriptor& operation) {
  std::vector<Tensor> tensors;
  for (const Name name :
       {CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC,
        CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC,
        CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC}) {
    tensors.emplace_back(operation.Link(name));
  }
  return CheckAttention(tensors);
}

// The one pattern of operations that is taken for attention with a bias. Each virtual result is
// written as the formula that gives it, and the stored tensors are numbered as they appear.
std::optional<Problem> ReadWrittenOutAttention(const Descriptor& graph) {
  std::map<int64_t, std::string> formulas;
  std::vector<Tensor> stored;
  std::string last;
  const std::map<int, std::string> names = {
      {CUDNN_POINTWISE_ADD, "add"}, {CUDNN_POINTWISE_SUB, "sub"}, {CUDNN_POINTWISE_MUL, "mul"},
      {CUDNN_POINTWISE_DIV, "div"}, {CUDNN_POINTWISE_EXP, "exp"}, {CUDNN_POINTWISE_LOG, "log"}};
  for (size_t i = 0; i < graph.values.at(CUDNN_ATTR_OPERATIONGRAPH_OPS).size(); ++i) {
    const Descriptor& operation = graph.Link(CUDNN_ATTR_OPERATIONGRAPH_OPS, i);
    const auto define = [&](const std::string& function, const std::vector<Name>& in, Name out) {
      last = function + "(";
      for (const Name name : in) {
        if (!operation.values.contains(name)) continue;
        const Tensor operand(operation.Link(name));
        if (!operand.is_virtual) {
          formulas[operand.id] = std::to_string(stored.size());
          stored.push_back(operand);
        }
        last += (name == in[0] ? "" : ",") + formulas[operand.id];
      }
      const Tensor result(operation.Link(out));
      formulas[result.id] = last += ")";
      if (!result.is_virtual) stored.push_back(result);
    };
    if (operation.type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR) {
      define("dot", {CUDNN_ATTR_OPERATION_MATMUL_ADESC, CUDNN_ATTR_OPERATION_MATMUL_BDESC},
             CUDNN_ATTR_OPERATION_MATMUL_CDESC);
    } else if (operation.type == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR) {
      const auto mode = operation.Link(CUDNN_ATTR_OPERATION_REDUCTION_DESC)
                            .Get<cudnnReduceTensorOp_t>(CUDNN_ATTR_REDUCTION_OPERATOR);
      define(mode == CUDNN_REDUCE_TENSOR_MAX   ? "max"
             : mode == CUDNN_REDUCE_TENSOR_ADD ? "sum"
                                               : "",
             {CUDNN_ATTR_OPERATION_REDUCTION_XDESC}, CUDNN_ATTR_OPERATION_REDUCTION_YDESC);
    } else {
      define(names.at(operation.Link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR)
                          .Get<int>(CUDNN_ATTR_POINTWISE_MODE)),
             {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC},
             CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
    }
  }
  const std::string scores = "add(mul(dot(0,1),2),3)";
  const std::string powers = "exp(sub(" + scores + ",max(" + scores + ")))";
  if (last != "dot(div(" + powers + ",sum(" + powers + ")),4)") return std::nullopt;
  std::swap(stored[1].size[2], stored[1].size[3]);
  std::swap(stored[1].stride[2], stored[1].stride[3]);
  return CheckAttention({stored[0], stored[1], stored[4], stored[2], stored[3], stored[5]});
}

// Only the order of the precompiled engines is taken: a residual, a bias, an activation.
bool ReadEpilogue(const Descriptor& graph, Tensor y, const Four& bias, Problem& problem) {
  int stage = 0;
  for (size_t i = 1; i < graph.values.at(CUDNN_ATTR_OPERATIONGRAPH_OPS).size(); ++i) {
    const Descriptor& operation = graph.Link(CUDNN_ATTR_OPERATIONGRAPH_OPS, i);
    const Descriptor& function = operation.Link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
    if (problem.activation || !y.is_virtual || y.span.type != CUDA_R_32F ||
        Tensor(operation.Link(CUDNN_ATTR_OPERATION_POINTWISE_XDESC)).id != y.id)
      return false;
    y = Tensor(operation.Link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC));
    const auto mode = function.Get<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
    if (mode != CUDNN_POINTWISE_ADD) {
      problem.activation = mode;
      if (function.values.contains(CUDNN_ATTR_POINTWISE_SWISH_BETA))
        problem.beta = function.Get<double>(CUDNN_ATTR_POINTWISE_SWISH_BETA);
      continue;
    }
    const Tensor& added =
        problem.tensors.emplace_back(operation.Link(CUDNN_ATTR_OPERATION_POINTWISE_BDESC));
    const bool is_residual = stage == 0 && std::ranges::equal(added.size, y.size);
    if (stage == 2 || !(is_residual || std::ranges::equal(added.size, bias))) return false;
    stage = is_residual ? 1 : 2;
  }
  problem.tensors.push_back(y);
  return !y.is_virtual;
}

std::optional<Problem> ReadProduct(const Descriptor& graph, const Descriptor& first) {
  const Tensor x(first.Link(CUDNN_ATTR_OPERATION_MATMUL_ADESC));
  const Tensor weight(first.Link(CUDNN_ATTR_OPERATION_MATMUL_BDESC));
  const Tensor y(first.Link(CUDNN_ATTR_OPERATION_MATMUL_CDESC));
  Problem problem = {Problem::Kind::kProduct, {x, weight}};
  const bool sound = x.size[3] == weight.size[2] && y.size[2] == x.size[2] &&
                     y.size[3] == weight.size[3] &&
                     ReadEpilogue(graph, y, {1, 1, 1, y.size[3]}, problem);
  return sound ? std::optional(problem) : std::nullopt;
}

// Nothing if the graph breaks a rule.
std::optional<Problem> ReadGraph(const Descriptor& graph) {
  const Descriptor& first = graph.Link(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  if (first.type == CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR) return ReadAttention(first);
  if (first.type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR) {
    return graph.values.at(CUDNN_ATTR_OPERATIONGRAPH_OPS).size() > 3
               ? ReadWrittenOutAttention(graph)
               : ReadProduct(graph, first);
  }
  const Descriptor& conv = first.Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC);
  const Tensor x(first.Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X));
  const Tensor filter(first.Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W));
  const Tensor y(first.Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y));
  Problem problem = {Problem::Kind::kConvolution, {x, filter}};
  bool sound = conv.Get<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) == CUDNN_DATA_FLOAT &&
               conv.Get<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) ==
                   CUDNN_CROSS_CORRELATION &&
               first.Get<float>(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA) == 1 &&
               first.Get<float>(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA) == 0 &&
               x.size[1] % filter.size[1] == 0 && y.size[0] == x.size[0] &&
               y.size[1] == filter.size[0];
  for (size_t i = 0; i < 2; ++i) {
    problem.stride[i] = conv.Get<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, i);
    problem.dilation[i] = conv.Get<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS, i);
    problem.pad[i] = conv.Get<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, i);
    const int64_t padded =
        x.size[2 + i] + problem.pad[i] + conv.Get<int64_t>(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, i);
    sound &= y.size[2 + i] ==
             (padded - (filter.size[2 + i] - 1) * problem.dilation[i] - 1) / problem.stride[i] + 1;
  }
  sound &= ReadEpilogue(graph, y, {1, y.size[1], 1, 1}, problem);
  for (const Tensor& tensor : problem.tensors) sound &= tensor.span.type == x.span.type;
  return sound ? std::optional(problem) : std::nullopt;
}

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

void Solve(Problem problem, Engine engine, int gpu) {
  for (Tensor& tensor : problem.tensors) {
    if (tensor.by_value) continue;
    tensor.values = tensor.span.Read(gpu);
    if (tensor.values.empty()) return;
  }
  if (engine == Engine::kTensorCore && problem.tensors[0].span.type == CUDA_R_32F) {
    for (const int i : {0, 1}) layertap::sim::RoundToTf32(problem.tensors[i].values);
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

std::vector<Engine> Offer(const Descriptor& heuristics) {
  const Problem problem = *ReadGraph(heuristics.Link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH));
  const layertap::sim::Faults& faults = TheMachine().setup.faults;
  const bool fused = problem.tensors.size() > 3 || problem.activation;
  if (heuristics.Get<cudnnBackendHeurMode_t>(CUDNN_ATTR_ENGINEHEUR_MODE) ==
      CUDNN_HEUR_MODE_FALLBACK) {
    return fused || faults.no_kernels ? std::vector<Engine>() : std::vector{Engine::kPlain};
  }
  if (faults.no_kernels || faults.no_fused_kernels) return {};
  using enum Engine;
  std::vector<Engine> offer = {kReducedPrecision, kUnbuildable, kRefusesToRun,
                               kTensorCore,       kPlain,       kFastest};
  if (!faults.late_refusal) std::erase(offer, kRefusesToRun);
  return offer;
}

// Gives each tensor its address from the variant pack, or its value.
cudnnStatus_t Bind(const Descriptor& pack, int gpu, Problem& problem) {
  const std::vector<uint64_t>& ids = pack.values.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  if (ids.size() != problem.tensors.size()) return Refuse("a variant pack has the wrong tensors");
  for (Tensor& tensor : problem.tensors) {
    const auto found = std::ranges::find(ids, static_cast<uint64_t>(tensor.id));
    if (found == ids.end()) return Refuse("a variant pack has the wrong tensors");
    const auto* address =
        pack.Get<const float*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, found - ids.begin());
    if (tensor.by_value) {
      tensor.values = {*address};
      continue;
    }
    tensor.span.address = address;
    if (TheMachine().Resolve(address, tensor.span.bytes(), gpu, tensor.alignment) == nullptr) {
      return CUDNN_STATUS_BAD_PARAM;
    }
  }
  for (size_t i = 0; i + 1 < problem.tensors.size(); ++i) {
    if (problem.tensors.back().span.Overlaps(problem.tensors[i].span))
      return Refuse("the result overlaps an operand");
  }
  return CUDNN_STATUS_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): NVIDIA's names are not ours.

size_t cudnnGetVersion() { return CUDNN_VERSION; }
const char* cudnnGetErrorString(cudnnStatus_t status) {
  return status == CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED ? "compilation failed"
                                                                  : "simulated error";
}
void cudnnGetLastErrorString(char* message, size_t) { *message = '\0'; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  const Lock machine;
  if (!handle->IsHere()) Refuse("a handle ends on another thread or device");
  if (handle->stream != nullptr && handle->stream->destroyed)
    Refuse("a handle outlives its stream");
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* descriptor) {
  *descriptor = new Descriptor{type};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  delete static_cast<Descriptor*>(descriptor);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, Name name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* elements) {
  const Lock machine;
  auto& own = *static_cast<Descriptor*>(descriptor);
  const auto allows = [&](const Rule& rule) {
    return rule.owner == own.type && rule.type == type && std::ranges::count(rule.names, name) > 0;
  };
  if (own.finalized || std::ranges::none_of(Rules(), allows))
    return Refuse("an attribute cannot be set");
  const bool is_word = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_DOUBLE ||
                       type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_VOID_PTR ||
                       type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  const size_t size = is_word ? 8 : type == CUDNN_TYPE_BOOLEAN ? 1 : 4;
  own.values[name].assign(count, 0);
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(&own.values[name][i], static_cast<const char*>(elements) + i * size, size);
    if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR && !own.Link(name, i).finalized)
      return Refuse("a descriptor is not finalized");
    if (type == CUDNN_TYPE_HANDLE && !own.Get<cudnnHandle_t>(name)->IsHere())
      return Refuse("a handle is used on another thread or device");
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  const Lock machine;
  auto& own = *static_cast<Descriptor*>(descriptor);
  for (const Rule& rule : Rules()) {
    if (rule.owner != own.type) continue;
    for (const Name name : rule.names) {
      if (!own.values.contains(name) && !IsOptional(name)) return Refuse("an attribute is missing");
    }
  }
  if (own.type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR && !ReadGraph(own))
    return Refuse("a graph is unsound");
  if (own.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    const Descriptor& config = own.Link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
    if (machine->setup.faults.no_compiler && ReadGraph(*config.graph)->compiles())
      return CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED;
    if (config.engine == Engine::kUnbuildable) return CUDNN_STATUS_NOT_SUPPORTED_SHAPE;
    ++machine->counts.plans;
  }
  own.finalized = true;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, Name name,
                                       cudnnBackendAttributeType_t type, int64_t room,
                                       int64_t* count, void* elements) {
  const Lock machine;
  const auto& own = *static_cast<Descriptor*>(descriptor);
  if (!own.finalized) return Refuse("a descriptor is not finalized");
  const auto fill = [&](int64_t i, const Descriptor* graph, Engine engine) {
    Descriptor& made = *static_cast<Descriptor**>(elements)[i];
    made = {made.type, true, {}, graph, engine};
  };
  *count = 1;
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS && type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    const std::vector<Engine> engines = Offer(own);
    *count = std::ssize(engines);
    for (int64_t i = 0; i < std::min(room, *count); ++i)
      fill(i, &own.Link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH), engines[i]);
  } else if (name == CUDNN_ATTR_ENGINECFG_ENGINE && type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    fill(0, own.graph, own.engine);
  } else if (name == CUDNN_ATTR_ENGINECFG_KNOB_CHOICES && type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    *count = 0;
  } else if (name == CUDNN_ATTR_ENGINE_GLOBAL_INDEX && type == CUDNN_TYPE_INT64) {
    *static_cast<int64_t*>(elements) = static_cast<int64_t>(own.engine);
  } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE && type == CUDNN_TYPE_NUMERICAL_NOTE) {
    const bool rounds = own.engine == Engine::kTensorCore;
    *count = rounds || own.engine == Engine::kReducedPrecision ? 1 : 0;
    if (*count > 0) {
      *static_cast<cudnnBackendNumericalNote_t*>(elements) =
          rounds ? CUDNN_NUMERICAL_NOTE_TENSOR_CORE
                 : CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION;
    }
  } else if (name == CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE && type == CUDNN_TYPE_BEHAVIOR_NOTE) {
    *count = ReadGraph(*own.graph)->compiles() ? 1 : 0;
    if (*count > 0)
      *static_cast<cudnnBackendBehaviorNote_t*>(elements) = CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION;
  } else if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE && type == CUDNN_TYPE_INT64) {
    *static_cast<int64_t*>(elements) = kWorkspace;
  } else {
    return Refuse("an attribute cannot be read");
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan_handle,
                                  cudnnBackendDescriptor_t pack_handle) {
  const Lock machine;
  const auto& plan = *static_cast<Descriptor*>(plan_handle);
  const auto& pack = *static_cast<Descriptor*>(pack_handle);
  if (!plan.finalized || !pack.finalized) return Refuse("a descriptor is not finalized");
  if (!handle->IsHere() || plan.Get<cudnnHandle_t>(CUDNN_ATTR_EXECUTION_PLAN_HANDLE) != handle) {
    return Refuse("a handle or a plan is used on another thread or device");
  }
  if (machine->Admit(handle->stream) != cudaSuccess) return CUDNN_STATUS_EXECUTION_FAILED_CUDART;
  const Descriptor& config = plan.Link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  if (config.engine == Engine::kRefusesToRun) return CUDNN_STATUS_NOT_SUPPORTED_BAD_LAUNCH_PARAM;
  Problem problem = *ReadGraph(*config.graph);
  if (const cudnnStatus_t status = Bind(pack, handle->gpu, problem)) return status;
  const auto* workspace = pack.Get<const void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  if (machine->Resolve(workspace, kWorkspace, handle->gpu, 128) == nullptr)
    return CUDNN_STATUS_BAD_PARAM;
  const bool attends = problem.kind == Problem::Kind::kAttention;
  machine->counts.fused_attentions += attends ? 1 : 0;
  machine->counts.fused_activations += !attends && problem.compiles() ? 1 : 0;
  machine->counts.fused_convolutions +=
      problem.kind == Problem::Kind::kConvolution && problem.tensors.size() > 3 ? 1 : 0;
  machine->EnqueueProduct(handle->stream, config.engine == Engine::kFastest,
                          [=, engine = config.engine, gpu = handle->gpu] {
                            layertap::sim::Scribble(workspace, kWorkspace, gpu);
                            Solve(problem, engine, gpu);
                          });
  return CUDNN_STATUS_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
