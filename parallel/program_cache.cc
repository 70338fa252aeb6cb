#include "layertap/parallel/program_cache.h"

#include <algorithm>
#include <set>

#include "layertap/core/status_macros.h"
#include "layertap/parallel/planning_timer.h"

namespace layertap {
namespace {

constexpr int kMostPrograms = 256;
// Beyond the constants of the latest program.
constexpr int64_t kMostBytes = 128 << 20;

}  // namespace

absl::StatusOr<std::shared_ptr<const BoundProgram>> ProgramCache::Get(
    const Variant& variant, int64_t rows, const std::shared_ptr<const Snapshot>& snapshot) {
  const PlanningTimer timer(seconds_, device_.info().discrete);
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.size == variant.size && entry.program->rows() == rows;
  });
  if (found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
  } else {
    Entry entry = {variant.size};
    LAYERTAP_ASSIGN_OR_RETURN(Program program,
                              Program::Compile(variant.lowered, rows, device_, entry.table));
    entry.program = std::make_shared<Program>(std::move(program));
    entries_.push_front(std::move(entry));
    ++compiled_;
  }
  if (Entry& entry = entries_.front(); entry.snapshot.lock() != snapshot) {
    const absl::Status status = Bind(entry, variant, snapshot);
    Trim();
    LAYERTAP_RETURN_IF_ERROR(status);
  }
  return entries_.front().bound;
}

absl::Status ProgramCache::Bind(Entry& entry, const Variant& variant,
                                const std::shared_ptr<const Snapshot>& snapshot) {
  if (shared_of_.lock() != snapshot) shared_.clear();
  shared_of_ = snapshot;
  const std::vector<ConstantUse>& uses = entry.table.uses();
  const auto is_shared = [&](size_t i) {
    return variant.varies && !(*variant.varies)[uses[i].node];
  };
  BoundProgram bound = {entry.program, std::vector<const std::byte*>(uses.size())};
  ConstantTable missing;
  std::vector<size_t> places;
  for (size_t i = 0; i < uses.size(); ++i) {
    if (const auto found = is_shared(i) ? shared_.find(uses[i].key()) : shared_.end();
        found != shared_.end()) {
      bound.addresses[i] = found->second;
    } else {
      missing.IndexOf(uses[i]);
      places.push_back(i);
    }
  }
  if (!places.empty()) {
    LAYERTAP_ASSIGN_OR_RETURN(
        const auto replicated,
        Replicate(snapshot->model, variant.lowered, {{&backend_, &device_, &missing}}, threads_));
    auto place = places.begin();
    for (const auto& replica : replicated->devices[0].replicas) {
      const size_t i = *place++;
      bound.addresses[i] = replica->buffer.get();
      // Holding the snapshot's replicas would keep old weights alive after an update.
      if (!snapshot->Keep(replica)) {
        bound.own.push_back(replica);
      } else if (is_shared(i)) {
        shared_[uses[i].key()] = replica->buffer.get();
      }
    }
  }
  entry.bound = std::make_shared<const BoundProgram>(std::move(bound));
  entry.snapshot = snapshot;
  return absl::OkStatus();
}

void ProgramCache::Trim() {
  std::set<const Replica*> counted;
  int64_t bytes = 0;
  int programs = 0;
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry, ++programs) {
    if (entry->snapshot.expired()) entry->bound = nullptr;
    if (entry->bound != nullptr) {
      for (const auto& replica : entry->bound->own) {
        if (counted.insert(replica.get()).second && programs > 0) bytes += replica->bytes;
      }
    }
    if (programs < kMostPrograms && bytes <= kMostBytes) continue;
    entries_.erase(entry, entries_.end());
    return;
  }
}

}  // namespace layertap
