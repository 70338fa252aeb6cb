#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/graph/ops.h"

namespace layertap {
namespace {

template <typename T>
concept HasKindName = requires(const T& op) { T::KindName(op.kind); };

// Writes each attribute as "name=value".
class AttributePrinter final : public AttributeVisitor {
 public:
  void operator()(std::string_view name, bool& value) override {
    Add(name, value ? "true" : "false");
  }
  void operator()(std::string_view name, int64_t& value) override {
    Add(name, absl::StrCat(value));
  }
  void operator()(std::string_view name, float& value) override {
    // The shortest text that reads back as the same float.
    std::array<char, 32> text{};
    Add(name, {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr});
  }
  void operator()(std::string_view name, std::vector<int64_t>& values) override {
    Dims dims = ToDims(values);
    (*this)(name, dims);
  }
  void operator()(std::string_view name, Dims& dims) override {
    std::string text = ToString(dims);
    std::erase(text, ' ');
    Add(name, text);
  }
  void operator()(std::string_view name, Roles& roles) override { Add(name, ToString(roles)); }
  void Choice(std::string_view name, int& index,
              std::span<const std::string_view> choices) override {
    Add(name, choices[index]);
  }
  void Lowered(std::string_view text) override { entries.emplace_back(text); }

  std::vector<std::string> entries;

 private:
  void Add(std::string_view name, std::string_view value) {
    entries.push_back(absl::StrCat(name, "=", value));
  }
};

std::vector<std::string> PrintAttributes(Op op) {
  AttributePrinter printer;
  VisitAttributes(op, printer);
  return std::move(printer.entries);
}

template <size_t kIndex = 0>
std::optional<Op> FindOp(std::string_view name) {
  if constexpr (kIndex == std::variant_size_v<Op>) {
    return std::nullopt;
  } else {
    using Candidate = std::variant_alternative_t<kIndex, Op>;
    return Candidate::kName == name ? std::optional<Op>(Candidate{}) : FindOp<kIndex + 1>(name);
  }
}

}  // namespace

std::string_view OpName(const Op& op) {
  return std::visit([](const auto& which) { return which.kName; }, op);
}

std::string_view OpLabel(const Op& op) {
  return std::visit(
      []<typename T>(const T& which) {
        if constexpr (HasKindName<T>) {
          return T::KindName(which.kind);
        } else {
          return T::kName;
        }
      },
      op);
}

std::optional<Op> OpNamed(std::string_view name) { return FindOp(name); }

void VisitAttributes(Op& op, AttributeVisitor& visit) {
  std::visit([&](auto& which) { which.Visit(visit); }, op);
}

std::string ToString(const Op& op) {
  const std::vector<std::string>& hidden = std::visit(
      []<typename T>(const T&) -> const std::vector<std::string>& {
        static const auto* const defaults = new std::vector(PrintAttributes(T{}));
        return *defaults;
      },
      op);
  const std::string kind = absl::StrCat("kind=", OpLabel(op));
  std::string attributes;
  for (const std::string& entry : PrintAttributes(op)) {
    if (entry == kind || std::ranges::find(hidden, entry) != hidden.end()) continue;
    absl::StrAppend(&attributes, attributes.empty() ? "" : ", ", entry);
  }
  return absl::StrCat(OpLabel(op), attributes.empty() ? "" : absl::StrCat("(", attributes, ")"));
}

absl::StatusOr<ValueType> InferType(const Op& op, const Types& in) {
  absl::StatusOr<ValueType> out =
      std::visit([&](const auto& which) { return which.Infer(in); }, op);
  const absl::Status status = out.ok() ? CheckType(*out) : out.status();
  if (status.ok()) return out;
  constexpr size_t kListed = 8;
  std::string call(OpLabel(op));
  for (size_t i = 0; i < std::min(kListed, in.size()); ++i) {
    absl::StrAppend(&call, i == 0 ? " of " : ", ", ToString(in[i]));
  }
  return WithContext(status, call);
}

int MapAxis(const Op& op, const Types& in, int operand, int axis) {
  return std::visit([&](const auto& which) { return which.MapAxis(in, operand, axis); }, op);
}

int IndexedAxis(const Op& op) {
  if (const auto* gather = std::get_if<op::Gather>(&op)) return static_cast<int>(gather->axis);
  const auto* take = std::get_if<op::TakeAlongAxis>(&op);
  return take != nullptr ? static_cast<int>(take->axis) : kNoAxis;
}

double Flops(const Op& op, const Types& in, const ValueType& out) {
  return std::visit(
      [&]<typename T>(const T& which) -> double {
        if constexpr (requires { which.Flops(in, out); }) {
          return which.Flops(in, out);
        } else {
          return static_cast<double>(ElementCount(Resolve(out.dims, 1)));
        }
      },
      op);
}

}  // namespace layertap
