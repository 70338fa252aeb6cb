#include "layertap/job/store/merge.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/ordered_loop.h"
#include "layertap/core/text.h"
#include "layertap/data/features/feature_files.h"
#include "layertap/data/json.h"
#include "layertap/data/paths.h"
#include "layertap/job/store/labels.h"
#include "layertap/job/store/manifest.h"
#include "layertap/job/store/stored_rows.h"

namespace layertap {
namespace {

static_assert(OrderedLoop::kMaxBlockThreads <= StoredRows::kMaxOpenParts);

// Rows on their way from where they are stored to the feature files.
struct Block {
  std::vector<int64_t> items;
  RowBlock rows;
  // Positions in `items`.
  std::vector<int64_t> damaged;
};

struct Division {
  // The first item of each block, and then the number of items.
  std::vector<int64_t> starts;
  int64_t largest_bytes = 0;
};

// A block takes at most `limit` bytes, unless it has only one row.
Division DivideIntoBlocks(const Plan& plan, int64_t limit, int64_t label_bytes) {
  constexpr int64_t kOriginBytes = 128;
  Division division;
  for (int64_t item = 0, filled = limit; item < plan.items.size(); ++item) {
    const Outcome& outcome = plan.outcomes[item];
    if (!outcome.done()) continue;
    const int64_t bytes = plan.shapes[outcome.shape].bytes + kOriginBytes + label_bytes;
    if (filled + bytes > limit) {
      division.starts.push_back(item);
      filled = 0;
    }
    filled += bytes;
    division.largest_bytes = std::max(division.largest_bytes, filled);
  }
  division.starts.push_back(plan.items.size());
  return division;
}

RowOrigin OriginOf(const Plan& plan, int64_t item) {
  return {AsUtf8(plan.items.ShownPath(plan.items[item])), plan.outcomes[item].vanished};
}

// Reads the rows of the items in [begin, end).
absl::Status ReadBlock(const Plan& plan, const LabelColumns& labels, int64_t begin, int64_t end,
                       StoredRows& stored, Block& block) {
  std::vector<const Outcome*> outcomes;
  block.items.clear();
  block.rows.origins.clear();
  block.rows.shapes.clear();
  for (int64_t item = begin; item < end; ++item) {
    if (!plan.outcomes[item].done()) continue;
    outcomes.push_back(&plan.outcomes[item]);
    block.items.push_back(item);
    block.rows.shapes.push_back(&plan.shapes[plan.outcomes[item].shape]);
    block.rows.origins.push_back(OriginOf(plan, item));
    LAYERTAP_ASSIGN_OR_RETURN(block.rows.origins.back().labels, labels.ValuesOf(item));
  }
  LAYERTAP_ASSIGN_OR_RETURN(block.damaged, stored.Read(outcomes, block.rows.bytes));
  return absl::OkStatus();
}

// Returns how many rows were damaged. Those are pending again.
absl::StatusOr<int64_t> CopyRows(const ResultFolder& folder, Plan& plan, const LabelColumns& labels,
                                 int64_t rows, int threads, const JobObserver& observer,
                                 FeatureWriter& writer) {
  StoredRows stored(folder, plan, threads);
  const Division division = DivideIntoBlocks(plan, writer.block_bytes(), labels.layout().row_bytes);
  const std::vector<int64_t>& starts = division.starts;
  OrderedLoop loop = OrderedLoop::ForBlocks(threads, division.largest_bytes);
  std::vector<Block> blocks(loop.slots());
  int64_t done = 0;
  int64_t damaged = 0;
  const auto report = [&] { return observer.Report({JobProgress::Phase::kMerging, done, rows}); };
  const auto read = [&](int64_t number, int slot) {
    Block& block = blocks[slot];
    LAYERTAP_RETURN_IF_ERROR(
        ReadBlock(plan, labels, starts[number], starts[number + 1], stored, block));
    return block.damaged.empty() ? writer.Encode(block.rows) : absl::OkStatus();
  };
  const auto write = [&](int64_t /*number*/, int slot) {
    const Block& block = blocks[slot];
    for (const int64_t position : block.damaged) {
      const int64_t item = block.items[position];
      if (plan.outcomes[item].vanished) {
        return DataLoss(
            "the row of ", Quote(plan.items.ShownPath(plan.items[item])), " in ",
            Quote(folder.path()),
            " has changed on disk, and that input has vanished: put it back, or add options.prune");
      }
      plan.outcomes[item] = {};
      ++damaged;
    }
    if (damaged == 0) LAYERTAP_RETURN_IF_ERROR(writer.Append(block.rows));
    done += std::ssize(block.items);
    return report();
  };
  LAYERTAP_RETURN_IF_ERROR(report());
  LAYERTAP_RETURN_IF_ERROR(loop.Run(std::ssize(starts) - 1, {read, write, report}));
  return damaged;
}

absl::Status AddStaged(const ResultFolder& folder, std::string_view name, const Digest& content,
                       FinishedFiles& finished) {
  LAYERTAP_ASSIGN_OR_RETURN(WrittenFile file, folder.DescribeStaged(name, content));
  std::erase_if(finished.files, [&](const WrittenFile& old) { return old.name == name; });
  finished.files.push_back(std::move(file));
  return absl::OkStatus();
}

absl::Status ReplaceFeatures(const ResultFolder& folder, Plan& plan, int threads,
                             const JobObserver& observer) {
  FinishedFiles next = {.extent = ExtentOf(plan)};
  LAYERTAP_ASSIGN_OR_RETURN(const LabelColumns labels, LabelColumns::Of(plan));
  LAYERTAP_ASSIGN_OR_RETURN(
      std::unique_ptr<FeatureWriter> writer,
      CreateFeatureWriter(plan.spec.layout, folder.stage_path(), next.extent, labels.layout()));
  LAYERTAP_ASSIGN_OR_RETURN(const int64_t damaged, CopyRows(folder, plan, labels, next.extent.rows,
                                                            threads, observer, *writer));
  if (damaged > 0) {
    writer.reset();
    plan.follows = std::exchange(plan.id, RandomName());
    LAYERTAP_RETURN_IF_ERROR(folder.Store(plan));
    return DataLoss(
        damaged, " rows in ", Quote(folder.path()),
        " have changed on disk since they were written: run the job again to compute them anew");
  }
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<Digest> hashes, writer->Finish());
  writer.reset();
  int32_t row = 0;
  for (Outcome& outcome : plan.outcomes) {
    if (!outcome.done()) continue;
    outcome.part = kFinishedFiles;
    outcome.row = row++;
    outcome.offset = 0;
  }
  const std::vector<std::string> names = plan.spec.layout.files();
  for (size_t i = 0; i < names.size(); ++i)
    LAYERTAP_RETURN_IF_ERROR(AddStaged(folder, names[i], hashes[i], next));
  plan.finished = std::move(next);
  return absl::OkStatus();
}

absl::Status Stage(const ResultFolder& folder, Plan& plan, int threads,
                   const JobObserver& observer) {
  if (!FeaturesAreCurrent(plan) || !folder.HasFinishedFeatures(plan)) {
    LAYERTAP_RETURN_IF_ERROR(ReplaceFeatures(folder, plan, threads, observer));
  }
  const std::string items = PathIn(folder.stage_path(), kItemsFile);
  LAYERTAP_RETURN_IF_ERROR(WriteItems(plan, items, threads));
  LAYERTAP_RETURN_IF_ERROR(WriteSkipped(plan, PathIn(folder.stage_path(), kSkippedFile)));
  for (const std::string_view name : {kItemsFile, kSkippedFile})
    LAYERTAP_RETURN_IF_ERROR(AddStaged(folder, name, Digest(), plan.finished));
  return SyncParentFolder(items);
}

absl::Status RefuseEmptyResult(const ResultFolder& folder, const Plan& plan) {
  std::string where;
  // The files of an earlier result stay as they are.
  if (plan.finished.files.empty()) {
    LAYERTAP_RETURN_IF_ERROR(WriteSkipped(plan, PathIn(folder.stage_path(), kSkippedFile)));
    LAYERTAP_RETURN_IF_ERROR(folder.Publish(WrittenBy(plan), {}));
    where = ", see " + Quote(PathIn(folder.path(), kSkippedFile));
  }
  const bool texts = std::holds_alternative<TextPreprocessing>(plan.spec.recipe);
  if (plan.reasons.empty()) return NotFound("there is no ", texts ? "text" : "image");
  const auto& [first, reason] = *plan.reasons.begin();
  return InvalidArgument(texts ? "no text could be read (" : "no image could be decoded (",
                         plan.reasons.size(), " skipped", where, "); the first is ",
                         Quote(plan.items.ShownPath(plan.items[first])), ": ", Printable(reason));
}

}  // namespace

absl::Status Merge(const ResultFolder& folder, Plan& plan, int threads,
                   const JobObserver& observer) {
  LAYERTAP_RETURN_IF_ERROR(folder.CheckRoomFor(plan));
  LAYERTAP_RETURN_IF_ERROR(folder.ResetStage());
  std::vector<WrittenFile> replaced = WrittenBy(plan);
  absl::Status staged = Count(plan).rows == 0 ? RefuseEmptyResult(folder, plan)
                                              : Stage(folder, plan, threads, observer);
  if (!staged.ok()) {
    folder.RemoveStage().IgnoreError();
    return staged;
  }
  plan.replaced = std::move(replaced);
  plan.parts.clear();
  plan.complete = true;
  return folder.Store(plan);
}

}  // namespace layertap
