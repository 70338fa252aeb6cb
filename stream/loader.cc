#include "layertap/stream/loader.h"

#include <cerrno>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "layertap/core/errors.h"
#include "layertap/core/memory.h"
#include "layertap/stream/stopwatch.h"

namespace layertap {

void Loader::Permits::lock() {
  while (sem_wait(&free_) != 0 && errno == EINTR) {
  }
}

Loader::Loader(Reader& reader, LoaderOptions options)
    : reader_(reader), options_(std::move(options)), preparers_(options_.threads) {
  const int64_t count = std::min<int64_t>(LoaderWorkers(options_.threads), reader.size());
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
    has_stopped_ = true;
  }
  ready_.notify_one();
  room_.notify_all();
  options_.on_ready();
}

void Loader::ShareOut(double starved, StreamWaits& waits) const {
  const double loading = std::max(reading_seconds_ + preparing_seconds_, 1e-9);
  waits.reading = starved * reading_seconds_ / loading;
  waits.preparing = starved * preparing_seconds_ / loading;
}

bool Loader::AwaitNext(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  const auto ready = [&] {
    return !stopped_.ok() || (!batches_.empty() && batches_.front()->rows.has_value());
  };
  return timeout.count() == 0 ? ready() : ready_.wait_for(lock, timeout, ready);
}

absl::StatusOr<StreamedBatch> Loader::TakeNext() {
  std::unique_lock lock(mutex_);
  LAYERTAP_RETURN_IF_ERROR(stopped_);
  const std::unique_ptr<Batch> batch = std::move(batches_.front());
  batches_.pop_front();
  ++taken_;
  lock.unlock();
  room_.notify_one();

  StreamedBatch loaded;
  const int64_t rows = *batch->rows;
  for (size_t i = 0; i < batch->columns.size() && rows > 0; ++i) {
    const Port& port = options_.ports[i];
    LAYERTAP_ASSIGN_OR_RETURN(Tensor input,
                              Tensor::View(port.type.dtype, Resolve(port.type.dims, rows),
                                           {batch->Row(i, 0), batch->Row(i, rows)}, batch->memory));
    loaded.inputs.Set(port.name, std::move(input));
  }
  loaded.items = std::move(batch->items);
  return loaded;
}

absl::Status Loader::Work() {
  while (true) {
    LAYERTAP_ASSIGN_OR_RETURN(std::optional<Task> task, TakeTask());
    if (!task) return absl::OkStatus();
    StreamedItem& item = task->batch->items[task->slot];
    item.status = Load(*task, item);
    // The fault is then the machine's, and leaving the item out would lose a good one.
    if (absl::IsResourceExhausted(item.status))
      return WithContext(item.status, reader_.NameOf(item.number));
    if (--task->batch->unfinished == 0) Close(*task->batch);
  }
}

absl::StatusOr<std::optional<Loader::Task>> Loader::TakeTask() {
  std::unique_lock in_order(task_mutex_);
  const int64_t left = reader_.size() - next_;
  const int64_t slot = next_ % options_.batch_items;
  if (left > 0 && slot == 0)
    LAYERTAP_RETURN_IF_ERROR(OpenBatch(std::min(left, options_.batch_items)));
  if (left == 0 || has_stopped_) return std::nullopt;
  open_batch_->items[slot].number = next_;
  const Stopwatch stopwatch;
  Task task = {open_batch_, slot, reader_.Start(next_)};
  ++next_;
  const double seconds = stopwatch.seconds();
  in_order.unlock();
  // The other workers have been waiting for this.
  reading_seconds_ += seconds * options_.threads;
  return task;
}

absl::Status Loader::OpenBatch(int64_t items) {
  // Each input starts on a cache line of its own, whatever its type.
  constexpr int64_t kAlignment = 256;
  {
    std::unique_lock lock(mutex_);
    room_.wait(lock, [&] {
      return !stopped_.ok() ||
             std::ssize(batches_) < BatchesAhead(options_.batch_items, options_.threads);
    });
    LAYERTAP_RETURN_IF_ERROR(stopped_);
  }
  auto batch = std::make_unique<Batch>();
  batch->items.resize(items);
  batch->unfinished = items;
  std::vector<std::pair<int64_t, int64_t>> places;
  int64_t total = 0;
  for (const Port& port : options_.ports) {
    const Shape shape = Resolve(port.type.dims, items);
    LAYERTAP_RETURN_IF_ERROR(CheckShape(shape));
    const int64_t bytes = ElementCount(shape) * ByteSize(port.type.dtype);
    places.emplace_back(total, bytes);
    total += (bytes / kAlignment + 1) * kAlignment;
  }
  if (!options_.prepare_alone) {
    LAYERTAP_ASSIGN_OR_RETURN(batch->memory, options_.ring->Take(total));
  }
  for (const auto& [offset, bytes] : places)
    batch->columns.emplace_back(batch->memory->data() + offset, bytes);
  const std::lock_guard lock(mutex_);
  open_batch_ = batches_.emplace_back(std::move(batch)).get();
  return absl::OkStatus();
}

absl::Status Loader::Load(Task& task, StreamedItem& item) {
  const Stopwatch reading;
  std::unique_lock read(reads_);
  // The fetch goes at once, since it may keep a file open.
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<Content> contents,
                            std::exchange(task.fetch, nullptr)());
  read.unlock();
  for (const Content& content : contents) {
    Digest digest = DigestOfContent(content);
    // Where sizes vary, the same bytes in another shape are another item.
    if (const auto* row = std::get_if<Tensor>(&content); row != nullptr && options_.prepare_alone)
      digest = Combine(digest, DigestOf(ToString(row->shape())));
    item.content = item.content.known() ? Combine(item.content, digest) : digest;
  }
  reading_seconds_ += reading.seconds();
  if (options_.only_prepare && !options_.only_prepare(BytesOf(contents[0])))
    return absl::OkStatus();
  const std::lock_guard preparer(preparers_);
  const absl::Cleanup count = [&, preparing = Stopwatch()] {
    preparing_seconds_ += preparing.seconds();
  };
  if (options_.prepare_alone) return options_.prepare_alone(contents[0], item);
  const Batch& batch = *task.batch;
  for (size_t i = 0; i < contents.size(); ++i) {
    LAYERTAP_ASSIGN_OR_RETURN(
        item.size, options_.recipes[i]->Prepare(
                       contents[i], {batch.Row(i, task.slot), batch.Row(i, task.slot + 1)}));
  }
  return absl::OkStatus();
}

// One bad item may move all the rows of a batch, so a worker does that, and not the thread that
// feeds the devices.
void Loader::Close(Batch& batch) {
  int64_t rows = 0;
  for (int64_t slot = 0; slot < std::ssize(batch.items) && !options_.only_prepare; ++slot) {
    if (!batch.items[slot].status.ok()) continue;
    for (size_t i = 0; i < batch.columns.size() && slot != rows; ++i)
      std::copy(batch.Row(i, slot), batch.Row(i, slot + 1), batch.Row(i, rows));
    ++rows;
  }
  const std::lock_guard lock(mutex_);
  batch.rows = rows;
  ready_.notify_one();
  options_.on_ready();
}

}  // namespace layertap
