// The value of an ONNX tensor during translation, and the primitives as functions on it.
//
// A term is either known, like a weight or a shape, or a node of the graph. An op on known terms is
// computed at once, so each ONNX op is written once for both shape arithmetic and activations. In
// the graph, integers and booleans are f32.
//
// Nothing here fails on the spot: the emitter keeps its first error, after which every function
// gives a scalar, every size is 1 and every list is empty.
#ifndef LAYERTAP_MODELS_ONNX_TERM_H_
#define LAYERTAP_MODELS_ONNX_TERM_H_

#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "layertap/models/onnx/fold.h"
#include "layertap/models/onnx/stage.h"

namespace layertap::onnx {

class Emitter;

class Term {
 public:
  Emitter& emitter() const { return *state_->emitter; }
  DType dtype() const { return state_->dtype; }
  const Shape& shape() const { return state_->shape; }
  int64_t rank() const { return std::ssize(shape()); }
  int64_t count() const { return ElementCount(shape()); }
  bool known() const { return state_->tensor || state_->numbers; }
  // The items of a sequence, or null for a tensor.
  const std::vector<Term>* items() const { return state_->items.get(); }
  const Causes& causes() const { return state_->causes; }

  // These take an axis that counts from the end if it is negative.
  int64_t Axis(int64_t axis) const;
  int64_t Size(int64_t axis) const;

  // These fail unless the term is known. Integers are cut off at ±kMaxElements.
  const Numbers& ReadNumbers() const;
  Shape ReadIntegers() const;
  double ReadScalar() const;
  // Whether it is known to be this one number.
  bool Is(double number) const { return known() && count() == 1 && ReadScalar() == number; }
  // Of a known term's integers beyond ±kMaxExactInteger, the one nearest to 0. Otherwise 0.
  double LargeInteger() const;

 private:
  friend class Emitter;

  struct State {
    Emitter* emitter;
    DType dtype = DType::kF32;
    Shape shape;
    // The file's own tensor, which is read only if its numbers are asked for.
    std::optional<Tensor> tensor;
    std::optional<Numbers> numbers;
    NodeId node = kNoNode;
    std::shared_ptr<const std::vector<Term>> items;
    Causes causes;
    std::optional<double> large_integer;
  };

  explicit Term(State state) : state_(std::make_shared<State>(std::move(state))) {}

  std::shared_ptr<State> state_;
};

class Emitter {
 public:
  Term FromTensor(const Tensor& tensor);
  Term FromNumbers(DType dtype, Shape shape, Numbers numbers);
  Term FromNode(DType dtype, NodeId node);
  Term Scalar(double number, DType dtype = DType::kF32) { return FromNumbers(dtype, {}, {number}); }
  // number(0) to number(count - 1).
  Term Vector(DType dtype, int64_t count, absl::FunctionRef<double(int64_t)> number);
  Term Sequence(std::vector<Term> items);
  Term Unavailable(Causes causes);

  Term Apply(const Op& op, const std::vector<Term>& operands, DType dtype);
  // The same numbers, said to be of another type.
  Term Retype(const Term& x, DType dtype);
  // Adds a known term to the graph on its first use.
  NodeId NodeOf(const Term& term);
  // The same, for a tensor that the user may ask for.
  NodeId NodeToTap(const Term& term);
  // Fails now, or has the executor fail a batch, if f32 rounds the integers that `x` holds.
  void RequireExact(const Term& x);

  Term Fail(const absl::Status& error);
  bool ok() const { return writer.status.ok(); }
  // Counts elements that are computed now. Past the limit, it fails with kResourceExhausted.
  bool Spend(int64_t elements);

  Writer writer;
  std::set<std::pair<NodeId, Mark>> marks;

 private:
  // These are in integers.cc. The first is RequireExact for an input that has not become a float.
  void RequireExactInput(const Term& x);
  void GuardIntegers(const Op& op, const std::vector<Term>& operands, const Term& result);
  void GuardFolded(const Op& op, const std::vector<FoldOperand>& in, const Term& result);

  bool ShouldFold(const Op& op, const std::vector<Term>& operands, const Shape& shape) const;

  int64_t spent_ = 0;
};

using UnaryKind = op::Unary::Kind;
using BinaryKind = op::Binary::Kind;

Term Unary(UnaryKind kind, const Term& x);
Term Binary(BinaryKind kind, const Term& a, const Term& b);
Term Binary(BinaryKind kind, const Term& a, double b);

template <typename Right>
Term operator+(const Term& a, const Right& b) {
  return Binary(BinaryKind::kAdd, a, b);
}
template <typename Right>
Term operator-(const Term& a, const Right& b) {
  return Binary(BinaryKind::kSub, a, b);
}
template <typename Right>
Term operator*(const Term& a, const Right& b) {
  return Binary(BinaryKind::kMul, a, b);
}
template <typename Right>
Term operator/(const Term& a, const Right& b) {
  return Binary(BinaryKind::kDiv, a, b);
}

// One size may be -1.
Term Reshape(const Term& x, Shape shape);
Term Transpose(const Term& x, const Shape& order);
// `shape` and that of `x` broadcast to each other.
Term Expand(const Term& x, const Shape& shape);
Term Fill(Emitter& emitter, const Shape& shape, double number);
Term Slice(const Term& x, int64_t axis, int64_t start, int64_t stop);
Term Concat(const std::vector<Term>& parts, int64_t axis);
Term Gather(const Term& x, int64_t axis, const Term& indices);
// Positions position(0) to position(count - 1) of an axis.
Term Pick(const Term& x, int64_t axis, int64_t count, absl::FunctionRef<double(int64_t)> position);
// A negative amount cuts.
Term Pad(const Term& x, int64_t axis, int64_t before, int64_t after, const Term& filler);
// The axes keep a size of 1.
Term Reduce(op::Reduce::Kind kind, const Term& x, Shape axes);
// Without these axes, which must have a size of 1.
Term Squeeze(const Term& x, const Shape& axes);
// With axes of size 1 at these positions of the result.
Term Unsqueeze(const Term& x, const Shape& axes);

}  // namespace layertap::onnx

#endif  // LAYERTAP_MODELS_ONNX_TERM_H_
