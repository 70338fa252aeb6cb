// The Unigram model: of all ways to split a word, the one whose scores have the largest sum.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "layertap/core/errors.h"
#include "layertap/data/text/trie.h"
#include "layertap/data/text/word_model.h"

namespace layertap::text {
namespace {

constexpr double kUnknownPenalty = 10;

double ExactNumber(std::string_view text) {
  double value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

// `tokenizers` reads the digits as one integer and divides that, which may miss the nearest double.
// That decides between splits such as 1|00|0 and 1|0|00.
double NumberAsTokenizersReadIt(std::string_view text) {
  uint64_t digits = 0;
  int exponent = 0;
  bool in_fraction = false;
  for (size_t i = text.starts_with('-'); i < text.size(); ++i) {
    if (text[i] == '.') {
      in_fraction = true;
    } else if (absl::ascii_isdigit(text[i])) {
      if (digits > (UINT64_MAX - 9) / 10 || exponent < -100) return ExactNumber(text);
      digits = 10 * digits + (text[i] - '0');
      exponent -= in_fraction;
    } else {
      int written = 0;
      if (!absl::SimpleAtoi(text.substr(i + 1), &written) || written < -100 || written > 100)
        return ExactNumber(text);
      exponent += written;
      break;
    }
  }
  const double power = std::pow(10.0, std::abs(exponent));
  const auto whole = static_cast<double>(digits);
  const double value = exponent < 0 ? whole / power : whole * power;
  return text.starts_with('-') ? -value : value;
}

class Unigram final : public WordModel {
 public:
  Unigram(const Setting& model, const Document& document)
      : vocabulary_(document.vocabulary), bytes_(model, vocabulary_) {
    const auto number = model["exact_scores"].Bool(false) ? ExactNumber : NumberAsTokenizersReadIt;
    const Setting start = model["f32_sums_after"];
    trie_.Reserve(2 * document.scores.size());
    for (size_t id = 0; id < document.scores.size(); ++id) {
      scores_.push_back(number(document.scores[id]));
      // SentencePiece does not look for the names of its special and byte tokens.
      if (!start.exists() || scores_.back() != 0) trie_.Add(vocabulary_.TokenOf(id), id);
    }
    unknown_score_ = std::ranges::min(scores_) - kUnknownPenalty;
    if (model["unk_id"].exists()) unknown_ = model["unk_id"].Id();
    if (unknown_ >= vocabulary_.id_limit()) model["unk_id"].Fail("is not in the vocabulary");
    if (start.exists() && model.ok()) {
      const std::string text = start.String();
      Paths best(text.size() + 1);
      first_sum_ = 0;
      start.Update(FindPaths(text, best));
      first_sum_ = static_cast<float>(best.back().score);
    }
  }

  absl::Status AddTokens(TextView word, std::vector<Token>& tokens) const override {
    Paths best(word.size() + 1);
    if (first_sum_)
      best[0].score = tokens.empty() ? *first_sum_ : tokens.back().sum.value_or(*first_sum_);
    LAYERTAP_RETURN_IF_ERROR(FindPaths(word.bytes, best));
    const size_t first = tokens.size();
    for (size_t end = word.size(), start = 0; end > 0; end = start) {
      start = best[end].start;
      std::optional<int32_t> id = best[end].id;
      if (id == unknown_) {
        while (start > 0 && best[start].id == unknown_) start = best[start].start;
        id = vocabulary_.IdOf(word.bytes.substr(start, end - start));
      }
      const TokenSpan span = word.SpanOf(start, end);
      if (id || !bytes_.CanSpell(word.bytes.substr(start, end - start))) {
        tokens.push_back({id.value_or(unknown_), span});
      } else {
        for (size_t at = end; at-- > start;) tokens.push_back({bytes_.IdOf(word.bytes[at]), span});
      }
    }
    std::reverse(tokens.begin() + first, tokens.end());
    tokens[first].starts_afresh = true;
    if (first_sum_) tokens.back().sum = static_cast<float>(best.back().score);
    return absl::OkStatus();
  }

 private:
  // The best way to a place in the word, and its last token.
  struct Path {
    double score = 0;
    uint32_t start = 0;
    int32_t id = -1;
  };
  using Paths = absl::InlinedVector<Path, 64>;

  absl::Status FindPaths(std::string_view word, Paths& best) const {
    for (size_t start = 0, next = 0; start < word.size(); start = next) {
      NextCharacter(word, next);
      const auto offer = [&](size_t end, int32_t id, double score) {
        score += best[start].score;
        if (first_sum_) score = static_cast<float>(score);
        if (best[end].id >= 0 && !(score > best[end].score)) return false;
        best[end] = {score, static_cast<uint32_t>(start), id};
        return true;
      };
      bool is_token = false;
      trie_.ForEachAt(word, start, [&](size_t end, int32_t id) {
        offer(end, id, scores_[id]);
        is_token |= end == next;
      });
      if (!is_token && offer(next, unknown_, unknown_score_) && unknown_ < 0)
        return NoUnknownToken();
    }
    return absl::OkStatus();
  }

  const Vocabulary& vocabulary_;
  ByteTokens bytes_;
  Trie trie_;
  std::vector<double> scores_;
  double unknown_score_ = 0;
  int32_t unknown_ = -1;
  // SentencePiece itself sums in f32, over a whole text, and the rounding decides ties.
  std::optional<float> first_sum_;
};

}  // namespace

std::unique_ptr<WordModel> ReadUnigram(const Setting& model, const Document& document) {
  if (document.scores.size() > 0) return std::make_unique<Unigram>(model, document);
  model["vocab"].Fail("must list pairs of a token and its score");
  return nullptr;
}

}  // namespace layertap::text
