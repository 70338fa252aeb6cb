#include "layertap/stream/recipe.h"

#include <algorithm>

#include "absl/functional/overload.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "layertap/core/errors.h"
#include "layertap/stream/image_recipe.h"
#include "layertap/stream/text_recipe.h"

namespace layertap {
namespace {

class ArrayRecipe final : public Recipe {
 public:
  bool keeps_sizes() const override { return true; }
  absl::StatusOr<PreparedItem> PrepareAtOwnSize(const Content& content,
                                                bool /*with_own_columns*/) const override {
    const auto* row = std::get_if<Tensor>(&content);
    if (row == nullptr) return InvalidArgument("it is no array");
    return PreparedItem{.row = *row};
  }
};

}  // namespace

std::string_view BytesOf(const Content& content) {
  const auto of_tensor = [](const Tensor& tensor) {
    return std::string_view(reinterpret_cast<const char*>(tensor.bytes().data()),
                            tensor.bytes().size());
  };
  const auto of_cutout = [](const Cutout& cutout) { return cutout.photo->bytes(); };
  return std::visit(
      absl::Overload(of_tensor, of_cutout, [](std::string_view bytes) { return bytes; }), content);
}

Digest DigestOfContent(const Content& content) {
  const auto* cutout = std::get_if<Cutout>(&content);
  return cutout != nullptr ? Combine(cutout->photo->digest(), DigestOf(cutout->box))
                           : DigestOf(BytesOf(content));
}

absl::StatusOr<ItemSize> Recipe::Prepare(const Content& content, std::span<std::byte> row) const {
  std::ranges::copy(std::as_bytes(std::span(BytesOf(content))), row.begin());
  return ItemSize();
}

absl::StatusOr<PreparedItem> Recipe::PrepareAtOwnSize(const Content& /*content*/,
                                                      bool /*with_own_columns*/) const {
  return Unimplemented("these ", kind(), " have one size");
}

std::shared_ptr<const Recipe> MakeRecipe(const InputRecipe& recipe, const RecipeOptions& options) {
  return std::visit(
      absl::Overload(
          [](ReadyArrays) -> std::shared_ptr<const Recipe> {
            return std::make_shared<ArrayRecipe>();
          },
          [&](const Preprocessing& images) { return MakeImageRecipe(images, options); },
          [](const TextPreprocessing& texts) { return MakeTextRecipe(texts); }),
      recipe);
}

std::string Describe(const Recipe& recipe) {
  std::vector<std::string> phrases;
  for (const Fact& fact : recipe.Facts()) {
    if (!fact.implied) phrases.push_back(absl::StrCat(fact.name, " ", fact.value));
  }
  return phrases.empty() ? "none" : absl::StrJoin(phrases, ", ");
}

}  // namespace layertap
