// How an item becomes the values of one of a model's inputs. A model stores one for each input, and
// stream/recipe.h carries it out.
#ifndef LAYERTAP_GRAPH_INPUT_RECIPE_H_
#define LAYERTAP_GRAPH_INPUT_RECIPE_H_

#include <variant>

#include "layertap/graph/preprocessing.h"
#include "layertap/graph/text_preprocessing.h"

namespace layertap {

// The item already holds the values. Any input can be fed so, whatever its own recipe.
struct ReadyArrays {
  bool operator==(const ReadyArrays&) const = default;
};

using InputRecipe = std::variant<ReadyArrays, Preprocessing, TextPreprocessing>;

}  // namespace layertap

#endif  // LAYERTAP_GRAPH_INPUT_RECIPE_H_
