// Tar archives, such as WebDataset shards, read as streams.
#ifndef LAYERTAP_DATA_SOURCES_TAR_H_
#define LAYERTAP_DATA_SOURCES_TAR_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "layertap/core/file.h"
#include "layertap/data/sources/item_list.h"

struct archive;
struct archive_entry;

namespace layertap {

// How the error starts for an archive whose bytes are at fault.
inline constexpr std::string_view kDamagedArchive = "the archive is cut off or damaged: ";
inline constexpr std::string_view kLinkInArchive =
    "it is a link: make the archive with --dereference --hard-dereference";

// ".tar", also compressed with gzip, bzip2, xz or zstd.
bool IsTarName(std::string_view path);

// What the members of one WebDataset sample share: the name up to the base name's first dot.
std::string_view SampleKey(std::string_view member);
// What follows the key and its dot, in lower case.
std::string EndingOf(std::string_view name);

// One pass over an archive.
class TarStream {
 public:
  static absl::StatusOr<TarStream> Open(const std::string& path);

  // Moves to the next member. False at the end.
  absl::StatusOr<bool> Next();
  // The next `count` bytes of the member.
  absl::StatusOr<std::string> Read(int64_t count);
  absl::Status SkipRest();

  // The member's number, or -1 before the first.
  int64_t position() const { return position_; }
  bool is_folder() const;
  // False for a link.
  bool is_file() const;
  // Its key is valid until the stream moves on. If its bytes lie in the file as they are, and in
  // one piece, the stamp's inode is their offset, and else it is 0.
  Item item() const;

 private:
  explicit TarStream(Descriptor file);

  absl::Status Error() const;

  Descriptor file_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
  archive_entry* entry_ = nullptr;
  int64_t position_ = -1;
  int64_t offset_ = 0;
};

// Reads listed members. When they are asked for in order, it opens each archive once, even if that
// is damaged or has changed.
class TarReader {
 public:
  // Gives a member's bytes, or fails with kAborted if the archive has changed since it was listed.
  // Any thread may call it, once, for as long as the source lives.
  using Finish = std::function<absl::StatusOr<std::string>()>;

  // Reads nothing of a member that has an offset. The others are read here, from a stream.
  Finish Start(const Source& source, const Item& item);
  absl::StatusOr<std::string> Read(const Source& source, const Item& item) {
    return Start(source, item)();
  }

 private:
  class PlainArchive;

  absl::StatusOr<std::string> ReadFromStream(const Source& source, const Item& item);
  absl::StatusOr<std::string> ReadOn(const Item& item);

  int plain_source_ = -1;
  std::shared_ptr<PlainArchive> plain_;

  int source_ = -1;
  int64_t position_ = -1;
  absl::StatusOr<TarStream> stream_;
};

}  // namespace layertap

#endif  // LAYERTAP_DATA_SOURCES_TAR_H_
