#ifndef LAYERTAP_PARALLEL_STATION_H_
#define LAYERTAP_PARALLEL_STATION_H_

#include <memory>
#include <vector>

#include "layertap/parallel/first_rows.h"
#include "layertap/parallel/notes.h"

namespace layertap {

// What the workers of one executor have in common.
struct Shared {
  Workload workload;
  Notes notes;
  SharedCpuAnswer answer;
};

// A device's pipeline, and what makes sure that the rows from a GPU are right. It belongs to the
// device's thread.
class Station {
 public:
  // All three outlive it.
  Station(Backend& backend, Device& device, Shared& shared);

  // Gives the pipeline its memory. A GPU also runs each batch size once, since its libraries take
  // more memory at a kernel's first launch.
  absl::Status Allocate(const std::shared_ptr<const Snapshot>& snapshot);

  // Whether a finished chunk must pass Inspect before it is returned.
  bool NeedsInspection(const Chunk& chunk) const;
  // Needs an empty pipeline. Compares first rows with the CPU's, and computes those that overflowed
  // again. Gives the number of these.
  absl::StatusOr<int64_t> Inspect(const Chunk& chunk);

  // Passes on what the device and the pipeline have to say.
  void CollectNotes();

  Pipeline& pipeline() { return pipeline_; }

 private:
  // The same card a second time, for rows that were not finite in its precision.
  struct InF32 {
    InF32(Backend& backend, std::unique_ptr<Device> opened, const Workload& workload);

    const std::unique_ptr<Device> device;
    Pipeline pipeline;
    SharedCpuAnswer answer;
    FirstRowsCheck check;
  };

  // The chunk's runs of neighbouring rows that overflowed, or that did not.
  std::vector<RowRange> Runs(const Chunk& chunk, bool overflowed) const;
  absl::Status ComputeInF32(const Chunk& chunk);

  Backend& backend_;
  Shared& shared_;
  const bool checks_;
  Pipeline pipeline_;
  FirstRowsCheck check_;
  std::unique_ptr<InF32> in_f32_;
};

}  // namespace layertap

#endif  // LAYERTAP_PARALLEL_STATION_H_
