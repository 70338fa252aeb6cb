// What turns an item's bytes into the values of one input of a model, and describes how it does so.
#ifndef LAYERTAP_STREAM_RECIPE_H_
#define LAYERTAP_STREAM_RECIPE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/feature_layout.h"
#include "layertap/data/image/image.h"
#include "layertap/data/image/photo.h"
#include "layertap/data/json.h"
#include "layertap/graph/input_recipe.h"
#include "layertap/graph/model.h"

namespace layertap {

struct Cutout {
  std::shared_ptr<Photo> photo;
  Box box;
};

// What an item has for one input: bytes that it owns or borrows, a decoded picture, or a part of a
// photo that it shares with other items.
using Content = std::variant<std::string, std::string_view, Tensor, Cutout>;
std::string_view BytesOf(const Content& content);
// Of its bytes, and of its box if it has one.
Digest DigestOfContent(const Content& content);

// What a recipe found an item to be.
struct ItemSize {
  int32_t width = 0;
  int32_t height = 0;
  // As Image::adjusted.
  bool adjusted = false;
  // The part of it that was used.
  std::optional<Box> box;
  // Of a text: the tokens that the model sees, with the prompt and the special ones.
  int32_t tokens = 0;
  // Whether the text had more.
  bool cut = false;
  // Whether a table had no value for it.
  bool null = false;
  // Where sizes vary, the item's own, as in graph/sizes.h: {tokens} or {height, width}. The stream
  // sets it. For a text without any token it is {0}, and the model is not run.
  Shape model_size;
};

// An item at its own size.
struct PreparedItem {
  ItemSize size;
  // One row of the input, without the batch axis: i32 [tokens], or pixels [height, width, 3].
  Tensor row;
  // A tensor for each of Recipe::OwnColumns.
  TensorMap own;
};

// The columns that come with per-token taps: i32 [-1], and i32 [-1, 2] with each token's start and
// end in the text, in code points.
inline constexpr std::string_view kTokenIds = "token_ids";
inline constexpr std::string_view kTokenSpans = "token_spans";

// One value that decides what the model sees.
struct Fact {
  std::string_view name;
  std::string value;
  // Whether a description leaves it out, because it has the value that its absence means.
  bool implied = false;
};

// It is immutable, and any thread may call it. Without overrides, it takes ready arrays of one
// size.
class Recipe {
 public:
  virtual ~Recipe() = default;

  // What it takes, for messages.
  virtual std::string_view kind() const { return "arrays"; }
  // Whether a job goes on without an item that fails.
  virtual bool may_skip() const { return false; }
  // The model that takes what Prepare writes.
  virtual absl::StatusOr<Model> Adapt(const Model& model) const { return model; }
  // Fills one row of the input, where all items have one size.
  virtual absl::StatusOr<ItemSize> Prepare(const Content& content, std::span<std::byte> row) const;

  // Whether it gives each item its own size, if the model takes any. A stream then calls
  // PrepareAtOwnSize in place of Prepare. `own` may be left empty without `with_own_columns`.
  virtual bool keeps_sizes() const { return false; }
  virtual absl::StatusOr<PreparedItem> PrepareAtOwnSize(const Content& content,
                                                        bool with_own_columns) const;
  // What it adds to the taps if one of them varies. -1 stands for the number of tokens.
  virtual std::vector<Column> OwnColumns() const { return {}; }

  // Two recipes of one kind have the same facts in the same order.
  virtual std::vector<Fact> Facts() const { return {}; }
  // These add to the manifest's `preprocessing`, and to an item's line in items.jsonl.
  virtual void AddToManifest(Json& /*fields*/) const {}
  virtual void AddToItem(const ItemSize& /*size*/, Json& /*fields*/) const {}
};

// One for each input of a model.
using Recipes = std::vector<std::shared_ptr<const Recipe>>;

// What the user chooses for a run, and a model does not store.
struct RecipeOptions {
  bool apply_exif = true;
  int64_t max_pixels = kDefaultMaxPixels;
};

std::shared_ptr<const Recipe> MakeRecipe(const InputRecipe& recipe, const RecipeOptions& options);

// "image size 224x224, fit crop, ...". Result folders store its hash, so it never changes.
std::string Describe(const Recipe& recipe);

}  // namespace layertap

#endif  // LAYERTAP_STREAM_RECIPE_H_
