#include "layertap/models/texts.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/graph/sizes.h"
#include "layertap/models/checkpoint/listing.h"
#include "layertap/models/libraries/sentence_transformers.h"
#include "layertap/models/libraries/tokenizer_files.h"

namespace layertap::models {
namespace {

// The length at which a model shows its graph, unless its limit is lower.
constexpr int kUsualTokens = 128;

absl::StatusOr<std::string> PromptNamed(const TextPreprocessing& texts, const std::string& name) {
  if (const auto found = texts.prompts.find(name); found != texts.prompts.end()) {
    return found->second;
  }
  if (name.empty()) return "";
  std::vector<std::string> names;
  names.reserve(texts.prompts.size());
  for (const auto& prompt : texts.prompts) names.push_back(prompt.first);
  return InvalidArgument("options.prompt ", Quote(name), " names none of the model's prompts: ",
                         names.empty() ? "it has none" : ListNames(names));
}

// Returns the tokens of the empty text.
absl::StatusOr<Encoding> Choose(const TextChoices& choices, const Tokenizer& tokenizer,
                                int64_t positions, TextPreprocessing& texts) {
  if (choices.prompt) {
    LAYERTAP_ASSIGN_OR_RETURN(texts.prompt, PromptNamed(texts, *choices.prompt));
  }
  texts.max_tokens = choices.max_tokens.value_or(texts.max_tokens);
  if (texts.fill_id && texts.max_tokens != positions) {
    return InvalidArgument("this model was trained on texts that are filled up to ", positions,
                           " tokens, so options.max_tokens cannot be ", texts.max_tokens);
  }
  LAYERTAP_ASSIGN_OR_RETURN(Encoding empty, tokenizer.Encode(texts.prompt));
  const int64_t least = std::ssize(empty.ids) + 1;
  if (texts.max_tokens >= least && texts.max_tokens <= positions) return empty;
  return InvalidArgument("options.max_tokens must be from ", least, " to ", positions,
                         " for this model", texts.prompt.empty() ? "" : " and prompt", ", not ",
                         texts.max_tokens);
}

absl::StatusOr<TokenizerFiles> ReadTokenizerOf(const FindFile& find, bool lower_case) {
  LAYERTAP_ASSIGN_OR_RETURN(const std::string path, find({"config.json"}));
  LAYERTAP_ASSIGN_OR_RETURN(Config config, Config::Read(path));
  return ReadTokenizerFiles([&](const std::string& name) { return find({name}); },
                            {.model_type = std::string(config.Text("model_type")),
                             .tokenizer_class = std::string(config.Text("tokenizer_class")),
                             .lower_case = lower_case});
}

}  // namespace

absl::Status ReadTextsOf(const FindFile& find, const TextChoices& choices, const OnFile& on_file,
                         Architecture& architecture) {
  const FindFile watched = [&](const std::vector<std::string>& names) {
    absl::StatusOr<std::string> path = find(names);
    if (path.ok() && on_file) on_file(*path);
    return path;
  };
  TextArchitecture& text = *architecture.text;
  SentenceModules modules;
  if (!text.is_tower) {
    LAYERTAP_ASSIGN_OR_RETURN(modules, ReadSentenceModules(watched));
  }
  if (modules.has_weights && choices.replaces_weights) {
    return InvalidArgument(
        "its Dense modules have weights of their own, which options.weights would not replace: "
        "give the folder of the other weights as the model");
  }
  LAYERTAP_ASSIGN_OR_RETURN(const TokenizerFiles files,
                            ReadTokenizerOf(watched, modules.lower_case));

  TextPreprocessing& texts = text.preprocessing;
  texts.tokenizer = files.json;
  texts.keep_end = files.keep_end;
  texts.prompt = modules.default_prompt;
  texts.prompts = modules.prompts;
  texts.prompt_is_fixed = !modules.pools_prompt;
  // A model that sees its filling was trained at its full length.
  const int limit = texts.fill_id
                        ? kMaxTokens
                        : modules.max_tokens.value_or(files.model_max_length.value_or(kMaxTokens));
  texts.max_tokens = static_cast<int>(std::min<int64_t>(limit, text.positions));
  if (texts.fill_id) {
    if (!files.pad_id)
      return InvalidArgument("it fills its texts, but its tokenizer has no pad_token");
    if (files.pads_left) {
      return Unimplemented(
          "it fills its texts, and its tokenizer's padding_side 'left' is not implemented");
    }
    texts.fill_id = files.pad_id;
  }
  LAYERTAP_ASSIGN_OR_RETURN(const Encoding empty,
                            Choose(choices, files.tokenizer, text.positions, texts));
  text.tokens = std::clamp(texts.max_tokens, 2, kUsualTokens);
  architecture.notes.insert(architecture.notes.end(), modules.notes.begin(), modules.notes.end());

  if (modules.pools.empty()) return absl::OkStatus();
  int64_t skipped = 0;
  if (!modules.pools_prompt && !texts.prompt.empty() && !empty.ids.empty()) {
    skipped = std::ssize(empty.ids) - (files.tokenizer.IsSpecial(empty.ids.back()) ? 1 : 0);
  }
  text.embed = [modules = std::move(modules), skipped](const Scope& root, const Value& states,
                                                       const Value& real) {
    return modules.Embed(root, states, real, skipped);
  };
  return absl::OkStatus();
}

absl::StatusOr<Model> WithTextChoices(const Model& model, const TextChoices& choices) {
  if (!choices.max_tokens && !choices.prompt) return model;
  const TextPreprocessing& own = *model.text_preprocessing();
  const std::vector<SizeRange> ranges = SizeRanges(model);
  const int64_t positions = ranges.empty() ? own.max_tokens : ranges[0].most;
  LAYERTAP_ASSIGN_OR_RETURN(const Tokenizer tokenizer, Tokenizer::Parse(*own.tokenizer));
  TextPreprocessing texts = own;
  LAYERTAP_RETURN_IF_ERROR(Choose(choices, tokenizer, positions, texts).status());
  if (own.prompt_is_fixed && texts.prompt != own.prompt) {
    return InvalidArgument(
        "this saved model's pooling leaves out its prompt, so options.prompt cannot change: export "
        "it again with the other prompt");
  }
  return model.WithTextPreprocessing(texts);
}

}  // namespace layertap::models
