// Turns the graph for one row into one for any number, as `vmap` does. No op can mix rows then.
//
// A value whose first axis has a size of 1 gets the batch there, which is the usual case and leaves
// the op as it is. Any other gets a new first axis: [197, 1, 768] becomes [batch, 197, 1, 768].
#include <algorithm>

#include "layertap/core/errors.h"
#include "layertap/kernels/geometry.h"
#include "layertap/models/import/stage.h"

namespace layertap::importer {
namespace {

bool StartsWithOne(const Dims& dims) { return !dims.empty() && dims[0] == Dim(1); }

// [batch, 1, ..., dims], with at least `rank` axes after the batch.
Dims WithNewAxis(Dims dims, size_t rank = 0) {
  dims.insert(dims.begin(), std::max(rank, dims.size()) - dims.size(), 1);
  dims.insert(dims.begin(), kBatch);
  return dims;
}

Dims WithBatchAsFactor(Dims dims) {
  dims[0].batched = true;
  return dims;
}

Dims Batched(const Dims& dims) {
  return StartsWithOne(dims) ? WithBatchAsFactor(dims) : WithNewAxis(dims);
}

// The same op for operands that have one more axis in front.
Op Shifted(Op op) {
  std::visit(
      [](auto& which) {
        if constexpr (requires { which.axis; }) ++which.axis;
        if constexpr (requires { which.first_axis; }) ++which.first_axis, ++which.last_axis;
        if constexpr (requires { which.dims; }) which.dims = WithNewAxis(which.dims);
        if constexpr (requires { which.order; }) {
          for (int64_t& axis : which.order) ++axis;
          which.order.insert(which.order.begin(), 0);
        }
      },
      op);
  return op;
}

class Batcher {
 public:
  explicit Batcher(Stage& stage) : stage_(stage), old_(stage.graph) {}

  void Run() && {
    Rewrite(stage_, writer_, [&](NodeId id, const auto& in) { return Write(old_.nodes[id], in); });
  }

 private:
  bool HasRows(NodeId id) const { return BatchAxis(writer_[id].type.dims) >= 0; }

  NodeId Write(const Node& node, const std::vector<NodeId>& in) {
    if (const auto* input = node.As<op::Input>();
        input && stage_.batched_inputs.contains(node.name)) {
      return writer_.Add(op::Input{{input->type.dtype, Batched(input->type.dims)}}, {});
    }
    if (std::ranges::none_of(in, [&](NodeId id) { return HasRows(id); })) {
      return writer_.Add(node.op, in);
    }
    const Dims dims = Batched(node.type.dims);
    if (node.As<op::Reshape>()) return writer_.Reshape(in[0], dims);
    const Types types = old_.TypesOf(node.operands);
    return writer_.Reshape(
        KeepsFirstAxis(node, types, in) ? OnFirstAxis(node, types, in) : OnNewAxis(node, types, in),
        dims);
  }

  // Whether the batch can be a factor of the first axis throughout. Layers that take a fixed number
  // of axes have no other place for it.
  bool KeepsFirstAxis(const Node& node, const Types& types, const std::vector<NodeId>& in) const {
    const bool is_layer = node.As<op::Conv>() || node.As<op::Pool>() || node.As<op::Resize>() ||
                          node.As<op::BatchNorm>();
    if (node.As<op::Attention>()) return true;
    if (node.As<op::TakeAlongAxis>()) return false;
    if (node.As<op::Gather>() && HasRows(in[0]) && HasRows(in[1])) return false;
    for (int i = 0; i < std::ssize(in); ++i) {
      if (!HasRows(in[i])) continue;
      if (types[i].dims.empty() || MapAxis(node.op, types, i, 0) != 0) return false;
    }
    return is_layer || StartsWithOne(node.type.dims);
  }

  NodeId OnFirstAxis(const Node& node, const Types& types, std::vector<NodeId> in) {
    for (size_t i = 0; i < in.size(); ++i) {
      Dims dims = types[i].dims;
      // All rows can share a bias. One of a row's own is repeated for each of that row's windows.
      const bool is_bias = node.As<op::Attention>() && i == 3;
      if (!HasRows(in[i])) {
        if (is_bias || (!node.As<op::Concat>() && !node.As<op::Attention>())) continue;
        in[i] = writer_.Add(op::Broadcast{Batched(dims)}, {in[i]});
      } else if (is_bias && dims[0] != types[0].dims[0]) {
        in[i] = writer_.Reshape(in[i], WithNewAxis(dims));
        dims[0] = types[0].dims[0];
        in[i] = writer_.Add(op::Broadcast{WithNewAxis(dims)}, {in[i]});
      }
      in[i] = writer_.Reshape(in[i], WithBatchAsFactor(dims));
    }
    const bool has_sizes = node.As<op::Broadcast>() != nullptr;
    return writer_.Add(has_sizes ? op::Broadcast{Batched(node.type.dims)} : node.op, in);
  }

  NodeId OnNewAxis(const Node& node, const Types& types, std::vector<NodeId> in) {
    const bool broadcasts =
        node.As<op::Binary>() || node.As<op::MatMul>() || node.As<op::Broadcast>();
    const bool joins = node.As<op::Concat>() || node.As<op::TakeAlongAxis>();
    const auto* gather = node.As<op::Gather>();
    if (gather != nullptr && !HasRows(in[0])) return LookUp(*gather, types, in);
    if (gather != nullptr && HasRows(in[1])) return LookUpOwn(*gather, types, in);
    for (size_t i = 0; i < in.size(); ++i) {
      const Dims dims = WithNewAxis(types[i].dims, broadcasts ? node.type.dims.size() : 0);
      if (HasRows(in[i])) {
        if (i > 0 && !broadcasts && !joins) {
          return writer_.Fail(Unimplemented("the weights or indices of a ", OpName(node.op),
                                            " must be the same for all rows"));
        }
        in[i] = writer_.Reshape(in[i], dims);
      } else if (joins) {
        in[i] = writer_.Add(op::Broadcast{dims}, {in[i]});
      }
    }
    return writer_.Add(Shifted(node.op), in);
  }

  // Each row's indices in a table that all share.
  NodeId LookUp(const op::Gather& gather, const Types& types, const std::vector<NodeId>& in) {
    const NodeId found =
        writer_.Add(gather, {in[0], writer_.Reshape(in[1], WithNewAxis(types[1].dims))});
    if (gather.axis == 0) return found;
    op::Transpose batch_first = {{gather.axis}};
    for (int64_t axis = 0; axis < std::ssize(writer_.DimsOf(found)); ++axis) {
      if (axis != gather.axis) batch_first.order.push_back(axis);
    }
    return writer_.Add(batch_first, {found});
  }

  // Each row's indices in that row's own values.
  NodeId LookUpOwn(const op::Gather& gather, const Types& types, const std::vector<NodeId>& in) {
    const AxisSplit split(Resolve(types[0].dims, 1), gather.axis, gather.axis);
    const int64_t count = ElementCount(Resolve(types[1].dims, 1));
    const NodeId indices = writer_.Add(op::Broadcast{{kBatch, split.outer, count, split.inner}},
                                       {writer_.Reshape(in[1], {kBatch, 1, count, 1})});
    const NodeId lines = writer_.Reshape(in[0], {kBatch, split.outer, split.middle, split.inner});
    return writer_.Add(op::TakeAlongAxis{2}, {lines, indices});
  }

  Stage& stage_;
  const Graph& old_;
  Writer writer_;
};

}  // namespace

void AddBatch(Stage& stage) { Batcher(stage).Run(); }

}  // namespace layertap::importer
