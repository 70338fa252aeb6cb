#include "layertap/data/feature_layout.h"

#include <limits>
#include <map>

#include "absl/strings/ascii.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"

namespace layertap {
namespace {

constexpr size_t kMaxFileName = 255;

absl::Status CheckColumn(const FeatureLayout& layout, const Column& column) {
  const FeatureFormat format = layout.format;
  const auto refuse = [&](std::string_view why) {
    return InvalidArgument("the tap's name ", Quote(column.name), why,
                           ": rename it with options.taps=NAME=NODE");
  };
  if (column.name.empty() || !IsUtf8(column.name)) return refuse(" is not UTF-8 text");
  if (layout.FileOf(column).size() > kMaxFileName) return refuse(" is too long for a file");
  if ((format == FeatureFormat::kParquet && column.name == "path") ||
      (format == FeatureFormat::kSafetensors && column.name == "__metadata__")) {
    return refuse(" has another use in this format");
  }
  LAYERTAP_RETURN_IF_ERROR(CheckShape(column.shape));
  if (column.row_bytes() < 1 || column.row_bytes() > std::numeric_limits<int32_t>::max()) {
    return InvalidArgument("one row of ", Quote(column.name), " takes ",
                           FormatBytes(column.row_bytes()), ", and must take from 1 B to 2 GiB");
  }
  return absl::OkStatus();
}

}  // namespace

std::string_view FormatName(FeatureFormat format) {
  if (format == FeatureFormat::kNpy) return "npy";
  return format == FeatureFormat::kSafetensors ? "safetensors" : "parquet";
}

int64_t FeatureLayout::row_bytes() const {
  int64_t bytes = 0;
  for (const Column& column : columns) bytes += column.row_bytes();
  return bytes;
}

std::string FeatureLayout::FileOf(const Column& column) const {
  if (format != FeatureFormat::kNpy) return absl::StrCat("features.", FormatName(format));
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string file;
  for (const char character : column.name) {
    const auto byte = static_cast<unsigned char>(character);
    // At the start, a dot would hide the file and a dash would make it look like a flag.
    const std::string_view safe = file.empty() ? "_@" : "_@.-#+";
    if (absl::ascii_isalnum(byte) || safe.find(character) != std::string_view::npos) {
      file += character;
    } else {
      file += {'%', kDigits[byte >> 4], kDigits[byte & 15]};
    }
  }
  return file + ".npy";
}

std::vector<std::string> FeatureLayout::files() const {
  std::vector<std::string> names;
  for (const Column& column : columns) {
    if (names.empty() || format == FeatureFormat::kNpy) names.push_back(FileOf(column));
  }
  return names;
}

absl::Status CheckLayout(const FeatureLayout& layout) {
  if (layout.columns.empty()) return InvalidArgument("there is no tap to write");
  std::map<std::string, std::string_view> names;
  for (const Column& column : layout.columns) {
    LAYERTAP_RETURN_IF_ERROR(CheckColumn(layout, column));
    const auto [other, added] = names.emplace(absl::AsciiStrToLower(column.name), column.name);
    if (!added) {
      return InvalidArgument("the taps ", Quote(other->second), " and ", Quote(column.name),
                             " differ only in case, which some file systems ignore: rename one");
    }
  }
  return absl::OkStatus();
}

}  // namespace layertap
