// From a graph of descriptors to a Problem.
#include <algorithm>
#include <array>

#include "layertap/tests/cuda/sim/cudnn_problem.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace layertap::sim::cudnn {
namespace {

using Four = std::array<int64_t, 4>;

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
  if (TheMachine().setup.cards[CurrentGpu()].capability < 80) return std::nullopt;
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

}  // namespace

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

}  // namespace layertap::sim::cudnn
