#include "layertap/job/plan/feature_spec.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "layertap/core/text.h"

namespace layertap {
namespace {

std::string DescribeTaps(const FeatureSpec& spec) {
  std::vector<std::string> taps;
  taps.reserve(spec.origins.size());
  for (size_t i = 0; i < spec.origins.size(); ++i) {
    taps.push_back(absl::StrCat(spec.layout.columns[i].name, " (", ToString(spec.origins[i]), ")"));
  }
  return Printable(absl::StrJoin(taps, ", "));
}

std::string_view OutputDType(const FeatureSpec& spec) {
  for (const Column& column : spec.layout.columns) {
    if (IsFloat(column.dtype)) return DTypeName(column.dtype);
  }
  return "f32";
}

}  // namespace

std::string ToString(const TapOrigin& origin) {
  return absl::StrCat(origin.node, origin.pools.empty() ? "" : ":",
                      absl::StrJoin(origin.pools, ":"));
}

std::shared_ptr<const Recipe> RecipeOf(const FeatureSpec& spec, int64_t max_pixels) {
  return MakeRecipe(spec.recipe, {spec.apply_exif, max_pixels});
}

std::vector<std::string> Differences(const FeatureSpec& before, const FeatureSpec& now) {
  std::vector<std::string> differences;
  const auto compare = [&](std::string_view what, std::string_view old, std::string_view current) {
    if (old != current)
      differences.push_back(absl::StrCat("the ", what, " was ", old, " and is now ", current));
  };
  compare("list of taps", DescribeTaps(before), DescribeTaps(now));
  compare("input", RecipeOf(before)->kind(), RecipeOf(now)->kind());
  if (before.recipe.index() == now.recipe.index()) {
    const std::vector<Fact> old = RecipeOf(before)->Facts();
    const std::vector<Fact> current = RecipeOf(now)->Facts();
    for (size_t i = 0; i < old.size(); ++i)
      compare(old[i].name, Printable(old[i].value), Printable(current[i].value));
  }
  // The hash covers the taps and the preprocessing too, and says nothing new when they differ.
  if (before.model_hash != now.model_hash) {
    if (before.model_name != now.model_name) {
      compare("model", Quote(before.model_name), Quote(now.model_name));
    } else if (differences.empty()) {
      differences.push_back(
          absl::StrCat("the model ", Quote(now.model_name), " has other weights or layers"));
    }
  }
  compare("precision", before.precision, now.precision);
  compare("format", FormatName(before.layout.format), FormatName(now.layout.format));
  compare("output dtype", OutputDType(before), OutputDType(now));
  if (differences.empty() && before.layout != now.layout)
    differences.emplace_back("the taps have other shapes");
  return differences;
}

}  // namespace layertap
