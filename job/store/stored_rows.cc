#include "layertap/job/store/stored_rows.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "layertap/core/status_macros.h"

namespace layertap {
namespace {

bool IsLoss(const absl::Status& status) {
  return absl::IsDataLoss(status) || absl::IsNotFound(status);
}

}  // namespace

absl::StatusOr<bool> StoredRows::Read(const Outcome& outcome, std::string& row) {
  const Outcome* const one = &outcome;
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<int64_t> damaged, Read({&one, 1}, row));
  return damaged.empty();
}

absl::StatusOr<std::vector<int64_t>> StoredRows::Read(std::span<const Outcome* const> outcomes,
                                                      std::string& rows) {
  std::vector<const RowShape*> shapes;
  shapes.reserve(outcomes.size());
  for (const Outcome* outcome : outcomes) shapes.push_back(&plan_.shapes[outcome->shape]);
  rows.resize(TotalBytes(shapes));
  char* target = rows.data();
  std::vector<int64_t> damaged;
  // The rows of a run that could not be read whole are tried one by one, up to here.
  int64_t singly = 0;
  for (int64_t begin = 0, end = 0; begin < std::ssize(outcomes); begin = end) {
    const Outcome& first = *outcomes[begin];
    const auto follows = [&](int64_t i) {
      return outcomes[i]->part == first.part && outcomes[i]->row == first.row + (i - begin);
    };
    end = begin + 1;
    while (begin >= singly && end < std::ssize(outcomes) && follows(end)) ++end;
    const std::shared_ptr<const Part> part = Open(first.part);
    const RowRun run = {first.row, first.offset, RowShapeSpan(shapes).subspan(begin, end - begin)};
    absl::Status status = part->ok() ? (**part)->Read(run, target) : part->status();
    if (!status.ok() && !IsLoss(status)) return status;
    if (!status.ok() && end > begin + 1) {
      singly = std::exchange(end, begin);
      continue;
    }
    for (int64_t i = begin; i < end; ++i) {
      const std::string_view row(target, shapes[i]->bytes);
      target += row.size();
      if (!status.ok() || RowChecksum(row) != outcomes[i]->checksum) damaged.push_back(i);
    }
  }
  return damaged;
}

std::shared_ptr<const StoredRows::Part> StoredRows::Open(int32_t part) {
  const std::lock_guard lock(mutex_);
  if (const auto found = open_.find(part); found != open_.end()) return found->second;
  if (open_.size() >= kMaxOpenParts) {
    const auto idle = std::find_if(open_.upper_bound(kFinishedFiles), open_.end(),
                                   [](const auto& entry) { return entry.second.use_count() == 1; });
    if (idle != open_.end()) open_.erase(idle);
  }
  return open_[part] = std::make_shared<const Part>(
             part == kFinishedFiles
                 ? OpenFeatureFiles(plan_.spec.layout, folder_.path(), plan_.finished.extent,
                                    folder_.scratch_path(), threads_)
                 : OpenRawRows(folder_.rows_path(plan_.parts[part])));
}

}  // namespace layertap
