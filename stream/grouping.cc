#include "layertap/stream/grouping.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/data/sources/arrays.h"
#include "layertap/graph/size_rules.h"
#include "layertap/stream/columns.h"

namespace layertap {
namespace {

// Whether each axis that varies has one place for each token. One that joins the tokens with
// another axis, or leaves some out, does not say where the padding lies.
bool HasWholeTokenAxes(const Model& model, std::span<const Column> taps, const SizeRange& range) {
  const int64_t usual = UsualSize(model)[0];
  // At the very end of a long range, a map of attention may be too large to describe.
  const int64_t many = std::min(range.most, 8 * usual) / range.multiple * range.multiple;
  for (const int64_t tokens : {range.least, usual, many}) {
    const absl::StatusOr<Model> sized = AtSize(model, {tokens});
    if (!sized.ok()) return false;
    const std::vector<Port> ports = sized->outputs();
    for (size_t i = 0; i < taps.size(); ++i) {
      for (size_t axis = 0; axis < taps[i].shape.size(); ++axis) {
        if (taps[i].shape[axis] == kVaries && ports[i].type.dims[axis + 1].size != tokens)
          return false;
      }
    }
  }
  return true;
}

// Whether cutting it only shortens a row's memory.
bool VariesOnlyOnFirstAxis(const Column& column) {
  return column.shape.empty() ||
         std::find(column.shape.begin() + 1, column.shape.end(), kVaries) == column.shape.end();
}

absl::Status CheckSize(const std::vector<SizeRange>& ranges, const Shape& size) {
  for (size_t i = 0; i < size.size(); ++i) {
    const auto [least, most, multiple] = ranges[i];
    if (size[i] >= least && size[i] <= most && size[i] % multiple == 0) continue;
    return InvalidArgument("its size is ", ToString(size), ", but the model takes ", least, " to ",
                           most, multiple > 1 ? absl::StrCat(" in steps of ", multiple) : "");
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> WithoutPadding(const Tensor& row) {
  const std::optional<int64_t> tokens = CountTokens(row.values<int32_t>());
  if (!tokens) return InvalidArgument(kTokenFollowsPadding);
  return *tokens == row.size() ? row : row.Rows(0, *tokens);
}

// Copies the corner `part` of an array of shape `whole`, and returns the end of what it wrote.
std::byte* CopyCorner(std::span<const std::byte> from, std::span<const int64_t> whole,
                      std::span<const int64_t> part, std::byte* to) {
  const size_t step = from.size() / whole[0];
  if (std::ranges::equal(whole.subspan(1), part.subspan(1)))
    return std::copy_n(from.data(), part[0] * step, to);
  for (int64_t i = 0; i < part[0]; ++i)
    to = CopyCorner(from.subspan(i * step, step), whole.subspan(1), part.subspan(1), to);
  return to;
}

}  // namespace

absl::StatusOr<Grouping> Grouping::Find(const Executor& executor, const Recipes& recipes) {
  const Model model = executor.model();
  Grouping found = {.recipe = recipes[0],
                    .input = ArrayPorts(model)[0],
                    .ranges = SizeRanges(model),
                    .taps = model.outputs().size()};
  for (const SizeTerm& term : SizeAxes(model.graph(), *model.graph().sizes))
    found.axes.push_back(term.axis - 1);
  LAYERTAP_ASSIGN_OR_RETURN(found.columns, ColumnsOf(model, recipes));
  const std::span<const Column> taps(found.columns.data(), found.taps);
  found.takes_padding = model.text_preprocessing() && !model.text_preprocessing()->fill_id;
  found.coarse = executor.backend() != "cpu";
  // Only the host can gather the corners of a row.
  found.may_pad =
      found.takes_padding &&
      (executor.output_device().empty() || std::ranges::all_of(taps, VariesOnlyOnFirstAxis)) &&
      HasWholeTokenAxes(model, taps, found.ranges[0]);
  return found;
}

absl::Status Grouping::Prepare(const Content& content, StreamedItem& item) const {
  LAYERTAP_ASSIGN_OR_RETURN(PreparedItem prepared,
                            recipe->PrepareAtOwnSize(content, columns.size() > taps));
  Tensor& row = prepared.row;
  Shape shape = row.shape();
  shape.insert(shape.begin(), 1);
  if (row.dtype() != input.type.dtype || !FitsPort(shape, input)) {
    return InvalidArgument("it is ", DTypeName(row.dtype()), ToString(row.shape()),
                           ", but the model takes ", ToString(input.type));
  }
  if (takes_padding) {
    LAYERTAP_ASSIGN_OR_RETURN(row, WithoutPadding(row));
  }
  item.size = std::move(prepared.size);
  Shape& size = item.size.model_size;
  for (const int axis : axes) size.push_back(row.shape()[axis]);
  if (!takes_padding || !IsEmpty(size)) LAYERTAP_RETURN_IF_ERROR(CheckSize(ranges, ClassOf(size)));
  item.input = std::move(row);
  if (columns.size() > taps) item.ragged = std::move(prepared.own);
  return absl::OkStatus();
}

Shape Grouping::ClassOf(const Shape& size) const {
  const auto [least, most, multiple] = ranges[0];
  if (!may_pad || size[0] > most) return size;
  const auto round_up = [](int64_t n, int64_t step) { return (n + step - 1) / step * step; };
  // 16, 32, ... 128, and then four classes for each doubling.
  const int64_t step = coarse ? std::max<int64_t>(16, std::bit_floor<uint64_t>(size[0]) / 4) : 1;
  const int64_t tokens = round_up(std::max(round_up(size[0], step), least), multiple);
  return {std::max(std::min(tokens, most / multiple * multiple), size[0])};
}

absl::StatusOr<TensorMap> Grouping::Join(std::span<const StreamedItem* const> items) const {
  const Shape size = ClassOf(items[0]->size.model_size);
  Shape shape = may_pad ? size : items[0]->input.shape();
  shape.insert(shape.begin(), std::ssize(items));
  if (items.size() == 1 && size == items[0]->size.model_size) {
    LAYERTAP_ASSIGN_OR_RETURN(Tensor alone, items[0]->input.Reshaped(shape));
    return TensorMap{{input.name, std::move(alone)}};
  }
  LAYERTAP_ASSIGN_OR_RETURN(TensorBuffer buffer, TensorBuffer::Allocate(input.type.dtype, shape));
  if (may_pad) std::fill_n(buffer.data<int32_t>(), ElementCount(shape), kPaddingId);
  const size_t row_bytes = buffer.bytes().size() / items.size();
  for (size_t i = 0; i < items.size(); ++i)
    std::ranges::copy(items[i]->input.bytes(), buffer.bytes().data() + i * row_bytes);
  return TensorMap{{input.name, std::move(buffer).Freeze()}};
}

absl::StatusOr<Tensor> Grouping::RowOf(const Tensor& output, size_t column, int64_t row,
                                       const Shape& size) const {
  const Shape padded(output.shape().begin() + 1, output.shape().end());
  LAYERTAP_ASSIGN_OR_RETURN(Tensor values, output.Rows(row, row + 1));
  LAYERTAP_ASSIGN_OR_RETURN(values, values.Reshaped(padded));
  if (!may_pad) return values;
  Shape shape = columns[column].shape;
  std::ranges::replace(shape, kVaries, size[0]);
  if (shape == padded) return values;
  if (VariesOnlyOnFirstAxis(columns[column])) return values.Rows(0, size[0]);
  LAYERTAP_ASSIGN_OR_RETURN(TensorBuffer cut, TensorBuffer::Allocate(values.dtype(), shape));
  CopyCorner(values.bytes(), padded, shape, cut.bytes().data());
  return std::move(cut).Freeze();
}

}  // namespace layertap
