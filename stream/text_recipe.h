// The recipe of a model that takes texts. An item's content is a text in UTF-8.
#ifndef LAYERTAP_STREAM_TEXT_RECIPE_H_
#define LAYERTAP_STREAM_TEXT_RECIPE_H_

#include <memory>

#include "layertap/graph/text_preprocessing.h"
#include "layertap/stream/recipe.h"

namespace layertap {

// The tokenizer is read when it is first needed. Adapt fails if it cannot be.
std::shared_ptr<const Recipe> MakeTextRecipe(const TextPreprocessing& preprocessing);

}  // namespace layertap

#endif  // LAYERTAP_STREAM_TEXT_RECIPE_H_
