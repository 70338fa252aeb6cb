// The primitives. Each has one result, and computes in f32 unless it says otherwise.
//
// An op is a struct of attributes with these members (docs/adding-an-op.md):
//   kName     Its name in listings, and its field in proto/graph.proto.
//   Visit     Lists the attributes.
//   Infer     The shape rule. It checks everything, since attributes may come from a file.
//   MapAxis   The result's axis along which slice i needs only slice i of `axis` of `operand`, or
//             kNoAxis. This tells whether rows stay apart, and how far a slice may move up.
//   Flops     Optional. Without it, one operation for each element of the result is counted.
#ifndef LAYERTAP_GRAPH_OPS_H_
#define LAYERTAP_GRAPH_OPS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/core/tensor.h"
#include "layertap/graph/attributes.h"
#include "layertap/graph/binary_kinds.h"
#include "layertap/graph/value_type.h"

namespace layertap {

inline constexpr int kNoAxis = -1;

using Types = std::vector<ValueType>;

namespace op {

#define LAYERTAP_OP(name)                                 \
  static constexpr std::string_view kName = name;         \
  void Visit(AttributeVisitor& visit);                    \
  absl::StatusOr<ValueType> Infer(const Types& in) const; \
  int MapAxis(const Types& in, int operand, int axis) const

// Sources (ops_sources.cc)

// Supplied by the caller, in any dtype.
struct Input {
  LAYERTAP_OP("input");
  double Flops(const Types&, const ValueType&) const { return 0; }
  ValueType type;
};

// A tensor with an identity. It may be stored in any dtype, and its value is that converted to f32.
struct Constant {
  LAYERTAP_OP("constant");
  double Flops(const Types&, const ValueType&) const { return 0; }
  Shape shape;
  // Empty only while a builder waits for its weights.
  std::optional<Tensor> tensor;
};

// A scalar that is part of the graph itself, and has no identity.
struct Literal {
  LAYERTAP_OP("literal");
  double Flops(const Types&, const ValueType&) const { return 0; }
  absl::StatusOr<Tensor> ToTensor() const;
  float value = 0;
  // f32, or an integer type or bool that holds the value.
  DType dtype = DType::kF32;
};

// Element by element (ops_elementwise.cc)

// (x of any dtype) as f32.
struct Cast {
  LAYERTAP_OP("cast");
};

// (u8 x [..., C], table [C, 256]): each byte's entry in its channel's row.
struct Lookup {
  LAYERTAP_OP("lookup");
};

// (x)
struct Unary {
  LAYERTAP_OP("unary");
  using Kind = UnaryKind;
  static std::string_view KindName(Kind kind);
  Kind kind = Kind::kRelu;
};

// (a, b), broadcast as in NumPy.
struct Binary {
  LAYERTAP_OP("binary");
  using Kind = BinaryKind;
  static std::string_view KindName(Kind kind);
  Kind kind = Kind::kAdd;
};

// Products (ops_products.cc)

// What fusion adds to a Conv or a Linear: activation(product + bias + residual).
struct Epilogue {
  // Whether the last operand is a residual, of the result's shape.
  bool residual = false;
  std::optional<Unary::Kind> activation;

  bool HasBias(size_t operands) const { return operands == (residual ? 4 : 3); }
};

// (x [N, C, H, W], weight [O, C / groups, KH, KW], optional bias [O]): cross-correlation.
struct Conv {
  LAYERTAP_OP("conv");
  double Flops(const Types& in, const ValueType& out) const;
  std::vector<int64_t> stride = {1, 1};
  // Top, left, bottom, right.
  std::vector<int64_t> pad = {0, 0, 0, 0};
  std::vector<int64_t> dilation = {1, 1};
  int64_t groups = 1;
  // Set by the runtime: x and the result are [N, H, W, C]. The weight stays as it is.
  bool channels_last = false;
  Epilogue epilogue;
};

// (x [..., K], weight [N, K], optional bias [N])
struct Linear {
  LAYERTAP_OP("linear");
  double Flops(const Types& in, const ValueType& out) const;
  Epilogue epilogue;
};

// (a [..., M, K], b [..., K, N]). The leading axes broadcast.
struct MatMul {
  LAYERTAP_OP("matmul");
  double Flops(const Types& in, const ValueType& out) const;
};

// (q [N, Tq, D], k [N, T, Dk], v [N, T, Dk], optional bias [B, heads or 1, Tq or 1, T]):
// softmax(scale · q kᵀ + bias) v in each of `heads` equal parts of D. Where Dk divides D, each D /
// Dk neighbouring heads share their keys and values. Row n has bias[n % B], where B is N, 1 or a
// divisor of the batch's factor. A query whose whole bias is -inf gives NaN.
struct Attention {
  LAYERTAP_OP("attention");
  double Flops(const Types& in, const ValueType& out) const;
  struct Keys {
    int64_t begin, end;
  };
  bool HidesKeys() const { return causal || window > 0; }
  // Those that `query` sees. The queries stand at the last positions of the keys.
  Keys Visible(int64_t query, int64_t queries, int64_t keys) const;

  int64_t heads = 1;
  float scale = 1;
  // Whether later keys are hidden.
  bool causal = false;
  // Unless it is 0, keys at a greater distance are hidden.
  int64_t window = 0;
};

// Over windows of a map (ops_spatial.cc). `channels_last` is as for Conv.

// (x [N, C, H, W])
struct Pool {
  LAYERTAP_OP("pool");
  enum class Kind { kMax, kAverage };
  Kind kind = Kind::kMax;
  std::vector<int64_t> kernel = {1, 1};
  std::vector<int64_t> stride = {1, 1};
  // Top, left, bottom, right. Each is smaller than the kernel.
  std::vector<int64_t> pad = {0, 0, 0, 0};
  // Whether an average counts the padding, as zeros.
  bool count_padding = true;
  bool channels_last = false;
};

// (x [N, C, H, W]), as torch.nn.functional.interpolate with a size.
struct Resize {
  LAYERTAP_OP("resize");
  enum class Mode { kNearest, kBilinear, kBicubic, kArea };
  Mode mode = Mode::kBilinear;
  int64_t height = 1;
  int64_t width = 1;
  bool align_corners = false;
  bool antialias = false;
  bool channels_last = false;
};

// Along an axis (ops_reductions.cc)

// (x [N, C, ...], scale, bias, mean, variance), each [C].
struct BatchNorm {
  LAYERTAP_OP("batch_norm");
  float epsilon = 1e-5F;
};

// (x [..., C], scale [C], bias [C]), over the last axis.
struct LayerNorm {
  LAYERTAP_OP("layer_norm");
  float epsilon = 1e-5F;
  // Set by the runtime: x is a sum that has no kernel of its own, and this one writes it too.
  bool computes_sum = false;
};

// (x)
struct Softmax {
  LAYERTAP_OP("softmax");
  int64_t axis = 0;
};

// (x), over the neighbouring axes [first_axis, last_axis], which keep a size of 1.
struct Reduce {
  LAYERTAP_OP("reduce");
  double Flops(const Types& in, const ValueType& out) const;
  enum class Kind { kSum, kMean, kMax };
  static std::string_view KindName(Kind kind);
  Kind kind = Kind::kSum;
  int64_t first_axis = 0;
  int64_t last_axis = 0;
};

// (x): in each line along `axis`, the positions that would sort it. Equal elements keep their
// order, and NaN is the largest.
struct ArgSort {
  LAYERTAP_OP("arg_sort");
  int64_t axis = 0;
  bool descending = false;
};

// Moving elements (ops_movement.cc). x may have any dtype, which the result keeps.

// (x). It also declares the result's roles.
struct Reshape {
  LAYERTAP_OP("reshape");
  double Flops(const Types&, const ValueType&) const { return 0; }
  Dims dims;
  Roles roles;
};

// (x): axis i of the result is axis order[i] of x.
struct Transpose {
  LAYERTAP_OP("transpose");
  double Flops(const Types&, const ValueType&) const { return 0; }
  std::vector<int64_t> order;
};

// (x): positions [start, stop) of an axis that does not hold the batch.
struct Slice {
  LAYERTAP_OP("slice");
  double Flops(const Types&, const ValueType&) const { return 0; }
  int64_t axis = 0;
  int64_t start = 0;
  int64_t stop = 0;
  // Set by the runtime: nothing is copied, and its users read it inside x.
  bool in_place = false;
};

// (x...) of one dtype, along an axis that does not hold the batch.
struct Concat {
  LAYERTAP_OP("concat");
  double Flops(const Types&, const ValueType&) const { return 0; }
  int64_t axis = 0;
};

// (x), repeated as in NumPy.
struct Broadcast {
  LAYERTAP_OP("broadcast");
  double Flops(const Types&, const ValueType&) const { return 0; }
  Dims dims;
};

// (x, indices): the positions of `axis` that the indices name, whose axes take its place. Indices
// are u8, i32, i64 or f32, and a negative one counts from the end. One out of range gives NaN in
// f32 and 0 in an integer. docs/defining-models.md says when the executor refuses it.
struct Gather {
  LAYERTAP_OP("gather");
  double Flops(const Types&, const ValueType&) const { return 0; }
  int64_t axis = 0;
};

// (x, indices), whose sizes differ only along `axis`: for each index, that position of its own line
// of x. The indices are as for Gather.
struct TakeAlongAxis {
  LAYERTAP_OP("take_along_axis");
  double Flops(const Types&, const ValueType&) const { return 0; }
  int64_t axis = 0;
};

#undef LAYERTAP_OP

}  // namespace op

using Op =
    std::variant<op::Input, op::Constant, op::Literal, op::Cast, op::Lookup, op::Unary, op::Binary,
                 op::Conv, op::Linear, op::MatMul, op::Attention, op::Pool, op::Resize,
                 op::BatchNorm, op::LayerNorm, op::Softmax, op::Reduce, op::Reshape, op::Transpose,
                 op::Slice, op::Concat, op::Broadcast, op::Gather, op::TakeAlongAxis, op::ArgSort>;

// The op table (op_table.cc): the members above, for any op.

std::string_view OpName(const Op& op);
// The name, or the kind where there is one: "relu", "add", "reduce_mean".
std::string_view OpLabel(const Op& op);
// An op with default attributes, or nothing for an unknown name.
std::optional<Op> OpNamed(std::string_view name);
void VisitAttributes(Op& op, AttributeVisitor& visit);
// "conv(stride=[2,2], pad=[3,3,3,3])", without defaults. Equal texts mean equal attributes.
std::string ToString(const Op& op);
// The result's type, which has passed CheckType.
absl::StatusOr<ValueType> InferType(const Op& op, const Types& in);
// `in` must have passed InferType.
int MapAxis(const Op& op, const Types& in, int operand, int axis);
// The axis of its first operand whose positions its second names, if it has indices. Else kNoAxis.
int IndexedAxis(const Op& op);
// For one row. A multiply-add counts as two.
double Flops(const Op& op, const Types& in, const ValueType& out);

}  // namespace layertap

#endif  // LAYERTAP_GRAPH_OPS_H_
