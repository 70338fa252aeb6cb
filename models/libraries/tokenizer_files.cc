#include "layertap/models/libraries/tokenizer_files.h"

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/text.h"
#include "layertap/data/text/added_tokens.h"
#include "layertap/data/text/document.h"
#include "layertap/data/text/pattern.h"
#include "layertap/data/text/word_model.h"

namespace layertap::models {
namespace {

using nlohmann::json;
using text::AddedToken;
using text::Setting;

// A class of transformers. All but the generic one keep only the file's vocabulary, merges and
// perhaps its post-processor, and build the rest from tokenizer_config.json.
enum class Kind {
  kGeneric,
  kBert,
  kMpnet,
  kRoberta,
  kXlmRoberta,
  kGpt2,
  kClip,
  kLlama,
  kQwen,
  kGemma,
  kSiglip,
  kSiglip2
};

// In the order in which transformers adds them.
constexpr std::array<std::string_view, 7> kRoles = {
    "bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"};

struct Class {
  std::string_view name;
  Kind kind;
  std::string_view model;
  // For each of kRoles, where the files name none.
  std::array<std::string_view, kRoles.size()> tokens;
};

constexpr std::string_view kEnd = "<|endoftext|>";
constexpr decltype(Class::tokens) kBertTokens = {"",      "",      "[UNK]", "[SEP]",
                                                 "[PAD]", "[CLS]", "[MASK]"};
constexpr decltype(Class::tokens) kRobertaTokens = {"<s>",   "</s>", "<unk>", "</s>",
                                                    "<pad>", "<s>",  "<mask>"};
constexpr decltype(Class::tokens) kGemmaTokens = {"<bos>", "<eos>", "<unk>", "",
                                                  "<pad>", "",      "<mask>"};
constexpr std::string_view kGeneric = "TokenizersBackend";

constexpr std::array<Class, 15> kClasses = {{
    {kGeneric, Kind::kGeneric},
    {"PreTrainedTokenizer", Kind::kGeneric},
    {"PythonBackend", Kind::kGeneric},
    {"BertTokenizer", Kind::kBert, "WordPiece", kBertTokens},
    {"DistilBertTokenizer", Kind::kBert, "WordPiece", kBertTokens},
    {"MPNetTokenizer",
     Kind::kMpnet,
     "WordPiece",
     {"<s>", "</s>", "[UNK]", "</s>", "<pad>", "<s>", "<mask>"}},
    {"RobertaTokenizer", Kind::kRoberta, "BPE", kRobertaTokens},
    {"XLMRobertaTokenizer", Kind::kXlmRoberta, "Unigram", kRobertaTokens},
    {"GPT2Tokenizer", Kind::kGpt2, "BPE", {kEnd, kEnd, kEnd}},
    {"CLIPTokenizer", Kind::kClip, "BPE", {"<|startoftext|>", kEnd, kEnd, "", kEnd}},
    {"LlamaTokenizer", Kind::kLlama, "BPE", {"<s>", "</s>", "<unk>"}},
    {"Qwen2Tokenizer", Kind::kQwen, "BPE", {"", kEnd, kEnd, "", kEnd}},
    {"GemmaTokenizer", Kind::kGemma, "BPE", kGemmaTokens},
    {"SiglipTokenizer", Kind::kSiglip, "Unigram", {"", "</s>", "<unk>", "", "</s>"}},
    {"Siglip2Tokenizer", Kind::kSiglip2, "BPE", kGemmaTokens},
}};

constexpr std::array<std::pair<std::string_view, std::string_view>, 15> kClassOfModelType = {{
    {"bert", "BertTokenizer"},
    {"camembert", "CamembertTokenizer"},
    {"clip", "CLIPTokenizer"},
    {"distilbert", "BertTokenizer"},
    {"gemma", "GemmaTokenizer"},
    {"gpt2", "GPT2Tokenizer"},
    {"mistral", kGeneric},
    {"modernbert", kGeneric},
    {"mpnet", "MPNetTokenizer"},
    {"qwen2", "Qwen2Tokenizer"},
    {"qwen3", "Qwen2Tokenizer"},
    {"roberta", "RobertaTokenizer"},
    {"siglip", "SiglipTokenizer"},
    {"siglip2", "Siglip2Tokenizer"},
    {"xlm-roberta", "XLMRobertaTokenizer"},
}};

absl::StatusOr<const Class*> ChooseClass(std::string_view named, std::string_view model_type,
                                         const json& file) {
  std::string_view name = absl::StripSuffix(named, "Fast");
  for (const auto& [type, usual] : kClassOfModelType) {
    // For some types, transformers does not trust the files.
    if (type == model_type && (name.empty() || usual == kGeneric || type == "qwen2")) name = usual;
  }
  // DeepSeek's files name Llama's class, which would drop every blank from their byte-level tokens.
  // transformers knows them by their ids on the hub.
  if (name == "LlamaTokenizer" && file.contains("/decoder/type"_json_pointer) &&
      file["decoder"]["type"] == "ByteLevel") {
    name = kGeneric;
  }
  const auto* found = std::ranges::find(kClasses, name.empty() ? kGeneric : name, &Class::name);
  if (found != kClasses.end()) return found;
  return Unimplemented("the tokenizer class ", Quote(name), " is not implemented");
}

json Step(std::string_view type, json options = json::object()) {
  options["type"] = type;
  return options;
}

json Sequence(const char* key, std::vector<json> steps) {
  return Step("Sequence", {{key, std::move(steps)}});
}

json Replace(const char* kind, std::string_view pattern, std::string_view content) {
  return Step("Replace", {{"pattern", {{kind, pattern}}}, {"content", content}});
}

json Split(const char* kind, std::string_view pattern, std::string_view behavior, bool invert) {
  return Step("Split",
              {{"pattern", {{kind, pattern}}}, {"behavior", behavior}, {"invert", invert}});
}

json ByteLevel(bool add_prefix_space, bool use_regex) {
  return Step(
      "ByteLevel",
      {{"add_prefix_space", add_prefix_space}, {"trim_offsets", true}, {"use_regex", use_regex}});
}

json Metaspace(std::string_view scheme, bool split) {
  return Step("Metaspace", {{"replacement", "▁"}, {"prepend_scheme", scheme}, {"split", split}});
}

// The files beside tokenizer.json. One that is missing is an empty object.
struct SideFiles {
  json config;
  json special_tokens;
  json added_tokens;
};

// As in TokenizerFiles.
struct Limits {
  std::optional<int> model_max_length;
  bool keep_end = false;
  std::optional<int32_t> pad_id;
  bool pads_left = false;
};

// Changes a document as transformers changes the tokenizer.
class Rebuilder {
 public:
  Rebuilder(text::Document& document, const SideFiles& files, const Class& type)
      : document_(document),
        json_(*document.settings),
        original_(json_),
        file_(original_, file_status_),
        config_(files.config, config_status_),
        special_tokens_(files.special_tokens, special_status_),
        added_tokens_(files.added_tokens, added_status_),
        class_(type),
        added_(document) {}

  absl::Status Rebuild(bool lower_case) {
    const std::string model = text::ModelTypeOf(file_["model"], document_);
    if (class_.kind != Kind::kGeneric && model != class_.model) {
      return InvalidArgument(class_.name, " needs a ", class_.model,
                             " model, and tokenizer.json has ", Quote(model));
    }
    for (const char* key : {"split_special_tokens", "fix_mistral_regex"}) {
      if (config_[key].Bool(false)) config_[key].Refuse();
    }
    AddTokens();
    RebuildStages();
    if (lower_case) AddLowerCase();
    json_["truncation"] = json_["padding"] = json_["decoder"] = nullptr;
    return status();
  }

  absl::StatusOr<Limits> ReadLimits() {
    Limits limits;
    const Setting length =
        config_[config_["model_max_length"].exists() ? "model_max_length" : "max_len"];
    if (length.exists() && length.Number() < 1) length.Fail("must be at least 1");
    if (length.exists() && length.ok() && length.Number() <= std::numeric_limits<int>::max())
      limits.model_max_length = static_cast<int>(length.Number());
    if (!length.exists() && class_.kind == Kind::kSiglip) limits.model_max_length = 64;
    const Setting side = config_["truncation_side"];
    const std::string direction = side.String(file_["truncation"]["direction"].String("right"));
    limits.keep_end = direction == "left" || direction == "Left";
    if (side.exists() && direction != "left" && direction != "right") side.Refuse();
    const bool usually_left =
        class_.kind == Kind::kLlama || class_.kind == Kind::kGemma || class_.kind == Kind::kSiglip2;
    const std::string padding = config_["padding_side"].String(
        file_["padding"]["direction"].String(usually_left ? "left" : "right"));
    limits.pads_left = padding == "left" || padding == "Left";
    if (roles_.contains("pad_token")) limits.pad_id = added_.IdOf(roles_["pad_token"]);
    LAYERTAP_RETURN_IF_ERROR(status());
    return limits;
  }

 private:
  absl::Status status() const {
    LAYERTAP_RETURN_IF_ERROR(WithContext(file_status_, "tokenizer.json"));
    LAYERTAP_RETURN_IF_ERROR(WithContext(special_status_, "special_tokens_map.json"));
    LAYERTAP_RETURN_IF_ERROR(WithContext(added_status_, "added_tokens.json"));
    return WithContext(config_status_, "tokenizer_config.json");
  }

  // Newer configs list all added tokens, and the two older files then do not count.
  bool has_token_list() const { return config_["added_tokens_decoder"].exists(); }

  // Those that the configs name, in the order in which they are added.
  std::vector<AddedToken> NamedTokens() {
    std::vector<AddedToken> tokens;
    for (size_t i = 0; i < kRoles.size(); ++i) {
      const std::string_view role = kRoles[i];
      const bool mapped = !has_token_list() && special_tokens_.Has(role);
      const Setting setting = mapped ? special_tokens_[role] : config_[role];
      AddedToken token = {.special = true};
      if (setting.exists()) {
        token = AddedToken::Read(setting);
        if (mapped && !setting.is_string()) token.normalized = setting["normalized"].Bool(false);
      } else if (!mapped && !config_.Has(role)) {
        token.content = class_.tokens[i];
        if (token.content.empty() && role == "pad_token")
          token.content = file_["padding"]["pad_token"].String("");
      }
      if (token.content.empty()) continue;
      if (!setting.exists() || setting.is_string()) {
        token.rstrip = class_.kind == Kind::kSiglip;
        token.lstrip = token.rstrip || (class_.kind == Kind::kMpnet && role == "mask_token");
      }
      token.special = true;
      roles_[role] = token.content;
      tokens.push_back(std::move(token));
    }
    for (const auto& [key, value] : config_.Members()) {
      if (key.ends_with("_token") && value.is_string() && std::ranges::count(kRoles, key) == 0)
        tokens.push_back(AddedToken::Read(value));
    }
    const char* extra_key =
        config_.Has("extra_special_tokens") ? "extra_special_tokens" : "additional_special_tokens";
    const bool mapped = !has_token_list() && !config_.Has(extra_key);
    const Setting extra = mapped ? special_tokens_[extra_key] : config_[extra_key];
    if (extra.is_list()) {
      for (const Setting& token : extra.List()) tokens.push_back(AddedToken::Read(token));
    } else {
      for (const auto& [key, token] : extra.Members()) tokens.push_back(AddedToken::Read(token));
    }
    return tokens;
  }

  void AddTokens() {
    const std::vector<AddedToken> named = NamedTokens();
    std::map<int32_t, AddedToken> listed;
    for (const auto& [key, token] : config_["added_tokens_decoder"].Members()) {
      int32_t id = 0;
      if (!absl::SimpleAtoi(key, &id)) token.Fail("is not an id");
      listed[id] = AddedToken::Read(token);
    }
    if (!has_token_list()) {
      std::set<std::string_view> specials;
      for (const AddedToken& token : named) specials.insert(token.content);
      for (const auto& [content, id] : added_tokens_.Members()) {
        const bool special = specials.contains(content);
        listed[id.Id()] = {.content = content, .special = special, .normalized = !special};
      }
    }
    for (const Setting& token : file_["added_tokens"].List()) {
      if (class_.kind == Kind::kGeneric) added_.Add(AddedToken::Read(token));
      if (!has_token_list()) listed[token["id"].Id()] = AddedToken::Read(token);
    }
    for (const auto& [id, token] : listed) added_.Add(token);
    for (const AddedToken& token : named) {
      const AddedToken* known = added_.Find(token.content);
      // Qwen's class adds them all again, without their options.
      AddedToken special = class_.kind == Kind::kQwen ? AddedToken{token.content}
                           : known != nullptr         ? *known
                                                      : token;
      special.special = true;
      added_.Add(std::move(special));
    }
    json& list = json_["added_tokens"] = json::array();
    for (const AddedToken& token : added_.tokens()) {
      list.push_back({{"id", token.id},
                      {"content", token.content},
                      {"special", token.special},
                      {"normalized", token.normalized},
                      {"single_word", token.single_word},
                      {"lstrip", token.lstrip},
                      {"rstrip", token.rstrip}});
    }
  }

  json TokenAndId(std::string_view role) {
    const std::optional<int32_t> id = added_.IdOf(roles_[role]);
    if (!id) config_[role].Fail("is missing");
    return json::array({roles_[role], id.value_or(0)});
  }

  void Surround(std::string_view first, std::string_view last, bool trim = false,
                bool add_prefix_space = false) {
    json_["post_processor"] = Step("RobertaProcessing", {{"cls", TokenAndId(first)},
                                                         {"sep", TokenAndId(last)},
                                                         {"trim_offsets", trim},
                                                         {"add_prefix_space", add_prefix_space}});
  }

  json FileCharacterMap() const {
    for (const Setting& step : text::StepsOf(file_["normalizer"], "normalizers")) {
      if (step["type"].String() == "Precompiled")
        return Step("Precompiled",
                    {{"precompiled_charsmap", step["precompiled_charsmap"].String()}});
    }
    return nullptr;
  }

  void RebuildStages() {
    if (class_.kind == Kind::kGeneric) return;
    json& model = json_["model"] = Step(class_.model);
    json& normalizer = json_["normalizer"] = nullptr;
    json& pre_tokenizer = json_["pre_tokenizer"];
    const bool prefix_space = config_["add_prefix_space"].Bool(class_.kind == Kind::kXlmRoberta ||
                                                               class_.kind == Kind::kLlama);
    switch (class_.kind) {
      case Kind::kBert:
      case Kind::kMpnet: {
        const bool lower = config_["do_lower_case"].Bool(true);
        model.update({{"unk_token", roles_["unk_token"]},
                      {"continuing_subword_prefix", "##"},
                      {"max_input_chars_per_word", 100}});
        normalizer = Step("BertNormalizer",
                          {{"clean_text", true},
                           {"handle_chinese_chars", config_["tokenize_chinese_chars"].Bool(true)},
                           {"strip_accents", config_["strip_accents"].Bool(lower)},
                           {"lowercase", lower}});
        pre_tokenizer = Step("BertPreTokenizer");
        return Surround("cls_token", "sep_token", class_.kind == Kind::kMpnet);
      }
      case Kind::kRoberta:
        Surround("cls_token", "sep_token", config_["trim_offsets"].Bool(true), prefix_space);
        [[fallthrough]];
      case Kind::kGpt2:
        pre_tokenizer = ByteLevel(prefix_space, true);
        return;
      case Kind::kXlmRoberta:
        model.update({{"unk_id", 3}, {"exact_scores", true}});
        normalizer = FileCharacterMap();
        pre_tokenizer =
            Sequence("pretokenizers",
                     {Step("WhitespaceSplit"), Metaspace(prefix_space ? "always" : "never", true)});
        return Surround("bos_token", "eos_token");
      case Kind::kClip:
        model.update({{"unk_token", roles_["unk_token"]}, {"end_of_word_suffix", "</w>"}});
        normalizer = Sequence("normalizers",
                              {Step("NFC"), Replace("Regex", "\\s+", " "), Step("Lowercase")});
        pre_tokenizer =
            Sequence("pretokenizers",
                     {Split("Regex", text::kClipPattern, "Removed", true), ByteLevel(false, true)});
        return Surround("bos_token", "eos_token");
      case Kind::kLlama:
        model.update({{"fuse_unk", true}, {"byte_fallback", true}});
        pre_tokenizer = Metaspace(!prefix_space                   ? "never"
                                  : config_["legacy"].Bool(false) ? "always"
                                                                  : "first",
                                  false);
        return;
      case Kind::kQwen:
        normalizer = Step("NFC");
        pre_tokenizer =
            Sequence("pretokenizers", {Split("Regex", text::kQwenPattern, "Isolated", false),
                                       ByteLevel(prefix_space, false)});
        return;
      case Kind::kGemma:
      case Kind::kSiglip2:
        model.update(
            {{"unk_token", roles_["unk_token"]}, {"fuse_unk", true}, {"byte_fallback", true}});
        normalizer = Replace("String", " ", "▁");
        pre_tokenizer = Split("String", " ", "MergedWithPrevious", false);
        if (class_.kind == Kind::kSiglip2) AddLowerCase();
        return;
      case Kind::kSiglip:
        return RebuildSiglip();
      case Kind::kGeneric:
        return;
    }
  }

  // This class tidies a text in Python and hands it to SentencePiece, which tokenizer.json only
  // approaches: it keeps / < and >, for one.
  void RebuildSiglip() {
    json_["model"].update({{"unk_id", file_["model"]["unk_id"].Id()},
                           {"byte_fallback", file_["model"]["byte_fallback"].Bool(false)},
                           {"exact_scores", true},
                           // The class puts this before each text, and drops its tokens again.
                           {"f32_sums_after", "▁" + roles_["unk_token"]}});
    std::vector<json> steps = {Replace("String", "▁", " "),
                               Step("Prepend", {{"prepend", "▁"}, {"only_first", true}})};
    if (config_["do_lower_case"].Bool(true))
      steps.push_back(Step("Lowercase", {{"final_sigma", true}}));
    steps.push_back(Replace("Regex", text::kAsciiPunctuationPattern, ""));
    steps.push_back(Replace("Regex", text::kPythonBlanksPattern, " "));
    steps.push_back(Step("Strip", {{"strip_left", true}, {"strip_right", true}}));
    if (json map = FileCharacterMap(); !map.is_null()) {
      map["longest_rule"] = true;
      steps.push_back(std::move(map));
    }
    steps.push_back(Replace("String", "▁", " "));
    steps.push_back(Replace("Regex", " {2,}", " "));
    steps.push_back(Step("Strip", {{"strip_left", false}, {"strip_right", true}}));
    json_["normalizer"] = Sequence("normalizers", std::move(steps));
    json_["pre_tokenizer"] = Metaspace("never", true);
    json& processor = json_["post_processor"] = Step("TemplateProcessing", {{"ends_once", true}});
    processor["single"][0]["Sequence"]["id"] = "A";
    processor["single"][1]["SpecialToken"]["id"] = "end";
    processor["special_tokens"]["end"]["ids"][0] = TokenAndId("eos_token")[1];
  }

  void AddLowerCase() {
    json& normalizer = json_["normalizer"];
    for (const Setting& step :
         text::StepsOf(Setting(json_, file_status_)["normalizer"], "normalizers")) {
      if (step["type"].String() == "Lowercase") return;
    }
    std::vector<json> steps = {Step("Lowercase")};
    if (!normalizer.is_null()) steps.push_back(normalizer);
    normalizer = Sequence("normalizers", std::move(steps));
  }

  absl::Status file_status_;
  absl::Status config_status_;
  absl::Status special_status_;
  absl::Status added_status_;

  const text::Document& document_;
  json& json_;
  const json original_;
  const Setting file_;
  const Setting config_;
  const Setting special_tokens_;
  const Setting added_tokens_;
  const Class& class_;
  text::AddedTokenList added_;
  // The token that has each of kRoles, if one does.
  std::map<std::string_view, std::string> roles_;
};

absl::StatusOr<json> ReadSideFile(const FindTokenizerFile& find, const std::string& name) {
  const absl::StatusOr<std::string> path = find(name);
  if (absl::IsNotFound(path.status())) return json::object();
  LAYERTAP_RETURN_IF_ERROR(path.status());
  LAYERTAP_ASSIGN_OR_RETURN(const std::string text, ReadFile(*path, kMaxTokenizerBytes));
  const absl::StatusOr<std::shared_ptr<json>> object = text::ReadObject(text);
  if (!object.ok()) return WithContext(object.status(), name);
  return std::move(**object);
}

absl::StatusOr<text::Document> ReadMainFile(const FindTokenizerFile& find) {
  const absl::StatusOr<std::string> path = find("tokenizer.json");
  if (absl::IsNotFound(path.status())) {
    return NotFound("the model has no tokenizer.json. transformers writes one with ",
                    "AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER)");
  }
  LAYERTAP_RETURN_IF_ERROR(path.status());
  LAYERTAP_ASSIGN_OR_RETURN(const std::string text, ReadFile(*path, kMaxTokenizerBytes));
  absl::StatusOr<text::Document> document = text::ReadDocument(text);
  if (!document.ok()) return WithContext(document.status(), "tokenizer.json");
  return document;
}

}  // namespace

absl::StatusOr<TokenizerFiles> ReadTokenizerFiles(const FindTokenizerFile& find,
                                                  const TokenizerFilesOptions& options) {
  LAYERTAP_ASSIGN_OR_RETURN(text::Document document, ReadMainFile(find));
  SideFiles side = {json::object(), json::object(), json::object()};
  LAYERTAP_ASSIGN_OR_RETURN(side.config, ReadSideFile(find, "tokenizer_config.json"));
  if (!side.config.contains("added_tokens_decoder")) {
    LAYERTAP_ASSIGN_OR_RETURN(side.special_tokens, ReadSideFile(find, "special_tokens_map.json"));
    LAYERTAP_ASSIGN_OR_RETURN(side.added_tokens, ReadSideFile(find, "added_tokens.json"));
  }
  absl::Status status;
  const Setting config(side.config, status);
  const std::string named = config["tokenizer_class"].String(options.tokenizer_class);
  LAYERTAP_RETURN_IF_ERROR(WithContext(status, "tokenizer_config.json"));
  LAYERTAP_ASSIGN_OR_RETURN(const Class* type,
                            ChooseClass(named, options.model_type, *document.settings));

  Rebuilder rebuilder(document, side, *type);
  LAYERTAP_RETURN_IF_ERROR(rebuilder.Rebuild(options.lower_case));
  LAYERTAP_ASSIGN_OR_RETURN(const Limits limits, rebuilder.ReadLimits());
  const absl::StatusOr<std::shared_ptr<const std::string>> text =
      Tokenizer::Share(std::move(document));
  LAYERTAP_RETURN_IF_ERROR(WithContext(text.status(), "tokenizer.json"));
  LAYERTAP_ASSIGN_OR_RETURN(Tokenizer tokenizer, Tokenizer::Shared(*text));
  return TokenizerFiles{*text,           std::move(tokenizer), limits.model_max_length,
                        limits.keep_end, limits.pad_id,        limits.pads_left};
}

}  // namespace layertap::models
