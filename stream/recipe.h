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
};

// One value that decides what the model sees.
struct Fact {
  std::string_view name;
  std::string value;
  // Whether a description leaves it out, because it has the value that its absence means.
  bool implied = false;
};

// It is immutable, and any thread may call it. Without overrides, it is the recipe of ready arrays.
class Recipe {
 public:
  virtual ~Recipe() = default;

  // What it takes, for messages.
  virtual std::string_view kind() const { return "arrays"; }
  // Whether a job goes on without an item that fails.
  virtual bool may_skip() const { return false; }
  // The model that takes what Prepare writes.
  virtual absl::StatusOr<Model> Adapt(const Model& model) const { return model; }
  // Fills one row of the input.
  virtual absl::StatusOr<ItemSize> Prepare(const Content& content, std::span<std::byte> row) const;

  // Two recipes of one kind have the same facts in the same order.
  virtual std::vector<Fact> Facts() const { return {}; }
  // These add to the manifest's `preprocessing`, and to an item's line in items.jsonl.
  virtual void AddToManifest(Json& /*fields*/) const {}
  virtual void AddToItem(const ItemSize& /*size*/, Json& /*fields*/) const {}
};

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
