// Loading a trained model by name or by path.
#ifndef LAYERTAP_MODELS_LOAD_H_
#define LAYERTAP_MODELS_LOAD_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "layertap/graph/model.h"
#include "layertap/models/progress.h"

namespace layertap {

struct ImageSize {
  int height = 0;
  int width = 0;
};

// The parts of a model's preprocessing that the caller is about to replace.
struct ReplacedPreprocessing {
  // The fit, and the resize before the crop.
  bool geometry = false;
  bool interpolation = false;
  // Both the mean and the std.
  bool colours = false;
};

struct LoadOptions {
  // A checkpoint: .safetensors, .safetensors.index.json, .pt, .pth, .ckpt or .bin. An architecture
  // needs one. With a hub id or a folder, it replaces that model's own weights.
  std::string weights;
  // By default, the size in the model's own preprocessing. The resize before the crop scales with
  // it, and position embeddings are interpolated as the checkpoint's library does.
  std::optional<ImageSize> image_size;
  // For benchmarks and tests: pseudo-random weights from this seed, in place of any checkpoint.
  std::optional<uint64_t> seed;
  LoadCallbacks callbacks;

  // For ONNX, or a model whose own preprocessing cannot be followed: a model, given as `spec` is,
  // whose preprocessing to take. Its weights are not read.
  std::string preprocess_like;
  // For ONNX: shapes that fix the sizes that the file leaves open, by input, or under "" for the
  // only one. Their first size is the number of rows, and does not matter. Other models ignore
  // them.
  std::map<std::string, Shape> input_shapes;

  // Which network of a checkpoint that holds several: a key, a prefix, or part of one.
  std::string weights_key;
  // What the weights cannot show, as timm's `model_args` or as fields of a transformers config. A
  // value is JSON, or else a plain word.
  std::map<std::string, std::string> model_args;
  // The caller only looks at the graph, so a model may come without weights. They then are all 0.
  bool graph_only = false;
  // Called with the path of each local file that the model is read from.
  std::function<void(const std::string&)> on_file;
  // A model whose preprocessing cannot be followed loads without any, and a note says why. If only
  // these parts are at fault, it keeps the rest, and they hold values that mean nothing.
  ReplacedPreprocessing replaced;
  // For a built-in family: called with each key that a state dict of this network may have, and the
  // constant that it stands for. That is empty for a weight which the model leaves out. The first
  // call for a key is the one that counts.
  std::function<void(const std::string& key, const std::string& constant)> on_weight_key;

  // Whether a model of pictures takes any size (graph/sizes.h), as Fit::kNative needs. Its
  // preprocessing stays its own. A model of texts always takes any length.
  bool any_size = false;
  // Of CLIP and SigLIP: "image", which is the default, or "text".
  std::string tower;
  // Longer texts are cut to this many tokens. By default, the model's own limit.
  std::optional<int> max_tokens;
  // The name of one of a sentence-transformers model's prompts. By default, its default prompt.
  std::optional<std::string> prompt;
};

// `spec` is one of these. A path that exists wins over a hub id of the same spelling.
//
//   timm/resnet50.a1_in1k       a Hugging Face hub id, optionally with @REVISION
//   path/to/folder              a folder in the hub's layout: config.json and weights
//   timm:resnet50               an architecture of timm or torchvision, with `options.weights`
//   timm:resnet50.tv_in1k       the same, with the preprocessing of those published weights
//   path/to/extractor.ltap      a saved model
//   path/to/model.onnx          an ONNX file
//
// A hub id or a folder that does not load as a built-in family gives its onnx/model.onnx or
// model.onnx, if it has one. So does a model of texts for which `input_shapes` names inputs.
//
// Downloads go to the standard Hugging Face cache, and a cached model needs no network. Weights
// stay mapped from their files. Any thread may call this.
absl::StatusOr<Model> LoadModel(std::string_view spec, const LoadOptions& options = {});

}  // namespace layertap

#endif  // LAYERTAP_MODELS_LOAD_H_
