#include "layertap/job/loader.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/memory.h"
#include "layertap/core/text.h"
#include "layertap/data/decode.h"
#include "layertap/data/preprocess.h"
#include "layertap/job/arrays.h"
#include "layertap/job/stopwatch.h"

namespace layertap {
namespace {

constexpr int64_t kLargePicture = 64'000'000;

std::span<std::byte> RowOf(TensorBuffer& buffer, int64_t row) {
  const size_t bytes = buffer.bytes().size() / buffer.shape()[0];
  return buffer.bytes().subspan(row * bytes, bytes);
}

absl::Status ArraysChanged() {
  return absl::AbortedError("an array has changed since it was listed");
}

}  // namespace

LoaderOptions HashingOnly(LoaderOptions options) {
  constexpr int64_t kPicturesInBatch = 256;
  options.should_decode = [](std::string_view) { return false; };
  if (options.preprocessing) {
    options.ports.clear();
    options.batch_items = kPicturesInBatch;
  }
  return options;
}

// One item that a worker has taken, with what had to be fetched in order.
struct Loader::Task {
  Batch* batch;
  int64_t slot;
  int64_t index;
  std::optional<absl::StatusOr<std::string>> member;
  absl::StatusOr<std::shared_ptr<const std::vector<NpyArray>>> arrays = nullptr;
};

Loader::Loader(const ItemList& items, std::span<const int32_t> todo, LoaderOptions options)
    : items_(items), todo_(todo), options_(std::move(options)) {
  const int64_t count = std::min<int64_t>(2 * options_.decoders, todo.size());
  workers_.reserve(count);
  for (int64_t i = 0; i < count; ++i) {
    absl::StatusOr<std::thread> worker = StartThread([this] { Work(); });
    if (!worker.ok()) {
      Fail(worker.status());
      return;
    }
    workers_.push_back(*std::move(worker));
  }
}

Loader::~Loader() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  room_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

bool Loader::AwaitNext(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  const auto ready = [&] {
    return !failure_.ok() || (!batches_.empty() && batches_.front().unfinished == 0);
  };
  return timeout.count() == 0 ? ready() : ready_.wait_for(lock, timeout, ready);
}

absl::StatusOr<LoadedBatch> Loader::TakeNext() {
  std::unique_lock lock(mutex_);
  LAYERTAP_RETURN_IF_ERROR(failure_);
  Batch batch = std::move(batches_.front());
  batches_.pop_front();
  ++taken_;
  lock.unlock();
  room_.notify_one();

  LAYERTAP_RETURN_IF_ERROR(batch.status);
  LoadedBatch loaded = {.results = std::move(batch.results)};
  for (int64_t slot = 0; slot < std::ssize(loaded.results); ++slot) {
    if (!loaded.results[slot].outcome.done()) continue;
    for (TensorBuffer& buffer : batch.buffers) {
      if (slot != loaded.rows)
        std::ranges::copy(RowOf(buffer, slot), RowOf(buffer, loaded.rows).begin());
    }
    ++loaded.rows;
  }
  for (size_t i = 0; i < batch.buffers.size(); ++i) {
    LAYERTAP_ASSIGN_OR_RETURN(Tensor rows,
                              std::move(batch.buffers[i]).Freeze().Rows(0, loaded.rows));
    loaded.inputs.Set(options_.ports[i].name, std::move(rows));
  }
  return loaded;
}

void Loader::Work() {
  try {
    while (std::optional<Task> task = ClaimNext()) Load(*task);
  } catch (const std::bad_alloc&) {
    Fail(OutOfMemory());
  }
}

void Loader::Fail(absl::Status failure) {
  {
    const std::lock_guard lock(mutex_);
    failure_.Update(std::move(failure));
    stopping_ = true;
  }
  ready_.notify_one();
  room_.notify_all();
}

void Loader::Load(Task& task) {
  Batch& batch = *task.batch;
  ItemResult& result = batch.results[task.slot] = {task.index, {Outcome::State::kDone}};
  absl::Status status;
  // Without its buffers, the batch already holds an error.
  if (batch.buffers.size() == options_.ports.size()) {
    status = options_.preprocessing ? LoadImage(task, result) : LoadArrays(task, result.outcome);
  }
  if (absl::IsAborted(status)) {
    result.outcome = {Outcome::State::kOutdated};
    status = absl::OkStatus();
  } else if (absl::IsResourceExhausted(status)) {
    // The fault is the machine's, so skipping the item would lose a good one.
    status = WithContext(status, Quote(items_.ShownPath(items_[task.index])));
  } else if (!status.ok() && options_.preprocessing) {
    result.outcome.state = Outcome::State::kSkipped;
    result.outcome.unreadable |= absl::IsUnavailable(status);
    result.reason = std::exchange(status, absl::OkStatus()).message();
  }
  const std::lock_guard lock(mutex_);
  batch.status.Update(status);
  if (--batch.unfinished == 0) ready_.notify_one();
}

std::optional<Loader::Task> Loader::ClaimNext() {
  const std::lock_guard in_order(claim_mutex_);
  const int64_t left = std::ssize(todo_) - next_;
  if (left == 0) return std::nullopt;
  Task task = {.slot = next_ % options_.batch_items, .index = todo_[next_]};
  {
    std::unique_lock lock(mutex_);
    room_.wait(lock, [&] {
      return stopping_ || task.slot > 0 || std::ssize(batches_) < options_.batches_ahead();
    });
    if (stopping_) return std::nullopt;
    if (task.slot == 0) StartBatch(std::min(left, options_.batch_items));
    task.batch = &batches_.back();
  }
  ++next_;
  const Stopwatch stopwatch;
  const Item item = items_[task.index];
  const Source& source = items_.sources()[item.source];
  if (source.kind == Source::Kind::kTar) task.member = tar_.Read(source, item);
  if (source.kind == Source::Kind::kArrays &&
      std::exchange(arrays_source_, item.source) != item.source) {
    absl::StatusOr<std::vector<NpyArray>> arrays = OpenArrays(source.arrays, options_.ports);
    if (source.HasChanged()) {
      arrays_ = ArraysChanged();
    } else if (arrays.ok()) {
      arrays_ = std::make_shared<const std::vector<NpyArray>>(*std::move(arrays));
    } else {
      arrays_ = arrays.status();
    }
  }
  task.arrays = arrays_;
  // The other workers have been waiting for this.
  reading_seconds_ += stopwatch.seconds() * options_.decoders;
  return task;
}

void Loader::StartBatch(int64_t items) {
  Batch& batch = batches_.emplace_back();
  batch.results.resize(items);
  batch.unfinished = items;
  for (const Port& port : options_.ports) {
    absl::StatusOr<TensorBuffer> buffer =
        TensorBuffer::Allocate(port.type.dtype, Resolve(port.type.dims, items));
    batch.status.Update(buffer.status());
    if (buffer.ok()) batch.buffers.push_back(*std::move(buffer));
  }
}

absl::Status Loader::LoadArrays(const Task& task, Outcome& outcome) {
  LAYERTAP_RETURN_IF_ERROR(task.arrays.status());
  const Stopwatch stopwatch;
  const Item item = items_[task.index];
  for (size_t i = 0; i < options_.ports.size(); ++i) {
    const std::span<std::byte> row = RowOf(task.batch->buffers[i], task.slot);
    const absl::Status read =
        (**task.arrays)[i].ReadRow(item.position, options_.ports[i].type.dtype, row.data());
    if (!read.ok()) return items_.sources()[item.source].HasChanged() ? ArraysChanged() : read;
    outcome.content =
        Combine(outcome.content, DigestOf({reinterpret_cast<const char*>(row.data()), row.size()}));
  }
  reading_seconds_ += stopwatch.seconds();
  return absl::OkStatus();
}

absl::Status Loader::LoadImage(Task& task, ItemResult& result) {
  Outcome& outcome = result.outcome;
  const Item item = items_[task.index];
  const Stopwatch reading;
  const absl::StatusOr<std::string> bytes =
      task.member ? *std::move(task.member)
                  : ReadFile(items_.sources()[item.source].PathOf(item.key), kMaxImageFileBytes);
  if (bytes.ok()) outcome.content = DigestOf(*bytes);
  reading_seconds_ += reading.seconds();
  outcome.unreadable = !bytes.ok() && item.stamp.size <= kMaxImageFileBytes;
  if (!bytes.ok() || !options_.should_decode(*bytes)) return bytes.status();

  {
    std::unique_lock lock(mutex_);
    decoder_free_.wait(lock, [&] { return decoding_ < options_.decoders; });
    ++decoding_;
  }
  const absl::Cleanup release = [&, decoding = Stopwatch()] {
    decoding_seconds_ += decoding.seconds();
    const std::lock_guard lock(mutex_);
    --decoding_;
    decoder_free_.notify_one();
  };
  std::unique_lock large(large_picture_, std::defer_lock);
  DecodeOptions decoding = options_.decoding;
  decoding.pixel_range = options_.preprocessing->pixel_range;
  decoding.background = options_.preprocessing->background;
  decoding.before_allocation = [&](int64_t pixels) {
    if (pixels > kLargePicture) large.lock();
  };
  LAYERTAP_ASSIGN_OR_RETURN(const Image image, DecodeImage(*bytes, decoding));
  result.adjusted = image.adjusted();
  outcome.width = image.width();
  outcome.height = image.height();
  if (options_.ports.empty()) return absl::OkStatus();
  Preprocess(image, *options_.preprocessing,
             reinterpret_cast<uint8_t*>(RowOf(task.batch->buffers[0], task.slot).data()));
  return absl::OkStatus();
}

absl::Status LoadAll(const ItemList& items, std::span<const int32_t> todo,
                     const LoaderOptions& options, const JobObserver& observer,
                     const std::function<absl::Status(LoadedBatch)>& use) {
  Loader loader(items, todo, options);
  for (int64_t done = 0; !loader.exhausted();) {
    LAYERTAP_RETURN_IF_ERROR(
        observer.Report({JobProgress::Phase::kChecking, done, std::ssize(todo)}));
    if (!loader.AwaitNext(std::chrono::milliseconds(100))) continue;
    LAYERTAP_ASSIGN_OR_RETURN(LoadedBatch batch, loader.TakeNext());
    done += batch.results.size();
    LAYERTAP_RETURN_IF_ERROR(use(std::move(batch)));
  }
  return absl::OkStatus();
}

}  // namespace layertap
