// A text on its way through a tokenizer, which knows where each of its bytes came from.
#ifndef LAYERTAP_DATA_TEXT_ALIGNED_TEXT_H_
#define LAYERTAP_DATA_TEXT_ALIGNED_TEXT_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "layertap/data/text/tokenizer.h"
#include "layertap/data/text/unicode.h"

namespace layertap::text {

struct TextView {
  size_t size() const { return bytes.size(); }
  TextView Part(size_t begin, size_t end) const {
    return {bytes.substr(begin, end - begin), spans + begin};
  }
  // Of a part that is not empty.
  TokenSpan SpanOf(size_t begin, size_t end) const {
    return {spans[begin].start, spans[end - 1].end};
  }

  std::string_view bytes;
  // One for each byte.
  const TokenSpan* spans = nullptr;
};

class AlignedText {
 public:
  explicit AlignedText(size_t expected_bytes = 0) {
    bytes_.reserve(expected_bytes);
    spans_.reserve(expected_bytes);
  }

  TextView view() const { return {bytes_, spans_.data()}; }
  size_t size() const { return bytes_.size(); }

  void Add(char32_t c, TokenSpan span) {
    AppendCharacter(c, bytes_);
    while (spans_.size() < bytes_.size()) spans_.push_back(span);
  }
  void Add(std::string_view bytes, TokenSpan span) {
    bytes_ += bytes;
    spans_.resize(bytes_.size(), span);
  }
  void Add(TextView text) {
    bytes_ += text.bytes;
    spans_.insert(spans_.end(), text.spans, text.spans + text.size());
  }

 private:
  std::string bytes_;
  std::vector<TokenSpan> spans_;
};

// `text` as it is, where its first character has this number.
inline AlignedText Align(std::string_view text, int32_t first = 0) {
  AlignedText aligned(text.size());
  for (size_t at = 0; at < text.size(); ++first)
    aligned.Add(NextCharacter(text, at), {first, first + 1});
  return aligned;
}

// Calls `visit(character, span)` for each.
template <typename Visit>
void ForEachCharacter(TextView text, const Visit& visit) {
  for (size_t at = 0; at < text.size();) {
    const TokenSpan span = text.spans[at];
    visit(NextCharacter(text.bytes, at), span);
  }
}

}  // namespace layertap::text

#endif  // LAYERTAP_DATA_TEXT_ALIGNED_TEXT_H_
