#include "layertap/graph/weights.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "layertap/core/errors.h"
#include "layertap/core/hash.h"
#include "layertap/core/memory.h"
#include "layertap/core/text.h"

namespace layertap {
namespace {

// The length of the one wrapper that `key` starts with, or 0.
size_t WrapperLength(std::string_view key) {
  for (const std::string_view wrapper : {"module.", "_orig_mod.", "model."}) {
    if (key.starts_with(wrapper)) return wrapper.size();
  }
  return 0;
}

// On a tie the shorter prefix wins, since a model may have a scope named "model" itself.
std::string BestPrefix(const std::vector<Parameter>& parameters, const TensorMap& weights) {
  constexpr int kMaxWrappers = 4;
  std::set<std::string> candidates = {""};
  for (const auto& entry : weights) {
    const std::string_view key = entry.first;
    size_t length = 0;
    for (int i = 0; i < kMaxWrappers; ++i) {
      length += WrapperLength(key.substr(length));
      candidates.emplace(key.substr(0, length));
    }
  }
  std::string best;
  int64_t most = 0;
  for (const std::string& prefix : candidates) {
    const int64_t found = std::ranges::count_if(parameters, [&](const Parameter& parameter) {
      return weights.Find(prefix + parameter.name) != nullptr;
    });
    if (found > most) {
      best = prefix;
      most = found;
    }
  }
  return best;
}

// What is wrong with `tensor`, or "".
std::string Problem(const Parameter& parameter, const Tensor* tensor) {
  if (tensor == nullptr) return absl::StrCat("missing (expected ", ToString(parameter.shape), ")");
  if (tensor->shape() != parameter.shape) {
    return absl::StrCat("expected ", ToString(parameter.shape), ", found ",
                        ToString(tensor->shape()));
  }
  if (!IsFloat(tensor->dtype())) {
    return absl::StrCat("expected floats, found ", DTypeName(tensor->dtype()));
  }
  return "";
}

}  // namespace

std::string_view WrapperPrefix(std::string_view key) {
  size_t length = 0;
  while (const size_t more = WrapperLength(key.substr(length))) length += more;
  return key.substr(0, length);
}

absl::StatusOr<BoundWeights> BindWeights(const std::vector<Parameter>& parameters,
                                         const TensorMap& weights) try {
  BoundWeights bound{.dropped_prefix = BestPrefix(parameters, weights)};
  std::string problems;
  for (const Parameter& parameter : parameters) {
    const std::string key = bound.dropped_prefix + parameter.name;
    const Tensor* tensor = weights.Find(key);
    if (const std::string problem = Problem(parameter, tensor); !problem.empty()) {
      absl::StrAppend(&problems, "\n  ", Printable(key), ": ", problem);
    } else {
      bound.tensors.Set(parameter.name, *tensor);
    }
  }
  if (problems.empty()) return bound;
  if (bound.tensors.empty() && !weights.empty()) {
    absl::StrAppend(&problems, "\nThe weights' first name is ", Quote(weights.begin()->first), ".");
  }
  return InvalidArgument(parameters.size() - bound.tensors.size(), " of the model's ",
                         parameters.size(), " weights are missing or do not fit:", problems);
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::StatusOr<TensorMap> SeededWeights(const std::vector<Parameter>& parameters,
                                        uint64_t seed) try {
  TensorMap weights;
  for (const auto& [name, shape] : parameters) {
    LAYERTAP_ASSIGN_OR_RETURN(TensorBuffer buffer, TensorBuffer::Allocate(DType::kF32, shape));
    const int64_t count = ElementCount(shape);
    const bool is_matrix = shape.size() > 1 && count > 0;
    const bool is_scale = !is_matrix && (name.ends_with("weight") || name.ends_with("_var"));
    const int64_t fan_in = is_matrix ? count / shape[0] : 0;
    const float centre = is_scale ? 1 : 0;
    const float reach = is_matrix ? std::sqrt(3.0F / static_cast<float>(fan_in)) : 0.25F;
    // The engine's output is the same everywhere, unlike that of the standard distributions.
    std::mt19937_64 random(seed ^ Hash64(name));
    for (float& value : std::span(buffer.data<float>(), count)) {
      value = centre + reach * (static_cast<float>(random() >> 40) * 0x1p-23F - 1);
    }
    weights.Set(name, std::move(buffer).Freeze());
  }
  return weights;
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

}  // namespace layertap
