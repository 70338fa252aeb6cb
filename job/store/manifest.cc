#include "layertap/job/store/manifest.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <functional>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "layertap/core/errors.h"
#include "layertap/core/hash.h"
#include "layertap/core/option_names.h"
#include "layertap/core/ordered_loop.h"
#include "layertap/core/text.h"
#include "layertap/data/file_io.h"
#include "layertap/data/json.h"
#include "layertap/data/sources/tar.h"
#include "layertap/job/store/labels.h"

namespace layertap {
namespace {

constexpr std::string_view kFormatName = "layertap-features";

Json RecipeJson(const Recipe& recipe) {
  Json fields;
  recipe.AddToManifest(fields);
  if (!fields.is_null()) fields["hash"] = HexDigest(Describe(recipe));
  return fields;
}

Json TapsJson(const FeatureSpec& spec) {
  Json taps = Json::array();
  for (size_t i = 0; i < spec.layout.columns.size(); ++i) {
    const Column& column = spec.layout.columns[i];
    Json tap = {{"name", column.name}, {"file", spec.layout.FileOf(column)}};
    if (column.varies()) {
      tap["offsets_file"] = spec.layout.FileOf(column, kOffsetsEnding);
      tap["shapes_file"] = spec.layout.FileOf(column, kShapesEnding);
    }
    if (i < spec.origins.size()) {
      tap["node"] = AsUtf8(spec.origins[i].node);
      tap["pools"] = spec.origins[i].pools;
    }
    tap["dtype"] = DTypeName(column.dtype);
    tap["shape"] = Json::array();
    for (const int64_t length : column.shape)
      tap["shape"].push_back(length == kVaries ? Json() : Json(length));
    taps.push_back(std::move(tap));
  }
  return taps;
}

Json FilesJson(const std::vector<WrittenFile>& written) {
  Json files = Json::array();
  for (const WrittenFile& file : written) {
    files.push_back({{"file", file.name}});
    if (file.bytes >= 0) files.back()["bytes"] = file.bytes;
    if (!file.content.known()) continue;
    files.back()["xxh128"] = file.content.ToHex();
    files.back()["sample_crc32"] = file.sample;
  }
  return files;
}

void AddPathAndLabels(const Plan& plan, int64_t index, Json& fields) {
  const Item item = plan.items[index];
  const std::string path = plan.items.ShownPath(item);
  fields["path"] = AsUtf8(path);
  if (!IsUtf8(path)) fields["path_base64"] = absl::Base64Escape(path);
  for (const Cell& label : OwnLabels(plan, index))
    fields[label.column] =
        label.kind == Cell::Kind::kText ? Json(label.value) : Json::parse(label.value);
}

// A table's other columns come last. They are JSON already, which keeps all digits of their
// numbers.
absl::StatusOr<std::string> LineOf(const Plan& plan, const Item& item, const Json& fields) {
  std::string line = JsonLine(fields);
  if (!item.fields) return line;
  LAYERTAP_ASSIGN_OR_RETURN(const TableRow columns, plan.items.FieldsOf(item));
  return line.insert(line.rfind('}'), ", \"fields\": " + ToJson(columns));
}

// A class is a number in WebDataset, unless someone has written a name.
Json ClassJson(std::string_view text) {
  int number = 0;
  return absl::SimpleAtoi(text, &number) && absl::StrCat(number) == text ? Json(number)
                                                                         : Json(AsUtf8(text));
}

absl::StatusOr<std::string> ItemLine(const Plan& plan, const Recipe& recipe, int64_t index,
                                     int64_t row) {
  const Item item = plan.items[index];
  const Outcome& outcome = plan.outcomes[index];
  Json fields;
  fields["row"] = row;
  AddPathAndLabels(plan, index, fields);
  const Source::Kind kind = plan.items.sources()[item.source].kind;
  if (kind == Source::Kind::kArrays) fields["index"] = item.position;
  if (kind == Source::Kind::kTar) fields["key"] = AsUtf8(SampleKey(item.key));
  if (item.cls) fields["cls"] = ClassJson(*item.cls);
  if (item.txt) fields["txt"] = AsUtf8(*item.txt);
  recipe.AddToItem({.width = outcome.width,
                    .height = outcome.height,
                    .box = item.box,
                    .tokens = outcome.tokens,
                    .cut = outcome.cut},
                   fields);
  if (item.null) fields["null"] = true;
  if (outcome.non_finite) fields["non_finite"] = true;
  if (outcome.vanished) fields["vanished"] = true;
  return LineOf(plan, item, fields);
}

// The first item of each block of lines, and the number of rows before it. A block ends early if
// its items have long texts.
std::vector<std::pair<int64_t, int64_t>> BlocksOfLines(const Plan& plan, int64_t block_bytes) {
  constexpr int64_t kBytesBesideTexts = 200;
  std::vector<std::pair<int64_t, int64_t>> starts;
  for (int64_t index = 0, row = 0, bytes = block_bytes; index < plan.items.size(); ++index) {
    if (bytes >= block_bytes) {
      starts.emplace_back(index, row);
      bytes = 0;
    }
    const Item item = plan.items[index];
    bytes += kBytesBesideTexts + item.key.size() + item.txt.value_or("").size() +
             (item.fields ? item.fields->size : 0);
    row += plan.outcomes[index].done();
  }
  return starts;
}

// `line` gives the text of an item and its row, which may be empty. Several threads call it at
// once.
absl::Status WriteLines(const Plan& plan, const std::string& path, int threads,
                        const std::function<absl::StatusOr<std::string>(int64_t, int64_t)>& line) {
  constexpr int64_t kBlockBytes = 1 << 18;
  LAYERTAP_ASSIGN_OR_RETURN(const File file, File::Create(path));
  const std::vector<std::pair<int64_t, int64_t>> starts = BlocksOfLines(plan, kBlockBytes);
  OrderedLoop loop = OrderedLoop::ForBlocks(threads, kBlockBytes);
  std::vector<std::string> texts(loop.slots());
  int64_t offset = 0;
  const auto format = [&](int64_t block, int slot) {
    const int64_t end =
        block + 1 < std::ssize(starts) ? starts[block + 1].first : plan.items.size();
    texts[slot].clear();
    for (auto [index, row] = starts[block]; index < end; row += plan.outcomes[index++].done()) {
      LAYERTAP_ASSIGN_OR_RETURN(const std::string text, line(index, row));
      texts[slot] += text;
    }
    return absl::OkStatus();
  };
  const auto write = [&](int64_t /*block*/, int slot) {
    return file.WriteAt(std::exchange(offset, offset + std::ssize(texts[slot])), texts[slot]);
  };
  LAYERTAP_RETURN_IF_ERROR(loop.Run(std::ssize(starts), {format, write}));
  return file.Sync();
}

}  // namespace

std::string ManifestText(const Plan& plan, std::string_view present) {
  const FeatureSpec& spec = plan.spec;
  Json manifest = {{"format", kFormatName},
                   {"format_version", plan.format_version},
                   {"complete", plan.complete},
                   {"model", {{"name", AsUtf8(spec.model_name)}, {"hash", spec.model_hash}}},
                   {"preprocessing", RecipeJson(*RecipeOf(spec))},
                   {"precision", spec.precision},
                   {"file_format", FormatName(spec.layout.format)},
                   {"taps", TapsJson(spec)},
                   {"files", FilesJson(plan.finished.files)}};
  if (plan.complete) {
    const JobCounts counts = Count(plan);
    manifest["backends"] = plan.backends;
    manifest["builds"] = plan.builds;
    manifest["rows"] = counts.rows;
    manifest["skipped"] = counts.skipped;
    manifest["vanished_rows"] = counts.vanished;
    manifest["non_finite_rows"] = counts.non_finite;
    if (std::holds_alternative<TextPreprocessing>(spec.recipe)) manifest["cut_rows"] = counts.cut;
  }
  std::string text = manifest.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
  constexpr std::array kOnlyWhenComplete = {"backends", "builds",        "rows",
                                            "skipped",  "vanished_rows", "non_finite_rows"};
  auto added = nlohmann::ordered_json::parse(present, nullptr, false);
  if (!added.is_object()) return text;
  for (const auto& field : manifest.items()) added.erase(field.key());
  for (const char* field : kOnlyWhenComplete) added.erase(field);
  if (std::holds_alternative<TextPreprocessing>(spec.recipe)) added.erase("cut_rows");
  if (added.empty()) return text;
  auto both = nlohmann::ordered_json::parse(text);
  both.update(added);
  return both.dump(2) + "\n";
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
      files.push_back({name, sized ? entry["bytes"].get<int64_t>() : -1,
                       Digest::FromHex(text(entry, "xxh128"))});
    }
  }
  for (const std::string_view list : {kItemsFile, kSkippedFile}) {
    if (std::ranges::count(files, list, &WrittenFile::name) == 0)
      files.push_back({std::string(list)});
  }
  return files;
}

bool ItemsWereEdited(const Plan& plan, const std::string& path) {
  constexpr std::array<std::string_view, 12> kFields = {
      "row", "path",  "path_base64", "index", "key",        "cls",
      "txt", "width", "height",      "crop",  "non_finite", "vanished"};
  const std::shared_ptr<const Recipe> recipe = RecipeOf(plan.spec);
  std::ifstream file(path);
  int64_t row = 0;
  int64_t index = 0;
  for (std::string line; std::getline(file, line); ++row, ++index) {
    Json found = Json::parse(line, nullptr, false);
    if (!found.is_object() || found["row"] != row) return true;
    for (const auto& field : found.items()) {
      if (std::ranges::count(kFields, field.key()) == 0) return true;
    }
    // An unfinished plan no longer says what the last finished one held.
    if (!plan.complete) continue;
    while (index < plan.items.size() && !plan.outcomes[index].done()) ++index;
    if (index == plan.items.size()) return true;
    Json written = Json::parse(ItemLine(plan, *recipe, index, row).value_or("{}"));
    // Format 1 had none.
    written.erase("label");
    found["crop"] = written["crop"];
    if (found != written) return true;
  }
  return file.is_open() && plan.complete && row != Count(plan).rows;
}

absl::Status WriteItems(const Plan& plan, const std::string& path, int threads) {
  const std::shared_ptr<const Recipe> recipe = RecipeOf(plan.spec);
  return WriteLines(plan, path, threads, [&](int64_t index, int64_t row) {
    return plan.outcomes[index].done() ? ItemLine(plan, *recipe, index, row) : "";
  });
}

absl::Status WriteSkipped(const Plan& plan, const std::string& path) {
  return WriteLines(plan, path, /*threads=*/1,
                    [&](int64_t index, int64_t /*row*/) -> absl::StatusOr<std::string> {
                      if (!plan.outcomes[index].skipped()) return "";
                      Json fields;
                      AddPathAndLabels(plan, index, fields);
                      fields["reason"] = AsUtf8(WithFlags(plan.reasons.at(index)));
                      return LineOf(plan, plan.items[index], fields);
                    });
}

}  // namespace layertap
