#include "layertap/data/text/document.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/data/text/tokenizer.h"
#include "layertap/data/text/unicode.h"

namespace layertap::text {
namespace {

using nlohmann::json;

// Builds a tree from the parser's events. With a document, the vocabulary and the merges go there
// instead: as a tree, Gemma's would take ten times the memory.
class Builder final : public nlohmann::json_sax<json> {
 public:
  Builder(json& root, Document* document) : root_(root), document_(document) {}

  absl::Status Read(std::string_view text) {
    if (text.size() > kMaxTokenizerBytes)
      return InvalidArgument("it is larger than the limit of ", kMaxTokenizerBytes >> 20, " MiB");
    if (!json::sax_parse(text, this)) return InvalidArgument(fault_);
    if (!root_.is_object()) return InvalidArgument("it is no JSON object");
    if (document_ == nullptr) return absl::OkStatus();
    if (!has_vocabulary_) return InvalidArgument("model.vocab is missing");
    return document_->vocabulary.Fill(std::move(tokens_), ids_);
  }

  bool null() override { return Add(nullptr); }
  bool boolean(bool value) override { return Add(value); }
  bool binary(binary_t& /*bytes*/) override { return false; }
  bool number_integer(int64_t value) override {
    return table_ == Table::kScores ? AddScore(absl::StrCat(value)) : Add(value);
  }
  bool number_float(double value, const std::string& text) override {
    return table_ == Table::kScores ? AddScore(text) : Add(value);
  }
  bool number_unsigned(uint64_t value) override {
    if (table_ == Table::kIds) return AddId(value);
    return table_ == Table::kScores ? AddScore(absl::StrCat(value)) : Add(value);
  }

  bool string(std::string& text) override {
    if (table_ == Table::kScores && in_pair_ == 0) {
      ++in_pair_;
      tokens_.Add(text);
      return AddId(ids_.size());
    }
    if (table_ != Table::kMerges) return Add(std::move(text));
    if (in_pair_ >= 0) {
      document_->merges.Add(text);
      return ++in_pair_ <= 2 || Malformed();
    }
    if (text.starts_with("#version")) return true;
    const size_t space = text.find(' ');
    if (space == std::string::npos || space != text.rfind(' ')) return Malformed();
    document_->merges.Add(std::string_view(text).substr(0, space));
    document_->merges.Add(std::string_view(text).substr(space + 1));
    return true;
  }

  bool key(std::string& name) override {
    if (table_ == Table::kIds) {
      tokens_.Add(name);
    } else {
      if (open_.size() == 1) in_model_ = document_ != nullptr && name == "model";
      key_ = std::move(name);
    }
    return true;
  }

  bool start_object(size_t /*size*/) override {
    if (IsNext("vocab")) return Enter(Table::kIds, has_vocabulary_);
    return Open(json::object());
  }
  bool start_array(size_t /*size*/) override {
    if (IsNext("vocab")) return Enter(Table::kScores, has_vocabulary_);
    if (IsNext("merges")) return Enter(Table::kMerges, document_->has_merges);
    if ((table_ == Table::kScores || table_ == Table::kMerges) && in_pair_ < 0) {
      in_pair_ = 0;
      return true;
    }
    return Open(json::array());
  }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const json::exception& /*error*/) override {
    return Fail("it is not JSON at byte ", position);
  }

 private:
  enum class Table { kNone, kIds, kScores, kMerges };

  template <typename... Pieces>
  bool Fail(const Pieces&... pieces) {
    fault_ = absl::StrCat(pieces...);
    return false;
  }

  bool Malformed() {
    if (table_ == Table::kMerges) return Fail("model.merges must hold pairs of tokens");
    return Fail("model.vocab must give each token an id, or list pairs of a token and its score");
  }

  bool IsNext(std::string_view key) const {
    return table_ == Table::kNone && in_model_ && open_.size() == 2 && open_[1]->is_object() &&
           key_ == key;
  }

  bool Enter(Table table, bool& seen) {
    table_ = table;
    return !std::exchange(seen, true) || Fail("model.", key_, " is there twice");
  }

  bool AddId(uint64_t id) {
    ids_.push_back(static_cast<int32_t>(id));
    return (id < kMaxIds && ids_.size() <= kMaxIds) ||
           Fail("model.vocab passes the limit of ", kMaxIds, " ids");
  }

  bool AddScore(std::string_view text) {
    document_->scores.Add(text);
    return ++in_pair_ == 2 || Malformed();
  }

  bool Add(json value) {
    if (table_ != Table::kNone) return Malformed();
    if (++values_ > kMaxJsonValues)
      return Fail("it has more than the limit of ", kMaxJsonValues, " settings");
    last_ = open_.empty()              ? &root_
            : open_.back()->is_array() ? &open_.back()->emplace_back()
                                       : &(*open_.back())[key_];
    *last_ = std::move(value);
    return true;
  }

  bool Open(json empty) {
    if (!Add(std::move(empty))) return false;
    open_.push_back(last_);
    return open_.size() <= kMaxNesting ||
           Fail("it is nested deeper than the limit of ", kMaxNesting);
  }

  bool Close() {
    if (in_pair_ >= 0) return std::exchange(in_pair_, -1) == 2 || Malformed();
    if (std::exchange(table_, Table::kNone) == Table::kNone) open_.pop_back();
    return true;
  }

  json& root_;
  Document* document_;
  std::vector<json*> open_;
  json* last_ = nullptr;
  std::string key_;
  int values_ = 0;
  bool in_model_ = false;

  Table table_ = Table::kNone;
  // How many values the open pair has, or -1 if none is open.
  int in_pair_ = -1;
  bool has_vocabulary_ = false;
  Strings tokens_;
  std::vector<int32_t> ids_;
  std::string fault_;
};

void AppendQuoted(std::string_view text, std::string& out) {
  out += '"';
  for (const char c : text) {
    if (c == '"' || c == '\\') out += '\\';
    if (static_cast<unsigned char>(c) < 0x20) {
      absl::StrAppendFormat(&out, "\\u%04x", c);
    } else {
      out += c;
    }
  }
  out += '"';
}

// Ends a list or an object, each of whose elements has a comma after it.
void End(char bracket, std::string& out) {
  if (out.back() == ',') out.pop_back();
  (out += bracket) += ',';
}

void AppendMembers(const json& object, std::string_view but, std::string& out) {
  for (const auto& [key, value] : object.items()) {
    if (key == but) continue;
    AppendQuoted(key, out);
    absl::StrAppend(&out, ":", value.dump(), ",");
  }
}

}  // namespace

absl::StatusOr<Document> ReadDocument(std::string_view text) {
  Document document = {.settings = std::make_shared<json>()};
  LAYERTAP_RETURN_IF_ERROR(Builder(*document.settings, &document).Read(text));
  if (!(*document.settings)["model"].is_object()) return InvalidArgument("model is no object");
  return document;
}

absl::StatusOr<std::shared_ptr<json>> ReadObject(std::string_view text) {
  auto object = std::make_shared<json>();
  LAYERTAP_RETURN_IF_ERROR(Builder(*object, nullptr).Read(text));
  return object;
}

std::string WriteDocument(const Document& document) {
  const auto& [settings, vocabulary, scores, merges, has_merges] = document;
  std::string out = "{";
  AppendMembers(*settings, "model", out);
  out += "\"model\":{";
  AppendMembers((*settings)["model"], "vocab", out);
  const bool scored = scores.size() > 0;
  out += scored ? "\"vocab\":[" : "\"vocab\":{";
  for (int32_t id = 0; id < vocabulary.id_limit(); ++id) {
    const std::string_view token = vocabulary.TokenOf(id);
    if (scored) {
      AppendQuoted(token, out += '[');
      absl::StrAppend(&out, ",", scores[id], "],");
    } else if (vocabulary.IdOf(token) == id) {
      AppendQuoted(token, out);
      absl::StrAppend(&out, ":", id, ",");
    }
  }
  End(scored ? ']' : '}', out);
  if (has_merges) {
    out += "\"merges\":[";
    for (size_t i = 0; i < merges.size(); i += 2) {
      AppendQuoted(merges[i], out += '[');
      AppendQuoted(merges[i + 1], out += ',');
      out += "],";
    }
    End(']', out);
  }
  End('}', out);
  out.back() = '}';
  return out;
}

Setting Setting::Child(const json* value, std::string path) const {
  static const json* const kAbsent = new json();
  Setting child(value == nullptr ? *kAbsent : *value, *status_);
  child.path_ = std::move(path);
  return child;
}

Setting Setting::operator[](std::string_view key) const {
  if (exists() && !value_->is_object()) Fail("must be an object");
  const auto found = value_->find(key);
  return Child(found == value_->end() ? nullptr : &*found,
               absl::StrCat(path_, path_.empty() ? "" : ".", key));
}

bool Setting::Has(std::string_view key) const { return value_->contains(key); }
bool Setting::exists() const { return !value_->is_null(); }
bool Setting::is_string() const { return value_->is_string(); }
bool Setting::is_list() const { return value_->is_array(); }

std::string Setting::String() const {
  if (is_string()) return value_->get<std::string>();
  Fail("must be a string");
  return "";
}

char32_t Setting::Character() const {
  const std::string text = String();
  size_t at = 0;
  if (CountCharacters(text) == 1) return NextCharacter(text, at);
  Fail("must be one character");
  return 0;
}

bool Setting::Bool(bool otherwise) const {
  if (value_->is_boolean()) return value_->get<bool>();
  if (exists()) Fail("must be true or false");
  return otherwise;
}

double Setting::Number() const {
  if (value_->is_number()) return value_->get<double>();
  Fail("must be a number");
  return 0;
}

int32_t Setting::Id() const {
  if (value_->is_number_integer() && Number() >= 0 && Number() < kMaxIds)
    return value_->get<int32_t>();
  Fail(absl::StrCat("must be a whole number from 0 to ", kMaxIds - 1));
  return 0;
}

std::vector<Setting> Setting::List() const {
  std::vector<Setting> list;
  if (exists() && !is_list()) Fail("must be a list");
  for (size_t i = 0; is_list() && i < value_->size(); ++i)
    list.push_back(Child(&(*value_)[i], absl::StrCat(path_, "[", i, "]")));
  return list;
}

std::vector<std::pair<std::string, Setting>> Setting::Members() const {
  std::vector<std::pair<std::string, Setting>> members;
  if (!value_->is_object()) {
    if (exists()) Fail("must be an object");
    return members;
  }
  for (const auto& [key, value] : value_->items()) members.emplace_back(key, (*this)[key]);
  return members;
}

void Setting::Fail(std::string_view what) const {
  if (ok()) *status_ = InvalidArgument(Printable(path_), " ", what);
}

void Setting::Refuse() const {
  if (!ok()) return;
  *status_ = Unimplemented(Printable(path_), " ", Quote(is_string() ? String() : value_->dump()),
                           " is not implemented");
}

void Setting::Update(const absl::Status& status) const {
  status_->Update(WithContext(status, Printable(path_)));
}

std::vector<Setting> StepsOf(const Setting& part, std::string_view key) {
  constexpr size_t kMaxSteps = 32;
  if (!part.exists()) return {};
  if (part["type"].String() != "Sequence") return {part};
  std::vector<Setting> steps;
  for (const Setting& inner : part[key].List()) {
    for (Setting& step : StepsOf(inner, key)) steps.push_back(std::move(step));
    if (steps.size() <= kMaxSteps) continue;
    part.Fail(absl::StrCat("has more than the limit of ", kMaxSteps, " steps"));
    return {};
  }
  return steps;
}

}  // namespace layertap::text
