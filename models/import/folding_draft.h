// The draft in which an importer writes a file's ops, with the functions of graph/layers.h.
//
// A value is either known, like a weight or a shape, or a node of the graph. An op on known values
// is computed at once, so each of a format's ops is written once, for both shape arithmetic and
// activations. A known value may be empty. In the graph, integers and booleans are f32.
//
// After an error every function gives a scalar and every list is empty, until the importer has
// taken the error out of the writer.
#ifndef LAYERTAP_MODELS_IMPORT_FOLDING_DRAFT_H_
#define LAYERTAP_MODELS_IMPORT_FOLDING_DRAFT_H_

#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "layertap/graph/draft.h"
#include "layertap/graph/layers.h"
#include "layertap/models/import/fold.h"
#include "layertap/models/import/integer_range.h"
#include "layertap/models/import/stage.h"

namespace layertap::importer {

// What the draft knows about a value.
struct Term {
  bool known() const { return tensor || numbers; }

  // As the file has it.
  DType dtype = DType::kF32;
  Shape shape;
  // The file's own tensor, which is read only if its numbers are asked for.
  std::optional<Tensor> tensor;
  std::optional<Numbers> numbers;
  NodeId node = kNoNode;
  // Set for a sequence of tensors.
  std::optional<std::vector<Value>> items;
  Causes causes;
  std::optional<double> large_integer;
  // Set for an i32 that stands for a narrower integer type.
  std::optional<IntegerRange> range;
  // If it joins single columns along its last axis, those. Some may be known, although it is not.
  std::vector<Value> columns;
};

// It must be owned by a shared_ptr.
class FoldingDraft final : public Draft {
 public:
  using Draft::Deferred;

  Value From(Term term) { return Handle(kNoNode, "", std::make_shared<Term>(std::move(term))); }
  Value FromTensor(const Tensor& tensor) { return From({tensor.dtype(), tensor.shape(), tensor}); }
  Value FromNumbers(DType dtype, Shape shape, Numbers numbers);
  Value FromNode(DType dtype, NodeId node);
  Value Scalar(double number, DType dtype = DType::kF32) {
    return FromNumbers(dtype, {}, {number});
  }
  // number(0) to number(count - 1).
  Value Vector(DType dtype, int64_t count, absl::FunctionRef<double(int64_t)> number);
  // The same numbers, said to be of another type.
  Value Retype(const Value& x, DType dtype);
  // The same numbers, said to be narrow integers. Without a range, such integers become plain i32.
  Value WithRange(const Value& x, std::optional<IntegerRange> range);

  Value Add(const Scope& scope, std::string name, Naming naming, Op op,
            const std::vector<Value>& given, const Where& where) override;
  Value Fail(const absl::Status& error, std::string_view, const Where&) override {
    return Fail(error);
  }
  Value Fail(const absl::Status& error);
  ValueType TypeOf(const Value& value) const override;

  // The node of a tensor that the user may ask for.
  NodeId NodeToTap(const Value& value);
  // Fails now, or has the executor fail a batch, if f32 rounds the integers that `x` holds.
  void RequireExact(const Value& x);
  // Counts elements that are computed now. Past the limit, it fails with kResourceExhausted.
  bool Spend(int64_t elements);

  std::set<std::pair<NodeId, Mark>> marks;

 private:
  // Adds a known value to the graph on its first use.
  NodeId NodeOf(const Value& value);
  bool ShouldFold(const Op& op, const std::vector<Value>& operands, const Shape& shape) const;
  // In shortcuts.cc. The result, if `op` is not needed for it. Otherwise it may simplify `in`.
  std::optional<Value> Shortcut(const Op& op, std::vector<Value>& in);
  // In integers.cc. The first is RequireExact for an input that has not become a float.
  void RequireExactInput(const Value& x);
  void GuardIntegers(const Op& op, const std::vector<Value>& operands, const Value& result);
  void GuardFolded(const Op& op, const std::vector<FoldOperand>& in, const Value& result);

  int64_t spent_ = 0;
};

// The functions below take only the values of a FoldingDraft.

inline Term& TermOf(const Value& x) { return *static_cast<Term*>(FoldingDraft::Deferred(x)); }
FoldingDraft& DraftOf(const Value& x);

// These fail unless the value is known. Integers are cut off at ±kMaxElements.
const Numbers& ReadNumbers(const Value& x);
Shape ReadIntegers(const Value& x);
double ReadScalar(const Value& x);
// Whether it is known to be this one number.
bool Is(const Value& x, double number);
// Positions position(0) to position(count - 1) of an axis.
Value Pick(const Value& x, int64_t axis, int64_t count,
           absl::FunctionRef<double(int64_t)> position);

}  // namespace layertap::importer

#endif  // LAYERTAP_MODELS_IMPORT_FOLDING_DRAFT_H_
