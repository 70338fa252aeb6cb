// The state behind a GraphBuilder, for the code that adds ops: layers, pools and importers.
#ifndef LAYERTAP_GRAPH_DRAFT_H_
#define LAYERTAP_GRAPH_DRAFT_H_

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "layertap/graph/builder.h"
#include "layertap/graph/canonical.h"
#include "layertap/graph/writer.h"

namespace layertap {

// "a.b", or just the one that is not empty.
std::string JoinPath(std::string_view scope, std::string_view name);

struct Operand;

// Every layer ends in Add, Fail and TypeOf. An importer overrides those, and so uses the same
// layers.
class Draft : public std::enable_shared_from_this<Draft> {
 public:
  virtual ~Draft() = default;

  static Draft& Of(const Scope& scope) { return *scope.draft_; }
  // The scope in which a nameless op on `operands` is named: that of the operand with the longest
  // chain of ops behind it, which does not depend on the order in which C++ evaluates arguments.
  static Scope HomeOf(const std::vector<Value>& operands);
  // As Writer::Depth, or -1 for a value without a node.
  static int DepthOf(const Value& value);
  // `value`, with its nameless ops named in the scope around `scope`.
  static Value Leave(const Scope& scope, Value value);

  Scope root() { return {shared_from_this(), ""}; }
  Scope ScopeAt(std::string path);

  // Keeps the first error, and returns the value that stands for a failed op.
  virtual Value Fail(const absl::Status& error, std::string_view scope, const Where& where);

  // Adds a node that asks for `name`. Nameless ops on it are named in `scope`.
  virtual Value Add(const Scope& scope, std::string name, Naming naming, Op op,
                    const std::vector<Value>& operands, const Where& where);
  // A Constant named `name`, or the one that already has that name. Without a tensor it is bound
  // at the end.
  Value AddConstant(const Scope& scope, std::string name, op::Constant constant, Naming naming,
                    const Where& where);
  void AddAlias(std::string name, Naming naming, const Value& value, bool attention_map,
                const Where& where);
  void AddOutput(std::string name, const Value& value, const Where& where);

  // Copies the nodes of `source` that `wanted` need, under `scope`, and returns the wanted values.
  // The nodes in `feeds` are replaced by those values, and what lies behind them is left out.
  std::vector<Value> Copy(const Scope& scope, const Graph& source,
                          const std::map<NodeId, Value>& feeds, const std::vector<NodeId>& wanted,
                          const Where& where);
  // Copies what the outputs of `source` need.
  ValueList CopyOutputs(const Scope& scope, const Graph& source,
                        const std::map<NodeId, Value>& feeds, const Where& where);
  // Takes over the metadata and the recipes of `source`.
  void Inherit(const Graph& source);

  virtual ValueType TypeOf(const Value& value) const;
  Graph& graph() { return writer.graph; }
  bool ok() const { return writer.status.ok(); }
  // For when scopes only keep names apart, and are not meant to be tapped.
  void SkipImpliedScopes() { sketch_.imply_scopes = false; }
  std::vector<Parameter> Parameters() const;

  // Ends the draft. Later calls on it, its scopes and its values do nothing.
  absl::StatusOr<Model> Finish(const TensorMap& weights);

  Writer writer;

 protected:
  Value Handle(NodeId node, std::string home, std::shared_ptr<void> deferred = nullptr);
  static void* Deferred(const Value& value) { return value.deferred_.get(); }

 private:
  // Whether `operand` shows that an op on it was written for `scope`.
  bool Places(const Value& operand, const Scope& scope) const;
  // Fails the draft unless `value` is one of its own.
  bool Owns(const Value& value, std::string_view scope, const Where& where);

  // Its graph is the writer's until Finish.
  Sketch sketch_;
  std::map<std::string, NodeId, std::less<>> named_constants_;
};

// Adds `op` as the layer that `scope` names.
Value AddLayer(const Scope& scope, Op op, const std::vector<Value>& operands, const Where& where);
// Adds `op` as SCOPE.LABEL, in the scope that Draft::HomeOf gives.
Value AddNameless(Op op, const std::vector<Value>& operands, Where where = Where::current());
// Reduces `axes`, which keep a size of 1. With none, it gives `x`.
Value AddReduce(op::Reduce::Kind kind, Value x, Shape axes, Where where = Where::current());
// A tensor, or a number of the type `dtype`, becomes a value beside `neighbour`.
Value ToValue(const Operand& operand, const Operand& neighbour, DType dtype = DType::kF32);
// `axis` counted from the front. One out of range fails the draft, and gives 0.
int64_t AxisOf(const Value& x, int64_t axis, Where where = Where::current());
// Fails the draft that `x` belongs to.
Value FailAt(const Value& x, const absl::Status& error, Where where = Where::current());

}  // namespace layertap

#endif  // LAYERTAP_GRAPH_DRAFT_H_
