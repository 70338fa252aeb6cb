// Narrows a graph whose batch has a fixed size above 1 to a single row.
//
// A value's rows lie in its elements as [outer, rows, inner]. A reshape keeps `outer`, and any
// other op must carry the axis that holds the rows to one of its result, as MapAxis tells. A
// constant along that axis must be the same for each row. Together that proves that each row is
// computed alone, and by the same function.
#include <algorithm>
#include <functional>

#include "layertap/core/errors.h"
#include "layertap/models/import/fold.h"
#include "layertap/models/import/stage.h"

namespace layertap::importer {
namespace {

constexpr int64_t kNoRows = 0;

// The rows are a factor of `axis`, after a factor of `before` in the same axis.
struct Place {
  bool operator==(const Place&) const = default;

  int axis;
  int64_t before;
};

int64_t SizeBefore(const Shape& shape, int axis) {
  return ElementCount({shape.begin(), shape.begin() + axis});
}

class Narrower {
 public:
  Narrower(Stage& stage, int64_t rows)
      : stage_(stage),
        old_(stage.graph),
        rows_(rows),
        outers_(old_.size(), kNoRows),
        constants_(old_) {}

  void Run() && {
    Rewrite(stage_, writer_, [&](NodeId id, const auto& in) { return Write(id, in); });
  }

 private:
  Shape ShapeOf(NodeId id) const { return Resolve(old_.nodes[id].type.dims, 1); }

  std::optional<Place> Locate(NodeId id) const {
    const Shape shape = ShapeOf(id);
    for (int axis = 0; outers_[id] != kNoRows && axis < std::ssize(shape); ++axis) {
      const int64_t skipped = SizeBefore(shape, axis);
      const int64_t before = outers_[id] / skipped;
      if (outers_[id] % skipped == 0 && shape[axis] % (before * rows_) == 0)
        return {{axis, before}};
    }
    return std::nullopt;
  }

  Dims Narrowed(NodeId id, int axis) const {
    Dims dims = old_.nodes[id].type.dims;
    dims[axis].size /= rows_;
    return dims;
  }

  NodeId Refuse() {
    return writer_.Fail(Unimplemented("the file's batch is fixed at ", rows_,
                                      ", and here a row may depend on the others or on its "
                                      "position: the file needs a batch fixed at 1"));
  }

  // One row of a constant that has the same for each.
  NodeId FirstRow(NodeId id, NodeId written, Place place) {
    const int64_t outer = SizeBefore(ShapeOf(id), place.axis) * place.before;
    const int64_t inner = ElementCount(ShapeOf(id)) / outer / rows_;
    const std::optional<Numbers> numbers = constants_.Read(id);
    if (!numbers) return Refuse();
    for (int64_t i = 0; i < std::ssize(*numbers); ++i) {
      if (i / inner % rows_ > 0 && (*numbers)[i] != (*numbers)[i - inner]) return Refuse();
    }
    const NodeId row =
        writer_.Add(op::Slice{1, 0, 1}, {writer_.Reshape(written, {outer, rows_, inner})});
    return writer_.Reshape(row, Narrowed(id, place.axis));
  }

  NodeId WriteInput(NodeId id) {
    op::Input input = *old_.nodes[id].As<op::Input>();
    if (stage_.batched_inputs.contains(old_.nodes[id].name)) {
      outers_[id] = 1;
      input.type.dims[0] = 1;
    }
    return writer_.Add(input, {});
  }

  NodeId Write(NodeId id, std::vector<NodeId> in) {
    const Node& node = old_.nodes[id];
    if (node.As<op::Input>()) return WriteInput(id);
    const auto has_rows = [&](NodeId operand) { return outers_[operand] != kNoRows; };
    if (std::ranges::none_of(node.operands, has_rows)) return writer_.Add(node.op, in);
    if (node.As<op::Reshape>()) {
      outers_[id] = outers_[node.operands[0]];
      const std::optional<Place> place = Locate(id);
      return place ? writer_.Reshape(in[0], Narrowed(id, place->axis)) : Refuse();
    }

    const Types types = old_.TypesOf(node.operands);
    std::optional<Place> result;
    for (int i = 0; i < std::ssize(in); ++i) {
      const std::optional<Place> own = Locate(node.operands[i]);
      if (!own) continue;
      const Place mapped = {MapAxis(node.op, types, i, own->axis), own->before};
      if (mapped.axis == kNoAxis || result.value_or(mapped) != mapped) return Refuse();
      result = mapped;
    }
    if (!result) return Refuse();
    for (int i = 0; i < std::ssize(in); ++i) {
      for (int axis = 0; !has_rows(node.operands[i]) && axis < std::ssize(types[i].dims); ++axis) {
        if (MapAxis(node.op, types, i, axis) != result->axis) continue;
        in[i] = FirstRow(node.operands[i], in[i], {axis, result->before});
      }
    }
    outers_[id] = SizeBefore(ShapeOf(id), result->axis) * result->before;
    const bool has_sizes = node.As<op::Broadcast>() != nullptr;
    return writer_.Add(has_sizes ? op::Broadcast{Narrowed(id, result->axis)} : node.op, in);
  }

  Stage& stage_;
  const Graph& old_;
  const int64_t rows_;
  std::vector<int64_t> outers_;
  ConstantReader constants_;
  Writer writer_;
};

}  // namespace

void KeepOneRow(Stage& stage, int64_t rows) {
  if (rows > 1) Narrower(stage, rows).Run();
}

}  // namespace layertap::importer
