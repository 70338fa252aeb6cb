#include "layertap/graph/text_preprocessing.h"

#include <algorithm>
#include <tuple>

#include "layertap/core/errors.h"

namespace layertap {

std::optional<int64_t> CountTokens(std::span<const int32_t> ids) {
  const auto end = std::ranges::find(ids, kPaddingId);
  if (std::count(end, ids.end(), kPaddingId) != ids.end() - end) return std::nullopt;
  return end - ids.begin();
}

bool TextPreprocessing::operator==(const TextPreprocessing& other) const {
  const auto settings = [](const TextPreprocessing& p) {
    return std::tie(p.max_tokens, p.keep_end, p.prompt, p.prompts, p.prompt_is_fixed, p.fill_id);
  };
  return settings(*this) == settings(other) &&
         (tokenizer == other.tokenizer ||
          (tokenizer != nullptr && other.tokenizer != nullptr && *tokenizer == *other.tokenizer));
}

absl::Status CheckTextPreprocessing(const TextPreprocessing& preprocessing) {
  if (preprocessing.tokenizer == nullptr || preprocessing.tokenizer->empty()) {
    return InvalidArgument("a model of texts needs a tokenizer");
  }
  if (preprocessing.max_tokens < 1 || preprocessing.max_tokens > kMaxTokens) {
    return InvalidArgument("options.max_tokens must be from 1 to ", kMaxTokens, ", not ",
                           preprocessing.max_tokens);
  }
  if (preprocessing.fill_id.value_or(0) < 0) {
    return InvalidArgument("texts cannot be filled with the id ", *preprocessing.fill_id);
  }
  return absl::OkStatus();
}

}  // namespace layertap
