#ifndef LAYERTAP_PARALLEL_PIPELINE_H_
#define LAYERTAP_PARALLEL_PIPELINE_H_

#include <map>
#include <memory>
#include <vector>

#include "layertap/parallel/work_queue.h"
#include "layertap/runtime/program.h"

namespace layertap {

// What all the devices of an executor run.
struct Workload {
  Graph lowered;
  // If not, one device takes each batch whole, with a program for exactly that many rows.
  bool splits_rows = true;
  // The user's limit, or 0.
  int64_t batch_size = 0;
};

// Moves chunks through one device: upload, compute, download. On a discrete device two chunks are
// under way at once, so that the copies of one overlap the kernels of the other. It belongs to the
// device's thread.
class Pipeline {
 public:
  // `index` is the device's position in a Snapshot.
  Pipeline(Device& device, size_t index, const Workload& workload)
      : device_(device), index_(index), workload_(workload) {}

  // Compiles the programs, which fills `constants`, and allocates their memory.
  absl::Status Prepare(ConstantTable& constants);

  int64_t arena_bytes() const { return arena_bytes_ + port_bytes_ * std::ssize(slots_); }
  // 0 if there is no limit. After a failed Prepare, what it tried.
  int64_t max_rows() const { return max_rows_; }
  int64_t ChunkSize(int64_t left, int64_t share) const;

  bool empty() const { return begun_ == finished_; }
  bool full() const { return begun_ - finished_ == std::ssize(slots_); }
  // Queues the chunk's work. An error waits for Finish.
  void Begin(Chunk chunk);
  // Waits for the oldest chunk. The device no longer touches its batch afterwards.
  std::pair<Chunk, absl::Status> Finish();

 private:
  struct Slot {
    Buffer ports;
    Buffer staging;
    std::unique_ptr<Event> uploaded;
    std::unique_ptr<Event> computed;
    std::unique_ptr<Event> downloaded;
    Chunk chunk;
    Program* program = nullptr;
    absl::Status status;
  };

  absl::Status AddProgram(int64_t rows, ConstantTable& constants);
  absl::Status GrowMemory();
  absl::StatusOr<Program*> ProgramFor(int64_t rows);
  absl::Status Enqueue(Slot& slot);
  absl::Status Upload(const Slot& slot, const Program::Memory& memory);
  // Calls copy(transfer, address in the batch, bytes, whether that is on the host) for each output
  // that the slot's chunk provides.
  template <typename Copy>
  absl::Status ForEachOutput(const Slot& slot, Copy copy);

  Device& device_;
  const size_t index_;
  const Workload& workload_;
  const ConstantTable* constants_ = nullptr;
  std::map<int64_t, Program> programs_;
  std::unique_ptr<Stream> uploads_;
  std::unique_ptr<Stream> kernels_;
  std::unique_ptr<Stream> downloads_;
  Buffer arena_;
  int64_t max_rows_ = 0;
  int64_t arena_bytes_ = 0;
  int64_t port_bytes_ = 0;
  std::vector<Slot> slots_;
  int64_t begun_ = 0;
  int64_t finished_ = 0;
};

}  // namespace layertap

#endif  // LAYERTAP_PARALLEL_PIPELINE_H_
