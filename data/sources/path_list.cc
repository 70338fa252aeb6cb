#include "layertap/data/sources/path_list.h"

#include <iconv.h>

#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/text.h"
#include "layertap/data/paths.h"

namespace layertap {
namespace {

constexpr int64_t kMaxListBytes = int64_t{1} << 35;

// A path is bytes, so only a file that declares itself as UTF-16 is converted.
absl::StatusOr<std::string> ReadText(const std::string& path) {
  LAYERTAP_ASSIGN_OR_RETURN(std::string bytes, ReadFile(path, kMaxListBytes));
  const std::string mark = bytes.substr(0, 2);
  if (mark != "\xff\xfe" && mark != "\xfe\xff") return bytes;
  std::string text(2 * bytes.size(), '\0');
  char* source = bytes.data();
  char* target = text.data();
  size_t source_left = bytes.size();
  size_t target_left = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  iconv(converter, &source, &source_left, &target, &target_left);
  iconv_close(converter);
  if (source_left > 0) return DataLoss(Quote(path), " starts as UTF-16 text, but is damaged");
  text.resize(text.size() - target_left);
  return text;
}

// Without the blanks and quotes round it, and with slashes for Windows' backslashes.
std::string PathOnLine(std::string_view line) {
  const bool quoted =
      line.size() >= 2 && line.front() == line.back() && (line[0] == '"' || line[0] == '\'');
  if (!quoted) return absl::StrReplaceAll(line, {{"\\", "/"}});
  return absl::StrReplaceAll(line.substr(1, line.size() - 2),
                             {{"\"\"", "\""}, {"'\\''", "'"}, {"\\", "/"}});
}

absl::StatusOr<std::vector<std::string>> SplitLines(const std::string& list,
                                                    std::string_view text) {
  std::vector<std::string> paths;
  // Ctrl-Z ends the text files of some Windows tools.
  for (std::string_view line : absl::StrSplit(text, absl::ByAnyChar("\r\n\x1a"))) {
    // Lists that were joined have byte order marks in the middle too.
    line = absl::StripAsciiWhitespace(absl::StripPrefix(line, "\xef\xbb\xbf"));
    if (line.starts_with('#') &&
        (Exists(PathIn(FolderOf(list), line)) || Exists(std::string(line)))) {
      return InvalidArgument("in ", Quote(list), ", ", Quote(line),
                             " is a comment, but a file has that name: put ./ before it");
    }
    if (!line.empty() && !line.starts_with('#')) paths.push_back(PathOnLine(line));
  }
  return paths;
}

absl::StatusOr<std::string_view> ChooseBase(const std::string& list,
                                            const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    LAYERTAP_ASSIGN_OR_RETURN(const std::optional<std::string_view> base, BaseOfPath(list, path));
    if (base) return *base;
  }
  return FolderOf(list);
}

}  // namespace

absl::StatusOr<std::optional<std::string_view>> BaseOfPath(const std::string& list,
                                                           const std::string& path) {
  const std::string_view beside = FolderOf(list);
  const std::string near = PathIn(beside, path);
  if (path.starts_with('/') || (!Exists(near) && !Exists(path))) return std::nullopt;
  if (!Exists(near)) return "";
  if (!Exists(path) || AbsolutePath(near) == AbsolutePath(path)) return beside;
  return InvalidArgument("in ", Quote(list), ", ", Quote(path), " could mean ", Quote(near), " or ",
                         Quote(path), ": write absolute paths, or run from that file's folder");
}

absl::StatusOr<std::vector<std::string>> ReadPathList(const std::string& path) {
  LAYERTAP_ASSIGN_OR_RETURN(const std::string text, ReadText(path));
  const auto in_another_encoding = [&](std::string_view what) {
    return InvalidArgument(Quote(path), what, ": save the list as UTF-8");
  };
  // Only UTF-16 has a zero so early: `find -print0` would have printed a name of one letter.
  if (text.size() >= 4 && ((text[0] == 0 && text[2] == 0) || (text[1] == 0 && text[3] == 0)))
    return in_another_encoding(" seems to be UTF-16 without a byte order mark");
  std::vector<std::string> paths;
  if (text.find('\0') != std::string::npos) {
    paths = absl::StrSplit(text, '\0',
                           [](std::string_view name) { return !name.empty() && name != "\n"; });
  } else {
    LAYERTAP_ASSIGN_OR_RETURN(paths, SplitLines(path, text));
  }
  LAYERTAP_ASSIGN_OR_RETURN(const std::string_view base, ChooseBase(path, paths));
  for (std::string& each : paths) {
    each = PathIn(base, each);
    if (!IsUtf8(each) && !Exists(each))
      return in_another_encoding(
          absl::StrCat(" names ", Quote(each), ", which is not UTF-8 and not there"));
  }
  return paths;
}

}  // namespace layertap
