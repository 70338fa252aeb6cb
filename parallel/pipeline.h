#ifndef LAYERTAP_PARALLEL_PIPELINE_H_
#define LAYERTAP_PARALLEL_PIPELINE_H_

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "layertap/parallel/program_cache.h"
#include "layertap/parallel/work_queue.h"
#include "layertap/parallel/workload.h"

namespace layertap {

// Moves chunks through one device: upload, compute, download. On a discrete device two chunks are
// under way at once, so that the copies of one overlap the kernels of the other. It belongs to the
// device's thread.
class Pipeline {
 public:
  struct Finished {
    Chunk chunk;
    absl::Status status;
  };

  // A chunk has at most `limit` rows, or if that is 0 as many as the device chooses.
  Pipeline(Backend& backend, Device& device, const Workload& workload, int64_t limit)
      : device_(device),
        workload_(workload),
        limit_(limit),
        cache_(backend, device, workload.threads) {}

  absl::Status Open();
  // Compiles the usual variant's programs ahead, and fills `constants`. Any others are compiled
  // when they are first needed.
  absl::Status Compile(ConstantTable& constants);
  // The position of those constants among a snapshot's devices.
  void set_index(size_t index) { index_ = index; }
  // Allocates the programs' memory, and calls `try_out`. While either runs out of memory, it
  // shrinks and starts again.
  absl::Status Allocate(const std::function<absl::Status()>& try_out);
  // Drops the largest program of a discrete device and frees the memory, unless it is the last.
  bool Shrink(const absl::Status& cause);
  // Says if it has shrunk since the last call.
  std::vector<std::string> TakeNotes();

  Device& device() const { return device_; }
  const Workload& workload() const { return workload_; }
  int64_t arena_bytes() const;
  const ProgramCache& cache() const { return cache_; }
  // The numbers of rows that were compiled ahead.
  std::vector<int64_t> sizes() const;
  bool IsCompiledAhead(const Variant& variant) const;
  // Of the usual variant. 0 if there is no limit.
  int64_t max_rows() const;
  int64_t ChunkSize(const Variant& variant, int64_t left, int64_t share) const;
  // The rows of the program that takes a chunk of so many.
  int64_t Padded(const Variant& variant, int64_t rows) const;

  bool empty() const { return begun_ == finished_; }
  bool full() const { return begun_ - finished_ == std::ssize(slots_); }
  // Queues the chunk's work. An error waits for Finish.
  void Begin(Chunk chunk);
  // Waits for the oldest chunk. The device no longer touches its batch afterwards.
  Finished Finish();

  // These need an empty pipeline, and wait for their work.
  absl::Status Run(Chunk chunk);
  // Copies part of an input of the last chunk to the host, from wherever it is.
  absl::Status Fetch(const Tensor& part, std::span<std::byte> to);

 private:
  struct Slot {
    Buffer ports;
    Buffer staging;
    int64_t port_bytes = 0;
    std::unique_ptr<Event> uploaded;
    std::unique_ptr<Event> computed;
    std::unique_ptr<Event> downloaded;
    Chunk chunk;
    Program* program = nullptr;
    // The next chunk may replace these in the pipeline.
    std::shared_ptr<const BoundProgram> cached;
    Buffer arena;
    absl::Status status;
  };

  bool MayShrinkTo(int64_t programs) const { return device_.info().discrete && programs > 0; }
  absl::Status GrowMemory(Slot& slot, const Program& program);
  absl::Status Enqueue(Slot& slot);
  absl::Status Upload(const Slot& slot, const Program::Memory& memory);
  // Calls copy(transfer, address in the batch, bytes, whether that is on the host) for each output
  // that the slot's chunk provides.
  template <typename Copy>
  absl::Status ForEachOutput(const Slot& slot, Copy copy);

  Device& device_;
  const Workload& workload_;
  const int64_t limit_;
  size_t index_ = 0;
  std::map<int64_t, Program> programs_;
  ProgramCache cache_;
  std::unique_ptr<Stream> uploads_;
  std::unique_ptr<Stream> kernels_;
  std::unique_ptr<Stream> downloads_;
  Buffer arena_;
  absl::Status shrunk_by_;
  int64_t arena_bytes_ = 0;
  std::vector<Slot> slots_;
  int64_t begun_ = 0;
  int64_t finished_ = 0;
};

}  // namespace layertap

#endif  // LAYERTAP_PARALLEL_PIPELINE_H_
