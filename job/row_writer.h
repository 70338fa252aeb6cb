// Turns batches of features into the rows of a part.
#ifndef LAYERTAP_JOB_ROW_WRITER_H_
#define LAYERTAP_JOB_ROW_WRITER_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "layertap/core/ordered_loop.h"
#include "layertap/core/tensor_map.h"
#include "layertap/job/options.h"
#include "layertap/job/plan/plan.h"
#include "layertap/job/store/part_writer.h"
#include "layertap/stream/feature_stream.h"

namespace layertap {

// Up to `threads` helpers scan, convert and hash blocks of rows, and the caller's thread writes
// them. The other arguments must outlive it.
class RowWriter {
 public:
  RowWriter(const Plan& plan, const JobOptions& options, int threads, PartWriter& part,
            JobTotals& totals);

  // `features` has a row for each result that is done. If taps vary, `items` has one for each
  // result, with those taps. All are in the part when it returns, or with options.fail_on_error,
  // those before the first that was skipped.
  absl::Status Write(std::vector<ItemResult> results, const TensorMap& features,
                     std::span<const StreamedItem> items = {});

 private:
  // A tap that is not finite in the row of this item.
  struct Fault {
    size_t column;
    int64_t item;
    bool overflow;
  };
  // Results that one helper turns into rows.
  struct Share {
    std::span<ItemResult> results;
    // Empty unless taps vary.
    std::span<const StreamedItem> items;
    // In the batch's features.
    int64_t first_row = 0;
    int64_t bytes = 0;
  };
  struct Block {
    std::string rows;
    std::vector<Fault> faults;
  };

  // The bytes of each result's row. One that is over the limit is skipped.
  std::vector<int64_t> Measure(std::span<ItemResult> results,
                               std::span<const StreamedItem> items) const;
  absl::Status ReportSkipped(std::vector<ItemResult>& results);
  void Fill(const Share& share, std::span<const Tensor* const> taps, Block& block) const;
  void Warn(const Fault& fault);
  std::string PathOf(int64_t item) const;

  const Plan& plan_;
  const JobOptions& options_;
  PartWriter& part_;
  JobTotals& totals_;
  const FeatureLayout& layout_;
  OrderedLoop loop_;
  // By slot.
  std::vector<Block> blocks_;
  // By column.
  std::vector<bool> warned_;
};

}  // namespace layertap

#endif  // LAYERTAP_JOB_ROW_WRITER_H_
