#include "layertap/models/load.h"

#include <sys/stat.h>

#include <functional>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/graph/model_file.h"
#include "layertap/models/assemble.h"
#include "layertap/models/hub/repository.h"

namespace layertap {
namespace {

using models::Architecture;
using models::Json;
using models::WeightSource;

// Gives the local path of the first of these files that a model has, or the code kNotFound.
using FindFile = std::function<absl::StatusOr<std::string>(const std::vector<std::string>&)>;

enum class PathKind { kAbsent, kFolder, kFile };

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

absl::StatusOr<Checkpoint> ReadWeightsOf(const FindFile& find) {
  LAYERTAP_ASSIGN_OR_RETURN(const std::string path,
                            find({"model.safetensors", "model.safetensors.index.json",
                                  "pytorch_model.bin", "pytorch_model.bin.index.json"}));
  if (path.ends_with(".json")) {
    LAYERTAP_ASSIGN_OR_RETURN(const std::vector<std::string> shards, ShardNames(path));
    for (const std::string& shard : shards) LAYERTAP_RETURN_IF_ERROR(find({shard}).status());
  }
  return ReadCheckpoint(path);
}

absl::Status ReadProcessorOf(const FindFile& find, Architecture& architecture) {
  const absl::StatusOr<std::string> path =
      find({"preprocessor_config.json", "processor_config.json"});
  if (absl::IsNotFound(path.status())) {
    architecture.notes.push_back(absl::StrCat(
        "there is no preprocessor_config.json, so the preprocessing is that of the published ",
        architecture.name, " models"));
    return absl::OkStatus();
  }
  LAYERTAP_RETURN_IF_ERROR(path.status());
  LAYERTAP_ASSIGN_OR_RETURN(const Json json, models::ReadJsonObject(*path));
  // transformers 5 nests the images' part of a processor for both images and text.
  const Json* images =
      path->ends_with("/processor_config.json") ? json.Find("image_processor") : &json;
  if (images == nullptr) return InvalidArgument(Quote(*path), " has no image_processor");
  return WithContext(models::ReadProcessor(*images, architecture), Quote(*path));
}

absl::StatusOr<Architecture> ReadArchitectureOf(const FindFile& find) {
  LAYERTAP_ASSIGN_OR_RETURN(const std::string path, find({"config.json"}));
  LAYERTAP_ASSIGN_OR_RETURN(const Json config, models::ReadJsonObject(path));
  if (config.Find("architecture") != nullptr) return models::TimmArchitecture(config);
  if (config.Find("model_type") == nullptr) {
    return InvalidArgument(Quote(path),
                           " is neither timm's, which has 'architecture', nor "
                           "transformers', which has 'model_type'");
  }
  LAYERTAP_ASSIGN_OR_RETURN(Architecture architecture, models::TransformersArchitecture(config));
  LAYERTAP_RETURN_IF_ERROR(ReadProcessorOf(find, architecture));
  return architecture;
}

// `find` serves the weights unless the options name some.
absl::StatusOr<Model> Finish(Architecture architecture, const FindFile& find,
                             const LoadOptions& options) {
  const Preprocessing& own = architecture.preprocessing;
  if (const auto& size = options.image_size;
      size && (size->height != own.height || size->width != own.width)) {
    LAYERTAP_RETURN_IF_ERROR(architecture.SetImageSize({size->height, size->width}));
  }
  const std::string& weights = options.weights;
  if (options.seed) {
    if (!weights.empty()) return InvalidArgument("give either weights or a seed, not both");
    Checkpoint seeded = {.notes = {"the weights are random, so the features mean nothing"}};
    LAYERTAP_ASSIGN_OR_RETURN(seeded.tensors,
                              SeededWeights(models::ParametersOf(architecture), *options.seed));
    return models::Assemble(std::move(architecture), seeded, WeightSource::kWithConfig);
  }
  LAYERTAP_ASSIGN_OR_RETURN(const Checkpoint checkpoint,
                            weights.empty()                        ? ReadWeightsOf(find)
                            : KindOf(weights) == PathKind::kFolder ? ReadWeightsOf(FilesIn(weights))
                                                                   : ReadCheckpoint(weights));
  return models::Assemble(std::move(architecture), checkpoint,
                          weights.empty() ? WeightSource::kWithConfig : WeightSource::kSeparate);
}

absl::StatusOr<Model> LoadFiles(const FindFile& find, const LoadOptions& options) {
  LAYERTAP_ASSIGN_OR_RETURN(Architecture architecture, ReadArchitectureOf(find));
  return Finish(std::move(architecture), find, options);
}

absl::StatusOr<Model> LoadFromHub(std::string_view id, const LoadOptions& options) {
  models::HubOptions hub = models::HubOptions::FromEnvironment();
  hub.callbacks = options.callbacks;
  LAYERTAP_ASSIGN_OR_RETURN(auto repository, models::HubRepository::Open(id, std::move(hub)));
  return LoadFiles([&](const auto& names) { return repository.Fetch(names); }, options);
}

absl::StatusOr<Model> LoadNamed(std::string_view spec, const LoadOptions& options) {
  const bool timm = spec.starts_with("timm:");
  const std::string_view name = spec.substr(spec.find(':') + 1);
  if (timm && name.find('.') != std::string_view::npos) {
    return InvalidArgument("a name with a tag is a hub id: use ",
                           Quote(absl::StrCat("timm/", name)));
  }
  LAYERTAP_ASSIGN_OR_RETURN(
      Architecture architecture,
      timm ? models::TimmArchitecture(name) : models::TorchvisionArchitecture(name));
  if (options.weights.empty() && !options.seed) {
    return InvalidArgument(
        "an architecture has no weights of its own: give a checkpoint with "
        "--weights, or use a hub id such as timm/resnet50.a1_in1k");
  }
  return Finish(std::move(architecture), nullptr, options);
}

absl::StatusOr<Model> LoadFile(const std::string& path, const LoadOptions& options) {
  for (const std::string_view suffix : {".safetensors", ".pt", ".pth", ".bin", ".ckpt", ".json"}) {
    if (!path.ends_with(suffix)) continue;
    return InvalidArgument(
        "this file is not a whole model. Give the folder with its config.json, "
        "or an architecture such as timm:resnet50 with --weights FILE");
  }
  LAYERTAP_ASSIGN_OR_RETURN(Model model, LoadModelFile(path));
  if (!options.weights.empty() || options.seed)
    return InvalidArgument("a saved model takes no other weights");
  const auto& own = model.preprocessing();
  if (const auto& size = options.image_size;
      size && (!own || size->height != own->height || size->width != own->width)) {
    return InvalidArgument("a saved model's image size is fixed: export it again at the new size");
  }
  return model;
}

absl::StatusOr<Model> Load(const std::string& spec, const LoadOptions& options) {
  const PathKind kind = KindOf(spec);
  if (kind == PathKind::kFolder) return LoadFiles(FilesIn(spec), options);
  if (kind == PathKind::kFile) return LoadFile(spec, options);
  if (spec.starts_with("timm:") || spec.starts_with("torchvision:"))
    return LoadNamed(spec, options);
  if (spec.ends_with(".ltap") || spec.ends_with(".onnx")) return NotFound("there is no such file");
  if (models::IsHubId(spec)) return LoadFromHub(spec, options);
  return NotFound(
      "it is neither a file, a folder, a hub id such as timm/resnet50.a1_in1k, nor an architecture "
      "such as timm:resnet50 or torchvision:vit_b_16");
}

}  // namespace

absl::StatusOr<Model> LoadModel(std::string_view spec, const LoadOptions& options) {
  absl::StatusOr<Model> model = Load(std::string(spec), options);
  LAYERTAP_RETURN_IF_ERROR(WithContext(model.status(), "cannot load the model ", Quote(spec)));
  return model;
}

}  // namespace layertap
