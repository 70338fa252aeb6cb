#include "layertap/models/onnx/translate.h"

#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/models/onnx/call.h"

namespace layertap::onnx {
namespace {

// The tensors of one graph. A branch or a loop's body also sees those around it.
struct Frame {
  const Term* Find(const std::string& name) const {
    const auto found = terms.find(name);
    if (found != terms.end()) return &found->second;
    return outer != nullptr ? outer->Find(name) : nullptr;
  }

  const Frame* outer = nullptr;
  std::map<std::string, Term> terms;
};

class Translator {
 public:
  explicit Translator(const File& file) : file_(file) {
    for (const auto rules :
         {MathOps(), ShapeOps(), LayerOps(), WindowOps(), ResizeOps(), ControlOps()}) {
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
    stage().marks = std::move(emitter_.marks);
    return std::move(translation_);
  }

 private:
  Stage& stage() { return translation_.stage; }
  Writer& writer() { return emitter_.writer; }
  Term Unavailable(const std::string& reason) {
    return emitter_.Unavailable({stage().AddReason(reason)});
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
    Define(input.name, emitter_.FromNode(input.dtype, floats), frame);
    stage().tensors.push_back({input.name, {node}});
    return WithContext(writer().status, "input ", Quote(input.name));
  }

  void Bind(const std::string& name, const Term& term) {
    Binding binding = {.causes = term.causes()};
    if (binding.causes.empty()) {
      writer().name = name;
      const bool has_value = term.items() == nullptr && term.count() > 0;
      const NodeId node = has_value
                              ? emitter_.NodeToTap(term)
                              : writer().Fail(InvalidArgument("it is a sequence, or it is empty"));
      const absl::Status status = std::exchange(writer().status, {});
      binding = status.ok() ? Binding{node}
                            : Binding{.causes = {stage().AddReason(std::string(status.message()))}};
    }
    stage().tensors.emplace_back(name, std::move(binding));
  }

  void Define(const std::string& name, const Term& term, Frame& frame) {
    if (!name.empty() && !frame.terms.emplace(name, term).second) {
      fatal_.Update(InvalidArgument("two tensors are named ", Quote(name)));
    }
  }

  Term Use(const std::string& name, const Frame& frame) {
    if (const Term* term = frame.Find(name)) return *term;
    fatal_.Update(InvalidArgument("the tensor ", Quote(name),
                                  " is used before anything computes it: the graph is incomplete "
                                  "or has a cycle"));
    return emitter_.Fail(fatal_);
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

  std::vector<Term> RunGraph(const Subgraph& graph, Frame& frame) {
    std::vector<Term> outputs;
    if (!CountSteps(1 + graph.weights.size() + graph.inputs.size() + graph.outputs.size()))
      return {};
    for (const auto& [name, tensor] : graph.weights) {
      Define(name,
             tensor.ok() ? emitter_.FromTensor(*tensor)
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

  std::vector<Term> RunNested(const Subgraph& graph, const std::vector<Term>& inputs,
                              const Frame& outer) {
    if (inputs.size() != graph.inputs.size())
      emitter_.Fail(InvalidArgument("its body does not fit"));
    if (!emitter_.ok()) return {};
    Frame frame = {&outer};
    for (size_t i = 0; i < inputs.size(); ++i) Define(graph.inputs[i].name, inputs[i], frame);
    std::vector<Term> outputs = RunGraph(graph, frame);
    writer().status.Update(fatal_);
    return outputs;
  }

  void RunOperation(const Operation& operation, Frame& frame) {
    Causes causes;
    std::vector<std::optional<Term>> inputs;
    for (const std::string& name : operation.inputs) {
      inputs.push_back(name.empty() ? std::nullopt : std::optional(Use(name, frame)));
      if (inputs.back()) Merge(inputs.back()->causes(), causes);
    }
    std::vector<Term> results;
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
      Define(operation.outputs[i], i < results.size() ? results[i] : emitter_.Unavailable(causes),
             frame);
    }
  }

  // The node's results, or else none and the cause.
  std::vector<Term> Apply(const Operation& operation, std::vector<std::optional<Term>> inputs,
                          const Frame& frame, Causes& causes) {
    const auto run = [&](const Subgraph& graph, const std::vector<Term>& arguments) {
      return RunNested(graph, arguments, frame);
    };
    writer().name = operation.outputs[0];
    Call call(emitter_, operation, file_, std::move(inputs), run);
    const Term result = rules_[operation.type](call);
    call.CheckAttributesUsed();
    const absl::Status status = std::exchange(writer().status, {});
    if (status.ok()) return call.results.value_or(std::vector{result});
    if (absl::IsResourceExhausted(status)) fatal_.Update(status);
    translation_.has_misfit |= absl::IsInvalidArgument(status);
    causes = {stage().AddReason(absl::StrCat("the op ", Quote(operation.type), " at ",
                                             Quote(operation.outputs[0]), ": ", status.message()))};
    return {};
  }

  const File& file_;
  std::map<std::string_view, Term (*)(Call&)> rules_;
  Emitter emitter_;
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
