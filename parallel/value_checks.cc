#include "layertap/parallel/value_checks.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/graph/draft.h"
#include "layertap/graph/layers.h"
#include "layertap/graph/marks.h"
#include "layertap/graph/padding.h"

namespace layertap {
namespace {

constexpr std::string_view kRounds =
    "Layertap computes in f32, which rounds integers from 2^24 = 16777216 on";

// One number for each row, or for all if `x` has no rows.
Value ReduceRows(const Value& x, decltype(Max)* reduce) {
  const Dims dims = x.dims();
  ReduceOptions others;
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (!dims[axis].batched) others.axes.push_back(axis);
  }
  return others.axes.empty() ? x : reduce(x, others, Where::current());
}

// No number on the way to `value` is larger. A sum's terms may cancel after it has been rounded.
Value Magnitude(const Node& node, const Value& value, std::vector<Value> operands) {
  const auto* reduce = node.As<op::Reduce>();
  const bool sums = reduce != nullptr && reduce->kind != op::Reduce::Kind::kMax;
  if (!sums && !node.As<op::MatMul>() && !node.As<op::Linear>()) return Abs(ToFloat(value));
  for (Value& operand : operands) operand = Abs(operand);
  const Op sum =
      sums ? op::Reduce{op::Reduce::Kind::kSum, reduce->first_axis, reduce->last_axis} : node.op;
  return AddNameless(sum, operands, Where::current());
}

// 1 for a row that starts with padding, and is not all padding.
Value StartsWithPadding(const Value& mask, PaddingMask::Form form) {
  const Value real = RealTokens(mask, form);
  return Max(real, {.axes = {1}}) - Select(real, 1, 0);
}

template <typename T>
absl::Status CheckIntegers(const std::string& name, std::span<const T> values) {
  for (const T value : values) {
    if (value >= -kMaxExactInteger && value <= kMaxExactInteger) continue;
    if constexpr (std::is_floating_point_v<T>) {
      // A fraction is a float like any other, and so is a number too large to have one.
      if (value != std::floor(value) || std::abs(value) > 0x1p53 ||
          value == static_cast<float>(value))
        continue;
    }
    return InvalidArgument("input ", Quote(name), " holds ", static_cast<int64_t>(value), ", but ",
                           kRounds, ": subtract an offset from the data, or scale it");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ValueChecks> ValueChecks::AddTo(Model& model, Overflow overflow, bool on_gpus) {
  const Graph& graph = model.graph();
  const std::vector<bool> needed = graph.Needed(graph.OutputNodes());
  std::vector<std::pair<Mark, NodeId>> marks;
  for (const auto& [name, alias] : graph.aliases) {
    const std::optional<Mark> mark = MarkOf(name);
    if (mark && mark < Mark::kLostMask && needed[alias.node]) marks.emplace_back(*mark, alias.node);
  }
  std::set<NodeId> marked;
  for (const auto& [mark, id] : marks) {
    if (mark == Mark::kIndices) marked.insert(Unmoved(graph, id));
  }
  std::erase_if(marks, [](const auto& mark) { return mark.first == Mark::kIndices; });
  // CheckIndices sees only whole inputs, and an integer has no NaN to show a bad index.
  std::vector<NodeId> lookups;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (!needed[id] || IndexedAxis(node.op) == kNoAxis) continue;
    const Node& source = graph.nodes[Unmoved(graph, node.operands[1])];
    const bool is_checked = source.type.dtype != DType::kF32 || marked.contains(id);
    const bool is_part = is_checked && !source.As<op::Input>();
    if (is_part || node.type.dtype != DType::kF32) lookups.push_back(id);
  }
  ValueChecks all;
  all.overflow_ = overflow;
  all.indexed_inputs_ = IndexedInputs(graph);
  std::vector<NodeId> texts;
  for (const NodeId id : graph.Inputs()) {
    const auto recipe = graph.recipes.find(graph.nodes[id].name);
    if (recipe == graph.recipes.end() || !std::holds_alternative<TextPreprocessing>(recipe->second))
      continue;
    all.text_inputs_.push_back(recipe->first);
    if (on_gpus && graph.nodes[id].type.dims.back().size > 1) texts.push_back(id);
  }
  if (marks.empty() && lookups.empty() && texts.empty() && overflow == Overflow::kIgnored)
    return all;
  // A batch then fails with the first value that went wrong.
  std::ranges::stable_sort(marks, {}, [](const auto& mark) { return mark.second; });

  std::vector<NodeId> wanted;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (needed[id] || graph.nodes[id].As<op::Input>()) wanted.push_back(id);
  }
  GraphBuilder builder;
  Draft& draft = Draft::Of(builder.root());
  const std::vector<Value> copies = draft.Copy(builder.root(), graph, {}, wanted, Where::current());
  const auto copy = [&](NodeId id) {
    return copies[std::ranges::lower_bound(wanted, id) - wanted.begin()];
  };
  for (const auto& [name, node] : graph.outputs) builder.Output(name, copy(node));
  const auto add = [&](const Value& measure, float most, std::string problem) {
    const Value largest = ReduceRows(measure, Max);
    builder.Output(absl::StrCat("<check ", all.checks_.size(), ">"), largest);
    all.checks_.push_back({largest.dims(), most, std::move(problem)});
  };

  for (const NodeId id : texts) {
    const Value padding = Equal(ToFloat(copy(id)), kPaddingId);
    const int64_t tokens = padding.size(1);
    add(Slice(padding, 1, 0, tokens - 1) - Slice(padding, 1, 1, tokens), 0,
        absl::StrCat("in ", Quote(graph.nodes[id].name), ", ", kTokenFollowsPadding));
  }
  for (const NodeId id : lookups) {
    const Node& node = graph.nodes[id];
    const auto size = static_cast<double>(copy(node.operands[0]).size(IndexedAxis(node.op)));
    const Value index = ToFloat(copy(node.operands[1]));
    add(Not(Less(index, size) - Less(index, -size)), 0,
        absl::StrCat("an index is out of range: node ", Quote(node.name), " looks it up among ",
                     static_cast<int64_t>(size)));
  }
  for (const auto& [mark, id] : marks) {
    const Node& node = graph.nodes[id];
    switch (mark) {
      case Mark::kIntegers: {
        const Node* source = node.As<op::Cast>() ? &graph.nodes[node.operands[0]] : nullptr;
        const bool is_input = source != nullptr && source->As<op::Input>();
        if (is_input) all.integer_inputs_.push_back(source->name);
        if (is_input && IsFloat(source->type.dtype)) break;
        std::vector<Value> operands;
        operands.reserve(node.operands.size());
        for (const NodeId operand : node.operands) operands.push_back(copy(operand));
        // A result of 2^24 may be 2^24 + 1, rounded. CheckInputs tells those apart in an input.
        add(Magnitude(node, copy(id), std::move(operands)), kMaxExactInteger - (is_input ? 0 : 1),
            absl::StrCat("the integers at ", Quote(node.name), " are too large: ", kRounds));
        break;
      }
      case Mark::kBytes:
        add(Abs(copy(id) - 127.5), 127.5,
            absl::StrCat("the bytes at ", Quote(node.name),
                         " leave the range from 0 to 255, and wrapping around is not supported"));
        break;
      case Mark::kFlagsOfClassToken:
      case Mark::kBiasOfClassToken:
        add(StartsWithPadding(copy(id), mark == Mark::kBiasOfClassToken
                                            ? PaddingMask::Form::kBias
                                            : PaddingMask::Form::kFlags),
            0,
            absl::StrCat(
                "a row starts with padding, by the mask ", Quote(node.name),
                ", but the roles of a tap put a class or prefix token first: pad on the right"));
        break;
      case Mark::kIndices:
      case Mark::kLostMask:
      case Mark::kPossibleEnd:
      case Mark::kWonName:
      case Mark::kLostName:
        break;
    }
  }
  for (const auto& [name, node] : graph.outputs) {
    if (overflow == Overflow::kIgnored) break;
    // Integers may have been picked by scores that overflowed, and only a float can show the alarm.
    const bool is_f32 = graph.nodes[node].type.dtype == DType::kF32;
    const Value sum = ReduceRows(is_f32 ? copy(node) : ToFloat(copy(node)), Sum);
    builder.Output(absl::StrCat("<sum ", all.sums_.size(), ">"), sum);
    all.sums_.push_back(sum.dims());
  }
  draft.SkipImpliedScopes();
  LAYERTAP_ASSIGN_OR_RETURN(model, std::move(builder).Build());
  return all;
}

std::vector<Dims> ValueChecks::outputs() const {
  std::vector<Dims> all;
  all.reserve(checks_.size());
  for (const Check& check : checks_) all.push_back(check.dims);
  all.insert(all.end(), sums_.begin(), sums_.end());
  return all;
}

absl::Status ValueChecks::CheckInputs(const TensorMap& inputs) const {
  for (const std::string& name : integer_inputs_) {
    const Tensor& tensor = *inputs.Find(name);
    LAYERTAP_RETURN_IF_ERROR(CheckIntegers(name, tensor.values<int32_t>()));
    LAYERTAP_RETURN_IF_ERROR(CheckIntegers(name, tensor.values<int64_t>()));
    LAYERTAP_RETURN_IF_ERROR(CheckIntegers(name, tensor.values<double>()));
  }
  LAYERTAP_RETURN_IF_ERROR(CheckIndices(indexed_inputs_, inputs));
  for (const std::string& name : text_inputs_) {
    const Tensor& tensor = *inputs.Find(name);
    const std::span<const int32_t> ids = tensor.values<int32_t>();
    for (int64_t row = 0, length = tensor.shape().back(); row * length < std::ssize(ids); ++row) {
      if (CountTokens(ids.subspan(row * length, length))) continue;
      return InvalidArgument("in row ", row, " of ", Quote(name), ", ", kTokenFollowsPadding);
    }
  }
  return absl::OkStatus();
}

absl::Status ValueChecks::CheckOutputs(std::span<const Tensor> outputs) const {
  for (size_t i = 0; i < checks_.size(); ++i) {
    const auto is_over = [&](float measure) { return measure > checks_[i].most; };
    if (std::ranges::any_of(outputs[i].values<float>(), is_over))
      return InvalidArgument(checks_[i].problem);
  }
  return absl::OkStatus();
}

bool ValueChecks::Overflowed(std::span<const Tensor> outputs, int64_t rows, int64_t row) const {
  outputs = outputs.last(sums_.size());
  for (size_t i = 0; i < sums_.size(); ++i) {
    std::span<const float> sums = outputs[i].values<float>();
    if (overflow_ == Overflow::kByRow) {
      // An output without rows comes with the first row.
      if (BatchAxis(sums_[i]) < 0 && row > 0) continue;
      const size_t each = BatchAxis(sums_[i]) < 0 ? sums.size() : sums.size() / rows;
      sums = sums.subspan(row * each, each);
    }
    if (!std::ranges::all_of(sums, [](float sum) { return std::isfinite(sum); })) return true;
  }
  return false;
}

}  // namespace layertap
