#include "layertap/job/space.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>

#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/text.h"
#include "layertap/job/store/stored_rows.h"

namespace layertap {
namespace {

int64_t Saturate(double bytes) { return static_cast<int64_t>(std::min(bytes, 9e18)); }

// The state, the journals and items.jsonl, roughly.
double BookkeepingBytes(const Plan& plan) {
  constexpr int kBytesForEachItem = 250;
  double bytes = 0;
  for (int64_t i = 0; i < plan.items.size(); ++i) {
    const Item item = plan.items[i];
    bytes += kBytesForEachItem + plan.items.sources()[item.source].shown_root.size() +
             2 * (item.key.size() + item.txt.value_or("").size() +
                  (item.fields ? item.fields->size : 0));
  }
  return bytes;
}

}  // namespace

absl::StatusOr<DiskSpace> MeasureSpace(const ResultFolder& folder, const Opening& opening) {
  const Plan& plan = opening.plan;
  const JobCounts counts = Count(plan);
  const auto row_bytes = static_cast<double>(plan.spec.layout.row_bytes());
  const double features = (counts.rows + counts.pending) * row_bytes;
  const double bookkeeping = BookkeepingBytes(plan);
  const bool parquet = plan.spec.layout.format == FeatureFormat::kParquet;
  double needed = counts.pending * row_bytes + 2 * bookkeeping;
  if (!FeaturesAreCurrent(plan)) needed += features;
  if (parquet) needed += plan.finished.rows * row_bytes;
  DiskSpace disk = {Saturate(features + bookkeeping), plan.complete ? 0 : Saturate(needed)};
  LAYERTAP_ASSIGN_OR_RETURN(disk.free, folder.FreeBytes());
  if (opening.files_to_remove) disk.free += folder.BytesIn(*opening.files_to_remove);
  return disk;
}

absl::Status CheckSpace(const DiskSpace& disk, const std::string& folder) {
  if (disk.needed <= disk.free) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the job needs ", FormatBytes(disk.needed), " in ", Quote(folder),
                   ", merge space included, and only ", FormatBytes(disk.free),
                   " is free: make room, pool the taps, or use options.output_dtype=f16"));
}

absl::Status CheckOpenFiles(const Plan& plan) {
  constexpr size_t kSpareFiles = 4;
  const size_t feature_files = plan.spec.layout.files().size();
  const size_t needed =
      feature_files * (plan.finished.rows > 0 ? 2 : 1) + StoredRows::kMaxOpenParts + kSpareFiles;
  std::vector<Descriptor> opened;
  while (opened.size() < needed) {
    if (opened.emplace_back(open("/", O_PATH | O_CLOEXEC)).get() >= 0) continue;
    if (errno != EMFILE && errno != ENFILE) return FileError("open", "/");
    return FailedPrecondition("merging ", feature_files, " feature files needs ", needed,
                              " more open files, and this process may open ", opened.size() - 1,
                              ": raise `ulimit -n`, or use options.format=safetensors");
  }
  return absl::OkStatus();
}

}  // namespace layertap
