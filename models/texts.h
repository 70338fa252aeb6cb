// Settling how texts reach a loaded model.
#ifndef LAYERTAP_MODELS_TEXTS_H_
#define LAYERTAP_MODELS_TEXTS_H_

#include <optional>
#include <string>

#include "layertap/graph/model.h"
#include "layertap/models/files.h"

namespace layertap::models {

// As in LoadOptions.
struct TextChoices {
  std::optional<int> max_tokens;
  std::optional<std::string> prompt;
  bool replaces_weights = false;
};

// Completes `architecture.text` from the tokenizer's files and those of sentence-transformers.
absl::Status ReadTextsOf(const FindFile& find, const TextChoices& choices, const OnFile& on_file,
                         Architecture& architecture);

// The same choices for a saved model of texts.
absl::StatusOr<Model> WithTextChoices(const Model& model, const TextChoices& choices);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_TEXTS_H_
