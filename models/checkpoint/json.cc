#include "layertap/models/checkpoint/json.h"

#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/text.h"

namespace layertap::models {
namespace {

using Kind = Json::Kind;

// Builds the tree from the parser's events, so that a limit stops the parse at once.
class TreeBuilder final : public nlohmann::json::json_sax_t {
 public:
  bool null() override { return Add({}); }
  bool boolean(bool value) override { return Add({.kind = Kind::kBool, .integer = value}); }
  bool number_integer(int64_t value) override {
    return Add({.kind = Kind::kInteger, .integer = value, .real = static_cast<double>(value)});
  }
  bool number_unsigned(uint64_t value) override {
    return value <= std::numeric_limits<int64_t>::max()
               ? number_integer(static_cast<int64_t>(value))
               : number_float(static_cast<double>(value), {});
  }
  bool number_float(double value, const std::string& /*text*/) override {
    return Add({.kind = Kind::kReal, .real = value});
  }
  bool string(std::string& value) override {
    return Add({.kind = Kind::kString, .text = std::move(value)});
  }
  bool binary(binary_t& /*value*/) override { return false; }
  bool key(std::string& value) override {
    key_ = std::move(value);
    return true;
  }
  bool start_object(size_t /*size*/) override { return Open(Kind::kObject); }
  bool start_array(size_t /*size*/) override { return Open(Kind::kArray); }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }
  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    status_ = InvalidArgument("not valid JSON at byte ", position);
    return false;
  }

  absl::StatusOr<Json> Finish() && {
    LAYERTAP_RETURN_IF_ERROR(status_);
    if (top_.items.empty() || top_.items[0].kind != Kind::kObject) {
      return InvalidArgument("not a JSON object");
    }
    return std::move(top_.items[0]);
  }

 private:
  bool Add(Json value) {
    if (++count_ > kMaxJsonValues) {
      status_ = InvalidArgument("more than ", kMaxJsonValues, " JSON values");
      return false;
    }
    value.key = std::exchange(key_, {});
    open_.back()->items.push_back(std::move(value));
    return true;
  }
  bool Open(Kind kind) {
    if (std::ssize(open_) > kMaxJsonDepth) {
      status_ = InvalidArgument("JSON nested more than ", kMaxJsonDepth, " deep");
      return false;
    }
    if (!Add({.kind = kind})) return false;
    open_.push_back(&open_.back()->items.back());
    return true;
  }
  bool Close() {
    open_.pop_back();
    return true;
  }

  Json top_;
  std::vector<Json*> open_ = {&top_};
  std::string key_;
  int count_ = 0;
  absl::Status status_;
};

}  // namespace

const Json* Json::Find(std::string_view name) const {
  if (kind != Kind::kObject) return nullptr;
  for (auto item = items.rbegin(); item != items.rend(); ++item) {
    if (item->key == name) return &*item;
  }
  return nullptr;
}

std::string Json::Describe() const {
  switch (kind) {
    case Kind::kNull:
      return "null";
    case Kind::kBool:
      return integer != 0 ? "true" : "false";
    case Kind::kInteger:
      return absl::StrCat(integer);
    case Kind::kReal:
      return absl::StrCat(real);
    case Kind::kString:
      return Quote(text);
    case Kind::kObject:
      return items.empty() ? "{}" : "{...}";
    case Kind::kArray:
      break;
  }
  std::string list;
  for (const Json& item : items) {
    if (list.size() > 60) return absl::StrCat("[", list, ", ...]");
    absl::StrAppend(&list, list.empty() ? "" : ", ", item.Describe());
  }
  return absl::StrCat("[", list, "]");
}

absl::StatusOr<Json> ParseJsonObject(std::string_view text) {
  if (std::ssize(text) > kMaxJsonBytes) {
    return InvalidArgument("more than ", FormatBytes(kMaxJsonBytes), " of JSON");
  }
  TreeBuilder builder;
  nlohmann::json::sax_parse(text.begin(), text.end(), &builder);
  return std::move(builder).Finish();
}

absl::StatusOr<Json> ReadJsonObject(const std::string& path) {
  LAYERTAP_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMaxJsonBytes));
  absl::StatusOr<Json> json = ParseJsonObject(text);
  LAYERTAP_RETURN_IF_ERROR(WithContext(json.status(), Quote(path)));
  return json;
}

}  // namespace layertap::models
