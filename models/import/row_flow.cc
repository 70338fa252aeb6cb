// Unlike KeepOneRow, this rewrites nothing, so it can also follow rows that are taken apart and put
// together again. Exporters do that for indexing, for assignments to slices, and for loops.
#include "layertap/models/import/row_flow.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "layertap/core/text.h"
#include "layertap/kernels/geometry.h"
#include "layertap/models/import/fold.h"

namespace layertap::importer {
namespace {

constexpr int kNoRow = -1;

// Element i of a value, in row-major order, comes from row `rows[i / run % rows.size()]`.
struct Spread {
  bool operator==(const Spread&) const = default;

  int64_t run = 1;
  // Empty if no element comes from a row.
  std::vector<int> rows;
};

Shape WithoutOnes(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

// The axis whose index alone tells the row, for a spread of several rows.
std::optional<int> AxisOf(const Spread& spread, const Shape& shape) {
  const Shape strides = DenseStrides(shape);
  for (int axis = 0; spread.rows.size() > 1 && axis < std::ssize(shape); ++axis) {
    const int64_t period = spread.run * std::ssize(spread.rows);
    if (spread.run % strides[axis] == 0 && strides[axis] * shape[axis] % period == 0) return axis;
  }
  return std::nullopt;
}

// For each tensor's name, the constants that its op was the first to read.
std::map<std::string_view, std::vector<NodeId>> ConstantsByName(const Graph& graph) {
  std::map<std::string_view, std::vector<NodeId>> constants;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (node.As<op::Constant>() || node.As<op::Literal>()) constants[node.name].push_back(id);
  }
  return constants;
}

bool IsSameNumber(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

bool StartAlike(const Node& a, const Node& b) {
  const auto* own = a.As<op::Constant>();
  const auto* other = b.As<op::Constant>();
  if (own && other && own->tensor->identity() == other->tensor->identity()) return true;
  const auto first = [](const Node& node) {
    if (const auto* literal = node.As<op::Literal>()) return literal->value;
    const Tensor& tensor = *node.As<op::Constant>()->tensor;
    float number = 0;
    ConvertToFloat(tensor.dtype(), tensor.address(), 1, &number);
    return number;
  };
  return IsSameNumber(first(a), first(b));
}

class RowFlow {
 public:
  RowFlow(const Stage& one, const Stage& several, int64_t rows)
      : graph_(several.graph),
        invariant_(graph_.Invariant()),
        constants_(graph_),
        in_turn_(rows),
        spreads_(graph_.size()),
        work_(graph_.size()),
        faults_(graph_.size(), kNoNode),
        counts_rows_(graph_.size()) {
    std::iota(in_turn_.begin(), in_turn_.end(), 0);
    FindCountingConstants(one.graph);
    std::map<NodeId, NodeId> counterparts;
    for (size_t i = 0; i < one.tensors.size(); ++i) {
      const NodeId alone = one.tensors[i].second.node;
      if (alone != kNoNode) counterparts.emplace(several.tensors[i].second.node, alone);
    }
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const Node& node = graph_.nodes[id];
      if (node.As<op::Input>() && several.batched_inputs.contains(node.name)) {
        spreads_[id] = {DenseStrides(ShapeOf(id))[0], in_turn_};
      } else {
        Follow(id);
      }
      const auto alone = counterparts.find(id);
      if (alone != counterparts.end() && !RowFits(id, one.graph.nodes[alone->second]))
        faults_[id] = id;
    }
  }

  // A size that the exporter fixed shows here: a row's part has another shape than that row
  // `alone`.
  bool RowFits(NodeId id, const Node& alone) const {
    const std::optional<Shape> row = ShapeOfRow(id);
    return !row || WithoutOnes(*row) == WithoutOnes(Resolve(alone.type.dims, 1));
  }
  // The first node at which a row came to depend on the others, its position or their number.
  NodeId Fault(NodeId id) const { return faults_[id]; }
  // Whether the value has an equal part for each row, in their order, or has nothing from any.
  bool IsByRow(NodeId id) const {
    return faults_[id] == kNoNode && (spreads_[id].rows.empty() || ShapeOfRow(id));
  }

 private:
  Shape ShapeOf(NodeId id) const { return Resolve(graph_.nodes[id].type.dims, 1); }
  int64_t StrideOf(NodeId id, int64_t axis) const { return DenseStrides(ShapeOf(id))[axis]; }

  std::optional<Shape> ShapeOfRow(NodeId id) const {
    Shape shape = ShapeOf(id);
    const std::optional<int> axis = AxisOf(spreads_[id], shape);
    if (!axis || spreads_[id].rows != in_turn_) return std::nullopt;
    shape[*axis] /= std::ssize(in_turn_);
    return shape;
  }

  // Shape arithmetic is folded, so a division by the number of rows shows only as another number.
  void FindCountingConstants(const Graph& one) {
    auto alone = ConstantsByName(one);
    for (const auto& [name, ids] : ConstantsByName(graph_)) {
      const std::vector<NodeId>& others = alone[name];
      for (size_t i = 0; i < ids.size() && ids.size() == others.size(); ++i) {
        counts_rows_[ids[i]] = !StartAlike(graph_.nodes[ids[i]], one.nodes[others[i]]);
      }
    }
  }

  void Follow(NodeId id) {
    const Node& node = graph_.nodes[id];
    bool has_rows = false;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const NodeId operand = node.operands[i];
      const bool is_index = i == 1 && node.As<op::Gather>();
      if (counts_rows_[operand] && !is_index) counts_rows_[id] = true;
      if (faults_[id] == kNoNode) faults_[id] = faults_[operand];
      has_rows |= !spreads_[operand].rows.empty();
    }
    work_[id] = WorkOf(node);
    if (!has_rows || faults_[id] != kNoNode) return;
    std::optional<Spread> spread;
    if (!counts_rows_[id])
      spread = node.As<op::Reshape>() ? spreads_[node.operands[0]] : Carried(id);
    if (!spread && !counts_rows_[id]) spread = Rearranged(id);
    if (spread) {
      spreads_[id] = *std::move(spread);
    } else {
      faults_[id] = id;
    }
  }

  size_t WorkOf(const Node& node) const {
    if (node.As<op::Reshape>() || node.As<op::Slice>() || node.As<op::Gather>() ||
        node.As<op::Transpose>())
      return work_[node.operands[0]];
    std::vector<size_t> operands(node.operands.size());
    std::ranges::transform(node.operands, operands.begin(), [&](NodeId id) { return work_[id]; });
    const bool has_kind = node.As<op::Literal>() || node.As<op::Unary>() || node.As<op::Binary>();
    return absl::HashOf(node.op.index(), has_kind ? ToString(node.op) : "", operands);
  }

  // For an op that leaves the rows where they are.
  std::optional<Spread> Carried(NodeId id) {
    const Node& node = graph_.nodes[id];
    const Types types = graph_.TypesOf(node.operands);
    std::optional<Spread> result;
    int target = kNoAxis;
    for (int i = 0; i < std::ssize(types); ++i) {
      const NodeId operand = node.operands[i];
      Spread spread = spreads_[operand];
      if (spread.rows.empty()) continue;
      if (spread.rows.size() > 1) {
        const std::optional<int> axis = AxisOf(spread, ShapeOf(operand));
        target = axis ? MapAxis(node.op, types, i, *axis) : kNoAxis;
        if (target == kNoAxis) return std::nullopt;
        spread.run = spread.run / StrideOf(operand, *axis) * StrideOf(id, target);
      }
      if (result && *result != spread) return std::nullopt;
      result = std::move(spread);
    }
    if (result->rows == in_turn_ && !OthersAreAlike(id, target, result->run)) return std::nullopt;
    return result;
  }

  // Whether the operands without rows give each row the same, along `axis` of the result.
  bool OthersAreAlike(NodeId id, int axis, int64_t run, int depth = 0) {
    const Node& node = graph_.nodes[id];
    const Types types = graph_.TypesOf(node.operands);
    for (int i = 0; i < std::ssize(types); ++i) {
      const NodeId operand = node.operands[i];
      for (int own = 0; spreads_[operand].rows.empty() && own < std::ssize(types[i].dims); ++own) {
        if (MapAxis(node.op, types, i, own) != axis) continue;
        const std::pair key(operand, run / StrideOf(id, axis) * StrideOf(operand, own));
        if (!alike_.contains(key)) alike_.emplace(key, IsAlike(operand, key.second, depth + 1));
        if (!alike_.at(key)) return false;
      }
    }
    return true;
  }

  // Whether a value without rows has the same numbers at each row's place. It is read only where
  // its ops do not tell, since most are a weight that is repeated.
  bool IsAlike(NodeId id, int64_t run, int depth) {
    constexpr int kMaxDepth = 256;
    while (graph_.nodes[id].As<op::Reshape>()) id = graph_.nodes[id].operands[0];
    const Node& node = graph_.nodes[id];
    const Types types = graph_.TypesOf(node.operands);
    if (const auto axis = AxisOf({run, in_turn_}, ShapeOf(id)); axis && depth < kMaxDepth) {
      bool passes_axis = node.As<op::Broadcast>() != nullptr;
      for (int i = 0; i < std::ssize(types); ++i) {
        for (int own = 0; own < std::ssize(types[i].dims); ++own) {
          passes_axis |= MapAxis(node.op, types, i, own) == *axis;
        }
      }
      if (passes_axis) return OthersAreAlike(id, *axis, run, depth);
    }
    const std::optional<Numbers> numbers = constants_.Read(id);
    for (int64_t i = 0; numbers && i < std::ssize(*numbers); ++i) {
      if (i / run % std::ssize(in_turn_) > 0 && !IsSameNumber((*numbers)[i], (*numbers)[i - run]))
        return false;
    }
    return numbers.has_value();
  }

  // For a Concat, a Slice or a Gather along the axis that holds the rows.
  std::optional<Spread> Rearranged(NodeId id) {
    const Node& node = graph_.nodes[id];
    const std::vector<NodeId>& in = node.operands;
    std::vector<int> rows;
    if (const auto* concat = node.As<op::Concat>()) {
      // A row must get the same arithmetic in whichever part it lies.
      std::map<int, std::set<size_t>> work_by_row;
      for (const NodeId part : in) {
        const size_t before = rows.size();
        if (!AppendRows(part, concat->axis, rows)) return std::nullopt;
        for (size_t i = before; i < rows.size(); ++i) {
          if (rows[i] != kNoRow) work_by_row[rows[i]].insert(work_[part]);
        }
      }
      for (const auto& [row, work] : work_by_row) {
        if (work != work_by_row.begin()->second) return std::nullopt;
        work_[id] = work.size() == 1 ? *work.begin() : absl::HashOf(work);
      }
      return Simplified({StrideOf(id, concat->axis), std::move(rows)});
    }
    if (const auto* slice = node.As<op::Slice>(); slice && AppendRows(in[0], slice->axis, rows)) {
      return Simplified(
          {StrideOf(id, slice->axis), {rows.begin() + slice->start, rows.begin() + slice->stop}});
    }
    const auto* gather = node.As<op::Gather>();
    if (gather == nullptr || !invariant_[in[1]] || !AppendRows(in[0], gather->axis, rows))
      return std::nullopt;
    const std::optional<Numbers> indices = constants_.Read(in[1]);
    if (!indices) return std::nullopt;
    // Translate has checked that they are in range.
    Spread picked = {StrideOf(in[0], gather->axis)};
    picked.rows.reserve(indices->size());
    for (const double index : *indices) {
      picked.rows.push_back(
          rows[static_cast<size_t>(index < 0 ? index + std::ssize(rows) : index)]);
    }
    return Simplified(std::move(picked));
  }

  // Adds the row of each position of `axis`, if each has only one.
  bool AppendRows(NodeId id, int64_t axis, std::vector<int>& rows) {
    const Spread& spread = spreads_[id];
    const Shape shape = ShapeOf(id);
    positions_left_ -= shape[axis];
    if (positions_left_ < 0 || (spread.rows.size() > 1 && AxisOf(spread, shape) != axis))
      return false;
    const int64_t stride = StrideOf(id, axis);
    for (int64_t i = 0; i < shape[axis]; ++i) {
      rows.push_back(spread.rows.empty()
                         ? kNoRow
                         : spread.rows[i * stride / spread.run % std::ssize(spread.rows)]);
    }
    return true;
  }

  // As no row, one row or all in turn, if it is one of these. Constants count with their row.
  Spread Simplified(Spread spread) const {
    const std::vector<int>& rows = spread.rows;
    const int last = std::ranges::max(rows);
    if (last == kNoRow) return {};
    if (std::ranges::all_of(rows, [&](int row) { return row == last || row == kNoRow; }))
      return {1, {last}};
    const int64_t step = std::ranges::find(rows, 1) - std::ranges::find(rows, 0);
    if (step <= 0 || std::ssize(rows) % (step * std::ssize(in_turn_)) != 0) return spread;
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      const int64_t row = i / step % std::ssize(in_turn_);
      if (rows[i] != (rows[i - row * step] == kNoRow ? kNoRow : row)) return spread;
    }
    return {spread.run * step, in_turn_};
  }

  const Graph& graph_;
  const std::vector<bool> invariant_;
  ConstantReader constants_;
  // 0, 1, 2 and so on.
  std::vector<int> in_turn_;
  std::vector<Spread> spreads_;
  // A hash of the arithmetic that has led to each value, whatever its rows and their arrangement.
  std::vector<size_t> work_;
  std::vector<NodeId> faults_;
  // Whether a value has a number in it that changes with the number of rows.
  std::vector<bool> counts_rows_;
  std::map<std::pair<NodeId, int64_t>, bool> alike_;
  int64_t positions_left_ = 1 << 27;
};

// A Reshape to a fixed batch of just `several`'s rows is no node there, so what it spoils is
// followed in `one`. For each node of that, the Reshape that it comes after, or kNoNode.
std::vector<NodeId> FindFixedReshapes(const Stage& one, const Stage& several, const RowFlow& flow) {
  std::vector<NodeId> found(one.graph.size(), kNoNode);
  for (size_t i = 0; i < one.tensors.size(); ++i) {
    const NodeId alone = one.tensors[i].second.node;
    const NodeId id = several.tensors[i].second.node;
    if (alone == kNoNode || id == kNoNode || flow.Fault(id) != kNoNode) continue;
    if (!flow.RowFits(id, one.graph.nodes[alone])) found[alone] = alone;
  }
  for (NodeId id = 0; id < one.graph.size(); ++id) {
    for (const NodeId operand : one.graph.nodes[id].operands) {
      if (found[operand] != kNoNode) found[id] = found[operand];
    }
  }
  return found;
}

std::string Reason(const std::string& tensor) {
  return absl::StrCat(
      "at ", Quote(tensor),
      ": the file's first axis is open, but here a row depends on the others, on its "
      "position or on their number. If the rows are separate inputs, the file needs a "
      "batch fixed at 1, or x.size(0) where the model has len(x). If they form one "
      "input, it needs a batch axis in front of them");
}

}  // namespace

void RefuseMixedRows(Stage& one, const Stage& several, int64_t rows) {
  const RowFlow flow(one, several, rows);
  std::vector<NodeId> by_row;
  for (const auto& [name, tensor] : several.tensors) {
    if (tensor.node != kNoNode && flow.IsByRow(tensor.node)) by_row.push_back(tensor.node);
  }
  // What leads to a sound tensor stays, even if it has the rows in another arrangement.
  const std::vector<bool> sound = several.graph.Needed(by_row);
  const std::vector<bool> invariant = one.graph.Invariant();
  const std::vector<NodeId> reshapes = FindFixedReshapes(one, several, flow);
  for (size_t i = 0; i < one.tensors.size(); ++i) {
    auto& [name, tensor] = one.tensors[i];
    const NodeId id = several.tensors[i].second.node;
    if (tensor.node == kNoNode) continue;
    const std::string* culprit = nullptr;
    if (reshapes[tensor.node] != kNoNode) {
      culprit = &one.graph.nodes[reshapes[tensor.node]].name;
    } else if (id != kNoNode && flow.Fault(id) != kNoNode) {
      culprit = &several.graph.nodes[flow.Fault(id)].name;
    } else if (id == kNoNode ? !invariant[tensor.node] : !sound[id]) {
      culprit = &name;
    }
    if (culprit != nullptr) tensor = {.causes = {one.AddReason(Reason(*culprit))}};
  }
}

}  // namespace layertap::importer
