#include "layertap/models/onnx/term.h"

#include <algorithm>
#include <cmath>

#include "layertap/core/errors.h"

namespace layertap::onnx {
namespace {

// The elements that one translation may compute. From half of it on, large constants are left to
// the runtime.
constexpr int64_t kBudget = 1 << 26;
// More floats than this are weights, which keep their identity and are not read until they run.
constexpr int64_t kFewNumbers = 16;

absl::Status NotATensor() { return InvalidArgument("it takes a tensor, not a sequence"); }

// A graph has no empty values, but shape arithmetic does.
absl::StatusOr<Shape> ResultShape(const Op& op, const std::vector<Term>& operands) {
  Types types;
  for (const Term& operand : operands) {
    if (operand.items() != nullptr) return NotATensor();
    types.push_back({.dims = ToDims(operand.shape())});
  }
  const bool empty = std::ranges::any_of(operands, [](const Term& x) { return x.count() == 0; });
  LAYERTAP_ASSIGN_OR_RETURN(
      const ValueType type,
      empty && CanFold(op) ? std::visit([&](const auto& which) {
    return which.Infer(types); }, op)
                           : InferType(op, types));
  Shape shape = Resolve(type.dims, 1);
  LAYERTAP_RETURN_IF_ERROR(CheckShape(shape));
  return shape;
}

}  // namespace

int64_t Term::Axis(int64_t axis) const {
  if (axis >= -rank() && axis < rank()) return axis < 0 ? axis + rank() : axis;
  emitter().Fail(InvalidArgument("shape ", ToString(shape()), " has no axis ", axis));
  return 0;
}

int64_t Term::Size(int64_t axis) const {
  axis = Axis(axis);
  return emitter().ok() ? shape()[axis] : 1;
}

const Numbers& Term::ReadNumbers() const {
  static const Numbers kNone;
  if (!known()) {
    emitter().Fail(Unimplemented("a size, an index or a setting depends on the input's values"));
  } else if (count() > kMaxFolded) {
    emitter().Fail(Unimplemented("it needs a constant of more than ", kMaxFolded, " elements"));
  } else if (emitter().Spend(count()) && !state_->numbers) {
    state_->numbers = ToNumbers(*state_->tensor);
  }
  return emitter().ok() ? *state_->numbers : kNone;
}

Shape Term::ReadIntegers() const {
  constexpr auto kLimit = static_cast<double>(kMaxElements);
  Shape integers;
  for (const double number : ReadNumbers()) {
    if (number != std::floor(number)) {
      emitter().Fail(InvalidArgument(number, " is not a whole number"));
      return {};
    }
    integers.push_back(static_cast<int64_t>(std::clamp(number, -kLimit, kLimit)));
  }
  return integers;
}

double Term::ReadScalar() const {
  const Numbers& numbers = ReadNumbers();
  if (numbers.size() == 1) return numbers[0];
  emitter().Fail(InvalidArgument("it takes one number, not ", ToString(shape())));
  return 0;
}

Term Emitter::FromTensor(const Tensor& tensor) {
  return Term({this, tensor.dtype(), tensor.shape(), tensor});
}

Term Emitter::FromNumbers(DType dtype, Shape shape, Numbers numbers) {
  if (const absl::Status valid = CheckShape(shape); !valid.ok()) return Fail(valid);
  if (ElementCount(shape) != std::ssize(numbers)) {
    return Fail(InvalidArgument(numbers.size(), " numbers do not fill ", ToString(shape)));
  }
  if (!Spend(std::ssize(numbers))) return Fail(writer.status);
  if (dtype == DType::kF32) {
    for (double& number : numbers) number = static_cast<float>(number);
  }
  return Term({this, dtype, std::move(shape), std::nullopt, std::move(numbers)});
}

Term Emitter::FromNode(DType dtype, NodeId node) {
  if (!ok()) return Fail(writer.status);
  return Term({.emitter = this, .dtype = dtype, .shape = writer.ShapeOf(node), .node = node});
}

Term Emitter::Vector(DType dtype, int64_t count, absl::FunctionRef<double(int64_t)> number) {
  if (!ok() || count < 0 || count > kMaxFolded) {
    return Fail(InvalidArgument("a list has 0 to ", kMaxFolded, " numbers, not ", count));
  }
  Numbers numbers(count);
  for (int64_t i = 0; i < count; ++i) numbers[i] = number(i);
  return FromNumbers(dtype, {count}, std::move(numbers));
}

Term Emitter::Sequence(std::vector<Term> items) {
  Spend(std::ssize(items));
  return Term({.emitter = this, .items = std::make_shared<std::vector<Term>>(std::move(items))});
}

Term Emitter::Unavailable(Causes causes) {
  return Term({.emitter = this, .causes = std::move(causes)});
}

bool Emitter::ShouldFold(const Op& op, const std::vector<Term>& operands,
                         const Shape& shape) const {
  const int64_t limit = spent_ < kBudget / 2 ? kMaxFolded : kFewNumbers;
  return CanFold(op) && ElementCount(shape) <= limit &&
         std::ranges::all_of(operands, [&](const Term& x) {
           const bool is_weight = x.state_->tensor && IsFloat(x.dtype());
           return x.known() && x.count() <= (is_weight ? kFewNumbers : limit);
         });
}

Term Emitter::Apply(const Op& op, const std::vector<Term>& operands, DType dtype) {
  if (!ok()) return Fail(writer.status);
  const absl::StatusOr<Shape> shape = ResultShape(op, operands);
  if (!shape.ok()) return Fail(shape.status());
  if (ElementCount(*shape) == 0) return FromNumbers(dtype, *shape, {});
  if (ShouldFold(op, operands, *shape)) {
    std::vector<FoldOperand> in;
    in.reserve(operands.size());
    for (const Term& operand : operands) in.push_back({operand.shape(), operand.ReadNumbers()});
    if (!ok()) return Fail(writer.status);
    const Term folded = FromNumbers(dtype, *shape, Fold(op, in, *shape));
    GuardFolded(op, in, folded);
    return ok() ? folded : Fail(writer.status);
  }
  std::vector<NodeId> nodes;
  nodes.reserve(operands.size());
  for (const Term& operand : operands) nodes.push_back(NodeOf(operand));
  const Term result = FromNode(dtype, writer.Add(op, std::move(nodes)));
  GuardIntegers(op, operands, result);
  return ok() ? result : Fail(writer.status);
}

Term Emitter::Retype(const Term& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (x.state_->numbers) return FromNumbers(dtype, x.shape(), x.ReadNumbers());
  Term::State state = *x.state_;
  state.dtype = dtype;
  return Term(std::move(state));
}

NodeId Emitter::NodeOf(const Term& term) {
  Term::State& state = *term.state_;
  if (state.node != kNoNode) return state.node;
  if (!term.known()) return writer.Fail(NotATensor());
  Op op;
  if (term.rank() == 0) {
    op = op::Literal{static_cast<float>(term.ReadScalar())};
  } else if (state.tensor) {
    op = op::Constant{state.shape, state.tensor};
  } else {
    const auto tensor = Tensor::FromVector(
        state.shape, std::vector<float>(state.numbers->begin(), state.numbers->end()));
    if (!tensor.ok()) return writer.Fail(tensor.status());
    op = op::Constant{state.shape, *tensor};
  }
  const NodeId node = writer.Add(std::move(op), {});
  if (ok()) state.node = node;
  return node;
}

NodeId Emitter::NodeToTap(const Term& term) {
  RequireExactInput(term);
  // A constant that the graph reads keeps its name, and the ops that read it are checked.
  if (term.known() && term.state_->node == kNoNode) RequireExact(term);
  return NodeOf(term);
}

Term Emitter::Fail(const absl::Status& error) {
  writer.Fail(error);
  return Term({.emitter = this, .numbers = Numbers{0}});
}

bool Emitter::Spend(int64_t elements) {
  spent_ += elements;
  if (spent_ > kBudget) {
    writer.Fail(absl::ResourceExhaustedError(
        absl::StrCat("its shape arithmetic takes more than ", kBudget, " steps")));
  }
  return ok();
}

}  // namespace layertap::onnx
