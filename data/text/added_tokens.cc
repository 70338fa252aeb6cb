#include "layertap/data/text/added_tokens.h"

#include <algorithm>
#include <utility>

#include "layertap/core/errors.h"

namespace layertap::text {

AddedToken AddedToken::Read(const Setting& setting) {
  if (setting.is_string()) return {.content = setting.String(), .special = true};
  const bool special = setting["special"].Bool(false);
  return {.content = setting["content"].String(),
          .special = special,
          .normalized = setting["normalized"].Bool(!special),
          .single_word = setting["single_word"].Bool(false),
          .lstrip = setting["lstrip"].Bool(false),
          .rstrip = setting["rstrip"].Bool(false)};
}

AddedTokenList::AddedTokenList(const Document& document)
    : vocabulary_(document.vocabulary),
      next_id_(document.scores.size() > 0 ? vocabulary_.id_limit()
                                          : vocabulary_.distinct_tokens()) {}

void AddedTokenList::Add(AddedToken token) {
  if (token.content.empty()) return;
  token.id = IdOf(token.content).value_or(next_id_);
  next_id_ = std::max(next_id_, token.id + 1);
  const auto [place, is_new] = places_.try_emplace(token.content, tokens_.size());
  (is_new ? tokens_.emplace_back() : tokens_[place->second]) = std::move(token);
}

const AddedToken* AddedTokenList::Find(std::string_view content) const {
  const auto found = places_.find(content);
  return found == places_.end() ? nullptr : &tokens_[found->second];
}

std::optional<int32_t> AddedTokenList::IdOf(std::string_view content) const {
  const AddedToken* token = Find(content);
  return token != nullptr ? token->id : vocabulary_.IdOf(content);
}

AddedTokenFinder::AddedTokenFinder(const AddedTokenList& list, const Normalizer* normalizer,
                                   const Setting& setting)
    : tokens_(list.tokens()) {
  for (size_t i = 0; i < tokens_.size() && setting.ok(); ++i) {
    if (tokens_[i].normalized != (normalizer != nullptr)) continue;
    std::string content = tokens_[i].content;
    if (normalizer != nullptr && content.size() <= kMaxTokenBytes) {
      const absl::StatusOr<AlignedText> normal = normalizer->Apply(Align(content).view());
      setting.Update(normal.status());
      content = normal.ok() ? normal->view().bytes : "";
    }
    if (content.size() > kMaxTokenBytes)
      setting.Fail(absl::StrCat("has a token longer than the limit of ", kMaxTokenBytes, " bytes"));
    if (content.empty() || !setting.ok()) continue;
    trie_.Add(content, i);
    first_bytes_.set(static_cast<unsigned char>(content[0]));
    longest_bytes_ = std::max(longest_bytes_, content.size());
    if (tokens_[i].single_word && !word_character_) {
      const absl::StatusOr<Pattern> pattern = Pattern::Regex(kWordCharacterPattern);
      setting.Update(pattern.status());
      word_character_ = pattern.value_or(Pattern());
    }
  }
}

bool AddedTokenFinder::IsWholeWord(std::string_view text, size_t begin, size_t end) const {
  size_t before = begin;
  size_t after = end;
  if (begin > 0) PreviousCharacter(text, before);
  if (end < text.size()) NextCharacter(text, after);
  const std::string neighbours =
      absl::StrCat(text.substr(before, begin - before), text.substr(end, after - end));
  return word_character_
      ->ForEachMatch(neighbours, [](size_t, size_t) { return absl::CancelledError(); })
      .ok();
}

absl::Status AddedTokenFinder::Split(
    TextView text, absl::FunctionRef<absl::Status(TextView, const AddedToken*)> on_part) const {
  const std::string_view bytes = text.bytes;
  // What has been given, and how far the last run of blanks after a token went.
  size_t done = 0;
  size_t blanks_end = 0;
  for (size_t at = 0; at < bytes.size();) {
    const Trie::Match match = first_bytes_[static_cast<unsigned char>(bytes[at])]
                                  ? trie_.LongestAt(bytes, at)
                                  : Trie::Match();
    if (match.value < 0) {
      ++at;
      continue;
    }
    const AddedToken& token = tokens_[match.value];
    size_t begin = std::exchange(at, match.end);
    size_t end = match.end;
    if (token.single_word && !IsWholeWord(bytes, begin, end)) continue;
    if (token.lstrip) {
      for (size_t i = begin; i > done && IsWhitespace(PreviousCharacter(bytes, i));) begin = i;
      begin = std::max(begin, done);
    }
    if (token.rstrip) {
      end = std::max(end, blanks_end);
      for (size_t i = end; i < bytes.size() && IsWhitespace(NextCharacter(bytes, i));) end = i;
      blanks_end = end;
    }
    if (done < begin) LAYERTAP_RETURN_IF_ERROR(on_part(text.Part(done, begin), nullptr));
    if (begin < end) LAYERTAP_RETURN_IF_ERROR(on_part(text.Part(begin, end), &token));
    done = end;
  }
  return done < bytes.size() ? on_part(text.Part(done, bytes.size()), nullptr) : absl::OkStatus();
}

}  // namespace layertap::text
