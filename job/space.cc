#include "layertap/job/space.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cmath>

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
  const auto* texts = std::get_if<TextPreprocessing>(&plan.spec.recipe);
  double bytes = texts != nullptr ? texts->tokenizer->size() : 0;
  for (int64_t i = 0; i < plan.items.size(); ++i) {
    const Item item = plan.items[i];
    bytes += kBytesForEachItem + plan.items.sources()[item.source].shown_root.size() +
             2 * (item.key.size() + item.txt.value_or("").size() +
                  (item.fields ? item.fields->size : 0));
  }
  return bytes;
}

}  // namespace

absl::StatusOr<DiskSpace> MeasureSpace(const ResultFolder& folder, const Opening& opening,
                                       const PendingRows& pending) {
  const Plan& plan = opening.plan;
  const FeatureLayout& layout = plan.spec.layout;
  const JobCounts counts = Count(plan);
  const FeatureExtent done = ExtentOf(plan);
  const FeatureExtent& finished = plan.finished.extent;
  DiskSpace disk = {.sampled = pending.sampled};
  double parts = 0;
  double features = 0;
  double unpacked = 0;
  for (size_t i = 0; i < layout.columns.size(); ++i) {
    const Column& column = layout.columns[i];
    const double added = std::round(counts.pending * pending.column_bytes[i]);
    disk.columns.push_back(Saturate(done.column_bytes[i] + added));
    parts += added;
    features += disk.columns.back();
    unpacked += static_cast<double>(finished.rows) * column.row_bytes();
    if (!column.varies()) continue;
    // An offset and a shape for each row.
    features += 8.0 * (counts.rows + counts.pending) * (1 + column.shape.size());
    if (finished.rows > 0) unpacked += finished.column_bytes[i];
  }
  const double bookkeeping = BookkeepingBytes(plan);
  double needed = parts + 2 * bookkeeping;
  if (!FeaturesAreCurrent(plan)) needed += features;
  if (layout.format == FeatureFormat::kParquet) needed += unpacked;
  disk.output = Saturate(features + bookkeeping);
  disk.needed = plan.complete ? 0 : Saturate(needed);
  LAYERTAP_ASSIGN_OR_RETURN(disk.free, folder.FreeBytes());
  if (opening.files_to_remove) disk.free += folder.BytesIn(*opening.files_to_remove);
  return disk;
}

absl::Status CheckSpace(const DiskSpace& disk, const std::string& folder) {
  if (disk.needed <= disk.free) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the job needs ", disk.sampled > 0 ? "about " : "", FormatBytes(disk.needed), " in ",
      Quote(folder), ", merge space included, and only ", FormatBytes(disk.free),
      " is free: make room, pool the taps, or use options.output_dtype=f16"));
}

absl::Status CheckOpenFiles(const Plan& plan) {
  constexpr size_t kSpareFiles = 4;
  const size_t feature_files = plan.spec.layout.files().size();
  const size_t needed = feature_files * (plan.finished.extent.rows > 0 ? 2 : 1) +
                        StoredRows::kMaxOpenParts + kSpareFiles;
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
