#include "layertap/data/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/text.h"
#include "layertap/data/decode.h"
#include "layertap/data/paths.h"

namespace layertap {

// One pass over an archive.
class TarStream {
 public:
  static absl::StatusOr<std::unique_ptr<TarStream>> Open(const std::string& path) {
    constexpr size_t kBlockBytes = 16384;
    auto stream = std::make_unique<TarStream>();
    stream->path_ = path;
    LAYERTAP_ASSIGN_OR_RETURN(stream->file_, OpenRegularFile(path));
    archive* handle = stream->archive_.get();
    archive_read_support_format_tar(handle);
    archive_read_support_filter_gzip(handle);
    archive_read_support_filter_bzip2(handle);
    archive_read_support_filter_xz(handle);
    archive_read_support_filter_zstd(handle);
    // Archives that were joined with `cat` go on after their first end mark.
    archive_read_set_options(handle, "tar:read_concatenated_archives");
    if (archive_read_open_fd(handle, stream->file_.get(), kBlockBytes) != ARCHIVE_OK) {
      return stream->Error();
    }
    return stream;
  }

  // Moves to the next member. False at the end.
  absl::StatusOr<bool> Next() {
    const int result = archive_read_next_header(archive_.get(), &entry_);
    if (result == ARCHIVE_EOF) {
      // A copy that stopped between two members shows only by its missing end mark.
      const int64_t read = archive_filter_bytes(archive_.get(), 0);
      if (read == archive_read_header_position(archive_.get())) return Error();
      return false;
    }
    // A warning means only that the name is not in the locale's character set.
    if (result != ARCHIVE_OK && result != ARCHIVE_WARN) return Error();
    ++position_;
    return true;
  }

  // The next `count` bytes of the member.
  absl::StatusOr<std::string> Read(int64_t count) {
    std::string bytes(count, '\0');
    for (int64_t done = 0; done < count;) {
      const la_ssize_t step = archive_read_data(archive_.get(), &bytes[done], count - done);
      if (step <= 0) return Error();
      done += step;
    }
    return bytes;
  }

  absl::Status SkipRest() {
    return archive_read_data_skip(archive_.get()) == ARCHIVE_OK ? absl::OkStatus() : Error();
  }

  const std::string& path() const { return path_; }
  int64_t position() const { return position_; }
  bool is_folder() const { return archive_entry_filetype(entry_) == AE_IFDIR; }
  bool is_file() const {
    return archive_entry_filetype(entry_) == AE_IFREG && archive_entry_hardlink(entry_) == nullptr;
  }

  Item item() const {
    const char* name = archive_entry_pathname(entry_);
    const uint64_t seconds = archive_entry_mtime(entry_);
    return {.key = name != nullptr ? name : "",
            .size = archive_entry_size(entry_),
            .modified_ns = static_cast<int64_t>(seconds * 1'000'000'000),
            .position = position_};
  }

 private:
  absl::Status Error() const {
    const char* reason = archive_error_string(archive_.get());
    return DataLoss("the archive is cut off or damaged: ",
                    reason != nullptr ? reason : "it ends early");
  }

  std::string path_;
  Descriptor file_;
  std::unique_ptr<archive, int (*)(archive*)> archive_ = {archive_read_new(), archive_read_free};
  archive_entry* entry_ = nullptr;
  int64_t position_ = -1;
};

namespace {

constexpr int64_t kMaxLabelBytes = 1 << 20;

// One archive's members. A label may come before or after its image.
struct Members {
  ItemList images;
  // In joined archives a name may repeat, and its images and labels then pair up in order.
  std::map<std::string, std::vector<std::string>> labels;
  int64_t others = 0;
};

absl::Status AddMember(TarStream& stream, Members& members) {
  if (stream.is_folder()) return absl::OkStatus();
  Item item = stream.item();
  const std::string_view ending = item.key.substr(SampleKey(item.key).size());
  if (stream.is_file() && (ending == ".cls" || ending == ".txt") && item.size <= kMaxLabelBytes) {
    LAYERTAP_ASSIGN_OR_RETURN(const std::string text, stream.Read(item.size));
    members.labels[std::string(item.key)].emplace_back(absl::StripAsciiWhitespace(text));
    return absl::OkStatus();
  }
  LAYERTAP_ASSIGN_OR_RETURN(const std::string head,
                            stream.Read(std::clamp<int64_t>(item.size, 0, kSignatureBytes)));
  LAYERTAP_RETURN_IF_ERROR(stream.SkipRest());
  if (item.key.empty() || (!HasImageName(item.key) && !LooksLikeImage(head))) {
    ++members.others;
    return absl::OkStatus();
  }
  if (!stream.is_file())
    item.problem = "it is a link: make the archive with --dereference --hard-dereference";
  if (item.size > kMaxImageFileBytes) item.problem = "the file is larger than the limit of 2 GiB";
  if (item.problem) item.size = -1;
  members.images.Add(item);
  return absl::OkStatus();
}

// Sets `damage` rather than failing, since what was read before is still good.
absl::Status ReadMembers(const std::string& path, const std::function<absl::Status()>& on_member,
                         Members& members, absl::Status& damage) {
  const absl::StatusOr<std::unique_ptr<TarStream>> stream = TarStream::Open(path);
  damage = stream.status();
  while (damage.ok()) {
    LAYERTAP_RETURN_IF_ERROR(on_member());
    const absl::StatusOr<bool> more = (*stream)->Next();
    if (more.ok() && !*more) break;
    damage = more.ok() ? AddMember(**stream, members) : more.status();
  }
  return absl::OkStatus();
}

}  // namespace

bool IsTarName(std::string_view path) {
  constexpr std::array kEndings = {".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst"};
  return !BaseName(path).starts_with("._") &&
         std::ranges::any_of(
             kEndings, [&](const char* ending) { return absl::EndsWithIgnoreCase(path, ending); });
}

std::string_view SampleKey(std::string_view member) {
  return member.substr(0, member.find('.', FolderOf(member).size() + 1));
}

absl::Status ListTar(int source, const ListingOptions& options, Listing& listing) {
  Members members;
  absl::Status damage;
  const auto on_member = [&] {
    return options.on_file(listing.items.size() + members.images.size());
  };
  const std::string& path = listing.items.sources()[source].root;
  LAYERTAP_RETURN_IF_ERROR(ReadMembers(path, on_member, members, damage));
  // Many writers give every member the time 0, so only the archive's time shows a rewrite.
  struct stat file{};
  const uint64_t archive_ns = stat(path.c_str(), &file) == 0 ? ModifiedNs(file) : 0;
  std::map<std::string_view, size_t> repeats;
  for (int64_t i = 0; i < members.images.size(); ++i) {
    Item item = members.images[i];
    item.modified_ns = static_cast<int64_t>(static_cast<uint64_t>(item.modified_ns) + archive_ns);
    const size_t repeat = repeats[item.key]++;
    const auto label = [&](const char* ending) -> std::optional<std::string_view> {
      const auto found = members.labels.find(absl::StrCat(SampleKey(item.key), ending));
      if (found == members.labels.end() || repeat >= found->second.size()) return std::nullopt;
      return found->second[repeat];
    };
    item.source = source;
    item.cls = label(".cls");
    item.txt = label(".txt");
    listing.items.Add(item);
  }
  if (!damage.ok()) listing.items.Add({.source = source, .problem = damage.message()});
  listing.passed_over += members.others;
  return absl::OkStatus();
}

TarReader::TarReader() = default;
TarReader::~TarReader() = default;

absl::StatusOr<std::string> TarReader::Read(const std::string& archive, const Item& item) {
  // After an error the stream is dropped, and the next call opens the archive again.
  std::unique_ptr<TarStream> stream = std::move(stream_);
  if (stream == nullptr || stream->path() != archive || stream->position() >= item.position) {
    LAYERTAP_ASSIGN_OR_RETURN(stream, TarStream::Open(archive));
  }
  bool more = true;
  while (more && stream->position() < item.position) {
    LAYERTAP_ASSIGN_OR_RETURN(more, stream->Next());
  }
  if (!more || stream->item().key != item.key || stream->item().size != item.size) {
    return FailedPrecondition("the archive has changed since it was listed");
  }
  LAYERTAP_ASSIGN_OR_RETURN(std::string bytes, stream->Read(item.size));
  stream_ = std::move(stream);
  return bytes;
}

}  // namespace layertap
