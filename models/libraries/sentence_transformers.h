// The files with which sentence-transformers makes a text's vector from a model's last states.
#ifndef LAYERTAP_MODELS_LIBRARIES_SENTENCE_TRANSFORMERS_H_
#define LAYERTAP_MODELS_LIBRARIES_SENTENCE_TRANSFORMERS_H_

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "layertap/models/architecture/architecture.h"

namespace layertap::models {

struct SentenceModules {
  enum class Pool { kFirst, kMax, kMean, kSumOverRoot, kWeightedMean, kLast };
  using Step = std::function<Value(const Scope& root, const Value& vector)>;

  // As TextArchitecture::embed. The pools leave out the first `skipped` tokens.
  Value Embed(const Scope& root, const Value& states, const Value& real, int64_t skipped) const;

  // Their results are joined. Without any, the model has no modules that make a vector.
  std::vector<Pool> pools;
  bool pools_prompt = true;
  // What follows the pools.
  std::vector<Step> steps;
  bool has_weights = false;

  std::optional<int> max_tokens;
  bool lower_case = false;
  std::map<std::string, std::string> prompts;
  std::string default_prompt;
  std::vector<std::string> notes;
};

// Gives the local path of the first of these files that a model has, or the code kNotFound.
using FindModuleFile = std::function<absl::StatusOr<std::string>(const std::vector<std::string>&)>;

// It reads each file that `find` gives. A module or an option that is not implemented has the code
// kUnimplemented.
absl::StatusOr<SentenceModules> ReadSentenceModules(const FindModuleFile& find);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_LIBRARIES_SENTENCE_TRANSFORMERS_H_
