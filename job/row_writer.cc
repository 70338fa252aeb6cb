#include "layertap/job/row_writer.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap {
namespace {

constexpr int64_t kSkipsToShow = 5;
constexpr int64_t kBlockBytes = 1 << 19;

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
    for (size_t i = 0; i < values.size(); ++i) {
      const uint16_t half = FloatToF16(values[i]);
      std::memcpy(target + 2 * i, &half, 2);
    }
  }
  if (largest >= kInfinityBits) return Range::kNotFinite;
  return dtype == DType::kF16 && largest >= kOverflowBits ? Range::kOverflow : Range::kFinite;
}

int64_t CountRows(std::span<const ItemResult> results) {
  return std::ranges::count_if(results, &Outcome::done, &ItemResult::outcome);
}

}  // namespace

RowWriter::RowWriter(const Plan& plan, const JobOptions& options, int threads, PartWriter& part,
                     JobTotals& totals)
    : plan_(plan),
      options_(options),
      part_(part),
      totals_(totals),
      row_bytes_(plan.spec.layout.row_bytes()),
      block_rows_(std::max<int64_t>(kBlockBytes / std::max<int64_t>(row_bytes_, 1), 1)),
      loop_(OrderedLoop::ForBlocks(threads, block_rows_ * row_bytes_)),
      blocks_(loop_.slots()),
      warned_(plan.spec.layout.columns.size()) {}

absl::Status RowWriter::Write(std::vector<ItemResult> results, const TensorMap& features) {
  absl::Status stop = ReportSkipped(results);
  std::vector<const Tensor*> taps;
  taps.reserve(warned_.size());
  for (const Column& column : plan_.spec.layout.columns) taps.push_back(features.Find(column.name));
  const auto results_of = [&](int64_t block) {
    const std::span rest = std::span(results).subspan(block * block_rows_);
    return rest.first(std::min(block_rows_, std::ssize(rest)));
  };
  const int64_t blocks = (std::ssize(results) + block_rows_ - 1) / block_rows_;
  std::vector<int64_t> first_rows(blocks + 1);
  for (int64_t block = 0; block < blocks; ++block)
    first_rows[block + 1] = first_rows[block] + CountRows(results_of(block));
  const auto fill = [&](int64_t block, int slot) {
    Fill(results_of(block), taps, first_rows[block], blocks_[slot]);
    return absl::OkStatus();
  };
  const auto append = [&](int64_t block, int slot) {
    for (const Fault& fault : blocks_[slot].faults) Warn(fault);
    return part_.Append(results_of(block), blocks_[slot].rows);
  };
  LAYERTAP_RETURN_IF_ERROR(loop_.Run(blocks, {fill, append}));
  totals_.rows += first_rows.back();
  return stop;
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

void RowWriter::Fill(std::span<ItemResult> results, std::span<const Tensor* const> taps,
                     int64_t row, Block& block) const {
  block.rows.resize(CountRows(results) * row_bytes_);
  block.faults.clear();
  char* target = block.rows.data();
  for (auto& [item, outcome, reason] : results) {
    if (!outcome.done()) continue;
    for (size_t i = 0; i < taps.size(); ++i) {
      const Column& column = plan_.spec.layout.columns[i];
      const int64_t count = ElementCount(column.shape);
      const int64_t bytes = column.row_bytes();
      if (taps[i]->dtype() != DType::kF32) {
        std::memcpy(target, taps[i]->bytes().data() + row * bytes, bytes);
      } else if (const Range range = StoreFloats(
                     taps[i]->values<float>().subspan(row * count, count), column.dtype, target);
                 range != Range::kFinite) {
        outcome.non_finite = true;
        block.faults.push_back({i, item, range == Range::kOverflow});
      }
      target += bytes;
    }
    outcome.checksum = RowChecksum(std::string_view(target - row_bytes_, row_bytes_));
    ++row;
  }
}

// Once for each tap.
void RowWriter::Warn(const Fault& fault) {
  if (warned_[fault.column]) return;
  warned_[fault.column] = true;
  options_.observer.on_message(absl::StrCat(
      "warning: ", Quote(plan_.spec.layout.columns[fault.column].name), " of ", PathOf(fault.item),
      fault.overflow ? " overflows f16 and is stored as infinity: use options.output_dtype=f32"
                     : " holds NaN or infinity"));
}

std::string RowWriter::PathOf(int64_t item) const {
  return Quote(plan_.items.ShownPath(plan_.items[item]));
}

}  // namespace layertap
