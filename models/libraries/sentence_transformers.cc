#include "layertap/models/libraries/sentence_transformers.h"

#include <algorithm>
#include <cfloat>

#include "absl/strings/match.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/models/checkpoint/checkpoint.h"
#include "layertap/models/families/common.h"

namespace layertap::models {
namespace {

using Pool = SentenceModules::Pool;

constexpr size_t kMaxModules = 64;

struct PoolName {
  Pool pool;
  std::string_view mode;
  std::string_view old_flag;
};

// In the order in which the old flags join them.
constexpr PoolName kPoolNames[] = {
    {Pool::kFirst, "cls", "pooling_mode_cls_token"},
    {Pool::kMax, "max", "pooling_mode_max_tokens"},
    {Pool::kMean, "mean", "pooling_mode_mean_tokens"},
    {Pool::kSumOverRoot, "mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
    {Pool::kWeightedMean, "weightedmean", "pooling_mode_weightedmean_tokens"},
    {Pool::kLast, "lasttoken", "pooling_mode_lasttoken"}};

// `flags` is [batch, tokens], and `places` numbers the tokens from 1. A row without flags gives 0.
Value Pooled(Pool pool, const Value& x, const Value& flags, const std::function<Value()>& places) {
  if (pool == Pool::kFirst) return FirstToken(x, flags);
  if (pool == Pool::kLast) return LastToken(x, flags);
  const ReduceOptions tokens = {.axes = {1}};
  const Value weights = Unsqueeze(pool == Pool::kWeightedMean ? flags * places() : flags, {2});
  const Value kept = Mask(x, weights);
  if (pool == Pool::kMax) {
    return Mask(Max(kept + (weights - 1) * FLT_MAX, tokens), Max(weights, tokens));
  }
  const Value sum = Sum(pool == Pool::kWeightedMean ? kept * weights : kept, tokens);
  const Value total = Maximum(Sum(weights, tokens), 1);
  return sum / (pool == Pool::kSumOverRoot ? Sqrt(total) : total);
}

// Has `read` take the first of these files, or an empty config if there is none and it may lack.
absl::Status ReadConfig(const FindModuleFile& find, const std::vector<std::string>& names,
                        bool is_needed, const std::function<void(Config&)>& read) {
  const absl::StatusOr<std::string> path = find(names);
  const bool is_absent = absl::IsNotFound(path.status());
  if (is_absent && is_needed) return InvalidArgument(path.status().message());
  if (!is_absent) LAYERTAP_RETURN_IF_ERROR(path.status());
  Config config;
  if (!is_absent) {
    LAYERTAP_ASSIGN_OR_RETURN(config, Config::Read(*path));
  }
  read(config);
  return WithContext(config.status(), Quote(path.value_or(names[0])));
}

void ReadSettings(Config& config, SentenceModules& modules) {
  Config prompts = config.Child("prompts");
  for (const std::string& name : prompts.keys()) modules.prompts[name] = prompts.Text(name);
  const std::string name(config.Text("default_prompt_name"));
  if (modules.prompts.contains(name)) {
    modules.default_prompt = modules.prompts[name];
  } else if (!name.empty()) {
    config.Invalid("default_prompt_name", "the name of one of its prompts");
  }
}

void ReadTransformer(Config& config, SentenceModules& modules) {
  const auto read_limit = [&](Config& from, std::string_view key) {
    // Larger numbers stand for no limit.
    if (from.Has(key)) modules.max_tokens = std::min<double>(from.Real(key, 1, 1e300), kMaxTokens);
  };
  read_limit(config, "max_seq_length");
  modules.lower_case = config.Flag("do_lower_case", false);
  config.Require("transformer_task", {"'feature-extraction'"});
  config.Require("module_output_name", {"'token_embeddings'"});
  Config modalities = config.Child("modality_config");
  Config text = modalities.Child("text");
  text.Require("method", {"'forward'"});
  text.Require("method_output_name", {"'last_hidden_state'"});
  if (modalities.Has("message")) modalities.Refuse("message", ": it applies a chat template");
  for (const std::string_view key : {"tokenizer_args", "processor_kwargs"}) {
    Config arguments = config.Child(key);
    read_limit(arguments, "model_max_length");
    arguments.RefuseUnread({"padding_side", "trust_remote_code"});
  }
  for (const std::string_view key :
       {"model_args", "model_kwargs", "config_args", "config_kwargs", "processing_kwargs"}) {
    config.Child(key).RefuseUnread(
        {"attn_implementation", "dtype", "torch_dtype", "trust_remote_code"});
  }
  for (const std::string_view key :
       {"query_length", "document_length", "query_expansion", "tokenizer_name_or_path"}) {
    config.Require(key, {});
  }
  config.RefuseUnread({"unpad_inputs", "backend"});
}

void ReadPooling(Config& config, SentenceModules& modules) {
  for (const std::string_view mode : config.Texts("pooling_mode")) {
    const auto* found = std::ranges::find(kPoolNames, mode, &PoolName::mode);
    if (found == std::end(kPoolNames) || modules.pools.size() == kMaxModules) {
      return config.Refuse("pooling_mode");
    }
    modules.pools.push_back(found->pool);
  }
  const bool has_modes = !modules.pools.empty();
  for (const PoolName& name : kPoolNames) {
    if (config.Flag(name.old_flag, false) && !has_modes) modules.pools.push_back(name.pool);
  }
  if (modules.pools.empty()) modules.pools = {Pool::kMean};
  modules.pools_prompt = config.Flag("include_prompt", true);
  config.RefuseUnread({"embedding_dimension", "word_embedding_dimension"});
}

void RequireSentenceEmbedding(Config& config) {
  config.Require("module_input_name", {"'sentence_embedding'"});
  config.Require("module_output_name", {"'sentence_embedding'"});
}

Activation ReadDenseActivation(Config& config) {
  constexpr std::string_view kKey = "activation_function";
  const std::string_view path = config.Text(kKey, "torch.nn.Tanh");
  const std::pair<std::string_view, Activation> known[] = {
      {".Tanh", [](const Value& x) { return Tanh(x); }},
      {".Identity", [](const Value& x) { return x; }},
      {".Sigmoid", [](const Value& x) { return Sigmoid(x); }},
      {".ReLU", kRelu},
      {".GELU", kGelu},
      {".SiLU", kSilu}};
  for (const auto& [name, activation] : known) {
    if (path.starts_with("torch.nn.") && path.ends_with(name)) return activation;
  }
  config.Refuse(kKey);
  return kRelu;
}

// `folder` ends with a slash, and the layer's nodes get the scope `name`.
absl::Status ReadDense(const FindModuleFile& find, const std::string& folder,
                       const std::string& name, SentenceModules& modules) {
  int64_t in = 0;
  int64_t out = 0;
  bool has_bias = true;
  bool has_residual = false;
  Activation activation = kRelu;
  LAYERTAP_RETURN_IF_ERROR(ReadConfig(find, {folder + "config.json"}, true, [&](Config& config) {
    in = config.Integer("in_features", 0);
    out = config.Integer("out_features", 0);
    has_bias = config.Flag("bias", true);
    has_residual = config.Flag("use_residual", false);
    activation = ReadDenseActivation(config);
    RequireSentenceEmbedding(config);
    config.RefuseUnread({});
  }));
  const absl::StatusOr<std::string> path =
      find({folder + "model.safetensors", folder + "pytorch_model.bin"});
  if (absl::IsNotFound(path.status())) return InvalidArgument(path.status().message());
  LAYERTAP_RETURN_IF_ERROR(path.status());
  LAYERTAP_ASSIGN_OR_RETURN(const Checkpoint checkpoint, ReadCheckpoint(*path));
  const TensorMap weights = checkpoint.tensors;
  std::vector<Parameter> wanted = {{"linear.weight", {out, in}}};
  if (has_bias) wanted.push_back({"linear.bias", {out}});
  if (has_residual && in != out) wanted.push_back({"residual.weight", {out, in}});
  for (const auto& [key, shape] : wanted) {
    const Tensor* tensor = weights.Find(key);
    if (tensor != nullptr && tensor->shape() == shape && IsFloat(tensor->dtype())) continue;
    return InvalidArgument(Quote(*path), " must have ", Quote(key), " as floats of ",
                           ToString(shape));
  }
  modules.has_weights = true;
  modules.steps.emplace_back([=](const Scope& root, const Value& x) {
    const Scope s = root / name;
    const auto weight = [&](std::string_view key) { return s.Constant(key, *weights.Find(key)); };
    std::optional<Value> bias;
    if (has_bias) bias = weight("linear.bias");
    const Value y = activation(LinearWith(s / "linear", x, weight("linear.weight"), bias));
    if (!has_residual) return s.Output(y);
    return s.Output(y + (in == out ? x : LinearWith(s / "residual", x, weight("residual.weight"))));
  });
  return absl::OkStatus();
}

// The last part of a module's class path, which has moved between releases.
std::string_view ClassOf(Config& entry) {
  const std::string_view type = entry.Text("type");
  return type.starts_with("sentence_transformers.") ? type.substr(type.rfind('.') + 1) : "";
}

absl::Status ReadModule(const FindModuleFile& find, Config entry, size_t index,
                        SentenceModules& modules) {
  const std::string_view type = ClassOf(entry);
  const std::string_view path = entry.Text("path");
  LAYERTAP_RETURN_IF_ERROR(entry.status());
  if (path.starts_with('/') || absl::StrContains(absl::StrCat("/", path, "/"), "/../") ||
      absl::StrContains(path, '\0')) {
    return InvalidArgument("the module's path ", Quote(path), " is not in the model's folder");
  }
  const std::string folder = path.empty() ? "" : absl::StrCat(path, "/");
  const std::string name = absl::StrCat(index, "_", type);
  if (index == 0 && type == "Transformer" && path.empty()) {
    std::vector<std::string> names;
    for (const std::string_view model :
         {"bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet"}) {
      names.push_back(absl::StrCat("sentence_", model, "_config.json"));
    }
    return ReadConfig(find, names, false, [&](Config& c) { ReadTransformer(c, modules); });
  }
  if (index == 1 && type == "Pooling") {
    return ReadConfig(find, {folder + "config.json"}, true,
                      [&](Config& c) { ReadPooling(c, modules); });
  }
  if (index > 1 && type == "Dense") return ReadDense(find, folder, name, modules);
  if (index > 1 && type == "Dropout") return absl::OkStatus();
  if (index > 1 && type == "Normalize") {
    modules.steps.emplace_back([name](const Scope& root, const Value& vector) {
      const Value x = (root / name).Enter(vector);
      const Value length = Sqrt(Sum(x * x, {.axes = {1}, .keep_axes = true}));
      return (root / name).Output(x / Maximum(length, 1e-12));
    });
    if (folder.empty()) return absl::OkStatus();
    return ReadConfig(find, {folder + "config.json"}, false, RequireSentenceEmbedding);
  }
  return Unimplemented("its module ", index, ", ", entry.Shown("type"), " in ", Quote(path),
                       ", is not implemented. These are: a Transformer at the top of the folder, "
                       "then Pooling, then any of Dense, Dropout and Normalize");
}

}  // namespace

Value SentenceModules::Embed(const Scope& root, const Value& states, const Value& real,
                             int64_t skipped) const {
  const Scope s = root / "pooling";
  const auto places = [&] { return Range(s, states.size(1)) + 1; };
  const Value flags = skipped > 0 ? real * Greater(places(), static_cast<double>(skipped)) : real;
  std::vector<Value> parts;
  for (const Pool pool : pools) {
    // A fixed position lets the last block run for that token alone.
    const bool is_fixed = pool == Pool::kFirst && skipped == 0;
    parts.push_back(is_fixed ? Mask(Select(states, 1, 0), Slice(flags, 1, 0, 1))
                             : Pooled(pool, states, flags, places));
  }
  Value x = s.Output(parts.size() == 1 ? parts[0] : Concat(parts, 1));
  for (const Step& step : steps) x = step(root, x);
  return x;
}

absl::StatusOr<SentenceModules> ReadSentenceModules(const FindModuleFile& find) {
  SentenceModules modules;
  const absl::StatusOr<std::string> path = find({"modules.json"});
  if (absl::IsNotFound(path.status())) return modules;
  LAYERTAP_RETURN_IF_ERROR(path.status());
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<Config> entries, Config::ReadList(*path));

  int64_t width = 0;
  bool is_cross_encoder = false;
  const auto read_settings = [&](Config& config) {
    config.Require("model_type", {"'SentenceTransformer'", "'CrossEncoder'"});
    is_cross_encoder = config.Text("model_type") == "CrossEncoder";
    if (!is_cross_encoder) ReadSettings(config, modules);
    width = config.Integer("truncate_dim", 0);
  };
  LAYERTAP_RETURN_IF_ERROR(
      ReadConfig(find, {"config_sentence_transformers.json"}, false, read_settings));
  if (is_cross_encoder) {
    modules.notes.emplace_back(
        "this is a cross-encoder: its head is left out, and it reads single texts, not pairs");
    return modules;
  }
  if (entries.size() > kMaxModules) {
    return InvalidArgument(Quote(*path), " has more than ", kMaxModules, " modules");
  }
  for (size_t i = 0; i < entries.size(); ++i) {
    LAYERTAP_RETURN_IF_ERROR(WithContext(ReadModule(find, entries[i], i, modules), "modules.json"));
  }
  if (modules.pools.empty()) return Unimplemented(Quote(*path), " has no Pooling module");
  if (width > 0) {
    modules.steps.emplace_back([width](const Scope& root, const Value& x) {
      return width < x.size(1) ? Slice(root.Enter(x), 1, 0, width) : x;
    });
  }
  return modules;
}

}  // namespace layertap::models
