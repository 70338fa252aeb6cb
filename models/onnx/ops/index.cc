// ONNX's ops that read and write the elements that indices name.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "layertap/core/text.h"
#include "layertap/graph/shape_rules.h"
#include "layertap/kernels/geometry.h"
#include "layertap/models/onnx/ops/pieces.h"

namespace layertap::onnx {
namespace {

using enum op::Binary::Kind;
using Over = op::Reduce::Kind;
// How an update joins what is there. Without one, it replaces that.
using Join = std::optional<op::Binary::Kind>;

// The indices counted from the front. One out of range is an error.
Value Positions(const Value& indices, int64_t size) {
  return LookUp(Counting(DraftOf(indices), size), 0, indices);
}

// Whether each element is known to be its own position along `axis`.
bool CountsAlong(const Value& indices, int64_t axis) {
  if (!TermOf(indices).known()) return false;
  const AxisSplit split(indices.shape(), axis, axis);
  int64_t i = 0;
  return std::ranges::all_of(ReadIntegers(indices), [&](int64_t index) {
    return index == i++ / split.inner % split.middle;
  });
}

// GatherND's and ScatterND's indices, as positions along one axis of the data.
struct Addresses {
  // The axes before this one are those that the data and the indices share.
  int64_t axis = 0;
  // How many axes of the data the indices take up, the shared ones included.
  int64_t depth = 0;
  // [shared..., slots, rest]
  Value data;
  // [shared..., count, 1]
  Value positions;
};

// PyTorch writes x[arange(batch), i] with the row's number as a first index. With `find_shared`,
// such an index becomes a shared axis, which shows that the rows stay apart.
Addresses Locate(Call& c, int64_t shared, bool find_shared) {
  const Value x = c.In(0);
  const Value indices = c.In(1);
  const int64_t depth = shared + indices.size(-1);
  if (shared < 0 || shared >= indices.rank() || depth <= shared || depth > x.rank()) {
    c.Invalid(absl::StrCat("indices of ", ToString(indices.shape()), " do not fit ",
                           ToString(x.shape())));
  }
  if (!c.ok()) return {0, 0, x, indices};
  std::vector<Value> columns = TermOf(indices).columns;
  for (int64_t i = std::ssize(columns); i < depth - shared; ++i) {
    columns.push_back(Slice(indices, -1, i, i + 1));
  }
  auto column = columns.begin();
  while (find_shared && c.ok() && shared + 1 < std::min(depth, indices.rank()) &&
         indices.size(shared) == x.size(shared) && CountsAlong(*column, shared)) {
    ++shared, ++column;
  }
  Value flat = Positions(*column, x.size(shared));
  int64_t slots = x.size(shared);
  for (int64_t axis = shared + 1; axis < depth; ++axis) {
    flat = flat * static_cast<double>(x.size(axis)) + Positions(*++column, x.size(axis));
    slots *= x.size(axis);
  }
  const auto ending = [&](const Value& y, Dim next, Dim last) {
    Dims dims = y.dims();
    dims.resize(shared, 1);
    dims.insert(dims.end(), {next, last});
    return Reshape(y, dims);
  };
  return {shared, depth, ending(x, slots, -1), ending(flat, -1, 1)};
}

// The first list of known positions, if all are alike. Otherwise all.
Value WithoutRepeats(const Value& positions, int64_t axis) {
  if (!TermOf(positions).known() || axis == 0) return positions;
  const Numbers& all = ReadNumbers(positions);
  const int64_t count = positions.size(axis);
  if (std::ssize(all) <= count || !std::equal(all.begin() + count, all.end(), all.begin()))
    return positions;
  Shape shape(positions.rank(), 1);
  shape[axis] = count;
  return DraftOf(positions).FromNumbers(DType::kI64, shape, {all.begin(), all.begin() + count});
}

Value GatherNd(Call& c) {
  const int64_t shared = c.Int("batch_dims", 0);
  const Addresses at = Locate(c, shared, true);
  if (!c.ok()) return at.data;
  const Dims data = c.In(0).dims();
  Dims dims = c.In(1).dims();
  if (!std::equal(data.begin(), data.begin() + shared, dims.begin()))
    return c.Invalid("its data and its indices differ in their batch_dims");
  dims.pop_back();
  dims.insert(dims.end(), data.begin() + at.depth, data.end());
  return Reshape(Take(at.data, at.axis, WithoutRepeats(at.positions, at.axis)), dims);
}

Value GatherElements(Call& c) {
  Value x = c.In(0);
  const Value indices = c.In(1);
  const int64_t axis = AxisOf(x, c.Int("axis", 0));
  if (indices.rank() != x.rank()) return c.Invalid("its indices need as many axes as its data");
  for (int64_t other = 0; other < indices.rank(); ++other) {
    if (other != axis) x = Slice(x, other, 0, indices.size(other));
  }
  if (TermOf(indices).known()) return Take(x, axis, Positions(indices, x.size(axis)));
  return Checked(Take(x, axis, indices), indices);
}

// Each element of the result is one of the data or one of the updates. Where updates are joined,
// the first for each place forms one such round, the second the next, and so on.
Value ScatterKnown(Call& c, Value x, int64_t axis, const Value& positions, const Value& updates,
                   Join join) {
  constexpr size_t kMaxRounds = 1024;
  const int64_t size = x.size(axis);
  const AxisSplit split(positions.shape(), axis, axis);
  const Shape shape = Resolve(Resized(positions, axis, size), 1);
  if (const absl::Status valid = CheckShape(shape); !valid.ok()) return c.draft.Fail(valid);
  const Value untouched = c.draft.Vector(DType::kI64, ElementCount(shape), [&](int64_t i) {
    return join ? split.middle : i / split.inner % size;
  });
  std::vector<Numbers> rounds = {ReadNumbers(untouched)};
  std::vector<size_t> taken(rounds[0].size());
  const Shape targets = ReadIntegers(positions);
  for (int64_t i = 0; i < std::ssize(targets) && c.ok(); ++i) {
    const int64_t outer = i / split.inner / split.middle;
    const int64_t place = (outer * size + targets[i]) * split.inner + i % split.inner;
    const size_t round = join ? taken[place]++ : 0;
    if (round == kMaxRounds)
      return c.Unsupported(absl::StrCat("joining over ", kMaxRounds, " updates in one place"));
    if (round == rounds.size()) rounds.push_back(ReadNumbers(untouched));
    if (c.ok()) rounds[round][place] = (join ? 0 : size) + i / split.inner % split.middle;
  }
  const auto sources = [&](Numbers& round) {
    return c.draft.FromNumbers(DType::kI64, shape, std::move(round));
  };
  if (!join) return Take(Concat({x, updates}, axis), axis, sources(rounds[0]));
  const double neutral = join == kAdd ? 0 : join == kMul ? 1 : join == kMax ? -INFINITY : INFINITY;
  const Value padded = Pad(updates, axis, {.after = 1, .value = neutral});
  for (Numbers& round : rounds)
    x = AddNameless(op::Binary{*join}, {x, Take(padded, axis, sources(round))});
  return x;
}

// Compares each position of the axis with each update's.
Value ScatterComputed(Call& c, const Value& x, int64_t axis, const Value& positions,
                      const Value& updates, Join join) {
  const int64_t size = x.size(axis);
  const int64_t count = updates.size(axis);
  if (join == kMul) return c.Unsupported("a product at indices that are not constant");
  if (count > kMaxFolded / std::max<int64_t>(size, 1)) {
    return c.Unsupported(absl::StrCat("comparing more than ", kMaxFolded,
                                      " pairs of a place and an index that is not constant"));
  }
  const Value places = Counting(c.draft, size);
  const Value hits = Equal(Unsqueeze(positions, {axis}), Along(places, axis, x.rank() + 1));
  if (!join) {
    const Value sources = Along(Counting(c.draft, count) + size, axis, x.rank());
    const Value last = ReduceAway(Over::kMax, Mask(sources, hits), axis + 1);
    return Take(Concat({x, updates}, axis), axis, Maximum(last, Along(places, axis, x.rank())));
  }
  const Value offered = Unsqueeze(updates, {axis});
  if (join == kAdd) return x + ReduceAway(Over::kSum, Mask(offered, hits), axis + 1);
  const Value candidates = IfElse(hits, offered, Unsqueeze(x, {axis + 1}));
  if (join == kMax) return Maximum(x, ReduceAway(Over::kMax, candidates, axis + 1));
  return Minimum(x, -ReduceAway(Over::kMax, -candidates, axis + 1));
}

// On the other axes, the updates have the sizes of `x`, and the positions those or 1.
Value Scatter(Call& c, const Value& x, int64_t axis, const Value& positions, const Value& updates,
              Join join) {
  if (c.ok() && updates.dims() != Resized(x, axis, positions.size(axis)))
    c.Invalid("its updates do not fit its indices");
  if (join && TermOf(x).dtype == DType::kBool) c.Unsupported("a reduction of booleans");
  if (!c.ok()) return x;
  return TermOf(positions).known() ? ScatterKnown(c, x, axis, positions, updates, join)
                                   : ScatterComputed(c, x, axis, positions, updates, join);
}

Join ReadJoin(Call& c) {
  const std::map<std::string_view, Join> joins = {
      {"none", std::nullopt}, {"add", kAdd}, {"mul", kMul}, {"max", kMax}, {"min", kMin}};
  const std::string name = c.Text("reduction", "none");
  if (joins.contains(name)) return joins.at(name);
  c.Unsupported("the reduction " + Quote(name));
  return std::nullopt;
}

Value ScatterNd(Call& c) {
  const Join join = ReadJoin(c);
  if (c.In(1).count() == 0) return c.In(0);
  // With known indices, row_flow.h follows the rows through the flat axis.
  const Addresses at = Locate(c, 0, !TermOf(c.In(1)).known());
  const Value updates = Reshape(c.In(2), Resized(at.positions, -1, -1));
  return Reshape(Scatter(c, at.data, at.axis, at.positions, updates, join), c.In(0).dims());
}

Value ScatterElements(Call& c) {
  Value x = c.In(0);
  const Value indices = c.In(1);
  const int64_t axis = AxisOf(x, c.Int("axis", 0));
  const Join join = ReadJoin(c);
  if (indices.rank() != x.rank() || indices.shape() != c.In(2).shape())
    return c.Invalid("its updates do not fit its indices");
  if (indices.count() == 0) return x;
  // The indices may reach only a corner of the data.
  std::vector<std::pair<int64_t, Value>> margins;
  for (int64_t other = 0; other < indices.rank(); ++other) {
    if (other == axis || indices.size(other) >= x.size(other)) continue;
    margins.emplace_back(other, Slice(x, other, indices.size(other), x.size(other)));
    x = Slice(x, other, 0, indices.size(other));
  }
  x = Scatter(c, x, axis, Positions(indices, x.size(axis)), c.In(2), join);
  for (; !margins.empty(); margins.pop_back())
    x = Concat({x, margins.back().second}, margins.back().first);
  return x;
}

// torch.nn.Fold. Along each axis in turn, the blocks are added up in the padded image.
Value Col2Im(Call& c) {
  const Shape image = ReadIntegers(c.In(1));
  const Shape block = ReadIntegers(c.In(2));
  const size_t axes = image.size();
  const Shape dilation = c.Ints("dilations", Shape(axes, 1));
  const Shape stride = c.Ints("strides", Shape(axes, 1));
  const Shape pad = c.Ints("pads", Shape(2 * axes, 0));
  absl::Status valid = op::ExpectWindow("image_shape", image, axes, 1);
  valid.Update(op::ExpectWindow("block_shape", block, axes, 1));
  valid.Update(op::ExpectWindow("dilations", dilation, axes, 1));
  valid.Update(op::ExpectWindow("strides", stride, axes, 1));
  valid.Update(op::ExpectWindow("pads", pad, 2 * axes, 0));
  if (!valid.ok()) return c.draft.Fail(valid);
  if (axes < 1 || axes > 2) return c.Unsupported("an image of other than one or two axes");
  Shape padded, blocks;
  for (size_t i = 0; i < axes; ++i) {
    padded.push_back(pad[i] + image[i] + pad[axes + i]);
    const int64_t room = padded[i] - (block[i] - 1) * dilation[i] - 1;
    if (room < 0) return c.Invalid("its blocks are larger than its image");
    blocks.push_back(room / stride[i] + 1);
  }
  Value x = c.In(0);
  if (x.rank() != 3 || x.size(2) != ElementCount(blocks))
    return c.Invalid(absl::StrCat("it takes ", ElementCount(blocks), " blocks"));
  const Shape leading = {x.size(0), x.size(1) / ElementCount(block)};
  if (axes == 2) {
    x = Reshape(x, {leading[0], leading[1], block[0], block[1], blocks[0], blocks[1]});
    x = Transpose(x, {0, 1, 2, 4, 3, 5});
  }
  Shape joined = leading;
  for (size_t i = 0; i < axes; ++i) joined.push_back(block[i] * blocks[i]);
  x = Reshape(x, ToDims(joined));
  for (size_t i = 0; i < axes; ++i) {
    const int64_t axis = 2 + static_cast<int64_t>(i);
    const Value targets = c.draft.Vector(DType::kI64, joined[axis], [&](int64_t k) {
      return k / blocks[i] * dilation[i] + k % blocks[i] * stride[i];
    });
    const Value zeros = Broadcast(c.draft.Scalar(0, TermOf(x).dtype), Resized(x, axis, padded[i]));
    Dims along(joined.size(), 1);
    along[axis] = -1;
    x = Slice(Scatter(c, zeros, axis, Reshape(targets, along), x, kAdd), axis, pad[i],
              pad[i] + image[i]);
  }
  return x;
}

// Its size depends on the values, so they must be known.
Value NonZero(Call& c) {
  const Shape shape = c.In(0).shape();
  const Numbers& numbers = ReadNumbers(c.In(0));
  const Shape strides = DenseStrides(shape);
  Numbers coordinates;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    for (int64_t i = 0; i < std::ssize(numbers); ++i) {
      if (numbers[i] != 0) coordinates.push_back(i / strides[axis] % shape[axis]);
    }
  }
  const int64_t count = std::ssize(numbers) - std::ranges::count(numbers, 0);
  return c.draft.FromNumbers(DType::kI64, {std::ssize(shape), count}, std::move(coordinates));
}

constexpr OpRule kIndexTable[] = {
    {"Col2Im", Col2Im},
    {"Gather", [](Call& c) { return LookUp(c.In(0), c.Int("axis", 0), c.In(1)); }},
    {"GatherElements", GatherElements},
    {"GatherND", GatherNd},
    {"NonZero", NonZero},
    {"Scatter", ScatterElements},
    {"ScatterElements", ScatterElements},
    {"ScatterND", ScatterNd},
};

}  // namespace

std::span<const OpRule> IndexOps() { return kIndexTable; }

}  // namespace layertap::onnx
