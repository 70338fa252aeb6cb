#include "layertap/models/onnx/translate.h"

#include <algorithm>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/models/onnx/ops/call.h"

namespace layertap::onnx {
namespace {

// The tensors of one graph. A branch or a loop's body also sees those around it.
struct Frame {
  const Value* Find(const std::string& name) const {
    const auto found = values.find(name);
    if (found != values.end()) return &found->second;
    return outer != nullptr ? outer->Find(name) : nullptr;
  }

  const Frame* outer = nullptr;
  std::map<std::string, Value> values;
};

// Narrow integers are held as i32, which does not wrap around where they would. So the only ops
// that take them are those that choose among their first input's elements, and those that end the
// type.
constexpr std::string_view kKeepNarrowType[] = {
    "Clip", "Concat",  "Expand", "Flatten", "Gather",  "Identity",  "MaxPool",  "Pad",
    "Relu", "Reshape", "Slice",  "Split",   "Squeeze", "Transpose", "Unsqueeze"};
constexpr std::string_view kEndNarrowType[] = {"Cast",           "CastLike", "DequantizeLinear",
                                               "QuantizeLinear", "Shape",    "Size"};

// Calls `translate`, and gives all of its results.
std::vector<Value> ResultsOf(Value (*translate)(Call&), std::string_view type, Call& call,
                             bool has_narrow) {
  const bool keeps = has_narrow && std::ranges::count(kKeepNarrowType, type) > 0;
  if (has_narrow && !keeps && std::ranges::count(kEndNarrowType, type) == 0)
    return {call.Unsupported("an operand of int8 or another quantised type")};
  const Value result = translate(call);
  call.CheckAttributesUsed();
  std::vector<Value> results = call.results.value_or(std::vector{result});
  for (size_t i = 0; keeps && i < results.size(); ++i)
    results[i] = call.draft.WithRange(results[i], TermOf(call.In(0)).range);
  return results;
}

class Translator {
 public:
  explicit Translator(const File& file) : file_(file) {
    for (const auto rules : {AttentionOps(), ControlOps(), ConvolutionOps(), EinsumOps(),
                             IndexOps(), LayerOps(), MathOps(), PoolOps(), PositionOps(),
                             QuantiseOps(), RecurrentOps(), ResizeOps(), SampleOps(), ShapeOps()}) {
      for (const OpRule& rule : rules) rules_[rule.type] = rule.translate;
    }
  }

  absl::StatusOr<Translation> Run(const std::vector<Input>& inputs, int64_t rows) && {
    const Subgraph& graph = file_.graph;
    Frame frame;
    for (const Input& input : inputs) LAYERTAP_RETURN_IF_ERROR(AddInput(input, rows, frame));
    RunGraph(graph, frame);
    LAYERTAP_RETURN_IF_ERROR(fatal_);
    for (const Weight& weight : graph.weights) Bind(weight.name, *frame.Find(weight.name));
    for (const Operation& operation : graph.operations) {
      for (const std::string& name : operation.outputs) {
        if (!name.empty()) Bind(name, *frame.Find(name));
      }
    }
    stage().graph = std::move(writer().graph);
    stage().marks = std::move(draft_->marks);
    return std::move(translation_);
  }

 private:
  Stage& stage() { return translation_.stage; }
  Writer& writer() { return draft_->writer; }
  Value Unavailable(const std::string& reason) {
    return draft_->From({.causes = {stage().AddReason(reason)}});
  }

  absl::Status AddInput(const Input& input, int64_t rows, Frame& frame) {
    ValueType type = {input.dtype, ToDims(input.shape)};
    if (input.batched) {
      type.dims[0] = rows;
      stage().batched_inputs.insert(input.name);
    }
    writer().name = input.name;
    const NodeId node = writer().Add(op::Input{type}, {});
    const NodeId floats = input.dtype == DType::kF32 ? node : writer().Add(op::Cast{}, {node});
    Define(input.name, draft_->FromNode(input.dtype, floats), frame);
    stage().tensors.push_back({input.name, {node}});
    return WithContext(writer().status, "input ", Quote(input.name));
  }

  void Bind(const std::string& name, const Value& value) {
    Binding binding = {.causes = TermOf(value).causes};
    if (binding.causes.empty()) {
      writer().name = name;
      const bool has_value = !TermOf(value).items && value.count() > 0;
      const NodeId node = has_value
                              ? draft_->NodeToTap(value)
                              : writer().Fail(InvalidArgument("it is a sequence, or it is empty"));
      const absl::Status status = std::exchange(writer().status, {});
      binding = status.ok() ? Binding{node}
                            : Binding{.causes = {stage().AddReason(std::string(status.message()))}};
    }
    stage().tensors.emplace_back(name, std::move(binding));
  }

  void Define(const std::string& name, const Value& value, Frame& frame) {
    if (!name.empty() && !frame.values.emplace(name, value).second) {
      fatal_.Update(InvalidArgument("two tensors are named ", Quote(name)));
    }
  }

  Value Use(const std::string& name, const Frame& frame) {
    if (const Value* value = frame.Find(name)) return *value;
    fatal_.Update(InvalidArgument("the tensor ", Quote(name),
                                  " is used before anything computes it: the graph is incomplete "
                                  "or has a cycle"));
    return draft_->Fail(fatal_);
  }

  // Loops are unrolled, so a small file could otherwise take any time.
  bool CountSteps(size_t steps) {
    constexpr size_t kMaxSteps = 1 << 20;
    steps_ += steps;
    if (steps_ > kMaxSteps) {
      fatal_.Update(absl::ResourceExhaustedError(
          absl::StrCat("it has more than ", kMaxSteps, " nodes and edges, with loops unrolled")));
    }
    return fatal_.ok();
  }

  std::vector<Value> RunGraph(const Subgraph& graph, Frame& frame) {
    std::vector<Value> outputs;
    if (!CountSteps(1 + graph.weights.size() + graph.inputs.size() + graph.outputs.size()))
      return {};
    for (const auto& [name, tensor, range] : graph.weights) {
      Define(name,
             tensor.ok() ? draft_->WithRange(draft_->FromTensor(*tensor), range)
                         : Unavailable(absl::StrCat("a weight: ", tensor.status().message())),
             frame);
    }
    for (const Operation& operation : graph.operations) {
      if (!CountSteps(1 + operation.inputs.size() + operation.outputs.size())) return {};
      RunOperation(operation, frame);
    }
    outputs.reserve(graph.outputs.size());
    for (const std::string& name : graph.outputs) outputs.push_back(Use(name, frame));
    return outputs;
  }

  std::vector<Value> RunNested(const Subgraph& graph, const std::vector<Value>& inputs,
                               const Frame& outer) {
    if (inputs.size() != graph.inputs.size())
      draft_->Fail(InvalidArgument("its body does not fit"));
    if (!draft_->ok()) return {};
    Frame frame = {&outer};
    for (size_t i = 0; i < inputs.size(); ++i) Define(graph.inputs[i].name, inputs[i], frame);
    std::vector<Value> outputs = RunGraph(graph, frame);
    writer().status.Update(fatal_);
    return outputs;
  }

  void RunOperation(const Operation& operation, Frame& frame) {
    Causes causes;
    std::vector<std::optional<Value>> inputs;
    for (const std::string& name : operation.inputs) {
      inputs.push_back(name.empty() ? std::nullopt : std::optional(Use(name, frame)));
      if (inputs.back()) Merge(TermOf(*inputs.back()).causes, causes);
    }
    std::vector<Value> results;
    if (!rules_.contains(operation.type)) {
      Merge(
          {stage().AddReason(absl::StrCat("the op ", Quote(operation.type), " is not supported"))},
          causes);
    } else if (causes.empty() && !operation.outputs.empty()) {
      results = Apply(operation, std::move(inputs), frame, causes);
    }
    for (size_t i = 0; i < operation.outputs.size(); ++i) {
      if (i >= results.size() && causes.empty()) {
        causes = {stage().AddReason(
            absl::StrCat("output ", i, " of the op ", Quote(operation.type), " is not supported"))};
      }
      Define(operation.outputs[i],
             i < results.size() ? results[i] : draft_->From({.causes = causes}), frame);
    }
  }

  // The node's results, or else none and the cause.
  std::vector<Value> Apply(const Operation& operation, std::vector<std::optional<Value>> inputs,
                           const Frame& frame, Causes& causes) {
    const auto run = [&](const Subgraph& graph, const std::vector<Value>& arguments) {
      return RunNested(graph, arguments, frame);
    };
    // A recurrent op may leave out its first output.
    const auto named = std::ranges::find_if_not(operation.outputs, &std::string::empty);
    if (named == operation.outputs.end()) return {};
    writer().name = *named;
    const bool has_narrow = std::ranges::any_of(
        inputs, [](const std::optional<Value>& x) { return x && TermOf(*x).range; });
    Call call(*draft_, operation, file_, std::move(inputs), run);
    std::vector<Value> results =
        ResultsOf(rules_[operation.type], operation.type, call, has_narrow);
    const absl::Status status = std::exchange(writer().status, {});
    if (status.ok()) return results;
    if (absl::IsResourceExhausted(status)) fatal_.Update(status);
    translation_.has_misfit |= absl::IsInvalidArgument(status);
    causes = {stage().AddReason(absl::StrCat("the op ", Quote(operation.type), " at ",
                                             Quote(*named), ": ", status.message()))};
    return {};
  }

  const File& file_;
  std::map<std::string_view, Value (*)(Call&)> rules_;
  const std::shared_ptr<FoldingDraft> draft_ = std::make_shared<FoldingDraft>();
  Translation translation_;
  absl::Status fatal_;
  size_t steps_ = 0;
};

}  // namespace

absl::StatusOr<Translation> Translate(const File& file, const std::vector<Input>& inputs,
                                      int64_t rows) {
  return Translator(file).Run(inputs, rows);
}

}  // namespace layertap::onnx
