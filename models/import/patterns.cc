#include "layertap/models/import/patterns.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "layertap/runtime/view.h"

namespace layertap::importer {
namespace {

using enum op::Unary::Kind;
using enum op::Binary::Kind;

// Exporters round their constants to f32, some after rounding them to six digits.
bool Near(double a, double b) { return std::abs(a - b) <= 4e-6 * std::abs(b); }

// Each function takes kNoNode, and gives it where the node is not of that form.
class Reader {
 public:
  using Pair = std::array<NodeId, 2>;

  explicit Reader(const Graph& graph) : graph_(graph) {}

  template <typename T>
  const T* As(NodeId id) const {
    return id == kNoNode ? nullptr : graph_.nodes[id].As<T>();
  }
  NodeId Inside(NodeId id, op::Unary::Kind kind) const {
    const auto* unary = As<op::Unary>(id);
    return unary != nullptr && unary->kind == kind ? graph_.nodes[id].operands[0] : kNoNode;
  }
  Pair Sides(NodeId id, op::Binary::Kind kind) const {
    const auto* binary = As<op::Binary>(id);
    if (binary == nullptr || binary->kind != kind) return {kNoNode, kNoNode};
    return {graph_.nodes[id].operands[0], graph_.nodes[id].operands[1]};
  }
  // The other side and the literal of a sum or a product.
  Scaled BesideLiteral(NodeId id, op::Binary::Kind kind) const {
    const Pair sides = Sides(id, kind);
    for (const int side : {1, 0}) {
      if (const auto* literal = As<op::Literal>(sides[side]))
        return {sides[1 - side], literal->value};
    }
    return {kNoNode, 0};
  }
  NodeId Plus(NodeId id, double number) const {
    const Scaled sum = BesideLiteral(id, kAdd);
    return sum.factor == number ? sum.node : kNoNode;
  }
  Scaled Peel(NodeId id) const { return id == kNoNode ? Scaled{id, 1} : PeelFactor(graph_, id); }
  NodeId Times(NodeId id, double factor) const {
    const Scaled scaled = Peel(id);
    return Near(scaled.factor, factor) ? scaled.node : kNoNode;
  }
  NodeId MeanOfLastAxis(NodeId id) const {
    const auto* reduce = As<op::Reduce>(id);
    const bool fits = reduce != nullptr && reduce->kind == op::Reduce::Kind::kMean &&
                      reduce->first_axis == std::ssize(graph_.nodes[id].type.dims) - 1;
    return fits ? graph_.nodes[id].operands[0] : kNoNode;
  }
  NodeId Centred(NodeId id) const {
    const Pair sides = Sides(id, kSub);
    return MeanOfLastAxis(sides[1]) == sides[0] ? sides[0] : kNoNode;
  }

  // Adds the factors of a nest of products to `nodes`, but for literals, whose product it gives.
  // It does not look inside `atom`.
  double Factors(NodeId id, NodeId atom, std::vector<NodeId>& nodes, int depth = 4) const {
    if (id != atom && depth > 0) {
      if (const Scaled scaled = Peel(id); scaled.node != id) {
        return scaled.factor * Factors(scaled.node, atom, nodes, depth - 1);
      }
      if (const Pair sides = Sides(id, kMul); sides[0] != kNoNode) {
        const double left = Factors(sides[0], atom, nodes, depth - 1);
        return left * Factors(sides[1], atom, nodes, depth - 1);
      }
    }
    nodes.push_back(id);
    return 1;
  }
  bool IsProduct(NodeId id, double factor, const std::vector<NodeId>& nodes) const {
    std::vector<NodeId> found;
    return nodes[0] != kNoNode && Near(Factors(id, nodes[0], found), factor) &&
           std::ranges::is_permutation(found, nodes);
  }
  // x + 0.044715 x³
  NodeId CubicOfGelu(NodeId id) const {
    const auto [a, b] = Sides(id, kAdd);
    return IsProduct(b, 0.044715, {a, a, a}) ? a : IsProduct(a, 0.044715, {b, b, b}) ? b : kNoNode;
  }

 private:
  const Graph& graph_;
};

}  // namespace

// Each activation is x times a gate, which is a function of x, times a number.
std::optional<Activation> FindActivation(const Graph& graph, NodeId id) {
  const Reader read(graph);
  const double tanh_slope = std::sqrt(2 / std::numbers::pi);
  std::vector<NodeId> gates;
  read.Factors(id, kNoNode, gates);
  for (const NodeId gate : gates) {
    const NodeId shifted = read.Plus(gate, 1);
    const std::pair<Activation, double> forms[] = {
        {{kGelu, read.Times(read.Inside(shifted, kErf), 1 / std::numbers::sqrt2)}, 0.5},
        {{kGeluTanh, read.CubicOfGelu(read.Times(read.Inside(shifted, kTanh), tanh_slope))}, 0.5},
        {{kSilu, read.Inside(gate, kSigmoid)}, 1},
        {{kQuickGelu, read.Times(read.Inside(gate, kSigmoid), 1.702)}, 1},
        {{kHardSwish, read.Plus(read.Inside(gate, kRelu6), 3)}, 1.0 / 6}};
    for (const auto& [activation, factor] : forms) {
      if (read.IsProduct(id, factor, {activation.x, gate})) return activation;
    }
  }
  return std::nullopt;
}

std::optional<Standardised> FindStandardised(const Graph& graph, NodeId id) {
  const Reader read(graph);
  const auto [centred, deviation] = read.Sides(id, kDiv);
  const auto [variance, epsilon] = read.BesideLiteral(read.Inside(deviation, kSqrt), kAdd);
  const auto [left, right] = read.Sides(read.MeanOfLastAxis(variance), kMul);
  const NodeId x = read.Centred(centred);
  if (x == kNoNode || read.Centred(left) != x || read.Centred(right) != x ||
      !(epsilon >= 0 && std::isfinite(epsilon))) {
    return std::nullopt;
  }
  return Standardised{x, static_cast<float>(epsilon)};
}

}  // namespace layertap::importer
