// What decides a row's features, and therefore must not change within one result.
#ifndef LAYERTAP_JOB_PLAN_FEATURE_SPEC_H_
#define LAYERTAP_JOB_PLAN_FEATURE_SPEC_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "layertap/data/feature_layout.h"
#include "layertap/job/extractor.h"
#include "layertap/stream/recipe.h"

namespace layertap {

// "layer4.2.relu:mean"
std::string ToString(const TapOrigin& origin);

struct FeatureSpec {
  // As the user wrote it. Only the hash is compared.
  std::string model_name;
  std::string model_hash;
  // For each of the model's inputs, since a job takes items of one kind.
  InputRecipe recipe;
  bool apply_exif = true;
  std::string precision;
  FeatureLayout layout;
  // One for each of the layout's columns that is a tap. Those of a text's tokens come after them.
  std::vector<TapOrigin> origins;
};

std::shared_ptr<const Recipe> RecipeOf(const FeatureSpec& spec,
                                       int64_t max_pixels = kDefaultMaxPixels);

// One phrase for each difference, such as "the precision was f32 and is now bf16".
std::vector<std::string> Differences(const FeatureSpec& before, const FeatureSpec& now);

}  // namespace layertap

#endif  // LAYERTAP_JOB_PLAN_FEATURE_SPEC_H_
