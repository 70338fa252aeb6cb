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

namespace layertap {

// Up to `threads` helpers scan, convert and hash blocks of rows, and the caller's thread writes
// them. The other arguments must outlive it.
class RowWriter {
 public:
  RowWriter(const Plan& plan, const JobOptions& options, int threads, PartWriter& part,
            JobTotals& totals);

  // `features` has a row for each result that is done. They are all in the part when it returns,
  // or with options.fail_on_error, those before the first that was skipped.
  absl::Status Write(std::vector<ItemResult> results, const TensorMap& features);

 private:
  // A tap that is not finite in the row of this item.
  struct Fault {
    size_t column;
    int64_t item;
    bool overflow;
  };
  struct Block {
    std::string rows;
    std::vector<Fault> faults;
  };

  absl::Status ReportSkipped(std::vector<ItemResult>& results);
  void Fill(std::span<ItemResult> results, std::span<const Tensor* const> taps, int64_t row,
            Block& block) const;
  void Warn(const Fault& fault);
  std::string PathOf(int64_t item) const;

  const Plan& plan_;
  const JobOptions& options_;
  PartWriter& part_;
  JobTotals& totals_;
  const int64_t row_bytes_;
  const int64_t block_rows_;
  OrderedLoop loop_;
  // By slot.
  std::vector<Block> blocks_;
  // By column.
  std::vector<bool> warned_;
};

}  // namespace layertap

#endif  // LAYERTAP_JOB_ROW_WRITER_H_
