#include "layertap/job/planning.h"

#include <algorithm>
#include <array>
#include <utility>

#include "layertap/core/version.h"
#include "layertap/data/file_io.h"
#include "layertap/data/paths.h"
#include "layertap/job/matching.h"

namespace layertap {
namespace {

Plan EmptyPlan(const Listing& listing, const Settings& settings, const PlanningOptions& options) {
  Plan plan = {.settings = settings,
               .id = RandomName(),
               .request = options.request,
               .build = std::string(kVersion),
               .max_pixels = options.max_pixels,
               .passed_over = listing.passed_over};
  plan.outcomes.reserve(listing.items.size());
  return plan;
}

void AddFreshOutcome(const Item& item, Plan& plan) {
  if (item.problem) plan.reasons[plan.outcomes.size()] = *item.problem;
  plan.outcomes.push_back({item.problem ? Outcome::State::kSkipped : Outcome::State::kPending});
}

bool IsReadable(const Source& source, const Item& item) {
  const bool plain = source.kind == Source::Kind::kFiles;
  const absl::StatusOr<File> file = File::Open(plain ? PathIn(source.root, item.key) : source.root);
  std::array<char, 1> byte{};
  return file.ok() && file->ReadAt(0, byte).ok();
}

class Planner {
 public:
  Planner(const Plan& previous, const ItemList& listed, bool prune, Plan& plan)
      : previous_(previous),
        listed_(listed),
        prune_(prune),
        plan_(plan),
        matching_(MatchItems(previous.items, listed)) {}

  // Returns the number of dropped rows.
  int64_t Fill() {
    for (const Source& source : listed_.sources()) plan_.items.AddSource(source);
    std::vector<int32_t> old_of(listed_.size(), kNoMatch);
    for (int32_t old = 0; old < previous_.items.size(); ++old) {
      if (matching_.items[old] != kNoMatch) old_of[matching_.items[old]] = old;
    }
    AddVanishedFrom(0);
    for (int64_t i = 0; i < listed_.size(); ++i) {
      AddListed(listed_[i], old_of[i]);
      if (old_of[i] != kNoMatch) AddVanishedFrom(old_of[i] + 1);
    }
    return pruned_;
  }

 private:
  void Keep(const Item& item, int64_t old, bool vanished) {
    if (previous_.outcomes[old].skipped())
      plan_.reasons[plan_.items.size()] = previous_.reasons.at(old);
    plan_.items.Add(item);
    plan_.outcomes.emplace_back(previous_.outcomes[old]).vanished = vanished;
  }

  bool StillHolds(const Item& item, int64_t old) const {
    const Item before = previous_.items[old];
    if (item.problem || item.size != before.size || item.modified_ns != before.modified_ns)
      return false;
    const Outcome& outcome = previous_.outcomes[old];
    if (!outcome.skipped()) return true;
    if (previous_.build != plan_.build || previous_.max_pixels != plan_.max_pixels) return false;
    return !outcome.unreadable || !IsReadable(listed_.sources()[item.source], item);
  }

  void AddListed(const Item& item, int64_t old) {
    if (old != kNoMatch && StillHolds(item, old)) return Keep(item, old, false);
    // A list or a link still names the file, but the file is not there.
    if (old != kNoMatch && item.problem && previous_.outcomes[old].done()) {
      Item before = previous_.items[old];
      before.source = item.source;
      before.key = item.key;
      if (!prune_) return Keep(before, old, true);
      ++pruned_;
    }
    plan_.items.Add(item);
    AddFreshOutcome(item, plan_);
  }

  void AddVanishedFrom(int64_t old) {
    for (; old < previous_.items.size() && matching_.items[old] == kNoMatch; ++old) {
      if (!previous_.outcomes[old].done()) continue;
      if (prune_) {
        ++pruned_;
        continue;
      }
      Item item = previous_.items[old];
      int32_t& source = matching_.sources[item.source];
      if (source == kNoMatch)
        source = plan_.items.AddSource(previous_.items.sources()[item.source]);
      item.source = source;
      Keep(item, old, true);
    }
  }

  const Plan& previous_;
  const ItemList& listed_;
  bool prune_;
  Plan& plan_;
  Matching matching_;
  int64_t pruned_ = 0;
};

}  // namespace

Plan FirstPlan(Listing listing, const Settings& settings, const PlanningOptions& options) {
  Plan plan = EmptyPlan(listing, settings, options);
  plan.items = std::move(listing.items);
  for (int64_t i = 0; i < plan.items.size(); ++i) AddFreshOutcome(plan.items[i], plan);
  return plan;
}

Plan NextPlan(const Plan& previous, const Listing& listing, const Settings& settings,
              const PlanningOptions& options, int64_t& pruned) {
  Plan plan = EmptyPlan(listing, settings, options);
  plan.parts = previous.parts;
  plan.finished_rows = previous.finished_rows;
  plan.finished_file_bytes = previous.finished_file_bytes;
  plan.backends = previous.backends;
  plan.builds = previous.builds;
  pruned += Planner(previous, listing.items, options.prune, plan).Fill();
  return plan;
}

bool SameResult(const Plan& a, const Plan& b) {
  if (a.outcomes != b.outcomes || a.reasons != b.reasons ||
      a.items.sources() != b.items.sources()) {
    return false;
  }
  for (int64_t i = 0; i < a.items.size(); ++i) {
    if (a.items[i] != b.items[i]) return false;
  }
  return true;
}

}  // namespace layertap
