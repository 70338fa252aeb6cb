#include "layertap/data/text/post_processor.h"

#include <algorithm>
#include <string>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/data/text/pre_tokenizer.h"

namespace layertap::text {
namespace {

constexpr size_t kMaxAdded = 256;

// From ["[CLS]", 101].
int32_t IdOfPair(const Setting& setting) {
  const std::vector<Setting> pair = setting.List();
  if (pair.size() == 2) return pair[1].Id();
  setting.Fail("must be a token and its id");
  return 0;
}

void Trim(Token& token, bool spare_one) {
  auto& [start, end] = token.span;
  if (token.blanks_before > (spare_one ? 1 : 0)) start = std::min(start + token.blanks_before, end);
  if (token.blanks_after > 0 && end >= token.blanks_after)
    end = std::max(end - token.blanks_after, start);
}

}  // namespace

void CountBlanks(std::string_view spelling, Token& token) {
  const auto is_blank = [](char32_t c) { return c == kByteLevelSpace || IsWhitespace(c); };
  token.blanks_before = token.blanks_after = 0;
  for (size_t at = 0; at < spelling.size() && is_blank(NextCharacter(spelling, at));)
    ++token.blanks_before;
  for (size_t at = spelling.size(); at > 0 && is_blank(PreviousCharacter(spelling, at));)
    ++token.blanks_after;
}

PostProcessor::PostProcessor(const Setting& setting) {
  bool has_added = false;
  for (const Setting& step : StepsOf(setting, "processors")) {
    const std::string type = step["type"].String();
    if ((type == "ByteLevel" || type == "RobertaProcessing") && step["trim_offsets"].Bool(true))
      trims_.push_back(step["add_prefix_space"].Bool(true));
    if (type == "ByteLevel") continue;
    if (type == "TemplateProcessing") {
      ReadTemplate(step);
    } else if (type == "BertProcessing" || type == "RobertaProcessing") {
      before_ = {IdOfPair(step["cls"])};
      after_ = {IdOfPair(step["sep"])};
    } else {
      step["type"].Refuse();
    }
    if (std::exchange(has_added, true))
      step.Update(Unimplemented("a second step that adds tokens is not implemented"));
  }
}

void PostProcessor::ReadTemplate(const Setting& setting) {
  ends_once_ = setting["ends_once"].Bool(false);
  int texts = 0;
  for (const Setting& piece : setting["single"].List()) {
    if (!setting.ok()) return;
    const bool is_text = piece["Sequence"].exists();
    const Setting content = piece[is_text ? "Sequence" : "SpecialToken"];
    // The models take every token to be of type 0.
    if (content["type_id"].exists() && content["type_id"].Id() != 0) content["type_id"].Refuse();
    if (is_text) {
      ++texts;
      continue;
    }
    const Setting ids = setting["special_tokens"][content["id"].String()]["ids"];
    if (!ids.exists()) ids.Fail("is missing");
    for (const Setting& id : ids.List()) (texts == 0 ? before_ : after_).push_back(id.Id());
    if (before_.size() + after_.size() > kMaxAdded)
      setting.Fail(absl::StrCat("adds more than the limit of ", kMaxAdded, " tokens"));
  }
  if (texts != 1) setting["single"].Fail("must hold the text once");
}

Encoding PostProcessor::Apply(std::span<Token> tokens, const Vocabulary& vocabulary) const {
  Encoding encoding = {.ids = before_, .spans = std::vector<TokenSpan>(before_.size())};
  for (Token& token : tokens) {
    for (const bool spares : trims_) {
      if (token.blanks_before < 0) CountBlanks(vocabulary.TokenOf(token.id), token);
      Trim(token, spares && (&token == tokens.data() || token.span.start == 0));
    }
    encoding.ids.push_back(token.id);
    // An unknown symbol that has waited may have merged with an earlier one.
    encoding.spans.push_back({token.span.start, std::max(token.span.start, token.span.end)});
  }
  if (ends_once_ && !tokens.empty() && after_ == std::vector{tokens.back().id}) return encoding;
  encoding.ids.insert(encoding.ids.end(), after_.begin(), after_.end());
  encoding.spans.resize(encoding.ids.size());
  return encoding;
}

}  // namespace layertap::text
