#include "layertap/stream/size_window.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "layertap/core/errors.h"
#include "layertap/graph/graph.h"
#include "layertap/stream/columns.h"
#include "layertap/stream/gpu_rows.h"
#include "layertap/stream/loader.h"
#include "layertap/stream/stopwatch.h"

namespace layertap {
namespace {

// The devices get no new batch during a callback, so it is given little at a time.
constexpr int64_t kMostItemsPassed = 256;
constexpr int64_t kMostBytesPassed = 8 << 20;

int64_t BytesOf(const Tensor& tensor) { return tensor.size() * ByteSize(tensor.dtype()); }

// Wakes the pass when the loader or a device has something for it.
class Bell {
 public:
  void Ring() {
    const std::lock_guard lock(mutex_);
    has_rung_ = true;
    rung_.notify_one();
  }
  // Returns at once if it has rung since the last call.
  void Wait(std::chrono::milliseconds timeout) {
    std::unique_lock lock(mutex_);
    rung_.wait_for(lock, timeout, [&] { return has_rung_; });
    has_rung_ = false;
  }

 private:
  std::mutex mutex_;
  std::condition_variable rung_;
  bool has_rung_ = false;
};

// How many items the devices finish in a period, judged by the last one or two.
class Pace {
 public:
  explicit Pace(double period) : period_(period) {}

  void Count(int64_t finished) {
    const Mark now = {clock_.seconds(), items_ += finished};
    if (now.seconds - later_.seconds > period_) earlier_ = std::exchange(later_, now);
    in_period_ = period_ * (now.items - earlier_.items) / (now.seconds - earlier_.seconds + 1e-6);
  }
  int64_t items_in_period() const { return static_cast<int64_t>(in_period_); }

 private:
  struct Mark {
    double seconds = 0;
    int64_t items = 0;
  };

  const double period_;
  const Stopwatch clock_;
  int64_t items_ = 0;
  Mark earlier_;
  Mark later_;
  // A guess, until the first batch ends.
  double in_period_ = 64;
};

class Window {
 public:
  Window(const Executor& executor, const Grouping& grouping, const WindowLimits& limits,
         const StreamPass& pass)
      : executor_(executor),
        grouping_(grouping),
        limits_(limits),
        pass_(pass),
        devices_(std::ssize(executor.stats())),
        pace_(limits.seconds) {
    const std::vector<Port> outputs = executor.model().outputs();
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!grouping.columns[i].varies()) fixed_ports_.push_back(outputs[i]);
    }
  }
  // While one batch is awaited, the devices must not start the others.
  ~Window() {
    for (const Flight& flight : flights_) flight.run.Cancel();
  }

  absl::StatusOr<StreamWaits> Run(Reader& reader, int threads);

 private:
  // The outputs of one batch, which stay in memory until its last item has left.
  struct Outputs {
    TensorMap tensors;
    int64_t row_bytes = 0;
    int64_t rows = 0;
    int64_t rows_in_window = 0;
  };
  struct Slot {
    enum class State { kWaiting, kRunning, kDone };

    StreamedItem item;
    State state = State::kDone;
    int64_t input_bytes = 0;
    // Null for an item that does not run.
    std::shared_ptr<Outputs> outputs;
    int64_t row = 0;
  };
  struct Flight {
    PendingRun run;
    std::vector<int64_t> numbers;
  };

  Slot& At(int64_t number) { return slots_[number - first_]; }
  int64_t end() const { return first_ + std::ssize(slots_); }
  // No item from here on runs yet.
  int64_t horizon() const {
    return first_ + std::max(std::min(pace_.items_in_period(), limits_.items), 2 * devices_);
  }
  bool HasRoom() const {
    return end() < horizon() &&
           (input_bytes_ < limits_.input_bytes || std::ssize(slots_) < 2 * devices_);
  }
  bool IsHungry() const { return std::ssize(flights_) <= 2 * devices_; }

  void Admit(StreamedItem item);
  // Whether it has dealt with the oldest item that waits.
  absl::StatusOr<bool> SubmitOldest();
  absl::Status Collect();
  // The finished items at the window's start.
  absl::StatusOr<StreamedBatch> TakeFinished();
  absl::StatusOr<TensorMap> FixedColumns(std::span<const Slot> slots);
  absl::Status SetRaggedColumns(Slot& slot);
  absl::StatusOr<const Outputs*> OutputsOf(const Slot& slot);

  const Executor& executor_;
  const Grouping& grouping_;
  const WindowLimits limits_;
  const StreamPass& pass_;
  const int64_t devices_;
  std::vector<Port> fixed_ports_;
  // A batch may ring it after the pass has ended.
  const std::shared_ptr<Bell> bell_ = std::make_shared<Bell>();
  Pace pace_;

  // The items from number `first_` on. None before `oldest_` waits.
  std::deque<Slot> slots_;
  int64_t first_ = 0;
  int64_t oldest_ = 0;
  // The numbers of those that wait, by class.
  std::map<Shape, std::deque<int64_t>> waiting_;
  std::list<Flight> flights_;
  int64_t input_bytes_ = 0;
  int64_t output_bytes_ = 0;
  // One row, for every text without a token.
  std::optional<Outputs> of_empty_text_;
};

void Window::Admit(StreamedItem item) {
  Slot& slot = slots_.emplace_back(Slot{std::move(item)});
  slot.input_bytes = BytesOf(slot.item.input);
  for (const auto& [name, own] : slot.item.ragged) slot.input_bytes += BytesOf(own);
  input_bytes_ += slot.input_bytes;
  const Shape& size = slot.item.size.model_size;
  if (!slot.item.status.ok() || pass_.only_prepare || IsEmpty(size)) return;
  slot.state = Slot::State::kWaiting;
  waiting_[grouping_.ClassOf(size)].push_back(slot.item.number);
}

absl::StatusOr<bool> Window::SubmitOldest() {
  oldest_ = std::max(oldest_, first_);
  while (oldest_ < end() && At(oldest_).state != Slot::State::kWaiting) ++oldest_;
  if (oldest_ >= std::min(end(), horizon())) return false;
  const auto peers = waiting_.find(grouping_.ClassOf(At(oldest_).item.size.model_size));
  std::deque<int64_t>& queue = peers->second;

  const absl::StatusOr<SizePlan> plan = executor_.PlanFor(peers->first);
  if (absl::IsInvalidArgument(plan.status())) {
    for (const int64_t number : queue) {
      At(number).item.status = plan.status();
      At(number).state = Slot::State::kDone;
    }
    waiting_.erase(peers);
    return true;
  }
  LAYERTAP_RETURN_IF_ERROR(plan.status());
  const int64_t row_bytes = RowBytes(plan->outputs);
  // One batch must leave room for the other devices.
  const int64_t fitting =
      std::min(limits_.output_bytes - output_bytes_, limits_.output_bytes / (2 * devices_)) /
      row_bytes;
  const bool is_full = output_bytes_ + row_bytes > limits_.output_bytes;
  if (is_full && oldest_ - first_ >= 2 * devices_) return false;
  const int64_t near = std::ranges::lower_bound(queue, horizon()) - queue.begin();
  const int64_t rows = std::clamp<int64_t>(fitting, 1, std::min(near, plan->row_counts.back()));

  std::vector<int64_t> numbers(queue.begin(), queue.begin() + rows);
  queue.erase(queue.begin(), queue.begin() + rows);
  if (queue.empty()) waiting_.erase(peers);
  std::vector<const StreamedItem*> items;
  items.reserve(rows);
  for (const int64_t number : numbers) items.push_back(&At(number).item);
  LAYERTAP_ASSIGN_OR_RETURN(const TensorMap inputs, grouping_.Join(items));
  LAYERTAP_ASSIGN_OR_RETURN(PendingRun run,
                            executor_.Submit(inputs, [bell = bell_] { bell->Ring(); }));
  const auto outputs = std::make_shared<Outputs>(TensorMap(), row_bytes, rows, rows);
  output_bytes_ += rows * row_bytes;
  for (int64_t row = 0; row < rows; ++row) {
    Slot& slot = At(numbers[row]);
    slot.state = Slot::State::kRunning;
    slot.outputs = outputs;
    slot.row = row;
    if (!pass_.keep_inputs) slot.item.input = Tensor();
  }
  flights_.push_back({std::move(run), std::move(numbers)});
  return true;
}

absl::Status Window::Collect() {
  for (auto flight = flights_.begin(); flight != flights_.end();) {
    if (!flight->run.done()) {
      ++flight;
      continue;
    }
    LAYERTAP_ASSIGN_OR_RETURN(At(flight->numbers[0]).outputs->tensors, flight->run.Wait());
    for (const int64_t number : flight->numbers) At(number).state = Slot::State::kDone;
    pace_.Count(std::ssize(flight->numbers));
    flight = flights_.erase(flight);
  }
  return absl::OkStatus();
}

absl::StatusOr<const Window::Outputs*> Window::OutputsOf(const Slot& slot) {
  if (slot.outputs != nullptr) return slot.outputs.get();
  if (of_empty_text_) return &*of_empty_text_;
  Outputs zeros;
  for (const Column& column : std::span(grouping_.columns).first(grouping_.taps)) {
    Shape shape = column.shape;
    std::ranges::replace(shape, kVaries, 0);
    shape.insert(shape.begin(), 1);
    LAYERTAP_ASSIGN_OR_RETURN(TensorBuffer buffer, TensorBuffer::Allocate(column.dtype, shape));
    std::ranges::fill(buffer.bytes(), std::byte{0});
    Tensor tensor = std::move(buffer).Freeze();
    if (const std::string& gpu = executor_.output_device(); !gpu.empty()) {
      LAYERTAP_ASSIGN_OR_RETURN(tensor, CopyToGpu(gpu, tensor));
    }
    zeros.tensors.Set(column.name, std::move(tensor));
  }
  return &of_empty_text_.emplace(std::move(zeros));
}

absl::StatusOr<TensorMap> Window::FixedColumns(std::span<const Slot> slots) {
  std::vector<TensorMap> rows;
  for (const Slot& slot : slots) {
    if (!slot.item.status.ok()) continue;
    LAYERTAP_ASSIGN_OR_RETURN(const Outputs* outputs, OutputsOf(slot));
    TensorMap& row = rows.emplace_back();
    for (const Port& port : fixed_ports_) {
      LAYERTAP_ASSIGN_OR_RETURN(Tensor values,
                                outputs->tensors.Find(port.name)->Rows(slot.row, slot.row + 1));
      row.Set(port.name, std::move(values));
    }
  }
  if (rows.empty() || fixed_ports_.empty()) return TensorMap();
  if (const std::string& gpu = executor_.output_device(); !gpu.empty())
    return JoinOnGpu(gpu, fixed_ports_, rows);
  TensorMap joined;
  for (const auto& [name, type] : fixed_ports_) {
    LAYERTAP_ASSIGN_OR_RETURN(
        TensorBuffer buffer,
        TensorBuffer::Allocate(type.dtype, Resolve(type.dims, std::ssize(rows))));
    std::byte* to = buffer.bytes().data();
    for (const TensorMap& row : rows) to = std::ranges::copy(row.Find(name)->bytes(), to).out;
    joined.Set(name, std::move(buffer).Freeze());
  }
  return joined;
}

absl::Status Window::SetRaggedColumns(Slot& slot) {
  StreamedItem& item = slot.item;
  const TensorMap own = std::exchange(item.ragged, {});
  if (!item.status.ok()) return absl::OkStatus();
  LAYERTAP_ASSIGN_OR_RETURN(const Outputs* outputs, OutputsOf(slot));
  for (size_t i = 0; i < grouping_.columns.size(); ++i) {
    const Column& column = grouping_.columns[i];
    if (!column.varies()) continue;
    LAYERTAP_ASSIGN_OR_RETURN(
        Tensor values, i >= grouping_.taps ? own.Get(column.name)
                                           : grouping_.RowOf(*outputs->tensors.Find(column.name), i,
                                                             slot.row, item.size.model_size));
    item.ragged.Set(column.name, std::move(values));
  }
  return absl::OkStatus();
}

absl::StatusOr<StreamedBatch> Window::TakeFinished() {
  std::vector<Slot> finished;
  for (int64_t bytes = 0; !slots_.empty() && slots_.front().state == Slot::State::kDone &&
                          std::ssize(finished) < kMostItemsPassed && bytes < kMostBytesPassed;) {
    const Slot& slot = finished.emplace_back(std::move(slots_.front()));
    slots_.pop_front();
    ++first_;
    input_bytes_ -= slot.input_bytes;
    if (slot.outputs == nullptr) continue;
    bytes += slot.outputs->row_bytes;
    if (--slot.outputs->rows_in_window == 0)
      output_bytes_ -= slot.outputs->rows * slot.outputs->row_bytes;
  }
  StreamedBatch batch;
  if (!pass_.only_prepare) {
    LAYERTAP_ASSIGN_OR_RETURN(batch.features, FixedColumns(finished));
    for (Slot& slot : finished) LAYERTAP_RETURN_IF_ERROR(SetRaggedColumns(slot));
  }
  batch.items.reserve(finished.size());
  for (Slot& slot : finished) batch.items.push_back(std::move(slot.item));
  return batch;
}

absl::StatusOr<StreamWaits> Window::Run(Reader& reader, int threads) {
  const auto ring = [this] { bell_->Ring(); };
  // Texts are loaded many at a time, which saves waking this thread for each, and photos singly.
  const int64_t at_once =
      std::clamp<int64_t>((64 << 10) / RowBytes(executor_.model().inputs()), 1, 32);
  const std::vector<IndexedInput> indexed = IndexedInputs(executor_.model().graph());
  const auto prepare = [&](const Content& content, StreamedItem& item) -> absl::Status {
    LAYERTAP_RETURN_IF_ERROR(grouping_.Prepare(content, item));
    if (!grouping_.takes_padding) return absl::OkStatus();
    // A tokenizer may have more tokens than its model, and one of those would fail a whole batch.
    return CheckIndices(indexed, TensorMap{{grouping_.input.name, item.input}});
  };
  Loader loader(reader, {.batch_items = at_once,
                         .threads = threads,
                         .only_prepare = pass_.only_prepare,
                         .prepare_alone = prepare,
                         .on_ready = ring});
  const std::stop_callback wake(pass_.stop, ring);
  StreamWaits waits;
  // The time during which the executor had room for items that were not ready.
  double starved = 0;
  while (true) {
    if (pass_.stop.stop_requested()) return absl::CancelledError("the call was stopped");
    const Stopwatch reporting;
    LAYERTAP_RETURN_IF_ERROR(pass_.on_progress(first_));
    waits.callbacks += reporting.seconds();
    if (first_ == reader.size()) break;

    const Stopwatch feeding;
    LAYERTAP_RETURN_IF_ERROR(Collect());
    while (!loader.exhausted() && HasRoom() && loader.AwaitNext(std::chrono::milliseconds(0))) {
      LAYERTAP_ASSIGN_OR_RETURN(StreamedBatch loaded, loader.TakeNext());
      for (StreamedItem& item : loaded.items) Admit(std::move(item));
    }
    for (bool more = true; more && IsHungry();) {
      LAYERTAP_ASSIGN_OR_RETURN(more, SubmitOldest());
    }
    LAYERTAP_ASSIGN_OR_RETURN(const StreamedBatch batch, TakeFinished());
    waits.inference += feeding.seconds();

    const Stopwatch rest;
    if (batch.items.empty()) {
      const bool starves = std::ssize(flights_) < devices_ && !loader.exhausted() && HasRoom();
      bell_->Wait(std::chrono::milliseconds(100));
      (starves ? starved : waits.inference) += rest.seconds();
    } else {
      LAYERTAP_RETURN_IF_ERROR(pass_.on_batch(batch));
      waits.callbacks += rest.seconds();
    }
  }
  loader.ShareOut(starved, waits);
  return waits;
}

}  // namespace

absl::StatusOr<StreamWaits> RunInWindow(const Executor& executor, const Grouping& grouping,
                                        int threads, const WindowLimits& limits, Reader& reader,
                                        const StreamPass& pass) {
  return Window(executor, grouping, limits, pass).Run(reader, threads);
}

}  // namespace layertap
