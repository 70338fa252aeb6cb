#include "layertap/job/plan/matching.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "layertap/core/status_macros.h"
#include "layertap/data/file_io.h"
#include "layertap/data/image/decode.h"
#include "layertap/data/sources/table_cells.h"
#include "layertap/data/sources/tar.h"

namespace layertap {
namespace {

// Earlier items, found by a digest that several may share.
class Index {
 public:
  // An unknown digest leaves its item out.
  Index(int32_t count, const std::function<Digest(int32_t)>& digest_of) {
    entries_.reserve(count);
    for (int32_t i = 0; i < count; ++i) {
      if (const Digest digest = digest_of(i); digest.known()) entries_.emplace_back(digest, i);
    }
    std::ranges::sort(entries_);
  }

  // Of equals it prefers the first after the last one found, so that repeats keep their own rows.
  int32_t Find(const Digest& digest) {
    for (const int32_t from : {last_ + 1, 0}) {
      const auto found = std::ranges::lower_bound(entries_, std::pair(digest, from));
      if (found != entries_.end() && found->first == digest) return last_ = found->second;
    }
    return kNoMatch;
  }

 private:
  std::vector<std::pair<Digest, int32_t>> entries_;
  int32_t last_ = kNoMatch;
};

void Append(const Stamp& stamp, std::string& text) {
  text.append(reinterpret_cast<const char*>(&stamp), sizeof stamp);
}

// Stands for the item's place and for the stamps of all files that it is read from.
Digest VersionOf(const ItemList& items, int32_t position) {
  const Item item = items[position];
  const Source& source = items.sources()[item.source];
  // A file that a table names is the same in any row, and whatever else the table holds.
  const bool is_file = source.kind == Source::Kind::kFiles;
  std::string text = absl::StrCat(source.PathOf(item.key), "/", is_file ? 0 : item.position);
  Append(item.stamp, text);
  if (item.box) text += DigestOf(*item.box).ToHex();
  if (source.kind == Source::Kind::kCells)
    Append(source.table->stamp, text += source.table->column);
  for (const std::string& array : source.arrays) (text += array) += '\0';
  for (const Stamp& stamp : source.stamps) Append(stamp, text);
  return DigestOf(text);
}

// Tells whether an item that could not be read, or that needed a missing library, is worth another
// try.
class Prober {
 public:
  bool MayWorkNow(const Outcome& before, const Source& source, const Item& item) {
    const bool plain = source.kind == Source::Kind::kFiles;
    const std::string path = plain ? source.PathOf(item.key) : source.root;
    if (!before.content.known()) {
      const absl::StatusOr<File> file = File::Open(path);
      std::array<char, 1> byte{};
      return file.ok() && file->ReadAt(0, byte).ok();
    }
    if (!has_library_) {
      const absl::StatusOr<std::string> bytes = plain          ? ReadFile(path, kMaxImageFileBytes)
                                                : source.table ? CellReader().Read(source, item)
                                                               : TarReader().Read(source, item);
      has_library_ = !bytes.ok() || !absl::IsUnavailable(DecodeImage(*bytes).status());
    }
    return *has_library_;
  }

 private:
  // One picture tells for all.
  std::optional<bool> has_library_;
};

bool IsWorthKeeping(const Outcome& outcome, bool retry_skipped) {
  return outcome.done() || (outcome.skipped() && !retry_skipped);
}

}  // namespace

Matching MatchUnchanged(const Plan& previous, const ItemList& listed, bool retry_skipped) {
  Index versions(previous.items.size(), [&](int32_t old) {
    const Outcome& outcome = previous.outcomes[old];
    const bool holds = IsWorthKeeping(outcome, retry_skipped) && !outcome.vanished;
    return holds ? VersionOf(previous.items, old) : Digest();
  });
  Prober prober;
  Matching matching = {std::vector(listed.size(), kNoMatch)};
  for (int32_t i = 0; i < listed.size(); ++i) {
    const Item item = listed[i];
    const int32_t old = item.problem ? kNoMatch : versions.Find(VersionOf(listed, i));
    if (old == kNoMatch) continue;
    if (!previous.outcomes[old].unreadable ||
        !prober.MayWorkNow(previous.outcomes[old], listed.sources()[item.source], item)) {
      matching.origins[i] = old;
    }
  }
  return matching;
}

absl::Status MatchByContent(const Plan& previous, const ItemList& listed, bool retry_skipped,
                            const Hasher& hash, Matching& matching) {
  const auto content_of = [&](int32_t old) {
    const Outcome& outcome = previous.outcomes[old];
    return IsWorthKeeping(outcome, retry_skipped) && !outcome.unreadable ? outcome.content
                                                                         : Digest();
  };
  std::vector<bool> found(previous.items.size());
  for (const int32_t old : matching.origins) {
    if (old != kNoMatch) found[old] = true;
  }
  // The rows of arrays all have one size.
  const bool arrays = std::holds_alternative<ReadyArrays>(previous.spec.recipe);
  absl::flat_hash_set<int64_t> sizes;
  for (int32_t old = 0; old < previous.items.size(); ++old) {
    if (!found[old] && content_of(old).known()) sizes.insert(previous.items[old].stamp.size);
  }
  std::vector<int32_t> suspects;
  for (int32_t i = 0; i < listed.size() && !sizes.empty(); ++i) {
    if (matching.origins[i] != kNoMatch || matching.unread.contains(i)) continue;
    const Item item = listed[i];
    if (!item.problem && (arrays || sizes.contains(item.stamp.size))) suspects.push_back(i);
  }
  if (suspects.empty()) return absl::OkStatus();
  Index contents(previous.items.size(), content_of);
  return hash(suspects, [&](ItemResult result) {
    const auto position = static_cast<int32_t>(result.item);
    if (result.outcome.content.known()) {
      matching.origins[position] = contents.Find(result.outcome.content);
    } else {
      matching.unread[position] = std::move(result);
    }
  });
}

}  // namespace layertap
