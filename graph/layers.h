// Layers and operations for GraphBuilder. They follow PyTorch's definitions and weight names.
//
// A function with a Scope is a layer: its node is named after the scope, and its weights lie under
// it. The others are named SCOPE.op, in the scope of the operand that was computed last. A negative
// axis counts from the end.
#ifndef LAYERTAP_GRAPH_LAYERS_H_
#define LAYERTAP_GRAPH_LAYERS_H_

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "layertap/graph/builder.h"

namespace layertap {

// NOLINTBEGIN(google-explicit-constructor): these conversions are the point.

// One number for both axes, or {height, width}.
struct Size2d {
  constexpr Size2d(int64_t both = 0) : height(both), width(both) {}
  constexpr Size2d(int64_t rows, int64_t columns) : height(rows), width(columns) {}

  int64_t height;
  int64_t width;
};

// One side of an arithmetic operator. A plain Tensor becomes a constant of the model. At least one
// side must be a Value.
struct Operand {
  Operand(Value value, Where at = Where::current()) : what(std::move(value)), where(at) {}
  Operand(Tensor tensor, Where at = Where::current()) : what(std::move(tensor)), where(at) {}
  Operand(double number, Where at = Where::current())
      : what(static_cast<float>(number)), where(at) {}

  std::variant<Value, Tensor, float> what;
  Where where;
};

// NOLINTEND(google-explicit-constructor)

// Layers with weights

struct Conv2dOptions {
  int64_t out = 0;
  Size2d kernel = 1;
  Size2d stride = 1;
  Size2d pad = 0;
  Size2d dilation = 1;
  int64_t groups = 1;
  // Off by default, since a batch norm usually follows.
  bool bias = false;
  // At the bottom and the right, if that differs from `pad`.
  std::optional<Size2d> pad_after;
};
// x is [batch, channels, height, width]. Weights: "weight", and "bias" if asked for.
Value Conv2d(const Scope& scope, const Value& x, const Conv2dOptions& options,
             Where where = Where::current());
// The same for [batch, channels, length], with one number for each size.
Value Conv1d(const Scope& scope, const Value& x, const Conv2dOptions& options,
             Where where = Where::current());

struct LinearOptions {
  int64_t out = 0;
  bool bias = true;
};
// Over the last axis. Weights: "weight" and "bias".
Value Linear(const Scope& scope, const Value& x, const LinearOptions& options,
             Where where = Where::current());
// With the caller's own weight [out, in] and bias [out], for other names and for tied weights.
Value LinearWith(const Scope& scope, const Value& x, const Value& weight,
                 const std::optional<Value>& bias = std::nullopt, Where where = Where::current());

struct NormOptions {
  float epsilon = 1e-5F;
  // Only LayerNorm can do without one.
  bool bias = true;
};
// Over axis 1, for inference. Weights: "weight", "bias", "running_mean" and "running_var".
Value BatchNorm(const Scope& scope, const Value& x, const NormOptions& options = {},
                Where where = Where::current());
// Over the last axis. Weights: "weight" and "bias".
Value LayerNorm(const Scope& scope, const Value& x, const NormOptions& options = {},
                Where where = Where::current());
// x / sqrt(mean(x²) + epsilon), over the last axis. Weight: "weight".
Value RmsNorm(const Scope& scope, const Value& x, const NormOptions& options = {},
              Where where = Where::current());
// Over each of `groups` equal parts of axis 1, with all later axes. Weights: "weight" and "bias".
Value GroupNorm(const Scope& scope, const Value& x, int64_t groups, const NormOptions& options = {},
                Where where = Where::current());
// With the caller's own weight and bias, which have one number for each channel or each group.
Value GroupNormWith(const Value& x, int64_t groups, const Value& weight, const Value& bias,
                    const NormOptions& options = {}, Where where = Where::current());
// A layer norm without weights.
Value Standardise(const Value& x, const NormOptions& options = {}, Where where = Where::current());

// The rows that `ids` name, as in Gather. Weight: "weight" [count, out].
Value Embedding(const Scope& scope, const Value& ids, int64_t count, int64_t out,
                Where where = Where::current());
// For u8 x [..., channels], each byte's entry in its channel's row of `table` [channels, 256].
Value Lookup(const Value& x, const Value& table, Where where = Where::current());

// Attention and products

struct AttentionOptions {
  int64_t heads = 1;
  // By default 1 / sqrt(channels / heads).
  std::optional<float> scale;
  // Added to the scaled scores: [batch, heads, queries, keys], or 1 on any of the first three axes.
  // -inf or a very low number hides a key. A query with only -inf gives NaN.
  std::optional<Value> bias;
  // Whether later keys are hidden. Fewer queries than keys stand at the last positions.
  bool causal = false;
  // Unless it is 0, keys at a greater distance are hidden.
  int64_t window = 0;
};
// Multi-head scaled dot-product attention. Operands and result are [batch, tokens, channels]. Keys
// and values with fewer channels have fewer heads, each of which serves neighbouring heads of the
// queries.
Value Attention(const Value& queries, const Value& keys, const Value& values,
                const AttentionOptions& options, Where where = Where::current());

// [..., M, K] times [..., K, N]. The leading axes broadcast.
Value MatMul(const Value& a, const Value& b, Where where = Where::current());

// Maps

struct Pool2dOptions {
  Size2d kernel = 2;
  // By default the kernel.
  std::optional<Size2d> stride;
  Size2d pad = 0;
  // Whether an average counts the padding, as zeros.
  bool count_padding = true;
};
Value MaxPool2d(const Value& x, const Pool2dOptions& options, Where where = Where::current());
Value AvgPool2d(const Value& x, const Pool2dOptions& options, Where where = Where::current());

// kArea is adaptive average pooling.
enum class ResizeMode { kNearest, kBilinear, kBicubic, kArea };
struct ResizeOptions {
  Size2d size;
  ResizeMode mode = ResizeMode::kBilinear;
  bool align_corners = false;
  bool antialias = false;
};
// As torch.nn.functional.interpolate.
Value Resize(const Value& x, const ResizeOptions& options, Where where = Where::current());

// Element by element. Two operands broadcast as in NumPy.

Value operator+(const Operand& a, const Operand& b);
Value operator-(const Operand& a, const Operand& b);
Value operator*(const Operand& a, const Operand& b);
Value operator/(const Operand& a, const Operand& b);
Value operator-(const Operand& x);
Value Maximum(const Operand& a, const Operand& b);
Value Minimum(const Operand& a, const Operand& b);
Value Pow(const Operand& base, const Operand& exponent);
Value Clamp(const Operand& x, const Operand& low, const Operand& high);

// These also take integers and booleans. A comparison gives 1 or 0.
Value Equal(const Operand& a, const Operand& b);
Value Less(const Operand& a, const Operand& b);
Value LessOrEqual(const Operand& a, const Operand& b);
inline Value Greater(const Operand& a, const Operand& b) { return Less(b, a); }
inline Value GreaterOrEqual(const Operand& a, const Operand& b) { return LessOrEqual(b, a); }
inline Value Not(const Operand& x) { return Equal(x, 0); }
// `x`, with 0 wherever `keep` is 0, even if `x` is not finite there.
Value Mask(const Operand& x, const Operand& keep);
// As torch.where.
Value IfElse(const Operand& condition, const Operand& yes, const Operand& no);

Value Relu(const Value& x, Where where = Where::current());
// With erf, as PyTorch's default.
Value Gelu(const Value& x, Where where = Where::current());
Value GeluTanh(const Value& x, Where where = Where::current());
// x · sigmoid(1.702 x)
Value QuickGelu(const Value& x, Where where = Where::current());
Value Silu(const Value& x, Where where = Where::current());
Value Sigmoid(const Value& x, Where where = Where::current());
Value Tanh(const Value& x, Where where = Where::current());
Value Relu6(const Value& x, Where where = Where::current());
Value HardSwish(const Value& x, Where where = Where::current());
Value HardSigmoid(const Value& x, Where where = Where::current());
Value LeakyRelu(const Value& x, const Operand& slope = 0.01, Where where = Where::current());
Value Elu(const Value& x, float alpha = 1, Where where = Where::current());
Value Softplus(const Value& x, Where where = Where::current());
Value Mish(const Value& x, Where where = Where::current());
Value Floor(const Value& x, Where where = Where::current());
// Halves go to the even neighbour.
Value Round(const Value& x, Where where = Where::current());
Value Sin(const Value& x, Where where = Where::current());
Value Cos(const Value& x, Where where = Where::current());
Value Erf(const Value& x, Where where = Where::current());
Value Exp(const Value& x, Where where = Where::current());
Value Log(const Value& x, Where where = Where::current());
Value Sqrt(const Value& x, Where where = Where::current());
Value Abs(const Value& x, Where where = Where::current());
// An input of another dtype as f32, which arithmetic and layers take.
Value ToFloat(const Value& x, Where where = Where::current());

// Along axes

Value Softmax(const Value& x, int64_t axis, Where where = Where::current());
Value LogSoftmax(const Value& x, int64_t axis, Where where = Where::current());
// Each element plus those before it.
Value CumSum(const Value& x, int64_t axis, Where where = Where::current());
// The positions that would sort each line, as f32. Equal elements keep their order, and NaN is the
// largest.
Value ArgSort(const Value& x, int64_t axis, bool descending, Where where = Where::current());

struct ReduceOptions {
  std::vector<int> axes;
  // Whether the reduced axes stay, with a size of 1.
  bool keep_axes = false;
};
Value Sum(const Value& x, const ReduceOptions& options, Where where = Where::current());
Value Mean(const Value& x, const ReduceOptions& options, Where where = Where::current());
Value Max(const Value& x, const ReduceOptions& options, Where where = Where::current());

// Shapes. These keep the type of x.

// 0 to count - 1, as f32. It needs no constant.
Value Range(const Scope& scope, int64_t count, Where where = Where::current());
// One size may be -1, and is then worked out.
Value Reshape(const Value& x, Dims dims, Where where = Where::current());
// Joins all axes after the first.
Value Flatten(const Value& x, Where where = Where::current());
// Without these axes, which must have a size of 1.
Value Squeeze(const Value& x, const std::vector<int64_t>& axes, Where where = Where::current());
// With axes of size 1 at these positions of the result.
Value Unsqueeze(const Value& x, const std::vector<int64_t>& axes, Where where = Where::current());
// Axis i of the result is axis order[i] of x.
Value Transpose(const Value& x, const std::vector<int>& order, Where where = Where::current());
// Positions [start, stop) of an axis.
Value Slice(const Value& x, int64_t axis, int64_t start, int64_t stop,
            Where where = Where::current());
// One position of an axis, which is dropped.
Value Select(const Value& x, int64_t axis, int64_t index, Where where = Where::current());
Value Concat(const std::vector<Value>& values, int64_t axis, Where where = Where::current());
// Repeats axes of size 1: Broadcast(cls_token, {kBatch, 1, 768}).
Value Broadcast(const Value& x, Dims dims, Where where = Where::current());
// The positions of `axis` that `indices` name, whose axes take its place. They are integers, or f32
// that stand for integers, and a negative one counts from the end. One out of range fails its
// batch, unless it and x are f32 and it is no input: it then gives NaN.
Value Gather(const Value& x, int64_t axis, const Value& indices, Where where = Where::current());
// As torch.gather: for each index, that position of its own line along `axis`. The indices are as
// for Gather. They have the axes of x, and may be shorter on any but the batch's.
Value TakeAlongAxis(const Value& x, int64_t axis, const Value& indices,
                    Where where = Where::current());

// As torch.nn.functional.pad, which calls the last two "replicate" and "circular".
enum class PadMode { kConstant, kReflect, kEdge, kWrap };
struct PadOptions {
  // With kConstant, a negative amount cuts.
  int64_t before = 0;
  int64_t after = 0;
  PadMode mode = PadMode::kConstant;
  Operand value = 0;
};
Value Pad(const Value& x, int64_t axis, const PadOptions& options, Where where = Where::current());

// Padded tokens

// For ids [batch, tokens] that are filled up with kPaddingId: 1 at real tokens and 0 at padding.
Value RealTokensOf(const Value& ids, Where where = Where::current());
// Of x [batch, tokens, channels], the first or the last token whose flag in `flags` [batch, tokens]
// is 1 and not 0. A row without one gives zeros.
Value FirstToken(const Value& x, const Value& flags, Where where = Where::current());
Value LastToken(const Value& x, const Value& flags, Where where = Where::current());

// Roles

struct TokenOptions {
  // Class, distillation and register tokens, which come before the patches.
  int64_t prefix = 0;
  bool class_token = false;
  // 0 if the patches form no grid.
  Size2d grid = 0;
};
// Declares that x is [batch, tokens, channels], so that pools work on it and on what follows.
Value AsTokens(const Value& x, const TokenOptions& options, Where where = Where::current());
// Declares that x is [batch, channels, height, width].
Value AsMap(const Value& x, Where where = Where::current());
// A map as tokens [batch, height × width, channels], with their grid.
Value MapToTokens(const Value& x, Where where = Where::current());

}  // namespace layertap

#endif  // LAYERTAP_GRAPH_LAYERS_H_
