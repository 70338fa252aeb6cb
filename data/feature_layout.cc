#include "layertap/data/feature_layout.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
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
  if (layout.FileOf(column, column.varies() ? kOffsetsEnding : "").size() > kMaxFileName)
    return refuse(" is too long for a file");
  if ((format == FeatureFormat::kParquet && column.name == "path") ||
      (format == FeatureFormat::kSafetensors && column.name == "__metadata__")) {
    return refuse(" has another use in this format");
  }
  Column least = column;
  std::ranges::replace(least.shape, kVaries, 1);
  LAYERTAP_RETURN_IF_ERROR(CheckShape(least.shape));
  if (least.row_bytes() < 1 || least.row_bytes() > kMaxColumnBytes) {
    return InvalidArgument("one row of ", Quote(column.name), " takes ",
                           FormatBytes(least.row_bytes()), ", and must take from 1 B to 2 GiB");
  }
  return absl::OkStatus();
}

// Of the names that a column's arrays have beside its own.
std::vector<std::string_view> EndingsOf(const Column& column, FeatureFormat format) {
  if (!column.varies()) return {};
  if (format == FeatureFormat::kParquet) return {kParquetShapeEnding};
  return {kOffsetsEnding, kShapesEnding};
}

}  // namespace

std::string_view FormatName(FeatureFormat format) {
  if (format == FeatureFormat::kNpy) return "npy";
  return format == FeatureFormat::kSafetensors ? "safetensors" : "parquet";
}

bool Column::varies() const { return std::ranges::find(shape, kVaries) != shape.end(); }

bool FeatureLayout::varies() const { return std::ranges::any_of(columns, &Column::varies); }

int64_t FeatureLayout::row_bytes() const {
  int64_t bytes = 0;
  for (const Column& column : columns) bytes += column.row_bytes();
  return bytes;
}

std::string FeatureLayout::FileOf(const Column& column, std::string_view ending) const {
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
  return absl::StrCat(file, ending, ".npy");
}

std::vector<std::string> FeatureLayout::files() const {
  if (format != FeatureFormat::kNpy) return {FileOf({})};
  std::vector<std::string> names;
  for (const Column& column : columns) {
    names.push_back(FileOf(column));
    for (const std::string_view ending : EndingsOf(column, format))
      names.push_back(FileOf(column, ending));
  }
  return names;
}

std::string ShapeText(const Shape& shape) {
  return absl::StrReplaceAll(ToString(shape), {{"-1", "*"}});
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
  for (const Column& column : layout.columns) {
    for (const std::string_view ending : EndingsOf(column, layout.format)) {
      const auto other = names.find(absl::StrCat(absl::AsciiStrToLower(column.name), ending));
      if (other == names.end()) continue;
      return InvalidArgument("the tap ", Quote(column.name), " varies in shape, so the name ",
                             Quote(other->second), " is needed for its ", ending.substr(1),
                             ": rename one with options.taps=NAME=NODE");
    }
  }
  return absl::OkStatus();
}

}  // namespace layertap
