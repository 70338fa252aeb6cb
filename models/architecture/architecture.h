// What timm, torchvision or transformers would build from a name or a config.
#ifndef LAYERTAP_MODELS_ARCHITECTURE_ARCHITECTURE_H_
#define LAYERTAP_MODELS_ARCHITECTURE_ARCHITECTURE_H_

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/graph/preprocessing.h"
#include "layertap/graph/text_preprocessing.h"
#include "layertap/models/architecture/config.h"

namespace layertap::models {

enum class Library { kTimm, kTorchvision, kTransformers };

// Why a part of a model's preprocessing cannot be followed. That is no error until a photo needs
// it.
struct PreprocessingGaps {
  static PreprocessingGaps Everywhere(const absl::Status& why) { return {why, why, why}; }

  bool empty() const { return geometry.ok() && interpolation.ok() && colours.ok(); }

  absl::Status geometry;
  absl::Status interpolation;
  absl::Status colours;
};

// Another program's names for weights: these replacements in turn. ^ stands for a name's start.
using Rename = std::pair<std::string_view, std::string_view>;
using Spelling = std::span<const Rename>;

// What the loader must know to find a design's weights in a checkpoint.
struct WeightLayout {
  // `name` itself, and then what else a checkpoint may call that weight.
  std::vector<std::string> SpellingsOf(std::string_view name) const;

  // The layers that lie beside the backbone's prefix. The first has `Design::classes` outputs.
  std::vector<std::string_view> heads;
  bool head_has_bias = true;
  std::vector<Spelling> spellings;
  // Top-level modules that show a variant which computes something else, so that they are an error.
  std::vector<std::string_view> foreign;
  // The starts of names that are left out without a note.
  std::vector<std::string_view> ignored;
  // The weight whose shape depends on the image size, if there is one.
  std::string_view positions;
  // Whether training may have put the blocks in chunks: blocks.CHUNK.BLOCK.
  bool chunked_blocks = false;
};

// The heights and widths that a design of pictures can take: the multiples from `least` on.
struct SideRange {
  int64_t least = 1;
  int64_t multiple = 1;
};

// What an architecture of texts has in place of a preprocessing of pictures.
struct TextArchitecture {
  // The most tokens that the design can take.
  int64_t positions = 512;
  // The length that Design::Define writes the graph for.
  int64_t tokens = 16;
  // Whether it is one tower of a model, whose own head makes a text's vector.
  bool is_tower = false;
  // A family sets only `fill_id`. The loader gives the rest.
  TextPreprocessing preprocessing;
  // Makes a text's vector from the last states [batch, tokens, width] and the flags of the real
  // tokens [batch, tokens]. It is empty unless sentence-transformers' files say how.
  std::function<Value(const Scope& root, const Value& states, const Value& real)> embed;
};

struct Architecture;
class Evidence;

// One member of a family, with all of its sizes and options. Each family derives its own. The
// `architecture` in a call is the one that holds the design.
struct Design {
  virtual ~Design() = default;
  virtual std::shared_ptr<Design> Clone() const = 0;
  // Writes the whole graph, from its inputs on.
  virtual void Define(const Architecture& architecture, GraphBuilder& builder) const = 0;
  virtual WeightLayout Layout(const Architecture& architecture) const = 0;
  // Changes what the names and shapes of weights show. Fails if they show two variants equally
  // well.
  virtual absl::Status Adapt(Evidence& evidence) = 0;
  // Follows timm's `model_args`. Those that it does not read are refused.
  virtual void ReadTimmArguments(Config& /*arguments*/, const Architecture& /*architecture*/) {}
  // Fails if the sizes do not go together. Otherwise gives a note on them, or "".
  virtual absl::StatusOr<std::string> CheckSizes(const Architecture& /*architecture*/) const {
    return "";
  }
  // For LoadOptions::any_size, after Adapt. Define must then follow the rules of ForAnySize
  // (graph/sizes.h) at all of these sides. By default, a design of pictures takes one size.
  virtual absl::StatusOr<SideRange> Sides(const Architecture& architecture) const;

  // With 0 there is no classifier.
  int64_t classes = 0;
};

struct Architecture {
  WeightLayout Layout() const { return design->Layout(*this); }
  // Copies of an architecture share their design, so this first gives it one of its own.
  Design& EditDesign();
  // Sets the input's size. The resize before the crop keeps its proportion to it.
  absl::Status SetImageSize(Size2d size);
  // Leaves only the input's size of the geometry, because the rest cannot be followed.
  void GiveUpGeometry(const absl::Status& why);

  std::string name;
  Library library = Library::kTimm;
  std::shared_ptr<const Design> design;
  int64_t channels = 3;

  // As for three channels. Where it has gaps, only its height and width mean anything.
  Preprocessing preprocessing;
  PreprocessingGaps gaps;
  // The library's `crop_pct`, if it has one: the resize is floor(size / crop_fraction).
  double crop_fraction = 0;
  // For a bare name, the published weights whose preprocessing was taken: "resnet50.a1_in1k".
  std::string assumed_release;

  // Whether the graph is written at several sizes, for a model that takes any. The size is
  // `preprocessing`'s height and width.
  bool any_size = false;
  // Set for a design of texts, which always takes any length.
  std::optional<TextArchitecture> text;

  // The options that the user gave, and those that the config has.
  std::set<std::string, std::less<>> stated;
  std::set<std::string, std::less<>> configured;
  // What the library puts before the backbone's keys when a head is on top, such as "vit.".
  std::string key_prefix;
  // What was assumed, for the model's notes.
  std::vector<std::string> notes;
};

inline constexpr std::array<float, 3> kHalf = {0.5F, 0.5F, 0.5F};
inline constexpr std::array<float, 3> kClipMean = {0.48145466F, 0.4578275F, 0.40821073F};
inline constexpr std::array<float, 3> kClipStd = {0.26862954F, 0.26130258F, 0.27577711F};

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_ARCHITECTURE_ARCHITECTURE_H_
