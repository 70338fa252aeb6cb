// One ONNX node as the function that translates its op sees it. Errors are kept as in
// folding_draft.h.
#ifndef LAYERTAP_MODELS_ONNX_OPS_CALL_H_
#define LAYERTAP_MODELS_ONNX_OPS_CALL_H_

#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "layertap/models/import/folding_draft.h"
#include "layertap/models/onnx/file.h"

namespace layertap::onnx {

using namespace importer;  // NOLINT(google-build-using-namespace): nearly every line needs it.

class Call {
 public:
  // Translates a branch or a loop's body for these inputs, and gives its outputs.
  using RunGraph =
      absl::FunctionRef<std::vector<Value>(const Subgraph&, const std::vector<Value>&)>;

  Call(FoldingDraft& draft, const Operation& operation, const File& file,
       std::vector<std::optional<Value>> inputs, RunGraph run)
      : draft(draft),
        opset(file.opset),
        from_pytorch(file.from_pytorch),
        run(run),
        operation_(operation),
        inputs_(std::move(inputs)) {}

  bool ok() const { return draft.ok(); }
  Value Invalid(std::string_view problem) const;
  // "WHAT is not supported"
  Value Unsupported(std::string_view what) const;

  bool Has(size_t input) const { return input < inputs_.size() && inputs_[input]; }
  Value In(size_t input) const;
  // From `first` on. There is at least one if `first` is 0.
  std::vector<Value> Inputs(size_t first = 0) const;
  int64_t output_count() const { return std::ssize(operation_.outputs); }

  // Null if it is absent. An attribute that nothing asks for fails the node.
  template <typename T>
  const T* Find(std::string_view name) {
    const auto found = operation_.attributes.find(name);
    const T* value =
        found == operation_.attributes.end() ? nullptr : std::get_if<T>(&found->second);
    if (value != nullptr) used_.insert(found->first);
    return value;
  }
  // Integers are cut off at ±kMaxElements.
  int64_t Int(std::string_view name, int64_t otherwise);
  Shape Ints(std::string_view name, Shape otherwise = {});
  float Float(std::string_view name, float otherwise);
  std::string Text(std::string_view name, std::string_view otherwise);
  // What older opsets give as the attribute `name`, and newer ones as `input`.
  Shape IntsOrInput(std::string_view name, size_t input);
  // For attributes that have no effect on inference.
  void Ignore(std::initializer_list<std::string_view> names) { used_.insert(names); }
  void CheckAttributesUsed() const;

  // For an op with several outputs: the function returns this.
  Value Results(std::vector<Value> values);

  FoldingDraft& draft;
  const int64_t opset;
  const bool from_pytorch;
  const RunGraph run;
  std::optional<std::vector<Value>> results;

 private:
  const Operation& operation_;
  std::vector<std::optional<Value>> inputs_;
  std::set<std::string_view> used_;
};

// The axes [first, end).
Shape Axes(int64_t first, int64_t end);

struct OpRule {
  std::string_view type;
  Value (*translate)(Call&);
};

// Each is in the file of its name: math.cc, shape.cc and so on.
std::span<const OpRule> AttentionOps();
std::span<const OpRule> ControlOps();
std::span<const OpRule> ConvolutionOps();
std::span<const OpRule> EinsumOps();
std::span<const OpRule> IndexOps();
std::span<const OpRule> LayerOps();
std::span<const OpRule> MathOps();
std::span<const OpRule> PoolOps();
std::span<const OpRule> PositionOps();
std::span<const OpRule> QuantiseOps();
std::span<const OpRule> RecurrentOps();
std::span<const OpRule> ResizeOps();
std::span<const OpRule> SampleOps();
std::span<const OpRule> ShapeOps();

}  // namespace layertap::onnx

#endif  // LAYERTAP_MODELS_ONNX_OPS_CALL_H_
