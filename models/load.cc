#include "layertap/models/load.h"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <utility>
#include <vector>

#include "absl/strings/strip.h"
#include "layertap/core/errors.h"
#include "layertap/core/memory.h"
#include "layertap/core/text.h"
#include "layertap/graph/graph.h"
#include "layertap/graph/model_file.h"
#include "layertap/graph/sizes.h"
#include "layertap/models/assemble.h"
#include "layertap/models/files.h"
#include "layertap/models/hub/repository.h"
#include "layertap/models/libraries/libraries.h"
#include "layertap/models/onnx/import.h"
#include "layertap/models/photos.h"
#include "layertap/models/texts.h"

namespace layertap {
namespace {

using models::Architecture;
using models::ArchitectureNamed;
using models::FilesIn;
using models::FindFile;
using models::KindOf;
using models::PathKind;
using models::WeightNames;
using models::WeightSource;

constexpr std::string_view kOnnxAdvice =
    ". Export the model with torch.onnx.export, and give the .onnx file instead. In Python, "
    "layertap.from_torch takes the module itself";

bool ChangesWeights(const LoadOptions& options) {
  return !options.weights.empty() || options.seed || !options.weights_key.empty() ||
         !options.model_args.empty();
}

// `kind` is a model that is whole in itself.
absl::Status RefuseChanges(std::string_view kind, const LoadOptions& options) {
  if (!ChangesWeights(options)) return absl::OkStatus();
  return InvalidArgument(kind, " takes no ",
                         !options.model_args.empty()    ? "options.model_args"
                         : !options.weights_key.empty() ? "options.weights_key"
                                                        : "other weights");
}

absl::Status RefusePreprocessLike(const LoadOptions& options) {
  if (options.preprocess_like.empty()) return absl::OkStatus();
  return InvalidArgument(
      "options.preprocess_like is only for ONNX models, and for those whose own preprocessing "
      "cannot be "
      "followed");
}

// `kind` is a model without a tokenizer.
absl::Status RefuseOptionsOfTexts(std::string_view kind, const LoadOptions& options) {
  if (options.tower == "text") return InvalidArgument(kind, " has no text tower");
  if (!options.max_tokens && !options.prompt) return absl::OkStatus();
  return InvalidArgument(kind, " takes no texts, and so no ",
                         options.max_tokens ? "options.max_tokens" : "options.prompt");
}

absl::Status RefuseOptionsOfPictures(const LoadOptions& options) {
  if (options.tower == "image") return InvalidArgument("a model of texts has no image tower");
  if (!options.image_size && options.preprocess_like.empty()) return absl::OkStatus();
  return InvalidArgument("a model of texts takes no ",
                         options.image_size ? "options.image_size" : "options.preprocess_like");
}

models::TextChoices TextChoicesOf(const LoadOptions& options) {
  return {options.max_tokens, options.prompt, !options.weights.empty()};
}

// For an architecture or an option that is not implemented.
absl::Status WithOnnxAdvice(const absl::Status& status, const LoadOptions& options) {
  // What the user has typed is more likely a slip.
  if (!absl::IsUnimplemented(status) || !options.model_args.empty()) return status;
  return Unimplemented(status.message(), kOnnxAdvice);
}

absl::StatusOr<Model> LoadSaved(const std::string& path, const LoadOptions& options) {
  if (options.on_file) options.on_file(path);
  return LoadModelFile(path);
}

bool NamesArchitecture(std::string_view spec) {
  return spec.starts_with("timm:") || spec.starts_with("torchvision:");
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

absl::StatusOr<Architecture> FindPreprocessing(const std::string& spec,
                                               const LoadOptions& options) {
  const PathKind kind = KindOf(spec);
  if (kind == PathKind::kFolder) return models::ReadPreprocessingOf(FilesIn(spec), options.on_file);
  if (kind == PathKind::kFile) {
    if (spec.ends_with(".onnx")) return InvalidArgument("an ONNX file has no preprocessing");
    LAYERTAP_ASSIGN_OR_RETURN(const Model saved, LoadSaved(spec, options));
    if (!saved.preprocessing()) return InvalidArgument("it has no preprocessing");
    return Architecture{.preprocessing = *saved.preprocessing()};
  }
  if (NamesArchitecture(spec)) {
    absl::StatusOr<Architecture> architecture = ArchitectureNamed(spec);
    if (!absl::IsUnimplemented(architecture.status())) return architecture;
    return InvalidArgument(architecture.status().message(),
                           ". Give the hub id or the folder of its weights instead, or all of "
                           "options.mean, options.std, options.interpolation and options.fit");
  }
  if (!models::IsHubId(spec)) return NotFound("there is no such model");
  LAYERTAP_ASSIGN_OR_RETURN(models::HubRepository repository, OpenOnHub(spec, options));
  absl::StatusOr<Architecture> like =
      models::ReadPreprocessingOf(FilesOf(repository), options.on_file);
  if (like.ok()) repository.Pin();
  return like;
}

// Applies the options that bear on the preprocessing.
absl::Status Adjust(Architecture& architecture, const LoadOptions& options) {
  models::PreprocessingGaps& gaps = architecture.gaps;
  architecture.any_size = options.any_size;
  if (options.replaced.geometry) gaps.geometry = absl::OkStatus();
  if (options.replaced.interpolation) gaps.interpolation = absl::OkStatus();
  if (options.replaced.colours) gaps.colours = absl::OkStatus();
  const Preprocessing& own = architecture.preprocessing;
  const auto& size = options.image_size;
  if (!size || (size->height == own.height && size->width == own.width)) return absl::OkStatus();
  return architecture.SetImageSize({size->height, size->width});
}

absl::StatusOr<Architecture> PreprocessingLike(const LoadOptions& options) {
  absl::StatusOr<Architecture> like = FindPreprocessing(options.preprocess_like, options);
  absl::Status status = like.ok() ? Adjust(*like, options) : like.status();
  if (status.ok()) status = models::DescribeGaps(like->gaps);
  LAYERTAP_RETURN_IF_ERROR(
      WithContext(status, "options.preprocess_like ", Quote(options.preprocess_like)));
  return like;
}

// `find` serves the weights unless the options name some. It is empty for a bare architecture.
absl::StatusOr<Model> WithWeights(Architecture& architecture, const FindFile& find,
                                  const LoadOptions& options) {
  const bool separate = !options.weights.empty();
  if (options.seed) {
    if (separate) return InvalidArgument("give either weights or a seed, not both");
    architecture.notes.emplace_back("the weights are random, so the features mean nothing");
    LAYERTAP_ASSIGN_OR_RETURN(const TensorMap seeded,
                              SeededWeights(models::ParametersOf(architecture), *options.seed));
    return models::Assemble(architecture, models::ContentsOf(seeded), WeightSource::kWithConfig);
  }
  const bool in_folder = separate && KindOf(options.weights) == PathKind::kFolder;
  const FindFile files = in_folder ? FilesIn(options.weights) : separate ? FindFile() : find;
  if (!files && !separate) return models::AssembleWithoutWeights(architecture);
  std::string path = options.weights;
  if (files) {
    LAYERTAP_ASSIGN_OR_RETURN(path, models::FindWeightsOf(files, options.on_file));
  }
  LAYERTAP_ASSIGN_OR_RETURN(const models::Contents contents,
                            models::ReadWeights(path, files, options.on_file));
  return models::Assemble(architecture, contents,
                          separate ? WeightSource::kSeparate : WeightSource::kWithConfig,
                          options.weights_key, options.on_weight_key);
}

// A folder that is given as the weights may have a config that describes another network.
absl::Status CheckConfigOfWeights(const Architecture& architecture, const Model& model,
                                  LoadOptions options) {
  if (options.weights.empty() || KindOf(options.weights) != PathKind::kFolder)
    return absl::OkStatus();
  const FindFile files = FilesIn(options.weights);
  absl::StatusOr<Architecture> own = models::ReadArchitectureOf(files, {}, nullptr, options.tower);
  if (!own.ok() || own->text.has_value() != architecture.text.has_value()) return absl::OkStatus();
  own->text = architecture.text;
  if (!own->text) {
    const Dims dims = model.inputs()[0].type.dims;
    options.image_size = {static_cast<int>(dims[2].size), static_cast<int>(dims[3].size)};
    if (!Adjust(*own, options).ok()) return absl::OkStatus();
  }
  const absl::StatusOr<Model> theirs = WithWeights(*own, files, options);
  const auto same_op = [](const Node& a, const Node& b) {
    return ToString(a.op) == ToString(b.op) && a.operands == b.operands &&
           a.type.dims == b.type.dims;
  };
  if (!theirs.ok() || std::ranges::equal(theirs->graph().nodes, model.graph().nodes, same_op))
    return absl::OkStatus();
  return InvalidArgument("the config.json in ", Quote(options.weights),
                         " describes another network: give that folder as the model, or else the "
                         "file of its weights as options.weights");
}

absl::StatusOr<Model> Finish(Architecture architecture, const FindFile& find,
                             const LoadOptions& options) {
  if (architecture.text) {
    LAYERTAP_ASSIGN_OR_RETURN(Model model, WithWeights(architecture, find, options));
    LAYERTAP_RETURN_IF_ERROR(CheckConfigOfWeights(architecture, model, options));
    return model;
  }
  LAYERTAP_RETURN_IF_ERROR(RefuseOptionsOfTexts("this model of pictures", options));
  const bool borrows = !options.preprocess_like.empty() && !architecture.gaps.empty();
  if (borrows) {
    LAYERTAP_ASSIGN_OR_RETURN(const Architecture like, PreprocessingLike(options));
    architecture.preprocessing = like.preprocessing;
    architecture.assumed_release = like.assumed_release;
    architecture.gaps = {};
  }
  LAYERTAP_RETURN_IF_ERROR(Adjust(architecture, options));
  LAYERTAP_ASSIGN_OR_RETURN(const Model model, WithWeights(architecture, find, options));
  LAYERTAP_RETURN_IF_ERROR(CheckConfigOfWeights(architecture, model, options));
  if (!borrows) LAYERTAP_RETURN_IF_ERROR(RefusePreprocessLike(options));
  return models::WithPreprocessingOf(architecture, model);
}

absl::StatusOr<Model> LoadOnnx(const std::string& path, onnx::ImportOptions import,
                               const LoadOptions& options) {
  LAYERTAP_RETURN_IF_ERROR(RefuseChanges("an ONNX model", options));
  LAYERTAP_RETURN_IF_ERROR(RefuseOptionsOfTexts("an ONNX model", options));
  if (options.any_size) {
    return InvalidArgument(
        "an ONNX model has one size, so it cannot keep each picture at its own: choose another "
        "options.fit");
  }
  if (options.on_file) {
    options.on_file(path);
    import.fetch = [&, fetch = import.fetch](const std::string& data) {
      options.on_file(path.substr(0, path.rfind('/') + 1) + data);
      return fetch ? fetch(data) : absl::OkStatus();
    };
  }
  import.input_shapes = options.input_shapes;
  const auto& size = options.image_size;
  if (size) import.image_size = {size->height, size->width};
  if (options.preprocess_like.empty()) return onnx::Import(path, import);

  LAYERTAP_ASSIGN_OR_RETURN(Architecture like, PreprocessingLike(options));
  // Whether pictures become grey follows from the file's own input.
  if (like.channels == 1) like.channels = 3;
  if (like.preprocessing.channels == Preprocessing::Channels::kGrey)
    like.preprocessing.channels = Preprocessing::Channels::kRgb;
  import.image_size = {like.preprocessing.height, like.preprocessing.width};
  LAYERTAP_ASSIGN_OR_RETURN(const Model model, onnx::Import(path, import));
  return models::WithPreprocessingOf(like, model);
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

// A built-in model of texts needs no shapes, so those of named inputs ask for the ONNX file. One
// for input_ids alone does so only if there is such a file.
bool AsksForOnnx(const FindFile& find, const LoadOptions& options) {
  const auto& shapes = options.input_shapes;
  if (shapes.size() > shapes.count("") + shapes.count("input_ids")) return true;
  return shapes.contains("input_ids") && !ChangesWeights(options) &&
         !absl::IsNotFound(find(OnnxNames()).status());
}

absl::StatusOr<Model> LoadFiles(const FindFile& find, const LoadOptions& options) {
  absl::StatusOr<Architecture> architecture =
      models::ReadArchitectureOf(find, options.model_args, options.on_file, options.tower);
  if (architecture.ok() && architecture->text) {
    if (AsksForOnnx(find, options)) {
      return LoadOnnxAmong(find,
                           InvalidArgument("its one input is 'input_ids', in which -1 stands for "
                                           "padding, and it has no ONNX file with others"),
                           options);
    }
    LAYERTAP_RETURN_IF_ERROR(RefuseOptionsOfPictures(options));
    const absl::Status read =
        models::ReadTextsOf(find, TextChoicesOf(options), options.on_file, *architecture);
    if (!read.ok()) architecture = read;
  }
  absl::StatusOr<Model> model = architecture.ok() ? Finish(*architecture, find, options)
                                                  : WithOnnxAdvice(architecture.status(), options);
  if (!options.weights.empty() || options.seed) return model;
  // Weights that lack a shard or a tensor are damaged, and no reason to load another model.
  const bool is_absent =
      absl::IsNotFound(model.status()) &&
      (!architecture.ok() || absl::IsNotFound(models::FindWeightsOf(find, nullptr).status()));
  if (!is_absent && !absl::IsUnimplemented(model.status())) return model;
  if (is_absent && architecture.ok() && options.graph_only &&
      (ChangesWeights(options) || absl::IsNotFound(find(OnnxNames()).status()))) {
    return Finish(*architecture, nullptr, options);
  }
  // The ONNX file is no answer to options that were meant for a built-in model.
  if (ChangesWeights(options) && models::ReadArchitectureOf(find, {}, nullptr).ok()) {
    return model;
  }
  if (!is_absent && !RefuseOptionsOfTexts("", options).ok()) return model;
  return LoadOnnxAmong(find, model.status(), options);
}

absl::StatusOr<Model> LoadFolder(const std::string& folder, const LoadOptions& options) {
  absl::StatusOr<Model> model = LoadFiles(FilesIn(folder), options);
  const bool is_foreign = absl::IsUnimplemented(model.status()) || absl::IsNotFound(model.status());
  if (!is_foreign || FilesIn(folder)(OnnxNames()).ok()) return model;
  std::error_code unlisted;
  for (const std::string& place : {folder, folder + "/onnx"}) {
    for (const auto& entry : std::filesystem::directory_iterator(place, unlisted)) {
      if (entry.path().extension() != ".onnx") continue;
      return absl::Status(model.status().code(),
                          absl::StrCat(absl::StripSuffix(model.status().message(), kOnnxAdvice),
                                       ". Name one of its ONNX files instead, such as ",
                                       Quote(entry.path().string())));
    }
  }
  return model;
}

absl::StatusOr<Model> LoadFromHub(std::string_view id, const LoadOptions& options) {
  LAYERTAP_ASSIGN_OR_RETURN(models::HubRepository repository, OpenOnHub(id, options));
  LAYERTAP_ASSIGN_OR_RETURN(models::HubRepository in_cache, OpenOnHub(id, options, true));
  const FindFile cached = FilesOf(in_cache);
  repository.LookFor(models::SideFilesOf(cached));
  bool hub_failed = false;
  bool lacks_weights = false;
  const FindFile watched = [&](const std::vector<std::string>& names) {
    absl::StatusOr<std::string> path = repository.Fetch(names);
    hub_failed |= !path.ok() && !absl::IsNotFound(path.status());
    if (names.back() == WeightNames().back() || names == OnnxNames()) lacks_weights = !path.ok();
    return path;
  };
  absl::StatusOr<Model> model = LoadFiles(watched, options);
  // The owner may yet add weights that are missing, or mend a processor.
  const auto is_whole = [&] {
    return std::ranges::none_of(
               model->notes(),
               [](std::string_view note) { return note.starts_with(models::kGapsNote); }) &&
           !(options.graph_only && lacks_weights);
  };
  if (model.ok() && is_whole()) repository.Pin();
  if (model.ok() || !hub_failed || !options.weights.empty() || options.seed) return model;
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
  absl::StatusOr<Architecture> architecture = ArchitectureNamed(spec);
  LAYERTAP_RETURN_IF_ERROR(WithOnnxAdvice(architecture.status(), options));
  if (!options.model_args.empty()) {
    for (const auto& argument : options.model_args) architecture->stated.insert(argument.first);
    LAYERTAP_RETURN_IF_ERROR(
        models::ApplyTimmArguments(models::Config(options.model_args), *architecture));
  }
  if (options.weights.empty() && !options.seed && !options.graph_only) {
    const std::string& assumed = architecture->assumed_release;
    const std::string id = spec.starts_with("timm:")
                               ? (assumed.empty() ? std::string(spec.substr(5)) : assumed)
                               : "resnet50.a1_in1k";
    return InvalidArgument(
        "an architecture has no weights of its own: give a checkpoint with options.weights, or use "
        "a hub "
        "id such as timm/",
        id);
  }
  return Finish(*std::move(architecture), nullptr, options);
}

absl::StatusOr<Model> LoadFile(const std::string& path, const LoadOptions& options) {
  if (path.ends_with(".onnx")) return LoadOnnx(path, {}, options);
  for (const std::string_view suffix :
       {".safetensors", ".pt", ".pth", ".pth.tar", ".bin", ".ckpt", ".json"}) {
    if (!path.ends_with(suffix)) continue;
    return InvalidArgument(
        "this file is not a whole model. Give the folder with its config.json, "
        "or an architecture such as timm:resnet50 with options.weights=FILE");
  }
  LAYERTAP_ASSIGN_OR_RETURN(Model model, LoadSaved(path, options));
  LAYERTAP_RETURN_IF_ERROR(RefusePreprocessLike(options));
  LAYERTAP_RETURN_IF_ERROR(RefuseChanges("a saved model", options));
  if (model.text_preprocessing()) {
    LAYERTAP_RETURN_IF_ERROR(RefuseOptionsOfPictures(options));
    return models::WithTextChoices(model, TextChoicesOf(options));
  }
  LAYERTAP_RETURN_IF_ERROR(RefuseOptionsOfTexts("this saved model", options));
  if (options.any_size && SizeRanges(model).empty()) {
    return InvalidArgument(
        "this saved model has one size: export it again with options.fit=native");
  }
  const auto& own = model.preprocessing();
  if (const auto& size = options.image_size;
      size && (!own || size->height != own->height || size->width != own->width)) {
    return InvalidArgument("a saved model's image size is fixed: export it again at the new size");
  }
  return model;
}

absl::StatusOr<Model> Load(const std::string& spec, const LoadOptions& options) {
  if (!options.tower.empty() && options.tower != "image" && options.tower != "text") {
    return InvalidArgument("options.tower must be image or text, not ", Quote(options.tower));
  }
  const PathKind kind = KindOf(spec);
  if (kind == PathKind::kFolder) return LoadFolder(spec, options);
  if (kind == PathKind::kFile) return LoadFile(spec, options);
  if (NamesArchitecture(spec)) return LoadNamed(spec, options);
  if (spec.ends_with(".ltap") || spec.ends_with(".onnx")) return NotFound("there is no such file");
  constexpr std::string_view kNoModel =
      "it is neither a file, a folder, a hub id such as timm/resnet50.a1_in1k, nor an architecture "
      "such as timm:resnet50 or torchvision:vit_b_16";
  if (!models::IsHubId(spec)) return NotFound(kNoModel);
  if (spec.find('/') < spec.find('@')) return LoadFromHub(spec, options);
  // A word without an owner is more often a mistake than an id, until the hub shows otherwise.
  if (ArchitectureNamed("timm:" + spec).ok() || ArchitectureNamed("torchvision:" + spec).ok()) {
    return NotFound(kNoModel);
  }
  LAYERTAP_ASSIGN_OR_RETURN(models::HubRepository repository, OpenOnHub(spec, options));
  const absl::Status config =
      repository.Fetch({"config.json", OnnxNames()[0], OnnxNames()[1]}).status();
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
