#include "layertap/job/store/part_writer.h"

#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/memory.h"

namespace layertap {
namespace {

constexpr std::chrono::seconds kCommitInterval(1);
// So many results are committed without waiting for the interval, which keeps an entry small.
constexpr size_t kLargeEntry = 1 << 16;
// Bounds the memory while a sync takes very long.
constexpr size_t kMaxUncommitted = 1 << 20;

}  // namespace

absl::StatusOr<std::unique_ptr<PartWriter>> PartWriter::Create(const ResultFolder& folder,
                                                               std::string plan_id,
                                                               std::string backend) {
  const std::string name = RandomName();
  LAYERTAP_ASSIGN_OR_RETURN(File rows, File::Create(folder.rows_path(name)));
  LAYERTAP_ASSIGN_OR_RETURN(File journal, File::Create(folder.journal_path(name)));
  LAYERTAP_RETURN_IF_ERROR(SyncParentFolder(journal.path()));
  return std::make_unique<PartWriter>(std::move(rows), std::move(journal), std::move(plan_id),
                                      std::move(backend));
}

PartWriter::PartWriter(File rows, File journal, std::string plan_id, std::string backend)
    : rows_(std::move(rows)),
      journal_(std::move(journal)),
      plan_id_(std::move(plan_id)),
      backend_(std::move(backend)) {}

absl::Status PartWriter::Append(std::span<ItemResult> results, std::string_view rows) {
  LAYERTAP_RETURN_IF_ERROR(rows_.WriteAt(rows_bytes_, rows));
  for (ItemResult& result : results) {
    if (result.outcome.done()) result.outcome.row = row_count_++;
    if (!result.lengths.empty()) result.outcome.offset += rows_bytes_;
    uncommitted_.push_back(std::move(result));
  }
  rows_bytes_ += std::ssize(rows);
  return absl::OkStatus();
}

absl::Status PartWriter::CommitIfDue() {
  const auto now = std::chrono::steady_clock::now();
  if (uncommitted_.empty()) return absl::OkStatus();
  if (now - last_commit_ < kCommitInterval && uncommitted_.size() < kLargeEntry)
    return absl::OkStatus();
  const bool syncing =
      commit_.valid() && commit_.wait_for(std::chrono::seconds(0)) == std::future_status::timeout;
  if (syncing && uncommitted_.size() < kMaxUncommitted) return absl::OkStatus();
  LAYERTAP_RETURN_IF_ERROR(AwaitCommit());
  last_commit_ = now;
  // If no thread can be started, the entry is written when it is awaited.
  commit_ = std::async(
      std::launch::async | std::launch::deferred,
      [this, results = std::make_shared<std::vector<ItemResult>>(std::exchange(uncommitted_, {}))] {
        return CatchOutOfMemory([&] { return WriteEntry(*results); });
      });
  return absl::OkStatus();
}

absl::Status PartWriter::Commit() {
  LAYERTAP_RETURN_IF_ERROR(AwaitCommit());
  if (!uncommitted_.empty()) failure_ = WriteEntry(std::exchange(uncommitted_, {}));
  return failure_;
}

absl::Status PartWriter::AwaitCommit() {
  if (commit_.valid()) failure_ = commit_.get();
  return failure_;
}

absl::Status PartWriter::WriteEntry(const std::vector<ItemResult>& results) {
  const std::string entry = EncodeJournalEntry(plan_id_, backend_, results);
  LAYERTAP_RETURN_IF_ERROR(rows_.Sync());
  LAYERTAP_RETURN_IF_ERROR(journal_.WriteAt(journal_bytes_, entry));
  journal_bytes_ += entry.size();
  return journal_.Sync();
}

}  // namespace layertap
