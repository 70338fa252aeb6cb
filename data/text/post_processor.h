// The last stage of a tokenizer, which puts special tokens around a text's own.
#ifndef LAYERTAP_DATA_TEXT_POST_PROCESSOR_H_
#define LAYERTAP_DATA_TEXT_POST_PROCESSOR_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "layertap/data/text/document.h"
#include "layertap/data/text/tokenizer.h"
#include "layertap/data/text/word_model.h"

namespace layertap::text {

// Sets Token::blanks_before and blanks_after.
void CountBlanks(std::string_view spelling, Token& token);

class PostProcessor {
 public:
  explicit PostProcessor(const Setting& setting);

  const std::vector<int32_t>& before() const { return before_; }
  const std::vector<int32_t>& after() const { return after_; }
  bool trims_spans() const { return !trims_.empty(); }

  Encoding Apply(std::span<Token> tokens, const Vocabulary& vocabulary) const;

 private:
  void ReadTemplate(const Setting& setting);

  std::vector<int32_t> before_;
  std::vector<int32_t> after_;
  // Whether `after_` is left out where a text ends in it already.
  bool ends_once_ = false;
  // For each step that takes a token's blanks out of its span, whether it spares one at the start.
  std::vector<bool> trims_;
};

}  // namespace layertap::text

#endif  // LAYERTAP_DATA_TEXT_POST_PROCESSOR_H_
