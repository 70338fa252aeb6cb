// Which items of a model of any size share a batch, and how their rows enter and leave it.
#ifndef LAYERTAP_STREAM_GROUPING_H_
#define LAYERTAP_STREAM_GROUPING_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/graph/sizes.h"
#include "layertap/stream/feature_stream.h"

namespace layertap {

// It is immutable, and any thread may use it.
struct Grouping {
  // The executor's model and `recipes` have passed SizesVary.
  static absl::StatusOr<Grouping> Find(const Executor& executor, const Recipes& recipes);

  // Sets the item's size, its input, and in `ragged` the recipe's own columns. Fails for a size
  // that the model does not take.
  absl::Status Prepare(const Content& content, StreamedItem& item) const;
  // The size at which an item of this size runs.
  Shape ClassOf(const Shape& size) const;
  // The model's input for prepared items of one class.
  absl::StatusOr<TensorMap> Join(std::span<const StreamedItem* const> items) const;
  // A row of the output for `columns[column]`, at the shape that it has at `size`.
  absl::StatusOr<Tensor> RowOf(const Tensor& output, size_t column, int64_t row,
                               const Shape& size) const;

  std::shared_ptr<const Recipe> recipe;
  // As in ArrayPorts.
  Port input;
  std::vector<SizeRange> ranges;
  // For each range, the axis of a row that has its number.
  std::vector<int> axes;
  // The first `taps` are the model's outputs.
  std::vector<Column> columns;
  size_t taps = 0;
  // Whether a row holds ids, and then perhaps kPaddingId.
  bool takes_padding = false;
  // Whether padding can be cut from all outputs again.
  bool may_pad = false;
  // Whether a size is dear to plan, so that few classes are worth some padding.
  bool coarse = false;
};

// Whether it is the size of a text without any token.
inline bool IsEmpty(const Shape& size) { return size.size() == 1 && size[0] == 0; }

}  // namespace layertap

#endif  // LAYERTAP_STREAM_GROUPING_H_
