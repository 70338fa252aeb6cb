#include "layertap/data/sources/tar.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "layertap/core/errors.h"
#include "layertap/core/memory.h"
#include "layertap/data/file_io.h"
#include "layertap/data/paths.h"

namespace layertap {
namespace {

absl::Status Changed() { return absl::AbortedError("the archive has changed since it was listed"); }

}  // namespace

bool IsTarName(std::string_view path) {
  constexpr std::array kEndings = {".tar",    ".tar.gz", ".tgz",     ".tar.bz2", ".tbz2",
                                   ".tar.xz", ".txz",    ".tar.zst", ".tzst"};
  return !BaseName(path).starts_with("._") &&
         std::ranges::any_of(
             kEndings, [&](const char* ending) { return absl::EndsWithIgnoreCase(path, ending); });
}

std::string EndingOf(std::string_view name) {
  return absl::AsciiStrToLower(name.substr(std::min(SampleKey(name).size() + 1, name.size())));
}

std::string_view SampleKey(std::string_view member) {
  return member.substr(0, member.find('.', FolderOf(member).size() + 1));
}

TarStream::TarStream(Descriptor file)
    : file_(std::move(file)), archive_(archive_read_new(), archive_read_free) {}

absl::StatusOr<TarStream> TarStream::Open(const std::string& path) {
  constexpr size_t kBlockBytes = 16384;
  LAYERTAP_ASSIGN_OR_RETURN(Descriptor file, OpenRegularFile(path));
  TarStream stream(std::move(file));
  archive* handle = stream.archive_.get();
  if (handle == nullptr) return OutOfMemory();
  archive_read_support_format_tar(handle);
  archive_read_support_filter_gzip(handle);
  archive_read_support_filter_bzip2(handle);
  archive_read_support_filter_xz(handle);
  archive_read_support_filter_zstd(handle);
  // Archives that were joined with `cat` go on after their first end mark.
  archive_read_set_options(handle, "tar:read_concatenated_archives");
  if (archive_read_open_fd(handle, stream.file_.get(), kBlockBytes) != ARCHIVE_OK) {
    return stream.Error();
  }
  return stream;
}

absl::StatusOr<bool> TarStream::Next() {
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
  const bool in_place = archive_filter_code(archive_.get(), 0) == ARCHIVE_FILTER_NONE &&
                        is_file() && archive_entry_sparse_count(entry_) == 0;
  offset_ = in_place ? archive_filter_bytes(archive_.get(), 0) : 0;
  return true;
}

absl::StatusOr<std::string> TarStream::Read(int64_t count) {
  std::string bytes(count, '\0');
  for (int64_t done = 0; done < count;) {
    const la_ssize_t step = archive_read_data(archive_.get(), &bytes[done], count - done);
    if (step <= 0) return Error();
    done += step;
  }
  return bytes;
}

absl::Status TarStream::SkipRest() {
  return archive_read_data_skip(archive_.get()) == ARCHIVE_OK ? absl::OkStatus() : Error();
}

bool TarStream::is_folder() const { return archive_entry_filetype(entry_) == AE_IFDIR; }

bool TarStream::is_file() const {
  return archive_entry_filetype(entry_) == AE_IFREG && archive_entry_hardlink(entry_) == nullptr;
}

Item TarStream::item() const {
  const char* name = archive_entry_pathname(entry_);
  const uint64_t seconds = archive_entry_mtime(entry_);
  return {.key = name != nullptr ? name : "",
          .stamp = {archive_entry_size(entry_), static_cast<int64_t>(seconds * 1'000'000'000), 0,
                    static_cast<uint64_t>(offset_)},
          .position = position_};
}

absl::Status TarStream::Error() const {
  if (archive_errno(archive_.get()) == ENOMEM) return OutOfMemory();
  const char* reason = archive_error_string(archive_.get());
  const int error = archive_errno(archive_.get());
  const bool unread = error == EIO || error == ESTALE || error == ETIMEDOUT || error == ENOTCONN;
  return DataLoss(unread ? "the archive cannot be read: " : kDamagedArchive,
                  reason != nullptr ? reason : "it ends early");
}

// Many threads read it at once, and the first opens it.
class TarReader::PlainArchive {
 public:
  explicit PlainArchive(const Source& source) : source_(source) {}

  absl::StatusOr<std::string> Read(int64_t offset, int64_t size) {
    {
      const std::lock_guard lock(mutex_);
      if (!file_) file_ = source_.HasChanged() ? Changed() : File::Open(source_.root);
    }
    LAYERTAP_RETURN_IF_ERROR(file_->status());
    std::string bytes(size, '\0');
    const absl::Status read = (*file_)->ReadAt(offset, bytes);
    // Only the stamp says that these bytes are still the member. A removed archive stays as it was.
    LAYERTAP_ASSIGN_OR_RETURN(const struct stat now, (*file_)->Stat());
    if (now.st_nlink > 0 && !StampOf(now).HasSizeAndTimesOf(source_.stamps[0])) return Changed();
    LAYERTAP_RETURN_IF_ERROR(read);
    return bytes;
  }

 private:
  const Source& source_;
  std::mutex mutex_;
  std::optional<absl::StatusOr<File>> file_;
};

TarReader::Finish TarReader::Start(const Source& source, const Item& item) {
  if (item.stamp.inode == 0 || source.stamps.empty())
    return [bytes = ReadFromStream(source, item)]() mutable { return std::move(bytes); };
  if (std::exchange(plain_source_, item.source) != item.source)
    plain_ = std::make_shared<PlainArchive>(source);
  return [plain = plain_, offset = static_cast<int64_t>(item.stamp.inode), size = item.stamp.size] {
    return plain->Read(offset, size);
  };
}

absl::StatusOr<std::string> TarReader::ReadFromStream(const Source& source, const Item& item) {
  if (item.source != source_ || item.position <= position_) {
    stream_ = source.HasChanged() ? Changed() : TarStream::Open(source.root);
  }
  source_ = item.source;
  position_ = item.position;
  LAYERTAP_RETURN_IF_ERROR(stream_.status());
  absl::StatusOr<std::string> bytes = ReadOn(item);
  if (bytes.ok()) return bytes;
  // The members after it get the same error, since a new pass would fail at the same place.
  stream_ = source.HasChanged() ? Changed() : bytes.status();
  return stream_.status();
}

absl::StatusOr<std::string> TarReader::ReadOn(const Item& item) {
  while (stream_->position() < item.position) {
    LAYERTAP_ASSIGN_OR_RETURN(const bool more, stream_->Next());
    if (!more) return Changed();
  }
  const Item found = stream_->item();
  if (found.key != item.key || found.stamp.size != item.stamp.size) return Changed();
  return stream_->Read(item.stamp.size);
}

}  // namespace layertap
