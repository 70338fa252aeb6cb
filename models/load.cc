#include "layertap/models/load.h"

#include <sys/stat.h>

#include <functional>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "layertap/core/errors.h"
#include "layertap/core/memory.h"
#include "layertap/core/text.h"
#include "layertap/graph/model_file.h"
#include "layertap/models/assemble.h"
#include "layertap/models/hub/repository.h"
#include "layertap/models/libraries/config.h"
#include "layertap/models/onnx/import.h"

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

std::vector<std::string> WeightNames() {
  return {"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
          "pytorch_model.bin.index.json"};
}

absl::StatusOr<Checkpoint> ReadWeightsOf(const FindFile& find) {
  LAYERTAP_ASSIGN_OR_RETURN(const std::string path, find(WeightNames()));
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

absl::Status RefusePreprocessLike(const LoadOptions& options) {
  if (options.preprocess_like.empty()) return absl::OkStatus();
  return InvalidArgument("--preprocess-like is only for ONNX models");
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
  LAYERTAP_RETURN_IF_ERROR(RefusePreprocessLike(options));
  return models::Assemble(std::move(architecture), checkpoint,
                          weights.empty() ? WeightSource::kWithConfig : WeightSource::kSeparate);
}

absl::StatusOr<models::HubRepository> OpenOnHub(std::string_view id, const LoadOptions& options,
                                                bool cached_only = false) {
  models::HubOptions hub = models::HubOptions::FromEnvironment();
  hub.offline |= cached_only;
  hub.callbacks = options.callbacks;
  return models::HubRepository::Open(id, std::move(hub));
}

FindFile FilesOf(models::HubRepository& repository) {
  return [&repository](const auto& names) { return repository.Fetch(names); };
}

// Only the preprocessing is set, so the architecture need not be built in.
absl::StatusOr<Architecture> ReadPreprocessingOf(const FindFile& find) {
  LAYERTAP_ASSIGN_OR_RETURN(const std::string path, find({"config.json"}));
  LAYERTAP_ASSIGN_OR_RETURN(const Json config, models::ReadJsonObject(path));
  if (config.Find("architecture") != nullptr) return models::TimmPreprocessing(config);
  Architecture architecture;
  architecture.name = models::Config(config).Text("model_type");
  architecture.preprocessing.crop_rounding = Preprocessing::CropRounding::kFloor;
  architecture.preprocessing.scaling = Preprocessing::Scaling::kMultiplyF64;
  LAYERTAP_RETURN_IF_ERROR(ReadProcessorOf(find, architecture));
  if (!architecture.notes.empty()) return NotFound("it has no preprocessor_config.json");
  return architecture;
}

absl::StatusOr<Architecture> FindPreprocessing(const std::string& spec,
                                               const LoadOptions& options) {
  const PathKind kind = KindOf(spec);
  if (kind == PathKind::kFolder) return ReadPreprocessingOf(FilesIn(spec));
  if (kind == PathKind::kFile) {
    LAYERTAP_ASSIGN_OR_RETURN(const Model saved, LoadModelFile(spec));
    if (!saved.preprocessing()) return InvalidArgument("it has no preprocessing");
    return Architecture{.preprocessing = *saved.preprocessing()};
  }
  const std::string_view name = std::string_view(spec).substr(spec.find(':') + 1);
  if (spec.starts_with("timm:")) return models::TimmArchitecture(name);
  if (spec.starts_with("torchvision:")) return models::TorchvisionArchitecture(name);
  if (!models::IsHubId(spec)) return NotFound("there is no such model");
  LAYERTAP_ASSIGN_OR_RETURN(models::HubRepository repository, OpenOnHub(spec, options));
  absl::StatusOr<Architecture> like = ReadPreprocessingOf(FilesOf(repository));
  if (like.ok()) repository.Pin();
  return like;
}

absl::StatusOr<Model> LoadOnnx(const std::string& path, onnx::ImportOptions import,
                               const LoadOptions& options) {
  if (!options.weights.empty() || options.seed) {
    return InvalidArgument("an ONNX model takes no other weights");
  }
  import.input_shapes = options.input_shapes;
  const auto& size = options.image_size;
  if (size) import.image_size = {size->height, size->width};
  if (options.preprocess_like.empty()) return onnx::Import(path, import);

  absl::StatusOr<Architecture> like = FindPreprocessing(options.preprocess_like, options);
  LAYERTAP_RETURN_IF_ERROR(
      WithContext(like.status(), "--preprocess-like ", Quote(options.preprocess_like)));
  const Preprocessing& p = like->preprocessing;
  if (size && (size->height != p.height || size->width != p.width)) {
    LAYERTAP_RETURN_IF_ERROR(like->SetImageSize({size->height, size->width}));
  }
  import.image_size = {p.height, p.width};
  LAYERTAP_ASSIGN_OR_RETURN(const Model model, onnx::Import(path, import));
  return model.WithPreprocessing(p);
}

std::vector<std::string> OnnxNames() { return {"onnx/model.onnx", "model.onnx"}; }

// `refusal` says why the files are no built-in model.
absl::StatusOr<Model> LoadOnnxAmong(const FindFile& find, const absl::Status& refusal,
                                    const LoadOptions& options) {
  const absl::StatusOr<std::string> path = find(OnnxNames());
  if (absl::IsNotFound(path.status())) return refusal;
  if (!path.ok()) {
    return absl::Status(
        refusal.code(),
        absl::StrCat(refusal.message(), "\nIts ONNX file, if any: ", path.status().message()));
  }
  const std::string folder = path->ends_with("/onnx/model.onnx") ? "onnx/" : "";
  // External data that is absent is named when it is opened.
  const auto fetch = [&](const std::string& data) {
    const absl::Status status = find({folder + data}).status();
    return absl::IsNotFound(status) ? absl::OkStatus() : status;
  };
  LAYERTAP_ASSIGN_OR_RETURN(const Model model, LoadOnnx(*path, {.fetch = fetch}, options));
  return model.WithNote(absl::StrCat("loaded its ", folder, "model.onnx"));
}

absl::StatusOr<Model> LoadFiles(const FindFile& find, const LoadOptions& options) {
  absl::StatusOr<Architecture> architecture = ReadArchitectureOf(find);
  const bool has_architecture = architecture.ok();
  absl::StatusOr<Model> model =
      has_architecture ? Finish(*std::move(architecture), find, options) : architecture.status();
  if (!options.weights.empty() || options.seed) return model;
  // Weights that lack a shard or a tensor are damaged, and no reason to load another model.
  const bool is_absent = absl::IsNotFound(model.status()) &&
                         (!has_architecture || absl::IsNotFound(find(WeightNames()).status()));
  if (!is_absent && !absl::IsUnimplemented(model.status())) return model;
  return LoadOnnxAmong(find, model.status(), options);
}

absl::StatusOr<Model> LoadFromHub(std::string_view id, const LoadOptions& options) {
  LAYERTAP_ASSIGN_OR_RETURN(models::HubRepository repository, OpenOnHub(id, options));
  bool hub_failed = false;
  const FindFile watched = [&](const std::vector<std::string>& names) {
    absl::StatusOr<std::string> path = repository.Fetch(names);
    hub_failed |= !path.ok() && !absl::IsNotFound(path.status());
    return path;
  };
  absl::StatusOr<Model> model = LoadFiles(watched, options);
  if (model.ok()) repository.Pin();
  if (model.ok() || !hub_failed || !options.weights.empty() || options.seed) return model;
  LAYERTAP_ASSIGN_OR_RETURN(models::HubRepository in_cache, OpenOnHub(id, options, true));
  const FindFile cached = FilesOf(in_cache);
  const absl::StatusOr<std::string> onnx = cached(OnnxNames());
  if (!onnx.ok()) return model;
  // Other weights would give another model, so the cache must know that there are none.
  if (absl::IsNotFound(cached(WeightNames()).status())) {
    return LoadOnnxAmong(cached, model.status(), options);
  }
  return absl::Status(
      model.status().code(),
      absl::StrCat(model.status().message(), "\nTo use its cached ONNX file instead, give ",
                   Printable(*onnx)));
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
  if (path.ends_with(".onnx")) return LoadOnnx(path, {}, options);
  for (const std::string_view suffix : {".safetensors", ".pt", ".pth", ".bin", ".ckpt", ".json"}) {
    if (!path.ends_with(suffix)) continue;
    return InvalidArgument(
        "this file is not a whole model. Give the folder with its config.json, "
        "or an architecture such as timm:resnet50 with --weights FILE");
  }
  LAYERTAP_ASSIGN_OR_RETURN(Model model, LoadModelFile(path));
  LAYERTAP_RETURN_IF_ERROR(RefusePreprocessLike(options));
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
  constexpr std::string_view kNoModel =
      "it is neither a file, a folder, a hub id such as timm/resnet50.a1_in1k, nor an architecture "
      "such as timm:resnet50 or torchvision:vit_b_16";
  if (!models::IsHubId(spec)) return NotFound(kNoModel);
  if (spec.find('/') < spec.find('@')) return LoadFromHub(spec, options);
  // A word without an owner is more often a mistake than an id, until the hub shows otherwise.
  if (models::TimmArchitecture(std::string_view(spec)).ok() ||
      models::TorchvisionArchitecture(spec).ok()) {
    return NotFound(kNoModel);
  }
  LAYERTAP_ASSIGN_OR_RETURN(models::HubRepository repository, OpenOnHub(spec, options));
  const absl::Status config = repository.Fetch({"config.json"}).status();
  return config.ok() ? LoadFromHub(spec, options) : NotFound(kNoModel, "\n", config.message());
}

}  // namespace

absl::StatusOr<Model> LoadModel(std::string_view spec, const LoadOptions& options) try {
  absl::StatusOr<Model> model = Load(std::string(spec), options);
  LAYERTAP_RETURN_IF_ERROR(WithContext(model.status(), "cannot load the model ", Quote(spec)));
  return model;
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

}  // namespace layertap
