// What a result says of a row beside its path and its features: its class folder, its place in a
// table, and that table's other columns.
#ifndef LAYERTAP_JOB_STORE_LABELS_H_
#define LAYERTAP_JOB_STORE_LABELS_H_

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "layertap/data/features/label_column.h"
#include "layertap/data/tables/cell.h"
#include "layertap/job/plan/plan.h"

namespace layertap {

// Those of `label`, `line`, `table` and `table_row` that the plan's item has.
TableRow OwnLabels(const Plan& plan, int64_t index);

// The labels of a plan's rows as Parquet has them: side by side, and each column of one type.
class LabelColumns {
 public:
  // Reads the labels of all rows, unless the format is another than Parquet and so has no column
  // for them. `plan` must outlive the result.
  static absl::StatusOr<LabelColumns> Of(const Plan& plan);

  const LabelLayout& layout() const { return layout_; }
  // One for each column. Any thread may call it.
  absl::StatusOr<LabelValues> ValuesOf(int64_t index) const;

 private:
  explicit LabelColumns(const Plan& plan) : plan_(&plan) {}

  const Plan* plan_;
  LabelLayout layout_;
  // Indices into its columns.
  std::map<std::string, size_t> own_;
  std::map<std::string, size_t> fields_;
};

}  // namespace layertap

#endif  // LAYERTAP_JOB_STORE_LABELS_H_
