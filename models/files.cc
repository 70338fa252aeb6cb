#include "layertap/models/files.h"

#include <sys/stat.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/models/checkpoint/checkpoint.h"
#include "layertap/models/libraries/libraries.h"

namespace layertap::models {
namespace {

constexpr const char* kAdapter = "adapter_config.json";

absl::StatusOr<Config> ReadJson(const std::string& path, const OnFile& on_file) {
  if (on_file) on_file(path);
  return Config::Read(path);
}

absl::StatusOr<Config> ReadConfigOf(const FindFile& find, const OnFile& on_file) {
  LAYERTAP_ASSIGN_OR_RETURN(const std::string path, find({"config.json"}));
  return ReadJson(path, on_file);
}

// As `find`, with `rare` before `usual`. Where all are absent or out of reach, the error is about
// the usual ones.
absl::StatusOr<std::string> FindPreferring(const FindFile& find, const std::string& rare,
                                           const std::vector<std::string>& usual) {
  std::vector<std::string> names = {rare};
  names.insert(names.end(), usual.begin(), usual.end());
  absl::StatusOr<std::string> path = find(names);
  const bool offline = absl::IsFailedPrecondition(path.status()) &&
                       absl::StrContains(path.status().message(), "HF_HUB_OFFLINE");
  return absl::IsNotFound(path.status()) || offline ? find(usual) : path;
}

absl::Status RefuseAdapter(const std::string& path) {
  return InvalidArgument(
      Quote(path),
      " describes an adapter, such as LoRA, which changes the weights and is not applied here. "
      "Merge it with PEFT's merge_and_unload() and save the result, or for the model without it, "
      "give the base's file with options.weights");
}

bool IsOfTimm(Config config) {
  return config.Has("architecture") &&
         (!config.Has("model_type") || config.Shown("model_type") == "'timm_wrapper'" ||
          config.Has("pretrained_cfg"));
}

void AddContext(PreprocessingGaps& gaps, const std::string& path) {
  for (absl::Status* gap : {&gaps.geometry, &gaps.interpolation, &gaps.colours}) {
    *gap = WithContext(*gap, Quote(path));
  }
}

// The code kNotFound means that the model has no processor for images.
absl::Status ReadProcessorOf(const FindFile& find, const Config& config, const OnFile& on_file,
                             Architecture& architecture) {
  // transformers 5 nests the images' part in the file of a processor for images and text, and
  // prefers that.
  const std::vector<std::string> plain = {"preprocessor_config.json"};
  LAYERTAP_ASSIGN_OR_RETURN(std::string path, FindPreferring(find, "processor_config.json", plain));
  absl::StatusOr<Config> json = ReadJson(path, on_file);
  if (json.ok() && path.ends_with("/processor_config.json")) {
    if (!json->Has("image_processor")) {
      LAYERTAP_ASSIGN_OR_RETURN(path, find(plain));
      json = ReadJson(path, on_file);
    } else if (json->IsObject("image_processor")) {
      json = json->Child("image_processor");
    } else {
      json = InvalidArgument(Quote(path), ": its image_processor is not an object");
    }
  }
  if (json.ok()) {
    ReadProcessor(*json, config, architecture);
    AddContext(architecture.gaps, path);
  } else {
    architecture.gaps = PreprocessingGaps::Everywhere(json.status());
    architecture.GiveUpGeometry(json.status());
  }
  return absl::OkStatus();
}

// The names of the weights that a config states, or none.
absl::StatusOr<std::vector<std::string>> StatedWeightNames(Config config) {
  const std::string name(config.Text("transformers_weights"));
  if (name.empty()) {
    LAYERTAP_RETURN_IF_ERROR(config.status());
    return std::vector<std::string>();
  }
  const bool is_index = name.ends_with(".safetensors.index.json");
  if ((!is_index && !name.ends_with(".safetensors")) || name.starts_with('/') ||
      absl::StrContains("/" + name, "/../") || absl::StrContains(name, '\0') ||
      (is_index && absl::StrContains(name, '/'))) {
    config.Invalid("transformers_weights", "a safetensors file or index in the model's folder");
    return config.status();
  }
  return std::vector{name};
}

// Those that timm fetches from the hub in place of the usual ones, or none.
std::vector<std::string> TimmWeightNames(Config config) {
  const std::string name(config.Child("pretrained_cfg").Text("hf_hub_filename"));
  if (name.empty() || name == "pytorch_model.bin" || absl::StrContains(name, '/')) return {};
  if (name == "open_clip_pytorch_model.bin") return {"open_clip_model.safetensors", name};
  if (!name.ends_with(".bin")) return {name};
  return {absl::StrCat(absl::StripSuffix(name, ".bin"), ".safetensors"), name};
}

}  // namespace

PathKind KindOf(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return PathKind::kAbsent;
  return S_ISDIR(status.st_mode) ? PathKind::kFolder : PathKind::kFile;
}

FindFile FilesIn(const std::string& folder) {
  return [folder](const std::vector<std::string>& names) -> absl::StatusOr<std::string> {
    for (const std::string& name : names) {
      std::string path = absl::StrCat(absl::StripSuffix(folder, "/"), "/", name);
      if (KindOf(path) != PathKind::kAbsent) return path;
    }
    return NotFound("the folder ", Quote(folder), " has no ",
                    Printable(absl::StrJoin(names, " or ")));
  };
}

std::vector<std::string> WeightNames() {
  return {"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
          "pytorch_model.bin.index.json"};
}

std::vector<std::string> SideFilesOf(const FindFile& find) {
  absl::StatusOr<Config> config = ReadConfigOf(find, nullptr);
  if (!config.ok() || IsOfTimm(*config)) return {};
  return {kAdapter, "processor_config.json"};
}

absl::StatusOr<Architecture> ReadArchitectureOf(const FindFile& find, const Arguments& arguments,
                                                const OnFile& on_file, std::string_view tower) {
  absl::StatusOr<Config> config = ReadConfigOf(find, on_file);
  if (absl::IsNotFound(config.status())) {
    if (const auto adapter = find({kAdapter}); adapter.ok()) return RefuseAdapter(*adapter);
  }
  LAYERTAP_RETURN_IF_ERROR(config.status());
  if (IsOfTimm(*config)) return TimmArchitecture(*config, arguments);
  if (!config->Has("model_type")) {
    return Unimplemented(
        "its config.json is neither timm's, which has 'architecture', nor transformers', which has "
        "'model_type'");
  }
  LAYERTAP_ASSIGN_OR_RETURN(Architecture architecture,
                            TransformersArchitecture(*config, arguments, tower));
  if (architecture.text) return architecture;
  const absl::Status status = ReadProcessorOf(find, *config, on_file, architecture);
  if (absl::IsNotFound(status)) {
    architecture.notes.push_back(absl::StrCat(
        "there is no preprocessor_config.json, so the preprocessing is that of the published ",
        architecture.name, " models"));
    return architecture;
  }
  LAYERTAP_RETURN_IF_ERROR(status);
  return architecture;
}

absl::StatusOr<Architecture> ReadPreprocessingOf(const FindFile& find, const OnFile& on_file) {
  LAYERTAP_ASSIGN_OR_RETURN(const Config config, ReadConfigOf(find, on_file));
  if (IsOfTimm(config)) return TimmPreprocessing(config);
  Architecture architecture = {.library = Library::kTransformers};
  architecture.channels = config.Fresh().Integer("num_channels", 3);
  architecture.preprocessing.crop_rounding = Preprocessing::CropRounding::kFloor;
  architecture.preprocessing.scaling = Preprocessing::Scaling::kMultiplyF64;
  LAYERTAP_RETURN_IF_ERROR(ReadProcessorOf(find, config, on_file, architecture));
  return architecture;
}

absl::StatusOr<std::string> FindWeightsOf(const FindFile& find, const OnFile& on_file) {
  // A folder that is given as the weights alone needs no config.
  absl::StatusOr<Config> config = ReadConfigOf(find, on_file);
  if (absl::IsNotFound(config.status())) config = Config();
  LAYERTAP_RETURN_IF_ERROR(config.status());
  LAYERTAP_ASSIGN_OR_RETURN(std::vector<std::string> names, StatedWeightNames(*config));
  const bool stated = !names.empty();
  if (!stated) {
    names = TimmWeightNames(*config);
    std::ranges::copy(WeightNames(), std::back_inserter(names));
  }
  absl::StatusOr<std::string> path = FindPreferring(find, kAdapter, names);
  if (stated && absl::IsNotFound(path.status())) {
    return InvalidArgument(path.status().message(), ", which its transformers_weights names");
  }
  if (path.ok() && path->ends_with(absl::StrCat("/", kAdapter))) return RefuseAdapter(*path);
  return path;
}

absl::StatusOr<Contents> ReadWeights(const std::string& path, const FindFile& find,
                                     const OnFile& on_file) {
  if (on_file) on_file(path);
  if (path.ends_with(".json")) {
    LAYERTAP_ASSIGN_OR_RETURN(const std::vector<std::string> shards, ShardNames(path));
    for (const std::string& shard : shards) {
      if (find) LAYERTAP_RETURN_IF_ERROR(find({shard}).status());
      if (on_file) on_file(path.substr(0, path.rfind('/') + 1) + shard);
    }
  }
  return ReadContents(path);
}

}  // namespace layertap::models
