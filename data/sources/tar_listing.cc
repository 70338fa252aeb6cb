#include "layertap/data/sources/tar_listing.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "layertap/core/errors.h"
#include "layertap/data/image/decode.h"
#include "layertap/data/paths.h"
#include "layertap/data/sources/listing.h"
#include "layertap/data/sources/tar.h"

namespace layertap {
namespace {

constexpr int64_t kMaxLabelBytes = 1 << 20;
constexpr std::array<std::string_view, 2> kLabelEndings = {"cls", "txt"};

// A run of adjacent members with one key. A repeated ending starts the next, as where two archives
// were joined.
struct Sample {
  std::string key;
  // Its pictures, among those of the archive.
  int64_t begin = 0;
  int64_t end = 0;
  // In the order of kLabelEndings.
  std::array<std::optional<std::string>, 2> labels;
};

class SampleReader {
 public:
  absl::Status Add(TarStream& stream) {
    if (stream.is_folder()) return absl::OkStatus();
    Item item = stream.item();
    const int64_t size = item.stamp.size;
    const std::string ending = EndingOf(item.key);
    // macOS puts a file "._NAME" before each member.
    const bool hidden = BaseName(item.key).starts_with('.');
    const size_t label = std::ranges::find(kLabelEndings, ending) - kLabelEndings.begin();
    if (stream.is_file() && !hidden && label < kLabelEndings.size() && size <= kMaxLabelBytes) {
      LAYERTAP_ASSIGN_OR_RETURN(const std::string text, stream.Read(size));
      SampleOf(item.key, ending).labels[label] = absl::StripAsciiWhitespace(text);
      return absl::OkStatus();
    }
    LAYERTAP_ASSIGN_OR_RETURN(const std::string head,
                              stream.Read(std::clamp<int64_t>(size, 0, kSignatureBytes)));
    LAYERTAP_RETURN_IF_ERROR(stream.SkipRest());
    if (IsArchiveName(item.key)) {
      item.problem = "an archive within an archive is not opened: unpack the outer one";
    } else if (item.key.empty() || (!HasImageName(item.key) && !LooksLikeImage(head))) {
      ++others;
      if (!hidden) SampleOf(item.key, ending);
      return absl::OkStatus();
    } else if (!stream.is_file()) {
      item.problem = kLinkInArchive;
    } else if (size > kMaxImageFileBytes) {
      item.problem = "the file is larger than the limit of 2 GiB";
    }
    if (item.problem) item.stamp = {};
    ++SampleOf(item.key, ending).end;
    pictures.Add(item);
    return absl::OkStatus();
  }

  // An archive that was packed without sorting scatters its samples. A label that lies beside no
  // picture goes to those of its key, if only one run has any, and only one such label exists.
  void JoinStrayLabels() {
    std::map<std::string_view, std::vector<Sample*>> by_key;
    for (Sample& sample : samples) {
      if (sample.begin == sample.end) by_key[sample.key].push_back(&sample);
    }
    std::map<std::string_view, Sample*> owners;
    for (Sample& sample : samples) {
      if (sample.begin == sample.end || !by_key.contains(sample.key)) continue;
      if (!owners.emplace(sample.key, &sample).second) owners[sample.key] = nullptr;
    }
    for (const auto& [key, owner] : owners) {
      for (size_t label = 0; owner != nullptr && label < kLabelEndings.size(); ++label) {
        const auto has_it = [&](const Sample* stray) { return stray->labels[label].has_value(); };
        const std::vector<Sample*>& strays = by_key[key];
        if (has_it(owner) || std::ranges::count_if(strays, has_it) != 1) continue;
        owner->labels[label] = (*std::ranges::find_if(strays, has_it))->labels[label];
      }
    }
  }

  ItemList pictures;
  std::vector<Sample> samples;
  int64_t others = 0;

 private:
  Sample& SampleOf(std::string_view name, const std::string& ending) {
    const std::string_view key = SampleKey(name);
    if (samples.empty() || samples.back().key != key || !endings_.insert(ending).second) {
      samples.push_back({std::string(key), pictures.size(), pictures.size()});
      endings_ = {ending};
    }
    return samples.back();
  }

  // Of the last sample.
  std::set<std::string> endings_;
};

// Adds the sample's pictures, or only the one that ends in `source.member`.
void AddSample(const Sample& sample, const ItemList& pictures, Source& source, ItemList& items) {
  std::vector<std::string> unwanted;
  for (int64_t i = sample.begin; i < sample.end; ++i) {
    Item item = pictures[i];
    if (std::string ending = EndingOf(item.key);
        !source.member.empty() && ending != source.member) {
      unwanted.push_back(std::move(ending));
      continue;
    }
    item.cls = sample.labels[0];
    item.txt = sample.labels[1];
    items.Add(item);
  }
  source.passed_over += unwanted.size();
  if (unwanted.empty() || std::ssize(unwanted) < sample.end - sample.begin) return;
  const std::string problem = absl::StrCat("the sample has no picture that ends in ", source.member,
                                           ", only ", absl::StrJoin(unwanted, ", "));
  items.Add({.key = sample.key, .position = pictures[sample.begin].position, .problem = problem});
}

}  // namespace

absl::StatusOr<ItemList> ListTar(Source& source,
                                 const std::function<absl::Status(int64_t)>& on_member) {
  SampleReader reader;
  absl::StatusOr<TarStream> stream = TarStream::Open(source.root);
  absl::Status damage = stream.status();
  while (damage.ok()) {
    LAYERTAP_RETURN_IF_ERROR(on_member(reader.pictures.size()));
    const absl::StatusOr<bool> more = stream->Next();
    if (more.ok() && !*more) break;
    damage = more.ok() ? reader.Add(*stream) : more.status();
  }
  if (absl::IsResourceExhausted(damage)) return damage;
  reader.JoinStrayLabels();
  source.passed_over = reader.others;
  ItemList items;
  for (const Sample& sample : reader.samples) AddSample(sample, reader.pictures, source, items);
  if (!damage.ok()) items.Add({.problem = damage.message()});
  return items;
}

}  // namespace layertap
