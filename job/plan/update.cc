#include "layertap/job/plan/update.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "layertap/core/status_macros.h"
#include "layertap/core/version.h"
#include "layertap/data/paths.h"

namespace layertap {
namespace {

Plan EmptyPlan(const Listing& listing, const FeatureSpec& spec, const PlanningOptions& options) {
  Plan plan = {.spec = spec,
               .id = RandomName(),
               .request = options.request,
               .build = std::string(kVersion),
               .max_pixels = options.max_pixels,
               .passed_over = listing.passed_over,
               .other_files = listing.other_files};
  plan.outcomes.reserve(listing.items.size());
  return plan;
}

void AddFreshOutcome(const Item& item, Plan& plan) {
  if (item.problem) plan.reasons[plan.outcomes.size()] = *item.problem;
  plan.outcomes.push_back({item.problem ? Outcome::State::kSkipped : Outcome::State::kPending});
}

// Two items that share one of these are the same input, whatever their content.
std::vector<Digest> NamesOf(const Source& source, std::string_view key) {
  const Source shown = {source.kind, source.shown_root};
  std::vector<Digest> names = {DigestOf(source.PathOf(key)), DigestOf(shown.PathOf(key))};
  if (source.arrays.size() > 1) {
    // The same files, whichever input each was given for.
    std::vector<std::string> arrays = source.arrays;
    std::ranges::sort(arrays);
    names.push_back(DigestOf(PathIn(absl::StrJoin(arrays, "//"), key)));
  }
  return names;
}

// A box has its photo's names joined with its edges. With `of_any_box` it has the photo's own too,
// under which a changed box meets the one that it was.
std::vector<Digest> NamesOfItem(const Source& source, const Item& item, bool of_any_box) {
  std::vector<Digest> plain = NamesOf(source, item.key);
  if (!item.box) return plain;
  std::vector<Digest> names;
  if (of_any_box) names = plain;
  for (const Digest& name : plain) names.push_back(Combine(name, DigestOf(*item.box)));
  return names;
}

class Planner {
 public:
  Planner(const Plan& previous, const ItemList& listed, const Matching& matching, Plan& plan)
      : previous_(previous),
        listed_(listed),
        matching_(matching),
        plan_(plan),
        heirs_(previous.items.size(), kNoMatch) {}

  // Returns the number of dropped rows.
  int64_t Fill(bool prune) {
    FindHeirs();
    // Each vanished row, after the listed item that it is to follow.
    std::vector<std::pair<int32_t, int32_t>> vanished;
    for (int32_t old = 0, after = kNoMatch; old < previous_.items.size(); ++old) {
      if (heirs_[old] >= 0) after = heirs_[old];
      if (IsMissing(old)) vanished.emplace_back(after, old);
    }
    const int64_t pruned = prune ? std::exchange(vanished, {}).size() : 0;
    if (!prune) vanished.insert(vanished.end(), superseded_.begin(), superseded_.end());
    std::ranges::sort(vanished);
    for (const Source& source : listed_.sources()) plan_.items.AddSource(source);
    auto next = vanished.begin();
    for (int32_t i = 0; i <= listed_.size(); ++i) {
      for (; next != vanished.end() && next->first < i; ++next) AddVanished(next->second);
      if (i < listed_.size()) AddListed(i);
    }
    return pruned;
  }

 private:
  // The heir of a row whose content is in another file, which has a row of its own.
  static constexpr int32_t kElsewhere = -2;

  // An earlier source, as the home of vanished rows.
  struct FormerSource {
    Source source;
    // In the new plan.
    int number = kNoMatch;
  };

  bool IsMissing(int32_t old) const {
    return previous_.outcomes[old].done() && heirs_[old] == kNoMatch;
  }

  // Such an item has no row to put in the place of another.
  bool IsOutOfReach(int32_t i) const {
    const int32_t old = matching_.origins[i];
    return listed_[i].problem || matching_.unread.contains(i) ||
           (old != kNoMatch && previous_.outcomes[old].skipped());
  }

  FormerSource& FormerSourceOf(const Item& item) {
    const auto [entry, is_new] = former_sources_.try_emplace(item.source);
    if (is_new) {
      const Source& was = previous_.items.sources()[item.source];
      // From another folder or through another link, its old name would mean other files.
      const bool same_name = AbsolutePath(was.shown_root) == was.root ||
                             (was.kind == Source::Kind::kCells && was.table->temporary);
      Source& source = entry->second.source;
      source = {was.kind, was.root, same_name ? was.shown_root : was.root, was.arrays};
      source.table = was.table;
      if (source.table) source.table->stamp = {};
    }
    return entry->second;
  }

  // The names under which a missing row finds the item that has taken its place.
  std::vector<Digest> SoughtNames(int32_t old) {
    const Item item = previous_.items[old];
    const Source& source = FormerSourceOf(item).source;
    // What has left its table before is not replaced by what is added later.
    const bool gone = previous_.outcomes[old].vanished && !previous_.outcomes[old].superseded;
    if (gone && source.kind == Source::Kind::kCells) return {};
    return NamesOfItem(source, item, /*of_any_box=*/!gone);
  }

  // A known box does not take the place of another box of its photo, and a known row of a table
  // does not take the place of one that was deleted above it. Only new content does.
  std::vector<Digest> HeldNames(int32_t i) const {
    const Item item = listed_[i];
    const Source& source = listed_.sources()[item.source];
    const bool known = matching_.origins[i] != kNoMatch;
    if (known && source.kind == Source::Kind::kCells) return {};
    return NamesOfItem(source, item, /*of_any_box=*/!known);
  }

  // A table's row that a stopped job has computed is known by now, and so holds too few names to be
  // found again by the row that it was to replace.
  void DropRowsReplacedByTables() {
    bool replaced = false;
    for (int32_t old = 0; old < previous_.items.size(); ++old) {
      const Outcome& outcome = previous_.outcomes[old];
      if (!outcome.vanished) {
        replaced = outcome.done() && previous_.items.sources()[previous_.items[old].source].table;
      }
      if (outcome.superseded && replaced && IsMissing(old)) heirs_[old] = kElsewhere;
    }
  }

  // A missing row has an heir if its content is elsewhere too, or if its path holds other content.
  void FindHeirs() {
    for (int32_t i = listed_.size() - 1; i >= 0; --i) {
      if (matching_.origins[i] != kNoMatch) heirs_[matching_.origins[i]] = i;
    }
    DropRowsReplacedByTables();
    // The listed item that has a name or the content of a missing row.
    absl::flat_hash_map<Digest, int32_t> holders;
    for (int32_t old = 0; old < previous_.items.size(); ++old) {
      if (!IsMissing(old)) continue;
      holders.emplace(previous_.outcomes[old].content, kNoMatch);
      for (const Digest& name : SoughtNames(old)) holders.emplace(name, kNoMatch);
    }
    for (int32_t i = 0; i < listed_.size() && !holders.empty(); ++i) {
      if (IsOutOfReach(i)) continue;
      std::vector<Digest> traits = HeldNames(i);
      const int32_t old = matching_.origins[i];
      if (old != kNoMatch && previous_.outcomes[old].content.known())
        traits.push_back(previous_.outcomes[old].content);
      for (const Digest& trait : traits) {
        if (const auto holder = holders.find(trait); holder != holders.end()) holder->second = i;
      }
    }
    for (int32_t old = 0; old < previous_.items.size(); ++old) {
      if (!IsMissing(old)) continue;
      const bool elsewhere = holders[previous_.outcomes[old].content] != kNoMatch;
      if (elsewhere) heirs_[old] = kElsewhere;
      for (const Digest& name : SoughtNames(old)) {
        if (holders[name] != kNoMatch) heirs_[old] = holders[name];
      }
      if (!elsewhere && heirs_[old] >= 0 && matching_.origins[heirs_[old]] == kNoMatch)
        superseded_.emplace_back(heirs_[old], old);
    }
  }

  void Add(const Item& item, Outcome outcome, const std::string& reason, bool vanished) {
    if (outcome.skipped()) plan_.reasons[plan_.items.size()] = reason;
    outcome.vanished = vanished;
    outcome.superseded = false;
    plan_.items.Add(item);
    plan_.outcomes.push_back(outcome);
  }

  void AddListed(int32_t i) {
    if (const int32_t old = matching_.origins[i]; old != kNoMatch) {
      const Outcome& outcome = previous_.outcomes[old];
      Add(listed_[i], outcome, outcome.skipped() ? previous_.reasons.at(old) : "", false);
    } else if (const auto unread = matching_.unread.find(i); unread != matching_.unread.end()) {
      Add(listed_[i], unread->second.outcome, unread->second.reason, false);
    } else {
      plan_.items.Add(listed_[i]);
      AddFreshOutcome(listed_[i], plan_);
    }
  }

  void AddVanished(int32_t old) {
    Item item = previous_.items[old];
    FormerSource& former = FormerSourceOf(item);
    if (former.number == kNoMatch) former.number = plan_.items.AddSource(former.source);
    item.source = former.number;
    Add(item, previous_.outcomes[old], "", true);
    plan_.outcomes.back().superseded = heirs_[old] != kNoMatch;
  }

  const Plan& previous_;
  const ItemList& listed_;
  const Matching& matching_;
  Plan& plan_;
  // For each earlier item, the listed item that stands in its place, kElsewhere or kNoMatch.
  std::vector<int32_t> heirs_;
  // The earlier rows whose heirs have yet to be computed, each after its heir.
  std::vector<std::pair<int32_t, int32_t>> superseded_;
  std::map<int, FormerSource> former_sources_;
};

}  // namespace

Plan FirstPlan(Listing listing, const FeatureSpec& spec, const PlanningOptions& options) {
  Plan plan = EmptyPlan(listing, spec, options);
  plan.items = std::move(listing.items);
  for (int64_t i = 0; i < plan.items.size(); ++i) AddFreshOutcome(plan.items[i], plan);
  return plan;
}

Plan NextPlan(const Plan& previous, const Listing& listing, const Matching& matching,
              const FeatureSpec& spec, const PlanningOptions& options, int64_t& pruned) {
  Plan plan = EmptyPlan(listing, spec, options);
  if (Count(previous).pending == 0) plan.follows = previous.id;
  plan.shapes = previous.shapes;
  plan.parts = previous.parts;
  plan.finished = previous.finished;
  plan.backends = previous.backends;
  plan.builds = previous.builds;
  pruned += Planner(previous, listing.items, matching, plan).Fill(options.prune);
  return plan;
}

void EraseItems(Plan& plan, const std::vector<bool>& erased) {
  if (std::ranges::count(erased, true) == 0) return;
  const ItemList items = std::exchange(plan.items, {});
  const std::vector<Outcome> outcomes = std::exchange(plan.outcomes, {});
  const std::map<int64_t, std::string> reasons = std::exchange(plan.reasons, {});
  // As NextPlan has them: the listed sources, and then those of vanished rows as they are needed.
  std::vector<int> numbers(items.sources().size());
  for (int64_t i = 0; i < items.size(); ++i) {
    if (outcomes[i].vanished) numbers[items[i].source] = kNoMatch;
  }
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (numbers[i] != kNoMatch) numbers[i] = plan.items.AddSource(items.sources()[i]);
  }
  for (int64_t i = 0; i < items.size(); ++i) {
    if (erased[i]) continue;
    if (outcomes[i].skipped()) plan.reasons[plan.items.size()] = reasons.at(i);
    Item item = items[i];
    int& number = numbers[item.source];
    if (number == kNoMatch) number = plan.items.AddSource(items.sources()[item.source]);
    item.source = number;
    plan.items.Add(item);
    plan.outcomes.push_back(outcomes[i]);
  }
  // Journals name items by their positions.
  plan.follows = std::exchange(plan.id, RandomName());
}

void DropReplacedRows(Plan& plan) {
  // A row of format 1 has no hash, but the same features from as many bytes show the same content.
  const auto likeness = [&](int64_t i) {
    return std::pair(plan.outcomes[i].checksum, plan.items[i].stamp.size);
  };
  const auto is_unhashed = [](const Outcome& row) { return row.done() && !row.content.known(); };
  const bool has_unhashed = std::ranges::any_of(plan.outcomes, is_unhashed);
  absl::flat_hash_set<std::pair<uint32_t, int64_t>> present;
  for (int64_t i = 0; i < plan.items.size() && has_unhashed; ++i) {
    if (plan.outcomes[i].done() && !plan.outcomes[i].vanished) present.insert(likeness(i));
  }
  std::vector<bool> replaced(plan.items.size());
  bool last_has_row = false;
  for (int64_t i = 0; i < plan.items.size(); ++i) {
    Outcome& outcome = plan.outcomes[i];
    if (!outcome.vanished) last_has_row = outcome.done();
    replaced[i] = (std::exchange(outcome.superseded, false) && last_has_row) ||
                  (outcome.vanished && is_unhashed(outcome) && present.contains(likeness(i)));
  }
  EraseItems(plan, replaced);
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

absl::StatusOr<std::optional<std::string>> FindChangedInput(const Plan& plan,
                                                            const JobObserver& observer) {
  // A file that was removed after it gave its row leaves that row as true as it was.
  const auto differs = [](const std::string& path, const Stamp& stamp, const Outcome& outcome) {
    const Stamp now = StampOf(path);
    return now != stamp && (now.size >= 0 || !outcome.done());
  };
  for (const Source& source : plan.items.sources()) {
    if (!source.table || source.table->stamp.size < 0) continue;
    const Stamp now = StampOf(source.table->path);
    if (now.size >= 0 && now != source.table->stamp) return source.table->shown_path;
  }
  int examined = kNoMatch;
  for (int64_t i = 0; i < plan.items.size(); ++i) {
    LAYERTAP_RETURN_IF_ERROR(
        observer.Report({JobProgress::Phase::kChecking, i, plan.items.size()}));
    const Item item = plan.items[i];
    const Outcome& outcome = plan.outcomes[i];
    const Source& source = plan.items.sources()[item.source];
    if (outcome.vanished || item.problem) continue;
    if (outcome.outdated()) return plan.items.ShownPath(item);
    if (source.kind == Source::Kind::kFiles) {
      if (differs(source.PathOf(item.key), item.stamp, outcome)) return plan.items.ShownPath(item);
    } else if (std::exchange(examined, item.source) != item.source) {
      const std::vector<std::string> files = source.files();
      for (size_t k = 0; k < files.size(); ++k) {
        if (k == source.stamps.size() || differs(files[k], source.stamps[k], outcome))
          return files[k];
      }
    }
  }
  return std::nullopt;
}

}  // namespace layertap
