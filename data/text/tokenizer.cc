#include "layertap/data/text/tokenizer.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/data/text/added_tokens.h"
#include "layertap/data/text/document.h"
#include "layertap/data/text/normalizer.h"
#include "layertap/data/text/post_processor.h"
#include "layertap/data/text/pre_tokenizer.h"
#include "layertap/data/text/window.h"
#include "layertap/data/text/word_model.h"

namespace layertap {
namespace {

using text::AddedToken;
using text::TextView;
using text::Token;

text::AddedTokenList ReadAddedTokens(const text::Setting& setting, const text::Document& document) {
  text::AddedTokenList list(document);
  for (const text::Setting& token : setting.List()) list.Add(AddedToken::Read(token));
  return list;
}

// The tokenizers of the strings that are still alive.
struct Cache {
  static Cache& Get() {
    static Cache* const kCache = new Cache();
    return *kCache;
  }

  void Add(const std::shared_ptr<const std::string>& json, const Tokenizer& tokenizer) {
    std::erase_if(entries, [](const auto& entry) { return entry.first.expired(); });
    entries.emplace_back(json, tokenizer);
  }

  std::mutex mutex;
  std::vector<std::pair<std::weak_ptr<const std::string>, Tokenizer>> entries;
};

}  // namespace

struct Tokenizer::Parts {
  Parts(text::Document read, const text::Setting& root)
      : document(std::move(read)),
        normalizer(root["normalizer"]),
        pre_tokenizer(root["pre_tokenizer"]),
        model(text::ReadWordModel(root["model"], document)),
        post_processor(root["post_processor"]),
        added(ReadAddedTokens(root["added_tokens"], document)),
        raw_finder(added, nullptr, root["added_tokens"]),
        normal_finder(added, &normalizer, root["added_tokens"]) {}

  absl::StatusOr<std::vector<Token>> Tokenize(std::string_view bytes, int32_t first) const {
    std::vector<Token> tokens;
    const auto add_found = [&](TextView part, const AddedToken& token) {
      tokens.push_back({token.id, part.SpanOf(0, part.size()), true});
      // Tokens of blanks that take in the blanks after them overlap, which would cost quadratic
      // time.
      const bool overlaps =
          tokens.size() > 1 && tokens.end()[-2].span.end > tokens.back().span.start;
      if (post_processor.trims_spans() && !overlaps) text::CountBlanks(part.bytes, tokens.back());
      return absl::OkStatus();
    };
    const auto add_word = [&](TextView word) { return model->AddTokens(word, tokens); };
    const auto add_normal = [&](TextView part, const AddedToken* token) {
      return token != nullptr ? add_found(part, *token) : pre_tokenizer.Split(part, add_word);
    };
    const auto add_raw = [&](TextView part, const AddedToken* token) -> absl::Status {
      if (token != nullptr) return add_found(part, *token);
      LAYERTAP_ASSIGN_OR_RETURN(const text::AlignedText normal, normalizer.Apply(part));
      return normal_finder.Split(normal.view(), add_normal);
    };
    LAYERTAP_RETURN_IF_ERROR(raw_finder.Split(text::Align(bytes, first).view(), add_raw));
    return tokens;
  }

  // All of the text's tokens, or over `wanted` of those at the end that is kept.
  absl::StatusOr<std::vector<Token>> TokenizeEnough(std::string_view bytes, size_t wanted,
                                                    bool keep_end) const {
    const size_t margin = std::max({document.vocabulary.longest_bytes(), raw_finder.longest_bytes(),
                                    normal_finder.longest_bytes()});
    const bool local = normalizer.is_local() && pre_tokenizer.is_local();
    for (size_t size = 8 * wanted + 256; local && size < bytes.size() / 2; size *= 3) {
      const text::Window window(bytes, size, margin, keep_end);
      if (window.bytes().size() > std::min<size_t>(kMaxTokenizedBytes, bytes.size() - 1)) break;
      absl::StatusOr<std::vector<Token>> tokens = Tokenize(window.bytes(), window.first());
      // A word that the window has cut may fail where the whole one would not.
      if (tokens.ok() && window.Settles(*tokens, wanted + 1)) return tokens;
      size = std::max(size, window.bytes().size() / 2);
    }
    if (bytes.size() <= kMaxTokenizedBytes) return Tokenize(bytes, 0);
    return InvalidArgument("the text's tokens cannot be told without reading more of it than the ",
                           "limit of ", kMaxTokenizedBytes >> 20, " MiB");
  }

  text::Document document;
  text::Normalizer normalizer;
  text::PreTokenizer pre_tokenizer;
  std::unique_ptr<text::WordModel> model;
  text::PostProcessor post_processor;
  text::AddedTokenList added;
  text::AddedTokenFinder raw_finder;
  text::AddedTokenFinder normal_finder;
};

Tokenizer::Tokenizer(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

absl::StatusOr<Tokenizer> Tokenizer::Build(text::Document document) {
  absl::Status status;
  const auto settings = std::exchange(document.settings, nullptr);
  auto parts = std::make_shared<Parts>(std::move(document), text::Setting(*settings, status));
  LAYERTAP_RETURN_IF_ERROR(status);
  parts->document.merges = {};
  parts->document.scores = {};
  return Tokenizer(std::move(parts));
}

absl::StatusOr<Tokenizer> Tokenizer::Parse(std::string_view json) {
  LAYERTAP_ASSIGN_OR_RETURN(text::Document document, text::ReadDocument(json));
  return Build(std::move(document));
}

absl::StatusOr<Tokenizer> Tokenizer::Shared(const std::shared_ptr<const std::string>& json) {
  if (json == nullptr) return InvalidArgument("there is no tokenizer");
  Cache& cache = Cache::Get();
  const std::scoped_lock lock(cache.mutex);
  for (const auto& [text, tokenizer] : cache.entries) {
    if (text.lock() == json) return tokenizer;
  }
  LAYERTAP_ASSIGN_OR_RETURN(Tokenizer tokenizer, Parse(*json));
  cache.Add(json, tokenizer);
  return tokenizer;
}

absl::StatusOr<std::shared_ptr<const std::string>> Tokenizer::Share(text::Document document) {
  auto json = std::make_shared<const std::string>(text::WriteDocument(document));
  LAYERTAP_ASSIGN_OR_RETURN(const Tokenizer tokenizer, Build(std::move(document)));
  Cache& cache = Cache::Get();
  const std::scoped_lock lock(cache.mutex);
  cache.Add(json, tokenizer);
  return json;
}

absl::StatusOr<Encoding> Tokenizer::Encode(std::string_view text,
                                           const EncodeOptions& options) const {
  if (options.max_tokens < added_count()) {
    return InvalidArgument("options.max_tokens is ", options.max_tokens,
                           ", and the tokenizer alone adds ", added_count());
  }
  if (text.size() > kMaxTextBytes)
    return InvalidArgument("the text is longer than the limit of ", kMaxTextBytes >> 20, " MiB");
  if (!IsUtf8(text)) return InvalidArgument("the text is not UTF-8");
  const size_t room = options.max_tokens - added_count();
  LAYERTAP_ASSIGN_OR_RETURN(std::vector<Token> tokens,
                            parts_->TokenizeEnough(text, room, options.keep_end));
  const size_t count = std::min(room, tokens.size());
  const std::span all(tokens);
  Encoding encoding = parts_->post_processor.Apply(
      options.keep_end ? all.last(count) : all.first(count), parts_->document.vocabulary);
  encoding.cut = count < tokens.size();
  return encoding;
}

int Tokenizer::added_count() const {
  return parts_->post_processor.before().size() + parts_->post_processor.after().size();
}

int32_t Tokenizer::id_limit() const {
  int32_t limit = parts_->document.vocabulary.id_limit();
  for (const AddedToken& token : parts_->added.tokens()) limit = std::max(limit, token.id + 1);
  for (const int32_t id : parts_->post_processor.before()) limit = std::max(limit, id + 1);
  for (const int32_t id : parts_->post_processor.after()) limit = std::max(limit, id + 1);
  return limit;
}

bool Tokenizer::IsSpecial(int32_t id) const {
  const auto is_it = [&](const AddedToken& token) { return token.special && token.id == id; };
  return std::ranges::any_of(parts_->added.tokens(), is_it) ||
         std::ranges::count(parts_->post_processor.before(), id) > 0 ||
         std::ranges::count(parts_->post_processor.after(), id) > 0;
}

std::optional<int32_t> Tokenizer::IdOf(std::string_view token) const {
  return parts_->added.IdOf(token);
}

std::string Tokenizer::TokenOf(int32_t id) const {
  const std::vector<AddedToken>& added = parts_->added.tokens();
  const auto found = std::ranges::find(added, id, &AddedToken::id);
  return found != added.end() ? found->content
                              : std::string(parts_->document.vocabulary.TokenOf(id));
}

}  // namespace layertap
