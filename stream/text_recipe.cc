#include "layertap/stream/text_recipe.h"

#include <algorithm>
#include <mutex>
#include <nlohmann/json.hpp>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/data/digest.h"
#include "layertap/data/text/tokenizer.h"
#include "layertap/data/text/unicode.h"

namespace layertap {
namespace {

class TextRecipe final : public Recipe {
 public:
  explicit TextRecipe(TextPreprocessing preprocessing) : p_(std::move(preprocessing)) {}

  std::string_view kind() const override { return "texts"; }
  bool may_skip() const override { return true; }
  bool keeps_sizes() const override { return true; }

  absl::StatusOr<Model> Adapt(const Model& model) const override {
    // What would fail for every text must not pass for a fault of each.
    LAYERTAP_RETURN_IF_ERROR(ReadTokenizer());
    const absl::StatusOr<Encoding> prompt = tokenizer_->Encode(p_.prompt);
    LAYERTAP_RETURN_IF_ERROR(WithContext(prompt.status(), "options.prompt"));
    if (std::ssize(prompt->ids) < p_.max_tokens) return model;
    return InvalidArgument("options.max_tokens is ", p_.max_tokens, ", which leaves no room for a ",
                           "text: the prompt and the special tokens take ", prompt->ids.size());
  }

  absl::StatusOr<ItemSize> Prepare(const Content& content,
                                   std::span<std::byte> row) const override {
    const int room = row.size() / sizeof(int32_t);
    LAYERTAP_ASSIGN_OR_RETURN(Encoding encoding, Encode(content, room));
    ItemSize size = SizeOf(encoding);
    encoding.ids.resize(room, kPaddingId);
    std::ranges::copy(std::as_bytes(std::span(encoding.ids)), row.begin());
    return size;
  }

  absl::StatusOr<PreparedItem> PrepareAtOwnSize(const Content& content,
                                                bool with_own_columns) const override {
    LAYERTAP_ASSIGN_OR_RETURN(const Encoding encoding, Encode(content));
    const int64_t count = encoding.ids.size();
    PreparedItem item = {.size = SizeOf(encoding)};
    LAYERTAP_ASSIGN_OR_RETURN(item.row, Tensor::FromVector({count}, encoding.ids));
    if (!with_own_columns) return item;
    LAYERTAP_ASSIGN_OR_RETURN(
        Tensor spans,
        Tensor::FromBytes(DType::kI32, {count, 2}, std::as_bytes(std::span(encoding.spans))));
    item.own.Set(kTokenIds, item.row);
    item.own.Set(kTokenSpans, std::move(spans));
    return item;
  }

  std::vector<Column> OwnColumns() const override {
    return {{std::string(kTokenIds), DType::kI32, {kVaries}},
            {std::string(kTokenSpans), DType::kI32, {kVaries, 2}}};
  }

  std::vector<Fact> Facts() const override {
    return {{"tokenizer", TokenizerHash()},
            {"token limit", absl::StrCat(p_.max_tokens)},
            {"prompt", p_.prompt.empty() ? "none" : JsonString(p_.prompt), p_.prompt.empty()},
            {"side that is cut", p_.keep_end ? "start" : "end", !p_.keep_end},
            {"fill id", p_.fill_id ? absl::StrCat(*p_.fill_id) : "none", !p_.fill_id}};
  }

  void AddToManifest(Json& fields) const override {
    fields = {{"tokenizer", TokenizerHash()},
              {"max_tokens", p_.max_tokens},
              {"prompt", AsUtf8(p_.prompt)},
              {"cut_side", p_.keep_end ? "start" : "end"},
              {"fill_id", p_.fill_id ? Json(*p_.fill_id) : Json()}};
  }

  void AddToItem(const ItemSize& size, Json& fields) const override {
    fields["tokens"] = size.tokens;
    if (size.cut) fields["cut"] = true;
  }

 private:
  static ItemSize SizeOf(const Encoding& encoding) {
    return {.tokens = static_cast<int32_t>(encoding.ids.size()), .cut = encoding.cut};
  }

  std::string TokenizerHash() const {
    return p_.tokenizer == nullptr ? "none" : DigestOf(*p_.tokenizer).ToHex();
  }

  absl::Status ReadTokenizer() const {
    std::call_once(read_, [&] { tokenizer_ = Tokenizer::Shared(p_.tokenizer); });
    return WithContext(tokenizer_.status(), "the model's tokenizer");
  }

  // With the prompt and the filling. The spans are those in the text itself.
  absl::StatusOr<Encoding> Encode(const Content& content, int room = kMaxTokens) const {
    LAYERTAP_RETURN_IF_ERROR(ReadTokenizer());
    if (std::holds_alternative<Tensor>(content) || std::holds_alternative<Cutout>(content))
      return InvalidArgument("the model takes texts, and this is a picture");
    std::string joined;
    std::string_view text = BytesOf(content);
    if (!p_.prompt.empty()) text = joined = absl::StrCat(p_.prompt, text);
    const int limit = std::min(room, p_.max_tokens);
    LAYERTAP_ASSIGN_OR_RETURN(Encoding encoding, tokenizer_->Encode(text, {limit, p_.keep_end}));
    const int32_t shift = text::CountCharacters(p_.prompt);
    for (auto& [start, end] : encoding.spans) {
      start = std::max(start - shift, 0);
      end = std::max(end - shift, 0);
    }
    if (p_.fill_id) {
      encoding.ids.resize(limit, *p_.fill_id);
      encoding.spans.resize(limit);
    }
    return encoding;
  }

  const TextPreprocessing p_;
  mutable std::once_flag read_;
  mutable absl::StatusOr<Tokenizer> tokenizer_;
};

}  // namespace

std::shared_ptr<const Recipe> MakeTextRecipe(const TextPreprocessing& preprocessing) {
  return std::make_shared<TextRecipe>(preprocessing);
}

}  // namespace layertap
