#include "layertap/data/path_list.h"

#include <iconv.h>

#include <algorithm>
#include <optional>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/text.h"
#include "layertap/data/paths.h"

namespace layertap {
namespace {

constexpr int64_t kMaxListBytes = int64_t{1} << 35;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

std::optional<std::string> ToUtf8(std::string text, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) return std::nullopt;
  std::string result(3 * text.size(), '\0');
  char* source = text.data();
  char* target = result.data();
  size_t source_left = text.size();
  size_t target_left = result.size();
  iconv(converter, &source, &source_left, &target, &target_left);
  iconv_close(converter);
  if (source_left > 0) return std::nullopt;
  result.resize(result.size() - target_left);
  return result;
}

// Null if the text is not UTF-16. Without a byte order mark, the zero bytes give it away.
const char* Utf16Encoding(std::string_view text) {
  if (text.size() < 4) return nullptr;
  if (text.starts_with("\xff\xfe") || (text[1] == 0 && text[3] == 0)) return "UTF-16LE";
  if (text.starts_with("\xfe\xff") || (text[0] == 0 && text[2] == 0)) return "UTF-16BE";
  return nullptr;
}

// Without the blanks and quotes round it. Lists that were joined have marks in the middle too.
std::string Bare(std::string_view line) {
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  line = absl::StripAsciiWhitespace(line);
  if (line.size() < 2 || line.front() != line.back() || (line[0] != '"' && line[0] != '\'')) {
    return std::string(line);
  }
  return absl::StrReplaceAll(line.substr(1, line.size() - 2), {{"\"\"", "\""}, {"'\\''", "'"}});
}

// The first reading of the line that names a file.
std::optional<std::string> Find(std::string_view folder, std::string_view line) {
  if (std::string path = PathIn(folder, line); Exists(path)) return path;
  std::string name = Bare(line);
  if (std::string path = PathIn(folder, name); Exists(path)) return path;
  // As Windows writes it.
  std::ranges::replace(name, '\\', '/');
  if (!IsUtf8(name)) name = ToUtf8(name, "WINDOWS-1252").value_or(name);
  if (std::string path = PathIn(folder, name); Exists(path)) return path;
  return std::nullopt;
}

absl::StatusOr<std::string_view> ChooseBase(const std::string& list,
                                            const std::vector<std::string_view>& lines) {
  const std::string_view beside = FolderOf(list);
  for (const std::string_view line : lines) {
    if (Bare(line).starts_with('/')) continue;
    const std::optional<std::string> near = Find(beside, line);
    const std::optional<std::string> here = Find("", line);
    if (near && here && AbsolutePath(*near) != AbsolutePath(*here)) {
      if (Exists(*here + "/")) continue;
      return InvalidArgument("in ", Quote(list), ", ", Quote(Bare(line)), " could mean ",
                             Quote(*near), " or ", Quote(*here),
                             ": write absolute paths, or run from the list's folder");
    }
    if (near || here) return near ? beside : "";
  }
  return beside;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ReadPathList(const std::string& path) {
  LAYERTAP_ASSIGN_OR_RETURN(std::string text, ReadFile(path, kMaxListBytes));
  if (const char* encoding = Utf16Encoding(text)) {
    std::optional<std::string> converted = ToUtf8(std::move(text), encoding);
    if (!converted) return DataLoss(Quote(path), " starts as ", encoding, " text, but is damaged");
    text = *std::move(converted);
  }
  // Zeros come from `find -print0`, and Ctrl-Z ends the text files of some Windows tools.
  const std::vector<std::string_view> lines =
      absl::StrSplit(text, absl::ByAnyChar(std::string_view("\r\n\x1a\0", 4)),
                     [](std::string_view line) { return !Bare(line).empty(); });
  LAYERTAP_ASSIGN_OR_RETURN(const std::string_view base, ChooseBase(path, lines));
  std::vector<std::string> paths;
  paths.reserve(lines.size());
  for (const std::string_view line : lines) {
    if (std::optional<std::string> found = Find(base, line)) {
      paths.push_back(*std::move(found));
    } else if (const std::string name = Bare(line); !name.starts_with('#')) {
      paths.push_back(PathIn(base, name));
    }
  }
  return paths;
}

}  // namespace layertap
