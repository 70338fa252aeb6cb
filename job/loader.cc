#include "layertap/job/loader.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/data/decode.h"
#include "layertap/data/paths.h"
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

}  // namespace

// One item that a worker has taken, with what had to be fetched in order.
struct Loader::Claim {
  Batch* batch;
  int64_t slot;
  int64_t index;
  std::optional<absl::StatusOr<std::string>> member;
  absl::StatusOr<std::shared_ptr<const std::vector<NpyArray>>> arrays = nullptr;
};

Loader::Loader(const ItemList& items, std::span<const int32_t> todo, LoaderOptions options)
    : items_(items), todo_(todo), options_(std::move(options)) {
  const int64_t count = std::min<int64_t>(2 * options_.decoders, todo.size());
  for (int64_t i = 0; i < count; ++i) workers_.emplace_back([this] { Work(); });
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
  const auto ready = [&] { return !batches_.empty() && batches_.front().unfinished == 0; };
  return timeout.count() == 0 ? ready() : ready_.wait_for(lock, timeout, ready);
}

absl::StatusOr<LoadedBatch> Loader::TakeNext() {
  std::unique_lock lock(mutex_);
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
  while (std::optional<Claim> claim = ClaimNext()) {
    Batch& batch = *claim->batch;
    ItemResult& result = batch.results[claim->slot] = {claim->index, {Outcome::State::kDone}};
    absl::Status failure;
    if (batch.buffers.size() != options_.ports.size()) {
      // StartBatch has recorded why.
    } else if (!options_.preprocessing) {
      failure = LoadArrays(*claim);
    } else if (const absl::Status status = LoadImage(*claim, result.outcome); !status.ok()) {
      result.outcome.state = Outcome::State::kSkipped;
      result.reason = status.message();
    }
    const std::lock_guard lock(mutex_);
    batch.status.Update(failure);
    if (--batch.unfinished == 0) ready_.notify_one();
  }
}

std::optional<Loader::Claim> Loader::ClaimNext() {
  const std::lock_guard in_order(claim_mutex_);
  const int64_t left = std::ssize(todo_) - next_;
  if (left == 0) return std::nullopt;
  Claim claim = {.slot = next_ % options_.batch_items, .index = todo_[next_]};
  {
    std::unique_lock lock(mutex_);
    room_.wait(lock, [&] {
      return stopping_ || claim.slot > 0 || std::ssize(batches_) < options_.batches_ahead();
    });
    if (stopping_) return std::nullopt;
    if (claim.slot == 0) StartBatch(std::min(left, options_.batch_items));
    claim.batch = &batches_.back();
  }
  ++next_;
  const Stopwatch stopwatch;
  const Item item = items_[claim.index];
  const Source& source = items_.sources()[item.source];
  if (source.kind == Source::Kind::kTar) claim.member = tar_.Read(source.root, item);
  if (source.kind == Source::Kind::kArrays &&
      std::exchange(arrays_source_, item.source) != item.source) {
    absl::StatusOr<std::vector<NpyArray>> arrays = OpenArrays(source.arrays, options_.ports);
    if (arrays.ok()) {
      arrays_ = std::make_shared<const std::vector<NpyArray>>(*std::move(arrays));
    } else {
      arrays_ = arrays.status();
    }
  }
  claim.arrays = arrays_;
  // The other workers have been waiting for this.
  reading_seconds_ += stopwatch.seconds() * options_.decoders;
  return claim;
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

absl::Status Loader::LoadArrays(const Claim& claim) {
  LAYERTAP_RETURN_IF_ERROR(claim.arrays.status());
  const Stopwatch stopwatch;
  for (size_t i = 0; i < options_.ports.size(); ++i) {
    LAYERTAP_RETURN_IF_ERROR(
        (**claim.arrays)[i].ReadRow(items_[claim.index].position, options_.ports[i].type.dtype,
                                    RowOf(claim.batch->buffers[i], claim.slot).data()));
  }
  reading_seconds_ += stopwatch.seconds();
  return absl::OkStatus();
}

absl::Status Loader::LoadImage(Claim& claim, Outcome& outcome) {
  const Item item = items_[claim.index];
  const Stopwatch reading;
  const absl::StatusOr<std::string> bytes =
      claim.member
          ? *std::move(claim.member)
          : ReadFile(PathIn(items_.sources()[item.source].root, item.key), kMaxImageFileBytes);
  reading_seconds_ += reading.seconds();
  outcome.unreadable = !bytes.ok() && item.size <= kMaxImageFileBytes;
  LAYERTAP_RETURN_IF_ERROR(bytes.status());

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
  const absl::StatusOr<Image> image = DecodeImage(*bytes, decoding);
  outcome.unreadable = absl::IsResourceExhausted(image.status());
  LAYERTAP_RETURN_IF_ERROR(image.status());
  outcome.width = image->width();
  outcome.height = image->height();
  Preprocess(*image, *options_.preprocessing,
             reinterpret_cast<uint8_t*>(RowOf(claim.batch->buffers[0], claim.slot).data()));
  return absl::OkStatus();
}

}  // namespace layertap
