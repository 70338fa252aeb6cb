#include "layertap/models/onnx/ops/call.h"

#include <algorithm>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap::onnx {
namespace {

int64_t CutOff(int64_t number) { return std::clamp(number, -kMaxElements, kMaxElements); }

}  // namespace

Value Call::Invalid(std::string_view problem) const { return draft.Fail(InvalidArgument(problem)); }

Value Call::Unsupported(std::string_view what) const {
  return draft.Fail(Unimplemented(what, " is not supported"));
}

Value Call::In(size_t input) const {
  return Has(input) ? *inputs_[input] : Invalid(absl::StrCat("input ", input, " is missing"));
}

std::vector<Value> Call::Inputs(size_t first) const {
  std::vector<Value> values;
  for (size_t i = first; i < std::max<size_t>(inputs_.size(), 1); ++i) values.push_back(In(i));
  return values;
}

int64_t Call::Int(std::string_view name, int64_t otherwise) {
  const auto* value = Find<int64_t>(name);
  return value != nullptr ? CutOff(*value) : otherwise;
}

Shape Call::Ints(std::string_view name, Shape otherwise) {
  if (const auto* values = Find<Shape>(name); values && draft.Spend(std::ssize(*values))) {
    otherwise = *values;
  }
  for (int64_t& value : otherwise) value = CutOff(value);
  return otherwise;
}

float Call::Float(std::string_view name, float otherwise) {
  const auto* value = Find<float>(name);
  return value != nullptr ? *value : otherwise;
}

std::string Call::Text(std::string_view name, std::string_view otherwise) {
  const auto* value = Find<std::string>(name);
  return value != nullptr ? value->substr(0, kMaxNameBytes) : std::string(otherwise);
}

Shape Call::IntsOrInput(std::string_view name, size_t input) {
  return Has(input) ? ReadIntegers(In(input)) : Ints(name);
}

void Call::CheckAttributesUsed() const {
  for (const auto& entry : operation_.attributes) {
    if (ok() && !used_.contains(entry.first)) Unsupported("this attribute " + Quote(entry.first));
  }
}

Shape Axes(int64_t first, int64_t end) {
  Shape axes;
  for (int64_t axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

Value Call::Results(std::vector<Value> values) {
  results = std::move(values);
  return draft.Scalar(0);
}

}  // namespace layertap::onnx
