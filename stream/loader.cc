#include "layertap/stream/loader.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "layertap/core/errors.h"
#include "layertap/core/memory.h"
#include "layertap/stream/stopwatch.h"

namespace layertap {
namespace {

std::span<std::byte> RowOf(TensorBuffer& buffer, int64_t row) {
  const size_t bytes = buffer.bytes().size() / buffer.shape()[0];
  return buffer.bytes().subspan(row * bytes, bytes);
}

}  // namespace

Loader::Loader(Reader& reader, LoaderOptions options)
    : reader_(reader), options_(std::move(options)) {
  const int64_t count = std::min<int64_t>(2 * options_.threads, reader.size());
  workers_.reserve(count);
  for (int64_t i = 0; i < count; ++i) {
    absl::StatusOr<std::thread> worker = StartThread([this] {
      if (absl::Status status = CatchOutOfMemory([&] { return Work(); }); !status.ok())
        Stop(std::move(status));
    });
    if (!worker.ok()) {
      Stop(worker.status());
      return;
    }
    workers_.push_back(*std::move(worker));
  }
}

Loader::~Loader() {
  Stop(absl::CancelledError());
  for (std::thread& worker : workers_) worker.join();
}

void Loader::Stop(absl::Status why) {
  {
    const std::lock_guard lock(mutex_);
    stopped_.Update(std::move(why));
  }
  ready_.notify_one();
  room_.notify_all();
}

bool Loader::AwaitNext(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  const auto ready = [&] {
    return !stopped_.ok() || (!batches_.empty() && batches_.front().unfinished == 0);
  };
  return timeout.count() == 0 ? ready() : ready_.wait_for(lock, timeout, ready);
}

absl::StatusOr<StreamedBatch> Loader::TakeNext() {
  std::unique_lock lock(mutex_);
  LAYERTAP_RETURN_IF_ERROR(stopped_);
  Batch batch = std::move(batches_.front());
  batches_.pop_front();
  ++taken_;
  lock.unlock();
  room_.notify_one();

  StreamedBatch loaded = {std::move(batch.items)};
  int64_t rows = 0;
  for (int64_t slot = 0; slot < std::ssize(loaded.items) && !options_.only_prepare; ++slot) {
    if (!loaded.items[slot].status.ok()) continue;
    for (TensorBuffer& buffer : batch.buffers) {
      if (slot != rows) std::ranges::copy(RowOf(buffer, slot), RowOf(buffer, rows).begin());
    }
    ++rows;
  }
  for (size_t i = 0; i < batch.buffers.size() && rows > 0; ++i) {
    LAYERTAP_ASSIGN_OR_RETURN(Tensor input, std::move(batch.buffers[i]).Freeze().Rows(0, rows));
    loaded.inputs.Set(options_.ports[i].name, std::move(input));
  }
  return loaded;
}

absl::Status Loader::Work() {
  while (true) {
    LAYERTAP_ASSIGN_OR_RETURN(const std::optional<Task> task, TakeTask());
    if (!task) return absl::OkStatus();
    StreamedItem& item = task->batch->items[task->slot];
    item.status = Load(*task, item);
    // The fault is then the machine's, and leaving the item out would lose a good one.
    if (absl::IsResourceExhausted(item.status))
      return WithContext(item.status, reader_.NameOf(item.number));
    const std::lock_guard lock(mutex_);
    if (--task->batch->unfinished == 0) ready_.notify_one();
  }
}

absl::StatusOr<std::optional<Loader::Task>> Loader::TakeTask() {
  const std::lock_guard in_order(task_mutex_);
  const int64_t left = reader_.size() - next_;
  if (left == 0) return std::nullopt;
  const int64_t slot = next_ % options_.batch_items;
  std::unique_lock lock(mutex_);
  room_.wait(lock, [&] {
    return !stopped_.ok() || slot > 0 ||
           std::ssize(batches_) < BatchesAhead(options_.batch_items, options_.threads);
  });
  if (!stopped_.ok()) return std::nullopt;
  if (slot == 0) {
    const int64_t items = std::min(left, options_.batch_items);
    Batch batch = {.items = std::vector<StreamedItem>(items), .unfinished = items};
    for (const Port& port : options_.ports) {
      LAYERTAP_ASSIGN_OR_RETURN(
          TensorBuffer buffer,
          TensorBuffer::Allocate(port.type.dtype, Resolve(port.type.dims, items)));
      batch.buffers.push_back(std::move(buffer));
    }
    batches_.push_back(std::move(batch));
  }
  Batch& batch = batches_.back();
  lock.unlock();
  batch.items[slot].number = next_;
  const Stopwatch stopwatch;
  Task task = {&batch, slot, reader_.Start(next_)};
  ++next_;
  // The other workers have been waiting for this.
  reading_seconds_ += stopwatch.seconds() * options_.threads;
  return task;
}

absl::Status Loader::Load(const Task& task, StreamedItem& item) {
  const Stopwatch reading;
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<Content> contents, task.fetch());
  for (const Content& content : contents) {
    const Digest digest = DigestOf(BytesOf(content));
    item.content = item.content.known() ? Combine(item.content, digest) : digest;
  }
  reading_seconds_ += reading.seconds();
  if (options_.only_prepare && !options_.only_prepare(BytesOf(contents[0])))
    return absl::OkStatus();
  {
    std::unique_lock lock(mutex_);
    preparer_free_.wait(lock, [&] { return preparing_ < options_.threads; });
    ++preparing_;
  }
  const absl::Cleanup release = [&, preparing = Stopwatch()] {
    preparing_seconds_ += preparing.seconds();
    const std::lock_guard lock(mutex_);
    --preparing_;
    preparer_free_.notify_one();
  };
  for (size_t i = 0; i < contents.size(); ++i) {
    LAYERTAP_ASSIGN_OR_RETURN(
        item.size,
        options_.recipes[i]->Prepare(contents[i], RowOf(task.batch->buffers[i], task.slot)));
  }
  return absl::OkStatus();
}

}  // namespace layertap
