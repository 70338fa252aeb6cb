#include "layertap/data/sources/text_listing.h"

#include <set>
#include <string_view>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/data/digest.h"
#include "layertap/data/image/decode.h"
#include "layertap/data/paths.h"
#include "layertap/data/sources/tar.h"
#include "layertap/data/tables/formats.h"
#include "layertap/data/text/tokenizer.h"

namespace layertap {
namespace {

constexpr std::string_view kTooLong = "the text is longer than the limit of 64 MiB";
static_assert(kMaxTextBytes == 64 << 20);

class CaptionReader {
 public:
  explicit CaptionReader(Source& source) : source_(source) {}

  absl::Status Add(TarStream& stream) {
    if (stream.is_folder()) return absl::OkStatus();
    Item item = stream.item();
    const std::string_view sample = SampleKey(item.key);
    const std::string ending = EndingOf(item.key);
    // macOS puts a file "._NAME" before each member.
    const bool hidden = BaseName(item.key).starts_with('.');
    LAYERTAP_RETURN_IF_ERROR(stream.SkipRest());
    if (!hidden && ending == source_.member) {
      if (!stream.is_file()) {
        item.problem = kLinkInArchive;
      } else if (item.stamp.size > kMaxTextBytes) {
        item.problem = kTooLong;
      }
      if (item.problem) item.stamp = {};
      captioned_.insert(DigestOf(sample));
      found_.Add(item);
      return absl::OkStatus();
    }
    ++source_.passed_over;
    if (hidden) return absl::OkStatus();
    if (endings_.size() < kMostEndingsShown) endings_.insert(Quote(ending));
    if (HasImageName(item.key)) {
      const std::string key = absl::StrCat(sample, ".", source_.member);
      found_.Add({.key = key, .stamp = {.size = 0}, .position = item.position, .null = true});
    }
    return absl::OkStatus();
  }

  int64_t captions() const { return captioned_.size(); }

  // A picture's null stays only if its caption is nowhere in the archive, which must be whole then.
  ItemList Finish(bool whole) {
    ItemList items;
    for (int64_t i = 0; i < found_.size(); ++i) {
      const Item item = found_[i];
      if (!item.null || (whole && captioned_.insert(DigestOf(SampleKey(item.key))).second))
        items.Add(item);
    }
    return items;
  }

  absl::Status CheckAny() const {
    if (captions() > 0 || endings_.empty()) return absl::OkStatus();
    return InvalidArgument("no member of ", Quote(source_.shown_root), " ends in ",
                           Quote(source_.member), ": say with options.member which has the texts; ",
                           "there are ", absl::StrJoin(endings_, ", "));
  }

 private:
  static constexpr size_t kMostEndingsShown = 8;

  Source& source_;
  // The captions, and a null for each picture.
  ItemList found_;
  // Of the samples' keys.
  absl::flat_hash_set<Digest> captioned_;
  std::set<std::string> endings_;
};

}  // namespace

CellMeaning TextIn(const Cell& cell) {
  const auto useless = [](std::string_view why) {
    return CellMeaning{.kind = CellMeaning::Kind::kUseless, .problem = std::string(why)};
  };
  // pandas has NaN for a missing text.
  if (cell.kind == Cell::Kind::kNull || (cell.kind == Cell::Kind::kReal && cell.value == "nan"))
    return {.kind = CellMeaning::Kind::kNull};
  if (cell.kind == Cell::Kind::kNested)
    return useless("the cell is a list or an object, not a text");
  if (cell.value.size() > kMaxTextBytes) return useless(kTooLong);
  if (!IsUtf8(cell.value)) return useless("the text is not UTF-8");
  return {.bytes = std::ssize(cell.value)};
}

absl::StatusOr<ItemList> ListCaptions(Source& source,
                                      const std::function<absl::Status(int64_t)>& on_member) {
  CaptionReader reader(source);
  absl::StatusOr<TarStream> stream = TarStream::Open(source.root);
  absl::Status damage = stream.status();
  while (damage.ok()) {
    LAYERTAP_RETURN_IF_ERROR(on_member(reader.captions()));
    const absl::StatusOr<bool> more = stream->Next();
    if (more.ok() && !*more) break;
    damage = more.ok() ? reader.Add(*stream) : more.status();
  }
  if (absl::IsResourceExhausted(damage)) return damage;
  if (damage.ok()) LAYERTAP_RETURN_IF_ERROR(reader.CheckAny());
  ItemList items = reader.Finish(/*whole=*/damage.ok());
  if (!damage.ok()) items.Add({.problem = damage.message()});
  return items;
}

absl::Status NoTextsIn(const std::string& path, bool is_folder) {
  const std::string_view what = is_folder            ? " is a folder"
                                : HasImageName(path) ? " is a picture"
                                                     : " has an unknown ending";
  return InvalidArgument(
      Quote(path), what, ", and the model takes texts: name a .txt with one text on each line, a ",
      "table (", kTableEndings, ") with options.column, or a .tar with captions",
      is_folder || HasImageName(path)
          ? ". A model with two towers takes pictures where options.tower is image"
          : "");
}

}  // namespace layertap
