#include "layertap/job/matching.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "layertap/core/hash.h"
#include "layertap/data/file_io.h"
#include "layertap/data/paths.h"

namespace layertap {
namespace {

// Positions in a list, found by the hash of a text that stands for each item.
class Index {
 public:
  using Entry = std::pair<uint64_t, int32_t>;

  template <typename Text>
  Index(const ItemList& items, const Text& text) : entries_(items.size()) {
    for (int32_t i = 0; i < items.size(); ++i) entries_[i] = {Hash64(text(items[i])), i};
    std::ranges::sort(entries_);
  }

  std::span<const Entry> Find(std::string_view text) const {
    return std::ranges::equal_range(entries_, Hash64(text), {}, &Entry::first);
  }

 private:
  std::vector<Entry> entries_;
};

std::string Identity(const Source& source, const Item& item) {
  if (source.kind == Source::Kind::kFiles) return PathIn(source.root, item.key);
  return absl::StrCat(source.root, "/", item.key);
}

std::string Stamp(const Item& item) {
  return absl::StrCat(item.key, "/", item.size, "/", item.modified_ns);
}

std::optional<std::string> Beginning(const Source& source, const Item& item) {
  const bool plain = source.kind == Source::Kind::kFiles;
  const absl::StatusOr<File> file = File::Open(plain ? Identity(source, item) : source.root);
  const absl::StatusOr<struct stat> status = file.ok() ? file->Stat() : file.status();
  if (!status.ok()) return std::nullopt;
  std::string bytes(std::min<int64_t>(status->st_size, 1 << 20), '\0');
  if (!file->ReadAt(0, bytes).ok()) return std::nullopt;
  return bytes;
}

class Matcher {
 public:
  Matcher(const ItemList& old_items, const ItemList& new_items)
      : old_(old_items),
        new_(new_items),
        by_path_(new_,
                 [&](const Item& item) { return Identity(new_.sources()[item.source], item); }),
        taken_(new_.size()),
        members_(old_.sources().size()) {
    for (int32_t i = 0; i < old_.size(); ++i) members_[old_[i].source].push_back(i);
  }

  Matching Match() && {
    matching_ = {std::vector(old_.size(), kNoMatch), std::vector(members_.size(), kNoMatch)};
    std::map<std::string_view, int32_t> roots;
    for (int32_t i = 0; i < std::ssize(new_.sources()); ++i) {
      roots.emplace(new_.sources()[i].root, i);
      by_name_.emplace(BaseName(new_.sources()[i].root), i);
    }
    std::vector<int32_t> lost;
    for (int32_t source = 0; source < std::ssize(members_); ++source) {
      const auto same = roots.find(old_.sources()[source].root);
      if (same != roots.end()) matching_.sources[source] = same->second;
      if (TakeAll(source, old_.sources()[source]) == 0) lost.push_back(source);
    }
    for (const int32_t source : lost) {
      const int32_t moved = FindMovedRoot(source);
      if (moved == kNoMatch) continue;
      matching_.sources[source] = moved;
      TakeAll(source, new_.sources()[moved]);
    }
    return std::move(matching_);
  }

 private:
  // The first new item that is free and has the path that `item` would have in `source`.
  int32_t FindFree(const Source& source, const Item& item) const {
    const std::string identity = Identity(source, item);
    const std::span<const Index::Entry> found = by_path_.Find(identity);
    // Repeats of one path are taken in order.
    const auto free = std::ranges::partition_point(found, [&](auto e) { return taken_[e.second]; });
    if (free == found.end()) return kNoMatch;
    const Item candidate = new_[free->second];
    return Identity(new_.sources()[candidate.source], candidate) == identity ? free->second
                                                                             : kNoMatch;
  }

  int64_t TakeAll(int32_t old_source, const Source& place) {
    int64_t count = 0;
    for (const int32_t index : members_[old_source]) {
      const int32_t match = matching_.items[index] = FindFree(place, old_[index]);
      if (match == kNoMatch) continue;
      taken_[match] = true;
      ++count;
    }
    return count;
  }

  std::set<int32_t> Candidates(int32_t old_source) {
    constexpr size_t kEnough = 8;
    if (!by_stamp_) by_stamp_.emplace(new_, Stamp);
    std::set<int32_t> candidates;
    for (const int32_t index : members_[old_source]) {
      for (const auto& [hash, match] : by_stamp_->Find(Stamp(old_[index]))) {
        if (candidates.size() == kEnough) break;
        if (!taken_[match]) candidates.insert(new_[match].source);
      }
    }
    const auto [first, last] = by_name_.equal_range(BaseName(old_.sources()[old_source].root));
    for (auto named = first; named != last; ++named) candidates.insert(named->second);
    return candidates;
  }

  // How many items speak for the move, or 0 if it is not believable.
  int64_t Evidence(int32_t old_source, const Source& to) const {
    const Source& from = old_.sources()[old_source];
    if (from.kind != to.kind) return 0;
    const bool same_name = BaseName(from.root) == BaseName(to.root);
    int64_t shared = 0;
    int64_t agreeing = 0;
    for (const int32_t index : members_[old_source]) {
      const Item before = old_[index];
      const int32_t match = FindFree(to, before);
      if (match == kNoMatch || before.problem || new_[match].problem) continue;
      const Item now = new_[match];
      ++shared;
      if (before.size != now.size || before.modified_ns != now.modified_ns) continue;
      // Two data sets can have the same names, sizes and times. If both are there, bytes decide.
      if (++agreeing == 1) {
        const std::optional<std::string> bytes = Beginning(from, before);
        if (bytes && bytes != Beginning(to, now)) return 0;
      }
    }
    return agreeing > 0 && 2 * agreeing >= shared ? 2 * agreeing + (same_name ? 1 : 0) : 0;
  }

  int32_t FindMovedRoot(int32_t old_source) {
    int32_t best = kNoMatch;
    int64_t best_evidence = 0;
    for (const int32_t candidate : Candidates(old_source)) {
      const int64_t evidence = Evidence(old_source, new_.sources()[candidate]);
      if (evidence > best_evidence) best = candidate;
      best_evidence = std::max(best_evidence, evidence);
    }
    return best;
  }

  const ItemList& old_;
  const ItemList& new_;
  Index by_path_;
  std::optional<Index> by_stamp_;
  std::multimap<std::string_view, int32_t> by_name_;
  std::vector<bool> taken_;
  // The old items of each old source.
  std::vector<std::vector<int32_t>> members_;
  Matching matching_;
};

}  // namespace

Matching MatchItems(const ItemList& old_items, const ItemList& new_items) {
  return Matcher(old_items, new_items).Match();
}

}  // namespace layertap
