#include "layertap/job/row_writer.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>

#include "layertap/core/errors.h"
#include "layertap/core/halves.h"
#include "layertap/core/text.h"

namespace layertap {
namespace {

constexpr int64_t kSkipsToShow = 5;
constexpr int64_t kBlockBytes = 1 << 19;
constexpr size_t kMaxKeptBytes = 16 << 20;

enum class Range { kFinite, kNotFinite, kOverflow };

// `target` need not be aligned.
Range StoreFloats(std::span<const float> values, DType dtype, char* target) {
  // Halfway between the largest f16 and the next power of two: from here on, values round up.
  constexpr uint32_t kOverflowBits = std::bit_cast<uint32_t>(65520.0F);
  constexpr uint32_t kInfinityBits = 0x7f800000;
  uint32_t largest = 0;
  for (const float value : values)
    largest = std::max(largest, std::bit_cast<uint32_t>(value) & 0x7fffffff);
  if (dtype == DType::kF32) {
    std::memcpy(target, values.data(), values.size_bytes());
  } else {
    ConvertToF16(values, target);
  }
  if (largest >= kInfinityBits) return Range::kNotFinite;
  return dtype == DType::kF16 && largest >= kOverflowBits ? Range::kOverflow : Range::kFinite;
}

}  // namespace

RowWriter::RowWriter(const Plan& plan, const JobOptions& options, int threads, PartWriter& part,
                     JobTotals& totals)
    : plan_(plan),
      options_(options),
      part_(part),
      totals_(totals),
      layout_(plan.spec.layout),
      loop_(OrderedLoop::ForBlocks(threads, std::max(kBlockBytes, layout_.row_bytes()))),
      blocks_(loop_.slots()),
      warned_(layout_.columns.size()) {}

absl::Status RowWriter::Write(std::vector<ItemResult> results, const TensorMap& features,
                              std::span<const StreamedItem> items) {
  if (!layout_.varies()) items = {};
  // A row that Measure skips still has its place in `features`.
  std::vector<int64_t> rows(results.size() + 1);
  for (size_t i = 0; i < results.size(); ++i) rows[i + 1] = rows[i] + results[i].outcome.done();
  const std::vector<int64_t> bytes = Measure(results, items);
  absl::Status stop = ReportSkipped(results);
  std::vector<Share> shares;
  int64_t done = 0;
  for (size_t begin = 0, end = 0; begin < results.size(); begin = end) {
    Share& share = shares.emplace_back(Share{.first_row = rows[begin]});
    // A result without a row ends its share, so that the rows of one follow each other.
    for (bool open = true; open && end < results.size(); ++end) {
      if (end > begin && share.bytes + bytes[end] > kBlockBytes) break;
      share.bytes += bytes[end];
      open = results[end].outcome.done();
      done += open;
    }
    share.results = std::span(results).subspan(begin, end - begin);
    if (!items.empty()) share.items = items.subspan(begin, end - begin);
  }
  std::vector<const Tensor*> taps;
  taps.reserve(layout_.columns.size());
  for (const Column& column : layout_.columns)
    taps.push_back(column.varies() ? nullptr : features.Find(column.name));
  const auto fill = [&](int64_t share, int slot) {
    Fill(shares[share], taps, blocks_[slot]);
    return absl::OkStatus();
  };
  const auto append = [&](int64_t share, int slot) {
    Block& block = blocks_[slot];
    for (const Fault& fault : block.faults) Warn(fault);
    absl::Status status = part_.Append(shares[share].results, block.rows);
    // Otherwise every slot would come to hold the largest row.
    if (!items.empty() && block.rows.size() > kMaxKeptBytes) std::string().swap(block.rows);
    return status;
  };
  LAYERTAP_RETURN_IF_ERROR(loop_.Run(std::ssize(shares), {fill, append}));
  totals_.rows += done;
  return stop;
}

std::vector<int64_t> RowWriter::Measure(std::span<ItemResult> results,
                                        std::span<const StreamedItem> items) const {
  const int64_t fixed_bytes = layout_.row_bytes();
  std::vector<int64_t> bytes(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    ItemResult& result = results[i];
    if (!result.outcome.done()) continue;
    if (items.empty()) {
      bytes[i] = fixed_bytes;
      continue;
    }
    Lengths lengths;
    for (const Column& column : layout_.columns) {
      if (column.varies()) AddLengths(column, items[i].ragged.Find(column.name)->shape(), lengths);
    }
    if (const absl::StatusOr<RowShape> shape = RowShape::Of(layout_, lengths); shape.ok()) {
      bytes[i] = shape->bytes;
      result.lengths = std::move(lengths);
    } else {
      result.outcome.state = Outcome::State::kSkipped;
      result.reason = shape.status().message();
    }
  }
  return bytes;
}

absl::Status RowWriter::ReportSkipped(std::vector<ItemResult>& results) {
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i].outcome.skipped()) continue;
    if (!options_.fail_on_error && ++totals_.skipped > kSkipsToShow) continue;
    const std::string why =
        absl::StrCat(PathOf(results[i].item), ": ", Printable(results[i].reason));
    if (options_.fail_on_error) {
      results.resize(i);
      return InvalidArgument(why);
    }
    options_.observer.on_message("skipped " + why);
  }
  return absl::OkStatus();
}

void RowWriter::Fill(const Share& share, std::span<const Tensor* const> taps, Block& block) const {
  block.rows.resize(share.bytes);
  block.faults.clear();
  char* target = block.rows.data();
  for (size_t k = 0; k < share.results.size() && share.results[k].outcome.done(); ++k) {
    Outcome& outcome = share.results[k].outcome;
    char* const start = target;
    for (size_t i = 0; i < taps.size(); ++i) {
      const Column& column = layout_.columns[i];
      const bool own = taps[i] == nullptr;
      const Tensor& tap = own ? *share.items[k].ragged.Find(column.name) : *taps[i];
      const int64_t count = ElementCount(own ? tap.shape() : column.shape);
      const int64_t first = own ? 0 : (share.first_row + static_cast<int64_t>(k)) * count;
      const int64_t bytes = count * ByteSize(column.dtype);
      if (count == 0) continue;
      if (tap.dtype() != DType::kF32) {
        std::memcpy(target, tap.bytes().data() + first * ByteSize(column.dtype), bytes);
      } else if (const Range range =
                     StoreFloats(tap.values<float>().subspan(first, count), column.dtype, target);
                 range != Range::kFinite) {
        outcome.non_finite = true;
        block.faults.push_back({i, share.results[k].item, range == Range::kOverflow});
      }
      target += bytes;
    }
    outcome.checksum = RowChecksum(std::string_view(start, target));
    if (!share.items.empty()) outcome.offset = start - block.rows.data();
  }
}

// Once for each tap.
void RowWriter::Warn(const Fault& fault) {
  if (warned_[fault.column]) return;
  warned_[fault.column] = true;
  options_.observer.on_message(absl::StrCat(
      "warning: ", Quote(layout_.columns[fault.column].name), " of ", PathOf(fault.item),
      fault.overflow ? " overflows f16 and is stored as infinity: use options.output_dtype=f32"
                     : " holds NaN or infinity"));
}

std::string RowWriter::PathOf(int64_t item) const {
  return Quote(plan_.items.ShownPath(plan_.items[item]));
}

}  // namespace layertap
