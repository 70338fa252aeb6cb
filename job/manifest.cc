#include "layertap/job/manifest.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "layertap/core/errors.h"
#include "layertap/core/hash.h"
#include "layertap/core/text.h"
#include "layertap/data/file_io.h"
#include "layertap/data/json_text.h"
#include "layertap/data/preprocess.h"
#include "layertap/data/tar.h"

namespace layertap {
namespace {

// With `float`, a mean is printed as 0.485 and not as its nearest double.
using Json = nlohmann::basic_json<nlohmann::ordered_map, std::vector, std::string, bool, int64_t,
                                  uint64_t, float>;

constexpr std::string_view kFormatName = "layertap-features";

Json PreprocessingJson(const Settings& settings) {
  if (!settings.preprocessing) return nullptr;
  const Preprocessing& p = *settings.preprocessing;
  const bool crops =
      p.fit == Preprocessing::Fit::kCrop || p.fit == Preprocessing::Fit::kStretchCrop;
  return {{"image_size", {p.height, p.width}},
          {"fit", kFitNames[static_cast<int>(p.fit)]},
          {"resize", crops ? Json{p.resize_height, p.resize_width} : Json()},
          {"interpolation", kInterpolationNames[static_cast<int>(p.interpolation)]},
          {"mean", p.mean},
          {"std", p.std},
          {"resize_order", kResizeOrderNames[static_cast<int>(p.resize_order)]},
          {"channels", kChannelNames[static_cast<int>(p.channels)]},
          {"pixel_range", p.pixel_range ? Json(ToString(*p.pixel_range)) : Json()},
          {"background", p.background ? Json(*p.background) : Json()},
          {"exif", settings.apply_exif ? "apply" : "ignore"},
          {"hash", HexDigest(DescribePreprocessing(settings))}};
}

Json TapsJson(const Plan& plan) {
  const Settings& settings = plan.settings;
  Json taps = Json::array();
  for (size_t i = 0; i < settings.origins.size(); ++i) {
    const Column& column = settings.layout.columns[i];
    taps.push_back({{"name", column.name},
                    {"file", settings.layout.FileOf(column)},
                    {"node", AsUtf8(settings.origins[i].node)},
                    {"pools", settings.origins[i].pools},
                    {"dtype", DTypeName(column.dtype)},
                    {"shape", column.shape}});
    if (i < plan.finished.samples.size()) taps.back()["sample_crc32"] = plan.finished.samples[i];
  }
  return taps;
}

Json FilesJson(const std::vector<WrittenFile>& written) {
  Json files = Json::array();
  for (const WrittenFile& file : written) {
    files.push_back({{"file", file.name}});
    if (file.bytes >= 0) files.back()["bytes"] = file.bytes;
    if (file.content.known()) files.back()["xxh128"] = file.content.ToHex();
  }
  return files;
}

std::string PathFields(const Plan& plan, const Item& item) {
  const std::string path = plan.items.ShownPath(item);
  std::string fields = absl::StrCat("\"path\": ", JsonString(path));
  if (!IsUtf8(path))
    absl::StrAppend(&fields, ", \"path_base64\": \"", absl::Base64Escape(path), "\"");
  return fields;
}

// A class is a number in WebDataset, unless someone has written a name.
std::string ClassJson(std::string_view text) {
  int number = 0;
  return absl::SimpleAtoi(text, &number) && absl::StrCat(number) == text ? std::string(text)
                                                                         : JsonString(text);
}

std::string ItemLine(const Plan& plan, int64_t index, int64_t row) {
  const Item item = plan.items[index];
  const Outcome& outcome = plan.outcomes[index];
  std::string line = absl::StrCat("{\"row\": ", row, ", ", PathFields(plan, item));
  const Source::Kind kind = plan.items.sources()[item.source].kind;
  if (kind == Source::Kind::kArrays) absl::StrAppend(&line, ", \"index\": ", item.position);
  if (kind == Source::Kind::kTar)
    absl::StrAppend(&line, ", \"key\": ", JsonString(SampleKey(item.key)));
  if (item.cls) absl::StrAppend(&line, ", \"cls\": ", ClassJson(*item.cls));
  if (item.txt) absl::StrAppend(&line, ", \"txt\": ", JsonString(*item.txt));
  if (plan.settings.preprocessing) {
    const auto [left, top, right, bottom] =
        CropBox(outcome.width, outcome.height, *plan.settings.preprocessing);
    absl::StrAppendFormat(&line, R"(, "width": %d, "height": %d, "crop": [%.2f, %.2f, %.2f, %.2f])",
                          outcome.width, outcome.height, left, top, right, bottom);
  }
  if (outcome.non_finite) line += ", \"non_finite\": true";
  if (outcome.vanished) line += ", \"vanished\": true";
  return line + "}\n";
}

// `line` gives each item's text, which may be empty.
template <typename Line>
absl::Status WriteLines(const Plan& plan, const std::string& path, const Line& line) {
  constexpr size_t kBufferBytes = 1 << 18;
  LAYERTAP_ASSIGN_OR_RETURN(const File file, File::Create(path));
  int64_t offset = 0;
  std::string text;
  for (int64_t index = 0; index < plan.items.size(); text.clear()) {
    while (index < plan.items.size() && text.size() < kBufferBytes) text += line(index++);
    LAYERTAP_RETURN_IF_ERROR(file.WriteAt(offset, text));
    offset += text.size();
  }
  return file.Sync();
}

}  // namespace

std::string ManifestText(const Plan& plan) {
  const Settings& settings = plan.settings;
  Json manifest = {
      {"format", kFormatName},
      {"format_version", plan.format_version},
      {"complete", plan.complete},
      {"model", {{"name", AsUtf8(settings.model_name)}, {"hash", settings.model_hash}}},
      {"preprocessing", PreprocessingJson(settings)},
      {"precision", settings.precision},
      {"file_format", FormatName(settings.layout.format)},
      {"taps", TapsJson(plan)},
      {"files", FilesJson(plan.finished.files)}};
  if (plan.complete) {
    const JobCounts counts = Count(plan);
    manifest["backends"] = plan.backends;
    manifest["builds"] = plan.builds;
    manifest["rows"] = counts.rows;
    manifest["skipped"] = counts.skipped;
    manifest["vanished_rows"] = counts.vanished;
    manifest["non_finite_rows"] = counts.non_finite;
  }
  return manifest.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::optional<std::vector<WrittenFile>> FilesIn(std::string_view manifest) {
  const Json json = Json::parse(manifest, nullptr, false);
  const auto text = [](const Json& object, const char* key) {
    return object.contains(key) && object[key].is_string() ? object[key].get<std::string>() : "";
  };
  if (text(json, "format") != kFormatName || !json.contains("taps")) return std::nullopt;
  std::vector<WrittenFile> files;
  // Format 1 names only its taps' files, even before they are written.
  const bool listed = json.contains("files");
  if (listed || (json.contains("complete") && json["complete"] == true)) {
    for (const Json& entry : json[listed ? "files" : "taps"]) {
      const std::string name = text(entry, "file");
      const bool ours = name.ends_with(".npy") || name == "features.safetensors" ||
                        name == "features.parquet" || name == kItemsFile || name == kSkippedFile;
      if (!ours || name.find('/') != std::string::npos) continue;
      const bool sized = entry.contains("bytes") && entry["bytes"].is_number_integer();
      files.push_back({name, sized ? entry["bytes"].get<int64_t>() : -1});
    }
  }
  for (const std::string_view list : {kItemsFile, kSkippedFile}) {
    if (std::ranges::count(files, list, &WrittenFile::name) == 0)
      files.push_back({std::string(list)});
  }
  return files;
}

absl::Status WriteItems(const Plan& plan, const std::string& path) {
  int64_t row = 0;
  return WriteLines(plan, path, [&](int64_t index) {
    return plan.outcomes[index].done() ? ItemLine(plan, index, row++) : "";
  });
}

absl::Status WriteSkipped(const Plan& plan, const std::string& path) {
  return WriteLines(plan, path, [&](int64_t index) -> std::string {
    if (!plan.outcomes[index].skipped()) return "";
    return absl::StrCat("{", PathFields(plan, plan.items[index]),
                        ", \"reason\": ", JsonString(plan.reasons.at(index)), "}\n");
  });
}

}  // namespace layertap
