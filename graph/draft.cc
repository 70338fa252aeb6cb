#include "layertap/graph/draft.h"

#include <algorithm>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap {

std::string JoinPath(std::string_view scope, std::string_view name) {
  return absl::StrCat(scope, scope.empty() || name.empty() ? "" : ".", name);
}

int Draft::DepthOf(const Value& value) {
  return value.node_ == kNoNode ? -1 : value.draft_->writer.Depth(value.node_);
}

Scope Draft::HomeOf(const std::vector<Value>& operands) {
  const Value* deepest = nullptr;
  for (const Value& value : operands) {
    if (value.draft_ != nullptr && (deepest == nullptr || DepthOf(value) > DepthOf(*deepest))) {
      deepest = &value;
    }
  }
  // With no builder to tell, the result fails whichever builder it reaches.
  if (deepest == nullptr) return std::make_shared<Draft>()->root();
  return {deepest->draft_, deepest->home_};
}

Value Draft::Leave(const Scope& scope, Value value) {
  const size_t dot = scope.path_.rfind('.');
  value.home_ = scope.path_.substr(0, dot == std::string::npos ? 0 : dot);
  value.entered_ = false;
  return value;
}

Scope Draft::ScopeAt(std::string path) {
  sketch_.scopes.insert(path);
  return {shared_from_this(), std::move(path)};
}

bool Draft::Places(const Value& operand, const Scope& scope) const {
  const bool is_named_constant = writer[operand.node_].As<op::Constant>() != nullptr &&
                                 sketch_.origins[operand.node_].naming == Naming::kFixed;
  return operand.home_ == scope.path() && (operand.entered_ || is_named_constant);
}

Value Draft::Handle(NodeId node, std::string home, std::shared_ptr<void> deferred) {
  Value value;
  value.draft_ = shared_from_this();
  value.node_ = node;
  value.deferred_ = std::move(deferred);
  value.home_ = std::move(home);
  return value;
}

Value Draft::Fail(const absl::Status& error, std::string_view scope, const Where& where) {
  writer.Fail(WithContext(error, where.file_name(), ":", where.line(),
                          scope.empty() ? "" : absl::StrCat(": in ", Quote(scope))));
  return Handle(kNoNode, "");
}

bool Draft::Owns(const Value& value, std::string_view scope, const Where& where) {
  if (value.draft_.get() != this) {
    Fail(InvalidArgument("a value is empty or belongs to another builder"), scope, where);
  }
  return ok();
}

Value Draft::Add(const Scope& scope, std::string name, Naming naming, Op op,
                 const std::vector<Value>& operands, const Where& where) {
  std::vector<NodeId> ids;
  bool placed = false;
  for (const Value& operand : operands) {
    if (!Owns(operand, scope.path(), where)) break;
    ids.push_back(operand.node_);
    placed |= Places(operand, scope);
  }
  if (!ok()) return Handle(kNoNode, "");
  if (const absl::Status valid = CheckName(name); !valid.ok()) return Fail(valid, "", where);
  writer.name = std::move(name);
  const NodeId id = writer.Add(std::move(op), std::move(ids));
  if (!ok()) return Fail(std::exchange(writer.status, {}), scope.path(), where);
  sketch_.origins.push_back({naming, scope.path(), placed});
  return Handle(id, scope.path());
}

Value Draft::AddConstant(const Scope& scope, std::string name, op::Constant constant, Naming naming,
                         const Where& where) {
  if (!ok()) return Handle(kNoNode, "");
  const auto identity = [](const op::Constant& c) {
    return c.tensor ? c.tensor->identity() : nullptr;
  };
  const void* own_identity = identity(constant);
  if (naming == Naming::kAutomatic) {
    // Each use is a node until the order is known: see Canonicalize.
    return Add(scope, std::move(name), naming, std::move(constant), {}, where);
  }
  if (const auto found = named_constants_.find(name); found != named_constants_.end()) {
    const op::Constant& first = *graph().nodes[found->second].As<op::Constant>();
    if (first.shape == constant.shape && identity(first) == own_identity) {
      return Handle(found->second, scope.path());
    }
    return Fail(InvalidArgument("two different constants are named ", Quote(name), ", of shapes ",
                                ToString(first.shape), " and ", ToString(constant.shape),
                                ": give them separate scopes"),
                scope.path(), where);
  }
  Value value = Add(scope, name, naming, std::move(constant), {}, where);
  if (ok()) named_constants_.emplace(std::move(name), value.node_);
  return value;
}

void Draft::AddAlias(std::string name, Naming naming, const Value& value, bool attention_map,
                     const Where& where) {
  if (!Owns(value, name, where)) return;
  sketch_.aliases.push_back({std::move(name), naming, {value.node_, attention_map}});
}

void Draft::AddOutput(std::string name, const Value& value, const Where& where) {
  if (Owns(value, "", where)) graph().outputs.push_back({std::move(name), value.node_});
}

std::vector<Value> Draft::Copy(const Scope& scope, const Graph& source,
                               const std::map<NodeId, Value>& feeds,
                               const std::vector<NodeId>& wanted, const Where& where) {
  std::vector<NodeId> cuts;
  cuts.reserve(feeds.size());
  for (const auto& feed : feeds) cuts.push_back(feed.first);
  const std::vector<bool> needed = source.Needed(wanted, cuts);
  std::vector<Value> values(source.size());
  const auto gather = [&](const std::vector<NodeId>& ids) {
    std::vector<Value> gathered;
    gathered.reserve(ids.size());
    for (const NodeId id : ids) gathered.push_back(values[id]);
    return gathered;
  };
  for (NodeId id = 0; id < source.size(); ++id) {
    if (!needed[id]) continue;
    const Node& node = source.nodes[id];
    std::string name = JoinPath(scope.path(), node.name);
    if (const auto feed = feeds.find(id); feed != feeds.end()) {
      values[id] = feed->second;
    } else if (const auto* constant = node.As<op::Constant>()) {
      values[id] = AddConstant(scope, std::move(name), *constant, Naming::kCopied, where);
    } else {
      const Naming naming = node.As<op::Input>() != nullptr ? Naming::kFixed : Naming::kCopied;
      values[id] = Add(scope, std::move(name), naming, node.op, gather(node.operands), where);
    }
  }
  for (const auto& [name, alias] : source.aliases) {
    // A fed value has no attention inside it.
    if (!needed[alias.node] || (alias.attention_map && feeds.contains(alias.node))) continue;
    AddAlias(JoinPath(scope.path(), name), Naming::kCopied, values[alias.node], alias.attention_map,
             where);
  }
  return gather(wanted);
}

ValueList Draft::CopyOutputs(const Scope& scope, const Graph& source,
                             const std::map<NodeId, Value>& feeds, const Where& where) {
  ValueList list;
  list.draft_ = shared_from_this();
  for (const Value& value : Copy(scope, source, feeds, source.OutputNodes(), where)) {
    list.values_.push_back(Leave(scope, value));
  }
  for (const GraphOutput& output : source.outputs) list.names_.push_back(output.name);
  return list;
}

void Draft::Inherit(const Graph& source) {
  graph().metadata.insert(source.metadata.begin(), source.metadata.end());
  graph().recipes.insert(source.recipes.begin(), source.recipes.end());
}

ValueType Draft::TypeOf(const Value& value) const {
  return ok() ? writer[value.node_].type : ValueType{};
}

std::vector<Parameter> Draft::Parameters() const {
  std::vector<Parameter> parameters;
  for (const auto& [name, id] : named_constants_) {
    const op::Constant& constant = *writer[id].As<op::Constant>();
    if (!constant.tensor) parameters.push_back({name, constant.shape});
  }
  return parameters;
}

absl::StatusOr<Model> Draft::Finish(const TensorMap& weights) {
  LAYERTAP_RETURN_IF_ERROR(
      std::exchange(writer.status, FailedPrecondition("Build was already called")));
  LAYERTAP_ASSIGN_OR_RETURN(const BoundWeights bound, BindWeights(Parameters(), weights));
  for (const auto& [name, tensor] : bound.tensors) {
    std::get<op::Constant>(graph().nodes[named_constants_[name]].op).tensor = tensor;
  }
  named_constants_.clear();
  sketch_.graph = std::exchange(graph(), {});
  LAYERTAP_ASSIGN_OR_RETURN(Graph canonical, Canonicalize(std::exchange(sketch_, {})));
  LAYERTAP_ASSIGN_OR_RETURN(Model model, Model::FromGraph(std::move(canonical)));
  if (bound.dropped_prefix.empty()) return model;
  return model.WithNote(
      absl::StrCat("dropped the prefix ", Quote(bound.dropped_prefix), " from the weights' names"));
}

Value AddLayer(const Scope& scope, Op op, const std::vector<Value>& operands, const Where& where) {
  if (scope.path().empty()) return AddNameless(std::move(op), operands, where);
  return Draft::Leave(scope, Draft::Of(scope).Add(scope, scope.path(), Naming::kLayer,
                                                  std::move(op), operands, where));
}

Value AddNameless(Op op, const std::vector<Value>& operands, Where where) {
  const Scope home = Draft::HomeOf(operands);
  std::string name = JoinPath(home.path(), OpLabel(op));
  return Draft::Of(home).Add(home, std::move(name), Naming::kAutomatic, std::move(op), operands,
                             where);
}

int64_t AxisOf(const Value& x, int64_t axis, Where where) {
  x.size(axis, where);
  const int64_t index = axis < 0 ? axis + x.rank() : axis;
  return index >= 0 && index < x.rank() ? index : 0;
}

Value FailAt(const Value& x, const absl::Status& error, Where where) {
  const Scope home = Draft::HomeOf({x});
  return Draft::Of(home).Fail(error, home.path(), where);
}

}  // namespace layertap
