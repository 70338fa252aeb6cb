#include "layertap/kernels/cuda/cudnn.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "layertap/core/errors.h"
#include "layertap/kernels/cuda/cudnn_libraries.h"

// The kinds of reduction are marked as deprecated, but the graph API has no others.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace layertap::cuda {
namespace {

using Tensor = CudnnBuilder::Tensor;

Four ChannelsLast(const Four& size) {
  return {size[1] * size[2] * size[3], 1, size[1] * size[3], size[1]};
}

Four Dense(const Four& size) {
  return {size[1] * size[2] * size[3], size[2] * size[3], size[3], 1};
}

template <typename Numbers>
std::string Field(std::string_view name, const Numbers& numbers) {
  return absl::StrCat(" ", name, "=", absl::StrJoin(numbers, ","));
}

std::string EpilogueText(bool residual, bool bias, std::optional<op::UnaryKind> activation) {
  return absl::StrCat(residual ? " residual" : "", bias ? " bias" : "", activation ? " " : "",
                      activation ? op::Unary::KindName(*activation) : "");
}

void Activate(CudnnBuilder& b, op::UnaryKind kind, const Tensor& x, const Tensor& y) {
  b.Apply(kind == op::UnaryKind::kRelu   ? CUDNN_POINTWISE_RELU_FWD
          : kind == op::UnaryKind::kGelu ? CUDNN_POINTWISE_GELU_FWD
                                         : CUDNN_POINTWISE_SWISH_FWD,
          x, y, kind == op::UnaryKind::kQuickGelu ? 1.702 : 1);
}

// The fallback list has only slow engines for an epilogue, which an own kernel does sooner.
Problem Finish(const std::shared_ptr<CudnnBuilder>& b, std::string text, EngineRules rules,
               bool all, bool with_fallback = false) {
  Problem problem = {.library = "cuDNN",
                     .text = std::move(text),
                     .arrays = b->arrays(),
                     .dense_results = b->arrays()[kResult].count};
  const auto add = [&](cudnnBackendHeurMode_t mode, const char* note) {
    problem.lists.push_back({[=] {
                               if (rules.compiling) LoadCompiler();
                               return b->Ask(mode, rules, all);
                             },
                             note});
  };
  add(CUDNN_HEUR_MODE_A, "");
  if (with_fallback) {
    add(CUDNN_HEUR_MODE_FALLBACK, "some convolutions run on cuDNN's slower fallback engines");
  }
  if (all) {
    problem.lists.push_back({[=] { return b->Ask(CUDNN_HEUR_MODE_B, rules, all); }, "", true});
  }
  return problem;
}

// The SDPA operation takes no bias before cuDNN 9.21. Its engines also recognise attention that is
// written out like this, but only with the logarithm of the sums, which nothing here reads.
void AddBiasedAttention(CudnnBuilder& b, const AttentionShape& shape, const Tensor& queries,
                        const Tensor& turned_keys, const Tensor& values, const Tensor& mixed) {
  const auto value = [&](int64_t length, DType dtype = DType::kF32) {
    const Four size = {shape.batch, shape.heads, shape.queries, length};
    return b.Virtual(size, Dense(size), dtype);
  };
  const Four& padded = *shape.bias;
  const Tensor bias =
      b.Stored(kBias, DType::kF32, {padded[0], padded[1], padded[2], shape.keys}, Dense(padded));
  Tensor x = b.Multiply(queries, turned_keys, value(shape.keys));
  x = b.Combine(CUDNN_POINTWISE_MUL, x, b.Scale(), value(shape.keys));
  x = b.Combine(CUDNN_POINTWISE_ADD, x, bias, value(shape.keys));
  const Tensor largest = b.Reduce(CUDNN_REDUCE_TENSOR_MAX, x, value(1));
  x = b.Combine(CUDNN_POINTWISE_SUB, x, largest, value(shape.keys));
  x = b.Apply(CUDNN_POINTWISE_EXP, x, value(shape.keys));
  const Tensor total = b.Reduce(CUDNN_REDUCE_TENSOR_ADD, x, value(1));
  const Tensor logarithm = b.Apply(CUDNN_POINTWISE_LOG, total, value(1));
  b.Combine(CUDNN_POINTWISE_ADD, largest, logarithm, value(1));
  x = b.Combine(CUDNN_POINTWISE_DIV, x, total, value(shape.keys, StorageOf(shape.precision)));
  b.Multiply(x, values, mixed);
}

}  // namespace

DType StorageOf(Precision precision) {
  return precision == Precision::kF16    ? DType::kF16
         : precision == Precision::kBF16 ? DType::kBF16
                                         : DType::kF32;
}

bool CanCompileInto(op::UnaryKind activation) {
  using enum op::UnaryKind;
  return activation == kGelu || activation == kQuickGelu || activation == kSilu;
}

ConvShape ConvShape::Of(const KernelSpec& spec, Precision precision, bool may_fold) {
  const auto& conv = std::get<op::Conv>(spec.op);
  const auto listed = [](const Shape& map) { return Four{map[0], map[3], map[1], map[2]}; };
  const Shape& weight = spec.operands[1].shape;
  ConvShape shape = {.precision = precision,
                     .x = listed(spec.operands[0].shape),
                     .filter = {weight[0], weight[1], weight[2], weight[3]},
                     .out = listed(spec.result.shape),
                     .stride = {conv.stride[0], conv.stride[1]},
                     .pad = {conv.pad[0], conv.pad[1]},
                     .dilation = {conv.dilation[0], conv.dilation[1]},
                     .residual = conv.epilogue.residual,
                     .bias = conv.epilogue.HasBias(spec.operands.size())};
  if (conv.epilogue.activation == op::UnaryKind::kRelu) shape.activation = op::UnaryKind::kRelu;
  shape.folded = may_fold && StorageOf(precision) != DType::kF32 && conv.groups == 1 &&
                 shape.x[1] <= 4 && shape.stride == Two{2, 2} && shape.dilation == Two{1, 1} &&
                 std::min(weight[2], weight[3]) > 2 && spec.operands[1].constant;
  if (shape.folded) {
    shape.x[1] = shape.filter[1] = 16;
    for (const size_t axis : {2, 3}) {
      shape.filter[axis] = (weight[axis] + 1) / 2;
      shape.x[axis] = shape.out[axis] + shape.filter[axis] - 1;
    }
    shape.stride = {1, 1};
    shape.pad = {0, 0};
    return shape;
  }
  if (conv.pad[0] != conv.pad[2] || conv.pad[1] != conv.pad[3]) {
    shape.x[2] += conv.pad[0] + conv.pad[2];
    shape.x[3] += conv.pad[1] + conv.pad[3];
    shape.pad = {0, 0};
  }
  if (conv.groups == 1 && precision != Precision::kF32) {
    const bool by_four =
        precision == Precision::kTF32 || (precision == Precision::kF16 && shape.x[1] <= 4);
    shape.x[1] = shape.filter[1] = RoundUp(shape.x[1], by_four ? 4 : 8);
  }
  return shape;
}

absl::StatusOr<AttentionShape> AttentionShape::Of(const KernelSpec& spec, Precision precision,
                                                  int capability) {
  const auto& attention = std::get<op::Attention>(spec.op);
  const int64_t heads = attention.heads;
  const Shape& result = spec.result.shape;
  const DType dtype = StorageOf(precision);
  AttentionShape shape = {precision,        result[0], heads, result[1], spec.operands[1].shape[1],
                          result[2] / heads};
  for (size_t i = 0; i < shape.pitch.size(); ++i) {
    // An operand of another type is converted, and is dense afterwards.
    const ArraySpec& operand = spec.operands[i];
    shape.pitch[i] = operand.pitch > 0 && operand.dtype == dtype ? operand.pitch : operand.shape[2];
  }
  shape.key_heads = spec.operands[1].shape[2] / shape.size;
  if (const bool has_bias = spec.operands.size() > 3; has_bias || attention.HidesKeys()) {
    const Shape bias = has_bias ? spec.operands[3].shape : Shape{1, 1};
    shape.bias = {bias[0] == 1 ? 1 : shape.batch, bias[1], shape.queries, RoundUp(shape.keys, 8)};
  }
  // The batch and the heads become axes of a grid of blocks.
  constexpr int64_t kMaxGrid = 65535;
  if (dtype == DType::kF32) return Unimplemented("it needs 16 bits");
  if (capability < 80) return Unimplemented("it needs compute capability 8.0");
  if (cudnnGetVersion() < 91301) return Unimplemented("it needs cuDNN 9.13.1");
  if (shape.size % 8 != 0 || shape.size > 128) {
    return Unimplemented("a head has ", shape.size,
                         " channels, and it needs a multiple of 8 up to 128");
  }
  if (shape.keys == 1) return Unimplemented("it needs more than one key");
  if (std::max(shape.batch, heads) > kMaxGrid) {
    return Unimplemented("it takes at most ", kMaxGrid, " sequences");
  }
  return shape;
}

Problem Pose(CudnnTarget target, const ConvShape& shape, bool all) {
  const auto b = std::make_shared<CudnnBuilder>(target);
  const auto map = [&](Place place, const Four& size) {
    return b->Stored(place, StorageOf(shape.precision), size, ChannelsLast(size));
  };
  const int steps = shape.residual + shape.bias + shape.activation.has_value();
  auto result = [&, left = steps]() mutable {
    return left-- > 0 ? b->Virtual(shape.out, ChannelsLast(shape.out)) : map(kResult, shape.out);
  };
  const Tensor x = map(kX, shape.x);
  const Tensor filter = map(kWeight, shape.filter);
  Tensor y = b->Convolve(x, filter, shape.stride, shape.pad, shape.dilation, result());
  const auto add = [&](const Tensor& more) {
    y = b->Combine(CUDNN_POINTWISE_ADD, y, more, result());
  };
  // The precompiled engines have only this order.
  if (shape.residual) add(map(kResidual, shape.out));
  if (shape.bias) add(map(kBias, {1, shape.out[1], 1, 1}));
  if (shape.activation) Activate(*b, *shape.activation, y, result());
  const bool compiling = shape.activation && CanCompileInto(*shape.activation);
  Problem problem =
      Finish(b,
             absl::StrCat("conv ", PrecisionName(shape.precision), Field("x", shape.x),
                          Field("filter", shape.filter), Field("stride", shape.stride),
                          Field("pad", shape.pad), Field("dilation", shape.dilation),
                          EpilogueText(shape.residual, shape.bias, shape.activation)),
             {shape.precision != Precision::kF32, compiling}, all, /*with_fallback=*/steps == 0);
  if (!compiling) {
    problem.flops = 2.0 * problem.dense_results * Dense(shape.filter)[0];
  }
  return problem;
}

Problem Pose(CudnnTarget target, const LinearShape& shape, bool all) {
  // cuDNN has no engine for a lone product with four axes.
  const auto b = std::make_shared<CudnnBuilder>(target, 3);
  const DType dtype = StorageOf(shape.precision);
  const Four in = {1, 1, shape.rows, shape.depth};
  const Four out = {1, 1, shape.rows, shape.columns};
  const Four line = {1, 1, 1, shape.columns};
  const int64_t weights = shape.depth * shape.columns;
  const Tensor x = b->Stored(kX, dtype, in, Dense(in));
  const Tensor weight = b->Stored(kWeight, dtype, {1, 1, shape.depth, shape.columns},
                                  {weights, weights, 1, shape.depth});
  Tensor y = b->Multiply(x, weight, b->Virtual(out, Dense(out)));
  if (shape.bias) {
    const Tensor bias = b->Stored(kBias, dtype, line, Dense(line));
    y = b->Combine(CUDNN_POINTWISE_ADD, y, bias, b->Virtual(out, Dense(out)));
  }
  Activate(*b, shape.activation, y, b->Stored(kResult, dtype, out, Dense(out)));
  return Finish(b,
                absl::StrCat("linear ", PrecisionName(shape.precision), " m=", shape.rows,
                             " n=", shape.columns, " k=", shape.depth,
                             EpilogueText(false, shape.bias, shape.activation)),
                {shape.precision != Precision::kF32, true}, all);
}

Problem Pose(CudnnTarget target, const AttentionShape& shape, bool all) {
  const auto b = std::make_shared<CudnnBuilder>(target);
  const auto heads = [&](Place place, int64_t tokens, int64_t pitch, bool turned = false) {
    const bool shared = place == kKeys || place == kValues;
    Four size = {shape.batch, shared ? shape.key_heads : shape.heads, tokens, shape.size};
    Four strides = {tokens * pitch, shape.size, pitch, 1};
    if (turned) {
      std::swap(size[2], size[3]);
      std::swap(strides[2], strides[3]);
    }
    return b->Stored(place, StorageOf(shape.precision), size, strides);
  };
  const Tensor queries = heads(kQueries, shape.queries, shape.pitch[0]);
  const Tensor keys = heads(kKeys, shape.keys, shape.pitch[1], shape.bias.has_value());
  const Tensor values = heads(kValues, shape.keys, shape.pitch[2]);
  const Tensor mixed = heads(kResult, shape.queries, shape.heads * shape.size);
  if (shape.bias) {
    AddBiasedAttention(*b, shape, queries, keys, values, mixed);
  } else {
    b->Attend(queries, keys, values, mixed);
  }
  return Finish(
      b,
      absl::StrCat("attention ", PrecisionName(shape.precision), Field("q", queries.size),
                   " keys=", shape.key_heads, ",", shape.keys, Field("pitch", shape.pitch),
                   shape.bias ? Field("bias", *shape.bias) : ""),
      {.compiling = true}, all);
}

}  // namespace layertap::cuda
