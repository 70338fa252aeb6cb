#ifndef LAYERTAP_PARALLEL_PROGRAM_CACHE_H_
#define LAYERTAP_PARALLEL_PROGRAM_CACHE_H_

#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <vector>

#include "layertap/parallel/replicas.h"
#include "layertap/parallel/variant.h"
#include "layertap/runtime/program.h"

namespace layertap {

// A program with its constants. The snapshot that it was bound to must be alive while it runs.
struct BoundProgram {
  std::shared_ptr<Program> program;
  // One for each entry of the program's ConstantTable.
  std::vector<const std::byte*> addresses;
  // Those that the snapshot does not keep, such as the positions for one size.
  std::vector<std::shared_ptr<const Replica>> own;
};

// Programs that are compiled when they are first needed, by size and rows. It keeps the 256 that
// were used last, or fewer if their own constants take much memory. It belongs to the device's
// thread.
class ProgramCache {
 public:
  ProgramCache(Backend& backend, Device& device, int threads)
      : backend_(backend), device_(device), threads_(threads) {}

  absl::StatusOr<std::shared_ptr<const BoundProgram>> Get(
      const Variant& variant, int64_t rows, const std::shared_ptr<const Snapshot>& snapshot);
  void Clear() { entries_.clear(); }

  // Spent in Get.
  double seconds() const { return seconds_; }
  int64_t compiled() const { return compiled_; }

 private:
  struct Entry {
    Shape size;
    std::shared_ptr<Program> program;
    ConstantTable table;
    std::weak_ptr<const Snapshot> snapshot;
    std::shared_ptr<const BoundProgram> bound;
  };

  absl::Status Bind(Entry& entry, const Variant& variant,
                    const std::shared_ptr<const Snapshot>& snapshot);
  void Trim();

  Backend& backend_;
  Device& device_;
  const int threads_;
  // The latest first.
  std::list<Entry> entries_;
  // Where the constants lie that all sizes share, and that this snapshot keeps.
  std::map<ConstantUse::Key, const std::byte*> shared_;
  std::weak_ptr<const Snapshot> shared_of_;
  std::atomic<double> seconds_ = 0;
  int64_t compiled_ = 0;
};

}  // namespace layertap

#endif  // LAYERTAP_PARALLEL_PROGRAM_CACHE_H_
