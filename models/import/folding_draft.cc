#include "layertap/models/import/folding_draft.h"

#include <algorithm>
#include <cmath>

#include "layertap/core/errors.h"

namespace layertap::importer {
namespace {

// The elements that one translation may compute. From half of it on, large constants are left to
// the runtime.
constexpr int64_t kBudget = 1 << 26;
// More floats than this are weights, which keep their identity and are not read until they run.
constexpr int64_t kFewNumbers = 16;

absl::Status NotATensor() { return InvalidArgument("it takes a tensor, not a sequence"); }

// A graph has no empty values, but shape arithmetic does.
absl::StatusOr<Shape> ResultShape(const Op& op, const std::vector<Value>& operands) {
  Types types;
  for (const Value& operand : operands) {
    if (TermOf(operand).items) return NotATensor();
    types.push_back(operand.type());
  }
  const bool empty = std::ranges::any_of(operands, [](const Value& x) { return x.count() == 0; });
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

FoldingDraft& DraftOf(const Value& x) {
  return static_cast<FoldingDraft&>(Draft::Of(Draft::HomeOf({x})));
}

const Numbers& ReadNumbers(const Value& x) {
  static const Numbers kNone;
  FoldingDraft& draft = DraftOf(x);
  Term& term = TermOf(x);
  if (!term.known()) {
    draft.Fail(Unimplemented("a size, an index or a setting depends on the input's values"));
  } else if (x.count() > kMaxFolded) {
    draft.Fail(Unimplemented("it needs a constant of more than ", kMaxFolded, " elements"));
  } else if (draft.Spend(x.count()) && !term.numbers) {
    term.numbers = ToNumbers(*term.tensor);
  }
  return draft.ok() ? *term.numbers : kNone;
}

Shape ReadIntegers(const Value& x) {
  constexpr auto kLimit = static_cast<double>(kMaxElements);
  Shape integers;
  for (const double number : ReadNumbers(x)) {
    if (number != std::floor(number)) {
      FailAt(x, InvalidArgument(number, " is not a whole number"));
      return {};
    }
    integers.push_back(static_cast<int64_t>(std::clamp(number, -kLimit, kLimit)));
  }
  return integers;
}

double ReadScalar(const Value& x) {
  const Numbers& numbers = ReadNumbers(x);
  if (numbers.size() == 1) return numbers[0];
  FailAt(x, InvalidArgument("it takes one number, not ", ToString(x.shape())));
  return 0;
}

bool Is(const Value& x, double number) {
  return TermOf(x).known() && x.count() == 1 && ReadScalar(x) == number;
}

Value Pick(const Value& x, int64_t axis, int64_t count,
           absl::FunctionRef<double(int64_t)> position) {
  return Gather(x, axis, DraftOf(x).Vector(DType::kI64, count, position));
}

ValueType FoldingDraft::TypeOf(const Value& value) const {
  return {.dims = ToDims(TermOf(value).shape)};
}

Value FoldingDraft::FromNumbers(DType dtype, Shape shape, Numbers numbers) {
  if (const absl::Status valid = CheckShape(shape); !valid.ok()) return Fail(valid);
  if (ElementCount(shape) != std::ssize(numbers)) {
    return Fail(InvalidArgument(numbers.size(), " numbers do not fill ", ToString(shape)));
  }
  if (!Spend(std::ssize(numbers))) return Fail(writer.status);
  if (dtype == DType::kF32) {
    for (double& number : numbers) number = static_cast<float>(number);
  }
  return From({dtype, std::move(shape), std::nullopt, std::move(numbers)});
}

Value FoldingDraft::FromNode(DType dtype, NodeId node) {
  if (!ok()) return Fail(writer.status);
  return From({.dtype = dtype, .shape = writer.ShapeOf(node), .node = node});
}

Value FoldingDraft::Vector(DType dtype, int64_t count, absl::FunctionRef<double(int64_t)> number) {
  if (!ok() || count < 0 || count > kMaxFolded) {
    return Fail(InvalidArgument("a list has 0 to ", kMaxFolded, " numbers, not ", count));
  }
  Numbers numbers(count);
  for (int64_t i = 0; i < count; ++i) numbers[i] = number(i);
  return FromNumbers(dtype, {count}, std::move(numbers));
}

bool FoldingDraft::ShouldFold(const Op& op, const std::vector<Value>& operands,
                              const Shape& shape) const {
  const int64_t limit = spent_ < kBudget / 2 ? kMaxFolded : kFewNumbers;
  return CanFold(op) && ElementCount(shape) <= limit &&
         std::ranges::all_of(operands, [&](const Value& x) {
           const bool is_weight = TermOf(x).tensor && IsFloat(TermOf(x).dtype);
           return TermOf(x).known() && x.count() <= (is_weight ? kFewNumbers : limit);
         });
}

Value FoldingDraft::Add(const Scope&, std::string, Naming, Op op, const std::vector<Value>& given,
                        const Where&) {
  std::vector<Value> operands = given;
  const std::optional<Value> shortcut = ok() ? Shortcut(op, operands) : std::nullopt;
  if (!ok()) return Fail(writer.status);
  if (shortcut) return *shortcut;
  const auto* binary = std::get_if<op::Binary>(&op);
  const bool compares = binary != nullptr && (binary->kind == op::Binary::Kind::kEqual ||
                                              binary->kind == op::Binary::Kind::kLess);
  const DType dtype = compares ? DType::kBool : TermOf(operands[0]).dtype;
  const absl::StatusOr<Shape> shape = ResultShape(op, operands);
  if (!shape.ok()) return Fail(shape.status());
  if (ElementCount(*shape) == 0) return FromNumbers(dtype, *shape, {});
  if (ShouldFold(op, operands, *shape)) {
    std::vector<FoldOperand> in;
    in.reserve(operands.size());
    for (const Value& operand : operands)
      in.push_back({TermOf(operand).shape, ReadNumbers(operand)});
    if (!ok()) return Fail(writer.status);
    const Value folded = FromNumbers(dtype, *shape, Fold(op, in, *shape));
    GuardFolded(op, in, folded);
    return ok() ? folded : Fail(writer.status);
  }
  std::vector<NodeId> nodes;
  nodes.reserve(operands.size());
  for (const Value& operand : operands) nodes.push_back(NodeOf(operand));
  const Value result = FromNode(dtype, writer.Add(op, std::move(nodes)));
  GuardIntegers(op, operands, result);
  return ok() ? result : Fail(writer.status);
}

Value FoldingDraft::Retype(const Value& x, DType dtype) {
  if (TermOf(x).dtype == dtype) return x;
  if (TermOf(x).numbers) return FromNumbers(dtype, x.shape(), ReadNumbers(x));
  Term term = TermOf(x);
  term.dtype = dtype;
  return From(std::move(term));
}

Value FoldingDraft::WithRange(const Value& x, std::optional<IntegerRange> range) {
  if (!range && !TermOf(x).range) return x;
  Term term = TermOf(x);
  term.dtype = DType::kI32;
  term.range = range;
  return From(std::move(term));
}

NodeId FoldingDraft::NodeOf(const Value& value) {
  Term& term = TermOf(value);
  if (term.node != kNoNode) return term.node;
  if (!TermOf(value).known()) return writer.Fail(NotATensor());
  Op op;
  if (value.rank() == 0) {
    op = op::Literal{static_cast<float>(ReadScalar(value))};
  } else if (term.tensor) {
    op = op::Constant{term.shape, term.tensor};
  } else {
    const auto tensor = Tensor::FromVector(
        term.shape, std::vector<float>(term.numbers->begin(), term.numbers->end()));
    if (!tensor.ok()) return writer.Fail(tensor.status());
    op = op::Constant{term.shape, *tensor};
  }
  const NodeId node = writer.Add(std::move(op), {});
  if (ok()) term.node = node;
  return node;
}

NodeId FoldingDraft::NodeToTap(const Value& value) {
  RequireExactInput(value);
  // A constant that the graph reads keeps its name, and the ops that read it are checked.
  if (TermOf(value).known() && TermOf(value).node == kNoNode) RequireExact(value);
  return NodeOf(value);
}

Value FoldingDraft::Fail(const absl::Status& error) {
  writer.Fail(error);
  return From({.numbers = Numbers{0}});
}

bool FoldingDraft::Spend(int64_t elements) {
  spent_ += elements;
  if (spent_ > kBudget) {
    writer.Fail(absl::ResourceExhaustedError(
        absl::StrCat("its shape arithmetic takes more than ", kBudget, " steps")));
  }
  return ok();
}

}  // namespace layertap::importer
