#include "layertap/data/sources/listing.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <map>
#include <set>
#include <span>
#include <system_error>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/ordered_loop.h"
#include "layertap/core/text.h"
#include "layertap/data/digest.h"
#include "layertap/data/image/decode.h"
#include "layertap/data/number_text.h"
#include "layertap/data/paths.h"
#include "layertap/data/sources/earlier_listing.h"
#include "layertap/data/sources/path_list.h"
#include "layertap/data/sources/table_listing.h"
#include "layertap/data/sources/tar.h"
#include "layertap/data/sources/tar_listing.h"
#include "layertap/data/sources/text_listing.h"
#include "layertap/data/tables/formats.h"

namespace layertap {
namespace {

constexpr std::string_view kUnopenedTar =
    "an archive in a folder is not opened: name it as an input";
constexpr std::string_view kOtherArchive = "only tar archives are read: unpack this one";

bool IsPathListName(std::string_view path) {
  const std::string extension = Extension(path);
  return extension == "txt" || extension == "lst";
}

// What `photos/*` or `find` names too, though the user does not mean it.
bool MayLieBesidePictures(std::string_view path) {
  constexpr std::array<std::string_view, 16> kEndings = {
      "cls", "csv", "db",  "html", "ini", "json", "jsonl", "log",
      "lst", "md",  "npy", "tsv",  "txt", "xml",  "yaml",  "yml"};
  return BaseName(path).starts_with('.') || std::ranges::count(kEndings, Extension(path)) > 0;
}

// A file that cannot be opened counts as an image, so that it is reported.
bool StartsAsImage(const std::string& path) {
  const absl::StatusOr<Descriptor> file = OpenRegularFile(path);
  if (!file.ok()) return true;
  std::array<char, kSignatureBytes> head{};
  const ssize_t count = read(file->get(), head.data(), head.size());
  return count < 0 || LooksLikeImage({head.data(), static_cast<size_t>(count)});
}

// A path, and what `stat` said about it.
struct Entry {
  explicit Entry(std::string name) : path(std::move(name)) {
    if (stat(path.c_str(), &status) != 0) error = errno;
  }

  bool is_folder() const { return error == 0 && S_ISDIR(status.st_mode); }

  std::string path;
  struct stat status{};
  int error = 0;
};

// `text` as one word of a shell's command.
std::string ShellWord(std::string_view text) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("_./-").find(c) != std::string_view::npos;
  };
  if (std::ranges::all_of(text, is_plain)) return std::string(text);
  return absl::StrCat("'", Printable(absl::StrReplaceAll(text, {{"'", "'\\''"}})), "'");
}

// Patterns such as shards/*.tar that name all of `archives`.
std::string PatternsOf(const std::vector<std::string>& archives) {
  constexpr size_t kMostShown = 4;
  std::set<std::string> patterns;
  for (const std::string& path : archives) {
    size_t dot = path.rfind('.');
    if (Extension(path.substr(0, dot)) == "tar") dot -= 4;
    const std::string_view folder = FolderOf(path);
    patterns.insert(absl::StrCat(folder.starts_with('-') ? "./" : "", ShellWord(folder), "*",
                                 path.substr(dot)));
  }
  const auto end = std::next(patterns.begin(), std::min(patterns.size(), kMostShown));
  return absl::StrJoin(patterns.begin(), end, " ") + (end == patterns.end() ? "" : " ...");
}

class Lister {
 public:
  Lister(const ListingOptions& options, bool may_overlap)
      : options_(options),
        may_overlap_(may_overlap),
        output_(options.output.empty() ? "" : PathIn(AbsolutePath(options.output), "")),
        earlier_(options.earlier),
        member_(absl::AsciiStrToLower(absl::StripPrefix(options.member, "."))) {}

  absl::StatusOr<Listing> List(const std::vector<std::string>& inputs) && {
    // Among other inputs, as in `photos/*`, a table counts only with a column.
    reads_tables_ = !options_.column.empty() || std::ranges::all_of(inputs, IsTableName);
    for (const std::string& input : inputs) {
      const Entry entry(input);
      errno = entry.error;
      if (errno != 0) return FileError("find the input", input);
      const bool list = !entry.is_folder() && IsPathListName(input);
      LAYERTAP_RETURN_IF_ERROR(list ? AddPathList(input) : AddNamed(entry, /*in_list=*/false));
    }
    LAYERTAP_RETURN_IF_ERROR(AddWaitingTars());
    LAYERTAP_RETURN_IF_ERROR(AddUnopenedArchives());
    return Finish();
  }

  absl::StatusOr<Listing> ListTexts(const std::vector<std::string>& inputs) && {
    texts_ = true;
    if (member_.empty()) member_ = "txt";
    if (!options_.box.empty()) return InvalidArgument("options.box does not go with texts");
    if (HasImageName("sample." + member_))
      return InvalidArgument("options.member names pictures, and the model takes texts");
    for (const std::string& input : inputs) {
      const Entry entry(input);
      errno = entry.error;
      if (errno != 0) return FileError("find the input", input);
      if (entry.is_folder() || !(IsTarName(input) || IsTableName(input) || IsLinesName(input)))
        return NoTextsIn(input, entry.is_folder());
    }
    for (const std::string& input : inputs) {
      if (!Admit(AbsolutePath(input), /*in_list=*/false)) continue;
      if (IsTarName(input)) {
        waiting_tars_.push_back(input);
        continue;
      }
      LAYERTAP_RETURN_IF_ERROR(AddWaitingTars());
      LAYERTAP_RETURN_IF_ERROR(AddTable(input));
    }
    LAYERTAP_RETURN_IF_ERROR(AddWaitingTars());
    return Finish();
  }

 private:
  absl::StatusOr<Listing> Finish() {
    const auto is_tar = [](const Source& source) { return source.kind == Source::Kind::kTar; };
    if (!options_.member.empty() && std::ranges::none_of(listing_.items.sources(), is_tar)) {
      return InvalidArgument("options.member picks among the ", texts_ ? "texts" : "pictures",
                             " in a tar archive, and no input is one");
    }
    if (!has_table_ && (!options_.column.empty() || !options_.box.empty())) {
      return InvalidArgument("options.column and options.box are for tables: name the column, and ",
                             "an input that ends in ", kTableEndings);
    }
    std::ranges::sort(listing_.other_files);
    return std::move(listing_);
  }

  // One folder's walk.
  struct Walk {
    int source;
    std::string root;
    // Absolute, with its closing slash.
    std::string real_root;
    std::set<std::pair<dev_t, ino_t>> visited;
  };

  // The files that are named in one folder share a source.
  struct NamedFolder {
    // Absolute, with its closing slash.
    std::string real;
    int source = -1;
  };

  struct UnopenedArchive {
    int source;
    std::string key;
    std::string real;
  };

  int AddSource(const std::string& root) {
    return listing_.items.AddSource({Source::Kind::kFiles, AbsolutePath(root), root});
  }

  // Whether the file at this absolute path gets a place in the listing, which it then has.
  bool Admit(const std::string& real, bool in_list) {
    if (!may_overlap_) return true;
    const auto [first, is_new] = first_in_list_.emplace(DigestOf(real), in_list);
    return is_new || (in_list && first->second);
  }

  absl::Status AddPathList(const std::string& path) {
    if (!Admit(AbsolutePath(path), /*in_list=*/false)) return absl::OkStatus();
    LAYERTAP_ASSIGN_OR_RETURN(std::vector<std::string> lines, ReadPathList(path));
    for (std::string& line : lines) {
      LAYERTAP_RETURN_IF_ERROR(AddNamed(Entry(std::move(line)), /*in_list=*/true));
    }
    return absl::OkStatus();
  }

  absl::Status AddNamed(const Entry& entry, bool in_list) {
    const std::string& path = entry.path;
    LAYERTAP_RETURN_IF_ERROR(options_.on_file(listing_.items.size()));
    if (!entry.is_folder() && IsTarName(path)) {
      if (Admit(AbsolutePath(path), in_list)) waiting_tars_.push_back(path);
      return absl::OkStatus();
    }
    LAYERTAP_RETURN_IF_ERROR(AddWaitingTars());
    if (entry.is_folder()) {
      Walk walk = {AddSource(path), path, PathIn(AbsolutePath(path), "")};
      return Visit("", walk);
    }
    if (reads_tables_ && IsTableName(path)) {
      return Admit(AbsolutePath(path), /*in_list=*/false) ? AddTable(path) : absl::OkStatus();
    }
    const std::string parent(FolderOf(path));
    NamedFolder& folder = named_folders_[parent];
    if (folder.source < 0) folder = {PathIn(AbsolutePath(parent), ""), AddSource(parent)};
    const std::string_view name = BaseName(path);
    if (Admit(absl::StrCat(folder.real, name), in_list) &&
        !AddFile(entry, {.source = folder.source, .key = name}, !MayLieBesidePictures(path))) {
      ++listing_.passed_over;
    }
    return absl::OkStatus();
  }

  absl::Status AddWaitingTars() {
    constexpr int kMaxAtOnce = 16;
    if (waiting_tars_.empty()) return absl::OkStatus();
    const std::vector<std::string> paths = std::exchange(waiting_tars_, {});
    OrderedLoop loop(std::min(options_.threads, kMaxAtOnce));
    std::vector<std::pair<Source, ItemList>> archives(loop.slots());
    std::atomic<int64_t> found = listing_.items.size();
    const auto report = [&] { return options_.on_file(found); };
    const auto list = [&](int64_t number, int slot) -> absl::Status {
      auto& [source, members] = archives[slot];
      source = {.kind = Source::Kind::kTar,
                .root = AbsolutePath(paths[number]),
                .shown_root = paths[number],
                .stamps = {StampOf(paths[number])},
                .member = member_};
      int64_t counted = 0;
      const auto on_member = [&](int64_t count) {
        found += count - std::exchange(counted, count);
        return loop.Check();
      };
      std::optional<ItemList> known = earlier_.ListTar(source);
      const auto list_tar = texts_ ? ListCaptions : ListTar;
      LAYERTAP_ASSIGN_OR_RETURN(members, known ? *std::move(known) : list_tar(source, on_member));
      return on_member(members.size());
    };
    const auto add = [&](int64_t /*number*/, int slot) {
      auto& [source, members] = archives[slot];
      listing_.passed_over += source.passed_over;
      const int number = listing_.items.AddSource(std::move(source));
      for (int64_t i = 0; i < members.size(); ++i) {
        Item item = members[i];
        item.source = number;
        listing_.items.Add(item);
      }
      return report();
    };
    return loop.Run(std::ssize(paths), {list, add, report});
  }

  absl::Status AddTable(const std::string& path) {
    const bool lines = IsLinesName(path);
    has_table_ = has_table_ || !lines;
    const bool temporary = !options_.table_name.empty();
    std::string absolute = AbsolutePath(path);
    // The ending tells the format, and a link into a cache leads to a file that has none.
    if (Extension(absolute) != Extension(path))
      absolute = PathIn(AbsolutePath(std::string(FolderOf(path))), BaseName(path));
    const TableOrigin table = {.path = absolute,
                               .shown_path = temporary ? options_.table_name : path,
                               .temporary = temporary,
                               .stamp = StampOf(path),
                               .column = lines ? "" : options_.column,
                               .box = options_.box,
                               .texts = texts_,
                               .spool = spool_};
    if (earlier_.AddCells(table, listing_.items)) return absl::OkStatus();
    return ListTable(table, texts_ ? TextIn : PictureIn, options_.on_file, listing_.items);
  }

  // False if the file is plainly no image. `is_image` spares that test, so that a bad file is
  // reported.
  bool AddFile(const Entry& entry, Item item, bool is_image = false) {
    std::string problem;
    if (entry.error != 0) {
      item.problem = problem =
          "cannot find the file: " + std::generic_category().message(entry.error);
    } else if (!S_ISREG(entry.status.st_mode)) {
      return false;
    } else if (IsArchiveName(entry.path)) {
      item.problem = kOtherArchive;
    } else {
      item.stamp = StampOf(entry.status);
      if (!is_image && !HasImageName(entry.path) && !earlier_.WasImage(item.stamp)) {
        const uint64_t hash = DigestOf(item.stamp).low;
        if (std::ranges::binary_search(options_.earlier_other_files, hash) ||
            !StartsAsImage(entry.path)) {
          listing_.other_files.push_back(hash);
          return false;
        }
      }
    }
    listing_.items.Add(item);
    return true;
  }

  absl::Status AddUnopenedArchives() {
    int64_t pictures = 0;
    for (int64_t i = 0; i < listing_.items.size() && !unopened_.empty(); ++i) {
      pictures += !listing_.items[i].problem;
    }
    std::vector<std::string> tars;
    std::vector<std::string> others;
    for (const auto& [source, key, real] : unopened_) {
      if (!Admit(AbsolutePath(real), /*in_list=*/false)) continue;
      const bool tar = IsTarName(key);
      const Item item = {
          .source = source, .key = key, .problem = tar ? kUnopenedTar : kOtherArchive};
      (tar ? tars : others).push_back(listing_.items.ShownPath(item));
      listing_.items.Add(item);
    }
    const int64_t archives = tars.size() + others.size();
    if (archives == 0 || archives < pictures) return absl::OkStatus();
    return InvalidArgument(
        "the inputs hold ", Counted(archives, "archive"), " and ", Counted(pictures, "picture"),
        ", and an archive in a folder is not opened. ",
        tars.empty()
            ? absl::StrCat("Only tar archives are read, so unpack ", Quote(others[0]))
            : "To read the archives, name them: layertap extract MODEL " + PatternsOf(tars));
  }

  // A folder within the root is read under its own path, and never through a link.
  static bool IsReachedAgain(const std::string& folder, const std::string& real, Walk& walk) {
    const Entry entry(PathIn(walk.root, folder));
    if (entry.error != 0) return false;
    const bool has_own_path = real.starts_with(walk.real_root) && real != walk.real_root + folder;
    return has_own_path || !walk.visited.emplace(entry.status.st_dev, entry.status.st_ino).second;
  }

  // `folder` is empty, or ends with a slash.
  absl::Status Visit(const std::string& folder, Walk& walk) {
    const std::string real = PathIn(AbsolutePath(PathIn(walk.root, folder)), "");
    if (real.ends_with("/.layertap/")) return absl::OkStatus();
    if (IsReachedAgain(folder, real, walk)) {
      ++listing_.passed_over;
      return absl::OkStatus();
    }
    if (!Admit(real, /*in_list=*/false)) return absl::OkStatus();
    const absl::StatusOr<std::vector<std::string>> names = ListFolder(PathIn(walk.root, folder));
    if (!names.ok()) {
      if (folder.empty() || absl::IsResourceExhausted(names.status())) return names.status();
      listing_.items.Add(
          {.source = walk.source, .key = folder, .problem = names.status().message()});
      return absl::OkStatus();
    }
    // "a/" sorts after "a.png", so a folder waits until the names before it have passed.
    std::vector<std::string> waiting;
    for (const std::string& name : *names) {
      const std::string key = folder + name;
      for (; !waiting.empty() && waiting.back() < key; waiting.pop_back()) {
        LAYERTAP_RETURN_IF_ERROR(Visit(waiting.back(), walk));
      }
      LAYERTAP_RETURN_IF_ERROR(options_.on_file(listing_.items.size()));
      const Entry entry(PathIn(walk.root, key));
      if (entry.is_folder()) {
        waiting.push_back(key + "/");
      } else if (IsArchiveName(key)) {
        unopened_.push_back({walk.source, key, real + name});
      } else if (entry.error == ELOOP && !HasImageName(key)) {
        ++listing_.passed_over;
      } else if (Admit(real + name, /*in_list=*/false) &&
                 !AddFile(entry, {.source = walk.source, .key = key})) {
        listing_.passed_over += real != output_;
      }
    }
    for (; !waiting.empty(); waiting.pop_back())
      LAYERTAP_RETURN_IF_ERROR(Visit(waiting.back(), walk));
    return absl::OkStatus();
  }

  const ListingOptions& options_;
  const bool may_overlap_;
  // Absolute, with its closing slash.
  const std::string output_;
  const EarlierListing earlier_;
  std::string member_;
  bool texts_ = false;
  // For each path that has a place, whether it was a line of a list that gave it that.
  absl::flat_hash_map<Digest, bool> first_in_list_;
  std::map<std::string, NamedFolder> named_folders_;
  std::vector<UnopenedArchive> unopened_;
  // Archives that were named in a row, and are listed together before whatever follows them.
  std::vector<std::string> waiting_tars_;
  bool reads_tables_ = false;
  bool has_table_ = false;
  std::shared_ptr<Spool> spool_ = std::make_shared<Spool>();
  Listing listing_;
};

}  // namespace

bool IsArchiveName(std::string_view path) {
  const std::string extension = Extension(path);
  const bool other = extension == "zip" || extension == "7z" || extension == "rar";
  return IsTarName(path) || (other && !BaseName(path).starts_with("._"));
}

absl::StatusOr<Listing> ListImages(const std::vector<std::string>& inputs,
                                   const ListingOptions& options) {
  const bool one_folder = inputs.size() == 1 && Entry(inputs[0]).is_folder();
  return Lister(options, /*may_overlap=*/!one_folder).List(inputs);
}

absl::StatusOr<Listing> ListTexts(const std::vector<std::string>& inputs,
                                  const ListingOptions& options) {
  return Lister(options, /*may_overlap=*/true).ListTexts(inputs);
}

}  // namespace layertap
