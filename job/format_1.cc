#include "layertap/job/format_1.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/job/compute.h"
#include "layertap/job/store/stored_rows.h"

namespace layertap {
namespace {

// The most rows of each kind that are confirmed. That work is lost if the job is stopped, so more
// doubtful ones than this are computed again in the ordinary way.
constexpr size_t kMaxConfirmed = 4096;

constexpr int kWholePath = std::numeric_limits<int>::max();

struct Pair {
  int32_t listed;
  int32_t old;
  // Whether it has moved, or its file has changed in any way since the folder's first job.
  bool doubtful;
  bool moved;
  Digest content;
};

// The item's size and modification time, plus those of its archive or arrays, as format 1 summed
// them. In its own rows the sums are already made.
std::string Description(const ItemList& items, int32_t position, int components) {
  const Item item = items[position];
  const Source& source = items.sources()[item.source];
  int64_t size = std::max<int64_t>(item.stamp.size, 0);
  uint64_t modified_ns = item.stamp.modified_ns;
  for (const Stamp& stamp : source.stamps) {
    if (source.kind == Source::Kind::kArrays) size += stamp.size;
    modified_ns += stamp.modified_ns;
  }
  const std::string path = source.PathOf(item.key);
  size_t start = path.size();
  for (int i = 0; i < components && start != 0 && start != std::string::npos; ++i) {
    start = path.rfind('/', start - 1);
  }
  return absl::StrCat(size, " ", modified_ns, " ", path.substr(start + 1));
}

int64_t ChangedNs(const ItemList& items, int32_t position) {
  const Item item = items[position];
  int64_t changed_ns = item.stamp.changed_ns;
  for (const Stamp& stamp : items.sources()[item.source].stamps)
    changed_ns = std::max(changed_ns, stamp.changed_ns);
  return changed_ns;
}

// Whole paths pair in order. For what has moved, ever shorter ends of paths pair where unique.
std::vector<Pair> FindPairs(const Plan& previous, std::vector<int32_t> rows, const ItemList& listed,
                            std::vector<int32_t> items, int64_t first_job_ns) {
  struct Group {
    std::vector<int32_t> rows;
    std::vector<int32_t> items;
  };
  std::vector<Pair> pairs;
  for (const int components : {kWholePath, 4, 3, 2, 1}) {
    absl::flat_hash_map<Digest, Group> groups;
    for (const int32_t old : std::exchange(rows, {}))
      groups[DigestOf(Description(previous.items, old, components))].rows.push_back(old);
    for (const int32_t i : std::exchange(items, {}))
      groups[DigestOf(Description(listed, i, components))].items.push_back(i);
    for (const auto& [unused, group] : groups) {
      const bool unique = group.rows.size() == 1 && group.items.size() == 1;
      const size_t count =
          components == kWholePath || unique ? std::min(group.rows.size(), group.items.size()) : 0;
      for (size_t k = 0; k < count; ++k) {
        const bool doubtful = components != kWholePath ||
                              previous.outcomes[group.rows[k]].vanished ||
                              ChangedNs(listed, group.items[k]) >= first_job_ns;
        pairs.push_back({group.items[k], group.rows[k], doubtful, components != kWholePath});
      }
      rows.insert(rows.end(), group.rows.begin() + count, group.rows.end());
      items.insert(items.end(), group.items.begin() + count, group.items.end());
    }
  }
  std::ranges::sort(pairs, {}, &Pair::listed);
  return pairs;
}

std::vector<int32_t> PositionsOf(const std::vector<Pair>& pairs) {
  std::vector<int32_t> positions(pairs.size());
  std::ranges::transform(pairs, positions.begin(), &Pair::listed);
  return positions;
}

class Migration {
 public:
  Migration(const ResultFolder& folder, const Assignment& assignment, Plan& previous,
            const ItemList& listed)
      : folder_(folder),
        assignment_(assignment),
        observer_(assignment.options.observer),
        previous_(previous),
        listed_(listed),
        stored_(folder, previous) {}

  // Format 1 has no hash of a feature file, but a checksum of each row.
  absl::Status CheckFeatures() {
    for (const Outcome& outcome : previous_.outcomes) {
      if (!outcome.done() || outcome.part != kFinishedFiles) continue;
      LAYERTAP_RETURN_IF_ERROR(observer_.Report(
          {JobProgress::Phase::kChecking, outcome.row, previous_.finished.extent.rows}));
      LAYERTAP_ASSIGN_OR_RETURN(const bool whole, stored_.Read(outcome, row_));
      if (whole) continue;
      return FailedPrecondition("a feature file in ", Quote(folder_.path()),
                                " has been edited since Layertap wrote it: move it away, and the "
                                "job makes it again");
    }
    return absl::OkStatus();
  }

  // Drops the pairs whose pictures were misread, and their rows too. No JPEG is among those.
  absl::Status Hash(std::vector<Pair>& pairs, Matching& matching) const {
    const auto is_no_jpeg = [](std::string_view bytes) { return !bytes.starts_with("\xff\xd8"); };
    const auto use = [&](const StreamedBatch& batch, std::vector<ItemResult> results) {
      for (size_t i = 0; i < results.size(); ++i) {
        const StreamedItem& item = batch.items[i];
        Pair& pair = pairs[item.number];
        if (!item.content.known()) {
          matching.unread[pair.listed] = std::move(results[i]);
        } else if (item.status.ok() && !item.size.adjusted) {
          pair.content = item.content;
        } else if (!pair.moved) {
          previous_.outcomes[pair.old] = {};
        }
      }
      return absl::OkStatus();
    };
    LAYERTAP_RETURN_IF_ERROR(
        CheckItems(assignment_, previous_.spec, listed_, PositionsOf(pairs), is_no_jpeg, use));
    std::erase_if(pairs, [](const Pair& each) { return !each.content.known(); });
    return absl::OkStatus();
  }

  // Drops the pairs of one kind whose rows are wrong; all of them, if only a sample was tried.
  absl::Status Confirm(bool doubtful, std::vector<Pair>& pairs) {
    const size_t count = std::ranges::count(pairs, doubtful, &Pair::doubtful);
    const size_t wanted = std::min(count, kMaxConfirmed);
    std::vector<Pair> sample;
    size_t seen = 0;
    for (const Pair& pair : pairs) {
      if (pair.doubtful == doubtful && seen++ * wanted >= sample.size() * count)
        sample.push_back(pair);
    }
    absl::flat_hash_set<int32_t> wrong;
    const auto use = [&](const StreamedBatch& batch, const auto& /*results*/) -> absl::Status {
      int64_t row = 0;
      for (const StreamedItem& item : batch.items) {
        const Pair& pair = sample[item.number];
        LAYERTAP_ASSIGN_OR_RETURN(const bool right, item.status.ok() ? Agrees(pair.old, batch.features, row++) : false);
        if (!right) wrong.insert(pair.listed);
      }
      return absl::OkStatus();
    };
    LAYERTAP_RETURN_IF_ERROR(
        CheckItems(assignment_, previous_.spec, listed_, PositionsOf(sample), nullptr, use));
    const bool all = !wrong.empty() && wanted < count;
    std::erase_if(pairs, [&](const Pair& each) {
      return each.doubtful == doubtful && (all || wrong.contains(each.listed));
    });
    return absl::OkStatus();
  }

 private:
  // The stored row may come from another kind of processor, so it need not have the same bytes.
  absl::StatusOr<bool> Agrees(int32_t old, const TensorMap& features, int64_t row) {
    const double tolerance = previous_.spec.precision == "f32" ? 1e-3 : 3e-2;
    LAYERTAP_ASSIGN_OR_RETURN(const bool whole, stored_.Read(previous_.outcomes[old], row_));
    if (!whole) return false;
    const char* bytes = row_.data();
    for (const Column& column : previous_.spec.layout.columns) {
      LAYERTAP_ASSIGN_OR_RETURN(const Tensor own, features.Find(column.name)->Rows(row, row + 1));
      const std::vector<float> fresh = own.ToFloats();
      std::vector<float> stored(fresh.size());
      ConvertToFloat(column.dtype, std::exchange(bytes, bytes + column.row_bytes()), stored.size(),
                     stored.data());
      double error = 0;
      double length = 0;
      for (size_t i = 0; i < fresh.size(); ++i) {
        if (!std::isfinite(stored[i]) && previous_.outcomes[old].non_finite) continue;
        error += std::pow(double{fresh[i]} - stored[i], 2);
        length += std::pow(double{stored[i]}, 2);
      }
      if (!(error <= tolerance * tolerance * length)) return false;
    }
    return true;
  }

  const ResultFolder& folder_;
  const Assignment& assignment_;
  const JobObserver& observer_;
  Plan& previous_;
  const ItemList& listed_;
  StoredRows stored_;
  std::string row_;
};

}  // namespace

absl::Status MatchRowsOfFormat1(const ResultFolder& folder, const Assignment& assignment,
                                Plan& previous, const ItemList& listed, Matching& matching) {
  const JobOptions& options = assignment.options;
  std::vector<int32_t> rows;
  for (int32_t old = 0; old < previous.items.size(); ++old) {
    if (previous.outcomes[old].done() && !previous.outcomes[old].content.known())
      rows.push_back(old);
  }
  if (rows.empty()) return absl::OkStatus();
  std::vector<int32_t> items;
  for (int32_t i = 0; i < listed.size(); ++i) {
    if (matching.origins[i] == kNoMatch && !listed[i].problem && !listed[i].box) items.push_back(i);
  }
  std::vector<Pair> pairs = FindPairs(previous, std::move(rows), listed, std::move(items),
                                      StampOf(folder.lock_path()).modified_ns);
  if (std::ranges::count(pairs, true, &Pair::doubtful) > int64_t{kMaxConfirmed})
    std::erase_if(pairs, std::mem_fn(&Pair::doubtful));
  if (!options.dry_run) {
    Migration migration(folder, assignment, previous, listed);
    if (previous.format_version == 1) {
      options.observer.on_message(
          absl::StrCat("upgrading ", Quote(folder.path()),
                       " from format 1: its inputs are read once to hash them"));
      if (folder.HasFinishedFeatures(previous)) LAYERTAP_RETURN_IF_ERROR(migration.CheckFeatures());
    }
    LAYERTAP_RETURN_IF_ERROR(migration.Hash(pairs, matching));
    for (const bool doubtful : {false, true})
      LAYERTAP_RETURN_IF_ERROR(migration.Confirm(doubtful, pairs));
  }
  for (const Pair& pair : pairs) {
    previous.outcomes[pair.old].content = pair.content;
    matching.origins[pair.listed] = pair.old;
  }
  return absl::OkStatus();
}

}  // namespace layertap
