#include "layertap/graph/builder.h"

#include <algorithm>

#include "layertap/core/errors.h"
#include "layertap/core/memory.h"
#include "layertap/core/text.h"
#include "layertap/graph/draft.h"

namespace layertap {
namespace {

void AddAtName(Draft& draft, std::string_view name, const Value& value, bool attention_map,
               const Where& where) {
  if (!name.starts_with('@')) {
    draft.Fail(InvalidArgument("the name ", Quote(name), " must start with @"), "", where);
  }
  draft.AddAlias(std::string(name), Naming::kFixed, value, attention_map, where);
}

}  // namespace

Scope Scope::operator/(std::string_view name) const {
  return draft_->ScopeAt(JoinPath(path_, name));
}

Scope Scope::operator/(int64_t index) const { return *this / absl::StrCat(index); }

Value Scope::Param(std::string_view name, Shape shape, Where where) const {
  return draft_->AddConstant(*this, JoinPath(path_, name), {std::move(shape)}, Naming::kFixed,
                             where);
}

Value Scope::Constant(std::string_view name, Tensor tensor, Where where) const {
  Shape shape = tensor.shape();
  return draft_->AddConstant(*this, JoinPath(path_, name), {std::move(shape), std::move(tensor)},
                             Naming::kFixed, where);
}

Value Scope::Output(const Value& value, Where where) const {
  if (!path_.empty()) draft_->AddAlias(path_, Naming::kScope, value, false, where);
  return Draft::Leave(*this, value);
}

Value Scope::Enter(const Value& value) const {
  Value entered = value;
  entered.home_ = path_;
  entered.entered_ = true;
  return entered;
}

ValueType Value::type() const { return draft_ == nullptr ? ValueType{} : draft_->TypeOf(*this); }

int64_t Value::size(int64_t axis, Where where) const {
  const Dims all = dims();
  const int64_t index = axis < 0 ? axis + std::ssize(all) : axis;
  if (index >= 0 && index < std::ssize(all)) return all[index].size;
  if (draft_ != nullptr) {
    draft_->Fail(InvalidArgument("shape ", ToString(all), " has no axis ", axis), home_, where);
  }
  return 1;
}

Value ValueList::Get(std::string_view name, Where where) const {
  const auto found = std::ranges::find(names_, name);
  if (found != names_.end()) return values_[found - names_.begin()];
  if (draft_ == nullptr) return {};
  return draft_->Fail(NotFound("no output is named ", Quote(name), SuggestNames(name, names_)), "",
                      where);
}

Value ValueList::Get(size_t position, Where where) const {
  if (position < size()) return values_[position];
  if (draft_ == nullptr) return {};
  return draft_->Fail(NotFound("there is no output ", position, " among ", size()), "", where);
}

GraphBuilder::GraphBuilder() : draft_(std::make_shared<Draft>()) {}

Scope GraphBuilder::root() const { return draft_->root(); }

Value GraphBuilder::Input(std::string_view name, DType dtype, Dims dims, Roles roles, Where where) {
  return draft_->Add(root(), std::string(name), Naming::kFixed,
                     op::Input{{dtype, std::move(dims), roles}}, {}, where);
}

Value GraphBuilder::ImageInput(const Preprocessing& preprocessing, Where where) {
  if (const absl::Status valid = CheckPreprocessing(preprocessing); !valid.ok()) {
    return draft_->Fail(valid, "", where);
  }
  draft_->graph().recipes["images"] = preprocessing;
  return Input("images", DType::kF32, {kBatch, 3, preprocessing.height, preprocessing.width},
               {Roles::Kind::kMap}, where);
}

ValueList GraphBuilder::Import(const Model& model, Where where) {
  draft_->Inherit(model.graph());
  return draft_->CopyOutputs(root(), model.graph(), {}, where);
}

void GraphBuilder::Output(std::string_view name, const Value& value, Where where) {
  draft_->AddOutput(std::string(name), value, where);
}

void GraphBuilder::Name(std::string_view name, const Value& value, Where where) {
  AddAtName(*draft_, name, value, false, where);
}

void GraphBuilder::NameAttentionMap(std::string_view name, const Value& attention, Where where) {
  AddAtName(*draft_, name, attention, true, where);
}

void GraphBuilder::SetMetadata(const std::string& key, std::string value) {
  draft_->graph().metadata[key] = std::move(value);
}

std::vector<Parameter> GraphBuilder::parameters() const { return draft_->Parameters(); }

absl::StatusOr<Model> GraphBuilder::Build(const TensorMap& weights) && try {
  return draft_->Finish(weights);
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

ValueList Apply(const Scope& scope, const Model& model, const std::vector<Value>& inputs,
                Where where) {
  Draft& draft = Draft::Of(scope);
  const Graph& source = model.graph();
  const std::vector<NodeId> ids = source.Inputs();
  if (ids.size() != inputs.size()) {
    draft.Fail(InvalidArgument("the model takes ", ids.size(), " inputs, not ", inputs.size()),
               scope.path(), where);
  }
  std::map<NodeId, Value> feeds;
  for (size_t i = 0; i < std::min(ids.size(), inputs.size()); ++i) {
    const Node& input = source.nodes[ids[i]];
    const ValueType given = inputs[i].type();
    if (given.dtype != input.type.dtype || given.dims != input.type.dims) {
      draft.Fail(InvalidArgument("input ", Quote(input.name), " takes ", ToString(input.type),
                                 ", but was given ", ToString(given)),
                 scope.path(), where);
    }
    feeds.emplace(ids[i], inputs[i]);
  }
  return draft.CopyOutputs(scope, source, feeds, where);
}

}  // namespace layertap
