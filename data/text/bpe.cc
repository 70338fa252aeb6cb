// Byte-pair encoding: of all neighbours that have a merge, those with the earliest join first.
#include <algorithm>
#include <functional>
#include <optional>
#include <span>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/data/text/word_model.h"

namespace layertap::text {
namespace {

uint64_t PairOf(uint32_t left, uint32_t right) { return uint64_t{left} << 32 | right; }

// The two characters that meet where these tokens do.
uint64_t SeamOf(std::string_view left, std::string_view right) {
  size_t end = left.size();
  size_t start = 0;
  return PairOf(left.empty() ? 0 : PreviousCharacter(left, end),
                right.empty() ? 0 : NextCharacter(right, start));
}

class Bpe final : public WordModel {
 public:
  Bpe(const Setting& model, const Document& document)
      : vocabulary_(document.vocabulary),
        bytes_(model, vocabulary_),
        prefix_(model["continuing_subword_prefix"].String("")),
        suffix_(model["end_of_word_suffix"].String("")),
        drops_unknown_(!model["unk_token"].exists()),
        fuses_unknown_(model["fuse_unk"].Bool(false)),
        takes_whole_words_(model["ignore_merges"].Bool(false)) {
    if (model["dropout"].exists() && model["dropout"].Number() != 0) model["dropout"].Refuse();
    if (!drops_unknown_) unknown_ = vocabulary_.IdOf(model["unk_token"].String());
    if (prefix_.size() + suffix_.size() > kMaxAffixBytes)
      model.Fail(absl::StrCat("has a prefix and a suffix of over ", kMaxAffixBytes, " bytes"));
    model["merges"].Update(ReadMerges(document.merges));
  }

  absl::Status AddTokens(TextView word, std::vector<Token>& tokens) const override {
    if (const auto id = takes_whole_words_ ? vocabulary_.IdOf(word.bytes) : std::nullopt) {
      tokens.push_back({*id, word.SpanOf(0, word.size()), true});
      return absl::OkStatus();
    }
    Symbols symbols;
    LAYERTAP_RETURN_IF_ERROR(Spell(word, symbols));
    // Llama's and Gemma's word is a whole text. It falls apart where no merge has the seam.
    for (size_t begin = 0, end = 1; begin < symbols.size(); ++end) {
      if (end < symbols.size() && MayJoin(symbols[end - 1].id, symbols[end].id)) continue;
      const std::span run(symbols.data() + begin, end - begin);
      Merge(run);
      for (size_t i = 0; i < run.size(); i = run[i].next)
        tokens.push_back({run[i].id, run[i].span, i == 0});
      begin = end;
    }
    return absl::OkStatus();
  }

 private:
  static constexpr size_t kMaxAffixBytes = 32;

  struct Rule {
    uint32_t rank;
    int32_t id;
  };

  struct Symbol {
    // -1 once it has joined the one before it.
    int32_t id;
    TokenSpan span;
    int32_t previous = 0;
    int32_t next = 0;
  };
  using Symbols = absl::InlinedVector<Symbol, 32>;

  absl::Status ReadMerges(const Strings& merges) {
    rules_.reserve(merges.size() / 2);
    std::string joined;
    for (size_t i = 0; i < merges.size(); i += 2) {
      const std::string_view left = merges[i];
      const std::string_view right = merges[i + 1];
      (joined = left) += right.substr(std::min(prefix_.size(), right.size()));
      const std::array ids = {vocabulary_.IdOf(left), vocabulary_.IdOf(right),
                              vocabulary_.IdOf(joined)};
      if (!ids[0] || !ids[1] || !ids[2] || left.empty() || right.empty()) {
        return InvalidArgument("the merge of ", Quote(left), " and ", Quote(right),
                               " needs a token that the vocabulary lacks");
      }
      rules_[PairOf(*ids[0], *ids[1])] = {static_cast<uint32_t>(i / 2), *ids[2]};
      seams_.insert(SeamOf(left, right));
    }
    return absl::OkStatus();
  }

  bool MayJoin(int32_t left, int32_t right) const {
    return !prefix_.empty() ||
           seams_.contains(SeamOf(vocabulary_.TokenOf(left), vocabulary_.TokenOf(right)));
  }

  // One symbol for each character, where the vocabulary has one.
  absl::Status Spell(TextView word, Symbols& symbols) const {
    // As in `tokenizers`, an unknown symbol waits while bytes are spelled.
    std::optional<Symbol> waiting;
    const auto flush = [&] {
      if (waiting) symbols.push_back(*std::exchange(waiting, std::nullopt));
    };
    std::string affixed;
    for (size_t at = 0; at < word.size();) {
      const size_t start = at;
      NextCharacter(word.bytes, at);
      const TokenSpan span = word.spans[start];
      std::string_view name = word.bytes.substr(start, at - start);
      if ((start > 0 && !prefix_.empty()) || (at == word.size() && !suffix_.empty()))
        name = affixed =
            absl::StrCat(start > 0 ? prefix_ : "", name, at == word.size() ? suffix_ : "");
      if (const std::optional<int32_t> id = vocabulary_.IdOf(name)) {
        flush();
        symbols.push_back({*id, span});
      } else if (bytes_.CanSpell(name)) {
        for (const char byte : name) symbols.push_back({bytes_.IdOf(byte), span});
      } else if (waiting && fuses_unknown_) {
        waiting->span.end = span.end;
      } else if (!drops_unknown_) {
        if (!unknown_) return NoUnknownToken();
        flush();
        waiting = {*unknown_, span};
      }
    }
    flush();
    return absl::OkStatus();
  }

  // Afterwards, `next` leads through what is left.
  void Merge(std::span<Symbol> symbols) const {
    const auto size = static_cast<int32_t>(symbols.size());
    const auto rule_at = [&](int32_t left) -> const Rule* {
      if (left < 0 || symbols[left].id < 0 || symbols[left].next == size) return nullptr;
      const auto rule = rules_.find(PairOf(symbols[left].id, symbols[symbols[left].next].id));
      return rule == rules_.end() ? nullptr : &rule->second;
    };
    // A heap of each pair's rank and place, with the id that it would get.
    absl::InlinedVector<std::pair<uint64_t, int32_t>, 64> pairs;
    const auto offer = [&](int32_t left) {
      const Rule* rule = rule_at(left);
      if (rule == nullptr) return;
      pairs.emplace_back(PairOf(rule->rank, left), rule->id);
      std::push_heap(pairs.begin(), pairs.end(), std::greater());
    };
    for (int32_t i = 0; i < size; ++i) {
      symbols[i].previous = i - 1;
      symbols[i].next = i + 1;
      offer(i);
    }
    while (!pairs.empty()) {
      std::pop_heap(pairs.begin(), pairs.end(), std::greater());
      const auto place = static_cast<int32_t>(pairs.back().first);
      const int32_t id = pairs.back().second;
      pairs.pop_back();
      if (const Rule* rule = rule_at(place); rule == nullptr || rule->id != id) continue;
      Symbol& left = symbols[place];
      Symbol& right = symbols[left.next];
      left = {id, {left.span.start, right.span.end}, left.previous, right.next};
      right.id = -1;
      if (left.next < size) symbols[left.next].previous = place;
      offer(left.previous);
      offer(place);
    }
  }

  const Vocabulary& vocabulary_;
  ByteTokens bytes_;
  std::string prefix_;
  std::string suffix_;
  bool drops_unknown_;
  bool fuses_unknown_;
  bool takes_whole_words_;
  std::optional<int32_t> unknown_;
  absl::flat_hash_map<uint64_t, Rule> rules_;
  absl::flat_hash_set<uint64_t> seams_;
};

}  // namespace

std::unique_ptr<WordModel> ReadBpe(const Setting& model, const Document& document) {
  return std::make_unique<Bpe>(model, document);
}

}  // namespace layertap::text
